//! The store: an OCI image layout in which every artifact is reachable from `index.json`.
//!
//! [`Store`] only reads, so it works on a read-only copy. All changes go through a [`Writer`].

mod arriving;
mod artifact;
mod blob;
pub mod changes;
pub mod claims;
mod compose;
mod folder;
mod graph;
pub mod hashing;
pub mod history;
mod index;
mod ingest;
mod maintenance;
mod merge;
mod meta;
pub mod names;
mod note;
mod reserve;
pub mod staging;
mod view;
mod writer;

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use crate::model::digest::Digest;
use crate::model::manifest::{self, Descriptor, Manifest};
use crate::util::error::{Error, IoContext, Result};
use crate::util::sync::Shared;
use folder::Folder;

pub use arriving::{Arriving, Follower};
pub use artifact::{
    ANSWERS_BARE, Artifact, CODE_IS_FOR, KEEPS_DIGEST, Kind, LAYOUT_PATH, Namespace, Role, SOURCES, Slot,
};
pub use blob::{BlobReader, Version};
pub use graph::{Blob, Graph};
pub use hashing::hashing;
pub use history::Cause;
pub use index::{Index, LAYOUT_FILE, REF_NAME};
pub use ingest::{Ingest, IngestKey};
pub use meta::{Key, Meta};
pub use staging::Staging;
pub use view::View;
pub use writer::Writer;

pub const REPAIR_HINT: &str = "run `stowage verify --repair`, then download or import again";

#[derive(Clone)]
pub struct Store {
    folder: Arc<Folder>,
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
        store.folder.refuse_url()?;
        match std::fs::metadata(store.folder.index()) {
            Ok(_) => Ok(store),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && store.folder.has_blobs() => {
                Err(store.lost_index())
            }
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Err(Error::failed(format!("there is no store at {}", root.display()))
                    .hint("name one with --store, or make one with `stowage download` or `stowage import`"))
            }
            Err(cause) => Err(Error::io("read", &store.folder.index(), &cause)),
        }
    }

    /// A store that may not exist yet, and then holds nothing.
    pub fn at(root: &Path) -> Self {
        Self { folder: Arc::new(Folder::new(root)), staged: Arc::default(), sound: None }
    }

    /// A store that holds nothing, and is nowhere.
    pub fn empty() -> Self {
        Self::at(Path::new("/nonexistent/stowage"))
    }

    pub fn index(&self) -> Result<Index> {
        self.read_index().map(|(index, _)| index)
    }

    /// The index, with its bytes.
    fn read_index(&self) -> Result<(Index, Vec<u8>)> {
        let path = self.folder.index();
        let bytes = match std::fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                return if self.folder.has_blobs() { Err(self.lost_index()) } else { Ok(Default::default()) };
            }
            bytes => bytes.doing("read", &path)?,
        };
        Ok((Index::parse(&bytes).map_err(|error| error.context(path.display()))?, bytes))
    }

    fn lost_index(&self) -> Error {
        Error::failed(format!("the store at {self} is damaged: it has blobs, and no index.json"))
            .hint(index::RESTORE_HINT)
    }

    pub fn stamp(&self) -> Option<Stamp> {
        let meta = std::fs::metadata(self.folder.index()).ok()?;
        Some(Stamp([meta.ino() as i64, meta.len() as i64, meta.ctime(), meta.ctime_nsec()]))
    }

    pub fn blob_size(&self, digest: &Digest) -> Option<u64> {
        let staged = self.staged.get().get(digest).map(|bytes| bytes.len() as u64);
        staged
            .or_else(|| self.sound_size(digest))
            .or_else(|| Some(std::fs::metadata(self.folder.blob(digest)).ok()?.len()))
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
        BlobReader::open(&self.folder.blob(digest)).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => {
                Error::failed(format!("the store lacks blob {digest}")).hint(REPAIR_HINT)
            }
            _ => self.unreadable(digest, &cause),
        })
    }

    /// The error for a failed read of an open blob.
    pub fn unreadable(&self, digest: &Digest, cause: &io::Error) -> Error {
        Error::io("read", &self.folder.blob(digest), cause)
    }

    /// The bytes that can still be written, if that is known.
    pub fn free_space(&self) -> Option<u64> {
        crate::util::fs::free_space(&self.folder.root)
    }

    /// Whether writing to `path` would overwrite a part of the store.
    pub fn owns(&self, path: &Path) -> bool {
        let (Ok(path), Ok(root)) = (path.canonicalize(), self.folder.root.canonicalize()) else {
            return false;
        };
        ["index.json", "oci-layout", "blobs"].iter().any(|own| path.starts_with(root.join(own)))
    }

    /// What [`Store::remember`] was given.
    pub fn recall(&self, topic: &str, key: &str) -> Option<Vec<u8>> {
        std::fs::read(self.folder.work().join(topic).join(key)).ok()
    }

    /// Keeps a result that was costly to work out. It may get lost or be cut short.
    pub fn remember(&self, topic: &str, key: &str, bytes: &[u8]) {
        let dir = self.folder.work().join(topic);
        // The store may be read-only.
        if let Ok(mut file) = self.folder.create_dir(&dir).and_then(|()| self.folder.open(&dir.join(key))) {
            let _ = file.set_len(0).and_then(|()| file.write_all(bytes));
        }
    }

    /// Reads and verifies a blob of at most `limit` bytes.
    pub fn read_blob(&self, digest: &Digest, limit: u64) -> Result<Bytes> {
        if let Some(bytes) = self.staged.get().get(digest) {
            return Ok(bytes.clone());
        }
        let mut blob = self.open_blob(digest)?;
        let size = blob.size();
        if size > limit {
            let limit = crate::util::wording::size(limit);
            return Err(Error::failed(format!("blob {digest} is larger than the limit of {limit}")));
        }
        let mut bytes = vec![0; size as usize];
        blob.read_exact(&mut bytes).map_err(|cause| self.unreadable(digest, &cause))?;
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

/// Where it is, for messages.
impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.folder.root.display().fmt(f)
    }
}
