//! Finds out whether the values of a Helm release that stowage cannot read change which images it deploys.
//!
//! A *release* is a Helm chart with all the values and settings that it is installed with. A value that only
//! the cluster knows, such as one from an encrypted Secret, is carried along as a placeholder *word* like
//! `unknown0a1b2c3d4e`. Most such values are passwords, and should not make `preflight` fail.
//!
//! So the chart is rendered once with a guess for each word, which is the render whose images are kept. It is
//! then rendered with other *stand-ins*, such as `true` and `false`, and the images are compared. A word that
//! changes them is *decisive*, and is reported as a problem.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::attempt::{Attempt, AttemptResult, Interruption};
use super::release::{Release, Values};
use super::unknowns::{self, Replacements, UnknownValue, image_fields, is_pulled};
use super::{Cause, Problem};
use crate::model::digest::Digest;
use crate::model::reference::Reference;
use crate::util::yaml::{self, Node};

/// The most texts that a chart may compare one value with. Past that, the value is taken to matter.
const MAX_COMPARED: usize = 16;
/// The most values that are left out one by one, in search of values that the chart renders with.
const MAX_LEFT_OUT: usize = 8;

/// What is compared between two renders of one release.
struct Deployed {
    /// Its images, and the parts of images in its custom resources.
    images: BTreeSet<String>,
    /// How many of its resources deploy others.
    deployers: usize,
    /// The words that are handed on to those resources.
    handed_on: BTreeSet<String>,
}

/// The search for the unknown values that change what a release deploys.
struct Inquiry<'r> {
    release: &'r Release,
    /// What stood for each word in the render that counts.
    baseline: Replacements,
    deployed: Deployed,
    /// The words for which the chart has rendered with some stand-in.
    tested: BTreeSet<String>,
    /// The words that change what is deployed.
    decisive: BTreeSet<String>,
}

