//! A fair lock for password checks: one runs at a time, and the clients' addresses take turns.

use std::net::IpAddr;
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

/// A prime, so that the addresses of one network are spread evenly.
const LANES: usize = 1021;

/// A lock with a queue, or lane, for each group of addresses. Only the first in each lane competes for the
/// lock, so many requests from one address delay another address by one turn at most.
pub struct Turns {
    lanes: Vec<Arc<Mutex<()>>>,
    work: Arc<Mutex<()>>,
}

impl Default for Turns {
    fn default() -> Self {
        Self { lanes: Vec::from_iter((0..LANES).map(|_| Arc::default())), work: Arc::default() }
    }
}

impl Turns {
    /// Waits for `peer`'s turn, which lasts until the result is dropped.
    pub async fn take(&self, peer: IpAddr) -> [OwnedMutexGuard<()>; 2] {
        let number = match peer {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits(),
        };
        let lane = self.lanes[(number % LANES as u128) as usize].clone().lock_owned().await;
        [self.work.clone().lock_owned().await, lane]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn another_address_does_not_wait_behind_a_crowd() {
        let turns = Turns::default();
        let order = std::cell::RefCell::new(Vec::new());
        let work = async |host: u8| {
            let _turn = turns.take([10, 0, 0, host].into()).await;
            tokio::task::yield_now().await;
            order.borrow_mut().push(host);
        };
        futures_util::future::join_all([1, 1, 1, 1, 2].map(work)).await;
        assert_eq!(order.into_inner(), [1, 2, 1, 1, 1]);
    }
}
