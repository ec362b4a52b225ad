//! Tells that an older `index.json` was put back.
//!
//! The history is part of the index, so an older index has a history that fits it. Therefore each commit
//! leaves a *mark* afterwards: an empty file that is named after the digest of its line. A mark that the
//! history does not know is of a commit that the index has lost. A missing mark means nothing.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use super::entry::Remarks;
use super::segment::Segment;
use crate::model::digest::Digest;
use crate::store::state::StateBlobs;

pub const PUT_BACK: &str = "an older index.json has taken the place of a newer one";

/// The marks of lines that `history` neither has nor has noted as abandoned.
pub fn unaccounted(marks: &[Digest], history: &Segment, blobs: &dyn StateBlobs) -> Vec<Digest> {
    let head = history.head();
    let mut unknown = BTreeSet::from_iter(marks.iter().copied().filter(|mark| Some(*mark) != head));
    if unknown.is_empty() {
        return Vec::new();
    }
    // Where the history cannot be read, the marks stay unknown.
    let _ = history.search(blobs, |line| {
        unknown.remove(&Digest::of(line));
        for mark in Remarks::of_line(line).abandoned {
            unknown.remove(&mark);
        }
        if unknown.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    Vec::from_iter(unknown)
}
