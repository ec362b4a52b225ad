//! The rollback note, which changes together with the index or not at all.
//!
//! The new index and the new note are both written beside the old ones, and then renamed in that
//! order. So after a kill, a pending note counts exactly if no new index is left waiting.

use std::path::{Path, PathBuf};

use super::{Store, Writer};
use crate::util::error::{IoContext, Result};
use crate::util::fs;

impl Store {
    fn note_paths(&self) -> [PathBuf; 3] {
        ["rollback.json", "rollback.pending.json", "index.pending.json"]
            .map(|name| self.folder.work().join(name))
    }

    /// Where the note that goes with the index lies, if there is one.
    fn note_path(&self) -> PathBuf {
        let [note, pending, index] = self.note_paths();
        if pending.exists() && !index.exists() { pending } else { note }
    }

    pub fn note(&self) -> Result<Option<Vec<u8>>> {
        read_if_there(&self.note_path())
    }

    /// What [`Writer::set_needs`] was given.
    pub fn needs(&self) -> Result<Option<Vec<u8>>> {
        read_if_there(&self.folder.needs())
    }
}

fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
        bytes => bytes.doing("read", path).map(Some),
    }
}

impl Writer {
    /// Replaces the index and the note. The caller holds the index's lock.
    pub(super) fn replace_with_note(&self, index: &[u8], note: &[u8]) -> Result<()> {
        let [_, pending_note, pending_index] = self.note_paths();
        let replace = || {
            self.folder.replace(&pending_index, index)?;
            self.folder.replace(&pending_note, note)?;
            std::fs::rename(&pending_index, self.folder.index()).doing("write", &self.folder.index())?;
            fs::sync_dir(&self.folder.root)
        };
        let replaced = replace();
        // Left undone, this is done by the next edit.
        let _ = self.settle_note();
        replaced
    }

    /// Finishes or undoes a change that was stopped. The caller holds the index's lock.
    pub(super) fn settle_note(&self) -> Result<()> {
        let [note, pending_note, pending_index] = self.note_paths();
        if pending_index.exists() {
            self.delete(&pending_note)?;
            return self.delete(&pending_index);
        }
        if pending_note.exists() {
            std::fs::rename(&pending_note, &note).doing("write", &note)?;
            fs::sync_dir(&self.folder.work())?;
        }
        Ok(())
    }

    pub fn set_needs(&self, bytes: Option<&[u8]>) -> Result<()> {
        bytes.map_or_else(
            || self.delete(&self.folder.needs()),
            |bytes| self.folder.replace(&self.folder.needs(), bytes),
        )
    }

    pub fn drop_note(&self) -> Result<()> {
        let _alone = self.lock_index()?;
        self.settle_note()?;
        self.delete(&self.note_path())
    }

    fn delete(&self, path: &Path) -> Result<()> {
        match std::fs::remove_file(path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(()),
            other => other.doing("delete", path).and_then(|()| fs::sync_dir(&self.folder.work())),
        }
    }
}
