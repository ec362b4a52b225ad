//! The rollback note, which changes together with the index or not at all.
//!
//! A new note waits beside the old one, with the digest of the index that it goes with. So after a
//! kill, it counts exactly if the index has that digest.

use super::backend::INDEX;
use super::{Store, Writer, index};
use crate::model::digest::Digest;
use crate::util::error::Result;

const NOTE: &str = ".stowage/rollback.json";
const PENDING: &str = ".stowage/rollback.pending.json";
/// The digest that the pending note waits for.
const AWAITED: &str = ".stowage/index.pending.json";
/// What the bundles that were imported say that the site needs.
const NEEDS: &str = ".stowage/needs.json";

impl Store {
    fn pending_counts(&self) -> Result<bool> {
        if self.backend.version(PENDING)?.is_none() {
            return Ok(false);
        }
        let Some(awaited) = self.read_file(AWAITED)? else { return Ok(true) };
        Ok(self.read_file(INDEX)?.is_some_and(|bytes| awaited == mark(index::digest(&bytes))))
    }

    pub fn note(&self) -> Result<Option<Vec<u8>>> {
        self.read_file(if self.pending_counts()? { PENDING } else { NOTE })
    }

    /// What [`Writer::set_needs`] was given.
    pub fn needs(&self) -> Result<Option<Vec<u8>>> {
        self.read_file(NEEDS)
    }
}

fn mark(index: Digest) -> Vec<u8> {
    format!("\"{index}\"").into()
}

impl Writer {
    /// Lets a note wait for an index. The caller holds the index's lock.
    pub(super) fn propose_note(&self, note: &[u8], index: Digest) -> Result<()> {
        self.backend.replace(AWAITED, &mark(index))?;
        self.backend.replace(PENDING, note)
    }

    /// Puts a pending note in place, or drops it. The caller holds the index's lock.
    pub(super) fn settle_note(&self) -> Result<()> {
        if self.pending_counts()? {
            self.backend.rename(PENDING, NOTE)?;
        }
        if self.backend.version(AWAITED)?.is_some() {
            self.backend.delete(PENDING)?;
            self.backend.delete(AWAITED)?;
        }
        Ok(())
    }

    pub fn set_needs(&self, bytes: Option<&[u8]>) -> Result<()> {
        self.confirm()?;
        bytes.map_or_else(|| self.backend.delete(NEEDS), |bytes| self.backend.replace(NEEDS, bytes))
    }

    pub fn drop_note(&self) -> Result<()> {
        let _alone = self.lock_index()?;
        self.confirm()?;
        self.settle_note()?;
        self.backend.delete(NOTE)
    }
}
