//! Looks an operator up among the entries under `operators:`, the user's and the built-in ones, and works out
//! which images it starts.
//!
//! A Kubernetes *operator* is a workload that creates pods by itself, often from images that no Kubernetes
//! manifest names. Which ones may depend on its version, on its settings and on the custom resources in the
//! manifests. Where that cannot be told, the answer has a *doubt*, which makes `preflight` fail.

use std::collections::{BTreeSet, HashMap};

use super::entry::{Operator, ResourceRule};
use super::facts::{CustomResource, is_variable};
use super::placeholders;
use crate::model::reference::Reference;

/// The built-in entries, by subject. They have the form of a `--rules` file.
pub const BUILT_IN: [(&str, &str); 7] = [
    ("databases.yml", include_str!("known/databases.yml")),
    ("gitops.yml", include_str!("known/gitops.yml")),
    ("ml.yml", include_str!("known/ml.yml")),
    ("network.yml", include_str!("known/network.yml")),
    ("observability.yml", include_str!("known/observability.yml")),
    ("platform.yml", include_str!("known/platform.yml")),
    ("storage.yml", include_str!("known/storage.yml")),
];

/// The entries for each operator's repository.
pub struct Table<'a> {
    /// The user's. All that fit count, so that a second one is not dropped in silence.
    own: HashMap<String, Vec<&'a Operator>>,
    /// The first that fits counts, unless one of the user's does.
    built_in: HashMap<String, Vec<&'a Operator>>,
    /// By the kind of custom resource, in lower case: each rule for it, with its entry.
    rules: HashMap<String, Vec<(&'a Operator, &'a ResourceRule)>>,
}

/// What the table says about one image.
#[derive(Default)]
pub struct Answer {
    /// Whether an entry is for this very version.
    pub is_known: bool,
    /// The images that it starts. A part that cannot be told is written `<name>`.
    pub starts: BTreeSet<String>,
    /// Why more may be started than that.
    pub doubts: BTreeSet<String>,
}

/// What the manifests have around one operator, on which its images depend.
pub struct Surroundings<'a> {
    /// By kind, in lower case.
    pub resources: &'a HashMap<String, Vec<&'a CustomResource>>,
    /// The repositories of the images that settings in the operator's file name.
    pub named: BTreeSet<String>,
    /// The names of the operator's variables and flags that may change an image.
    pub settings: BTreeSet<&'a str>,
}

impl<'a> Table<'a> {
    pub fn new(own: &'a [Operator], built_in: &'a [Operator]) -> Self {
        let mut rules = HashMap::<_, Vec<_>>::new();
        for entry in own.iter().chain(built_in) {
            for rule in &entry.resources {
                for written in &rule.kind {
                    rules.entry(kind_and_group(written).0.to_lowercase()).or_default().push((entry, rule));
                }
            }
        }
        Self { own: by_repository(own), built_in: by_repository(built_in), rules }
    }

    pub fn has(&self, image: &Reference) -> bool {
        let repository = image.repo();
        self.own.contains_key(&repository) || self.built_in.contains_key(&repository)
    }

    pub fn is_built_in(&self, image: &Reference) -> bool {
        self.built_in.contains_key(&image.repo())
    }

    /// The repositories of the operators that would start something for a custom resource.
    pub fn operators_of(&self, resource: &CustomResource) -> BTreeSet<String> {
        let rules = self.rules.get(&resource.kind.to_lowercase()).into_iter().flatten();
        let applying = rules.filter(|(_, rule)| applies(rule, resource));
        applying.flat_map(|(entry, _)| entry.repositories()).collect()
    }

    pub fn answer(&self, image: &Reference, surroundings: &Surroundings<'_>) -> Answer {
        let [own, built_in] =
            [&self.own, &self.built_in].map(|all| all.get(&image.repo()).cloned().unwrap_or_default());
        let mut fitting = Vec::from_iter(own.iter().filter(|entry| entry.fits(image)));
        if fitting.is_empty() {
            fitting.extend(built_in.iter().find(|entry| entry.fits(image)));
        }
        if !fitting.is_empty() {
            let mut answer = Answer { is_known: true, ..Answer::default() };
            for entry in fitting {
                let Answer { starts, doubts, .. } = started_by(entry, image, surroundings);
                answer.starts.extend(starts);
                answer.doubts.extend(doubts);
            }
            return answer;
        }
        // Another version starts images, so this one probably does too. That entry suggests which.
        let Some(other) = own.iter().chain(&built_in).find(|entry| entry.starts_anything()) else {
            return Answer::default();
        };
        let mut answer = started_by(other, image, surroundings);
        if !answer.starts.is_empty() {
            answer
                .doubts
                .insert("other versions of it start images, and this version is not known".to_owned());
        }
        answer
    }
}

