//! Reports where a chart's images may differ in the real cluster from those that `helm template` shows.
//!
//! Without a cluster, Helm assumes a version of Kubernetes, `lookup` finds nothing, and the chart's version
//! lacks the suffix that Flux may add. If one of these decides an image or a *source* (a chart or repository
//! that a rendered resource fetches), the mirror may lack what the cluster needs. That is noted as a
//! *problem*, which makes `preflight` fail.
//!
//! These checks change the copy of the chart and render it again, so they come after the renders whose images
//! are kept.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::attempt::{Attempt, AttemptResult, Document};
use super::helm_run::{Helm, document_texts};
use super::{Cause, Problem, names_a_deployer, role_of, tree};
use crate::discover::render::{Position, SOURCE_KEYS, suspect_lookups};
use crate::discover::scan::split;
use crate::util::wording::{excerpt, some_of};
use crate::util::yaml::{self, Node};

/// Versions of Kubernetes to compare Helm's own with: an old one, and one that is newer than any. No release
/// has their patch number.
const OTHER_VERSIONS: [&str; 2] = ["v1.30.99", "v1.99.99"];
/// The most places in one chart that are tested. Any further place counts as a doubt.
const MAX_TRAPS: usize = 48;
const TRAP_MESSAGE: &str = "stowage-was-here";

impl Attempt<'_> {
    /// Notes a problem if the chart needs other images or sources for another version of Kubernetes.
    pub(super) fn doubt_kube_version(&mut self, helm: &Helm<'_>) -> AttemptResult {
        let mut texts = helm.templates.iter().map(|template| &template.text).chain(&helm.values);
        if !texts.any(|text| text.contains("KubeVersion")) {
            return Ok(());
        }
        // Helm would refuse a version that is outside the chart's range.
        let metadata_file = helm.chart.join("Chart.yaml");
        let mut metadata = yaml::first(&self.read(&metadata_file)?, "Chart.yaml")?;
        if metadata.get("kubeVersion").is_some() {
            metadata.set("kubeVersion", Node::NULL);
            tree::write(&metadata_file, metadata.to_yaml())?;
        }
        let mut changed = BTreeSet::new();
        let mut any_rendered = false;
        for output in &helm.outputs {
            for version in OTHER_VERSIONS {
                let flags = [&output.flags[..], &[format!("--kube-version={version}")]].concat();
                if let Ok(other) = helm.run(&flags) {
                    any_rendered = true;
                    changed.extend(self.needed_only_by(&other, &output.text, helm.release.tested));
                }
            }
        }
        let message = match Vec::from_iter(changed) {
            _ if !any_rendered => "its chart renders only for some versions of Kubernetes".to_owned(),
            names if names.is_empty() => return Ok(()),
            names => format!("the version of Kubernetes decides {}", some_of(&names, 5)),
        };
        let message = format!("{message}, and no version is given");
        let hint = "list your cluster's version with `kubeadm:`, or give --kube-version; a listed chart also takes `kube_version:`";
        self.note(Problem::new(Cause::Unknown, message, hint).for_lack_of("the version of Kubernetes"));
        Ok(())
    }

    /// Notes a problem if the chart needs other images or sources once its version has a suffix.
    pub(super) fn doubt_chart_version(&mut self, helm: &Helm<'_>) -> AttemptResult {
        let mut texts = helm.templates.iter().map(|template| &template.text).chain(&helm.values);
        if !texts.any(|text| text.contains("Chart.Version") || text.contains("Chart).Version")) {
            return Ok(());
        }
        let metadata_file = helm.chart.join("Chart.yaml");
        let original = self.read(&metadata_file)?;
        let mut metadata = yaml::first(&original, "Chart.yaml")?;
        let version = metadata.word("version").and_then(|version| version.split('+').next());
        let version = format!("{}+0123456789ab", version.unwrap_or_default());
        metadata.set("version", Node::string(version));
        tree::write(&metadata_file, metadata.to_yaml())?;
        let mut changed = BTreeSet::new();
        for output in &helm.outputs {
            if let Ok(other) = helm.run(&output.flags) {
                changed.extend(self.needed_only_by(&other, &output.text, helm.release.tested));
            }
        }
        tree::write(&metadata_file, original)?;
        if !changed.is_empty() {
            let names = some_of(&Vec::from_iter(changed), 5);
            let message =
                format!("Flux adds a suffix to its chart's version, and that version decides {names}");
            let hint = "set the tag in its values; or list what it needs by hand, and waive it by name";
            self.note(Problem::new(Cause::Unknown, message, hint));
        }
        Ok(())
    }

    /// Names the images and sources that the render `other` has and the render `own` lacks.
    pub(super) fn needed_only_by(&self, other: &str, own: &str, with_tests: bool) -> Vec<String> {
        let other = HashSet::<&str>::from_iter(document_texts(other));
        let own = HashSet::from_iter(document_texts(own));
        let needs = |text: &&str| self.needs_in(text, with_tests);
        let mut added = HashMap::<String, String>::from_iter(other.difference(&own).flat_map(needs));
        if !added.is_empty() {
            for (need, _) in own.iter().flat_map(needs) {
                added.remove(&need);
            }
        }
        added.into_values().collect()
    }

    /// The images in some YAML and the fields that choose a source, each with its name for a message.
    fn needs_in(&self, text: &str, with_tests: bool) -> Vec<(String, String)> {
        let mut needs = Vec::new();
        for Document { node, .. } in Document::all_in(text, None).unwrap_or_default() {
            for found in self.scanner.found_in(&node, None).images {
                if with_tests || !found.is_optional() {
                    let name = format!("the image {}", excerpt(split(&found.text).0, 200));
                    needs.push((found.text, name));
                }
            }
            if role_of(&node).is_some() {
                let [kind, name] = ["kind", "metadata.name"].map(|path| node.word(path).unwrap_or_default());
                let name = excerpt(&format!("the source of {kind} {name}"), 200);
                let mut need = name.clone();
                add_source_fields(node.at("spec"), &mut need);
                needs.push((need, name));
            }
        }
        needs
    }

    /// Notes a problem for each template with a `lookup` that can change an image or a source.
    pub(super) fn doubt_lookups(&mut self, helm: &Helm<'_>) -> AttemptResult {
        let mut places = BTreeSet::new();
        if helm.given_image_values().iter().any(|value| value.contains("{{") && value.contains("lookup ")) {
            places.insert("its values".to_owned());
        }
        let texts = Vec::from_iter(helm.templates.iter().map(|template| template.text.as_str()));
        let mut traps = Traps { helm, sprung: HashMap::new() };
        for suspect in suspect_lookups(&texts, names_a_deployer) {
            let is_reached = traps.springs(suspect.at)?.unwrap_or(true);
            // The images of a branch that Helm takes without a cluster are in the render already.
            let is_rendered = match suspect.branch {
                Some(branch) if is_reached => traps.springs(branch)?.unwrap_or(false),
                _ => false,
            };
            for lookup in suspect.lookups.into_iter().filter(|_| is_reached && !is_rendered) {
                if traps.springs(lookup)?.unwrap_or(true) {
                    places.insert(excerpt(&helm.templates[lookup.template].name, 200));
                }
            }
        }
        for place in places {
            let message = format!(
                "a `lookup` in {place} can change an image or a source, and only the cluster can answer it"
            );
            let hint = "set values so that the chart does not ask; or list what it may need by hand, and waive it by name";
            self.note(Problem::new(Cause::Unknown, message, hint));
        }
        Ok(())
    }
}

