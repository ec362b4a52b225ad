//! Finds the operators among the workloads in Kubernetes manifests, and the images that they start.
//!
//! A Kubernetes *operator* is a workload that creates pods by itself, often from images that no Kubernetes
//! manifest names. A mirror that has only what the manifests name would lack those. So each workload whose
//! service account may create pods is taken for an operator. It is *in doubt*, and `preflight` fails, until
//! an entry under `operators:` in a list, or in the built-in table, says what that version of it starts.
//!
//! The input is *scans* of the manifests. Each has the *uses*, the places that name an image, and the *facts*
//! about workloads, roles and custom resources.

mod entry;
mod facts;
mod fields;
mod placeholders;
mod pod_makers;
mod rights;
mod table;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Options, Rule, Scan, Use};
use crate::model::reference::Reference;
use crate::util::error::{Origin, Result};
use crate::util::wording::{join, some_of};
use facts::{Definition, Workload};
use rights::Rights;
use table::{Answer, Surroundings, Table};

pub use entry::Operator;
pub use facts::{CustomResource, Fact};
pub use table::BUILT_IN;

/// What is known about the operators in one scan.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub started: Vec<Started>,
    pub doubts: Vec<Doubt>,
    pub orphans: Vec<Orphan>,
}

/// A custom resource for which a known operator would start images, where no manifest has that operator.
#[derive(Clone, Debug)]
pub struct Orphan {
    /// Its kind and name.
    pub title: String,
    pub origin: Origin,
    /// The repository of that operator.
    pub operator: String,
}

/// An image that an operator starts by itself.
#[derive(Clone, Debug)]
pub struct Started {
    /// Where a manifest names the operator's own image.
    pub operator: Use,
    pub image: Reference,
}

/// An operator for which it is not known what it starts.
#[derive(Clone, Debug)]
pub struct Doubt {
    /// Where a manifest names the operator's own image.
    pub operator: Use,
    /// Why it may start images that no manifest names.
    pub reason: String,
    /// The images that the table suggests for it. A part that cannot be told is written `<name>`.
    pub suggested: BTreeSet<String>,
    /// A sentence for each custom resource of the operator's that leaves an image to it.
    pub open_resources: BTreeSet<String>,
    /// Whether a custom resource shows that it starts more than is suggested.
    pub lacks_images: bool,
}

/// Judges the operators of each scan. The scans go to one cluster, so a role or a custom resource in one of
/// them counts for all.
pub fn judge(scans: &[&Scan], options: &Options) -> Result<Vec<Verdict>> {
    if scans.iter().all(|scan| scan.uses.is_empty() && scan.facts.is_empty()) {
        return Ok(vec![Verdict::default(); scans.len()]);
    }
    let own_rules = options.all_rules()?;
    let built_in = super::Rules::built_in()?;
    let facts = BTreeSet::from_iter(scans.iter().flat_map(|scan| &scan.facts).map(|(fact, _)| fact));
    let settings = super::settings::gather(facts.iter().copied());
    let mut resources = HashMap::<_, Vec<_>>::new();
    let mut definitions = Vec::new();
    for fact in facts.iter().copied().chain(&settings) {
        match fact {
            Fact::Resource(resource) => {
                resources.entry(resource.kind.to_lowercase()).or_default().push(resource)
            }
            Fact::Definition(definition) => definitions.push(definition),
            Fact::Workload(_) | Fact::Role(_) | Fact::Binding(_) => {}
        }
    }
    let cluster = Cluster {
        table: Table::new(&own_rules.operators, &built_in.operators),
        rights: Rights::new(facts.iter().copied()),
        resources,
        definitions,
    };
    let mut verdicts = Vec::new();
    let mut watched_by_unknown = BTreeSet::new();
    for scan in scans {
        let suspicions = cluster.suspicions(scan, options);
        verdicts.push(cluster.judge(scan, &suspicions, options));
        let unknown = suspicions.into_iter().filter(|(image, _)| !cluster.table.is_built_in(image));
        watched_by_unknown.extend(unknown.flat_map(|(_, suspicion)| suspicion.watches));
    }
    cluster.find_orphans(scans, &watched_by_unknown, &mut verdicts);
    Ok(verdicts)
}

/// Whether some node will run the image.
fn is_run(used: &Use) -> bool {
    !used.optional
        && used.rule != Rule::Comment
        && used.arches.as_ref().is_none_or(|arches| !arches.is_empty())
}