fn by_repository(entries: &[Operator]) -> HashMap<String, Vec<&Operator>> {
    let mut by_repository = HashMap::<_, Vec<_>>::new();
    for entry in entries {
        for repository in entry.repositories() {
            by_repository.entry(repository).or_default().push(entry);
        }
    }
    by_repository
}

fn started_by(entry: &Operator, image: &Reference, surroundings: &Surroundings<'_>) -> Answer {
    let value_of = |name: &str| {
        let tag = image.tag.as_deref();
        let value = match name {
            "tag" => tag,
            "tag_without_v" => tag.map(|tag| tag.strip_prefix('v').unwrap_or(tag)),
            _ => entry.version(name, image),
        };
        Vec::from_iter(value.map(str::to_owned))
    };
    let mut answer = Answer::default();
    for pattern in entry.starts.iter().flatten() {
        answer.starts.extend(placeholders::fill(pattern, value_of));
    }
    let is_replaced = |default: &String| {
        let repository = crate::discover::scan::split(default).0.parse::<Reference>();
        repository.is_ok_and(|repository| surroundings.named.contains(&repository.repo()))
    };
    for pattern in &entry.defaults {
        let defaults = placeholders::fill(pattern, value_of);
        answer.starts.extend(defaults.into_iter().filter(|default| !is_replaced(default)));
    }
    let is_doubtful = |setting: &&&str| {
        entry.doubt_if_set.iter().any(|pattern| match pattern.split_once('*') {
            Some((start, end)) => setting.starts_with(start) && setting.ends_with(end),
            None => pattern == **setting,
        })
    };
    for setting in surroundings.settings.iter().filter(is_doubtful) {
        answer.doubts.insert(format!("{setting} changes which images it starts"));
    }
    for rule in &entry.resources {
        for resource in resources_of(rule, surroundings) {
            let field_or_value_of = |name: &str| match name {
                "name" => vec![resource.name.clone()],
                _ if name.starts_with("spec.") => resource.values(name).cloned().collect(),
                _ => value_of(name),
            };
            for pattern in &rule.starts {
                answer.starts.extend(placeholders::fill(pattern, field_or_value_of));
            }
            if let Some(doubt) = &rule.doubt {
                answer.doubts.insert(format!("for {} {}, {doubt}", resource.kind, resource.name));
            }
        }
    }
    answer
}

/// The custom resources that a rule is for.
fn resources_of<'a>(rule: &ResourceRule, surroundings: &Surroundings<'a>) -> Vec<&'a CustomResource> {
    let of_kinds = rule
        .kind
        .iter()
        .filter_map(|written| surroundings.resources.get(&kind_and_group(written).0.to_lowercase()));
    of_kinds.flatten().copied().filter(|resource| applies(rule, resource)).collect()
}

/// Splits `Pooler.postgresql.cnpg.io`. A plain `Pooler` has no group.
fn kind_and_group(written: &str) -> (&str, Option<&str>) {
    written.split_once('.').map_or((written, None), |(kind, group)| (kind, Some(group)))
}

/// Whether a rule is for a resource. A condition that a variable decides is taken the way that needs more.
fn applies(rule: &ResourceRule, resource: &CustomResource) -> bool {
    let is_its_kind = |written: &String| {
        let (kind, group) = kind_and_group(written);
        kind.eq_ignore_ascii_case(&resource.kind)
            && group.is_none_or(|group| group.eq_ignore_ascii_case(&resource.group))
    };
    let is_open = |condition: &str| {
        let path = condition.split('=').next().unwrap_or_default().trim();
        resource.values(path).any(|value| is_variable(value))
    };
    rule.kind.iter().any(is_its_kind)
        && rule.name.as_ref().is_none_or(|name| *name == resource.name)
        && rule.when.iter().all(|condition| holds(condition, resource) || is_open(condition))
        && !rule.unless.iter().any(|condition| holds(condition, resource) && !is_open(condition))
}

/// Whether `path=value` is so, or the field at `path` is set and not switched off.
fn holds(condition: &str, resource: &CustomResource) -> bool {
    if let Some((path, wanted)) = condition.split_once('=') {
        return resource.values(path.trim()).any(|value| value == wanted.trim());
    }
    let mut values = resource.values(condition).peekable();
    if values.peek().is_some() {
        return values.any(|value| value != "false" && value != "Disabled");
    }
    resource.has(condition)
}