impl Attempt<'_> {
    /// Records what a release deploys, and a problem for each unknown value that changes that.
    pub fn release(&mut self, release: &Release) -> AttemptResult {
        let description = release.describe(|_| String::new());
        let values = self.shared.unknowns.in_text(&description);
        if values.is_empty() {
            return self.release_as_given(release);
        }
        // The problems are locked with the render, so its key must differ from that of the same values when
        // they are known.
        let mut marked = release.clone();
        marked.values.push(Values::Text(format!("# {}\n", Digest::of(description.as_bytes()))));
        let baseline = self.render_with_stand_ins(&marked, &values)?;
        let key = self.step.render.clone();
        if key.as_ref().is_some_and(|key| self.shared.renders.contains_key(key)) {
            return Ok(());
        }
        let decisive = self.decisive_words(release, baseline)?;
        let problems = Vec::from_iter(decisive.iter().filter_map(|word| Some(values.get(word)?.problem())));
        for problem in &problems {
            self.note(problem.clone());
        }
        if let Some(rendered) = key.and_then(|key| self.output.renders.get_mut(&key)) {
            // A stand-in leaves an image that names nothing, and an empty guess may leave an invalid one.
            rendered.images.retain(|found| {
                self.shared.unknowns.in_text(&found.text).is_empty()
                    && (problems.is_empty() || found.text.parse::<Reference>().is_ok())
            });
            rendered.facts.retain(|fact| !image_fields(fact).into_iter().any(unknowns::has_word));
            rendered.problems.extend(problems);
        }
        Ok(())
    }

    /// Records the render that counts: the first that succeeds, starting with the guesses. A chart's schema
    /// may refuse a word where it wants a number or a boolean. Returns what stood for each word.
    fn render_with_stand_ins(
        &mut self,
        release: &Release,
        values: &BTreeMap<String, Arc<UnknownValue>>,
    ) -> AttemptResult<Replacements> {
        let guesses = unknowns::guesses(values);
        let whole = Vec::from_iter(whole_values(release, &guesses).into_keys());
        let mut candidates = vec![guesses.clone()];
        candidates.push(with(&guesses, &whole, |_| None));
        candidates.push(with(&guesses, &whole, |_| Some("1".into())));
        candidates.extend(whole.chunks(1).take(MAX_LEFT_OUT).map(|word| with(&guesses, word, |_| None)));
        candidates.dedup();
        let mut failures = Vec::new();
        for candidate in candidates {
            match self.release_as_given(&filled(release, &candidate)) {
                Err(Interruption::Problem(problem)) => failures.push(problem),
                result => return result.map(|()| candidate),
            }
        }
        let varies = failures.windows(2).any(|pair| pair[0].detail != pair[1].detail);
        let failure = failures.into_iter().next().unwrap_or_else(|| Problem::unknown("it is not rendered"));
        // A failure that is the same with every stand-in, and that quotes none, is the chart's own.
        let quoted = self.shared.unknowns.in_text(failure.detail.as_deref().unwrap_or_default());
        let suspect = quoted.values().next().or(values.values().next().filter(|_| varies));
        match suspect.filter(|_| failure.cause == Cause::Failed) {
            Some(value) => {
                let problem = value.problem_because("its chart does not render with a stand-in");
                let detail = failure.detail.map(|detail| self.shared.unknowns.shown(&detail));
                Err(Problem { detail, ..problem }.into())
            }
            None => Err(failure.into()),
        }
    }

    /// The words that change what a release deploys, and those for which that cannot be told.
    fn decisive_words(
        &mut self,
        release: &Release,
        baseline: Replacements,
    ) -> AttemptResult<BTreeSet<String>> {
        let words = Vec::from_iter(baseline.keys().cloned());
        let whole = whole_values(release, &baseline);
        let whole_words = Vec::from_iter(whole.keys().cloned());
        let deployed = self.deployed();
        let in_images = |word: &&String| deployed.images.iter().any(|image| image.contains(*word));
        let decisive = words.iter().filter(in_images).cloned().collect();
        let mut inquiry = Inquiry { release, baseline, deployed, tested: BTreeSet::new(), decisive };

        self.probe(&mut inquiry, &words, str::to_owned)?;
        self.probe(&mut inquiry, &words, unknowns::as_variable)?;
        // A chart skips a list or a map that is `false`, so that render says nothing of what they may hold.
        let tested = inquiry.tested.clone();
        self.probe(&mut inquiry, &whole_words, |_| "false".to_owned())?;
        inquiry.tested = tested;
        for text in ["true", "3"] {
            self.probe(&mut inquiry, &whole_words, |_| text.to_owned())?;
        }
        let untested = Vec::from_iter(words.iter().filter(|word| !inquiry.tested.contains(*word)).cloned());
        self.probe(&mut inquiry, &untested, |_| "9.9.9".to_owned())?;
        let comparisons = if whole.is_empty() { Vec::new() } else { self.comparisons(release)? };
        for (word, paths) in &whole {
            let texts = BTreeSet::from_iter(paths.iter().flat_map(|path| compared_with(path, &comparisons)));
            if texts.len() > MAX_COMPARED {
                inquiry.decisive.insert(word.clone());
            }
            for text in texts {
                self.probe(&mut inquiry, std::slice::from_ref(word), |_| text.clone())?;
            }
        }
        inquiry.decisive.extend(words.into_iter().filter(|word| !inquiry.tested.contains(word)));
        Ok(inquiry.decisive)
    }

    /// Tries one stand-in for each of `words`: for all at once, and then one by one if that changes anything.
    fn probe(
        &mut self,
        inquiry: &mut Inquiry<'_>,
        words: &[String],
        stand_in: impl Fn(&str) -> String,
    ) -> AttemptResult {
        let words = Vec::from_iter(words.iter().filter(|word| !inquiry.decisive.contains(*word)).cloned());
        let replacements = |words: &[String]| with(&inquiry.baseline, words, |word| Some(stand_in(word)));
        let together = self.changes(inquiry, &replacements(&words))?;
        let mut results = Vec::new();
        for word in words.chunks(1) {
            let is_settled = together == Some(false) || words.len() == 1;
            results.push(if is_settled { together } else { self.changes(inquiry, &replacements(word))? });
        }
        let only_together = together == Some(true) && !results.contains(&Some(true));
        for (word, result) in words.into_iter().zip(results) {
            if only_together || result == Some(true) {
                inquiry.decisive.insert(word);
            } else if result.is_some() {
                inquiry.tested.insert(word);
            }
        }
        Ok(())
    }

    /// Whether the release deploys something else with these replacements. `None` if it does not render.
    fn changes(&mut self, inquiry: &Inquiry<'_>, replacements: &Replacements) -> AttemptResult<Option<bool>> {
        if *replacements == inquiry.baseline {
            return Ok(Some(false));
        }
        let mut trial = self.fork();
        match trial.release_as_given(&Release { is_trial: true, ..filled(inquiry.release, replacements) }) {
            Ok(()) => {}
            Err(Interruption::Problem(_)) => return Ok(None),
            Err(Interruption::Waits) => {
                self.output.wants.extend(trial.output.wants);
                return Err(Interruption::Waits);
            }
        }
        let deployed = trial.deployed();
        Ok(Some(
            deployed.images != inquiry.deployed.images
                || deployed.deployers != inquiry.deployed.deployers
                || !deployed.handed_on.is_subset(&inquiry.deployed.handed_on),
        ))
    }

    /// What the release that was recorded last deploys.
    fn deployed(&self) -> Deployed {
        let rendered = self.step.render.as_ref().and_then(|key| self.output.renders.get(key));
        let applied = if rendered.is_some() { &[][..] } else { &self.output.applied_resources };
        let resources = applied.iter().map(|(resource, _)| resource);
        let sighted = applied.iter().filter(|(resource, _)| resource.role().is_none());
        let images = sighted.flat_map(|(_, sighting)| &sighting.images);
        let images = images.chain(rendered.iter().flat_map(|rendered| &rendered.images));
        let images = images.filter(|found| is_pulled(found)).map(|found| found.text.as_str());
        let facts = applied.iter().flat_map(|(_, sighting)| &sighting.facts);
        let facts = facts.chain(rendered.iter().flat_map(|rendered| &rendered.facts));
        let deployers = Vec::from_iter(resources.filter(|resource| resource.role().is_some()));
        let words =
            deployers.iter().flat_map(|resource| self.shared.unknowns.in_node(&resource.node).into_keys());
        Deployed {
            images: images.chain(facts.flat_map(image_fields)).map(str::to_owned).collect(),
            handed_on: words.collect(),
            deployers: deployers.len(),
        }
    }

    /// The lines of a chart's templates that compare something.
    fn comparisons(&mut self, release: &Release) -> AttemptResult<Vec<String>> {
        static COMPARES: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r"\{\{.*\b(?:eq|ne|has|contains|hasPrefix|hasSuffix|regexMatch)\s.*").ok()
        });
        let chart = self.open(&release.chart)?;
        let files = if chart.is_dir() { self.files(&chart, |_| true)? } else { Vec::new() };
        let mut lines = Vec::new();
        for (_, path) in files.iter().filter(|(name, _)| name.contains("templates/")) {
            let text = self.read(path).unwrap_or_default();
            let found = COMPARES.iter().flat_map(|compares| compares.find_iter(&text));
            lines.extend(found.map(|line| line.as_str().to_owned()));
        }
        Ok(lines)
    }
}

