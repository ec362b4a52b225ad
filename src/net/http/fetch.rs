//! Fetches one blob into the store, from whichever source has the right bytes.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::pull::Pull;
use super::{Client, Request};
use crate::model::digest::{Checksum, Digest, Hasher};
use crate::model::manifest::{Descriptor, OCTET_STREAM};
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Failure, Fault, first};
use crate::store::{BlobReader, Ingest, IngestKey, Writer};
use crate::util::error::{Error, Result};
use crate::util::fs::blocking;
use crate::util::text::looks_like_html;
use crate::util::wording::size;

/// A blob of up to this size costs far more to sync than to fetch again.
const TINY: u64 = 4 << 10;

/// Looks at a whole blob before it is accepted, and may refuse its source.
pub type Inspect = Arc<dyn Fn(BlobReader) -> Result<(), Fault> + Send + Sync>;

/// One blob to fetch: its sources, and what is known of its bytes.
#[derive(Default)]
pub struct Fetch {
    /// For the progress bar.
    pub label: String,
    /// In the order to try, each with its name for messages.
    pub sources: Vec<(String, Request)>,
    /// With a checksum, the transfer resumes across sources and runs. Without one, the first complete
    /// answer is accepted.
    pub checksum: Option<Checksum>,
    /// With a size, a longer body is refused, and a large blob comes in parallel ranges.
    pub size: Option<u64>,
    pub inspect: Option<Inspect>,
    /// Fetch even if the store has these bytes under another name, to prove that a source really serves
    /// them.
    pub prove: bool,
    /// A tiny blob may be staged in memory, and so be synced with many others at the writer's next flush.
    pub may_stage: bool,
}

/// What [`Client::measure`] learned of a body.
pub struct Measured {
    /// `None` if the body was not read to its end.
    pub digest: Option<Digest>,
    pub size: u64,
    /// The body's first bytes.
    pub start: Vec<u8>,
}

impl Fetch {
    /// Plain GETs of these URLs.
    pub fn of_urls(label: &str, urls: impl IntoIterator<Item = crate::model::url::HttpUrl>) -> Self {
        let sources = urls.into_iter().map(|url| (url.to_string(), Request::get(url))).collect();
        Self { label: label.into(), sources, ..Self::default() }
    }
}

/// A blob that is now in the store.
#[derive(Clone, Copy, Debug)]
pub struct Fetched {
    pub digest: Digest,
    pub size: u64,
    /// The position of the source that finished the blob, or `None` if the store had it already.
    pub source: Option<usize>,
}

