//! What a change of the index did to the names in a store.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::model::digest::Digest;
use crate::store::{Artifact, Index, Kind};

#[derive(Debug, Default, Serialize)]
pub struct Changes {
    pub added: Vec<Named>,
    pub changed: Vec<Named>,
    pub removed: Vec<Named>,
}

#[derive(Debug, Serialize)]
pub struct Named {
    pub kind: Kind,
    pub name: String,
    pub digest: Digest,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub superseded: bool,
}

impl From<&Artifact> for Named {
    fn from(artifact: &Artifact) -> Self {
        let (name, digest) = (artifact.name.clone(), artifact.digest());
        Self { kind: artifact.kind, name, digest, superseded: artifact.superseded }
    }
}

/// The names that have gone back, for any architecture, to a build that they had moved on from.
pub fn reverted<'a>(before: &'a Index, after: &Index) -> Vec<&'a str> {
    let builds = |artifact: &Artifact| -> Vec<Digest> {
        let bytes = artifact.payload.iter().map(|payload| payload.digest);
        artifact.slots.iter().map(|slot| slot.manifest.digest).chain(bytes).collect()
    };
    let (old, new) = (before.by_name(), after.by_name());
    let back = before.artifacts.iter().filter(|earlier| earlier.superseded).filter(|earlier| {
        let key = (earlier.kind, earlier.name.as_str());
        let Some((old, new)) = old.get(&key).zip(new.get(&key)) else { return false };
        let (old, new) = (builds(old), builds(new));
        builds(earlier).iter().any(|build| new.contains(build) && !old.contains(build))
    });
    Vec::from_iter(BTreeSet::from_iter(back.map(|earlier| earlier.name.as_str())))
}

impl Changes {
    pub fn between(before: &Index, after: &Index) -> Self {
        let (old, new) = (before.by_name(), after.by_name());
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
}
