//! Keeps to a host's rate limit, which is known only from its 429s.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::gate::{Gate, Permit};
use crate::model::url::HttpUrl;
use crate::net::failure::Fault;
use crate::util::sync::Shared;

/// The least and the most time between two requests, once they are paced.
const SHORTEST: Duration = Duration::from_millis(20);
const LONGEST: Duration = Duration::from_secs(2);

/// After this many refusals of one URL while others are answered, that URL is given up on.
const MAX_STRIKES: u32 = 8;

/// Spaces out one sort of request to one host. The interval grows with each 429 and shrinks with each
/// answer.
pub struct RateLimit {
    /// The queue for the next turn.
    gate: Gate,
    pace: Shared<Pace>,
}

#[derive(Default)]
struct Pace {
    /// The time between two requests. It is zero while requests are not paced.
    interval: Duration,
    last_sent: Option<Instant>,
    last_refused: Option<Instant>,
    /// Answers since the last refusal.
    answers: u32,
    /// When the refusals since the last answer began, and their number.
    refusals: Option<(Instant, u32)>,
    /// Why these requests were given up on, if they were.
    used_up: Option<Fault>,
    all_answers: u64,
    /// For each refused URL: how often it was refused while other URLs were answered, and the value of
    /// `all_answers` at its last refusal.
    strikes: HashMap<HttpUrl, (u32, u64)>,
}

impl Default for RateLimit {
    fn default() -> Self {
        Self { gate: Gate::new(1), pace: Shared::default() }
    }
}

impl RateLimit {
    pub fn is_paced(&self) -> bool {
        let pace = self.pace.get();
        !pace.interval.is_zero() || pace.used_up.is_some()
    }

    /// Waits for a turn, which lasts until [`RateLimit::send`]. Returns `None` at once if requests are not
    /// paced.
    pub async fn wait(&self, url: &HttpUrl, priority: u64) -> Result<Option<Permit>, Fault> {
        if !self.is_paced() {
            return Ok(None);
        }
        // A URL that is always refused must not take every turn.
        let priority = if self.pace.get().strikes.contains_key(url) { 0 } else { priority };
        let turn = self.gate.enter(priority).await;
        loop {
            let due = {
                let pace = self.pace.get();
                pace.used_up.clone().map_or(Ok(pace.last_sent.map(|sent| sent + pace.interval)), Err)?
            };
            match due.filter(|due| *due > Instant::now()) {
                Some(due) => tokio::time::sleep_until(due).await,
                None => return Ok(Some(turn)),
            }
        }
    }

    /// Ends the turn, and records and returns the time of sending.
    pub fn send(&self, _turn: Option<Permit>) -> Instant {
        *self.pace.get().last_sent.insert(Instant::now())
    }

    /// Speeds up, slowly at first, so that a steady limit is seldom met and a passing one is soon forgotten.
    pub fn answered(&self, url: &HttpUrl) {
        let mut pace = self.pace.get();
        pace.all_answers += 1;
        pace.strikes.remove(url);
        pace.answers = pace.answers.saturating_add(1);
        pace.refusals = None;
        let shorter = pace.interval.mul_f64(1.0 - (0.02 * f64::from(pace.answers)).min(0.5));
        pace.interval = if shorter < SHORTEST / 4 { Duration::ZERO } else { shorter };
    }

    /// Slows down after a 429, but only once for requests that were open together. Returns for how long,
    /// and how many times, the host has done nothing but refuse.
    pub fn refused(&self, sent: Instant) -> (Duration, u32) {
        let mut pace = self.pace.get();
        let now = Instant::now();
        let (since, mut count) = pace.refusals.unwrap_or((now, 0));
        if pace.last_refused.is_none_or(|last| sent >= last) {
            pace.interval = pace.interval.mul_f64(1.5).clamp(SHORTEST, LONGEST);
            pace.last_refused = Some(now);
            pace.answers = 0;
            count += 1;
            tracing::debug!("429: now one request each {:.2?}", pace.interval);
        }
        pace.refusals = Some((since, count));
        (now - since, count)
    }

    /// Counts a refusal of one URL. Returns `true` once it is clear that the host refuses this URL and
    /// answers others.
    pub fn singles_out(&self, url: &HttpUrl) -> bool {
        let mut pace = self.pace.get();
        let answers = pace.all_answers;
        let (strikes, before) = pace.strikes.entry(url.clone()).or_insert((0, answers));
        *strikes += u32::from(std::mem::replace(before, answers) < answers);
        *strikes >= MAX_STRIKES
    }

    pub fn is_used_up(&self) -> bool {
        self.pace.get().used_up.is_some()
    }

    /// Fails all further requests of this run. Returns `true` the first time.
    pub fn use_up(&self, why: &Fault) -> bool {
        self.pace.get().used_up.replace(why.clone()).is_none()
    }
}
