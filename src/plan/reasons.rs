//! Says why a store has an artifact that no list names, such as a chart that a Flux resource installs.
//!
//! `download` notes this in the artifact's record in the store's index. `list --why` shows the chain of
//! Kubernetes resources that led to the artifact. `node-config` uses the places where its URL is written, to
//! make patches that point those resources at the mirror.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::discover::gitops::Declared;
use crate::store::{Artifact, Key};

const REASONS: Key<String> = Key::new("reasons");

/// What led to an artifact. It is kept in the record, for `list --why` and `node-config`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reasons {
    /// Each chain of resources that leads to the artifact, the outermost first.
    pub chains: BTreeSet<Vec<String>>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub pointers: BTreeSet<Pointer>,
    /// The places that name the artifact and that no patch can point at the server.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub fixed: BTreeSet<String>,
    /// The trusted roots that the cluster needs in order to check the artifact's keyless signature.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub roots: BTreeSet<RootUse>,
}

/// A resource's need for a Secret with one of Sigstore's trusted roots.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RootUse {
    /// The name of the root's record.
    pub root: String,
    /// The resource that a patch must point at the Secret. `None` if it has to name the Secret itself.
    pub patched: Option<Declared>,
}

/// A URL in a resource, with the path at which a server has the same content.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pointer {
    pub declared: Declared,
    /// Below the server's root, or below its registry.
    pub path: String,
    pub in_registry: bool,
}

impl Reasons {
    pub fn of(record: &Artifact) -> Option<Self> {
        serde_json::from_str(record.meta.text(&REASONS)?).ok()
    }

    pub fn extend(&mut self, other: Self) {
        self.chains.extend(other.chains);
        self.pointers.extend(other.pointers);
        self.fixed.extend(other.fixed);
        self.roots.extend(other.roots);
    }

    /// Adds what an earlier run noted. For the resources that this run has met, its own roots count.
    pub fn inherit(&mut self, mut earlier: Self) {
        earlier.roots.retain(|used| match &used.patched {
            Some(declared) => self.pointers.iter().all(|pointer| pointer.declared != *declared),
            None => self.roots.is_empty(),
        });
        self.extend(earlier);
    }

    pub fn note(&self, record: &mut Artifact) {
        record.meta.set_some(&REASONS, serde_json::to_string(self).ok());
    }
}
