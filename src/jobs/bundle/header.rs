//! The small files at the front of a bundle or OCI layout, which describe its blobs.
//!
//! `export` writes a [`Header`]. `import` collects the files in [`HeaderFiles`], and checks them against each
//! other.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::admission::Signature;
use super::rounds;
use crate::compat::docker_save::DOCKER_SAVE_LISTING;
use crate::model::digest::Digest;
use crate::model::reference::is_tag;
use crate::needs::claim::Claim;
use crate::store::staging::COPY_AGAIN;
use crate::store::{Artifact, Index, Store, side_files};
use crate::util::error::{Error, IoContext, Result};
use crate::util::wording::size;

pub const LAYOUT: &str = "oci-layout";
pub const PARTS: &str = "stowage-parts.json";
pub const HEADER: &str = "stowage-bundle.json";
pub const SIGNATURE: &str = "stowage-bundle.sig";
pub const INDEX: &str = "index.json";
/// The index of the artifacts that `index.json` leaves out: in a delta those that bring no blob, and in a node
/// archive all.
pub const BASE: &str = "stowage-base.json.gz";
/// The files that a bundle may have ahead of its blobs.
pub const NAMES: [&str; 7] = [LAYOUT, PARTS, HEADER, SIGNATURE, INDEX, BASE, DOCKER_SAVE_LISTING];

/// The annotation of `index.json` that holds a [`Claim`]. An older stowage ignores it.
pub const CLAIM: &str = "io.stowage.need";

/// The newest bundle format that this stowage reads.
const FORMAT_VERSION: u32 = 4;
/// The format of a bundle that holds patches of version 2, the only ones that are written. Format 3 has those
/// of version 1.
const WITH_PATCHES: u32 = 4;
/// The format of a bundle that holds SBOMs.
const WITH_SBOMS: u32 = 4;
/// The most that these files may add up to.
const MAX_SIZE: u64 = 256 << 20;

/// Names everything else in a bundle by its digest, so that one signature covers it all.
#[derive(Debug, Serialize, Deserialize)]
pub struct Header {
    /// The format's version.
    pub bundle: u32,
    pub index: Digest,
    /// Only a delta or a node archive has one.
    pub base: Option<Digest>,
    /// The size of each manifest. In the tar, the manifests come before the other blobs.
    pub manifests: BTreeMap<Digest, u64>,
    /// The size of every other blob in the tar, including the patches.
    pub blobs: BTreeMap<Digest, u64>,
    /// The blobs that travel as patches, by the digest of the rebuilt blob.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub patches: BTreeMap<Digest, Patched>,
}

/// How to rebuild one blob from a patch and its bases.
#[derive(Debug, Serialize, Deserialize)]
pub struct Patched {
    /// The size of the rebuilt blob.
    pub size: u64,
    /// The digest of the patch, which is one of the bundle's blobs.
    pub patch: Digest,
    /// Blobs of the far side or of this bundle, with their sizes, in the order in which the patch numbers them.
    pub bases: Vec<(Digest, u64)>,
}

impl Header {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).map_err(|cause| Error::failed(format!("cannot write {HEADER}: {cause}")))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            bundle: u32,
        }
        if let Ok(Version { bundle }) = serde_json::from_slice(bytes)
            && bundle > FORMAT_VERSION
        {
            let message =
                format!("it has bundle format {bundle}, and this stowage reads up to {FORMAT_VERSION}");
            return Err(Error::failed(message).hint("use a newer stowage"));
        }
        // No digest protects an unsigned header, so accept only the exact bytes that `export` would write.
        let exact = |header: &Self| header.bundle > 0 && header.to_bytes().is_ok_and(|again| again == bytes);
        serde_json::from_slice(bytes).ok().filter(exact).ok_or_else(|| corrupt(HEADER))
    }

    /// The digest and size of each blob in the tar, in the tar's order.
    pub fn carried(&self) -> impl Iterator<Item = (&Digest, &u64)> {
        self.manifests.iter().chain(&self.blobs)
    }

    /// The blobs in the tar and those rebuilt from patches: all that an import needs room for.
    pub fn brought(&self) -> impl Iterator<Item = (Digest, u64)> {
        let rebuilt = self.patches.iter().map(|(digest, patched)| (*digest, patched.size));
        self.carried().map(|(digest, size)| (*digest, *size)).chain(rebuilt)
    }

    /// Whether the bundle supplies this blob at this size, directly or as a patch.
    pub fn brings(&self, digest: &Digest, size: u64) -> bool {
        self.size_of(digest).or_else(|| Some(self.patches.get(digest)?.size)) == Some(size)
    }

    /// The blobs that come as patches, each with the blobs that it is rebuilt from.
    pub fn bases(&self) -> BTreeMap<Digest, Vec<Digest>> {
        let bases = |patched: &Patched| Vec::from_iter(patched.bases.iter().map(|(base, _)| *base));
        self.patches.iter().map(|(digest, patched)| (*digest, bases(patched))).collect()
    }

    /// The size of each base that is in the tar as a whole blob.
    pub fn carried_bases(&self) -> BTreeMap<Digest, u64> {
        let bases = self.patches.values().flat_map(|patched| &patched.bases);
        bases.filter_map(|(base, _)| Some((*base, self.size_of(base)?))).collect()
    }

    /// The patched blobs in the order in which they can be rebuilt; see [`rounds`].
    pub fn rounds(&self) -> Result<Vec<Vec<Digest>>> {
        rounds::of(&self.bases())
    }

    pub fn size_of(&self, digest: &Digest) -> Option<u64> {
        self.manifests.get(digest).or_else(|| self.blobs.get(digest)).copied()
    }
}

