//! A stand-in for a store, which an import can change while the real store is only read.
//!
//! So `import --dry-run` runs the import itself, commit and all, and other jobs can then look at the result.
//! New blobs stay where their source has them. Those that cannot be read there again, as from a pipe, wait in
//! a temporary folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Store;
pub use super::backend::overlay::FileRange;
use super::backend::overlay::{Overlay, OverlayFile};
use super::backend::{Backend, blob_name};
use crate::model::digest::Digest;
use crate::util::error::{Error, IoContext, Result};
use crate::util::fs;

const SET_TMPDIR: &str = "a dry run keeps some blobs in a temporary folder; name another one with TMPDIR";

/// Where the bytes of a blob that is being received can be read again.
pub enum BlobOrigin<'a> {
    Files(Vec<FileRange>),
    Store(&'a Store),
    /// Nowhere.
    Stream,
}

/// The stand-in, with what it knows of the real store's disk.
pub struct DryRun {
    /// Reads as the real store does, until it is changed.
    pub store: Store,
    /// The stand-in for the folder in which an import's blobs wait.
    pub(super) waiting: Store,
    waiting_files: Arc<Overlay>,
    real: Store,
    /// The real store's local folder, or the nearest one above it that exists.
    disk: PathBuf,
    /// The bytes that were free there at the start. The temporary folder may be on the same disk.
    pub free_space: Option<u64>,
    scratch: tempfile::TempDir,
}

impl DryRun {
    pub fn over(real: &Store) -> Result<Self> {
        let root = std::path::absolute(&real.folder.root).doing("read", &real.folder.root)?;
        let disk = root.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(&root).to_owned();
        if !disk.is_dir() {
            return Err(Error::failed(format!("cannot keep {real}: {} is not a folder", disk.display()))
                .hint("name a folder with --store"));
        }
        let scratch = tempfile::Builder::new().prefix("stowage-dry-run-").tempdir();
        let scratch =
            scratch.doing("write in", &std::env::temp_dir()).map_err(|error| error.hint(SET_TMPDIR))?;
        let leftovers = Store::at(&real.folder.import()).backend;
        let waiting_files = Arc::new(Overlay::new(leftovers.clone(), leftovers));
        let files = Arc::new(Overlay::new(real.backend.clone(), waiting_files.clone()));
        let store = Store { backend: files, ..Store::at(scratch.path()) };
        let waiting = Store { backend: waiting_files.clone(), ..Store::at(&store.folder.import()) };
        let free_space = fs::free_space(&disk);
        Ok(Self { store, waiting, waiting_files, real: real.clone(), disk, free_space, scratch })
    }

    /// The folder that the real import would write to, if this user may not do so.
    pub fn unwritable_folder(&self) -> Option<&Path> {
        rustix::fs::access(&self.disk, rustix::fs::Access::WRITE_OK).is_err().then_some(&self.disk)
    }

    pub(super) fn is_remote(&self) -> bool {
        self.real.is_remote()
    }

    /// The real store's local folder.
    pub(super) fn root(&self) -> &Path {
        &self.real.folder.root
    }

    /// Fails unless the temporary folder can take a blob of this size.
    pub(super) fn need_scratch(&self, size: u64) -> Result<()> {
        fs::need_space(self.scratch.path(), size).map_err(|error| error.hint(SET_TMPDIR))
    }

    /// Notes that a hashed blob waits where it came from. Of a stream's blob, only the size is kept.
    pub(super) fn leave_at(&self, origin: BlobOrigin<'_>, digest: &Digest, size: u64) {
        let file = match origin {
            BlobOrigin::Files(ranges) => OverlayFile::Ranges(ranges),
            BlobOrigin::Store(store) => OverlayFile::In(store.backend.clone()),
            BlobOrigin::Stream => OverlayFile::SizeOnly(size),
        };
        self.waiting_files.set(&blob_name(digest), file);
    }

    /// Notes that a blob waits in the temporary folder.
    pub(super) fn keep_parked(&self, digest: &Digest) {
        let folder: Arc<dyn Backend> = self.waiting.folder.clone();
        self.waiting_files.set(&blob_name(digest), OverlayFile::In(folder));
    }
}
