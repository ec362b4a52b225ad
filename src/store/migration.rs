//! Reads the state of a store of format 1 or 2, which lies in files beside the index.
//!
//! The files become staged blobs, so all other code sees only the current format. The next commit stores them.

use super::backend::LAST_INDEX;
use super::committed::Committed;
use super::history::{Entry, Segment};
use super::state::{Part, StateBlobs};
use crate::util::error::Result;

pub const OLD_JOURNAL: &str = ".stowage/pushes.jsonl";
const HISTORY: &str = ".stowage/history.jsonl";
const NEEDS: &str = ".stowage/needs.json";
const ROLLBACK: &str = ".stowage/rollback.json";
/// A new rollback note waited here while the index was replaced.
const PENDING_ROLLBACK: &str = ".stowage/rollback.pending.json";
/// The digest of the index that the pending note went with, in quotes.
const PENDING_INDEX: &str = ".stowage/index.pending.json";

pub const OLD_FILES: [&str; 6] = [OLD_JOURNAL, HISTORY, NEEDS, ROLLBACK, PENDING_ROLLBACK, PENDING_INDEX];

/// Reads a file of a store by its name, if there is one.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Result<Option<Vec<u8>>>;

/// Gives an index of an old format its history, needs and rollback, each byte for byte.
pub fn take_old_state(committed: &mut Committed, read: ReadFile<'_>, blobs: &dyn StateBlobs) -> Result<()> {
    committed.history = Segment::of_lines(read(HISTORY)?.unwrap_or_default());
    if let Some(head) = committed.head() {
        if was_put_back(committed, read)? {
            committed.abandoned.push(head);
        }
        committed.history.seal(blobs);
    }
    if let Some(needs) = read(NEEDS)? {
        committed.state.set(Part::Needs, needs, blobs);
    }
    // A pending rollback note counts unless it was waiting for another index than this one.
    let this_index = format!("\"{}\"", committed.digest).into_bytes();
    let pending = match read(PENDING_INDEX)? {
        Some(awaited) if awaited != this_index => None,
        _ => read(PENDING_ROLLBACK)?,
    };
    let rollback = if pending.is_some() { pending } else { read(ROLLBACK)? };
    if let Some(rollback) = rollback {
        committed.state.set(Part::Rollback, rollback, blobs);
    }
    Ok(())
}

/// Whether the index is one that a change in the history has replaced. A line was written ahead of its change,
/// which may have been stopped. Then the copy of the index that each change left is this very index.
fn was_put_back(committed: &Committed, read: ReadFile<'_>) -> Result<bool> {
    let mut entries = committed
        .history
        .lines()
        .rev()
        .filter_map(|line| serde_json::from_slice::<Entry>(line).ok())
        .peekable();
    let is_latest = entries.peek().is_none_or(|last| last.after == committed.digest);
    if is_latest || !entries.any(|entry| entry.before == committed.digest) {
        return Ok(false);
    }
    let copy = read(LAST_INDEX)?.and_then(|bytes| Committed::parse_without_artifacts(&bytes).ok());
    Ok(copy.is_none_or(|copy| copy.digest != committed.digest))
}
