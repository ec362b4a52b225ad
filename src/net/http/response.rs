//! An HTTP response. Reading its body keeps to `--limit-rate`, and fails if the body almost stops coming.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AsHeaderName, CONTENT_LENGTH, CONTENT_RANGE};
use http::{HeaderMap, Method, StatusCode};
use tokio::time::Instant;

use super::gate::Permit;
use super::hints::{CERTIFICATE_HINT, TIMEOUT_HINT, sign_in_hint};
use super::host::Host;
use super::proxy::through;
use super::{Client, Hop};
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault, innermost};
use crate::util::text::looks_like_html;
use crate::util::wording::{excerpt, size};

/// A body that comes slower than this many bytes a second, for a whole timeout, has stalled.
const SLOWEST: f64 = 256.0;

/// An HTTP response whose body is not read yet. It holds the request's permits, and logs the request when
/// it is dropped.
pub struct Response {
    inner: reqwest::Response,
    client: Client,
    url: HttpUrl,
    host: Arc<Host>,
    window: StallWindow,
    _permits: Option<[Permit; 2]>,
    of_registry: bool,
    /// Where the request's login came from.
    login: Option<String>,
    /// For the log: the request, and the bytes that went and came.
    method: Method,
    start: Instant,
    bytes: u64,
}

/// The time spent waiting, and the bytes that came, since the body last proved to be moving.
#[derive(Default)]
struct StallWindow {
    waited: Duration,
    bytes: usize,
}

impl Drop for Response {
    fn drop(&mut self) {
        let Self { method, url, bytes, start, .. } = &*self;
        tracing::info!(
            "{method} {url}{}: {}, {} in {:.1?}",
            through(self.client.proxy(url)),
            self.status(),
            size(*bytes),
            start.elapsed()
        );
    }
}

/// A `Content-Range`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentRange {
    pub start: u64,
    /// One past the last byte.
    pub end: u64,
    pub total: Option<u64>,
}

impl Response {
    pub(super) fn new(
        inner: reqwest::Response,
        client: Client,
        hop: &Hop<'_>,
        host: Arc<Host>,
        start: Instant,
    ) -> Self {
        host.answered();
        // An empty body is complete already, and nobody may read it to its end.
        if inner.content_length() == Some(0) && inner.status() != StatusCode::TOO_MANY_REQUESTS {
            host.delivered();
        }
        Self {
            inner,
            client,
            url: hop.url.clone(),
            host,
            window: Default::default(),
            _permits: None,
            of_registry: hop.request.scope.is_some(),
            login: None,
            method: hop.request.method.clone(),
            start,
            bytes: hop.request.body.size(),
        }
    }

    pub(super) fn holding(mut self, permits: [Permit; 2]) -> Self {
        self._permits = Some(permits);
        self
    }

    pub(super) fn signed_in_with(mut self, place: Option<&str>) -> Self {
        self.login = place.map(str::to_owned);
        self
    }

    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    pub(super) fn url(&self) -> &HttpUrl {
        &self.url
    }

