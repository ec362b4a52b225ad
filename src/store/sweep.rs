//! Deletes blobs so that none is lost that a writer has begun to use.
//!
//! In a folder, the lock sees to that. In a bucket, the holder of a lock can be paused for any time, and a
//! request can arrive long after it was sent. So there, deleting rests on the index and the service's clock:
//!
//! 1. Before each round of deletes, a sweep commits a new id and a time `until`, on the index that it has
//!    decided from.
//! 2. Each delete is signed so that the service refuses it from some seconds before `until`.
//! 3. Once all of its requests have been answered, the sweep takes `until` away again.
//! 4. A writer looks at no blob while there is an `until`, and commits only while the id is the same.
//!
//! So the next writer has to finish a sweep that was stopped. It waits for `until`, and then deletes the
//! condemned blobs itself: a delete that the service has taken in time may still be waiting there, as in
//! MinIO for the clients that are reading the blob. Once the blob is gone, nothing holds such a delete up.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::backend::s3::Bucket;
use super::backend::{CONDEMNED, Deadline, INDEX, lost_lock};
use super::committed::{Committed, Sweep};
use super::{Cause, Writer, index};
use crate::model::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

/// For how many seconds the deletes of one round are allowed, unless the link is too slow for that.
const ROUND: i64 = 15;
const LONGEST_ROUND: i64 = 16 * ROUND;
/// By how many seconds the clocks of the service's nodes may differ.
const CLOCK_MARGIN: i64 = 10;
/// The time for the service to carry out a delete that nothing holds up.
const DRAIN: Duration = Duration::from_secs(10);

/// The blobs that one sweep deletes.
#[derive(Serialize, Deserialize)]
struct Condemned {
    /// The [`Committed::position`] at which nothing reaches them.
    position: (Digest, Option<Digest>),
    blobs: Vec<Digest>,
}

fn list_name(number: u64) -> String {
    format!("{CONDEMNED}/{number}")
}

impl Writer {
    /// Notes which sweep was the last, and returns it unless it is finished.
    pub(super) fn unfinished_sweep(&self) -> Result<Option<Sweep>> {
        let Some(bucket) = &self.bucket else { return Ok(None) };
        let index = self.read_file(INDEX)?.unwrap_or_default();
        // An index that cannot be read is reported by whoever needs it.
        let sweep = Committed::parse_without_artifacts(&index).ok().and_then(|read| read.sweep);
        *self.last_sweep.get() = sweep.map(|sweep| sweep.id);
        bucket.forget_sizes();
        Ok(sweep.filter(|sweep| sweep.until.is_some()))
    }

    /// Goes on with a sweep that was stopped, if there is one. Only for an exclusive writer.
    pub(super) fn finish_sweep(&self, reporter: &dyn Reporter) -> Result<()> {
        let Some((bucket, stopped)) = self.bucket.as_ref().zip(self.unfinished_sweep()?) else {
            return Ok(());
        };
        reporter.note(&format!(
            "finishing a gc of {} that was stopped, so that none of its deletes comes later",
            **self
        ));
        while Some(self.turn.store_time()?) <= stopped.until {
            bucket.sleep(Duration::from_secs(1))?;
        }
        let decided = self.prepare_to_delete("gc")?;
        // A copy of a store may lack the list, or have changed since. No delete is on its way to a copy.
        let list = self.read_file(&list_name(stopped.list))?.unwrap_or_default();
        let list = serde_json::from_slice::<Condemned>(&list).ok();
        let mut blobs =
            list.filter(|list| list.position == decided.position()).map_or(Vec::new(), |list| list.blobs);
        let there = self.list_blobs(&Default::default())?;
        blobs.retain(|digest| there.contains_key(digest));
        self.run_rounds(bucket, &decided, stopped, &blobs)
    }

    /// Fails if blobs may have been deleted since this writer began to look at them.
    pub(super) fn check_no_sweep_since_opening(&self, now: &Committed) -> Result<()> {
        if self.is_remote() && now.sweep.map(|sweep| sweep.id) != *self.last_sweep.get() {
            return Err(lost_lock(&self.to_string()));
        }
        Ok(())
    }

    /// What the store holds, in a form that [`Writer::delete_blobs`] can go on from. Only for an exclusive writer.
    pub fn prepare_to_delete(&self, command: &str) -> Result<Committed> {
        if self.has_journal()? {
            self.release_room();
            self.fold()?;
        }
        let committed = self.committed()?;
        if !self.is_remote() || committed.content_length.is_some() {
            return Ok(committed);
        }
        // An index of an older format, or one that another tool has written, has no place for the sweep.
        let mut cause = Cause { always: true, ..Cause::command(command) };
        self.edit_all(&mut cause, |_, _, _| Ok(())).map(|((), committed)| committed)
    }

