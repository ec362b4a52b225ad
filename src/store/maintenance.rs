//! What `gc` and `verify` do to a store's files: list, delete, set aside, and bring the index back.

use std::collections::{BTreeMap, HashSet};

use super::backend::{DAMAGED, INDEX, LAST_INDEX, Lock, blob_name};
use super::{Index, Store, Writer};
use crate::model::digest::Digest;
use crate::util::error::{Code, Result};
use crate::util::progress::Reporter;
use crate::util::wording::count;

impl Store {
    /// Each blob that is not among `except`, with its size.
    pub fn list_blobs(&self, except: &HashSet<Digest>) -> Result<BTreeMap<Digest, u64>> {
        self.backend.list_blobs(except)
    }

    /// The bytes that unfinished runs and repairs have left.
    pub fn leftover_size(&self) -> Result<u64> {
        self.backend.leftover_size()
    }

    /// Replaces an index that is lost or unreadable with the last good one, or else with an empty one.
    pub fn repair_index(&self, reporter: &dyn Reporter) -> Result<()> {
        let is_damaged = || {
            self.surely(|| {
                Result::<_>::Ok(self.read_index().is_err_and(|error| error.code != Some(Code::NewerFormat)))
            })
        };
        if !is_damaged()? {
            return Ok(());
        }
        let writer = Writer::take_turn(self, Lock::Deleting, reporter)?;
        let _alone = writer.lock_index()?;
        // The writer that we waited for may have mended it.
        if !is_damaged()? {
            return Ok(());
        }
        // One that this user may not read is not damaged.
        if let Some(bytes) = self.read_file(INDEX)? {
            self.backend.replace(&format!("{DAMAGED}/{INDEX}"), &bytes)?;
        }
        if !writer.restore_index(reporter)? {
            writer.write_index(&Index::default().to_bytes()?)?;
            reporter.warn(&format!(
                "{self} has no good copy of index.json, so its index is now empty; download or import \
                 again before any `gc`, and its blobs are used again"
            ));
        }
        Ok(())
    }
}

impl Writer {
    /// Whether there was a good copy of the index. The caller holds the index's lock.
    pub(super) fn restore_index(&self, reporter: &dyn Reporter) -> Result<bool> {
        let bytes = self.read_file(LAST_INDEX)?.unwrap_or_default();
        let Ok(index) = Index::parse(&bytes) else { return Ok(false) };
        self.write_index(&bytes)?;
        let (path, held) = (self.backend.shown(INDEX), count(index.artifacts.len(), "artifact"));
        reporter.warn(&format!("{path} was lost or damaged; the last good one is back, with {held}"));
        Ok(true)
    }

    /// Deletes blobs, and what unfinished runs and repairs have left. Only for an exclusive writer.
    pub fn delete_blobs(&self, blobs: impl Iterator<Item = Digest>) -> Result<()> {
        self.backend.sweep(&Vec::from_iter(blobs), &*self.turn)
    }

    /// Moves a bad blob out of the way. Only for an exclusive writer.
    pub fn set_aside(&self, digest: &Digest) -> Result<()> {
        self.confirm()?;
        self.backend.rename(&blob_name(digest), &format!("{DAMAGED}/{}", digest.hex()))
    }
}
