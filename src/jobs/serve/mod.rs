//! The `serve` job: serves every kind of artifact in a store on one port. It connects to nothing but the
//! store's own bucket.
//!
//! A request goes from `listener` to `router`, which checks it with `access` and hands it to `registry`
//! (`/v2/`), `page` (`/`) or the routes of an artifact kind. Routes read a `snapshot` of the index, which
//! `reload` keeps current and `visible` cuts down to what the caller may read. This file starts and stops the server.

mod access;
mod blobs;
mod digest_cache;
mod exchange;
#[cfg(any(fuzzing, test))]
pub mod fuzz;
mod keys;
mod listener;
mod log;
mod metrics;
mod miss_log;
pub mod misses;
mod nodes;
pub mod offline;
mod page;
mod push;
mod registry;
mod relay;
mod reload;
mod respond;
mod router;
mod snapshot;
mod state;
mod turns;
mod urls;
mod visible;
pub mod witness;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;

use crate::compat::epiphany::epirepo::Epirepo;
use crate::crypto::tls;
use crate::routes::Routes;
use crate::store::Store;
use crate::util::error::{Error, Result};
use access::Access;
use listener::Connections;
use state::App;

pub use log::Log;
#[cfg(test)]
pub use push::record as push_record;
pub use relay::Relay;

/// The settings of one server. Most fields are flags of `stowage serve`.
#[derive(Default)]
pub struct Options {
    pub store: Store,
    /// Send clients to the bucket for large blobs.
    pub redirect: bool,
    /// Start without a store, and be ready once there is one.
    pub wait_for_store: bool,
    pub listen: String,
    /// The folder for the server's own files, such as keys and misses.
    pub state: Option<PathBuf>,
    pub epirepo: Option<String>,
    pub tls: Option<tls::PairSource>,
    pub htpasswd: Option<PathBuf>,
    /// The users who have every right.
    pub writers: Vec<String>,
    /// The file that gives users their rights.
    pub access: Option<PathBuf>,
    pub anonymous_read: bool,
    pub allow_push: bool,
    pub max_upload: Option<u64>,
    /// Set by `record`, which then sees each request before the store answers it.
    pub relay: Option<Relay>,
    /// How long a client may stall.
    pub timeout: Duration,
    /// How long to go on accepting after a signal, while load balancers take notice.
    pub stop_delay: Duration,
    /// How long transfers then have to finish.
    pub stop_timeout: Duration,
}

/// A port that is bound, and on which no request is answered yet.
pub struct Bound(tokio::net::TcpListener, SocketAddr);

impl Bound {
    pub fn is_loopback(&self) -> bool {
        self.1.ip().to_canonical().is_loopback()
    }
}

/// Binds the port ahead of [`run`], so that a caller can look at the address or fail early.
pub async fn bind(listen: &str) -> Result<Bound> {
    let listener = listener::bind(listen).await?;
    let address = listener.local_addr().map_err(cannot_start)?;
    Ok(Bound(listener, address))
}

/// Waits for `work`. Returns `None` if SIGTERM or SIGINT comes first, or `patience` runs out.
pub async fn unless_interrupted<T>(patience: Duration, work: impl Future<Output = T>) -> Result<Option<T>> {
    let mut signals = Signals::new()?;
    Ok(tokio::select! {
        done = timeout(patience, work) => done.ok(),
        () = signals.next() => None,
    })
}

