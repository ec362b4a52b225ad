//! Follows one request until the last byte of its response, and then logs it and counts it in the metrics.

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::task::{Context, Poll};
use std::time::Instant;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use http::{Method, Request, StatusCode, Uri};
use http_body::{Frame, SizeHint};

use super::access::Caller;
use super::metrics;
use super::state::App;
use crate::routes::Refusal;
use crate::util::wording::excerpt;

/// The progress of one connection's requests, by which `listener` tells whether the client has stalled.
#[derive(Default)]
pub struct Activity {
    /// Goes up with each request and each chunk that the client takes.
    pub steps: AtomicU64,
    /// How many requests are waiting for the server rather than for the client.
    pub working: AtomicUsize,
}

/// One request and its response. Dropping it writes the log line and updates the metrics.
pub struct Exchange {
    pub app: Arc<App>,
    activity: Arc<Activity>,
    working: bool,
    peer: IpAddr,
    method: Method,
    uri: Uri,
    route: &'static str,
    started: Instant,
    /// `None` if the client left before there was an answer.
    status: Option<StatusCode>,
    sent: u64,
    /// Why the request failed, for the log.
    why: Option<String>,
    /// Set once the request is admitted.
    pub caller: Option<Caller>,
}

impl Exchange {
    pub fn begin<B>(app: Arc<App>, activity: Arc<Activity>, peer: IpAddr, request: &Request<B>) -> Self {
        let path = request.uri().path();
        let route = app.routes_of(path).map_or_else(|| metrics::route(path), |(_, root)| root);
        let mut exchange = Self {
            app,
            activity,
            working: false,
            peer,
            method: request.method().clone(),
            uri: request.uri().clone(),
            route,
            started: Instant::now(),
            status: None,
            sent: 0,
            why: None,
            caller: None,
        };
        exchange.step(true);
        exchange
    }

    /// Records progress, and whether the request is now waiting for the server.
    fn step(&mut self, working: bool) {
        self.activity.steps.fetch_add(1, Relaxed);
        match (std::mem::replace(&mut self.working, working), working) {
            (false, true) => self.activity.working.fetch_add(1, Relaxed),
            (true, false) => self.activity.working.fetch_sub(1, Relaxed),
            _ => 0,
        };
    }

    /// Notes the response's status and any miss, and wraps its body so that the bytes sent are counted.
    pub fn answer(mut self, mut response: Response) -> Response<TrackedBody> {
        self.step(false);
        self.status = Some(response.status());
        if let Some(refusal) = response.extensions_mut().remove::<Refusal>() {
            if let Some(wanted) = refusal.wanted {
                self.app.metrics.miss(self.route);
                let audience = self.caller.as_ref().map_or("", Caller::audience);
                self.app.misses.record(*wanted, self.peer, audience, &refusal.message);
            }
            self.why = Some(refusal.message);
        }
        response.map(|body| TrackedBody { body, exchange: self })
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.step(false);
        // nginx's code for a client that left.
        let status = self.status.or(StatusCode::from_u16(499).ok()).unwrap_or_default();
        let took = self.started.elapsed();
        self.app.metrics.request(self.route, &self.method, status, self.sent, took);
        let rest = std::fmt::from_fn(|formatter| {
            self.caller
                .iter()
                .filter_map(Caller::name)
                .try_for_each(|user| write!(formatter, " user={user:?}"))?;
            self.why.iter().try_for_each(|why| write!(formatter, " error={:?}", excerpt(why, 1000)))
        });
        let target = std::fmt::from_fn(|formatter| {
            let path = self.uri.path();
            match path.len() < 1000 && path.is_ascii() {
                true => formatter.write_str(path)?,
                false => formatter.write_str(&excerpt(path, 1000))?,
            }
            // Log the query only for the registry: on other routes it may hold a file's access token.
            let query = self.uri.query().filter(|_| path.starts_with("/v2/"));
            query.iter().try_for_each(|query| write!(formatter, "?{}", excerpt(query, 300)))
        });
        let Self { peer, method, sent, .. } = &*self;
        let code = status.as_u16();
        let micros = took.as_micros();
        let millis = micros / 1000;
        let tenths = micros / 100 % 10;
        let line = format_args!("{peer} {method} {target} {code} {sent} {millis}.{tenths}ms{rest}");
        // A failed request is logged even with `--quiet`. A 401 is not, since it is a normal step of signing
        // in.
        match self.why {
            Some(_) if status != StatusCode::UNAUTHORIZED => self.app.log.always(line),
            _ => self.app.log.note(line),
        }
    }
}

/// A response's body, which owns the [`Exchange`] so that both end together.
pub struct TrackedBody {
    body: Body,
    exchange: Exchange,
}

impl http_body::Body for TrackedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        self.exchange.step(polled.is_pending());
        match &polled {
            Poll::Ready(Some(Ok(frame))) => {
                self.exchange.sent += frame.data_ref().map_or(0, Bytes::len) as u64
            }
            Poll::Ready(Some(Err(cause))) => self.exchange.why = Some(format!("cut short: {cause}")),
            _ => {}
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
