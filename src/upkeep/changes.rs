//! What a change of the index did to the names in a store.

use serde::Serialize;

use crate::digest::Digest;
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