    pub fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers().get(name)?.to_str().ok()
    }

    /// Its `Content-Length`, also for a HEAD.
    pub fn length(&self) -> Option<u64> {
        self.header(CONTENT_LENGTH)?.trim().parse().ok()
    }

    pub(super) fn range(&self) -> Option<ContentRange> {
        let (span, total) = self.header(CONTENT_RANGE)?.trim().strip_prefix("bytes ")?.split_once('/')?;
        let (start, last) = span.split_once('-')?;
        let start = start.parse().ok()?;
        let end = last.parse::<u64>().ok()?.checked_add(1)?;
        (start < end).then(|| ContentRange { start, end, total: total.parse().ok() })
    }

    /// The next piece of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        let timeout = self.client.0.options.timeout;
        let start = Instant::now();
        // The timeout runs on across chunks until enough bytes have come, so that a trickle counts as a
        // stall. Only the time spent waiting for the source counts.
        let fault = match tokio::time::timeout(timeout.saturating_sub(self.window.waited), self.inner.chunk())
            .await
        {
            Ok(Ok(Some(chunk))) => {
                self.window.waited += start.elapsed();
                self.window.bytes += chunk.len();
                if self.window.bytes as f64 >= SLOWEST * timeout.as_secs_f64() {
                    self.window = Default::default();
                }
                self.bytes += chunk.len() as u64;
                self.client.moved(chunk.len()).await;
                return Ok(Some(chunk));
            }
            Ok(Ok(None)) => {
                if self.status() != StatusCode::TOO_MANY_REQUESTS {
                    self.host.delivered();
                }
                return Ok(None);
            }
            Ok(Err(cause)) => Fault::said(
                Cause::Broken,
                format!("the connection to {} broke: {}", self.host.name, innermost(&cause)),
            ),
            Err(_) => Fault::said(
                Cause::Stalled,
                format!("{} stalled: {} in {timeout:?}", self.host.name, size(self.window.bytes as u64)),
            )
            .hint(TIMEOUT_HINT),
        };
        Err(fault.blame(&self.url))
    }

    /// The whole body. One of more than `limit` bytes is refused.
    pub async fn bytes(&mut self, limit: u64) -> Result<Bytes, Fault> {
        let mut body = Vec::new();
        let append = |chunk: &[u8]| {
            body.extend_from_slice(chunk);
            Ok(())
        };
        self.each_chunk(limit, append).await?;
        Ok(body.into())
    }

    pub(super) async fn each_chunk(
        &mut self,
        limit: u64,
        mut take: impl FnMut(&[u8]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let too_large = || {
            Fault::said(Cause::TooLarge, format!("the answer is larger than the limit of {}", size(limit)))
        };
        if self.inner.content_length().is_some_and(|length| length > limit) {
            return Err(too_large());
        }
        let mut length = 0;
        while let Some(chunk) = self.chunk().await? {
            length += chunk.len() as u64;
            if length > limit {
                return Err(too_large());
            }
            take(&chunk)?;
        }
        Ok(())
    }

    /// Reads a short body to its end, so that the connection can be used again.
    pub async fn discard(mut self) {
        let _ = tokio::time::timeout(Duration::from_secs(1), self.bytes(64 << 10)).await;
    }

    /// Returns the response if its status is 2xx, and otherwise [`Response::into_fault`].
    pub async fn success(self) -> Result<Self, Fault> {
        if self.status().is_success() { Ok(self) } else { Err(self.into_fault().await) }
    }

    /// Turns an error response into a fault, with the status, the server's explanation and a hint.
    pub async fn into_fault(mut self) -> Fault {
        let status = self.status();
        let body = self.bytes(64 << 10).await.unwrap_or_default();
        let explanation = explanation(without_query(&body, &self.url).as_bytes());
        let said =
            if explanation.is_empty() { status.to_string() } else { format!("{status}: {explanation}") };
        let proxy = self.client.proxy(&self.url);
        // Over plain HTTP, the answer may be the proxy's own.
        let way = through(proxy.filter(|_| self.url.expose().scheme() == "http"));
        let fault =
            Fault::said(Cause::Status(status.as_u16()), said + if way.is_empty() { "" } else { "," } + &way);
        match (status.as_u16(), proxy) {
            // tinyproxy answers a wrong proxy password with 401, and not 407.
            (401, Some(proxy)) if !way.is_empty() && !proxy.url.username().is_empty() => fault.hint(format!(
                "{}; or {}",
                proxy.password_hint(),
                sign_in_hint(&self.host.name, self.login.as_deref(), self.of_registry)
            )),
            (401 | 403, _) => {
                fault.hint(sign_in_hint(&self.host.name, self.login.as_deref(), self.of_registry))
            }
            (404 | 410, _) => fault.hint("check its spelling, or add a mirror or an alternate"),
            (407, Some(proxy)) => fault.hint(proxy.password_hint()),
            // nginx's answer to a missing or wrong client certificate.
            (400 | 495 | 496, _) if explanation.contains("SSL certificate") => {
                Fault { cause: Cause::Untrusted, ..fault.hint(CERTIFICATE_HINT) }
            }
            _ => fault,
        }
    }
}

/// The body with the values of the URL's query replaced by `***`. A server may repeat them, escaped or not,
/// and they may be secrets.
fn without_query(body: &[u8], url: &HttpUrl) -> String {
    let url = url.expose();
    let mut text = String::from_utf8_lossy(body).into_owned();
    // Each value both as it is written and decoded. A very short one is no secret, and would match other
    // text.
    let written = url
        .query()
        .into_iter()
        .flat_map(|query| query.split('&'))
        .filter_map(|pair| pair.rsplit('=').find(|part| !part.is_empty()));
    for value in written
        .map(Into::into)
        .chain(url.query_pairs().map(|(_, value)| value))
        .filter(|value| value.len() > 3)
    {
        text = text.replace(&*value, "***");
    }
    text
}

/// What an error's body says: a registry's messages, a page's title, or its text.
fn explanation(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);
    let between = |open: &str, close: &str| Some(text.split_once(open)?.1.split_once(close)?.0);
    let json: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let errors = json["errors"].as_array().into_iter().flatten();
    let messages: Vec<&str> =
        errors.filter_map(|error| error["message"].as_str().or(error["code"].as_str())).collect();
    let explanation = match (looks_like_html(body), between("<Message>", "</Message>")) {
        _ if !messages.is_empty() => &messages.join("; "),
        (true, _) => between("<title>", "</title>").unwrap_or_default(),
        // Object storage repeats the signed URL in the rest of its XML.
        (false, Some(message)) => message,
        (false, None) => &text,
    };
    excerpt(explanation, 300)
}
