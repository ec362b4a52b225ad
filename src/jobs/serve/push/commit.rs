//! Decides whether a push is committed by rewriting `index.json`, or by appending to the store's journal.
//!
//! Rewriting the index takes longer the more it holds. So a push that comes soon after the last rewrite only
//! goes into the journal. The journal is *folded* into the index after a pause, so that rewrites take a small
//! share of the time.

use std::sync::Arc;
use std::time::Instant;

use crate::jobs::serve::snapshot::Live;
use crate::store::history::{PUSH, Request};
use crate::store::{Cause, Index, Writer};
use crate::util::error::Result;

/// The pause after a rewrite, in multiples of the time that it took.
const PAUSE: u32 = 10;
/// An index with fewer artifacts is rewritten about as quickly as the journal is appended to.
const SMALL: usize = 100;

/// Commits the pushes of one server, one at a time.
#[derive(Default)]
pub struct Committer {
    next_rewrite: Option<Instant>,
    /// Set while the journal holds pushes that are not in the index yet.
    unfolded: Option<Arc<Writer>>,
}

impl Committer {
    /// Makes `change` durable, and visible in `live`.
    ///
    /// `names` are the only names whose records the change reads or writes. Without them the journal cannot
    /// be used, and the index is rewritten. `request` is what the history says of the change's user.
    pub fn commit<T>(
        &mut self,
        (writer, live): (&Arc<Writer>, &Live),
        names: Option<&[String]>,
        request: Option<Request>,
        mut change: impl FnMut(&mut Index) -> Result<T>,
    ) -> Result<T> {
        let is_burst = self.unfolded.is_some() || !self.is_due();
        if let Some(names) = names.filter(|_| is_burst && live.get().artifacts.len() >= SMALL) {
            let mut result = None;
            let change = |index: &mut Index| change(index).map(|value| result = Some(value));
            let amended = live.amend(|snapshot| writer.amend(snapshot, names, request.clone(), change))?;
            if let Some(result) = result.filter(|_| amended) {
                self.unfolded = Some(writer.clone());
                return Ok(result);
            }
        }
        let cause = Cause { requests: Vec::from_iter(request), ..Cause::command(PUSH) };
        self.rewrite(live, || writer.edit(&cause, change))
    }

    fn is_due(&self) -> bool {
        self.next_rewrite.is_none_or(|next| next <= Instant::now())
    }

    /// Folds the journal into the index, if the pause is over or the server is `stopping`.
    pub fn fold(&mut self, live: &Live, stopping: bool) -> Result<()> {
        let writer = self.unfolded.clone().filter(|_| stopping || self.is_due());
        writer.map_or(Ok(()), |writer| self.rewrite(live, || writer.fold()))
    }

    /// Rewrites the index with `write`, and starts the next pause.
    fn rewrite<T>(&mut self, live: &Live, write: impl FnOnce() -> Result<T>) -> Result<T> {
        let start = Instant::now();
        let result = write()?;
        self.unfolded = None;
        live.refresh()?;
        self.next_rewrite = Some(Instant::now() + start.elapsed() * PAUSE);
        Ok(result)
    }
}
