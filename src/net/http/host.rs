//! What is known of one host: whether it is alive, and how hard it may be asked.

use std::time::Duration;

use tokio::time::Instant;

use super::Request;
use super::auth::Auth;
use super::gate::{Gate, Permit};
use super::limit::Limit;
use crate::net::failure::Fault;
use crate::util::sync::Shared;

pub struct Host {
    pub name: String,
    /// For files, and for a registry: one host may guard the two in different ways.
    auth: [Auth; 2],
    /// For a manifest's GET, for its HEAD, and for all else: registries limit them apart.
    limits: [Limit; 3],
    /// One request at a time until the host has answered, so that a dead one is asked only once.
    gate: Gate,
    most: usize,
    health: Shared<Health>,
}

#[derive(Default)]
struct Health {
    answered: bool,
    /// Failures before its first answer.
    silences: u32,
    delivered_at: Option<Instant>,
    paused_until: Option<Instant>,
    dead: Option<Fault>,
}

impl Host {
    pub fn new(name: String, most: usize) -> Self {
        Self {
            name,
            auth: Default::default(),
            limits: Default::default(),
            gate: Gate::new(1),
            most,
            health: Shared::default(),
        }
    }

    pub fn auth(&self, of_registry: bool) -> &Auth {
        &self.auth[usize::from(of_registry)]
    }

    pub fn limit(&self, request: &Request) -> &Limit {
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

    /// A status line came.
    pub fn answered(&self) {
        if !std::mem::replace(&mut self.health.get().answered, true) {
            self.gate.resize(|_| self.most);
        }
    }

    /// A whole answer came, be it only a 404.
    pub fn delivered(&self) {
        self.health.get().delivered_at = Some(Instant::now());
        self.gate.resize(|open| self.most.min(open + 1));
    }

    pub fn delivered_since(&self, start: Instant) -> bool {
        self.health.get().delivered_at.is_some_and(|at| at > start)
    }

    /// Counts a failure of a host that has never answered, and gives the count.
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
        self.health.get().dead.is_some() || self.limits.iter().any(Limit::is_used_up)
    }

    /// Gives up on the host for this run. `true` the first time.
    pub fn give_up(&self, why: &Fault) -> bool {
        let mut health = self.health.get();
        let first = health.dead.is_none();
        health.dead.get_or_insert_with(|| Fault { lasting: true, ..why.clone() });
        first
    }
}
