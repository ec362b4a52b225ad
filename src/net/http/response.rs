//! An answer, whose body is read under the stall rule and the rate limit.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AsHeaderName, CONTENT_LENGTH, CONTENT_RANGE};
use http::{HeaderMap, StatusCode};
use tokio::time::Instant;

use super::Client;
use super::gate::Permit;
use super::host::Host;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault, innermost};
use crate::util::text::looks_like_html;
use crate::util::wording::{excerpt, size};

/// A body that comes slower than this many bytes a second, for a whole timeout, has stalled.
const SLOWEST: f64 = 256.0;

pub struct Response {
    inner: reqwest::Response,
    client: Client,
    url: HttpUrl,
    host: Arc<Host>,
    /// The time spent waiting, and the bytes that came, since the body last proved to be moving.
    window: (Duration, usize),
    _permits: Option<[Permit; 2]>,
}

/// A `Content-Range`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub start: u64,
    /// One past the last byte.
    pub end: u64,
    pub total: Option<u64>,
}

impl Response {
    pub(super) fn new(inner: reqwest::Response, client: Client, url: HttpUrl, host: Arc<Host>) -> Self {
        host.answered();
        if inner.content_length() == Some(0) && inner.status() != StatusCode::TOO_MANY_REQUESTS {
            host.delivered();
        }
        Self { inner, client, url, host, window: Default::default(), _permits: None }
    }

    pub(super) fn holding(self, permits: [Permit; 2]) -> Self {
        Self { _permits: Some(permits), ..self }
    }

    pub fn status(&self) -> StatusCode {
        self.inner.status()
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

    pub(super) fn range(&self) -> Option<Range> {
        let (span, total) = self.header(CONTENT_RANGE)?.trim().strip_prefix("bytes ")?.split_once('/')?;
        let (start, last) = span.split_once('-')?;
        let (start, end) = (start.parse().ok()?, last.parse::<u64>().ok()?.checked_add(1)?);
        (start < end).then(|| Range { start, end, total: total.parse().ok() })
    }

    /// The next piece of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        let (timeout, start) = (self.client.0.options.timeout, Instant::now());
        let fault =
            match tokio::time::timeout(timeout.saturating_sub(self.window.0), self.inner.chunk()).await {
                Ok(Ok(Some(chunk))) => {
                    self.window = (self.window.0 + start.elapsed(), self.window.1 + chunk.len());
                    if self.window.1 as f64 >= SLOWEST * timeout.as_secs_f64() {
                        self.window = Default::default();
                    }
                    self.client.pace(chunk.len()).await;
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
                    format!("{} stalled: {} in {timeout:?}", self.host.name, size(self.window.1 as u64)),
                ),
            };
        Err(fault.blame(&self.url))
    }

    /// The whole body. One of more than `limit` bytes is refused.
    pub async fn bytes(&mut self, limit: u64) -> Result<Bytes, Fault> {
        let too_large = || {
            Fault::said(Cause::TooLarge, format!("the answer is larger than the limit of {}", size(limit)))
        };
        if self.inner.content_length().is_some_and(|length| length > limit) {
            return Err(too_large());
        }
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if (body.len() + chunk.len()) as u64 > limit {
                return Err(too_large());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body.into())
    }

    /// Reads a short body to its end, so that the connection can be used again.
    pub async fn discard(mut self) {
        let _ = tokio::time::timeout(Duration::from_secs(1), self.bytes(64 << 10)).await;
    }

    /// Itself for a 2xx, else [`Response::into_fault`].
    pub async fn success(self) -> Result<Self, Fault> {
        if self.status().is_success() { Ok(self) } else { Err(self.into_fault().await) }
    }

    /// The status, with the server's own words.
    pub async fn into_fault(mut self) -> Fault {
        let status = self.status();
        let words = words(&self.bytes(64 << 10).await.unwrap_or_default());
        let said = if words.is_empty() { status.to_string() } else { format!("{status}: {words}") };
        let fault = Fault::said(Cause::Status(status.as_u16()), said);
        match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                fault.hint("it may be private or deleted: sign in with `docker login` or `podman login`, or add an alternate")
            }
            StatusCode::NOT_FOUND | StatusCode::GONE => fault.hint("check its spelling, or add a mirror or an alternate"),
            _ => fault,
        }
    }
}

/// What an error's body says: a registry's messages, a page's title, or its text.
fn words(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);
    let between = |open: &str, close: &str| Some(text.split_once(open)?.1.split_once(close)?.0);
    let json: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let errors = json["errors"].as_array().into_iter().flatten();
    let messages: Vec<&str> =
        errors.filter_map(|error| error["message"].as_str().or(error["code"].as_str())).collect();
    let words = match (looks_like_html(body), between("<Message>", "</Message>")) {
        _ if !messages.is_empty() => &messages.join("; "),
        (true, _) => between("<title>", "</title>").unwrap_or_default(),
        // Object storage repeats the signed URL in the rest of its XML.
        (false, Some(message)) => message,
        (false, None) => &text,
    };
    excerpt(words, 300)
}
