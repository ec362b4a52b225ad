//! Recognises the resources and files of deployment tools whose work stowage cannot reproduce, such as Fleet
//! and helmfile.
//!
//! For Flux and the other tools that have a [`Deployer`](super::Deployer), stowage *follows* a resource,
//! which means working out the images that it deploys. For these it cannot. So it reports each, and
//! `preflight` fails until the user adds a *waiver*, a line in a list that lets it pass.

use std::path::Path;

use super::{DEPLOYERS, group_and_kind, signs};
use crate::util::wording::join;
use crate::util::yaml::Node;

/// Each row has a tool's name, an API group, and the kinds in that group that deploy something. Such a
/// resource may name no chart, and so show none of the [`signs`] by which all others are found.
const FOREIGN: [(&str, &str, &[&str]); 10] = [
    ("Fleet", "fleet.cattle.io", &["GitRepo", "HelmOp", "Bundle"]),
    ("oc-mirror", "mirror.openshift.io", &["ImageSetConfiguration"]),
    ("Flux 1", "helm.fluxcd.io", &["HelmRelease"]),
    ("kapp-controller", "kappctrl.k14s.io", &["App"]),
    ("kapp-controller", "packaging.carvel.dev", &["PackageInstall", "PackageRepository"]),
    ("Crossplane", "helm.crossplane.io", &["Release"]),
    ("Config Sync", "configsync.gke.io", &["RootSync", "RepoSync"]),
    ("Cluster API", "addons.cluster.x-k8s.io", &["HelmChartProxy"]),
    ("k0s", "helm.k0sproject.io", &["Chart"]),
    ("the Operator Lifecycle Manager", "operators.coreos.com", &["Subscription"]),
];

/// The name of the tool that a document is meant for, if it deploys something.
pub fn tool_of(document: &Node) -> Option<&'static str> {
    let Some(kind) = document.text_at("kind") else {
        let has_charts = document.at("releases").items().iter().any(|release| release.get("chart").is_some());
        return has_charts.then_some("helmfile");
    };
    // SOPS has encrypted even its kind, so it may be any resource.
    if kind.starts_with("ENC[") && document.get("spec").is_some() {
        return Some("SOPS");
    }
    let (group, kind) = group_and_kind(document)?;
    let shows_signs = || !signs::deployed_by(document, deploys).is_empty();
    listed_tool(group, kind).or_else(|| shows_signs().then_some("its controller"))
}

fn listed_tool(group: &str, kind: &str) -> Option<&'static str> {
    let row = FOREIGN.iter().find(|(_, own_group, kinds)| *own_group == group && kinds.contains(&kind));
    row.map(|(tool, ..)| *tool)
}

fn deploys(group: &str, kind: &str) -> bool {
    DEPLOYERS.iter().any(|deployer| deployer.role(group, kind).is_some())
        || listed_tool(group, kind).is_some()
}

/// Tells a tool by a file's name, since some tools' files have no `kind` or are not YAML until they are
/// filled in.
pub fn tool_of_file(path: &Path) -> Option<&'static str> {
    let in_folder = path.parent().is_some_and(|folder| folder.ends_with("helmfile.d"));
    match path.file_name()?.to_str()?.trim_end_matches(".gotmpl") {
        "fleet.yaml" | "fleet.yml" => Some("Fleet"),
        name if in_folder || matches!(name, "helmfile.yaml" | "helmfile.yml") => Some("helmfile"),
        _ => None,
    }
}

/// The message for a file of `tool`.
pub fn not_followed(tool: &str) -> String {
    format!("what {tool} makes of it is not followed")
}

/// The message for a resource of `tool`. It names each chart with its version, so that a waiver lapses when
/// one changes.
pub fn resource_not_followed(tool: &str, resource: &Node) -> String {
    let deployed = signs::deployed_by(resource, deploys);
    if deployed.is_empty() {
        return not_followed(tool);
    }
    format!("it names {}, and {}", join(deployed), not_followed(tool))
}
