//! The key `argocd:` in a user's list, which says what an Argo CD installation knows and its Kubernetes
//! manifests do not show.
//!
//! Which images Argo CD deploys may depend on the namespace that it runs in, on the clusters that are
//! registered with it, and on what its plugins do. stowage cannot ask the installation, so the user states
//! these here.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What Argo CD knows and the manifests do not say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ArgoSettings {
    /// The namespace that Argo CD runs in. An Application in another one is called `NAMESPACE_NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The clusters that `clusters` generators see, beside the cluster Secrets in the manifests.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ArgoCluster>,
    /// What each config management plugin does, by its name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub plugins: BTreeMap<String, ArgoPlugin>,
}

/// A cluster that is registered with Argo CD.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArgoCluster {
    pub name: String,
    /// The address of its API server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// All the labels of its Secret. Without this key they are not known; `{}` says that it has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    /// The annotations of its Secret. Without this key they are not known; `{}` says that it has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

/// What a config management plugin does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ArgoPlugin {
    /// It only runs `kustomize build --enable-helm`.
    Kustomize,
}

impl ArgoSettings {
    /// Adds what another block of the lists says.
    pub fn absorb(&mut self, other: Self) {
        for cluster in other.clusters {
            if !self.clusters.contains(&cluster) {
                self.clusters.push(cluster);
            }
        }
        self.plugins.extend(other.plugins);
        self.namespace = self.namespace.take().or(other.namespace);
    }
}
