//! What all requests share.

use http::Method;
use http::request::Parts;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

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
use crate::crypto::tls::{Pair, PairSource};
use crate::routes::{Answer, Asked, Refusal, Routes};
use crate::store::{Store, View};

pub struct App {
    pub live: Live,
    pub blobs: Blobs,
    pub digest_cache: Arc<DigestCache>,
    pub metrics: Metrics,
    pub log: Log,
    pub routes: Vec<Box<dyn Routes>>,
    pub access: Option<Access>,
    pub pushes: Option<Pushes>,
    pub relay: Option<Relay>,
    pub tls: Option<(PairSource, ArcSwap<Pair>)>,
    pub misses: Misses,
    /// When the last look at the index that a miss has caused began.
    pub looked: tokio::sync::Mutex<std::time::Instant>,
    pub stopping: AtomicBool,
    pub store: Store,
    /// As the page's commands name it.
    pub state: Option<PathBuf>,
}

impl App {
    /// The routes that a path belongs to, and their name for it.
    pub fn routes_of(&self, path: &str) -> Option<(&dyn Routes, &'static str)> {
        let first = path.split('/').nth(1)?;
        self.routes
            .iter()
            .find_map(|routes| Some((&**routes, *routes.roots().iter().find(|root| **root == first)?)))
    }

    pub fn only_reads(&self, request: &Parts) -> bool {
        let path = request.uri.path();
        match request.method {
            Method::POST => self.routes_of(path).is_some_and(|(routes, _)| routes.is_query(path)),
            _ => matches!(request.method, Method::GET | Method::HEAD),
        }
    }

    /// It may block.
    pub fn ask(&self, view: &View, asked: &Asked<'_>) -> Answer {
        self.routes_of(asked.path).ok_or_else(|| Refusal::miss("no such route"))?.0.answer(view, asked)
    }
}
