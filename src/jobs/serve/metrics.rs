//! The Prometheus metrics at `/metrics`. Every label has a fixed set of values, so clients cannot create new
//! series.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::{Method, StatusCode};
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::snapshot::Snapshot;
use crate::kinds;
use crate::store::Kind;
use crate::util::sync::Shared;

pub const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const BUCKETS: [f64; 10] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, 300.0];

type Label = [(&'static str, &'static str); 1];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    route: &'static str,
    method: &'static str,
    code: u16,
}

/// The counters and gauges of one server.
pub struct Metrics {
    registry: Registry,
    requests: Family<RequestLabels, Counter>,
    sent: Family<Label, Counter>,
    duration: Family<Label, Histogram, fn() -> Histogram>,
    misses: Family<Label, Counter>,
    artifacts: Family<Label, Gauge>,
    store_bytes: Gauge,
    store_up: Gauge,
    store_failures: Counter,
    pub connections: Gauge,
    /// For each thing that is reloaded: 1 while its newest version cannot be used.
    stale: Family<Label, Gauge>,
    /// The expiry time of each certificate. It has a label so that a server without TLS has no series to
    /// alert on.
    expiry: Family<Label, Gauge>,
    /// Held from setting the store's gauges for one caller until they are rendered.
    rendering: Shared<()>,
}

/// The `route` label for a path that none of the artifact kinds serves.
pub fn route(path: &str) -> &'static str {
    let mut ends = path.rsplit('/');
    let last = ends.next();
    let before = ends.next();
    match (path.split('/').nth(1).unwrap_or_default(), before, last) {
        ("v2", Some("manifests"), _) => "manifests",
        ("v2", Some("uploads"), _) | ("v2", Some("blobs"), Some("uploads")) => "uploads",
        ("v2", Some("blobs"), _) => "blobs",
        ("v2", ..) => "registry",
        ("healthz" | "readyz", ..) => "probes",
        ("" | "misses.yml", ..) => "page",
        ("metrics", ..) => "metrics",
        _ => "other",
    }
}

impl Metrics {
    pub fn new() -> Self {
        let mut new = Self {
            registry: Registry::with_prefix("stowage"),
            requests: Family::default(),
            sent: Family::default(),
            duration: Family::new_with_constructor(|| Histogram::new(BUCKETS)),
            misses: Family::default(),
            artifacts: Family::default(),
            store_bytes: Gauge::default(),
            store_up: Gauge::default(),
            store_failures: Counter::default(),
            connections: Gauge::default(),
            stale: Family::default(),
            expiry: Family::default(),
            rendering: Shared::default(),
        };
        let registry = &mut new.registry;
        registry.register("requests", "Requests answered", new.requests.clone());
        registry.register("sent_bytes", "Bytes of response bodies", new.sent.clone());
        registry.register("request_duration_seconds", "Time to the last byte", new.duration.clone());
        registry.register("misses", "Requests for what the store lacks", new.misses.clone());
        registry.register("store_artifacts", "Artifacts held", new.artifacts.clone());
        registry.register("store_bytes", "Bytes of all blobs", new.store_bytes.clone());
        registry.register("store_up", "0 while the store's bucket cannot be read", new.store_up.clone());
        registry.register("store_failures", "Requests to the bucket that failed", new.store_failures.clone());
        registry.register("connections", "Open connections", new.connections.clone());
        registry.register("reload_failing", "1 while the newest version has a mistake", new.stale.clone());
        registry.register("certificate_expiry_timestamp_seconds", "When it expires", new.expiry.clone());
        new
    }

    /// Counts a finished request.
    pub fn request(
        &self,
        route: &'static str,
        method: &Method,
        status: StatusCode,
        sent: u64,
        took: Duration,
    ) {
        let known = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];
        let method = known.into_iter().find(|known| *known == method.as_str()).unwrap_or("other");
        self.requests.get_or_create(&RequestLabels { route, method, code: status.as_u16() }).inc();
        self.sent.get_or_create(&[("route", route)]).inc_by(sent);
        self.duration.get_or_create(&[("route", route)]).observe(took.as_secs_f64());
    }

    pub fn miss(&self, route: &'static str) {
        self.misses.get_or_create(&[("route", route)]).inc();
    }

    /// Records whether the last reload of `what` worked.
    pub fn reloaded(&self, what: &'static str, ok: bool) {
        self.stale.get_or_create(&[("what", what)]).set(i64::from(!ok));
    }

    pub fn expires(&self, certificate: &'static str, at: i64) {
        self.expiry.get_or_create(&[("certificate", certificate)]).set(at);
    }

    /// Updates the store's gauges, and renders all metrics. The gauges count only what `snapshot` holds. It
    /// may block, to measure the store.
    pub fn render(&self, snapshot: &Snapshot) -> String {
        let size = snapshot.size();
        let _alone = self.rendering.get();
        for kind in Kind::ALL.into_iter().filter(|kind| kinds::rules(*kind).has_metric) {
            let count = snapshot.current().filter(|artifact| artifact.kind == kind).count();
            self.artifacts.get_or_create(&[("kind", kind.name())]).set(count as i64);
        }
        size.inspect(|size| _ = self.store_bytes.set(*size as i64));
        self.store_up.set(i64::from(snapshot.store.outage().is_none()));
        self.store_failures.inner().store(snapshot.store.failed_requests(), Relaxed);
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        if size.is_none() && !snapshot.is_whole() {
            return text.split_inclusive('\n').filter(|line| !line.contains("stowage_store_bytes")).collect();
        }
        text
    }
}
