//! Sends one blob for `push`: by mounting it from another repository, in one request, or in chunks that can
//! be resumed.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use http::header::{CONTENT_RANGE, CONTENT_TYPE, LOCATION, RANGE};
use http::{HeaderMap, Method, StatusCode};

use super::remote::{Remote, explain};
use crate::model::manifest::{Descriptor, MAX_SIZE, OCTET_STREAM};
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault};
use crate::net::http::{Body, Request};
use crate::store::Store;

const SMALLEST_CHUNK: u64 = 64 << 10;
/// Under Cloudflare's limit of 100 MB.
const LARGEST_CHUNK: u64 = 64 << 20;
/// How often a chunked upload may be resumed without getting any further.
const MAX_SETBACKS: u32 = 3;

/// How a blob got into a repository.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sent {
    Uploaded,
    Mounted,
}

/// The largest request body to send. It starts unlimited, and drops when the registry's proxy refuses a size.
pub struct BodyLimit(AtomicU64);

impl Default for BodyLimit {
    fn default() -> Self {
        Self(u64::MAX.into())
    }
}

impl BodyLimit {
    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Lowers the limit after a body of `size` was refused. Returns false if there is no smaller size to try.
    fn refused(&self, size: u64) -> bool {
        self.0.fetch_min(below(size), Relaxed);
        size > SMALLEST_CHUNK
    }
}

/// The chunk size to try below `size`: the next lower power of two, within the bounds.
fn below(size: u64) -> u64 {
    (size.next_power_of_two() / 2).clamp(SMALLEST_CHUNK, LARGEST_CHUNK)
}

/// One blob on its way to one repository.
pub struct Upload<'a> {
    pub remote: &'a Remote<'a>,
    pub store: &'a Store,
    pub limit: &'a BodyLimit,
    pub blob: &'a Descriptor,
}

/// An upload that the registry has opened.
struct UploadSession {
    url: HttpUrl,
    /// How many bytes the registry has received.
    offset: u64,
    smallest_chunk: u64,
}

impl UploadSession {
    /// Takes the URL for the next request from a response's `Location`.
    fn follow(&mut self, headers: &HeaderMap) -> Result<(), Fault> {
        if let Some(next) = headers.get(LOCATION).and_then(|value| value.to_str().ok()) {
            self.url = self.url.join(next).map_err(Fault::unusable)?;
        }
        Ok(())
    }
}

