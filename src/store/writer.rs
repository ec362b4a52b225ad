//! Changes a store. Blobs are named only once verified and synced; `index.json` changes last.
//!
//! Any number of writers may add at once. They hold `writers.lock` shared, so that whatever
//! deletes blobs, holding it alone, never takes one that is about to be used.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::{Artifact, Index, LAYOUT_FILE, Store};
use crate::model::digest::Digest;
use crate::util::error::{Error, IoContext, Result};
use crate::util::fs;
use crate::util::progress::Reporter;

/// Above this many staged blobs, one sync of the file system is cheaper than one for each.
const SYNC_EACH_UP_TO: usize = 8;

#[derive(Clone)]
pub struct Writer {
    store: Store,
    _turn: Arc<File>,
}

impl std::ops::Deref for Writer {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl Writer {
    /// Opens a store to add to it, making it if need be.
    pub fn open(root: &Path, reporter: &dyn Reporter) -> Result<Self> {
        Self::take_turn(root, reporter, File::try_lock_shared, File::lock_shared)
    }

    /// Opens a store to delete blobs from it, once no other writer is left.
    pub fn exclusive(root: &Path, reporter: &dyn Reporter) -> Result<Self> {
        Self::take_turn(root, reporter, File::try_lock, File::lock)
    }

    fn take_turn(
        root: &Path,
        reporter: &dyn Reporter,
        try_lock: fn(&File) -> Result<(), TryLockError>,
        lock: fn(&File) -> std::io::Result<()>,
    ) -> Result<Self> {
        let store = Store { sound: Some(Arc::default()), ..Store::at(root) };
        for dir in [store.blob_dir(), store.ingest_dir()] {
            std::fs::create_dir_all(&dir).doing("create", &dir)?;
        }
        let path = store.work_dir().join("writers.lock");
        let turn = fs::open_or_create(&path)?;
        if try_lock(&turn).is_err() {
            reporter.note(&format!("waiting for another stowage to finish with {}", root.display()));
            lock(&turn).doing("lock", &path)?;
        }
        let writer = Self { store, _turn: Arc::new(turn) };
        if !writer.index_path().exists() || !root.join("oci-layout").exists() {
            let _alone = writer.lock_index()?;
            writer.replace(&root.join("oci-layout"), LAYOUT_FILE.as_bytes())?;
            if !writer.index_path().exists() {
                writer.replace(&writer.index_path(), &Index::default().to_bytes()?)?;
            }
        }
        Ok(writer)
    }

    /// Replaces a file of the store in one step.
    pub fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        fs::replace_via(&self.ingest_dir(), path, bytes, 0o666)
    }

    pub(super) fn lock_index(&self) -> Result<File> {
        let path = self.work_dir().join("index.lock");
        let file = fs::open_or_create(&path)?;
        file.lock().doing("lock", &path)?;
        Ok(file)
    }

    /// Writes the staged blobs, syncs them in one batch, and then names them.
    pub fn flush(&self) -> Result<()> {
        let batch: Vec<(Digest, Bytes)> =
            self.staged.get().iter().map(|(d, bytes)| (*d, bytes.clone())).collect();
        let sync_each = batch.len() <= SYNC_EACH_UP_TO || !cfg!(target_os = "linux");
        let mut written = Vec::new();
        for (digest, bytes) in batch {
            let mut file = fs::temporary(&self.ingest_dir(), 0o666)?;
            file.as_file_mut().write_all(&bytes).doing("write to", self.root())?;
            if sync_each {
                file.as_file().sync_data().doing("write to", self.root())?;
            }
            written.push((digest, file.into_temp_path()));
        }
        #[cfg(target_os = "linux")]
        if !sync_each {
            rustix::fs::syncfs(&*self._turn).map_err(Into::into).doing("write to", self.root())?;
        }
        for (digest, file) in written {
            let path = self.blob_path(&digest);
            file.persist(&path).map_err(|failed| Error::io("write", &path, &failed.error))?;
            self.staged.get().remove(&digest);
        }
        Ok(())
    }

    /// Changes the index in one step, with no other writer in between. If `change` fails or
    /// changes nothing, `index.json` is not touched.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Index) -> Result<T>) -> Result<T> {
        self.edit_noting(|index| Ok((change(index)?, None)))
    }

    /// [`Writer::edit`], where `change` may also give a new rollback note.
    pub fn edit_noting<T>(
        &self,
        change: impl FnOnce(&mut Index) -> Result<(T, Option<Vec<u8>>)>,
    ) -> Result<T> {
        let _alone = self.lock_index()?;
        self.settle_note()?;
        let mut index = self.index()?;
        let (result, note) = change(&mut index)?;
        self.flush()?;
        let (path, bytes) = (self.index_path(), index.to_bytes()?);
        if std::fs::read(&path).ok().is_none_or(|before| before != bytes) {
            fs::sync_dir(&self.blob_dir())?;
            match note {
                Some(note) => self.replace_with_note(&bytes, &note)?,
                None => self.replace(&path, &bytes)?,
            }
        }
        Ok(result)
    }

    /// Adds artifacts whose blobs are all in the store or staged; see [`Store::merge`].
    pub fn add(&self, artifacts: Vec<Artifact>) -> Result<Vec<String>> {
        self.edit(|index| self.merge(index, artifacts))
    }
}
