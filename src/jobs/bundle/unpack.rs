//! The step of an import that reads an archive, in a single pass. Each blob is hashed as it is read, and
//! staged under its digest.

use std::collections::HashSet;

use super::archive::{Archive, TarEntry};
use super::check::{self, BadBlobs};
use super::header::{self, Contents, HeaderFiles};
use super::importer::Importer;
use super::input::ImportSource;
use super::rebuild;
use crate::compat::containerd::is_file_system;
use crate::compat::docker_save::{DOCKER_SAVE_LISTING, Files};
use crate::model::digest::Digest;
use crate::model::manifest::MAX_SIZE;
use crate::store::staging::COPY_AGAIN;
use crate::store::{Blob, hashing};
use crate::util::error::{Error, Result};
use crate::util::progress::Meter;
use crate::util::wording::excerpt;

/// The digest in a tar entry's name, if the entry is in `blobs/sha256/`.
pub fn blob_name(entry: &str) -> Option<Digest> {
    let (folder, hex) = entry.rsplit_once('/')?;
    let in_blobs = folder == "blobs/sha256" || folder.ends_with("/blobs/sha256");
    Digest::from_hex(hex).ok().filter(|_| in_blobs)
}

/// The large layers among a bundle's `blobs` that are no patch's base. Neither an import nor the checks of a need
/// look inside them.
fn layers_never_read(contents: &Contents, blobs: &[Blob]) -> HashSet<Digest> {
    let blobs = blobs.iter().map(|blob| &blob.descriptor);
    let layers = blobs.filter(|blob| blob.size > MAX_SIZE && is_file_system(blob));
    let mut layers = HashSet::from_iter(layers.map(|layer| layer.digest));
    for payload in contents.index.artifacts.iter().filter_map(|artifact| artifact.payload.as_ref()) {
        layers.remove(&payload.digest);
    }
    for patched in contents.header.iter().flat_map(|header| header.patches.values()) {
        for (base, _) in &patched.bases {
            layers.remove(base);
        }
    }
    layers
}

/// What an archive held, once its blobs are staged.
pub struct Unpacked {
    pub header_files: HeaderFiles,
    pub contents: Contents,
    /// The files and links of an archive that is not a bundle, by name.
    pub files: Files,
}

/// The state of one pass over an archive.
struct Unpacking<'a, 'b> {
    importer: &'a mut Importer<'b>,
    archive: Archive,
    meter: Box<dyn Meter>,
    header_files: HeaderFiles,
    /// The parsed header files. A bundle has them before its blobs; other archives are parsed at the end.
    contents: Option<Contents>,
    /// The blobs that a bundle's header lists and that have not come yet.
    awaited: HashSet<Digest>,
    awaited_manifests: usize,
    files: Files,
    faults: BadBlobs,
}

/// Reads `source` to its end and stages its blobs. Fails if it is corrupt or cut short.
pub fn unpack(importer: &mut Importer, source: &ImportSource) -> Result<Unpacked> {
    let archive = Archive::new(source.open()?);
    let meter = importer.reporter.transfer(&source.name(), archive.input.size());
    Unpacking {
        importer,
        archive,
        meter,
        header_files: HeaderFiles::default(),
        contents: None,
        awaited: HashSet::new(),
        awaited_manifests: 0,
        files: Files::default(),
        faults: BadBlobs::new(),
    }
    .run()
}

impl Unpacking<'_, '_> {
    fn run(mut self) -> Result<Unpacked> {
        while let Some(entry) = self.archive.next()? {
            if let Some(name) = HeaderFiles::name_of(&entry.name).filter(|_| entry.link.is_none()) {
                self.header_files.take(name, entry.size, || self.archive.read_all())?;
                continue;
            }
            // This is the first entry past the header files. A bundle's header is checked now. So is any
            // archive that must be signed, so that an unsigned one is refused before its blobs are staged.
            if self.contents.is_none()
                && (self.header_files.is_bundle() || self.importer.admission.demands_signature())
            {
                self.open()?;
            }
            if self.contents.is_none() {
                self.any_entry(entry)?;
            } else if self.bundle_entry(&entry)? {
                break;
            }
        }
        let contents = match self.contents.take() {
            Some(contents) => contents,
            None => self.importer.admit(&self.header_files)?,
        };
        if !self.faults.is_empty() {
            let staging = self.importer.staging()?;
            let read = |blob: &crate::model::manifest::Descriptor| staging.manifest(&blob.digest);
            return Err(check::touched("it is corrupt", &self.faults, &contents.index, read).hint(COPY_AGAIN));
        }
        // A bundle must have the tar's end blocks. Another tool's archive may lack them, as long as its index
        // or listing came; without that, it was most likely cut short.
        let described =
            self.header_files.get(header::INDEX).or(self.header_files.get(DOCKER_SAVE_LISTING)).is_some();
        if (contents.header.is_some() || !described) && !self.archive.complete {
            return Err(self.archive.cut());
        }
        if let Some(digest) = self.awaited.iter().min() {
            return Err(
                Error::failed(format!("it lacks blob {digest}, which its header lists")).hint(COPY_AGAIN)
            );
        }
        Ok(Unpacked { header_files: self.header_files, contents, files: self.files })
    }