/// Serves until SIGTERM or SIGINT. `listening` is called with the server's URL once it is ready.
pub async fn run(
    bound: Bound,
    options: Options,
    log: Log,
    listening: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    let Bound(listener, address) = bound;
    let patience = options.timeout;
    let stop_delay = options.stop_delay;
    let stop_timeout = options.stop_timeout;
    let server_keys = keys::check(&options, &log)?;
    let app = Arc::new(assemble(options, address, &log)?);
    let key_noter = server_keys.map(|server_keys| keys::KeyNoter::start(server_keys, app.clone()));
    app.announce_withheld();
    reload::start(&app);
    let mut signals = Signals::new()?;
    listening(&format!("{}://{address}", if app.tls.is_some() { "https" } else { "http" }))?;

    if let Some(ca) = nodes::root_ca(&app) {
        log.note(format_args!("nodes trust this server with --ca-sha256 {}", ca.public_key_hash()));
    }

    let connections = Connections::new(app.clone(), patience);
    let told_to_stop = async {
        signals.next().await;
        app.stopping.store(true, Ordering::Relaxed);
        log.note(format_args!("stopping, once the transfers under way have finished"));
        // Connections are still accepted during `--stop-delay`. A second signal cuts that short.
        let _ = timeout(stop_delay, signals.next()).await;
    };
    connections.accept(listener, told_to_stop).await;
    if unless_interrupted(stop_timeout, connections.drain()).await?.is_none() {
        let open = crate::util::wording::count(app.metrics.connections.get() as usize, "connection");
        log.always(format_args!("warning: stopped with {open} still open"));
    }
    if let Some(pushes) = &app.pushes {
        // Recent pushes may be only in the store's journal, so write them into `index.json`.
        let folded = pushes.fold(&app.live, true).await;
        folded.unwrap_or_else(|error| log.warn(&error, "the last pushes stay in the store's journal"));
        pushes.abandon();
    }
    if let Some(key_noter) = key_noter {
        key_noter.catch_up();
    }
    app.misses.save(&log);
    let _ = timeout(Duration::from_secs(1), tokio::task::spawn_blocking(move || log.flush())).await;
    Ok(())
}

/// Checks the options against each other, and builds the state that all requests share.
fn assemble(options: Options, address: SocketAddr, log: &Log) -> Result<App> {
    let access = Access::open(&options, address, log)?;
    let store = options.store;
    if options.redirect && !store.is_remote() {
        return Err(Error::invalid(format!("--redirect sends clients to a bucket, and {store} is a folder"))
            .hint("leave it out, or name the store as s3://BUCKET/PREFIX"));
    }
    if let Some((state, _)) =
        options.state.as_deref().zip(store.path()).filter(|(state, root)| is_within(state, root))
    {
        return Err(Error::invalid(format!("--state {} is inside the store", state.display()))
            .hint("stores get copied and carried about, so keep the keys in a folder beside it"));
    }
    let pushes =
        options.allow_push.then(|| push::Pushes::open(&store, options.max_upload, options.timeout, log));
    let pushes = pushes.transpose()?;
    let store = if options.wait_for_store { store } else { store.existing()? };
    let live = snapshot::Live::open(&store, options.wait_for_store)?;
    let view = live.get();
    let mut routes: Vec<Box<dyn Routes>> =
        // A snapshot has no stamp while there is no store yet.
        vec![Box::new(Epirepo::start(view.stamp.as_ref().map(|_| &**view), options.epirepo)?)];
    for kind in crate::kinds::ALL {
        routes.extend(kind.routes(&view, options.state.as_deref(), log)?);
    }
    let with_pair = |source: tls::PairSource| {
        let (pair, trouble) = source.first()?;
        for trouble in trouble.iter() {
            log.warn(trouble, "the certificate is used as it is");
        }
        Ok::<_, Error>((source, ArcSwap::from_pointee(pair)))
    };
    Ok(App {
        tls: options.tls.map(with_pair).transpose()?,
        routes,
        live,
        blobs: blobs::Blobs::new(store.clone(), options.redirect),
        digest_cache: Arc::default(),
        metrics: metrics::Metrics::new(),
        log: log.clone(),

        access,
        pushes,
        relay: options.relay,
        witness: witness::Witness::default(),
        misses: miss_log::Misses::open(options.state.as_deref(), log),
        store,
        state: options.state.as_deref().map(crate::util::fs::real),
        last_reload_for_miss: std::time::Instant::now().into(),
        stopping: false.into(),
        withheld: 0.into(),
    })
}

/// Whether `path` is `folder` or lies below it, although neither may exist yet.
fn is_within(path: &Path, folder: &Path) -> bool {
    let real = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        let resolve = |known: &Path| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?));
        path.ancestors().find_map(resolve)
    };
    real(path).zip(real(folder)).is_some_and(|(path, folder)| path.starts_with(folder))
}

fn cannot_start(cause: std::io::Error) -> Error {
    Error::failed(format!("cannot start: {cause}"))
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
    /// SIGHUP is caught and ignored. People send it to ask for a reload, which happens by itself.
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
