//! The blobs that are being fetched now, so that a server can pass their bytes on as they arrive.

use std::sync::Arc;

use tokio::sync::watch;

use super::{Client, Request};
use crate::store::{Arriving, Follower};

/// One blob in transit: its sources, and a handle to read its bytes as they are written.
struct Arrival {
    sources: Vec<Request>,
    follower: Follower,
}

/// The list of blobs in transit, which tasks can watch for changes.
#[derive(Default)]
pub struct Arrivals(watch::Sender<Vec<Arc<Arrival>>>);

/// Takes its blob out of the arrivals when it is dropped.
pub struct Announced<'a>(&'a Arrivals, Arc<Arrival>);

impl Arrivals {
    pub fn announce(&self, sources: Vec<Request>, follower: Follower) -> Announced<'_> {
        let arrival = Arc::new(Arrival { sources, follower });
        self.0.send_modify(|all| all.push(arrival.clone()));
        Announced(self, arrival)
    }
}

impl Drop for Announced<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|all| all.retain(|other| !Arc::ptr_eq(other, &self.1)));
    }
}

impl Client {
    /// Waits until a fetch with a `wanted` source has its first bytes. It waits for ever if no such fetch
    /// starts.
    pub async fn arriving(&self, wanted: impl Fn(&Request) -> bool) -> Arriving {
        let mut all = self.0.arrivals.0.subscribe();
        loop {
            let is_it = |arrival: &&Arc<Arrival>| arrival.sources.iter().any(&wanted);
            let follower = all.borrow_and_update().iter().find(is_it).map(|arrival| arrival.follower.clone());
            if let Some(follower) = follower
                && let Some(arriving) = follower.begun().await
            {
                return arriving;
            }
            // The sender lives as long as the client.
            let _ = all.changed().await;
        }
    }
}
