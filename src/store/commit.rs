//! The one transaction: artifacts, state and a line of the history change by one replacement of `index.json`.

use std::ops::ControlFlow;

use super::backend::{LAST_INDEX, Turn};
use super::changes::Changes;
use super::committed::Committed;
use super::history::{Entry, FoldedJournal, PUSH, Remarks, marks};
use super::migration::OLD_FILES;
use super::reading::Reading;
use super::{Artifact, Cause, Index, Version, Writer, index};
use crate::model::digest::Digest;
use crate::util::error::{Error, Result};

/// How often an edit starts again because the index changed under it.
const MAX_ATTEMPTS: usize = 10;

/// A change that is ready to be committed.
pub(super) struct Proposal<'a> {
    /// The store as it was read, and the version of `index.json` that is to be replaced.
    pub base: &'a Reading,
    pub version: Option<&'a Version>,
    pub next: Committed,
    pub cause: &'a Cause,
    /// The journal whose pushes it folds in.
    pub journal: Option<FoldedJournal>,
}

impl Writer {
    /// Changes the artifacts. Whatever `change` has staged is written first. If it changes nothing,
    /// `index.json` is not touched. If another writer comes first, `change` runs again on the new index.
    pub fn edit<T>(&self, cause: &Cause, mut change: impl FnMut(&mut Index) -> Result<T>) -> Result<T> {
        self.edit_all(&mut cause.clone(), |_, next, _| change(&mut next.index)).map(|(result, _)| result)
    }

    /// Adds artifacts whose blobs are all in the store or staged; see [`super::Store::merge`].
    pub fn add(&self, cause: &Cause, artifacts: &[Artifact]) -> Result<Vec<String>> {
        self.edit(cause, |index| self.merge(index, artifacts.to_vec()))
    }

    /// Like [`Writer::edit`], for the state too. `change` gets the store as it is, a copy to change, and the
    /// cause to complete. Also returns what the store holds afterwards.
    pub fn edit_all<T>(
        &self,
        cause: &mut Cause,
        change: impl FnMut(&Committed, &mut Committed, &mut Cause) -> Result<T>,
    ) -> Result<(T, Committed)> {
        let alone = self.lock_index()?;
        let edited = self.edit_alone(&*alone, cause, change);
        self.reserve_room(edited.as_ref().ok().map(|(_, committed)| committed));
        edited
    }

    /// Brings the pushes of the journal into `index.json`.
    pub fn fold(&self) -> Result<()> {
        if !self.has_journal()? {
            return Ok(());
        }
        let alone = self.lock_index()?;
        let (base, version) = self.read_all()?;
        self.check_no_sweep_since_opening(&base.committed)?;
        self.fold_journal(&*alone, &base, version.as_ref())?;
        self.reserve_room(Some(&base.committed));
        Ok(())
    }

    /// The body of [`Writer::edit_all`]. `alone` is the index's lock, which the caller holds.
    fn edit_alone<T>(
        &self,
        alone: &dyn Turn,
        cause: &mut Cause,
        mut change: impl FnMut(&Committed, &mut Committed, &mut Cause) -> Result<T>,
    ) -> Result<(T, Committed)> {
        for _ in 0..MAX_ATTEMPTS {
            let (base, version) = self.read_all()?;
            self.check_no_sweep_since_opening(&base.committed)?;
            // Pushes that wait in the journal get a commit of their own first. Then the store is read again.
            if base.journal.is_some() {
                self.fold_journal(alone, &base, version.as_ref())?;
                continue;
            }
            let mut next = self.successor_of(&base.committed)?;
            let result = self.surely(|| change(&base.committed, &mut next, cause))?;
            let proposal = Proposal { base: &base, version: version.as_ref(), next, cause, journal: None };
            if let Some(committed) = self.commit(alone, proposal)? {
                return Ok((result, committed));
            }
        }
        Err(Error::failed(format!("the index of {} keeps changing", **self))
            .hint("stop whatever else writes to the store, and run again"))
    }

