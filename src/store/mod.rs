//! The store: an OCI image layout in which every artifact, and all that is known of it, is reached from `index.json`.
//!
//! [`Store`] only reads, so it works on a read-only copy. All changes go through a [`Writer`].

mod amendment;
mod arriving;
mod artifact;
mod backend;
mod blob;
pub mod changes;
pub mod claims;
mod commit;
mod committed;
mod compose;
pub mod dry_run;
pub mod git_refs;
mod graph;
pub mod hashing;
pub mod history;
mod index;
mod ingest;
mod journal;
pub mod lineage;
mod merge;
mod meta;
mod migration;
pub mod names;
pub mod reach;
mod reading;
mod repair;
pub mod sboms;
mod service;
mod shadowed;
pub mod signed;
pub mod staging;
mod state;
mod sweep;
#[cfg(test)]
pub mod tests;
pub mod trust;
mod view;
mod writer;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use crate::model::digest::Digest;
use crate::model::manifest::{self, Descriptor, Manifest};
use crate::util::error::{Error, Result};
use crate::util::sync::Shared;
use backend::folder::Folder;
use backend::s3::Bucket;
use backend::{Backend, INDEX, JOURNAL, blob_name};

pub use amendment::Amendment;
pub use arriving::{Arriving, Follower};
pub use artifact::{
    ALSO_PUSHED, ANSWERS_BARE, Artifact, CODE_IS_FOR, KEEPS_DIGEST, KEPT_NEEDS_LOGIN, Kind, LAYOUT_PATH,
    NEEDS_LOGIN, PART_OF_INDEX, SOURCES, Slot, TAG_DELETED, WITHOUT_LOGIN, WithoutLogin,
};
use artifact::{Namespace, Role};
pub use blob::{BlobReader, Version};
pub use committed::Committed;
pub use graph::{Blob, Graph};
pub use hashing::hashing;
pub use history::Cause;
pub use index::{Index, KEEPS, LAYOUT_FILE, NODE_ARCHIVE, REF_NAME};
pub use ingest::{Ingest, IngestKey};
pub use meta::{Key, Meta};
pub use reading::side_files;
pub use staging::Staging;
pub use state::{Link, Part, StateBlobs};
pub use view::View;
pub use writer::Writer;

pub const REPAIR_HINT: &str = "run `stowage verify --repair`, then download or import again";

/// A handle for reading a store, in a folder or a bucket. It is cheap to clone.
#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    /// Set when the backend is S3.
    bucket: Option<Arc<Bucket>>,
    /// The local folder for unfinished blobs and caches. For a store in a folder, it is the backend itself.
    folder: Arc<Folder>,
    /// Small blobs that a writer has accepted and not yet flushed.
    staged: Arc<Shared<HashMap<Digest, Bytes>>>,
    /// Blobs in temporary files, which an export has made. They are never written to the store.
    staged_files: Arc<Shared<HashMap<Digest, BlobReader>>>,
    /// The sizes of the blobs that were read and found sound. Only a writer notes them, since only
    /// its lock keeps them from being deleted.
    sound: Option<Arc<Shared<HashMap<Digest, u64>>>>,
    /// The index that [`Store::read_ahead`] has read, with the state of the store that it belongs to.
    ahead: Arc<Shared<Option<(Stamp, Index)>>>,
}

/// Identifies one state of the store. It changes with the index and with the journal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    index: Version,
    journal: Option<Version>,
}

impl Store {
    /// The store at a folder or an `s3://` URL. It may not exist yet, and then holds nothing.
    pub fn named(place: &Path) -> Result<Self> {
        let Some((scheme, rest)) = split_url(place) else { return Ok(Self::at(place)) };
        match rest.strip_prefix("//").filter(|_| scheme.eq_ignore_ascii_case("s3")) {
            Some(rest) => Bucket::at(rest).map(Self::in_bucket),
            None => Err(Error::invalid(format!("a store is a folder or s3://BUCKET/PREFIX, and no other {scheme}: URL"))
                .hint("an S3 service's own URL goes in AWS_ENDPOINT_URL; `stowage push` copies images to a registry")),
        }
    }

