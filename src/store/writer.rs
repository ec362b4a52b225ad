//! Changes a store. Blobs are named only once verified and synced; `index.json` changes last.
//!
//! Any number of writers may add at once. They share a lock, so that whatever deletes blobs,
//! holding it alone, never takes one that is about to be used.

use std::sync::Arc;

use super::backend::{INDEX, LAYOUT, Lock, Turn};
use super::journal::Place;
use super::{Committed, Index, LAYOUT_FILE, Part, Stamp, Store};
use crate::util::error::Result;
use crate::util::progress::Reporter;
use crate::util::sync::Shared;

/// A store together with the lock that allows changing it.
#[derive(Clone)]
pub struct Writer {
    store: Store,
    pub(super) turn: Arc<dyn Turn>,
    flushing: Arc<Shared<()>>,
    /// In a bucket: the id of the last sweep that this writer knows to be over; see [`super::sweep`].
    pub(super) last_sweep: Arc<Shared<Option<u64>>>,
    /// Set once this writer has added to the journal.
    pub(super) journal_end: Arc<Shared<Option<JournalEnd>>>,
}

/// The journal as a writer has left it.
#[derive(Clone)]
pub(super) struct JournalEnd {
    pub stamp: Stamp,
    pub length: u64,
    pub next: Place,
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
        Self::ready(store, Lock::Adding, reporter)
    }

    /// Opens a store to delete blobs from it, once no other writer is left.
    pub fn exclusive(store: &Store, reporter: &dyn Reporter) -> Result<Self> {
        Self::ready(store, Lock::Deleting, reporter)
    }

    pub(super) fn take_turn(store: &Store, lock: Lock, reporter: &dyn Reporter) -> Result<Self> {
        let waiting = || reporter.note(&format!("waiting for another stowage to finish with {store}"));
        let turn = store.backend.lock(lock, &waiting)?.into();
        Ok(Self {
            store: Store { sound: Some(Arc::default()), ..store.fresh() },
            turn,
            flushing: Arc::default(),
            last_sweep: Arc::default(),
            journal_end: Arc::default(),
        })
    }

    pub(super) fn confirm(&self) -> Result<()> {
        self.turn.confirm()
    }

    /// A writer of a store that has an index, and no unfinished sweep.
    fn ready(store: &Store, lock: Lock, reporter: &dyn Reporter) -> Result<Self> {
        loop {
            let writer = Self::take_turn(store, lock, reporter)?;
            writer.ensure_index(reporter)?;
            if writer.unfinished_sweep()?.is_none() {
                return Ok(writer);
            }
            // A `gc` in this bucket was stopped, and its deletes may still arrive. Finishing it takes the
            // exclusive lock, so give up this one first.
            drop(writer);
            Self::take_turn(store, Lock::Deleting, reporter)?.finish_sweep(reporter)?;
        }
    }

    /// Gives a new store an empty index. If there are blobs but no index, it restores the last good index, or
    /// fails.
    fn ensure_index(&self, reporter: &dyn Reporter) -> Result<()> {
        let exists = |name| self.backend.version(name).map(|version| version.is_some());
        if exists(INDEX)? && exists(LAYOUT)? {
            return Ok(());
        }
        let alone = self.lock_index()?;
        self.backend.replace(LAYOUT, LAYOUT_FILE.as_bytes())?;
        // Asked first, since another writer makes the index before it adds a blob.
        let has_blobs = self.backend.has_blobs()?;
        if exists(INDEX)? {
            return Ok(());
        }
        if !has_blobs {
            // If another writer commits first, its index serves as well.
            return self.backend.commit(&Index::default().to_bytes()?, None).map(drop);
        }
        if self.good_copy_of_index()?.is_none() {
            return Err(self.lost_index());
        }
        self.repair_state_alone(&*alone, reporter)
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
        for (digest, _) in batch.iter() {
            staged.remove(digest);
        }
        Ok(())
    }

    /// Replaces a file beside the index that the store can do without. [`Store::top_file`] reads it.
    pub fn replace_cache(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.backend.replace(name, bytes)
    }

    /// Lets the next commit use the room that is set aside, so that it can free a full disk.
    pub fn release_room(&self) {
        self.folder.release_room();
    }

    pub(super) fn reserve_room(&self, committed: Option<&Committed>) {
        if !self.is_remote() {
            // A commit that frees space may have to write the needs again.
            let needs = committed.and_then(|committed| committed.state.parts.get(&Part::Needs));
            self.folder.reserve_room(needs.map_or(0, |link| link.size));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::manifest::Descriptor;
    use crate::store::Cause;
    use crate::util::progress::Silent;

    #[test]
    fn an_edit_runs_again_on_an_index_that_was_replaced_under_it() {
        let dir = tempfile::tempdir().unwrap();
        let writer = Writer::open(&Store::at(dir.path()), &Silent).unwrap();
        let [theirs, ours] = ["theirs", "ours"].map(|name| Descriptor::of("", name.as_bytes()));
        let mut other = Some(Index { foreign: vec![theirs.clone()], ..Index::default() });
        let edit = writer.edit(&Cause::default(), |index| {
            other.take().map(|other| writer.backend.replace(INDEX, &other.to_bytes()?)).transpose()?;
            index.foreign.push(ours.clone());
            Ok(())
        });
        edit.unwrap();
        assert_eq!(writer.index().unwrap().foreign, [theirs, ours]);
    }
}