/// All that the manifests of a run put into their cluster, and the entries to judge it by.
struct Cluster<'a> {
    table: Table<'a>,
    rights: Rights<'a>,
    /// By kind, in lower case.
    resources: HashMap<String, Vec<&'a CustomResource>>,
    definitions: Vec<&'a Definition>,
}

/// Why an image's workloads are operators.
#[derive(Default)]
struct Suspicion<'a> {
    reason: String,
    /// The API groups of the custom resources that they watch.
    watches: BTreeSet<&'a str>,
}

impl<'a> Cluster<'a> {
    fn judge(
        &self,
        scan: &Scan,
        suspicions: &BTreeMap<Reference, Suspicion<'_>>,
        options: &Options,
    ) -> Verdict {
        let mut verdict = Verdict::default();
        for uses in scan.uses.chunk_by(|left, right| left.image == right.image) {
            let suspicion = suspicions.get(&uses[0].image);
            if suspicion.is_none() && !self.table.has(&uses[0].image) {
                continue;
            }
            let run = uses.iter().filter(|used| is_run(used));
            let Some(operator) = run.min_by_key(|used| used.rule != Rule::Container) else { continue };
            let answer = match self.table.has(&operator.image) {
                true => self.table.answer(&operator.image, &self.surroundings(operator, scan, options)),
                false => Answer::default(),
            };
            self.judge_image(operator, answer, suspicion, &mut verdict);
        }
        verdict
    }

    /// Finds the custom resources whose operator is elsewhere, such as in a component that is not chosen.
    ///
    /// `watched` has the API groups that operators outside the built-in table watch. Such an operator may be a
    /// known one under another name, such as a mirror's, and is judged by itself.
    fn find_orphans(&self, scans: &[&Scan], watched: &BTreeSet<&str>, verdicts: &mut [Verdict]) {
        let uses = scans.iter().flat_map(|scan| &scan.uses).filter(|used| is_run(used));
        let present = BTreeSet::from_iter(uses.map(|used| used.image.repo()));
        for (scan, verdict) in scans.iter().zip(verdicts) {
            for (fact, origin) in &scan.facts {
                let Fact::Resource(resource) = fact else { continue };
                let mut operators = self.table.operators_of(resource);
                if operators.is_disjoint(&present)
                    && !watched.contains(resource.group.as_str())
                    && let Some(operator) = operators.pop_first()
                {
                    let title = format!("{} {}", resource.kind, resource.name);
                    verdict.orphans.push(Orphan { title, origin: origin.clone(), operator });
                }
            }
        }
    }

    fn surroundings<'s>(&'s self, operator: &Use, scan: &'s Scan, options: &Options) -> Surroundings<'s> {
        // Another workload that runs the same repository, or another operator's setting, replaces no default. Nor
        // does a name without a tag, to which the operator adds the default's.
        let is_own_setting = |used: &&Use| {
            is_run(used)
                && used.rule != Rule::Container
                && used.image.tag.as_deref() != Some("latest")
                && used.origin.file == operator.origin.file
        };
        let is_operator =
            |text: &String| options.image_of(text).is_ok_and(|(image, _)| image == operator.image);
        let with_settings = workloads(scan).filter(|workload| !workload.settings.is_empty());
        let own_workloads = with_settings.filter(|workload| workload.images.iter().any(is_operator));
        Surroundings {
            resources: &self.resources,
            named: scan.uses.iter().filter(is_own_setting).map(|used| used.image.repo()).collect(),
            settings: own_workloads.flat_map(|workload| &workload.settings).map(String::as_str).collect(),
        }
    }

