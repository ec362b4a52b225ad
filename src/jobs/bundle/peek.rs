//! Reads what a bundle says that it holds, without reading its layers. `export --since` and `diff` use this.

use std::collections::HashMap;
use std::path::Path;

use super::archive::Archive;
use super::header::{self, HeaderFiles};
use super::input::{self, ImportSource};
use super::unpack::blob_name;
use crate::model::digest::Digest;
use crate::model::manifest::{MAX_SIZE, Manifest};
use crate::needs::claim::Claim;
use crate::store::Index;
use crate::util::error::{Error, Result};

/// Whether `path` is an archive, or the name that a bundle's parts share.
pub fn is_bundle(path: &Path) -> bool {
    matches!(ImportSource::at(path), Ok(source @ ImportSource::Pieces(_)) if input::is_archive(source.path()))
}

/// What the front of a bundle says.
pub struct Peek {
    /// The bundle's artifacts. For a delta, this includes those that the far side has already.
    pub index: Index,
    /// The blobs that the bundle supplies, directly or as patches.
    pub carried: Vec<Digest>,
    /// The bundle's manifests, if they were asked for.
    pub manifests: HashMap<Digest, Manifest>,
    /// Set for a bundle of `export --listed`.
    pub claim: Option<Claim>,
}

/// Reads the front of the bundle at `path`. For a split bundle, only the parts that hold the front are
/// needed.
pub fn peek(path: &Path, with_manifests: bool) -> Result<Peek> {
    // Use all the parts if they are there, and otherwise just the named file.
    let source = match input::sources(&[path.into()]).ok().and_then(|mut sources| sources.pop()) {
        Some(source) => source,
        None => ImportSource::at(path)?,
    };
    read(&source, with_manifests).map_err(|error| error.context(source.name()))
}

fn read(source: &ImportSource, with_manifests: bool) -> Result<Peek> {
    let mut archive = Archive::new(source.open()?);
    let mut header_files = HeaderFiles::default();
    let mut entry = archive.next()?;
    while let Some((name, size)) =
        entry.as_ref().and_then(|entry| Some((HeaderFiles::name_of(&entry.name)?, entry.size)))
    {
        header_files.take(name, size, || archive.read_all())?;
        entry = archive.next()?;
    }
    let contents = header_files.open()?;
    let header = contents.header.ok_or_else(|| {
        Error::invalid("it is not a bundle that `stowage export` wrote")
            .hint("import it, and name that store")
    })?;
    let mut manifests = HashMap::new();
    // The manifests come right after the header files, so the first other entry ends them.
    while let Some(blob) = entry.as_ref().filter(|_| with_manifests) {
        let listed = |digest: &Digest| header.manifests.contains_key(digest) && blob.size <= MAX_SIZE;
        let Some(digest) = blob_name(&blob.name).filter(listed) else { break };
        let manifest =
            Manifest::parse(archive.read_all()?).ok().filter(|manifest| manifest.digest() == digest);
        manifests.insert(digest, manifest.ok_or_else(|| header::corrupt(&format!("blob {digest}")))?);
        entry = archive.next()?;
    }
    let carried = header.brought().map(|(digest, _)| digest).collect();
    Ok(Peek { index: contents.index, carried, manifests, claim: contents.claim })
}
