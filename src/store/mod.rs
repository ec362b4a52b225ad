//! The store: an OCI image layout in which every artifact is reachable from `index.json`.
//!
//! [`Store`] only reads, so it works on a read-only copy. All changes go through a [`Writer`].

mod artifact;
mod compose;
mod graph;
mod index;
mod ingest;
mod merge;
pub mod names;
mod note;
pub mod staging;
mod writer;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use crate::model::digest::Digest;
use crate::model::manifest::{self, Descriptor, Manifest};
use crate::util::error::{Error, IoContext, Result};
use crate::util::sync::Shared;

pub use artifact::{Artifact, Kind, Slot};
pub use graph::{Blob, Graph};
pub use index::{Index, LAYOUT_FILE, REF_NAME};
pub use ingest::{Ingest, IngestKey};
pub use writer::Writer;

const BLOB_DIR: &str = "blobs/sha256";

pub const REPAIR_HINT: &str = "run `stowage verify --repair`, then download or import again";

#[derive(Clone)]
pub struct Store {
    root: Arc<Path>,
    /// Small blobs that a writer has accepted and not yet flushed.
    staged: Arc<Shared<HashMap<Digest, Bytes>>>,
    /// The sizes of the blobs that were read and found sound. Only a writer notes them, since only
    /// its lock keeps them from being deleted.
    sound: Option<Arc<Shared<HashMap<Digest, u64>>>>,
}

/// Differs whenever `index.json` has been replaced or rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp([i64; 4]);

impl Store {
    /// Opens a store that exists.
    pub fn open(root: &Path) -> Result<Self> {
        let store = Self::at(root);
        match std::fs::metadata(store.index_path()) {
            Ok(_) => Ok(store),
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Err(Error::failed(format!("there is no store at {}", root.display()))
                    .hint("name one with --store, or make one with `stowage download` or `stowage import`"))
            }
            Err(cause) => Err(Error::io("read", &store.index_path(), &cause)),
        }
    }

    /// A store that may not exist yet, and then holds nothing.
    pub fn at(root: &Path) -> Self {
        Self { root: root.into(), staged: Arc::default(), sound: None }
    }

    /// A store that holds nothing, and is nowhere.
    pub fn empty() -> Self {
        Self::at(Path::new("/nonexistent/stowage"))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn index_path(&self) -> PathBuf {
        self.root.join("index.json")
    }

    pub fn blob_dir(&self) -> PathBuf {
        self.root.join(BLOB_DIR)
    }

    pub fn blob_path(&self, digest: &Digest) -> PathBuf {
        // One allocation, since a large store's commands spend much of their time here.
        let mut path = PathBuf::with_capacity(self.root.as_os_str().len() + 80);
        path.extend([&*self.root, Path::new(BLOB_DIR), Path::new(digest.hex_in(&mut [0; 64]))]);
        path
    }

    /// Where working files live. A store is whole without this folder.
    pub fn work_dir(&self) -> PathBuf {
        self.root.join(".stowage")
    }

    /// Where unfinished files lie. With an exclusive writer, none of them is in use.
    pub fn ingest_dir(&self) -> PathBuf {
        self.work_dir().join("ingest")
    }

    /// Where an import's blobs wait until all of it has proved good.
    pub fn import_dir(&self) -> PathBuf {
        self.work_dir().join("import")
    }

    /// Where a repair puts bad blobs.
    pub fn damaged_dir(&self) -> PathBuf {
        self.work_dir().join("damaged")
    }

    pub fn index(&self) -> Result<Index> {
        let path = self.index_path();
        match std::fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Index::default()),
            bytes => {
                Index::parse(&bytes.doing("read", &path)?).map_err(|error| error.context(path.display()))
            }
        }
    }

    pub fn stamp(&self) -> Option<Stamp> {
        let meta = std::fs::metadata(self.index_path()).ok()?;
        Some(Stamp([meta.ino() as i64, meta.len() as i64, meta.ctime(), meta.ctime_nsec()]))
    }

    pub fn blob_size(&self, digest: &Digest) -> Option<u64> {
        let staged = self.staged.get().get(digest).map(|bytes| bytes.len() as u64);
        staged
            .or_else(|| self.sound_size(digest))
            .or_else(|| Some(std::fs::metadata(self.blob_path(digest)).ok()?.len()))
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

    /// Opens a blob to stream it. Its bytes are not checked again.
    pub fn open_blob(&self, digest: &Digest) -> Result<File> {
        let path = self.blob_path(digest);
        File::open(&path).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => {
                Error::failed(format!("the store lacks blob {digest}")).hint(REPAIR_HINT)
            }
            _ => Error::io("read", &path, &cause),
        })
    }

    /// Reads and verifies a blob of at most `limit` bytes.
    pub fn read_blob(&self, digest: &Digest, limit: u64) -> Result<Bytes> {
        if let Some(bytes) = self.staged.get().get(digest) {
            return Ok(bytes.clone());
        }
        let unreadable = |cause| Error::io("read", &self.blob_path(digest), &cause);
        let file = self.open_blob(digest)?;
        let size = file.metadata().map_err(unreadable)?.len();
        if size > limit {
            let limit = crate::util::wording::size(limit);
            return Err(Error::failed(format!("blob {digest} is larger than the limit of {limit}")));
        }
        let mut bytes = Vec::with_capacity(size as usize);
        file.take(size).read_to_end(&mut bytes).map_err(unreadable)?;
        if Digest::of(&bytes) != *digest {
            return Err(Error::failed(format!("blob {digest} is corrupt")).hint(REPAIR_HINT));
        }
        if let Some(sound) = &self.sound {
            sound.get().insert(*digest, size);
        }
        Ok(bytes.into())
    }

    pub fn manifest(&self, digest: &Digest) -> Result<Manifest> {
        Manifest::parse(self.read_blob(digest, manifest::MAX_SIZE)?).map_err(|error| error.context(digest))
    }
}
