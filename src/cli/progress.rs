//! The console's progress display: bars on a terminal, and otherwise a line at intervals.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::util::progress::Meter;
use crate::util::sync::Shared;
use crate::util::wording::{count, duration, size};

/// How often a progress line is printed when there are no bars.
pub const LINE_EVERY: Duration = Duration::from_secs(10);

/// Adds a progress bar, which disappears when the meter is dropped.
pub fn bar(bars: &MultiProgress, label: &str, size: Option<u64>) -> impl Meter + use<> {
    let style =
        ProgressStyle::with_template("{wide_msg} {bar:24} {bytes:>11}/{total_bytes:<11} {bytes_per_sec:>13}");
    let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let bar = Bar(bars.add(bar.with_message(label.to_owned())), bars.clone());
    bar.reset(0, size);
    bar
}

struct Bar(ProgressBar, MultiProgress);

impl Meter for Bar {
    fn advance(&self, bytes: u64) {
        self.0.inc(bytes);
    }

    fn reset(&self, done: u64, size: Option<u64>) {
        if let Some(size) = size {
            self.0.set_length(size);
        }
        self.0.set_position(done);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
        self.1.remove(&self.0);
    }
}

/// The counts behind the progress lines: the bytes moved, and the transfers under way.
pub struct Tally {
    pub start: Instant,
    pub uses_network: AtomicBool,
    /// The bytes moved over the network.
    pub moved: AtomicU64,
    /// How many transfers have started, which numbers the next one.
    opened: AtomicU64,
    /// The transfers under way, in the order in which they started.
    open: Shared<BTreeMap<u64, Transfer>>,
}

struct Transfer {
    label: String,
    done: u64,
    size: Option<u64>,
}

impl Tally {
    pub fn new() -> Self {
        Self {
            start: Instant::now(),
            uses_network: AtomicBool::new(false),
            moved: AtomicU64::new(0),
            opened: AtomicU64::new(0),
            open: Shared::default(),
        }
    }

    /// Starts a transfer, which is counted until the meter is dropped.
    pub fn transfer(self: &Arc<Self>, label: &str, size: Option<u64>) -> impl Meter + use<> {
        let number = self.opened.fetch_add(1, Relaxed);
        self.open.get().insert(number, Transfer { label: label.into(), done: 0, size });
        TallyMeter(self.clone(), number)
    }

    /// The next progress line, or `None` if there is nothing to say. `moved_before` holds the bytes moved as
    /// of the last line, and is updated.
    pub fn line(&self, moved_before: &mut u64) -> Option<String> {
        let moved = self.moved.load(Relaxed);
        let rate = (moved - std::mem::replace(moved_before, moved)) / LINE_EVERY.as_secs();
        let network =
            self.uses_network.load(Relaxed).then(|| format!("{} moved, now {}/s", size(moved), size(rate)));
        let open = self.open.get();
        let oldest = open.values().next().map(|Transfer { label, done, size: whole }| {
            let whole = whole.map(|whole| format!(" of {}", size(whole))).unwrap_or_default();
            let more = if open.len() > 1 {
                format!(", and {}", count(open.len() - 1, "more transfer"))
            } else {
                String::new()
            };
            format!("{label} at {}{whole}{more}", size(*done))
        });
        let parts = Vec::from_iter(network.into_iter().chain(oldest));
        (!parts.is_empty()).then(|| format!("after {}: {}", duration(self.start.elapsed()), parts.join("; ")))
    }
}

/// The meter of one transfer in a [`Tally`], with that transfer's number.
struct TallyMeter(Arc<Tally>, u64);

impl Meter for TallyMeter {
    fn advance(&self, bytes: u64) {
        self.0.open.get().entry(self.1).and_modify(|transfer| transfer.done += bytes);
    }

    fn reset(&self, done: u64, size: Option<u64>) {
        if let Some(transfer) = self.0.open.get().get_mut(&self.1) {
            transfer.done = done;
            transfer.size = size.or(transfer.size);
        }
    }
}

impl Drop for TallyMeter {
    fn drop(&mut self) {
        self.0.open.get().remove(&self.1);
    }
}
