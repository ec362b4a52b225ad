//! What a store knows beside its artifacts. `index.json` links to all of it, so one replacement commits it.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::util::error::Result;

/// Names a blob that holds some of a store's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Link {
    pub digest: Digest,
    pub size: u64,
}

impl Link {
    /// The blob as an entry of an OCI index. Other tools keep what an entry of an unknown type names.
    pub(super) fn as_leaf(self) -> Descriptor {
        Descriptor::new("application/vnd.stowage.state.v1", self.digest, self.size)
    }
}

/// Where the blobs of a state are: in a store, or on their way into one.
pub trait StateBlobs {
    /// Reads and verifies a blob.
    fn read_linked(&self, link: &Link) -> Result<Bytes>;

    /// Holds a new blob in memory. A writer stores it ahead of its next commit.
    fn stage_linked(&self, bytes: Vec<u8>) -> Link;
}

/// A document that a job keeps in the store, which commits, verifies and copies it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    /// What imported bundles say that the site needs.
    Needs,
    /// The way back from the last import.
    Rollback,
    /// The keys whose bundles the store takes; see [`super::trust`].
    Trust,
    /// What the site's clusters use.
    Clusters,
}

impl Part {
    /// Its name in messages.
    pub fn description(self) -> &'static str {
        match self {
            Self::Needs => "the imported needs",
            Self::Rollback => "the rollback",
            Self::Trust => "the trusted keys",
            Self::Clusters => "the clusters' notes",
        }
    }
}

/// What a store knows besides its artifacts and its history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct State {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub parts: BTreeMap<Part, Link>,
    /// Why the index may lack something that the store was given. While this is set, `gc` deletes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loss: Option<String>,
    /// The segments of the history that a repair could not find.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub lost_segments: BTreeSet<Digest>,
}

impl State {
    /// The bytes of a part, if the store has that part.
    pub fn read(&self, part: Part, blobs: &dyn StateBlobs) -> Result<Option<Bytes>> {
        let read = self.parts.get(&part).map(|link| blobs.read_linked(link)).transpose();
        read.map_err(|error| error.context(part.description()))
    }

    pub fn set(&mut self, part: Part, bytes: Vec<u8>, blobs: &dyn StateBlobs) {
        self.parts.insert(part, blobs.stage_linked(bytes));
    }
}
