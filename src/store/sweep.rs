//! Deletes blobs so that none is lost that a writer has begun to use.
//!
//! In a folder, the lock sees to that. In a bucket, the holder of a lock can be paused for any time, and a
//! request can arrive long after it was sent. So there, deleting rests on the index and the service's clock:
//!
//! 1. Before each round of deletes, a sweep commits a new id and a time `until`, on the index that it has decided from.
//! 2. Each delete is signed so that the service refuses it from some seconds before `until`.
//! 3. A writer waits for `until` before it looks at any blob, and commits only while the id is the same.
//!
//! A sweep whose requests have all been answered takes its `until` away, so that nobody has to wait.

use std::time::Duration;

use super::backend::s3::Bucket;
use super::backend::{Deadline, INDEX, lost_lock};
use super::committed::{self, Committed, Sweep};
use super::{Cause, Writer};
use crate::model::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

/// For how many seconds the deletes of one round are allowed, unless the link is too slow for that.
const ROUND: i64 = 15;
const LONGEST_ROUND: i64 = 16 * ROUND;
/// For a delete that the service has taken in time and is still carrying out, and for the clocks of its nodes.
const MARGIN: i64 = 15;

impl Writer {
    /// Waits until no delete of an earlier sweep can arrive any more.
    pub(super) fn wait_for_sweep(&self, reporter: &dyn Reporter) -> Result<()> {
        let Some(bucket) = &self.bucket else { return Ok(()) };
        let mut has_said = false;
        loop {
            let index = self.read_file(INDEX)?.unwrap_or_default();
            // An index that cannot be read is reported by whoever needs it.
            let sweep = Committed::parse_without_artifacts(&index).ok().and_then(|read| read.sweep);
            let until = sweep.and_then(|sweep| sweep.until);
            let left = until.map(|until| self.turn.store_time().map(|now| until - now)).transpose()?;
            if left.is_none_or(|seconds| seconds < 0) {
                *self.last_sweep.get() = sweep.map(|sweep| sweep.id);
                bucket.forget_sizes();
                return Ok(());
            }
            if !std::mem::replace(&mut has_said, true) {
                let seconds = left.unwrap_or_default();
                reporter.note(&format!(
                    "waiting {seconds} s, until no delete of the last gc can reach {}",
                    **self
                ));
            }
            bucket.sleep(Duration::from_secs(1))?;
        }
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
        if !(self.is_remote() && committed.is_old_format) {
            return Ok(committed);
        }
        // An older format has no place for the sweep.
        let mut cause = Cause { always: true, ..Cause::command(command) };
        self.edit_all(&mut cause, |_, _, _| Ok(())).map(|((), committed)| committed)
    }

    /// Fails if a sweep would not be safe, so that `gc` can refuse before it changes anything.
    pub fn check_can_delete(&self) -> Result<()> {
        self.bucket.as_ref().map_or(Ok(()), |bucket| bucket.check_deadlines(self.turn.store_time()?))
    }

    /// Deletes blobs that were chosen from `decided`, unless the store has changed since. Only for an exclusive writer.
    pub fn delete_blobs(&self, decided: &Committed, blobs: &[Digest]) -> Result<()> {
        match &self.bucket {
            _ if blobs.is_empty() => Ok(()),
            Some(bucket) => self.sweep_bucket(bucket, decided, blobs),
            None => self.backend.delete_blobs(blobs, Deadline { from: 0, until: i64::MAX }).map(drop),
        }
    }

    /// Deletes what unfinished runs and repairs have left. Only for an exclusive writer.
    pub fn clear_leftovers(&self) -> Result<()> {
        self.backend.clear_leftovers(&*self.turn)
    }

    fn sweep_bucket(&self, bucket: &Bucket, decided: &Committed, mut blobs: &[Digest]) -> Result<()> {
        let mut id = 0;
        let mut round = ROUND;
        let mut until = 0;
        let mut in_doubt = false;
        let mut failure: Option<Error> = None;
        while !blobs.is_empty() && failure.is_none() {
            let now = self.turn.store_time()?;
            let deadline = Deadline { from: now, until: now + round };
            until = until.max(deadline.until + MARGIN);
            // A writer may have waited out the last round, and must notice this one.
            id = rand::random();
            self.announce(decided, Sweep { id, until: Some(until) })?;
            let deleted = self.backend.delete_blobs(blobs, deadline)?;
            in_doubt |= deleted.in_doubt;
            blobs = &blobs[deleted.count..];
            let Some(refusal) = deleted.refusal else { continue };
            round = if deleted.count == 0 { round * 2 } else { round };
            let has_run_out = self.turn.store_time()? >= deadline.until;
            failure = (!has_run_out || round > LONGEST_ROUND).then_some(refusal);
        }
        if !in_doubt {
            self.announce(decided, Sweep { id, until: None })?;
        }
        bucket.forget_sizes();
        failure.map_or(Ok(()), Err)
    }

    /// Commits `sweep`, if nothing but this writer's own sweeps was committed after `decided`.
    fn announce(&self, decided: &Committed, sweep: Sweep) -> Result<()> {
        loop {
            let version = self.backend.version(INDEX)?;
            let mut bytes = self.index_bytes()?;
            let mut now = Committed::parse_without_artifacts(&bytes)?;
            if now.position() != decided.position() {
                return Err(lost_lock(&self.to_string()));
            }
            // It is there already if the answer to the last attempt was lost.
            if now.sweep == Some(sweep) {
                break;
            }
            self.check_no_sweep_since_opening(&now)?;
            now.sweep = Some(sweep);
            bytes.truncate(committed::content(&bytes).len());
            now.write_end(&mut bytes)?;
            if self.backend.commit(&bytes, version.as_ref())? {
                break;
            }
        }
        *self.last_sweep.get() = Some(sweep.id);
        Ok(())
    }
}
