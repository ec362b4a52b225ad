//! What is known of one host: whether it is alive, and how hard it may be asked.

use std::time::Duration;

use tokio::time::Instant;

use super::auth::Auth;
use super::gate::{Gate, Permit};
use crate::net::failure::{Cause, Fault};
use crate::util::sync::Shared;

pub struct Host {
    pub name: String,
    pub auth: Auth,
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
        Self { name, auth: Auth::default(), gate: Gate::new(1), most, health: Shared::default() }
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

    /// Gives up on the host for this run. `true` the first time.
    pub fn give_up(&self, why: &Fault) -> bool {
        let mut health = self.health.get();
        let first = health.dead.is_none();
        health.dead.get_or_insert_with(|| Fault { cause: Cause::Dead, ..why.clone() });
        first
    }
}