impl Client {
    /// Fetches a blob into the store, verified and synced. If several tasks or processes ask for one
    /// checksum at once, only one of them fetches it.
    pub async fn fetch(&self, writer: &Writer, fetch: &Fetch) -> Result<Fetched, Failure> {
        let lock = fetch.checksum.map(|checksum| self.0.fetching.get_or(checksum, Default::default));
        let _only_fetcher = match &lock {
            Some(lock) => Some(lock.lock().await),
            None => None,
        };
        // A tiny blob is read into memory and staged, with no file of its own.
        if let (true, Some(Checksum::Sha256(digest)), Some(size @ ..=TINY)) =
            (fetch.may_stage, fetch.checksum, fetch.size)
        {
            if let Some(held) = held(writer, fetch).await? {
                return Ok(held);
            }
            let (source, bytes) = first(fetch.sources.iter().enumerate(), async |(at, (name, request))| {
                let read = self.read_blob(request, digest, size).await;
                read.map(|bytes| (Some(at), bytes)).map_err(|fault| Failure::of(name, fault))
            })
            .await?;
            writer.stage(OCTET_STREAM, bytes);
            return Ok(Fetched { digest, size, source });
        }
        // Open the blob's unfinished file. While another process has that, wait for it to finish the blob or
        // let go.
        let (ingest, _open) = loop {
            if let Some(held) = held(writer, fetch).await? {
                return Ok(held);
            }
            let open = self.0.transfers.enter(fetch.size.unwrap_or(u64::MAX)).await;
            let writer = writer.clone();
            let checksum = fetch.checksum;
            let start = move || {
                checksum.map_or_else(|| writer.ingest().map(Some), |sum| writer.resume(IngestKey(sum)))
            };
            if let Some(ingest) = blocking(start).await? {
                break (Arc::new(ingest), open);
            }
            drop(open);
            tokio::time::sleep(Duration::from_millis(100)).await;
        };
        // Another process may have finished it while we waited for our turn.
        if let Some(held) = held(writer, fetch).await? {
            return Ok(held);
        }
        check_space(writer, fetch, &ingest)?;
        let requests = fetch.sources.iter().map(|(_, request)| request.clone()).collect();
        let _announced = self.0.arrivals.announce(requests, ingest.follower());
        let meter = self.0.reporter.transfer(&fetch.label, fetch.size);
        first(fetch.sources.iter().enumerate(), async |(at, (name, request))| {
            let pull = Pull::new(self, request, fetch.size, fetch.checksum.is_some(), &ingest, &*meter);
            match finish_from_source(&pull, fetch, &ingest).await {
                Ok((digest, size)) => Ok(Fetched { digest, size, source: Some(at) }),
                // No other source would do better. If the disk has filled up, report that as the cause.
                Err(fault) if fault.cause == Cause::Local => {
                    check_space(writer, fetch, &ingest)?;
                    Err(fault.into())
                }
                Err(fault) => Err(Failure::of(name, fault)),
            }
        })
        .await
    }

    /// Hashes a body without storing it. Unless `whole`, it stops once it has `keep` bytes.
    pub async fn measure(&self, url: &HttpUrl, keep: usize, whole: bool) -> Result<Measured, Fault> {
        let mut response = self.send(&Request::get(url.clone())).await?.success().await?;
        let mut hasher = Hasher::default();
        let mut size = 0;
        let mut start = Vec::new();
        let mut batch = Vec::new();
        loop {
            let chunk = response.chunk().await?;
            let ended = chunk.is_none();
            if let Some(chunk) = chunk {
                if !whole && start.len() == keep {
                    return Ok(Measured { digest: None, size, start });
                }
                start.extend_from_slice(&chunk[..chunk.len().min(keep - start.len())]);
                size += chunk.len() as u64;
                batch.push(chunk);
            }
            if ended || batch.len() == 16 {
                let chunks = std::mem::take(&mut batch);
                let hash = move || {
                    for chunk in chunks.iter() {
                        hasher.update(chunk);
                    }
                    Ok(hasher)
                };
                hasher = blocking(hash).await.map_err(Fault::local)?;
            }
            if ended {
                return Ok(Measured { digest: Some(hasher.finish()), size, start });
            }
        }
    }
}

/// Fails if the disk has no room for the rest of the blob, as far as its size is known.
fn check_space(writer: &Writer, fetch: &Fetch, ingest: &Ingest) -> Result<()> {
    let needed = fetch.size.unwrap_or(0).saturating_sub(ingest.length());
    let Some((root, free)) = writer.free_space().filter(|(_, free)| *free < needed) else { return Ok(()) };
    let root = root.display();
    let needed = size(needed);
    let free = size(free);
    Err(Error::failed(format!("no space left in {root}: a blob needs {needed} more, and {free} is free"))
        .hint("free some space on that disk and run again; what has come so far is kept"))
}

/// Returns the blob if the store has it already, and it passes the inspection.
async fn held(writer: &Writer, fetch: &Fetch) -> Result<Option<Fetched>, Failure> {
    let digest = fetch.checksum.and_then(|checksum| checksum.digest()).filter(|_| !fetch.prove);
    let found =
        digest.and_then(|digest| Some(Fetched { digest, size: writer.blob_size(&digest)?, source: None }));
    let Some(found) = found.filter(|found| fetch.size.is_none_or(|size| size == found.size)) else {
        return Ok(None);
    };
    if let Some(inspect) = fetch.inspect.clone() {
        let file = writer.open_blob(&found.digest)?;
        blocking(move || Ok(inspect(file))).await??;
    }
    Ok(Some(found))
}

