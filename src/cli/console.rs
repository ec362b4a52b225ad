//! All output of a command: its result on stdout, as text or JSON, and progress, warnings and errors on
//! stderr.
//!
//! Jobs see the [`Console`] only as a [`Reporter`].

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressDrawTarget};
use serde::Serialize;

use super::progress::{self, Tally};
use crate::store::Store;
use crate::util::error::{Error, Result};
use crate::util::harmless::{printable, printable_json, redact};
use crate::util::progress::{Meter, Reporter, Silent};
use crate::util::sync::Shared;

/// Smaller transfers are over before they could be shown.
const SHOWN_FROM: u64 = 256 << 10;

/// A handle to the command's output. Clones share their state.
#[derive(Clone)]
pub struct Console(Arc<ConsoleState>);

struct ConsoleState {
    json: bool,
    quiet: bool,
    /// The progress bars. Set only if stderr is a terminal, outside CI.
    bars: Option<MultiProgress>,
    /// The warnings so far, for the JSON document.
    warnings: Shared<Vec<String>>,
    /// Whether anything has been written to stdout.
    printed: AtomicBool,
    tally: Arc<Tally>,
    /// The store that the command was given, which is checked for an outage before a result is printed.
    store: Store,
}

impl Console {
    pub fn new(json: bool, quiet: bool, store: Store) -> Self {
        let terminal = std::io::stderr().is_terminal() && std::env::var_os("CI").is_none();
        let bars = terminal.then(|| MultiProgress::with_draw_target(ProgressDrawTarget::stderr()));
        Self(Arc::new(ConsoleState {
            json,
            quiet,
            bars,
            warnings: Shared::default(),
            printed: AtomicBool::new(false),
            tally: Arc::new(Tally::new()),
            store,
        }))
    }

    pub fn json(&self) -> bool {
        self.0.json
    }

    /// The reporter for an HTTP client. From now on, progress lines include the network traffic.
    pub fn network_reporter(&self) -> Arc<dyn Reporter> {
        self.0.tally.uses_network.store(true, Ordering::Relaxed);
        self.reporter()
    }

    pub fn reporter(&self) -> Arc<dyn Reporter> {
        Arc::new(self.clone())
    }

    /// How long the command has run.
    pub fn elapsed(&self) -> Duration {
        self.0.tally.start.elapsed()
    }

