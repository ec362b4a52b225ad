//! Limits on how many requests are open, and on how fast bytes come.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::util::sync::Shared;

/// A semaphore whose size can change, and that lets the highest priority in first.
pub struct Gate(Arc<Shared<Queue>>);

struct Queue {
    capacity: usize,
    /// How many permits are held.
    inside: usize,
    /// Numbers the waiters, so that those of equal priority enter in order.
    arrivals: u64,
    waiting: BTreeMap<(Reverse<u64>, u64), oneshot::Sender<Permit>>,
}

/// A place inside a [`Gate`], which is given back on drop.
pub struct Permit(Option<Gate>);

impl Gate {
    pub fn new(capacity: usize) -> Self {
        Self(Arc::new(Shared::new(Queue { capacity, inside: 0, arrivals: 0, waiting: BTreeMap::new() })))
    }

    pub async fn enter(&self, priority: u64) -> Permit {
        let (sender, receiver) = oneshot::channel();
        self.change(|queue| {
            queue.arrivals += 1;
            queue.waiting.insert((Reverse(priority), queue.arrivals), sender);
        });
        receiver.await.unwrap_or(Permit(None))
    }

    pub fn resize(&self, capacity: impl FnOnce(usize) -> usize) {
        self.change(|queue| queue.capacity = capacity(queue.capacity).max(1));
    }

    /// Changes the queue, and then lets in as many waiters as there is room for.
    fn change(&self, change: impl FnOnce(&mut Queue)) {
        let mut queue = self.0.get();
        change(&mut queue);
        while queue.inside < queue.capacity
            && let Some((_, waiter)) = queue.waiting.pop_first()
        {
            match waiter.send(Permit(Some(Self(self.0.clone())))) {
                Ok(()) => queue.inside += 1,
                // The waiter has gone, and this permit was never counted.
                Err(mut unused) => drop(unused.0.take()),
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(gate) = self.0.take() {
            gate.change(|queue| queue.inside -= 1);
        }
    }
}

/// Delays transfers so that together they keep to a rate, in bytes a second.
pub struct Throttle {
    rate: u64,
    free_at: Shared<Instant>,
}

impl Throttle {
    pub fn new(rate: u64) -> Self {
        Self { rate, free_at: Shared::new(Instant::now()) }
    }

    pub async fn pass(&self, bytes: usize) {
        let until = {
            let mut free_at = self.free_at.get();
            // A little credit makes up for timers that fire late.
            let earliest = Instant::now().checked_sub(Duration::from_millis(20)).unwrap_or(*free_at);
            *free_at = earliest.max(*free_at) + Duration::from_secs_f64(bytes as f64 / self.rate as f64);
            *free_at
        };
        tokio::time::sleep_until(until).await;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn the_highest_priority_enters_first_and_a_waiter_may_leave() {
        let gate = Gate::new(1);
        let first = gate.enter(0).now_or_never().unwrap();
        let [mut low, mut high, mut gone] = [1, 5, 9].map(|priority| Box::pin(gate.enter(priority)));
        for waiter in [&mut low, &mut high, &mut gone] {
            assert!(waiter.now_or_never().is_none());
        }
        drop((gone, first));
        assert!((&mut low).now_or_never().is_none());
        drop(high.now_or_never().unwrap());
        assert!(low.now_or_never().is_some());
    }
}