/// The lowest bundle format that can hold these artifacts, since the far side is upgraded last.
///
/// An image whose binaries are for another architecture than its config states needs format 2: a reader of
/// format 1 would report it as damaged.
pub fn version_for(artifacts: &[Artifact], has_patches: bool) -> u32 {
    let overrules = |image: &Artifact| image.slots.iter().any(|slot| image.overrules_config(&slot.manifest));
    if artifacts.iter().any(|artifact| !artifact.sboms.is_empty()) {
        return WITH_SBOMS;
    }
    if has_patches {
        return WITH_PATCHES;
    }
    artifacts
        .iter()
        .map(|artifact| artifact.kind.format().max(if overrules(artifact) { 2 } else { 1 }))
        .max()
        .unwrap_or(1)
}

pub fn corrupt(name: &str) -> Error {
    Error::failed(format!("{name} is corrupt")).hint(COPY_AGAIN)
}

/// The unchecked bytes of a source's header files, by file name.
#[derive(Default)]
pub struct HeaderFiles(HashMap<&'static str, Vec<u8>>);

/// What a source says that it holds.
pub struct Contents {
    /// `None` unless the source is a bundle that `export` wrote.
    pub header: Option<Header>,
    pub index: Index,
    /// Set for a bundle of `export --listed`.
    pub claim: Option<Claim>,
}

impl HeaderFiles {
    /// Reads the header files of a store or an unpacked layout.
    pub fn of_store(store: &Store) -> Result<Self> {
        let mut header_files = Self::default();
        for name in side_files().chain(NAMES) {
            if let Some(bytes) = store.top_file(name, MAX_SIZE)? {
                header_files.take(name, bytes.len() as u64, || Ok(bytes))?;
            }
        }
        Ok(header_files)
    }

    /// Which header file a tar entry is, if any. The entry may be one folder deep, as in a tar of a folder.
    pub fn name_of(entry: &str) -> Option<&'static str> {
        let name = entry.split_once('/').map_or(entry, |(_, below)| below);
        NAMES.into_iter().chain(side_files()).find(|known| [name, entry].contains(known))
    }

    /// Adds a file by calling `read`, unless the file is a duplicate or would exceed the size limit.
    pub fn take(
        &mut self,
        name: &'static str,
        length: u64,
        read: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<()> {
        if self.0.contains_key(name) {
            return Err(Error::failed(format!("it has {name} twice")));
        }
        if length > MAX_SIZE.saturating_sub(self.0.values().map(|bytes| bytes.len() as u64).sum()) {
            return Err(Error::failed(format!("{name} is larger than the limit of {}", size(MAX_SIZE))));
        }
        self.0.insert(name, read()?);
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.get(name).map(Vec::as_slice)
    }

    pub fn is_bundle(&self) -> bool {
        self.0.contains_key(HEADER) && self.0.contains_key(INDEX)
    }

    /// Parses the files and checks them against each other.
    pub fn open(&self) -> Result<Contents> {
        if let Some(layout) = self.get(LAYOUT) {
            let layout: serde_json::Value = serde_json::from_slice(layout).unwrap_or_default();
            if layout["imageLayoutVersion"] != "1.0.0" {
                return Err(Error::failed(format!("{LAYOUT} is corrupt, or of a version other than 1.0.0")));
            }
        }
        let parse = |name: &str, bytes: &[u8]| {
            Index::parse(bytes).map_err(|error| Error::failed(format!("{name}: {}", error.message)))
        };
        let Some(header) = self.get(HEADER).map(Header::parse).transpose()? else {
            let index = self.get(INDEX).map(|bytes| parse(INDEX, bytes)).transpose()?;
            return Ok(Contents { header: None, index: index.unwrap_or_default(), claim: None });
        };
        // A circle of bases is refused before any blob is read.
        header.rounds()?;
        let checked = |name: &str, digest: Digest| match self.get(name) {
            Some(bytes) if Digest::of(bytes) == digest => Ok(bytes),
            Some(_) => Err(corrupt(&format!("{name}, or its digest in {HEADER},"))),
            None => Err(Error::failed(format!("it lacks {name}")).hint(COPY_AGAIN)),
        };
        let mut index = parse(INDEX, checked(INDEX, header.index)?)?;
        if let Some(digest) = header.base {
            let mut bytes = Vec::new();
            crate::util::compress::limited_reader(checked(BASE, digest)?, MAX_SIZE)
                .and_then(|mut reader| reader.read_to_end(&mut bytes))
                .doing("read", Path::new(BASE))?;
            let base = parse(BASE, &bytes)?;
            index.artifacts.extend(base.artifacts);
            index.foreign.extend(base.foreign);
        }
        let claim = Index::annotations(self.get(INDEX).unwrap_or_default()).remove(CLAIM).map(|text| {
            serde_json::from_str(&text)
                .ok()
                .filter(|claim: &Claim| is_tag(&claim.label))
                .ok_or_else(|| corrupt(CLAIM))
        });
        Ok(Contents { header: Some(header), index, claim: claim.transpose()? })
    }

    /// The header with its signature, if the source is a signed bundle.
    pub fn signature(&self) -> Option<Signature> {
        Some(Signature { header: self.get(HEADER)?.to_vec(), bytes: self.get(SIGNATURE)?.to_vec() })
    }
}
