//! Changes a store. Blobs are named only once verified and synced; `index.json` changes last.
//!
//! Any number of writers may add at once. They share a lock, so that whatever deletes blobs,
//! holding it alone, never takes one that is about to be used.

use std::sync::Arc;

use super::backend::{INDEX, JOURNAL, LAST_INDEX, LAYOUT, Lock, Turn};
use super::changes::Changes;
use super::history::PUSH;
use super::{Artifact, Cause, Index, LAYOUT_FILE, Store, index};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::sync::Shared;

/// How often an edit starts again because the index changed under it.
const MAX_COMMITS: usize = 10;

#[derive(Clone)]
pub struct Writer {
    store: Store,
    pub(super) turn: Arc<dyn Turn>,
    flushing: Arc<Shared<()>>,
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
        Self::take_turn(store, Lock::Adding, reporter)?.with_index(reporter)
    }

    /// Opens a store to delete blobs from it, once no other writer is left.
    pub fn exclusive(store: &Store, reporter: &dyn Reporter) -> Result<Self> {
        Self::take_turn(store, Lock::Deleting, reporter)?.with_index(reporter)
    }

    pub(super) fn take_turn(store: &Store, lock: Lock, reporter: &dyn Reporter) -> Result<Self> {
        let waiting = || reporter.note(&format!("waiting for another stowage to finish with {store}"));
        let turn = store.backend.lock(lock, &waiting)?.into();
        Ok(Self {
            store: Store { sound: Some(Arc::default()), ..store.fresh() },
            turn,
            flushing: Arc::default(),
        })
    }

    pub(super) fn confirm(&self) -> Result<()> {
        self.turn.confirm()
    }

    /// Starts a new store's index. Blobs that have lost theirs get the last good one, or no writer.
    fn with_index(self, reporter: &dyn Reporter) -> Result<Self> {
        let exists = |name| self.backend.version(name).map(|version| version.is_some());
        if !exists(INDEX)? || !exists(LAYOUT)? {
            let _alone = self.lock_index()?;
            self.backend.replace(LAYOUT, LAYOUT_FILE.as_bytes())?;
            match (exists(INDEX)?, self.backend.has_blobs()?) {
                (true, _) => {}
                (false, false) => self.write_index(&Index::default().to_bytes()?)?,
                (false, true) if self.restore_index(reporter)? => {}
                (false, true) => return Err(self.lost_index()),
            }
        }
        Ok(self)
    }

    /// Replaces the index, whatever it is.
    pub(super) fn write_index(&self, bytes: &[u8]) -> Result<()> {
        self.confirm()?;
        self.backend.replace(INDEX, bytes)?;
        self.backend.back_up(bytes);
        Ok(())
    }

    pub(super) fn lock_index(&self) -> Result<Box<dyn Turn>> {
        self.backend.lock(Lock::Index, &|| ())
    }

    /// Writes the staged blobs, syncs them in one batch, and then names them.
    pub fn flush(&self) -> Result<()> {
        let _alone = self.flushing.get();
        let batch = Vec::from_iter(self.staged.get().iter().map(|(digest, bytes)| (*digest, bytes.clone())));
        self.backend.put(&batch)?;
        if let Some(sound) = &self.sound {
            sound.get().extend(batch.iter().map(|(digest, bytes)| (*digest, bytes.len() as u64)));
        }
        let mut staged = self.staged.get();
        batch.iter().for_each(|(digest, _)| drop(staged.remove(digest)));
        Ok(())
    }

    /// Changes the index in one step, with no other writer in between. If `change` fails or
    /// changes nothing, `index.json` is not touched. If the index turns out to have been replaced
    /// meanwhile, `change` runs again on the new one.
    pub fn edit<T>(&self, cause: &Cause, mut change: impl FnMut(&mut Index) -> Result<T>) -> Result<T> {
        self.edit_noting(cause, |_, index| Ok((change(index)?, None)))
    }

    /// [`Writer::edit`], for a change that makes the index smaller. It may use the room that is set aside.
    pub fn edit_to_free<T>(&self, cause: &Cause, change: impl FnMut(&mut Index) -> Result<T>) -> Result<T> {
        self.folder.release_room();
        self.edit(cause, change)
    }

    /// [`Writer::edit`], where `change` also gets the index as it was, and may give a new rollback note.
    pub fn edit_noting<T>(
        &self,
        cause: &Cause,
        change: impl FnMut(&Index, &mut Index) -> Result<(T, Option<Vec<u8>>)>,
    ) -> Result<T> {
        let alone = self.lock_index()?;
        let edited = self.catch_up(&*alone).and_then(|()| self.commit(&*alone, cause, change));
        self.reserve_room();
        edited
    }

    /// Brings the pushes of the journal into `index.json`.
    pub fn fold(&self) -> Result<()> {
        self.catch_up(&*self.lock_index()?).inspect(|()| self.reserve_room())
    }

    fn reserve_room(&self) {
        if !self.is_remote() {
            self.folder.reserve_room();
        }
    }

    /// Finishes what earlier writers have left for the next edit.
    fn catch_up(&self, alone: &dyn Turn) -> Result<()> {
        self.settle_note()?;
        if self.backend.version(JOURNAL)?.is_none() {
            return Ok(());
        }
        self.commit(alone, &Cause::command(PUSH), |_, index| Ok((self.apply_journal(index)?, None)))?;
        self.backend.delete(JOURNAL)
    }

    fn commit<T>(
        &self,
        alone: &dyn Turn,
        cause: &Cause,
        mut change: impl FnMut(&Index, &mut Index) -> Result<(T, Option<Vec<u8>>)>,
    ) -> Result<T> {
        for _ in 0..MAX_COMMITS {
            let version = self.backend.version(INDEX)?;
            let (mut index, before) =
                self.read_index().map(|(index, bytes)| (index, index::digest(&bytes)))?;
            let was = index.clone();
            let (result, note) = self.surely(|| change(&was, &mut index))?;
            self.flush()?;
            let bytes = index.to_bytes()?;
            // Another tool, or a mount without locks, lets a second writer in.
            if self.backend.version(INDEX)? != version {
                continue;
            }
            // After the index was read: whoever takes a lock away from here on changes its version too.
            self.confirm().and_then(|()| alone.confirm())?;
            let after = index::digest(&bytes);
            if after != before || cause.always {
                self.log(cause, Changes::in_full(&was, &index), before, after)?;
            }
            let has_note = note.is_some();
            if after != before || has_note {
                self.backend.sync_blobs()?;
                let proposed = note.map_or(Ok(()), |note| self.propose_note(&note, after));
                let committed = proposed.and_then(|()| self.backend.commit(&bytes, version.as_ref()));
                if has_note {
                    // Left undone, this is done by the next edit.
                    let _ = self.settle_note();
                }
                if !committed? {
                    continue;
                }
            }
            if after != before || self.backend.version(LAST_INDEX)?.is_none() {
                self.backend.back_up(&bytes);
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