/// Finishes the blob from one source, checks it and commits it.
async fn finish_from_source(
    pull: &Pull<'_>,
    fetch: &Fetch,
    ingest: &Arc<Ingest>,
) -> Result<(Digest, u64), Fault> {
    loop {
        let inherited = fetch.checksum.is_some() && ingest.length() > 0;
        pull.run().await?;
        let ingest = ingest.clone();
        let checksum = fetch.checksum;
        let inspect = fetch.inspect.clone();
        let finish = move || {
            let checked = check(&ingest, checksum)?.and_then(|()| match inspect {
                Some(inspect) => inspect(ingest.reader().map_err(Fault::local)?),
                None => Ok(()),
            });
            match checked {
                Ok(()) => ingest.commit().map(Ok),
                Err(fault) => ingest.rewind(true).map(|()| Err(fault)),
            }
        };
        match blocking(finish).await.map_err(Fault::local)? {
            // The wrong bytes may be those that another source, or an earlier run, left.
            Err(fault) if inherited && matches!(fault.cause, Cause::WrongBytes(_)) => {}
            finished => return finished,
        }
    }
}

/// Compares a finished download with its checksum. The outer error is this machine's, and the inner one is
/// the source's.
fn check(ingest: &Ingest, expected: Option<Checksum>) -> Result<Result<(), Fault>> {
    let unreadable = |cause: std::io::Error| Error::failed(format!("cannot read a download back: {cause}"));
    let (expected, found) = match expected {
        None => return Ok(Ok(())),
        Some(sha256 @ Checksum::Sha256(_)) => (sha256, Checksum::Sha256(ingest.digest())),
        Some(other) => (other, other.measure(ingest.reader()?).map_err(unreadable)?),
    };
    if found == expected {
        return Ok(Ok(()));
    }
    let mut start = Vec::new();
    ingest.reader()?.take(512).read_to_end(&mut start).map_err(unreadable)?;
    Ok(Err(wrong_bytes(expected, found, &start)))
}

fn wrong_bytes(expected: Checksum, found: Checksum, start: &[u8]) -> Fault {
    let html = if looks_like_html(start) { "; it looks like HTML, such as a proxy's login page" } else { "" };
    Fault::said(
        Cause::WrongBytes(Some(found)),
        format!("wrong bytes: expected {expected}, found {found}{html}"),
    )
}

impl Client {
    /// Reads a blob into memory, and verifies it.
    pub async fn read_blob(&self, request: &Request, digest: Digest, size: u64) -> Result<Bytes, Fault> {
        let wrong_size = |how: &str| {
            Fault::said(
                Cause::WrongBytes(None),
                format!("wrong bytes: blob {digest} is {how} than its descriptor says"),
            )
        };
        match self.read(request, size).await {
            Err(fault) if fault.cause == Cause::TooLarge => Err(wrong_size("longer")),
            Err(fault) => Err(fault),
            Ok((_, body)) if (body.len() as u64) < size => Err(wrong_size("shorter")),
            Ok((_, body)) => match Digest::of(&body) {
                found if found == digest => Ok(body),
                found => Err(wrong_bytes(Checksum::Sha256(digest), Checksum::Sha256(found), &body)),
            },
        }
    }

    /// Checks that a blob is there, without fetching it.
    pub async fn probe_blob(&self, request: &Request, blob: &Descriptor) -> Result<(), Fault> {
        match self.probe(request).await? {
            // Some registries state no true length in a HEAD.
            Some(size) if size != blob.size && size > 0 => Err(Fault::said(
                Cause::WrongBytes(None),
                format!("blob {} has {size} bytes, not {}", blob.digest, blob.size),
            )),
            _ => Ok(()),
        }
    }
}