    /// Runs `work`. If there are no progress bars, prints a progress line at intervals meanwhile.
    pub fn watching<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.0.quiet || self.0.bars.is_some() {
            return work();
        }
        // Nothing is ever sent. Dropping `running` when the work ends wakes the thread and stops it.
        let (running, ended) = mpsc::channel::<()>();
        let watch = move || {
            let mut moved = 0;
            while ended.recv_timeout(progress::LINE_EVERY) == Err(mpsc::RecvTimeoutError::Timeout) {
                self.0.tally.line(&mut moved).inspect(|line| self.say(line));
            }
        };
        std::thread::scope(|scope| {
            let _running = running;
            // If the thread cannot start, the work goes on without progress lines.
            let _ = std::thread::Builder::new().spawn_scoped(scope, watch);
            work()
        })
    }

    /// Prints a command's one result: `text()` for people, or with `--json` the object `document`,
    /// which gains `ok` and, unless it has its own, the `warnings` so far. Returns `ok`.
    pub fn result(&self, ok: bool, document: &impl Serialize, text: impl FnOnce() -> String) -> Result<bool> {
        if !self.0.json {
            return self.print(&printable(&text())).map(|()| ok);
        }
        self.print(&self.document(ok, document)?).map(|()| ok)
    }

    fn document(&self, ok: bool, document: &impl Serialize) -> Result<String> {
        let unwritable = |cause: serde_json::Error| Error::failed(format!("cannot write JSON: {cause}"));
        let mut object = serde_json::Map::from_iter([("ok".to_owned(), ok.into())]);
        if let serde_json::Value::Object(fields) = serde_json::to_value(document).map_err(unwritable)? {
            object.extend(fields);
        }
        object.entry("warnings").or_insert_with(|| self.0.warnings.get().clone().into());
        Ok(printable_json(&serde_json::to_string_pretty(&object).map_err(unwritable)?).into())
    }

    /// Fails if the store's bucket has had an outage, since the command's result may then be wrong.
    pub fn unless_store_failed(&self) -> Result<()> {
        self.0.store.outage().map_or(Ok(()), Err)
    }

    /// Writes `text` to stdout unchanged, ending it with a newline. A closed pipe is not an error.
    pub fn print(&self, text: &str) -> Result<()> {
        self.unless_store_failed().and_then(|()| self.write(text))
    }

    fn write(&self, text: &str) -> Result<()> {
        self.0.printed.store(true, Ordering::Relaxed);
        let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        let mut stdout = std::io::stdout().lock();
        match write!(stdout, "{text}{end}").and_then(|()| stdout.flush()) {
            Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
                Err(Error::failed(format!("cannot write to standard output: {cause}")))
            }
            _ => Ok(()),
        }
    }

    /// Shows an error and its hint on stderr.
    pub fn error(&self, error: &Error) {
        self.labelled("error", 31, &error.to_string());
        if let Some(hint) = &error.hint {
            self.labelled("hint", 36, hint);
        }
    }

    /// Reports the error that ended a command. With `--json`, stdout still gets its one document.
    pub fn fail(&self, error: &Error) {
        self.error(error);
        self.fail_in_json(error);
    }

    /// With `--json`, prints the error as the command's document, unless one was printed already.
    pub fn fail_in_json(&self, error: &Error) {
        if self.0.json && !self.0.printed.load(Ordering::Relaxed) {
            let _ =
                self.document(false, &serde_json::json!({"error": error})).and_then(|text| self.write(&text));
        }
    }

    fn labelled(&self, label: &str, colour: u8, message: &str) {
        if self.0.bars.is_some() && std::env::var_os("NO_COLOR").is_none() {
            self.line(&format!("\x1b[1;{colour}m{label}:\x1b[0m {}", printable(&redact(message))));
        } else {
            self.say(&format!("{label}: {message}"));
        }
    }

    /// Writes a line to stderr, with secrets redacted and control characters made harmless.
    pub fn say(&self, message: &str) {
        self.line(&printable(&redact(message)));
    }

    fn line(&self, line: &str) {
        let write = || drop(std::io::stderr().write_all(format!("{line}\n").as_bytes()));
        match &self.0.bars {
            Some(bars) => bars.suspend(write),
            None => write(),
        }
    }
}

impl Reporter for Console {
    fn warn(&self, message: &str) {
        let mut warnings = self.0.warnings.get();
        let message = &*redact(message);
        // Skip a repeated warning: several architectures often meet the same problem in a row.
        if !warnings.iter().rev().take(100).any(|said| said == message) {
            warnings.push(message.to_owned());
            self.labelled("warning", 33, message);
        }
    }

    fn note(&self, message: &str) {
        if !self.0.quiet {
            self.say(message);
        }
    }

    fn moved(&self, bytes: u64) {
        self.0.tally.moved.fetch_add(bytes, Ordering::Relaxed);
    }

    fn transfer(&self, label: &str, size: Option<u64>) -> Box<dyn Meter> {
        match &self.0.bars {
            _ if self.0.quiet || size.is_some_and(|size| size < SHOWN_FROM) => Box::new(Silent),
            Some(bars) => Box::new(progress::bar(bars, &printable(label), size)),
            None => Box::new(self.0.tally.transfer(label, size)),
        }
    }
}

/// Formats rows in aligned columns, under a header.
pub fn table<'a>(
    header: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = impl Into<Vec<String>>>,
) -> String {
    let header = Vec::from_iter(header.into_iter().map(str::to_owned));
    let rows = Vec::from_iter(std::iter::once(header).chain(rows.into_iter().map(Into::into)));
    let widths = Vec::from_iter(
        (0..rows[0].len()).map(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0)),
    );
    let mut text = String::new();
    for row in &rows {
        let cells: String =
            row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:0$}  ", width.min(200))).collect();
        text.push_str(cells.trim_end());
        text.push('\n');
    }
    text
}
