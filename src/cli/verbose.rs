//! `-v` and `-vv`: prints stowage's own `tracing` events on stderr.

use tracing::Dispatch;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use super::console::Console;

/// The subscriber for this many `-v`. Events of libraries are left out, since they may hold secrets.
pub fn dispatch(console: &Console, level: u8) -> Dispatch {
    let level = match level {
        0 => return Dispatch::none(),
        1 => LevelFilter::INFO,
        _ => LevelFilter::DEBUG,
    };
    let console = console.clone();
    let log = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_timer(tracing_subscriber::fmt::time::uptime());
    log.with_writer(move || EventWriter(console.clone()))
        .finish()
        .with(Targets::new().with_target("stowage", level))
        .into()
}

/// Passes events to the console. Each write is one whole event.
struct EventWriter(Console);

impl std::io::Write for EventWriter {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.say(String::from_utf8_lossy(bytes).trim());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
