//! Writes a push to the journal, in a time that does not depend on the store's size.
//!
//! A push is an image or a chart that a client uploads to `serve`. The journal is a file beside `index.json`
//! with one line for each push, which the next commit moves into the index; see `journal`.

use super::backend::{INDEX, JOURNAL};
use super::committed::Committed;
use super::history::Request;
use super::journal::{self, Place};
use super::writer::JournalEnd;
use super::{Artifact, Index, Stamp, View, Writer, names};
use crate::util::error::Result;

/// What a push changed in a [`View`].
pub struct Amendment {
    /// Each with the position of the record that it replaces.
    pub records: Vec<(Option<usize>, Artifact)>,
    pub stamp: Stamp,
}

impl Writer {
    /// Runs `change` on those records of `view` that bear on `names`, and writes what it did to the journal,
    /// together with the `request` that the history is to name.
    ///
    /// `None` means that [`Writer::edit`] has to do it: the store is in a bucket or no longer at `stamp`, the
    /// journal is another writer's, or more changed than a line can say.
    pub fn amend(
        &self,
        (view, stamp): (&View, &Stamp),
        names: &[String],
        request: Option<Request>,
        change: impl FnOnce(&mut Index) -> Result<()>,
    ) -> Result<Option<Amendment>> {
        if self.is_remote() {
            return Ok(None);
        }
        let _alone = self.lock_index()?;
        if self.stamp()?.as_ref() != Some(stamp) {
            return Ok(None);
        }
        let Some((length, place)) = self.next_place(stamp)? else { return Ok(None) };
        let Some(records) = changed_records(view, names, change)? else { return Ok(None) };
        self.flush()?;
        self.backend.sync_blobs()?;
        if records.is_empty() {
            return Ok(Some(Amendment { records, stamp: stamp.clone() }));
        }
        let line = place.line(records.iter().map(|(_, record)| record.clone()).collect(), request)?;
        self.backend.append(JOURNAL, length, &line)?;
        let (mark, last_mark) = place.marks();
        self.backend.move_mark(&mark, &[last_mark]);
        // If another tool has replaced the index meanwhile, the view keeps the old version and is read again.
        let stamp = Stamp { journal: self.backend.version(JOURNAL)?, ..stamp.clone() };
        let end = JournalEnd { stamp: stamp.clone(), length: length + line.len() as u64, next: place.next() };
        *self.journal_end.get() = Some(end);
        Ok(Some(Amendment { records, stamp }))
    }

    /// The journal's length and the place of the next line, if this writer may add one.
    fn next_place(&self, stamp: &Stamp) -> Result<Option<(u64, Place)>> {
        // A journal exists. This writer may extend it only if it wrote the last line itself.
        if stamp.journal.is_some() {
            let own_end = self.journal_end.get().clone().filter(|end| end.stamp == *stamp);
            return Ok(own_end.map(|end| (end.length, end.next)));
        }
        // There is no journal, but a marker file says that there was one. Only a full commit checks whether
        // its pushes were lost.
        if self.marks()?.journals().next().is_some() {
            return Ok(None);
        }
        let bytes = self.read_file(INDEX)?.unwrap_or_default();
        // An index of an older format has no history in it, and so cannot be extended.
        let head = Committed::parse_without_artifacts(&bytes)?.head();
        Ok(head.map(|head| (0, Place::first(head))))
    }
}

/// The records that `change` adds or alters, unless it does what the journal cannot hold.
#[allow(clippy::type_complexity, reason = "it is the type of `Amendment::records`")]
fn changed_records(
    view: &View,
    names: &[String],
    change: impl FnOnce(&mut Index) -> Result<()>,
) -> Result<Option<Vec<(Option<usize>, Artifact)>>> {
    // Run `change` on a copy of the few records that it can affect. Each record that comes out is then
    // matched with the one that went in, and `unmatched` is left with those that `change` removed.
    let mut unmatched = names::related(&view.artifacts, names);
    let artifacts = unmatched.iter().map(|at| view.artifacts[*at].clone()).collect();
    let mut part = Index { artifacts, foreign: Vec::new() };
    change(&mut part)?;
    let mut records = Vec::new();
    for new in part.artifacts {
        let is_same = |at: &usize| {
            let old = &view.artifacts[*at];
            (old.kind, &old.name, old.root.digest) == (new.kind, &new.name, new.root.digest)
        };
        let position = unmatched.iter().position(is_same).map(|found| unmatched.swap_remove(found));
        if position.is_none_or(|at| view.artifacts[at] != new) {
            records.push((position, new));
        }
    }
    // A line of the journal can add or replace pushed records, and cannot remove any.
    let fits = unmatched.is_empty() && records.iter().all(|(_, record)| journal::can_hold(record));
    Ok(fits.then_some(records))
}
