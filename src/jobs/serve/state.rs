//! The state that all requests to one server share. `serve::assemble` builds it.

use http::Method;
use http::request::Parts;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arc_swap::ArcSwap;

use super::Log;
use super::access::Access;
use super::blobs::Blobs;
use super::digest_cache::DigestCache;
use super::metrics::Metrics;
use super::miss_log::Misses;
use super::push::Pushes;
use super::relay::Relay;
use super::snapshot::Live;
use super::witness::Witness;
use crate::crypto::tls::{Pair, PairSource};
use crate::routes::{Answer, Asked, Refusal, Routes};
use crate::store::{Store, View};

/// Everything that a route or a background task can reach.
pub struct App {
    pub live: Live,
    pub blobs: Blobs,
    pub digest_cache: Arc<DigestCache>,
    pub metrics: Metrics,
    pub log: Log,
    /// The routes of the artifact kinds, and of `/epirepo`.
    pub routes: Vec<Box<dyn Routes>>,
    pub access: Access,
    pub pushes: Option<Pushes>,
    pub relay: Option<Relay>,
    /// Where the certificate comes from, and the one in use.
    pub tls: Option<(PairSource, ArcSwap<Pair>)>,
    pub misses: Misses,
    pub witness: Witness,
    /// Start time of the last reload that a miss triggered.
    pub last_reload_for_miss: tokio::sync::Mutex<std::time::Instant>,
    pub stopping: AtomicBool,
    /// How many artifacts the log last said that clients are refused.
    pub withheld: AtomicUsize,
    pub store: Store,
    /// The real path of the `--state` folder, for the commands that the web page shows.
    pub state: Option<PathBuf>,
}

impl App {
    /// The routes that serve a path, and the path's first segment.
    pub fn routes_of(&self, path: &str) -> Option<(&dyn Routes, &'static str)> {
        let first = path.split('/').nth(1)?;
        self.routes
            .iter()
            .find_map(|routes| Some((&**routes, *routes.roots().iter().find(|root| **root == first)?)))
    }

    /// Whether a request changes nothing: a GET, a HEAD, or a POST that its route takes as a query.
    pub fn only_reads(&self, request: &Parts) -> bool {
        let path = request.uri.path();
        match request.method {
            Method::POST => self.routes_of(path).is_some_and(|(routes, _)| routes.is_query(path)),
            _ => matches!(request.method, Method::GET | Method::HEAD),
        }
    }

    /// Asks the routes that serve the path. It may block.
    pub fn ask(&self, view: &View, asked: &Asked<'_>) -> Answer {
        self.routes_of(asked.path).ok_or_else(|| Refusal::miss("no such route"))?.0.answer(view, asked)
    }
}
