//! The server's log. Lines are written in batches by a thread of their own, so that a slow reader
//! of the log never holds up a request.

use std::fmt::{Arguments, Write as _};
use std::io::Write;
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, SystemTime};

use crate::util::error::Error;
use crate::util::harmless::{printable, redact};
use crate::util::sync::Shared;
use crate::util::wording::timestamp;

/// Lines beyond this much unwritten text are dropped, and counted.
const BACKLOG: usize = 4 << 20;
const BATCH: Duration = Duration::from_millis(10);

/// A handle to the server's log. Clones write to the same log.
#[derive(Clone)]
pub struct Log(Arc<LogState>);

struct LogState {
    /// The text not yet written, and how many lines were dropped because it was too long.
    waiting: Shared<(String, u64)>,
    sink: Shared<Box<dyn Write + Send>>,
    writer: OnceLock<Thread>,
    quiet: bool,
}

impl Log {
    /// With `quiet`, only warnings and failed requests are written.
    pub fn new(sink: impl Write + Send + 'static, quiet: bool) -> Self {
        let sink = Shared::new(Box::new(sink) as Box<dyn Write + Send>);
        let log =
            Self(Arc::new(LogState { waiting: Shared::default(), sink, writer: OnceLock::new(), quiet }));
        let state = Arc::downgrade(&log.0);
        let writer = std::thread::spawn(move || {
            // The thread sleeps until `always` wakes it, and then waits a moment for more lines. It holds the
            // log only weakly, so that it does not keep the log alive.
            while let Some(()) = state.upgrade().map(|state| Self(state).flush()) {
                std::thread::park();
                std::thread::sleep(BATCH);
            }
        });
        log.0.writer.get_or_init(|| writer.thread().clone());
        log
    }

    /// Logs a line, unless the log is quiet.
    pub fn note(&self, line: Arguments) {
        if !self.0.quiet {
            self.always(line);
        }
    }

    /// Says what went wrong, and what the server does about it.
    pub fn warn(&self, error: &Error, outcome: &str) {
        let hint = error.hint.as_ref().map(|hint| format!(" (hint: {hint})")).unwrap_or_default();
        self.always(format_args!("warning: {error}; {outcome}{hint}"));
    }

    /// Logs a line even if the log is quiet.
    pub fn always(&self, line: Arguments) {
        let mut text = String::with_capacity(256);
        let _ = writeln!(text, "{} {line}", timestamp(SystemTime::now()));
        let mut waiting = self.0.waiting.get();
        if waiting.0.len() > BACKLOG {
            waiting.1 += 1;
            return;
        }
        if let Some(writer) = self.0.writer.get().filter(|_| waiting.0.is_empty()) {
            writer.unpark();
        }
        waiting.0.push_str(&text);
    }

    /// Writes out the waiting lines. It may block.
    pub fn flush(&self) {
        let mut sink = self.0.sink.get();
        let (mut text, dropped) = std::mem::take(&mut *self.0.waiting.get());
        if dropped > 0 {
            let _ = writeln!(text, "warning: {dropped} lines were dropped, since the log is read too slowly");
        }
        let _ = sink.write_all(text.as_bytes());
    }
}

impl crate::util::progress::Reporter for Log {
    fn warn(&self, message: &str) {
        self.always(format_args!("warning: {}", printable(&redact(message))));
    }

    fn note(&self, message: &str) {
        Log::note(self, format_args!("{}", printable(&redact(message))));
    }
}
