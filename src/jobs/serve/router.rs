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

use super::access::Verdict;
use super::blobs::Check;
use super::exchange::{Exchange, TrackedBody};
use super::snapshot::Snapshot;
use super::state::App;
use super::{metrics, misses, page, registry, reload, respond, urls};
use crate::routes::{Answer, Asked, Content, HTML, MAX_QUERY_SIZE, Refusal, TEXT};
use crate::util::fs::blocking;

/// How long a client may take to send the body of a POST that only reads, such as Git's.
const QUERY_TIME: std::time::Duration = std::time::Duration::from_secs(60);

/// A route that only reads. It gets the decoded path, and runs where it may block.
type Reader = fn(&App, &Snapshot, &Parts, &str) -> Answer;

/// Builds the table of routes: the fixed ones, the registry, and those of each artifact kind.
pub fn router(app: Arc<App>) -> Router {
    let of_kinds = reading(|app, snapshot, request, path| {
        let body = request.extensions.get::<Bytes>().map_or(&[][..], |body| body);
        let accept = respond::header(&request.headers, &header::ACCEPT).unwrap_or_default();
        let asked = Asked { path, query: request.uri.query(), accept, peer: urls::peer(request), body };
        app.ask(snapshot, &asked)
    });
    let metrics =
        reading(|app, snapshot, _, _| Ok(Content::bytes(metrics::MEDIA_TYPE, app.metrics.render(snapshot))));
    let roots = app.routes.iter().flat_map(|routes| routes.roots());
    let trees = roots.map(|root| (*root, of_kinds.clone())).chain([("v2", any(registry))]);
    let mut router = Router::new()
        .route("/healthz", get(async || respond::text(StatusCode::OK, TEXT, "ok\n".into())))
        .route("/readyz", get(ready))
        .route("/metrics", metrics)
        .route("/misses.yml", reading(|app, snapshot, _, _| misses::list(app, snapshot)))
        .route("/favicon.ico", get(async || StatusCode::NO_CONTENT))
        .route("/", reading(|app, snapshot, request, _| page::answer(app, snapshot, request)));
    for (root, route) in trees {
        for rest in ["", "/", "/{*rest}"] {
            router = router.route(&format!("/{root}{rest}"), route.clone());
        }
    }
    let unknown =
        async || respond::refusal("", Refusal::miss("no such route; the page at / shows what is held"));
    router.fallback(unknown).with_state(app)
}

/// Answers one request. No route is reached except through here.
pub async fn answer(router: Router, mut exchange: Exchange, request: Request) -> Response<TrackedBody> {
    let (request, body) = request.into_parts();
    let is_registry = request.uri.path().starts_with("/v2");
    let is_head = request.method == Method::HEAD;
    let verdict = match &exchange.app.access {
        Some(access) => access.admit(&request, exchange.app.only_reads(&request)).await,
        None => Verdict::Admitted(None),
    };
    let mut response = match verdict {
        // The router drops the bodies of its own answers to HEAD, and HTTP/2 forbids them.
        Verdict::Answered(response) if is_head => response.map(|_| Body::empty()),
        Verdict::Answered(response) => *response,
        Verdict::Admitted(user) => {
            exchange.user = user;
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

async fn ready(State(app): State<Arc<App>>) -> Response {
    let (status, text) = match &app.live.get().stamp {
        _ if app.stopping.load(Ordering::Relaxed) => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "there is no store yet\n"),
        Some(_) => (StatusCode::OK, "ok\n"),
    };
    respond::text(status, TEXT, text.into())
}

async fn registry(State(app): State<Arc<App>>, request: Request) -> Response {
    let (request, body) = request.into_parts();
    let reply = registry::handle(&app, &request, body).await;
    reply.unwrap_or_else(|refusal| respond::refusal(request.uri.path(), refusal))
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
        Some(relay) => relayed = relay.pass(&app.live, &request, None).await?,
        None => {}
    }
    let request = Arc::new(request);
    let blobs = app.blobs.clone();
    let asked = request.clone();
    let content = match relayed {
        Some(content) => content,
        None => blocking(move || Ok(reader(&app, &app.live.get(), &asked, &urls::path(&asked)))).await??,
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
