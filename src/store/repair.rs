//! Makes a damaged store usable again, and notes in it whatever could not be brought back.

use super::backend::{DAMAGED, INDEX, LAST_INDEX, Lock, Turn};
use super::commit::Proposal;
use super::committed::Committed;
use super::reading::Reading;
use super::trust::Trust;
use super::{Cause, Index, Part, Store, Writer};
use crate::model::digest::Digest;
use crate::util::error::{Code, Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::count;

const COMMAND: &str = "verify --repair";

impl Store {
    /// Brings back an index that is lost or unreadable, and what is whole of a damaged journal.
    pub fn repair_index(&self, reporter: &dyn Reporter) -> Result<()> {
        if !self.needs_repair()? {
            return Ok(());
        }
        let writer = Writer::take_turn(self, Lock::Deleting, reporter)?;
        let alone = writer.lock_index()?;
        // The writer that we waited for may have mended it.
        if writer.needs_repair()? { writer.repair_state_alone(&*alone, reporter) } else { Ok(()) }
    }

    /// Whether the index is lost or unreadable, or the journal of pushes is damaged. A store with neither an
    /// index nor blobs is merely new.
    fn needs_repair(&self) -> Result<bool> {
        if self.backend.version(INDEX)?.is_none() {
            return self.backend.has_blobs();
        }
        if self.usable(INDEX)?.is_none() {
            return Ok(true);
        }
        Ok(self.read_all()?.0.sound_journal().is_err())
    }

    /// The bytes of an index, if it is there and undamaged. One that this user may not read is an error.
    fn usable(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(bytes) = self.read_file(name)? else { return Ok(None) };
        match Committed::parse(&bytes) {
            Ok(_) => Ok(Some(bytes)),
            Err(error) if matches!(error.code, Some(Code::NewerFormat | Code::NotAStore)) => {
                Err(error.context(self.backend.shown(name)))
            }
            Err(_) => Ok(None),
        }
    }

    pub(super) fn good_copy_of_index(&self) -> Result<Option<Vec<u8>>> {
        self.usable(LAST_INDEX)
    }

    /// Keeps a copy of a file that is about to be replaced or deleted.
    fn keep_for_inspection(&self, name: &str) -> Result<()> {
        let Some(bytes) = self.read_file(name)? else { return Ok(()) };
        let file_name = name.rsplit('/').next().unwrap_or(name);
        self.backend.replace(&format!("{DAMAGED}/{file_name}"), &bytes)
    }
}

impl Writer {
    /// Commits the best index that can be had, with the journal's pushes. The caller holds the index's lock.
    pub(super) fn repair_state_alone(&self, alone: &dyn Turn, reporter: &dyn Reporter) -> Result<()> {
        let version = self.backend.version(INDEX)?;
        let own = self.usable(INDEX)?;
        let is_index_lost = own.is_none();
        let mut losses = Vec::new();
        let best = match own {
            Some(own) => Some(own),
            None => {
                self.keep_for_inspection(INDEX)?;
                self.good_copy_of_index()?
            }
        };
        if best.is_none() {
            losses.push("index.json was lost or damaged, and there was no good copy of it".to_owned());
        }
        let has_copy = best.is_some();
        let base = self.read_with(|| best.map_or_else(|| Index::default().to_bytes(), Ok))?;
        // `abandoned` has the commits that left a marker file and are not in this index's history.
        if is_index_lost && has_copy && !base.committed.abandoned.is_empty() {
            losses.push("index.json was lost or damaged, and its copy lacks the last changes".to_owned());
        }
        let mut next = self.successor_of(&base.committed)?;
        if !has_copy {
            self.distrust_if_keys_were_lost(&mut next.state)?;
        }
        losses.extend(self.salvage_journal(&base, &mut next.index)?);

        let lost = (!losses.is_empty()).then(|| losses.join("; "));
        // While a loss is noted, `gc` deletes nothing, since blobs that look unused may belong to what was
        // lost.
        next.state.loss = lost.clone().or(next.state.loss);
        let journal = base.journal.as_ref().and_then(|(_, journal)| journal.folded_as.clone());
        let requests = base.journal.iter().flat_map(|(_, journal)| journal.requests.clone()).collect();
        let cause = Cause { always: true, lost, requests, ..Cause::command(COMMAND) };
        let proposal = Proposal { base: &base, version: version.as_ref(), next, cause: &cause, journal };
        let repaired = self.commit(alone, proposal)?.ok_or_else(|| {
            Error::failed(format!("the index of {} changed during its repair", **self)).hint("run it again")
        })?;
        if let Some((name, _)) = &base.journal {
            self.backend.delete(name)?;
        }
        if is_index_lost && has_copy {
            let path = self.backend.shown(INDEX);
            let held = count(repaired.index.artifacts.len(), "artifact");
            reporter.warn(&format!("{path} was lost or damaged; the last good one is back, with {held}"));
        }
        Ok(())
    }

    /// Adds the journal's pushes to `index`, as far as they are whole. Returns what may have been lost.
    fn salvage_journal(&self, base: &Reading, index: &mut Index) -> Result<Option<String>> {
        let Some((name, journal)) = &base.journal else { return Ok(None) };
        let Some(damage) = &journal.damage else {
            journal.apply_to(index);
            return Ok(None);
        };
        self.keep_for_inspection(name)?;
        self.surely(|| {
            // The journal may be from another index, so keep only the records whose blobs are all there, and
            // merge them as new ones.
            for records in &journal.pushes {
                let whole = records.iter().filter(|record| self.holds(record.roots()));
                self.merge(index, whole.cloned().collect())?;
            }
            Ok(Some(format!("the journal of pushes could not be used as it was: {damage}")))
        })
    }

    /// Moves bad blobs out of the way. Only for an exclusive writer.
    pub fn set_aside(&self, blobs: &[Digest]) -> Result<()> {
        let committed = self.prepare_to_delete(COMMAND)?;
        for digest in blobs {
            self.backend.keep_damaged(digest)?;
        }
        self.delete_blobs(&committed, blobs)
    }

    /// Goes on without these blobs of the state and the history, and notes the loss.
    pub fn give_up_state(&self, lost: &[Digest]) -> Result<()> {
        self.edit_all(&mut Cause::command(COMMAND), |was, next, cause| {
            let linked = was.linked_blobs(&**self).all;
            for (link, what) in linked.into_iter().filter(|(link, _)| lost.contains(&link.digest)) {
                // The blob is either a part of the state, which is dropped, or a segment of the history,
                // which is noted so that nobody looks for it again.
                let parts_before = next.state.parts.len();
                next.state.parts.retain(|_, part| *part != link);
                if next.state.parts.len() == parts_before {
                    next.state.lost_segments.insert(link.digest);
                }
                cause.lost = Some(format!("a blob of {what} was lost or damaged"));
                next.state.loss.clone_from(&cause.lost);
            }
            // A store that has lost its trusted keys takes no bundle until it is given them again.
            if was.state.parts.contains_key(&Part::Trust) && !next.state.parts.contains_key(&Part::Trust) {
                Trust::default().write(&mut next.state, &**self)?;
            }
            Ok(())
        })
        .map(drop)
    }
}