/// Appends each field at or below `node` that chooses a source.
fn add_source_fields(node: &Node, fields: &mut String) {
    for item in node.items() {
        add_source_fields(item, fields);
    }
    for (key, child) in node.entries() {
        match child.text() {
            Some(text) if SOURCE_KEYS.contains(&key.as_str()) => *fields += &format!(" {}={text}", key.value),
            _ => add_source_fields(child, fields),
        }
    }
}

/// Finds out whether Helm gets to a place in a template, by making the template fail there.
struct Traps<'a> {
    helm: &'a Helm<'a>,
    sprung: HashMap<Position, Option<bool>>,
}

impl Traps<'_> {
    /// Whether any of the renders gets to `position`, which is at the edge of an action or at the word
    /// `lookup`. `None` if that cannot be told.
    fn springs(&mut self, position: Position) -> AttemptResult<Option<bool>> {
        if let Some(known) = self.sprung.get(&position) {
            return Ok(*known);
        }
        let template = &self.helm.templates[position.template];
        let split = template.text.split_at_checked(position.offset);
        let Some((before, after)) = split.filter(|_| self.sprung.len() < MAX_TRAPS) else { return Ok(None) };
        let trap = format!("fail \"{TRAP_MESSAGE}\"");
        let trapped = match after.strip_prefix("lookup") {
            // The trap takes the place of the function, and fails before `list` gets the arguments.
            Some(arguments) => format!("{before}list ({trap}){arguments}"),
            None => format!("{before}{{{{ {trap} }}}}{after}"),
        };
        tree::write(&template.path, trapped)?;
        let error = self.helm.outputs.iter().find_map(|output| self.helm.run(&output.flags).err());
        tree::write(&template.path, &template.text)?;
        let sprung = error.map_or(Some(false), |error| error.message.contains(TRAP_MESSAGE).then_some(true));
        self.sprung.insert(position, sprung);
        Ok(sprung)
    }
}