    /// Fails if a sweep would not be safe, so that `gc` can refuse before it changes anything.
    pub fn check_can_delete(&self) -> Result<()> {
        self.bucket.as_ref().map_or(Ok(()), |bucket| bucket.check_deadlines(self.turn.store_time()?))
    }

    /// Deletes blobs that were chosen from `decided`, unless the store has changed since. Only for an exclusive writer.
    pub fn delete_blobs(&self, decided: &Committed, blobs: &[Digest]) -> Result<()> {
        let Some(bucket) = self.bucket.as_ref().filter(|_| !blobs.is_empty()) else {
            return self.backend.delete_blobs(blobs, Deadline { from: 0, until: i64::MAX }).map(drop);
        };
        let sweep = Sweep { id: 0, list: rand::random(), until: None };
        let list = Condemned { position: decided.position(), blobs: blobs.into() };
        self.backend
            .replace(&list_name(sweep.list), &serde_json::to_vec(&list).map_err(index::unwritable)?)?;
        self.run_rounds(bucket, decided, sweep, blobs)
    }

    /// Deletes what unfinished runs and repairs have left. Only for an exclusive writer.
    pub fn clear_leftovers(&self) -> Result<()> {
        let lists = self.backend.list(CONDEMNED)?;
        if !lists.is_empty() && self.unfinished_sweep()?.is_none() {
            if self.is_remote() {
                // A paused `gc` may have written one of these lists and not announced it yet. A new id stops
                // it, since nobody could finish its sweep without the list.
                let finished = Sweep { id: rand::random(), list: 0, until: None };
                self.announce(&self.prepare_to_delete("gc")?, finished)?;
            }
            for name in lists {
                self.backend.discard(&format!("{CONDEMNED}/{name}"));
            }
        }
        self.backend.clear_leftovers(&*self.turn)
    }

    /// Deletes `blobs` in rounds, each with its own deadline. `sweep` is a new one, or one that was stopped
    /// and whose time has passed.
    fn run_rounds(
        &self,
        bucket: &Bucket,
        decided: &Committed,
        mut sweep: Sweep,
        mut blobs: &[Digest],
    ) -> Result<()> {
        let was_stopped = sweep.until.is_some();
        let mut round = ROUND;
        let mut in_doubt = false;
        let mut failure: Option<Error> = None;
        while !blobs.is_empty() && failure.is_none() {
            let now = self.turn.store_time()?;
            let deadline = Deadline { from: now, until: now + round };
            sweep.id = rand::random();
            sweep.until = sweep.until.max(Some(deadline.until + CLOCK_MARGIN));
            self.announce(decided, sweep)?;
            let deleted = self.backend.delete_blobs(blobs, deadline)?;
            in_doubt |= deleted.in_doubt;
            blobs = &blobs[deleted.count..];
            let Some(refusal) = deleted.refusal else { continue };
            // A refusal after the deadline only means that the round is over, and the next goes on. A round
            // that deleted nothing may have been too short for the link. A refusal in time is a real failure.
            round = if deleted.count == 0 { round * 2 } else { round };
            let has_run_out = self.turn.store_time()? >= deadline.until;
            failure = (!has_run_out || round > LONGEST_ROUND).then_some(refusal);
        }
        // End the sweep only if no delete can still take effect. Otherwise `until` stays in the index, and
        // the next writer finishes the sweep.
        let may_be_held_up = was_stopped && failure.is_some();
        if !in_doubt && !may_be_held_up {
            if was_stopped {
                bucket.sleep(DRAIN)?;
            }
            self.announce(decided, Sweep { until: None, ..sweep })?;
            self.backend.discard(&list_name(sweep.list));
        }
        failure.map_or(Ok(()), Err)
    }

    /// Commits `sweep`, if nothing but this writer's own rounds was committed after `decided`.
    fn announce(&self, decided: &Committed, sweep: Sweep) -> Result<()> {
        loop {
            let version = self.backend.version(INDEX)?;
            let mut bytes = self.index_bytes()?;
            let mut now = Committed::parse_without_artifacts(&bytes)?;
            let Some(content_length) = now.content_length.filter(|_| now.position() == decided.position())
            else {
                return Err(lost_lock(&self.to_string()));
            };
            // It is there already if the answer to the last attempt was lost.
            if now.sweep == Some(sweep) {
                break;
            }
            self.check_no_sweep_since_opening(&now)?;
            now.sweep = Some(sweep);
            bytes.truncate(content_length);
            now.append_end(&mut bytes)?;
            if self.backend.commit(&bytes, version.as_ref())? {
                break;
            }
        }
        *self.last_sweep.get() = Some(sweep.id);
        Ok(())
    }
}
