//! What is known of one host: whether it is alive, and how hard it may be asked.

use std::time::Duration;

use tokio::time::Instant;

use super::Request;
use super::auth::Auth;
use super::gate::{Gate, Permit};
use super::limit::RateLimit;
use crate::net::failure::Fault;
use crate::util::sync::Shared;

/// One origin's sign-in, rate limits and health, shared by all requests to it.
pub struct Host {
    pub name: String,
    /// One for files and one for the registry API, since a host may protect the two differently.
    auth: [Auth; 2],
    /// One for manifest GETs, one for manifest HEADs and one for the rest, since registries limit them
    /// separately.
    limits: [RateLimit; 3],
    /// One request at a time until the host has answered, so that a dead one is asked only once.
    gate: Gate,
    /// The most requests that may be open to the host at once.
    max_open: usize,
    health: Shared<Health>,
}

#[derive(Default)]
struct Health {
    answered: bool,
    /// Failures before its first answer.
    silences: u32,
    delivered_at: Option<Instant>,
    paused_until: Option<Instant>,
    /// Why the host was given up on, if it was.
    dead: Option<Fault>,
}

impl Host {
    pub fn new(name: String, max_open: usize) -> Self {
        Self {
            name,
            auth: Default::default(),
            limits: Default::default(),
            gate: Gate::new(1),
            max_open,
            health: Shared::default(),
        }
    }

    pub fn auth(&self, of_registry: bool) -> &Auth {
        &self.auth[usize::from(of_registry)]
    }

    pub fn limit(&self, request: &Request) -> &RateLimit {
        let [get, head, other] = &self.limits;
        match (request.of_manifest, request.method == http::Method::GET) {
            (true, true) => get,
            (true, false) => head,
            _ => other,
        }
    }

    pub fn has_answered(&self) -> bool {
        self.health.get().answered
    }

    pub async fn enter(&self, priority: u64) -> Permit {
        self.gate.enter(priority).await
    }

    /// Waits out a pause, and fails if the host has been given up on.
    pub async fn ready(&self) -> Result<(), Fault> {
        loop {
            let pause = {
                let health = self.health.get();
                health.dead.clone().map_or(Ok(health.paused_until), Err)?
            };
            match pause.filter(|until| *until > Instant::now()) {
                Some(until) => tokio::time::sleep_until(until).await,
                None => return Ok(()),
            }
        }
    }

    /// Records that a status line came. The first one opens the gate fully.
    pub fn answered(&self) {
        if !std::mem::replace(&mut self.health.get().answered, true) {
            self.gate.resize(|_| self.max_open);
        }
    }

    /// Records that a complete answer came, even a 404, and widens the gate by one.
    pub fn delivered(&self) {
        self.health.get().delivered_at = Some(Instant::now());
        self.gate.resize(|open| self.max_open.min(open + 1));
    }

    pub fn delivered_since(&self, start: Instant) -> bool {
        self.health.get().delivered_at.is_some_and(|at| at > start)
    }

    /// Counts a failure of a host that has never answered, and returns the total. Returns 0 for a host that
    /// has answered. `weight` is the failure's cost in half tries; see `retry`.
    pub fn silence(&self, weight: u32) -> u32 {
        let mut health = self.health.get();
        if health.answered {
            return 0;
        }
        health.silences += weight;
        health.silences
    }

    pub fn pause(&self, wait: Duration) {
        let mut health = self.health.get();
        health.paused_until = health.paused_until.max(Some(Instant::now() + wait));
    }

    pub fn slow_down(&self) {
        self.gate.resize(|open| open / 2);
    }

    pub fn is_given_up(&self) -> bool {
        self.health.get().dead.is_some() || self.limits.iter().any(RateLimit::is_used_up)
    }

    /// Gives up on the host for this run. Returns `true` the first time.
    pub fn give_up(&self, why: &Fault) -> bool {
        let mut health = self.health.get();
        let first = health.dead.is_none();
        health.dead.get_or_insert_with(|| Fault { lasting: true, ..why.clone() });
        first
    }
}
