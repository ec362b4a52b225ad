//! Changes a store. Blobs are named only once verified and synced; `index.json` changes last.
//!
//! Any number of writers may add at once. They hold `writers.lock` shared, so that whatever
//! deletes blobs, holding it alone, never takes one that is about to be used.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;

use super::changes::Changes;
use super::{Artifact, Cause, Index, LAYOUT_FILE, Store};
use crate::model::digest::Digest;
use crate::util::error::{Error, IoContext, Result};
use crate::util::fs;
use crate::util::progress::Reporter;

/// Above this many staged blobs, one sync of the file system is cheaper than one for each.
const SYNC_EACH_UP_TO: usize = 8;
/// How often an edit starts again because the index changed under it.
const MAX_COMMITS: usize = 10;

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
    pub fn open(store: &Store, reporter: &dyn Reporter) -> Result<Self> {
        Self::take_turn(store, reporter, File::try_lock_shared, File::lock_shared)?.with_index(reporter)
    }

    /// Opens a store to delete blobs from it, once no other writer is left.
    pub fn exclusive(store: &Store, reporter: &dyn Reporter) -> Result<Self> {
        Self::take_turn(store, reporter, File::try_lock, File::lock)?.with_index(reporter)
    }

    pub(super) fn take_turn(
        store: &Store,
        reporter: &dyn Reporter,
        try_lock: fn(&File) -> Result<(), TryLockError>,
        lock: fn(&File) -> std::io::Result<()>,
    ) -> Result<Self> {
        let store = Store { sound: Some(Arc::default()), ..Store::at(&store.folder.root) };
        let folder = &store.folder;
        folder.refuse_url()?;
        [folder.blobs(), folder.ingest()].iter().try_for_each(|dir| folder.create_dir(dir))?;
        let path = folder.work().join("writers.lock");
        let turn = folder.open(&path)?;
        if try_lock(&turn).is_err() {
            reporter.note(&format!("waiting for another stowage to finish with {store}"));
            lock(&turn).doing("lock", &path)?;
        }
        Ok(Self { store, _turn: Arc::new(turn) })
    }

    /// Starts a new store's index. Blobs that have lost theirs get the last good one, or no writer.
    fn with_index(self, reporter: &dyn Reporter) -> Result<Self> {
        let (index, layout) = (self.folder.index(), self.folder.root.join("oci-layout"));
        if !index.exists() || !layout.exists() {
            let _alone = self.lock_index()?;
            self.folder.replace(&layout, LAYOUT_FILE.as_bytes())?;
            match (index.exists(), self.folder.has_blobs()) {
                (true, _) => {}
                (false, false) => self.write_index(&Index::default().to_bytes()?)?,
                (false, true) if self.restore_index(reporter)? => {}
                (false, true) => return Err(self.lost_index()),
            }
        }
        Ok(self)
    }

    pub(super) fn write_index(&self, bytes: &[u8]) -> Result<()> {
        self.folder.replace(&self.folder.index(), bytes)?;
        self.copy_index(bytes);
        Ok(())
    }

    /// The copy is not synced, and a full disk may leave an older one: it is only the last resort.
    fn copy_index(&self, bytes: &[u8]) {
        if let Ok(mut file) = self.folder.temporary()
            && file.as_file_mut().write_all(bytes).is_ok()
        {
            let _ = file.persist(self.folder.last_index());
        }
    }

    pub(super) fn lock_index(&self) -> Result<File> {
        let path = self.folder.work().join("index.lock");
        let file = self.folder.open(&path)?;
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
            let mut file = self.folder.temporary()?;
            file.as_file_mut().write_all(&bytes).doing("write to", &self.folder.root)?;
            if sync_each {
                file.as_file().sync_data().doing("write to", &self.folder.root)?;
            }
            written.push((digest, file.into_temp_path()));
        }
        if !sync_each {
            self.folder.sync_all()?;
        }
        for (digest, file) in written {
            let path = self.folder.blob(&digest);
            file.persist(&path).map_err(|failed| Error::io("write", &path, &failed.error))?;
            self.staged.get().remove(&digest);
        }
        Ok(())
    }

    /// Changes the index in one step, with no other writer in between. If `change` fails or
    /// changes nothing, `index.json` is not touched. If the index turns out to have been replaced
    /// meanwhile, `change` runs again on the new one.
    pub fn edit<T>(&self, cause: &Cause, mut change: impl FnMut(&mut Index) -> Result<T>) -> Result<T> {
        self.edit_noting(cause, |_, index| Ok((change(index)?, None)))
    }

    /// [`Writer::edit`], where `change` also gets the index as it was, and may give a new rollback note.
    pub fn edit_noting<T>(
        &self,
        cause: &Cause,
        mut change: impl FnMut(&Index, &mut Index) -> Result<(T, Option<Vec<u8>>)>,
    ) -> Result<T> {
        let _alone = self.lock_index()?;
        self.settle_note()?;
        for _ in 0..MAX_COMMITS {
            let stamp = self.stamp();
            let (mut index, before) = self.read_index().map(|(index, bytes)| (index, Digest::of(&bytes)))?;
            let was = index.clone();
            let (result, note) = change(&was, &mut index)?;
            self.flush()?;
            let bytes = index.to_bytes()?;
            // Another tool, or a mount without locks, lets a second writer in.
            if self.stamp() != stamp {
                continue;
            }
            let after = Digest::of(&bytes);
            let changed = after != before;
            if changed || cause.always {
                self.log(cause, Changes::in_full(&was, &index), before, after)?;
            }
            if changed || note.is_some() {
                fs::sync_dir(&self.folder.blobs())?;
                match note {
                    Some(note) => self.replace_with_note(&bytes, &note)?,
                    None => self.folder.replace(&self.folder.index(), &bytes)?,
                }
            }
            self.reserve_for_index(bytes.len());
            if changed || !self.folder.last_index().exists() {
                self.copy_index(&bytes);
            }
            return Ok(result);
        }
        Err(Error::failed(format!("the index of {} keeps changing", self.store))
            .hint("stop whatever else writes to the store, and run again"))
    }

    /// Adds artifacts whose blobs are all in the store or staged; see [`Store::merge`].
    pub fn add(&self, cause: &Cause, artifacts: &[Artifact]) -> Result<Vec<String>> {
        self.edit(cause, |index| self.merge(index, artifacts.to_vec()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::manifest::Descriptor;
    use crate::util::progress::Silent;

    #[test]
    fn an_edit_runs_again_on_an_index_that_was_replaced_under_it() {
        let dir = tempfile::tempdir().unwrap();
        let writer = Writer::open(&Store::at(dir.path()), &Silent).unwrap();
        let [theirs, ours] = ["theirs", "ours"].map(|name| Descriptor::of("", name.as_bytes()));
        let mut other = Some(Index { foreign: vec![theirs.clone()], ..Index::default() });
        let edit = writer.edit(&Cause::default(), |index| {
            other.take().map(|other| writer.write_index(&other.to_bytes()?)).transpose()?;
            index.foreign.push(ours.clone());
            Ok(())
        });
        edit.unwrap();
        assert_eq!(writer.index().unwrap().foreign, [theirs, ours]);
    }
}
