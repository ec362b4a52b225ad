//! What a change of the index did to the names in a store.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::{Artifact, Index, Kind, lineage};
use crate::model::digest::Digest;

/// The names that one change added, moved to other content, and removed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    pub added: Vec<Named>,
    pub changed: Vec<Named>,
    pub removed: Vec<Named>,
}

/// One name, with the content that it stands for.
#[derive(Debug, Serialize, Deserialize)]
pub struct Named {
    pub kind: Kind,
    pub name: String,
    pub digest: Digest,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub superseded: bool,
    /// In a history: the position of the source that brought it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<usize>,
    /// In a history: its other names.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub also: BTreeSet<String>,
    /// In a history, for a removed name: the builds that it has had; see [`lineage`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lineage: BTreeMap<String, String>,
}

impl From<&Artifact> for Named {
    fn from(artifact: &Artifact) -> Self {
        let name = artifact.name.clone();
        let digest = artifact.digest();
        let also = BTreeSet::new();
        Self {
            kind: artifact.kind,
            name,
            digest,
            superseded: artifact.superseded,
            source: None,
            also,
            lineage: BTreeMap::new(),
        }
    }
}

impl Changes {
    pub fn groups(&self) -> [(&'static str, &[Named]); 3] {
        [("added", &self.added), ("changed", &self.changed), ("removed", &self.removed)]
    }

    /// Compares the current records of two indexes by name. Superseded records are left out.
    pub fn between(before: &Index, after: &Index) -> Self {
        let old = before.by_name();
        let new = after.by_name();
        let mut changes = Self::default();
        for artifact in after.current() {
            match old.get(&(artifact.kind, &artifact.name)) {
                None => changes.added.push(artifact.into()),
                Some(old) if (old.root.digest, old.digest()) == (artifact.root.digest, artifact.digest()) => {
                }
                Some(_) => changes.changed.push(artifact.into()),
            }
        }
        let gone = before.current().filter(|artifact| !new.contains_key(&(artifact.kind, &artifact.name)));
        changes.removed = gone.map(Named::from).collect();
        changes
    }

    /// Lists all changes that a client can notice, including aliases and content that answers only by its
    /// digest.
    pub fn in_full(before: &Index, after: &Index) -> Self {
        fn key(artifact: &Artifact) -> (Kind, &str, Digest) {
            (artifact.kind, &artifact.name, artifact.root.digest)
        }
        // The superseded records of `index` that `other` does not have at all, superseded or not.
        let only_in = |index: &Index, other: &Index| {
            let superseded = Vec::from_iter(index.artifacts.iter().filter(|artifact| artifact.superseded));
            let others =
                HashSet::<_>::from_iter(other.artifacts.iter().filter(|_| !superseded.is_empty()).map(key));
            Vec::from_iter(
                superseded.into_iter().filter(|artifact| !others.contains(&key(artifact))).map(Named::from),
            )
        };
        let mut changes = Self::between(before, after);
        let old = before.by_name();
        for named in &mut changes.removed {
            let record = old.get(&(named.kind, named.name.as_str()));
            named.lineage = record.map(|record| lineage::to_keep(record)).unwrap_or_default();
        }
        changes.added.extend(only_in(after, before));
        changes.removed.extend(only_in(before, after));
        // The content is the same, and only the further names that it answers under have changed.
        let has_other_names = |new: &&Artifact| {
            let old = old.get(&(new.kind, new.name.as_str()));
            old.is_some_and(|old| {
                (old.root.digest, old.digest()) == (new.root.digest, new.digest())
                    && old.other_names() != new.other_names()
            })
        };
        changes.changed.extend(after.current().filter(has_other_names).map(Named::from));
        let new = after.by_name();
        for named in changes.added.iter_mut().chain(&mut changes.changed).filter(|named| !named.superseded) {
            named.also = new
                .get(&(named.kind, named.name.as_str()))
                .map(|held| held.other_names())
                .unwrap_or_default();
        }
        changes
    }
}
