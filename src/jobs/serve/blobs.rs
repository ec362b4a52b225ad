//! Turns blobs of the store into response bodies, using an amount of memory that does not depend on their
//! size.
//!
//! A client that cannot verify a blob itself gets the last bytes only after the server has hashed the blob.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared as SharedFuture};
use tokio::sync::Semaphore;

use crate::model::digest::Digest;
use crate::routes::BodyPart;
use crate::store::{Arriving, BlobReader, REPAIR_HINT, Store, Version};
use crate::util::error::{Error, Result};
use crate::util::fs::blocking;
use crate::util::sync::Shared;

/// Large reads are faster, but each stays in memory until its client takes it. So the large buffers are
/// limited in number, and further clients get small ones.
const LARGE: usize = 256 << 10;
const LARGE_BUFFERS: usize = 96;
const SMALL: usize = 32 << 10;
const HASHED_AT_ONCE: usize = 8;
/// For a smaller blob, the client's second request would cost more than it saves.
const REDIRECTED_FROM: u64 = 1 << 20;
/// If hashing a blob takes longer than this, the server sends the blob itself instead of redirecting.
const VERDICT_TIME: Duration = Duration::from_secs(2);

/// How a blob is checked before a client gets all of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Check {
    /// Only its size is checked. For clients that asked by digest, and so verify the blob themselves.
    Size,
    /// It is hashed once, while it is first sent, and its last bytes wait for the result.
    Digest,
}

/// A hashing task that requests share. It says whether the blob matches its digest, or why it could not be
/// read.
type Verdict = SharedFuture<BoxFuture<'static, Result<bool>>>;

/// Sends blobs, and holds the buffers and hash results that all requests share.
#[derive(Clone)]
pub struct Blobs(Arc<BlobsState>);

struct BlobsState {
    store: Store,
    redirect: bool,
    buffers: Arc<Shared<Vec<Vec<u8>>>>,
    /// The hash result of each blob, valid for the version of its file or object that was hashed.
    verdicts: Shared<std::collections::HashMap<Digest, (Version, Verdict)>>,
    hashing: Arc<Semaphore>,
}

/// A blob being sent, and the hash result that its last bytes must wait for.
struct OpenBlob {
    blob: BlobReader,
    verdict: Option<Verdict>,
}

/// The progress of one response body.
struct Sending {
    blobs: Blobs,
    check: Check,
    /// The parts still to send, each with its unsent range.
    parts: VecDeque<(BodyPart, Range<u64>)>,
    /// The first of those parts, if it is a blob that is open already.
    open: Option<OpenBlob>,
}

impl Blobs {
    pub fn new(store: Store, redirect: bool) -> Self {
        Self(Arc::new(BlobsState {
            store,
            redirect,
            buffers: Arc::new(Shared::new(vec![Vec::new(); LARGE_BUFFERS])),
            verdicts: Shared::default(),
            hashing: Arc::new(Semaphore::new(HASHED_AT_ONCE)),
        }))
    }

    /// With `--redirect`, a signed bucket URL for content that is one large blob. The blob must first pass
    /// `check`. `None` means that the server sends the content itself.
    pub async fn redirect(&self, parts: &[BodyPart], check: Check) -> Result<Option<String>> {
        if !self.0.redirect {
            return Ok(None);
        }
        let &[BodyPart::Blob { digest, size: size @ REDIRECTED_FROM.. }] = parts else { return Ok(None) };
        let blobs = self.clone();
        if let Some(verdict) =
            blocking(move || blobs.open(digest, size, check == Check::Digest)).await?.verdict
        {
            let Ok(is_right) = tokio::time::timeout(VERDICT_TIME, verdict).await else { return Ok(None) };
            is_right?.then_some(()).ok_or_else(|| corrupt(digest))?;
        }
        self.0.store.signed_url(&digest).await.map(Some)
    }

    /// A body with the bytes of `parts` that lie in `range`. Faults that are known up front fail here, while
    /// the client can still get an error status.
    pub async fn body(&self, parts: Vec<BodyPart>, range: Range<u64>, check: Check) -> Result<Body> {
        let mut sending = Sending { blobs: self.clone(), check, parts: VecDeque::new(), open: None };
        let sending = blocking(move || {
            let mut start = 0;
            for part in parts {
                let end = start + part.size();
                // The bytes of this part that lie in `range`, counted from the part's own start.
                let wanted = range.start.clamp(start, end) - start..range.end.clamp(start, end) - start;
                // Every blob is opened now, to find a missing or damaged one. Only the first to send stays
                // open.
                if let BodyPart::Blob { digest, size } = part {
                    let hash_now = check == Check::Digest && !wanted.is_empty();
                    let open = sending.blobs.open(digest, size, hash_now)?;
                    if sending.parts.is_empty() && !wanted.is_empty() {
                        sending.open = Some(open);
                    }
                }
                if !wanted.is_empty() {
                    sending.parts.push_back((part, wanted));
                }
                start = end;
            }
            Ok(sending)
        });
        let mut sending = sending.await?;
        // The first chunk is read ahead of the response's head, so that a failure still gets a status.
        let Some(first) = sending.next().await? else { return Ok(Body::empty()) };
        if sending.parts.is_empty() {
            return Ok(first.into());
        }
        let chunks =
            futures_util::stream::try_unfold((Some(first), sending), async |(first, mut sending)| {
                let chunk = if first.is_some() { first } else { sending.next().await? };
                Ok::<_, Error>(chunk.map(|chunk| (chunk, (None, sending))))
            });
        Ok(Body::from_stream(chunks))
    }