    /// Checks the header files, the signature and the free space, before the first blob is read.
    fn open(&mut self) -> Result<()> {
        let contents = self.importer.admit(&self.header_files)?;
        if let Some(header) = &contents.header {
            let total = header.carried().map(|(_, size)| *size).fold(0, u64::saturating_add);
            if let Some(has) = self.archive.input.size().filter(|has| *has < total) {
                let message =
                    format!("it is cut short: it has {has} bytes, and its blobs alone take {total}");
                return Err(Error::failed(message).hint(COPY_AGAIN));
            }
            self.meter.reset(0, Some(total));
            self.importer.staging()?.reserve(header.brought())?;
            self.awaited = header.carried().map(|(digest, _)| *digest).collect();
            self.awaited_manifests = header.manifests.len();
        }
        self.contents = Some(contents);
        Ok(())
    }

    /// Reads one blob of a bundle. Returns true to stop early: a blob was bad, and all the manifests are in,
    /// so the error can name the artifacts that it affects.
    fn bundle_entry(&mut self, entry: &TarEntry) -> Result<bool> {
        let header = self.contents.as_ref().and_then(|contents| contents.header.as_ref());
        let listed = |digest: &Digest| {
            header.and_then(|header| header.size_of(digest)) == Some(entry.size)
                && self.awaited.remove(digest)
        };
        let Some(digest) = blob_name(&entry.name).filter(listed) else {
            let name = excerpt(&entry.name, 200);
            let header = header::HEADER;
            let message = format!("it is corrupt: it has an entry `{name}` that {header} does not list");
            return Err(Error::failed(message).hint(COPY_AGAIN));
        };
        let manifest = header.is_some_and(|header| header.manifests.contains_key(&digest));
        self.blob(digest, entry.size)?;
        if manifest {
            self.awaited_manifests -= 1;
        }
        // A delta without its base is refused here, ahead of its layers.
        if let Some(contents) = self.contents.as_ref().filter(|_| manifest && self.awaited_manifests == 0)
            && self.faults.is_empty()
        {
            let is_last = self.importer.is_at_last_source;
            let staging = self.importer.staging()?;
            rebuild::check_bases_early(staging, contents)?;
            let blobs = check::whole(staging, contents, true)?;
            // Any blob of an earlier source may be the base of a later one's patch.
            if is_last {
                staging.never_read = layers_never_read(contents, &blobs);
            }
        }
        Ok(self.awaited_manifests == 0 && !self.faults.is_empty())
    }

    /// Reads one entry of an archive that is not a bundle, and so has no header to check it against.
    fn any_entry(&mut self, entry: TarEntry) -> Result<()> {
        if let Some(target) = entry.link {
            self.files.links.insert(entry.name, target);
        } else if let Some(digest) = blob_name(&entry.name) {
            self.blob(digest, entry.size)?;
            self.files.blobs.insert(entry.name, (digest, entry.size));
        // Any other file may be a config or a layer of `docker save`, and is staged under the digest that it
        // turns out to have. A store's working folder `.stowage` holds neither.
        } else if !entry.name.split('/').any(|segment| segment == ".stowage") {
            let origin = self.archive.input.origin(entry.size);
            let digest = self.importer.staging()?.receive(None, entry.size, origin, |buffer| {
                self.meter.advance(buffer.len() as u64);
                self.archive.read(buffer)
            })?;
            self.files.blobs.insert(entry.name, (digest, entry.size));
        }
        Ok(())
    }

    /// Reads and stages one blob. A blob that the store has already is still hashed, so that a damaged
    /// archive fails whichever store imports it.
    fn blob(&mut self, digest: Digest, size: u64) -> Result<()> {
        let staging = self.importer.staging()?;
        // An interrupted import has staged this blob already, so the archive's copy is skipped.
        if staging.resume(&digest, size) {
            self.meter.advance(size);
            return Ok(());
        }
        let origin = self.archive.input.origin(size);
        let read = |buffer: &mut [u8]| {
            self.meter.advance(buffer.len() as u64);
            self.archive.read(buffer)
        };
        let found = if staging.wants(&digest, size) {
            staging.receive(Some(digest), size, origin, read)?
        } else {
            hashing(size, read)?
        };
        if found != digest {
            let whence = self.archive.input.whence(size);
            self.faults.insert(digest, format!("blob {digest}{whence} does not match its digest"));
        }
        Ok(())
    }
}
