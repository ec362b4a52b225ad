//! Room that is set aside, so that what frees a full disk can still write the index and the history.

use super::{Cause, Index, Writer};
use crate::util::error::Result;

/// For a line of the history, and for the blocks that files are rounded up to.
const SPARE: u64 = 64 << 10;

impl Writer {
    /// Makes the reserve as large as an index of `size` bytes needs, as far as the disk allows.
    pub(super) fn reserve_for_index(&self, size: usize) {
        if let Ok(file) = self.folder.open(&self.folder.reserve()) {
            let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, size as u64 + SPARE);
        }
    }

    /// [`Writer::edit`], for a change that makes the index smaller. It may use the reserve.
    pub fn edit_to_free<T>(&self, cause: &Cause, change: impl FnMut(&mut Index) -> Result<T>) -> Result<T> {
        let _ = std::fs::remove_file(self.folder.reserve());
        // An older stowage left no reserve, and the edit makes this copy anew.
        let size = self.folder.index().metadata().map_or(0, |index| index.len());
        if self.free_space().is_some_and(|free| free < size + SPARE) {
            let _ = std::fs::remove_file(self.folder.last_index());
        }
        self.edit(cause, change).inspect_err(|_| self.reserve_for_index(size as usize))
    }
}
