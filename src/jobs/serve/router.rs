//! Sends each request to its route, after the access check. [`answer`] is the entry point.

use bytes::Bytes;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::{MethodRouter, any, get};
use http::request::Parts;
use http::{Method, StatusCode, header};
use tower::ServiceExt;

use super::access::{Caller, Verdict};
use super::blobs::Check;
use super::exchange::{Exchange, TrackedBody};
use super::snapshot::Snapshot;
use super::state::App;
use super::visible::Sight;
use super::{metrics, misses, nodes, page, registry, reload, respond, urls, visible, witness};
use crate::crypto::tls::CA_PATH;
use crate::jobs::node_config::facts::FACTS_PATH;
use crate::routes::{Answer, Asked, Content, HTML, JSON, MAX_QUERY_SIZE, Refusal, TEXT};
use crate::util::fs::blocking;
use crate::util::wording::join;

/// How long a client may take to send the body of a POST that only reads, such as Git's.
const QUERY_TIME: std::time::Duration = std::time::Duration::from_secs(60);

/// A route that only reads. It gets what the caller may read and the decoded path, and runs where it may
/// block.
type Reader = fn(&App, &Snapshot, &Parts, &str) -> Answer;

/// What answers a path. Each variant has its rule of access, so no route can be added without one.
#[derive(Clone, Copy)]
enum Route {
    /// Anyone may ask. It tells the state of the server, and nothing of the store.
    Probe(fn(&App) -> (StatusCode, &'static str)),
    /// Anyone may ask, since a node needs it before it can trust the server with a password.
    Public(fn(&App) -> Response),
    /// For those who may read, and has no content.
    Empty,
    /// For those who may read.
    Reading(Reader),
    /// `registry::handle` checks the right that each endpoint and method needs.
    Registry,
}

/// The routes of single paths.
const SINGLE_PATHS: [(&str, Route); 9] = [
    ("/", Route::Reading(|app, snapshot, request, _| page::answer(app, snapshot, request))),
    ("/healthz", Route::Probe(|_| (StatusCode::OK, "ok\n"))),
    ("/readyz", Route::Probe(ready)),
    ("/metrics", Route::Reading(render_metrics)),
    (
        "/misses.yml",
        Route::Reading(|app, snapshot, request, _| misses::list(app, snapshot, Caller::of(request))),
    ),
    (witness::PATH, Route::Reading(render_sighting)),
    (CA_PATH, Route::Public(nodes::ca)),
    (FACTS_PATH, Route::Reading(|app, snapshot, _, _| nodes::facts(app, snapshot))),
    ("/favicon.ico", Route::Empty),
];

/// The routes of whole trees, by their first segment: the registry, and those of each artifact kind.
fn trees(app: &App) -> impl Iterator<Item = (&'static str, Route)> {
    let roots = app.routes.iter().flat_map(|routes| routes.roots());
    [("v2", Route::Registry)].into_iter().chain(roots.map(|root| (*root, Route::Reading(ask_kind))))
}

impl Route {
    fn handler(self) -> MethodRouter<Arc<App>> {
        match self {
            Self::Probe(probe) => get(async move |State(app): State<Arc<App>>| {
                let (status, text) = probe(&app);
                respond::text(status, TEXT, text.into())
            }),
            Self::Public(answer) => get(async move |State(app): State<Arc<App>>| answer(&app)),
            Self::Empty => get(async || StatusCode::NO_CONTENT),
            Self::Reading(reader) => reading(reader),
            Self::Registry => any(registry),
        }
    }
}

/// Builds the router from [`SINGLE_PATHS`] and [`trees`]. A request for any other path is told of those.
pub fn router(app: Arc<App>) -> Router {
    let mut router = Router::new();
    let mut paths = Vec::new();
    for (path, route) in SINGLE_PATHS {
        router = router.route(path, route.handler());
        paths.push(path.to_owned());
    }
    for (root, route) in trees(&app) {
        for rest in ["", "/", "/{*rest}"] {
            router = router.route(&format!("/{root}{rest}"), route.handler());
        }
        paths.push(format!("/{root}/"));
    }
    let message =
        format!("no such route; the page at / shows what is held, and the routes are: {}", join(paths));
    let unknown = move || std::future::ready(respond::refusal("", Refusal::miss(message.clone())));
    router.fallback(unknown).with_state(app)
}

fn is_for_anyone(path: &str) -> bool {
    SINGLE_PATHS
        .iter()
        .any(|(own, route)| *own == path && matches!(route, Route::Probe(_) | Route::Public(_)))
}

fn render_metrics(app: &App, snapshot: &Snapshot, _: &Parts, _: &str) -> Answer {
    Ok(Content::bytes(metrics::MEDIA_TYPE, app.metrics.render(snapshot)))
}

fn render_sighting(app: &App, _: &Snapshot, request: &Parts, _: &str) -> Answer {
    let sighting = app.witness.sighting(&urls::field(request, "tag"));
    Ok(Content::bytes(JSON, serde_json::to_vec(&sighting).unwrap_or_default()))
}

fn ask_kind(app: &App, snapshot: &Snapshot, request: &Parts, path: &str) -> Answer {
    let scheme = urls::scheme(request, app.tls.is_some());
    let origin = format!("{scheme}://{}", urls::host(request).unwrap_or_default());
    let asked = Asked {
        path,
        origin: &origin,
        query: request.uri.query(),
        peer: urls::peer(request),
        accept: respond::header(&request.headers, &header::ACCEPT).unwrap_or_default(),
        body: request.extensions.get::<Bytes>().map_or(&[][..], |body| body),
        // The whole store is the empty audience's, even when it is asked on behalf of another.
        audience: if snapshot.is_whole() { "" } else { Caller::of(request).audience() },
    };
    app.ask(snapshot, &asked)
}

/// Answers one request. No route is reached except through here.
pub async fn answer(router: Router, mut exchange: Exchange, request: Request) -> Response<TrackedBody> {
    let (mut request, body) = request.into_parts();
    let is_registry = request.uri.path().starts_with("/v2");
    let is_head = request.method == Method::HEAD;
    let dress_refusal = page::dress_refusal(&request);
    let verdict = match is_for_anyone(request.uri.path()) {
        true => Verdict::without_rights(),
        false => exchange.app.access.admit(&request, exchange.app.only_reads(&request)).await,
    };
    let mut response = match verdict {
        // The router drops the bodies of its own answers to HEAD, and HTTP/2 forbids them.
        Verdict::Answered(response) if is_head => response.map(|_| Body::empty()),
        Verdict::Answered(response) => *response,
        Verdict::Admitted(caller) if caller.is_unlisted() => {
            let denial = Refusal::new(StatusCode::FORBIDDEN, "DENIED", caller.denial("use this server"));
            exchange.caller = Some(caller);
            let response = respond::refusal(request.uri.path(), denial);
            if is_head { response.map(|_| Body::empty()) } else { response }
        }
        Verdict::Admitted(caller) => {
            exchange.caller = Some(caller.clone());
            request.extensions.insert(caller);
            route(router, &exchange.app, request, body).await
        }
    };
    // While the bucket is unreachable the index in memory may be stale, so report the outage instead of a
    // 404.
    if response.status() == StatusCode::NOT_FOUND
        && let Some(outage) = exchange.app.store.outage()
    {
        let refusal = respond::refusal(if is_registry { "/v2" } else { "" }, outage.into());
        response = if is_head { refusal.map(|_| Body::empty()) } else { refusal };
    }
    if let Some(dress) = dress_refusal {
        dress(&mut response);
    }
    if is_registry {
        registry::sign(&mut response);
    }
    exchange.answer(response)
}

/// Runs the request's route. If another replica may have just taken a push, a 404 makes the server reload the
/// index and try once more.
async fn route(router: Router, app: &Arc<App>, request: Parts, body: Body) -> Response {
    // Other servers may be writing to a bucket, or to a store that takes pushes. `stamp` tells afterwards
    // whether the reload found a newer index.
    let is_shared = app.store.is_remote() || app.pushes.is_some();
    let again = (is_shared && matches!(request.method, Method::GET | Method::HEAD))
        .then(|| (router.clone(), request.clone(), app.live.get().stamp.clone()));
    let Ok(response) = router.oneshot(Request::from_parts(request, body)).await;
    let Some((router, request, stamp)) = again.filter(|_| response.status() == StatusCode::NOT_FOUND) else {
        return response;
    };
    reload::look_now(app).await;
    if app.live.get().stamp == stamp {
        return response;
    }
    let Ok(response) = router.oneshot(Request::from_parts(request, Body::empty())).await;
    response
}

fn ready(app: &App) -> (StatusCode, &'static str) {
    match &app.live.get().stamp {
        _ if app.stopping.load(Ordering::Relaxed) => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "there is no store yet\n"),
        Some(_) => (StatusCode::OK, "ok\n"),
    }
}

async fn registry(State(app): State<Arc<App>>, request: Request) -> Response {
    let (request, body) = request.into_parts();
    let reply = registry::handle(&app, &request, body).await;
    let caller = Caller::of(&request);
    reply.unwrap_or_else(|refusal| respond::refusal(request.uri.path(), visible::explain(refusal, caller)))
}

/// Wraps a [`Reader`] as an axum route.
fn reading(reader: Reader) -> MethodRouter<Arc<App>> {
    any(async move |State(app): State<Arc<App>>, request: Request| {
        let (request, body) = request.into_parts();
        let uri = request.uri.clone();
        read(app, request, body, reader).await.unwrap_or_else(|refusal| respond::refusal(uri.path(), refusal))
    })
}

/// Runs a [`Reader`], unless `record` answers first, and turns its content into a response.
async fn read(app: Arc<App>, mut request: Parts, body: Body, reader: Reader) -> Result<Response, Refusal> {
    if !app.only_reads(&request) {
        return Err(Refusal::unsupported("this can only be read"));
    }
    if request.method == Method::POST {
        let read = tokio::time::timeout(QUERY_TIME, axum::body::to_bytes(body, MAX_QUERY_SIZE)).await;
        let unread =
            || Refusal::bad_request("SIZE_INVALID", "the request is too large, too slow or cut short");
        // The route finds the body among the request's extensions.
        request.extensions.insert(read.ok().and_then(Result::ok).ok_or_else(unread)?);
    }
    let mut relayed = None;
    // Under `stowage record`, the front page also shows what was recorded, and any other request goes to the
    // recorder first.
    match &app.relay {
        Some(relay) if request.uri.path() == "/" => drop(request.extensions.insert(relay.report().await)),
        Some(relay) => {
            refuse_ahead_of_recorder(&app, &request, reader).await?;
            relayed = relay.pass(&app.live, &request, None).await?;
        }
        None => {}
    }
    let request = Arc::new(request);
    let blobs = app.blobs.clone();
    let asked = request.clone();
    let content = match relayed {
        Some(content) => content,
        None => {
            let sight = app.sight_of(Caller::of(&request)).await?;
            blocking(move || Ok(read_in_sight(&app, &sight, &asked, reader))).await??
        }
    };
    let is_page = content.media_type == HTML;
    let varies = is_page || content.media_type.ends_with("+json");
    let mut response = respond::content(&blobs, &request, content, Check::Digest).await?;
    if varies {
        respond::set(&mut response, header::VARY, "Accept");
    }
    if is_page {
        respond::set(&mut response, header::CONTENT_SECURITY_POLICY, page::policy());
        respond::set(&mut response, header::CACHE_CONTROL, "no-cache");
    }
    Ok(response)
}

/// Runs a [`Reader`] on what the caller may read. It may block.
fn read_in_sight(app: &App, sight: &Sight, request: &Parts, reader: Reader) -> Answer {
    let path = urls::path(request);
    let is_withheld =
        || sight.with_withheld.as_ref().is_some_and(|whole| reader(app, whole, request, &path).is_ok());
    match reader(app, &sight.seen, request, &path) {
        Err(refusal) if refusal.status == StatusCode::NOT_FOUND && is_withheld() => {
            Err(app.refuse_withheld())
        }
        answer => answer.map_err(|refusal| visible::explain(refusal, Caller::of(request))),
    }
}

/// Refuses a request for a withheld artifact before a recorder can answer it from the store.
async fn refuse_ahead_of_recorder(app: &Arc<App>, request: &Parts, reader: Reader) -> Result<(), Refusal> {
    let sight = app.sight_of(Caller::of(request)).await?;
    // A client that brings a URL's own token may have the file. The recorder asks upstream whether the token holds.
    let has_token = request.uri.query().is_some_and(crate::model::query::has_token);
    if sight.with_withheld.is_none() || has_token {
        return Ok(());
    }
    let app = app.clone();
    let request = request.clone();
    match blocking(move || Ok(read_in_sight(&app, &sight, &request, reader))).await? {
        Err(refusal) if refusal.status == StatusCode::FORBIDDEN => Err(refusal),
        _ => Ok(()),
    }
}