    fn judge_image(
        &self,
        operator: &Use,
        answer: Answer,
        suspicion: Option<&Suspicion<'_>>,
        verdict: &mut Verdict,
    ) {
        let Answer { is_known, starts, mut doubts } = answer;
        let has_doubtful_resource = is_known && !doubts.is_empty();
        if is_known {
            let mut untold = Vec::new();
            for text in &starts {
                match text.parse() {
                    Ok(image) => verdict.started.push(Started { operator: operator.clone(), image }),
                    Err(_) => untold.push(text),
                }
            }
            if !untold.is_empty() {
                doubts.insert(format!("it starts {}, and the rest of that is not known", join(untold)));
            }
        } else if let Some(suspicion) = suspicion.filter(|_| doubts.is_empty()) {
            doubts.insert(suspicion.reason.clone());
        }
        if !doubts.is_empty() {
            let watches = suspicion.filter(|_| !is_known).map(|suspicion| &suspicion.watches);
            let open_resources = watches.map(|groups| self.open_resources(groups)).unwrap_or_default();
            verdict.doubts.push(Doubt {
                operator: operator.clone(),
                reason: Vec::from_iter(doubts).join("; "),
                lacks_images: has_doubtful_resource || (starts.is_empty() && !open_resources.is_empty()),
                suggested: starts,
                open_resources,
            });
        }
    }

    /// The images of the workloads that may create pods.
    fn suspicions(&self, scan: &Scan, options: &Options) -> BTreeMap<Reference, Suspicion<'a>> {
        let mut suspicions = BTreeMap::<_, Suspicion<'_>>::new();
        for workload in BTreeSet::from_iter(workloads(scan)) {
            let powers = self.rights.of(workload);
            let Some(starts_pods) = powers.starts_pods else { continue };
            let images = workload.images.iter().filter_map(|text| options.image_of(text).ok());
            for (image, _) in images {
                let suspicion = suspicions.entry(image).or_default();
                suspicion.watches.extend(&powers.watches);
                if suspicion.reason.is_empty() {
                    suspicion.reason = format!(
                        "{} {starts_pods}, so it may start images that no manifest names",
                        title(workload)
                    );
                }
            }
        }
        suspicions
    }

    /// Describes each custom resource in `groups` whose schema has an image field that it leaves empty or partial.
    fn open_resources(&self, groups: &BTreeSet<&str>) -> BTreeSet<String> {
        let mut sentences = BTreeSet::new();
        let is_watched = |group: &str| groups.is_empty() || groups.contains("*") || groups.contains(group);
        for definition in self.definitions.iter().filter(|definition| is_watched(&definition.group)) {
            let resources = self.resources.get(&definition.kind.to_lowercase()).into_iter().flatten();
            for resource in resources.filter(|resource| resource.group == definition.group) {
                sentences.extend(what_is_open(resource, definition));
            }
        }
        sentences
    }
}

fn workloads(scan: &Scan) -> impl Iterator<Item = &Workload> {
    scan.facts.iter().filter_map(|(fact, _)| match fact {
        Fact::Workload(workload) => Some(workload),
        _ => None,
    })
}

fn title(Workload { kind, namespace, name, .. }: &Workload) -> String {
    if namespace.is_empty() { format!("{kind} {name}") } else { format!("{kind} {namespace}/{name}") }
}

/// Says which image fields a resource leaves to its operator, and what it does say about images.
fn what_is_open(resource: &CustomResource, definition: &Definition) -> Option<String> {
    // A section that the resource lacks is usually a feature that is off. But with no image at all, any may count.
    let has_no_image = !definition.image_fields.iter().any(|path| has_whole_image(resource, path));
    let is_open = |path: &&String| {
        let section = path.match_indices('.').nth(1).map(|(end, _)| &path[..end]);
        let is_in_use = has_no_image || section.is_none_or(|section| resource.has(section));
        is_in_use && !has_whole_image(resource, path)
    };
    let open = Vec::from_iter(definition.image_fields.iter().filter(is_open));
    if open.is_empty() {
        return None;
    }
    let mut sentence =
        format!("{} {} has no whole image in {}", resource.kind, resource.name, some_of(&open, 4));
    let is_part = |path: &str| {
        ["version", "tag", "image", "repository"].iter().any(|end| path.to_lowercase().ends_with(end))
    };
    for (path, values) in resource.fields.iter().filter(|(path, values)| is_part(path) && !values.is_empty())
    {
        sentence.push_str(&format!("; {path} is {}", join(values)));
    }
    Some(sentence)
}

/// Whether the field at `path` gives both a repository and a version, as text or in parts.
fn has_whole_image(resource: &CustomResource, path: &str) -> bool {
    let has_part = |keys: [&str; 2]| keys.iter().any(|key| resource.has(&format!("{path}.{key}")));
    let is_whole_text = resource.values(path).any(|text| super::split(text).0 != text);
    is_whole_text || (has_part(["repository", "name"]) && has_part(["tag", "digest"]))
}
