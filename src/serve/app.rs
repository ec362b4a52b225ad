//! What all requests share, and which route each goes to.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::{MethodRouter, any, get};
use http::request::Parts;
use http::{Method, StatusCode};

use super::blobs::{Blobs, Check};
use super::content::{Answer, Content, Refusal, TEXT};
use super::holdings::Memory;
use super::log::Log;
use super::metrics::{self, Metrics};
use super::snapshot::{Live, Snapshot};
use super::{charts, epirepo, files, packages, registry, respond, urls};
use crate::fs::blocking;

pub struct App {
    pub live: Live,
    pub blobs: Blobs,
    pub memory: Arc<Memory>,
    pub metrics: Metrics,
    pub log: Log,
    pub packages: packages::Packages,
    pub epirepo: Option<String>,
    pub stopping: AtomicBool,
}

/// A route that only reads. It gets the decoded path, and runs where it may block.
type Reader = fn(&App, &Snapshot, &Parts, &str) -> Answer;

pub fn router(app: Arc<App>) -> Router {
    let packages = reading(|app, snapshot, request, path| app.packages.answer(snapshot, peer(request), path));
    let epirepo = reading(|app, snapshot, request, path| {
        epirepo::answer(snapshot, app.epirepo.as_deref(), below(path, "/epirepo"), request.uri.query())
    });
    let files = reading(|_, snapshot, request, path| {
        files::answer(snapshot, below(path, "/files/"), request.uri.query())
    });
    let charts = reading(|_, snapshot, _, path| charts::answer(snapshot, below(path, "/charts/")));
    let metrics =
        reading(|app, snapshot, _, _| Ok(Content::bytes(metrics::MEDIA_TYPE, app.metrics.render(snapshot))));
    let trees = [
        ("/v2", any(registry)),
        ("/files", files),
        ("/charts", charts),
        ("/deb", packages.clone()),
        ("/rpm", packages.clone()),
        ("/keys", packages),
        ("/epirepo", epirepo),
    ];
    let mut router = Router::new()
        .route("/healthz", get(async || respond::text(StatusCode::OK, TEXT, "ok\n".into())))
        .route("/readyz", get(ready))
        .route("/metrics", metrics);
    for (root, route) in trees {
        for rest in ["", "/", "/{*rest}"] {
            router = router.route(&format!("{root}{rest}"), route.clone());
        }
    }
    let unknown =
        async || respond::refusal("", Refusal::miss("no such route; the page at / shows what is held"));
    router.fallback(unknown).with_state(app)
}

fn below<'a>(path: &'a str, root: &str) -> &'a str {
    path.strip_prefix(root).unwrap_or_default()
}

fn peer(request: &Parts) -> IpAddr {
    request.extensions.get().copied().unwrap_or(Ipv4Addr::UNSPECIFIED.into())
}

async fn ready(State(app): State<Arc<App>>) -> Response {
    let (status, text) = match app.live.get().stamp {
        _ if app.stopping.load(Ordering::Relaxed) => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "there is no store yet\n"),
        Some(_) => (StatusCode::OK, "ok\n"),
    };
    respond::text(status, TEXT, text.into())
}

async fn registry(State(app): State<Arc<App>>, request: Request) -> Response {
    let (request, body) = request.into_parts();
    let reply = registry::handle(&app, &request, body).await;
    let mut response = reply.unwrap_or_else(|refusal| respond::refusal(request.uri.path(), refusal));
    response.headers_mut().insert(registry::VERSION_HEADER, registry::VERSION);
    response
}

fn reading(reader: Reader) -> MethodRouter<Arc<App>> {
    any(async move |State(app): State<Arc<App>>, request: Request| {
        let request = Arc::new(request.into_parts().0);
        let reply = read(app, request.clone(), reader).await;
        reply.unwrap_or_else(|refusal| respond::refusal(request.uri.path(), refusal))
    })
}

async fn read(app: Arc<App>, request: Arc<Parts>, reader: Reader) -> Result<Response, Refusal> {
    if !matches!(request.method, Method::GET | Method::HEAD) {
        return Err(Refusal::unsupported("this can only be read"));
    }
    let (blobs, asked) = (app.blobs.clone(), request.clone());
    let content = blocking(move || Ok(reader(&app, &app.live.get(), &asked, &urls::path(&asked)))).await??;
    respond::content(&blobs, &request, content, Check::Digest).await
}