    /// Commits the journal's pushes, unless it is stale, and then deletes it.
    fn fold_journal(&self, alone: &dyn Turn, base: &Reading, version: Option<&Version>) -> Result<()> {
        let journal = base.sound_journal().map_err(|error| error.context(&**self))?;
        if let Some(journal) = journal.filter(|journal| !journal.pushes.is_empty()) {
            let mut next = self.successor_of(&base.committed)?;
            journal.apply_to(&mut next.index);
            let cause = Cause { always: true, requests: journal.requests.clone(), ..Cause::command(PUSH) };
            let journal = journal.folded_as.clone();
            if self.commit(alone, Proposal { base, version, next, cause: &cause, journal })?.is_none() {
                return Ok(());
            }
        }
        base.journal.as_ref().map_or(Ok(()), |(name, _)| self.backend.delete(name))
    }

    /// Returns what the store then holds, or `None` if another writer came first.
    pub(super) fn commit(&self, alone: &dyn Turn, proposal: Proposal<'_>) -> Result<Option<Committed>> {
        let Proposal { base, version, mut next, cause, journal } = proposal;
        let was = &base.committed;
        if !cause.always && next.index == was.index && next.state == was.state {
            return self.leave_unchanged(next).map(Some);
        }
        // Values that compare unequal may still be written alike, as when only the order of records differs.
        let mut bytes = next.write_content()?;
        let after = next.digest_with(&bytes)?;
        if !cause.always && after == was.digest {
            return self.leave_unchanged(next).map(Some);
        }
        let changes = Changes::in_full(&was.index, &next.index);
        let mut entry = Entry::new(cause, changes, (next.digest, after), next.head());
        entry.remarks =
            Remarks { journal, abandoned: std::mem::take(&mut next.abandoned), lost: cause.lost.clone() };
        let line = serde_json::to_vec(&entry).map_err(index::unwritable)?;
        drop(entry);
        next.history.push(&line, &**self);
        // The note of a deletion in progress (see `sweep`) matters only in a bucket. A folder has one only if
        // it was copied from a bucket.
        next.sweep = next.sweep.filter(|_| self.is_remote());
        next.content_length = Some(bytes.len());
        next.append_end(&mut bytes)?;
        next.digest = after;
        next.is_old_format = false;

        // Every blob must be durable, and both locks still held, before the index that names the blobs is
        // written.
        self.flush()?;
        self.backend.sync_blobs()?;
        self.confirm()?;
        alone.confirm()?;
        let head = Digest::of(&line);
        // A refusal may only mean that the answer to our own commit was lost. The history tells: if it has
        // our line, the commit stands, although others may have followed it.
        let is_latest = self.backend.commit(&bytes, version)? || {
            let now = Committed::parse_without_artifacts(&self.index_bytes()?)?;
            if !self.has_line(&now, head, was.head())? {
                return Ok(None);
            }
            now.head() == Some(head)
        };
        // The commit is done. Leave the marker files by which a later reader can tell that an older
        // `index.json` was put back.
        for folder in marks::FOLDERS {
            self.backend.move_mark(&format!("{folder}/{}", head.hex()), &base.marks.in_folder(folder));
        }
        if is_latest {
            self.backend.back_up(&bytes);
        }
        // An old format kept the history and the state in files of their own, which the index has now taken
        // over.
        let had_old_files = was.is_old_format && (was.head().is_some() || !was.state.parts.is_empty());
        if had_old_files {
            for name in OLD_FILES {
                self.backend.discard(name);
            }
        }
        Ok(Some(next))
    }

    /// Ends an edit that changed nothing. Staged blobs are written all the same, since they may mend damaged
    /// ones, and the copy of the index is made if it is missing.
    fn leave_unchanged(&self, unchanged: Committed) -> Result<Committed> {
        self.flush()?;
        self.confirm()?;
        if self.backend.version(LAST_INDEX)?.is_none() {
            self.backend.back_up(&self.index_bytes()?);
        }
        Ok(unchanged)
    }

    /// Whether the line `head`, which was to follow `previous`, is in the history. A commit whose answer was
    /// lost is sent again, and is then refused because of its own success. Others may have committed since.
    fn has_line(&self, now: &Committed, head: Digest, previous: Option<Digest>) -> Result<bool> {
        let mut found = false;
        now.history.search(&**self, |line| {
            let digest = Digest::of(line);
            found = digest == head;
            if found || Some(digest) == previous { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(found)
    }
}
