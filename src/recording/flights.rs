//! Shares one download among all clients that ask for it at the same time. The download goes on if they
//! leave.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::Hash;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};
use tokio_util::task::TaskTracker;

use crate::net::failure::Failure;

/// A piece of work whose result several callers may await.
pub type Flight<T> = Shared<LocalBoxFuture<'static, Result<T, Failure>>>;

/// The shared pieces of work, by key.
pub struct Flights<K, T>(Rc<RefCell<HashMap<K, Flight<T>>>>);

impl<K, T> Default for Flights<K, T> {
    fn default() -> Self {
        Self(Rc::default())
    }
}

impl<K: Clone + Eq + Hash + 'static, T: Clone + 'static> Flights<K, T> {
    /// Starts `work`, or returns the work that is already running under `key`.
    pub fn join(
        &self,
        tasks: &TaskTracker,
        key: K,
        work: impl Future<Output = Result<T, Failure>> + 'static,
    ) -> Flight<T> {
        self.start(tasks, key, false, work)
    }

    /// Like [`Flights::join`], but what has succeeded is not done again.
    pub fn once(
        &self,
        tasks: &TaskTracker,
        key: K,
        work: impl Future<Output = Result<T, Failure>> + 'static,
    ) -> Flight<T> {
        self.start(tasks, key, true, work)
    }

    /// With `keep`, a successful result stays under its key for later callers. A failure never does, so the
    /// next caller tries again.
    fn start(
        &self,
        tasks: &TaskTracker,
        key: K,
        keep: bool,
        work: impl Future<Output = Result<T, Failure>> + 'static,
    ) -> Flight<T> {
        let all = self.0.clone();
        let begin = |key: &K| {
            let key = key.clone();
            let flight = Box::pin(work).inspect(move |result| {
                if result.is_err() || !keep {
                    all.borrow_mut().remove(&key);
                }
            });
            let flight = flight.boxed_local().shared();
            // The task's own copy drives the work to its end, even if every caller stops waiting.
            tasks.spawn_local(flight.clone());
            flight
        };
        self.0.borrow_mut().entry(key).or_insert_with_key(begin).clone()
    }
}
