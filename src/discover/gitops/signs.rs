//! Tells by its shape that a custom resource of an unknown kind deploys something: it names a Helm chart, or
//! it wraps a resource of a *deployer*, which is a tool such as Flux or Argo CD.
//!
//! stowage cannot work out the images that such a resource leads to. It must still notice the resource, so
//! that `preflight` reports it and does not pass with those images missing.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::group_and_kind;
use crate::model::digest::Digest;
use crate::util::wording::excerpt;
use crate::util::yaml::Node;

/// The keys whose values describe or choose other resources, and deploy nothing.
const DESCRIPTIVE: [&str; 6] = ["metadata", "status", "schema", "openapiv3schema", "match", "exclude"];
const DESCRIPTIVE_ENDINGS: [&str; 3] = ["labels", "annotations", "selector"];
/// The following keys are in lower case and have no `_`, as [`normal`] makes them.
const CHART_KEYS: [&str; 6] = ["chart", "chartname", "helmchart", "helmchartname", "chartref", "charturl"];
const VERSION_KEYS: [&str; 5] = ["chartversion", "helmchartversion", "version", "targetrevision", "tag"];
const REPOSITORY_KEYS: [&str; 7] =
    ["repo", "repourl", "repository", "repositoryurl", "chartrepo", "chartrepository", "url"];

/// Whether a resource of this API group and kind deploys something.
pub type Deploys = fn(&str, &str) -> bool;

/// What a custom resource seems to deploy, such as `the chart web 1.0.0`. It is empty for most resources.
pub fn deployed_by(resource: &Node, deploys: Deploys) -> BTreeSet<String> {
    let mut search = Search { deploys, found: BTreeSet::new() };
    if group_and_kind(resource).is_some_and(|(group, _)| is_custom(group)) {
        search.below(resource);
    }
    search.found
}

/// Kubernetes' own resources deploy no chart. Kustomize's files are in one of its groups too.
fn is_custom(group: &str) -> bool {
    group.contains('.') && !group.ends_with(".k8s.io")
}

struct Search {
    deploys: Deploys,
    found: BTreeSet<String>,
}

impl Search {
    fn below(&mut self, map: &Node) {
        for (key, child) in map.entries() {
            let key = normal(key);
            if !DESCRIPTIVE.contains(&&*key)
                && !DESCRIPTIVE_ENDINGS.iter().any(|ending| key.ends_with(ending))
            {
                self.value(&key, child);
            }
        }
    }

    /// Looks at the value of `key`, or at an item of that value.
    fn value(&mut self, key: &str, node: &Node) {
        if let Some(text) = node.text() {
            self.text(text);
        }
        for item in node.items() {
            self.value(key, item);
        }
        if !node.entries().is_empty() {
            self.found.extend(chart_in(key, node));
            self.found.extend(self.wrapped(node));
            self.below(node);
        }
    }

    /// Describes a deployer's resource. A mere reference to one has no `spec`, nor the `data` in which a policy
    /// puts what it generates.
    fn wrapped(&self, node: &Node) -> Option<String> {
        let (group, kind) = group_and_kind(node)?;
        let spec =
            node.get("spec").or(node.at("data").get("spec")).filter(|_| (self.deploys)(group, kind))?;
        let name = node.word("metadata.name").or(node.word("name"));
        let revisions = spec.at("ref").entries().iter().map(|(_, revision)| revision.text());
        let words = [Some(kind), name].into_iter().chain(revisions).flatten();
        Some(excerpt(&format!("the {}", Vec::from_iter(words).join(" ")), 200))
    }

    /// Looks for a deployer's resource in a string, which may be a template or a program. So it is not parsed, and
    /// its hash stands for the versions in it.
    fn text(&mut self, text: &str) {
        static GROUP: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r#"apiVersion"?\s*[:=]\s*["']?([a-z0-9.-]+)/v"#).ok());
        static KIND: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r#"kind"?\s*[:=]\s*["']?([A-Z][A-Za-z]+)"#).ok());
        if !text.contains("apiVersion") || !text.contains("spec") {
            return;
        }
        let all = |pattern: &Option<Regex>| {
            let matches = pattern.iter().flat_map(|pattern| pattern.captures_iter(text));
            BTreeSet::from_iter(matches.map(|found| found[1].to_owned()).take(1000))
        };
        let groups = all(&GROUP);
        for kind in all(&KIND) {
            if groups.iter().any(|group| (self.deploys)(group, &kind)) {
                let hash = Digest::of(text.as_bytes()).to_string();
                self.found.insert(format!("the {kind} in a text with the hash {}", &hash[hash.len() - 8..]));
            }
        }
    }
}

/// Describes the chart that a map names. `key` is the key that the map stands under.
fn chart_in(key: &str, map: &Node) -> Option<String> {
    let is_a_chart =
        key.starts_with("helm") || ["chart", "charts", "chartspec"].iter().any(|end| key.ends_with(end));
    let repository = first_of(map, &REPOSITORY_KEYS);
    let version = first_of(map, &VERSION_KEYS).or(first_of(map.at("chart"), &VERSION_KEYS));
    let named = first_of(map, &CHART_KEYS).or(map.word("chart.name"));
    let name = named.or_else(|| map.word("name").or(repository).filter(|_| is_a_chart))?;
    let is_located =
        name.starts_with("oci://") || name.ends_with(".tgz") || repository.is_some_and(|url| url != name);
    let name = excerpt(name.split('?').next().unwrap_or_default(), 200);
    match version {
        Some(version) => Some(format!("the chart {name} {}", excerpt(version, 80))),
        None => is_located.then(|| format!("the chart {name}")),
    }
}

/// The text under the first of `keys` that a map has, however the key is spelled.
fn first_of<'n>(map: &'n Node, keys: &[&str]) -> Option<&'n str> {
    let text_under = |wanted: &&str| {
        let is_wanted = |key: &str| {
            key.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase()).eq(wanted.bytes())
        };
        let (_, value) = map.entries().iter().find(|(key, _)| is_wanted(key))?;
        value.text().map(str::trim).filter(|text| !text.is_empty())
    };
    keys.iter().find_map(text_under)
}

fn normal(key: &str) -> String {
    key.replace('_', "").to_ascii_lowercase()
}
