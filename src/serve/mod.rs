//! Serves a store: images, files, charts and packages, on one port. It never calls out.

mod app;
mod blobs;
mod charts;
mod content;
mod epirepo;
mod exchange;
mod files;
mod holdings;
mod listener;
mod log;
mod metrics;
mod packages;
mod registry;
mod reload;
mod respond;
mod snapshot;
mod urls;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};

use crate::error::{Error, Result};
use crate::store::Store;
use app::App;
use listener::Connections;

pub use log::Log;

pub struct Options {
    pub store: PathBuf,
    /// Start without a store, and be ready once there is one.
    pub wait_for_store: bool,
    pub listen: String,
    pub state: Option<PathBuf>,
    pub epirepo: Option<String>,
    /// How long a client may stall.
    pub timeout: Duration,
    /// How long to go on accepting after a signal, while load balancers take notice.
    pub stop_delay: Duration,
    /// How long transfers then have to finish.
    pub stop_timeout: Duration,
}

/// Serves until SIGTERM or SIGINT. `listening` gets the URL once requests are taken.
pub async fn run(options: Options, log: Log, listening: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let store = if options.wait_for_store { Store::at(&options.store) } else { Store::open(&options.store)? };
    let live = snapshot::Live::open(&store)?;
    if live.get().stamp.is_some() {
        epirepo::check(&live.get(), options.epirepo.as_deref())?;
    }
    let packages = packages::Packages::start(&live.get(), options.state.as_deref(), &log)?;
    let listener = listener::bind(&options.listen).await?;
    let address = listener.local_addr().map_err(cannot_start)?;
    let app = Arc::new(App {
        live,
        blobs: blobs::Blobs::new(store),
        memory: Arc::default(),
        metrics: metrics::Metrics::new(),
        log: log.clone(),
        packages,
        epirepo: options.epirepo,
        stopping: false.into(),
    });
    reload::keep_fresh(&app, "index", reload::index);
    let mut signals = Signals::new()?;
    listening(&format!("http://{address}"))?;

    let connections = Connections::new(app.clone(), options.timeout);
    let told_to_stop = async {
        signals.next().await;
        app.stopping.store(true, Ordering::Relaxed);
        log.note(format_args!("stopping, once the transfers under way have finished"));
        let _ = timeout(options.stop_delay, signals.next()).await;
    };
    connections.accept(listener, told_to_stop).await;
    let drained = tokio::select! {
        () = connections.drain() => true,
        () = sleep(options.stop_timeout) => false,
        () = signals.next() => false,
    };
    if !drained {
        let open = crate::text::count(app.metrics.connections.get() as usize, "connection");
        log.always(format_args!("warning: stopped with {open} still open"));
    }
    let _ = timeout(Duration::from_secs(1), tokio::task::spawn_blocking(move || log.flush())).await;
    Ok(())
}

fn cannot_start(cause: std::io::Error) -> Error {
    Error::failed(format!("cannot start: {cause}"))
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
    /// Caught and ignored: people send it to reload, which happens by itself.
    _hangup: Signal,
}

impl Signals {
    fn new() -> Result<Self> {
        let catch = |kind| signal(kind).map_err(cannot_start);
        Ok(Self {
            terminate: catch(SignalKind::terminate())?,
            interrupt: catch(SignalKind::interrupt())?,
            _hangup: catch(SignalKind::hangup())?,
        })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