/// Copies `replacements`, with another replacement for each of `words`.
fn with(
    replacements: &Replacements,
    words: &[String],
    replacement: impl Fn(&str) -> Option<String>,
) -> Replacements {
    let mut copy = replacements.clone();
    copy.extend(words.iter().map(|word| (word.clone(), replacement(word))));
    copy
}

/// Copies a release with its words replaced.
fn filled(release: &Release, replacements: &Replacements) -> Release {
    let has_word = |text: &str| replacements.keys().any(|word| text.contains(word));
    let mut release = release.clone();
    for layer in &mut release.values {
        if let Values::Text(text) = layer
            && has_word(text)
        {
            let node =
                yaml::first(text, "").ok().and_then(|node| unknowns::replace_in_node(&node, replacements));
            *text = node.map_or_else(|| unknowns::replace_in_text(text, replacements), |node| node.to_yaml());
        }
    }
    let is_left_out = |setting: &String| {
        setting.rsplit_once('=').is_some_and(|(_, value)| replacements.get(value) == Some(&None))
    };
    release.settings.retain(|setting| !is_left_out(setting));
    for text in release.settings.iter_mut().chain([&mut release.name, &mut release.namespace]) {
        *text = unknowns::replace_in_text(text, replacements);
    }
    release.post =
        release.post.iter().filter_map(|node| unknowns::replace_in_node(node, replacements)).collect();
    release
}

/// The words that are a whole value, and so may be a switch, each with the paths of keys that hold it.
fn whole_values(release: &Release, words: &Replacements) -> BTreeMap<String, Vec<Vec<String>>> {
    let mut open = Vec::new();
    for layer in &release.values {
        if let Values::Text(text) = layer {
            open.extend(yaml::first(text, "").ok().map(|node| (Vec::new(), node)));
        }
    }
    for setting in &release.settings {
        if let [_flag, path, value] = Vec::from_iter(setting.splitn(3, '='))[..] {
            open.push((path.split('.').map(str::to_owned).collect(), Node::string(value)));
        }
    }
    let mut found = BTreeMap::<String, Vec<Vec<String>>>::new();
    while let Some((path, node)) = open.pop() {
        if let Some(word) = node.text().filter(|text| words.contains_key(*text)) {
            found.entry(word.to_owned()).or_default().push(path.clone());
        }
        open.extend(node.items().iter().map(|item| (path.clone(), item.clone())));
        for (key, child) in node.into_entries() {
            open.push(([&path[..], &[key.value]].concat(), child));
        }
    }
    found
}

/// The quoted texts in those `comparisons` that mention the value at `path`: by its last keys, inside a
/// `with`, or by a template variable of the same name.
fn compared_with(path: &[String], comparisons: &[String]) -> Vec<String> {
    let Some((key, above)) = path.split_last() else { return Vec::new() };
    let key = regex::escape(key);
    let parent = regex::escape(above.last().map_or("Values", String::as_str));
    let Ok(mention) = Regex::new(&format!(r"(?:(?:{parent}|Values|\$\w+|[\s(])\)?\.|\$){key}\b")) else {
        return Vec::new();
    };
    let lines = comparisons.iter().filter(|line| mention.is_match(line));
    let quoted = lines.flat_map(|line| line.split('"').skip(1).step_by(2));
    quoted.filter(|text| !text.is_empty()).map(str::to_owned).collect()
}
