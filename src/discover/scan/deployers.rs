//! The resources that deploy other things. A scan only notices them; `gitops` follows them.

use std::path::Path;

use crate::util::yaml::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deployer {
    FluxKustomization,
    FluxRelease,
    FluxSource,
    Application,
    ApplicationSet,
    /// That of k3s and RKE2.
    HelmChart,
    HelmChartConfig,
    /// A resource of this tool, which is not followed.
    Foreign(&'static str),
}

/// Each with its API group, and its kinds.
const FOREIGN: [(&str, &str, &[&str]); 12] = [
    ("Fleet", "fleet.cattle.io", &["GitRepo", "HelmOp", "Bundle"]),
    ("oc-mirror", "mirror.openshift.io", &["ImageSetConfiguration"]),
    ("the Flux Operator", "fluxcd.controlplane.io", &["FluxInstance", "ResourceSet"]),
    ("Flux 1", "helm.fluxcd.io", &["HelmRelease"]),
    ("Flux", "source.toolkit.fluxcd.io", &["Bucket"]),
    ("kapp-controller", "kappctrl.k14s.io", &["App"]),
    ("kapp-controller", "packaging.carvel.dev", &["PackageInstall", "PackageRepository"]),
    ("Crossplane", "helm.crossplane.io", &["Release"]),
    ("Config Sync", "configsync.gke.io", &["RootSync", "RepoSync"]),
    ("Cluster API", "addons.cluster.x-k8s.io", &["HelmChartProxy"]),
    ("k0s", "helm.k0sproject.io", &["Chart"]),
    ("the Operator Lifecycle Manager", "operators.coreos.com", &["Subscription"]),
];

impl Deployer {
    pub fn of(document: &Node) -> Option<Self> {
        let Some(kind) = document.text_at("kind") else {
            let has_charts =
                document.at("releases").items().iter().any(|release| release.get("chart").is_some());
            return has_charts.then_some(Self::Foreign("helmfile"));
        };
        if kind.starts_with("ENC[") && document.get("spec").is_some() {
            return Some(Self::Foreign("SOPS"));
        }
        let (group, _) = document.text_at("apiVersion")?.split_once('/')?;
        Some(match (group, kind) {
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => Self::FluxKustomization,
            ("helm.toolkit.fluxcd.io", "HelmRelease") => Self::FluxRelease,
            (
                "source.toolkit.fluxcd.io",
                "GitRepository" | "OCIRepository" | "HelmRepository" | "HelmChart",
            ) => Self::FluxSource,
            ("argoproj.io", "Application") => Self::Application,
            ("argoproj.io", "ApplicationSet") => Self::ApplicationSet,
            ("helm.cattle.io", "HelmChart") => Self::HelmChart,
            ("helm.cattle.io", "HelmChartConfig") => Self::HelmChartConfig,
            _ => Self::Foreign(
                FOREIGN.iter().find(|(_, own, kinds)| *own == group && kinds.contains(&kind))?.0,
            ),
        })
    }

    /// For the tools whose files have no `kind`, or are no YAML until they are filled in.
    pub fn of_file(path: &Path) -> Option<Self> {
        let in_folder = path.parent().is_some_and(|folder| folder.ends_with("helmfile.d"));
        match path.file_name()?.to_str()?.trim_end_matches(".gotmpl") {
            "fleet.yaml" | "fleet.yml" => Some(Self::Foreign("Fleet")),
            name if in_folder || matches!(name, "helmfile.yaml" | "helmfile.yml") => {
                Some(Self::Foreign("helmfile"))
            }
            _ => None,
        }
    }

    /// Whether a text that cannot be read as YAML seems to have one.
    pub fn is_named_in(text: &str) -> bool {
        let groups = ["toolkit.fluxcd.io/v", "helm.cattle.io/v", "kind: Application"];
        groups.iter().any(|group| text.contains(group))
    }

    /// Whether what it deploys may be files that lie beside it.
    pub fn applies_files(self) -> bool {
        matches!(self, Self::FluxKustomization | Self::Application | Self::ApplicationSet)
    }
}