    /// Whether a path is meant as a store, where a file could be given too.
    pub fn is_meant(place: &Path) -> bool {
        split_url(place).is_some() || place.is_dir()
    }

    /// Like [`Store::named`], but fails if the store does not exist.
    pub fn open(place: &Path) -> Result<Self> {
        Self::named(place)?.existing()
    }

    pub fn existing(&self) -> Result<Self> {
        match self.backend.version(INDEX)? {
            Some(_) => Ok(self.fresh()),
            None if self.backend.has_blobs()? => Err(self.lost_index()),
            None => Err(Error::failed(format!("there is no store at {self}"))
                .hint("name one with --store, or make one with `stowage download` or `stowage import`")),
        }
    }

    /// The store in a folder.
    pub fn at(root: &Path) -> Self {
        let folder = Arc::new(Folder::new(root));
        Self {
            backend: folder.clone(),
            bucket: None,
            folder,
            staged: Arc::default(),
            staged_files: Arc::default(),
            sound: None,
            ahead: Arc::default(),
        }
    }

    fn in_bucket(bucket: Bucket) -> Self {
        let folder = bucket.work.clone();
        let bucket = Arc::new(bucket);
        Self {
            backend: bucket.clone(),
            bucket: Some(bucket),
            folder,
            staged: Arc::default(),
            staged_files: Arc::default(),
            sound: None,
            ahead: Arc::default(),
        }
    }

    /// The same store, without what was staged or noted through this handle.
    #[must_use]
    pub fn fresh(&self) -> Self {
        Self { staged: Arc::default(), staged_files: Arc::default(), sound: None, ..self.clone() }
    }

    /// A store that holds nothing, and is nowhere.
    pub fn empty() -> Self {
        Self::at(Path::new("/nonexistent/stowage"))
    }

    /// Reads the index for the next [`Store::index`], which gives it if it is still current.
    pub fn read_ahead(&self) {
        let read = self.stamp().ok().flatten().and_then(|stamp| Some((stamp, self.index().ok()?)));
        *self.ahead.get() = read;
    }

    fn read_file(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.backend.read(name, u64::MAX)
    }

    /// One of the store's files, as another store is to read it.
    pub fn top_file(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        self.backend.read(name, limit)
    }

    fn lost_index(&self) -> Error {
        Error::failed(format!("the store at {self} is damaged: it has blobs, and no index.json"))
            .hint(index::RESTORE_HINT)
    }

    /// `None`: there is no index.
    pub fn stamp(&self) -> Result<Option<Stamp>> {
        let journal = self.backend.version(JOURNAL)?;
        Ok(self.backend.version(INDEX)?.map(|index| Stamp { index, journal }))
    }

    /// Each blob that is not among `except`, with its size.
    pub fn list_blobs(&self, except: &HashSet<Digest>) -> Result<BTreeMap<Digest, u64>> {
        self.backend.list_blobs(except)
    }

    /// The bytes that unfinished runs and repairs have left.
    pub fn leftover_size(&self) -> Result<u64> {
        self.backend.leftover_size()
    }

    pub fn blob_size(&self, digest: &Digest) -> Option<u64> {
        let staged = self.staged.get().get(digest).map(|bytes| bytes.len() as u64);
        let staged = staged.or_else(|| self.staged_files.get().get(digest).map(BlobReader::size));
        staged.or_else(|| self.sound_size(digest)).or_else(|| self.backend.blob_size(digest).ok()?)
    }

    fn sound_size(&self, digest: &Digest) -> Option<u64> {
        self.sound.as_ref()?.get().get(digest).copied()
    }

    /// Whether a small blob is there with the right bytes. A writer reads each only once for this.
    pub fn is_sound(&self, digest: &Digest, size: u64) -> bool {
        self.sound_size(digest) == Some(size)
            || self.read_blob(digest, size).is_ok_and(|bytes| bytes.len() as u64 == size)
    }

    /// Whether the blob is there, with the right size.
    pub fn has(&self, blob: &Descriptor) -> bool {
        self.blob_size(&blob.digest) == Some(blob.size)
    }

