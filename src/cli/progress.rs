//! Shows transfers: as bars on a terminal, and else as a line now and then.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::util::progress::Meter;
use crate::util::sync::Shared;
use crate::util::wording::{count, duration, size};

pub const LINE_EVERY: Duration = Duration::from_secs(10);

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

/// What a command has done so far.
pub struct Tally {
    pub start: Instant,
    pub uses_network: AtomicBool,
    /// Bytes over the network.
    pub moved: AtomicU64,
    opened: AtomicU64,
    /// In the order of their start.
    open: Shared<BTreeMap<u64, Transfer>>,
}

struct Transfer {
    label: String,
    done: u64,
    size: Option<u64>,
}

impl Tally {
    pub fn new() -> Self {
        let (uses_network, moved, opened, open) = Default::default();
        Self { start: Instant::now(), uses_network, moved, opened, open }
    }

    pub fn transfer(self: &Arc<Self>, label: &str, size: Option<u64>) -> impl Meter + use<> {
        let number = self.opened.fetch_add(1, Relaxed);
        self.open.get().insert(number, Transfer { label: label.into(), done: 0, size });
        Counted(self.clone(), number)
    }

    /// `moved_before` is as of the last line, and is brought up to date. `None`: there is nothing to tell.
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

struct Counted(Arc<Tally>, u64);

impl Meter for Counted {
    fn advance(&self, bytes: u64) {
        self.0.open.get().entry(self.1).and_modify(|transfer| transfer.done += bytes);
    }

    fn reset(&self, done: u64, size: Option<u64>) {
        self.0
            .open
            .get()
            .entry(self.1)
            .and_modify(|transfer| (transfer.done, transfer.size) = (done, size.or(transfer.size)));
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.open.get().remove(&self.1);
    }
}