    /// Opens a blob, and fails if it has the wrong size or is known to be corrupt. With `hash`, also starts
    /// hashing it unless that is done or under way.
    fn open(&self, digest: Digest, size: u64, hash: bool) -> Result<OpenBlob> {
        let blob = self.0.store.open_blob(&digest)?;
        if blob.size() != size {
            let found = blob.size();
            return Err(
                Error::failed(format!("blob {digest} has {found} bytes, not {size}")).hint(REPAIR_HINT)
            );
        }
        let version = blob.version().clone();
        let mut verdicts = self.0.verdicts.get();
        let known = verdicts.get(&digest).filter(|(of, _)| *of == version).map(|(_, verdict)| verdict);
        let verdict = match known.map(|verdict| (verdict, verdict.peek())) {
            Some((_, Some(Ok(false)))) => return Err(corrupt(digest)),
            // The hashing is under way.
            Some((verdict, None)) if hash => Some(verdict.clone()),
            // The blob was never hashed, or could not be read the last time.
            None | Some((_, Some(Err(_)))) if hash => {
                let verdict = self.hash(digest, blob.clone());
                verdicts.insert(digest, (version, verdict.clone()));
                Some(verdict)
            }
            // The blob is known to be good, or no hash was asked for.
            _ => None,
        };
        Ok(OpenBlob { blob, verdict })
    }

    fn hash(&self, digest: Digest, blob: BlobReader) -> Verdict {
        let turns = self.0.hashing.clone();
        let store = self.0.store.clone();
        let verdict = async move {
            let _turn = turns.acquire().await;
            blocking(move || Ok(blob.hash(drop).map_err(|cause| store.unreadable(&digest, cause))? == digest))
                .await
        };
        let verdict = verdict.boxed().shared();
        tokio::spawn(verdict.clone());
        verdict
    }

    /// A buffer for reading `range`: a large one from the pool if one is free, and otherwise a small one.
    fn buffer(&self, range: &Range<u64>) -> Buffer {
        let left = usize::try_from(range.end - range.start).unwrap_or(usize::MAX);
        let large = (left > SMALL).then(|| self.0.buffers.get().pop()).flatten();
        match large {
            // The pool starts with empty vectors, which get their memory on first use.
            Some(bytes) if bytes.is_empty() => Buffer(vec![0; LARGE], Some(self.0.buffers.clone())),
            Some(bytes) => Buffer(bytes, Some(self.0.buffers.clone())),
            None => Buffer(vec![0; left.min(SMALL)], None),
        }
    }
}

impl Sending {
    /// The next chunk of the body, or `None` at its end.
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let Some((part, mut range)) = self.parts.pop_front() else { return Ok(None) };
        let (digest, size) = match part {
            BodyPart::Bytes(bytes) => return Ok(Some(bytes.slice(range.start as usize..range.end as usize))),
            BodyPart::Blob { digest, size } => (digest, size),
            BodyPart::Arriving(blob) => return self.next_arriving(blob, range).await.map(Some),
            BodyPart::Unsent(_) | BodyPart::Generated(_) => {
                return Err(Error::failed("these bytes are not at hand"));
            }
        };
        let open = match self.open.take() {
            Some(open) => open,
            None => {
                let blobs = self.blobs.clone();
                let hash = self.check == Check::Digest;
                blocking(move || blobs.open(digest, size, hash)).await?
            }
        };
        let chunk = open.blob.read_range(range.clone(), || self.blobs.buffer(&range)).await;
        let chunk = chunk.map_err(|cause| self.blobs.0.store.unreadable(&digest, cause))?;
        range.start += chunk.len() as u64;
        if !range.is_empty() {
            self.parts.push_front((part, range));
            self.open = Some(open);
        } else if let Some(verdict) = open.verdict
            && !verdict.await?
        {
            return Err(corrupt(digest));
        }
        Ok(Some(chunk))
    }

    /// The next chunk of a blob that `record` is still downloading. Its last byte waits until the blob is
    /// verified.
    async fn next_arriving(&mut self, mut blob: Arriving, mut range: Range<u64>) -> Result<Bytes> {
        // Only the very last byte is held back, so that a waiting client holds no large buffer.
        let end = (range.end - 1).max(range.start + 1);
        let chunk = blob.read(range.start..end, self.blobs.buffer(&(range.start..end))).await?;
        range.start += chunk.len() as u64;
        if range.is_empty() {
            blob.verified().await?;
        } else {
            self.parts.push_front((BodyPart::Arriving(blob), range));
        }
        Ok(chunk)
    }
}

fn corrupt(digest: Digest) -> Error {
    Error::failed(format!("blob {digest} is corrupt")).hint(REPAIR_HINT)
}

/// A read buffer, and the pool that it returns to when dropped.
struct Buffer(Vec<u8>, Option<Arc<Shared<Vec<Vec<u8>>>>>);

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = &self.1 {
            pool.get().push(std::mem::take(&mut self.0));
        }
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}