impl Upload<'_> {
    /// Mounts the blob from the repository `from` if the registry allows that, and otherwise uploads it.
    pub async fn send(&self, from: Option<&str>) -> Result<Sent, Fault> {
        let sent = match self.whole(from).await {
            // Start over once: a broken upload spoils its session, and some registries answer a mount that
            // they will not do with an error.
            Err(fault) if fault.is_absent() || fault.cause == Cause::Status(416) => self.whole(None).await,
            sent => sent,
        };
        let sent = match sent {
            Err(fault) if fault.cause == Cause::Status(413) && self.limit.refused(self.blob.size) => {
                self.in_chunks(None).await
            }
            // Fall back to chunks: a proxy may hang up on a large body, and a bad link loses only one chunk
            // at a time.
            Err(fault)
                if matches!(fault.cause, Cause::Broken | Cause::Status(416))
                    && self.blob.size > SMALLEST_CHUNK =>
            {
                self.in_chunks(None).await
            }
            sent => sent,
        };
        sent.map_err(|fault| explain(fault, &format!("blob {}", self.blob.digest.short())))
    }

    /// Mounts the blob or uploads it in one request. A blob above the known limit goes in chunks.
    async fn whole(&self, from: Option<&str>) -> Result<Sent, Fault> {
        let Some(session) = self.start(from).await? else { return Ok(Sent::Mounted) };
        let body = match self.blob.size {
            size if size > self.limit.get() => return self.in_chunks(Some(session)).await,
            0..=MAX_SIZE => {
                Body::Bytes(self.store.read_blob(&self.blob.digest, self.blob.size).map_err(Fault::local)?)
            }
            size => self.part(0..size)?,
        };
        self.finish(&session, body).await
    }

    fn part(&self, range: std::ops::Range<u64>) -> Result<Body, Fault> {
        Ok(Body::Blob(self.store.open_blob(&self.blob.digest).map_err(Fault::local)?, range))
    }

    /// Opens an upload, or mounts the blob. `None` means that it was mounted.
    async fn start(&self, from: Option<&str>) -> Result<Option<UploadSession>, Fault> {
        let mut start = self.remote.request(Method::POST, "blobs/uploads/");
        if let Some(from) = from {
            start.url = with_query(&start.url, &[("mount", &self.blob.digest.to_string()), ("from", from)])?;
            start.scope = start.scope.map(|scope| format!("{scope} repository:{from}:pull"));
        }
        let started =
            self.remote.client.send(&start).await?.success().await.map_err(|fault| match fault.cause {
                Cause::Status(404) if from.is_none() => {
                    Fault { cause: Cause::NoRepository, ..fault }.hint(format!(
                        "this registry does not make a repository on a push: create {} first",
                        self.remote.path
                    ))
                }
                Cause::Status(405) => {
                    fault.hint("the registry is read-only; `stowage serve` takes pushes with --allow-push")
                }
                _ => fault,
            })?;
        if from.is_some() && started.status() == StatusCode::CREATED {
            return Ok(None);
        }
        let nowhere = || Fault::said(Cause::Unusable, "the registry names no place to upload to");
        let url = start.url.join(started.header(LOCATION).ok_or_else(nowhere)?).map_err(Fault::unusable)?;
        let smallest_chunk =
            started.header("oci-chunk-min-length").and_then(|size| size.parse().ok()).unwrap_or(0);
        Ok(Some(UploadSession { url, offset: 0, smallest_chunk }))
    }

    fn request(&self, method: Method, url: HttpUrl, body: Body) -> Request {
        Request { url, body, priority: self.blob.size, ..self.remote.request(method, "") }
            .header(CONTENT_TYPE, OCTET_STREAM)
    }

    async fn finish(&self, session: &UploadSession, body: Body) -> Result<Sent, Fault> {
        let url = with_query(&session.url, &[("digest", &self.blob.digest.to_string())])?;
        self.remote.client.read(&self.request(Method::PUT, url, body), MAX_SIZE).await.map(|_| Sent::Uploaded)
    }

    /// Uploads in chunks, continuing `open` if there is one. After a failure it resumes, with smaller chunks
    /// if it made no progress.
    async fn in_chunks(&self, mut open: Option<UploadSession>) -> Result<Sent, Fault> {
        let mut largest = below(self.blob.size);
        let mut setbacks = 0;
        let mut furthest = 0;
        loop {
            let mut session = match open.take() {
                Some(session) => session,
                None => self
                    .start(None)
                    .await?
                    .ok_or_else(|| Fault::said(Cause::Unusable, "it starts no upload"))?,
            };
            if session.offset == self.blob.size {
                return self.finish(&session, Body::None).await;
            }
            let length = largest
                .min(self.limit.get())
                .max(session.smallest_chunk)
                .min(self.blob.size - session.offset);
            let start = session.offset;
            let end = session.offset + length;
            let patch = self.request(Method::PATCH, session.url.clone(), self.part(start..end)?);
            let fault = match self
                .remote
                .client
                .read(&patch.header(CONTENT_RANGE, &format!("{start}-{}", end - 1)), MAX_SIZE)
                .await
            {
                // Count the offset ourselves, since ECR's `Range` in this answer cannot be relied on.
                Ok((headers, _)) => {
                    session.follow(&headers)?;
                    open = Some(UploadSession { offset: end, ..session });
                    continue;
                }
                Err(fault) => fault,
            };
            // The chunk was too large for a proxy. Try a smaller one, if the registry allows that.
            if fault.cause == Cause::Status(413)
                && length > session.smallest_chunk
                && self.limit.refused(length)
            {
                open = Some(session);
                continue;
            }
            open = match fault.cause {
                Cause::Broken | Cause::Status(400 | 404 | 416 | 500..) if !fault.lasting => {
                    self.resume(session).await
                }
                _ => return Err(fault),
            };
            let reached = open.as_ref().map_or(0, |session| session.offset);
            if reached > furthest {
                setbacks = 0;
                furthest = reached;
            } else {
                setbacks += 1;
            }
            if setbacks > MAX_SETBACKS {
                return Err(fault);
            }
            largest = if setbacks > 0 { below(largest / 2) } else { largest };
        }
    }

    /// Asks the registry how far a session has got. `None` means that the session is lost.
    async fn resume(&self, mut session: UploadSession) -> Option<UploadSession> {
        let status = self.request(Method::GET, session.url.clone(), Body::None);
        let (headers, _) = self.remote.client.read(&status, MAX_SIZE).await.ok()?;
        session.follow(&headers).ok()?;
        // An empty upload is `0-0` too.
        session.offset = match headers.get(RANGE)?.to_str().ok()?.rsplit_once('-')?.1.parse::<u64>().ok()? {
            0 => 0,
            last => last.checked_add(1).filter(|offset| *offset <= self.blob.size)?,
        };
        tracing::debug!("the upload of {} goes on at byte {}", self.blob.digest, session.offset);
        Some(session)
    }
}

fn with_query(url: &HttpUrl, pairs: &[(&str, &str)]) -> Result<HttpUrl, Fault> {
    let mut url = url.expose().clone();
    url.query_pairs_mut().extend_pairs(pairs);
    url.as_str().parse().map_err(Fault::unusable)
}
