//! The parts that a commit has, and how its record notes them, so that a check need not read its trees.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::kinds::git::refs::Id;
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, EMPTY_JSON, Manifest};
use crate::store::{Artifact, Key, Store};
use crate::util::error::{Error, Result};

/// A [`Note`] as JSON. A record that an earlier release made has none.
const NOTE: Key<String> = Key::new("parts");
const KEEPER_TYPE: &str = "application/vnd.stowage.git.lfs.v1";
const OBJECT_TYPE: &str = "application/vnd.git-lfs";

/// One submodule of a commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submodule {
    pub path: String,
    /// As `.gitmodules` writes it.
    pub url: String,
    pub commit: Id,
}

/// One LFS object, as the small file that stands for it in Git describes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pointer {
    pub digest: Digest,
    pub size: u64,
}

impl Pointer {
    pub fn blob(&self) -> Descriptor {
        Descriptor::new(OBJECT_TYPE, self.digest, self.size)
    }
}

/// Which parts a commit has, whether or not the store has them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub submodules: Vec<Submodule>,
    /// How many distinct LFS objects it has.
    #[serde(skip_serializing_if = "crate::plan::forms::is_default")]
    pub lfs_objects: usize,
    /// The LFS server, as `.lfsconfig` writes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lfs_url: Option<String>,
}

impl Note {
    pub fn of(record: &Artifact) -> Option<Self> {
        serde_json::from_str(record.meta.text(&NOTE)?).ok()
    }

    pub fn write(&self, record: &mut Artifact) -> Result<()> {
        let text = serde_json::to_string(self).map_err(|cause| Error::failed(cause.to_string()))?;
        record.meta.set(&NOTE, text);
        Ok(())
    }
}

/// All the parts of a commit: its note, and each of the LFS objects that the note counts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Parts {
    pub note: Note,
    pub pointers: BTreeSet<Pointer>,
}

/// Makes the manifest that keeps these LFS objects with a record.
pub fn stage_keeper(store: &Store, pointers: &BTreeSet<Pointer>) -> Result<Descriptor> {
    let layers = pointers.iter().map(Pointer::blob).collect();
    let manifest = Manifest::artifact(Some(KEEPER_TYPE), store.stage(EMPTY_JSON, "{}"), layers)?;
    Ok(store.stage_manifest(&manifest))
}

/// The LFS objects that are kept with a record.
pub fn kept_pointers(store: &Store, record: &Artifact) -> Result<BTreeSet<Pointer>> {
    let layers = store.kept(record)?;
    Ok(layers.iter().map(|blob| Pointer { digest: blob.digest, size: blob.size }).collect())
}
