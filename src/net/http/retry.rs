//! When to ask again, and when to give up on a host.

use std::time::Duration;

use tokio::time::Instant;

use super::Client;
use super::host::Host;
use crate::net::failure::{Cause, Fault, is_retryable};

/// The tries that are left to one request.
pub struct Retry<'a> {
    client: &'a Client,
    start: Instant,
    /// The cost of the failures so far, in half tries; see [`cost`].
    spent: u32,
}

impl<'a> Retry<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self { client, start: Instant::now(), spent: 0 }
    }

    /// Waits before the next try, or gives `fault` back if there is to be none.
    pub async fn after(&mut self, fault: Fault) -> Result<(), Fault> {
        let Some(cost) = cost(fault.cause) else { return Err(fault) };
        self.spent += cost;
        if fault.lasting || self.spent > self.client.half_tries() || self.client.half_tries() == 0 {
            // This request is over. If it could not get through, and the host has completed no other answer
            // since it began, spare the other requests the same wait.
            let of_host = matches!(fault.cause, Cause::Unreachable | Cause::Proxy | Cause::Stalled);
            let host = fault.at.as_ref().filter(|_| of_host).map(|url| self.client.host(url));
            if let Some(host) = host.filter(|host| !host.delivered_since(self.start)) {
                self.client.give_up(&host, &fault);
            }
            return Err(fault);
        }
        if cost > 0 {
            let wait = backoff(self.spent / 2);
            tracing::debug!("trying again in {wait:.1?}: {fault}");
            tokio::time::sleep(wait).await;
        }
        Ok(())
    }
}

/// What a failed try costs, in half tries. Returns `None` if asking again would not help.
///
/// A stall costs double, since it has taken long already. A 429 is free, since the host's rate limit
/// decides when to stop.
fn cost(cause: Cause) -> Option<u32> {
    match cause {
        Cause::Stalled => Some(4),
        Cause::Status(429) => Some(0),
        Cause::Unreachable | Cause::Proxy | Cause::Broken => Some(2),
        Cause::Status(status) if is_retryable(status) => Some(2),
        _ => None,
    }
}

/// Doubles from a quarter of a second, with jitter so that jobs do not come back together.
fn backoff(tries: u32) -> Duration {
    Duration::from_millis(125 << tries.min(7)).mul_f64(0.5 + fastrand::f64())
}

impl Client {
    fn half_tries(&self) -> u32 {
        self.0.options.retries * 2
    }

    /// Counts a failure to reach a host that has never answered. All requests that wait for such a host
    /// share one set of retries.
    pub(super) fn count_silence(&self, host: &Host, fault: &Fault) {
        let (Cause::Unreachable | Cause::Proxy | Cause::Stalled, Some(cost)) =
            (fault.cause, cost(fault.cause))
        else {
            return;
        };
        // Allow one extra try, since the first may have been the probe for TLS.
        match host.silence(cost) {
            0 => {}
            spent if spent > self.half_tries() + 2 => self.give_up(host, fault),
            spent => host.pause(backoff(spent / 2)),
        }
    }

    pub(super) fn give_up(&self, host: &Host, why: &Fault) {
        if host.give_up(why) {
            self.0.reporter.warn(&format!("giving up on {} for this run: {why}", host.name));
        }
    }
}
