//! `-v` and `-vv`: our own `tracing` events, on stderr.

use tracing::Dispatch;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use super::console::Console;

/// The libraries' events stay out, since nothing keeps secrets out of them.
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
    log.with_writer(move || Event(console.clone()))
        .finish()
        .with(Targets::new().with_target("stowage", level))
        .into()
}

/// Each event comes in one write.
struct Event(Console);

impl std::io::Write for Event {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.say(String::from_utf8_lossy(bytes).trim());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