    pub fn open_blob(&self, digest: &Digest) -> Result<BlobReader> {
        if let Some(bytes) = self.staged.get().get(digest) {
            return Ok(BlobReader::of_bytes(bytes.clone()));
        }
        if let Some(blob) = self.staged_files.get().get(digest) {
            return Ok(blob.clone());
        }
        self.backend.open(&blob_name(digest))?.ok_or_else(|| lacking(digest))
    }

    /// Lets this handle and its clones measure and open `blob` as if the store had it.
    pub fn stage_file(&self, digest: Digest, blob: BlobReader) {
        self.staged_files.get().insert(digest, blob);
    }

    /// The error for a failed read of an open blob.
    pub fn unreadable(&self, digest: &Digest, cause: io::Error) -> Error {
        self.unreadable_file(&blob_name(digest), cause)
    }

    fn unreadable_file(&self, name: &str, cause: io::Error) -> Error {
        cause
            .downcast()
            .unwrap_or_else(|cause| Error::io("read", Path::new(&self.backend.shown(name)), &cause))
    }

    /// The folder that new blobs are written to, and the bytes that it can still take, if that is known.
    pub fn free_space(&self) -> Option<(&Path, u64)> {
        Some((&self.folder.root, crate::util::fs::free_space(&self.folder.root)?))
    }

    /// The store's own folder, unless it is in a bucket.
    pub fn path(&self) -> Option<&Path> {
        (!self.is_remote()).then_some(&self.folder.root)
    }

    /// Whether writing to `path` would overwrite a part of the store.
    pub fn owns(&self, path: &Path) -> bool {
        let (Ok(path), Ok(root)) = (path.canonicalize(), self.folder.root.canonicalize()) else {
            return false;
        };
        [INDEX, backend::LAYOUT, JOURNAL, "blobs"].iter().any(|own| path.starts_with(root.join(own)))
    }

    /// What [`Store::remember`] was given.
    pub fn recall(&self, topic: &str, key: &str) -> Option<Vec<u8>> {
        std::fs::read(self.folder.work().join(topic).join(key)).ok()
    }

    /// Keeps a result that was costly to work out. It may get lost or be cut short.
    pub fn remember(&self, topic: &str, key: &str, bytes: &[u8]) {
        let dir = self.folder.work().join(topic);
        // The store may be read-only.
        if let Ok(mut file) = self.folder.create_dir(&dir).and_then(|()| self.folder.create(&dir.join(key))) {
            let _ = file.set_len(0).and_then(|()| file.write_all(bytes));
        }
    }

    /// Reads and verifies a blob of at most `limit` bytes.
    pub fn read_blob(&self, digest: &Digest, limit: u64) -> Result<Bytes> {
        if let Some(bytes) = self.staged.get().get(digest) {
            return Ok(bytes.clone());
        }
        let bytes = self.backend.read(&blob_name(digest), limit)?.ok_or_else(|| lacking(digest))?;
        if Digest::of(&bytes) != *digest {
            return Err(Error::failed(format!("blob {digest} is corrupt")).hint(REPAIR_HINT));
        }
        if let Some(sound) = &self.sound {
            sound.get().insert(*digest, bytes.len() as u64);
        }
        Ok(bytes.into())
    }

    pub fn manifest(&self, digest: &Digest) -> Result<Manifest> {
        Manifest::parse_verified(*digest, self.read_blob(digest, manifest::MAX_SIZE)?)
            .map_err(|error| error.context(digest))
    }
}

/// Where it is, for messages.
impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.backend.shown(""))
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Default for Store {
    fn default() -> Self {
        Self::empty()
    }
}

fn lacking(digest: &Digest) -> Error {
    Error::failed(format!("the store lacks blob {digest}")).hint(REPAIR_HINT)
}

/// A URL's scheme, and what follows its colon. It would otherwise be taken for a folder that is named after its scheme.
fn split_url(place: &Path) -> Option<(&str, &str)> {
    let (scheme, rest) = place.to_str()?.trim().split_once(':')?;
    (!scheme.contains('/') && (rest.starts_with("//") || scheme.eq_ignore_ascii_case("s3")))
        .then_some((scheme, rest))
}
