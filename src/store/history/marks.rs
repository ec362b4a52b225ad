//! Tells that an older `index.json` was put back, or that the journal was cut short.
//!
//! The history is part of the index, so an older index has a history that fits it. Therefore each commit
//! leaves a *mark* afterwards: an empty file that is named after the digest of its line. A mark that the
//! history does not know is of a commit that the index has lost. Likewise, each push to the journal leaves a
//! mark with its number. A missing mark means nothing.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use super::entry::{FoldedJournal, Remarks};
use super::segment::Segment;
use crate::model::digest::Digest;
use crate::store::state::StateBlobs;
use crate::util::error::{Code, Result};

pub const PUT_BACK: &str = "an older index.json has taken the place of a newer one";

/// A commit is marked in both: a copy of the visible files has the first, and restoring one leaves the second.
pub const FOLDERS: [&str; 2] = ["stowage-head", ".stowage/head"];

/// The marks of one store, by their paths in it.
#[derive(Clone, Default)]
pub struct Marks(pub(in crate::store) Vec<String>);

impl Marks {
    /// The marks among the files of an archive, whose paths may begin with the store's folder.
    pub fn among<'a>(paths: impl IntoIterator<Item = &'a String>) -> Self {
        let is_mark = |path: &&String| path.rsplit('/').nth(1) == Some(FOLDERS[0]);
        Self(paths.into_iter().filter(is_mark).cloned().collect())
    }

    /// The path of the mark of the journal `id` once it has so many `pushes`.
    pub(in crate::store) fn of_push(id: &str, pushes: usize) -> String {
        format!("{}/{id}-{pushes}", FOLDERS[0])
    }

    pub(in crate::store) fn in_folder(&self, folder: &str) -> Vec<String> {
        self.0.iter().filter(|path| path.starts_with(folder)).cloned().collect()
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|path| path.rsplit('/').next())
    }

    /// Each journal that is marked, with how many pushes it has had at least.
    pub(in crate::store) fn journals(&self) -> impl Iterator<Item = FoldedJournal> {
        self.names().filter_map(|name| {
            let (id, pushes) = name.split_once('-')?;
            Some(FoldedJournal { id: id.into(), pushes: pushes.parse().ok()? })
        })
    }

    /// The marked lines that `history` neither has nor has noted as abandoned.
    pub(in crate::store) fn unaccounted(
        &self,
        history: &Segment,
        blobs: &dyn StateBlobs,
    ) -> Result<Vec<Digest>> {
        let mut unknown = BTreeSet::from_iter(self.names().filter_map(|name| Digest::from_hex(name).ok()));
        unknown.retain(|mark| Some(*mark) != history.head());
        if unknown.is_empty() {
            return Ok(Vec::new());
        }
        let searched = history.search(blobs, |line| {
            unknown.remove(&Digest::of(line));
            for mark in Remarks::of_line(line).abandoned {
                unknown.remove(&mark);
            }
            if unknown.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        match searched {
            // An outage is no evidence that an index was put back.
            Err(error) if error.code == Some(Code::Unavailable) => Err(error),
            // Where the history is missing or damaged, the marks stay unknown.
            _ => Ok(Vec::from_iter(unknown)),
        }
    }
}
