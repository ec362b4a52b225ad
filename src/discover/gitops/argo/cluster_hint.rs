//! Writes the hint that `preflight` shows when what Argo CD deploys depends on clusters that the files do not
//! describe.
//!
//! An `ApplicationSet` can choose clusters by their labels, and use their labels and annotations in its
//! template. The hint has a line for `argocd: {clusters: …}` in the user's list, with each label and
//! annotation that any set reads, for the user to fill in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use crate::discover::argo_settings::ArgoCluster;
use crate::discover::gitops::SharedState;
use crate::discover::gitops::selector::{self, Operator};
use crate::util::wording::join;
use crate::util::yaml::Node;

/// The values that selectors ask a label to have, by its key.
type Labels = BTreeMap<String, BTreeSet<String>>;

/// The hint for all the ApplicationSets met so far. It leaves out what every listed cluster has already.
pub fn of(shared: &SharedState) -> String {
    // `{{metadata.labels.a/b}}`, `.metadata.labels.a` or `index .metadata.labels "a/b"`, as `to_yaml` writes them.
    static READ: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"metadata\.(labels|annotations)(?:\.|\s+\\")([\w./-]*\w)"#).ok());
    let mut labels = Labels::new();
    let mut annotations = BTreeSet::new();
    for set in shared.resources.all.iter().filter(|resource| resource.kind() == "ApplicationSet") {
        let spec = set.node.at("spec");
        for generator in cluster_generators(spec) {
            for requirement in selector::requirements(generator.at("selector")).unwrap_or_default() {
                if matches!(requirement.operator, Operator::In | Operator::Exists) {
                    let values = labels.entry(requirement.key.to_owned()).or_default();
                    values.extend(requirement.values.into_iter().map(str::to_owned));
                }
            }
        }
        let text = spec.to_yaml();
        for found in READ.iter().flat_map(|read| read.captures_iter(&text)) {
            if &found[1] == "labels" {
                labels.entry(found[2].to_owned()).or_default();
            } else {
                annotations.insert(found[2].to_owned());
            }
        }
    }
    labels.retain(|key, _| !key.starts_with("argocd.argoproj.io/secret-type") && !key.contains("{{"));
    let listed = &shared.roots.options.argocd.clusters;
    let all_have = |key: &str, map_of: fn(&ArgoCluster) -> &Option<BTreeMap<String, String>>| {
        !listed.is_empty()
            && listed.iter().all(|cluster| map_of(cluster).iter().any(|map| map.contains_key(key)))
    };
    labels.retain(|key, _| !all_have(key, |cluster| &cluster.labels));
    annotations.retain(|key| !all_have(key, |cluster| &cluster.annotations));

    let mut fields = vec!["name: NAME".to_owned(), "server: URL".to_owned()];
    if !labels.is_empty() {
        let entries = labels.iter().map(|(key, values)| match values.first().filter(|_| values.len() == 1) {
            Some(only) => format!("{key}: {}", json!(only)),
            None => format!("{key}: VALUE"),
        });
        fields.push(format!("labels: {{{}}}", join(entries)));
    }
    if !annotations.is_empty() {
        fields.push(format!(
            "annotations: {{{}}}",
            join(annotations.iter().map(|key| format!("{key}: VALUE")))
        ));
    }
    let advice = if listed.is_empty() {
        "name the cluster Secrets under `manifests:`, or add each cluster to the component, with all its Secret's labels"
    } else {
        "give each cluster in the component what it has of these, and `labels: {}` or `annotations: {}` if it has none"
    };
    format!("{advice}: `argocd: {{clusters: [{{{}}}]}}`", join(fields))
}

/// The `clusters` generators among the `generators` of `parent`, however deep.
pub fn cluster_generators(parent: &Node) -> Vec<&Node> {
    let mut found = Vec::new();
    for generator in parent.at("generators").items() {
        found.extend(generator.get("clusters"));
        found.extend(cluster_generators(generator.at("matrix")));
        found.extend(cluster_generators(generator.at("merge")));
    }
    found
}
