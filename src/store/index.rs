//! `index.json`: a plain OCI index, with each artifact's record in an annotation.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Artifact, Kind};
use crate::model::manifest::{Descriptor, OCI_INDEX};
use crate::util::error::{Code, Error, Result};

/// The content of `oci-layout`.
pub const LAYOUT_FILE: &str = r#"{"imageLayoutVersion":"1.0.0"}"#;
pub const REF_NAME: &str = "org.opencontainers.image.ref.name";

pub(super) const RESTORE_HINT: &str = "run `stowage verify --repair` to bring back the last good index";
/// The format of an index that has a store's state. One without it, as in a bundle, has format 1 or 2.
pub(super) const FORMAT_VERSION: u32 = 3;
pub(super) const FORMAT: &str = "io.stowage.format";
const RECORD: &str = "io.stowage.artifact";
/// Marks an entry that is only for other tools. It makes an artifact's keeper, an SBOM or a blob of the store's
/// state reachable, or names an image for containerd.
pub const KEEPS: &str = "io.stowage.keeps";
/// Marks the index of `export --kind image`, which is written for containerd and has no records.
pub const NODE_ARCHIVE: &str = "io.stowage.node-archive";

/// The artifacts that an `index.json` lists.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Index {
    pub artifacts: Vec<Artifact>,
    /// Entries that another tool wrote. They are kept as they are, and not served.
    pub foreign: Vec<Descriptor>,
}

/// `index.json` as it is written.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    schema_version: u32,
    #[serde(default)]
    media_type: String,
    #[serde(default)]
    annotations: Option<BTreeMap<String, String>>,
    manifests: Option<Vec<Descriptor>>,
}

pub(super) type Annotations = BTreeMap<String, String>;

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("the index is damaged: {cause}")).hint(RESTORE_HINT)
}

pub(super) fn unwritable(cause: serde_json::Error) -> Error {
    Error::failed(format!("cannot write the index: {cause}"))
}

/// Refuses an unpacked node archive as a store, since it would look empty and `gc` would delete its blobs.
pub(super) fn refuse_node_archive(annotations: &Annotations) -> Result<()> {
    if annotations.contains_key(NODE_ARCHIVE) {
        return Err(Error::failed("this is an unpacked archive of `export --kind image`, and no store")
            .hint("make a store of it with `stowage import FOLDER --store STORE`")
            .with_code(Code::NotAStore));
    }
    Ok(())
}

impl Index {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        Self::parse_with_annotations(bytes).map(|(index, _)| index)
    }

    /// Like [`Index::parse`], for the index of a store.
    pub(super) fn parse_of_store(bytes: &[u8]) -> Result<Self> {
        let (index, annotations) = Self::parse_with_annotations(bytes)?;
        refuse_node_archive(&annotations)?;
        Ok(index)
    }

    pub(super) fn parse_with_annotations(bytes: &[u8]) -> Result<(Self, Annotations)> {
        let document: Document = serde_json::from_slice(bytes).map_err(damaged)?;
        let annotations = document.annotations.unwrap_or_default();
        if let Some(format) = annotations.get(FORMAT)
            && !(1..=FORMAT_VERSION).any(|known| *format == known.to_string())
        {
            let format = crate::util::wording::excerpt(format, 20);
            return Err(Error::failed(format!(
                "it has format {format}, and this stowage reads up to {FORMAT_VERSION}"
            ))
            .hint("use a newer stowage")
            .with_code(Code::NewerFormat));
        }
        let mut index = Self::default();
        for entry in document.manifests.unwrap_or_default() {
            match entry.annotations.get(RECORD) {
                Some(record) => {
                    let record: Artifact = serde_json::from_str(record).map_err(damaged)?;
                    index.artifacts.push(Artifact { root: entry.bare(), ..record });
                }
                None if entry.annotations.contains_key(KEEPS) => {}
                None => index.foreign.push(entry),
            }
        }
        Ok((index, annotations))
    }

    /// Writes the index. The same content gives the same bytes, in whatever order it was added.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.to_bytes_with(BTreeMap::new())
    }

    /// Like [`Index::to_bytes`], with annotations on the index itself. [`Index::annotations`] reads those,
    /// and [`Index::parse`] skips them.
    pub fn to_bytes_with(&self, mut annotations: Annotations) -> Result<Vec<u8>> {
        // A bundle's index has the lowest format that can hold it, since the air-gapped side is upgraded
        // last.
        let format = self.artifacts.iter().map(|artifact| artifact.kind.format()).max().unwrap_or(1);
        annotations.insert(FORMAT.into(), format.to_string());
        let document = Document {
            schema_version: 2,
            media_type: OCI_INDEX.into(),
            annotations: Some(annotations),
            manifests: Some(self.entries()?),
        };
        serde_json::to_vec(&document).map_err(unwritable)
    }

    /// The `manifests` of the OCI index.
    pub(super) fn entries(&self) -> Result<Vec<Descriptor>> {
        let mut artifacts: Vec<&Artifact> = self.artifacts.iter().collect();
        artifacts.sort_by_key(|artifact| artifact.order());
        let mut manifests = Vec::new();
        let mut keepers = HashSet::new();
        for artifact in artifacts {
            let mut entry = artifact.root.bare();
            entry.annotations.insert(RECORD.into(), serde_json::to_string(artifact).map_err(unwritable)?);
            if artifact.kind.in_registry() && !artifact.superseded {
                entry.annotations.insert(REF_NAME.into(), artifact.name.clone());
            }
            manifests.push(entry);
            let kept = artifact.keeper.iter().chain(artifact.sboms.values());
            for keeper in kept.filter(|keeper| keepers.insert(keeper.digest)) {
                let annotations = [(KEEPS.into(), artifact.name.clone())].into();
                manifests.push(Descriptor { annotations, ..keeper.bare() });
            }
        }
        manifests.extend(self.foreign.iter().cloned());
        Ok(manifests)
    }

    pub fn annotations(bytes: &[u8]) -> Annotations {
        #[derive(Deserialize)]
        struct Top {
            annotations: BTreeMap<String, String>,
        }
        serde_json::from_slice::<Top>(bytes).map(|top| top.annotations).unwrap_or_default()
    }

    /// The artifacts that are not superseded.
    pub fn current(&self) -> impl Iterator<Item = &Artifact> {
        self.artifacts.iter().filter(|artifact| !artifact.superseded)
    }

    /// [`Index::current`], by kind and name.
    pub fn by_name(&self) -> std::collections::HashMap<(Kind, &str), &Artifact> {
        self.current().map(|artifact| ((artifact.kind, artifact.name.as_str()), artifact)).collect()
    }

    /// The manifests from which every blob in use is reached.
    pub fn roots(&self) -> impl Iterator<Item = &Descriptor> {
        self.artifacts.iter().flat_map(Artifact::roots_with_sboms).chain(&self.foreign)
    }
}
