//! Says when `record` does the work that no client waits for, and whose cost grows with the lists and the
//! store: committing pulled images to the index, and checking new entries at their sources.
//!
//! Such work is put off until it amounts to a fixed share of what is there already, and is then done in one
//! *batch*. So each pull's share of the cost stays the same, however much has been recorded.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

/// A batch is due once it has one piece of work for this many entries.
const ENTRIES_FOR_EACH_PIECE: usize = 16;
/// A batch is also due once its first piece has waited this long.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// The batch that is being filled.
#[derive(Default)]
pub struct Batches {
    pieces: Cell<usize>,
    /// Cancelled when the batch is due.
    due: RefCell<CancellationToken>,
    /// Set when the run ends. Nothing waits after that.
    is_closed: Cell<bool>,
}

impl Batches {
    /// Counts one piece of work, and returns when its batch is due. `entries` is the size of the lists or the
    /// store.
    pub async fn wait(&self, entries: usize) {
        let due = self.due.borrow().clone();
        self.pieces.set(self.pieces.get() + 1);
        let is_full = self.pieces.get() >= entries / ENTRIES_FOR_EACH_PIECE;
        if is_full
            || self.is_closed.get()
            || tokio::time::timeout(LONGEST_WAIT, due.cancelled()).await.is_err()
        {
            self.release();
        }
    }

    /// Makes the batch due now, and starts another.
    pub fn release(&self) {
        self.pieces.set(0);
        self.due.take().cancel();
    }

    pub fn close(&self) {
        self.is_closed.set(true);
        self.release();
    }
}
