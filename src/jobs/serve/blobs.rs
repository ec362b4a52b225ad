//! Streams blobs out of the store, in memory that depends on neither their size nor their number.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Seek};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared as SharedFuture};
use tokio::sync::Semaphore;

use crate::kinds::common::content::Part;
use crate::model::digest::{Checksum, Digest};
use crate::store::{REPAIR_HINT, Store};
use crate::util::error::{Error, IoContext, Result};
use crate::util::fs::blocking;
use crate::util::sync::Shared;

/// Large reads are faster, but each waits in memory until its client takes it. So there are only
/// so many large buffers, and a crowd gets small ones.
const LARGE: usize = 256 << 10;
const LARGE_BUFFERS: usize = 96;
const SMALL: usize = 32 << 10;
const HASHED_AT_ONCE: usize = 8;

/// How a blob is held against its descriptor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Check {
    /// For clients that asked by digest, and so verify it themselves.
    Size,
    /// Hashed once, while it is first sent. Its last bytes wait for the verdict.
    Digest,
}

/// Whether the blob's bytes are right, or why they could not be read.
type Verdict = SharedFuture<BoxFuture<'static, Result<bool>>>;
/// Differs when a file has been replaced or written to.
type Version = (u64, i64, i64);

#[derive(Clone)]
pub struct Blobs(Arc<State>);

struct State {
    store: Store,
    buffers: Arc<Shared<Vec<Vec<u8>>>>,
    verdicts: Shared<std::collections::HashMap<Digest, (Version, Verdict)>>,
    hashing: Arc<Semaphore>,
}

struct Open {
    file: Arc<File>,
    verdict: Option<Verdict>,
}

struct Sending {
    blobs: Blobs,
    check: Check,
    /// What is left of each part.
    parts: VecDeque<(Part, Range<u64>)>,
    /// The first of them, if it is a blob.
    open: Option<Open>,
}

impl Blobs {
    pub fn new(store: Store) -> Self {
        Self(Arc::new(State {
            store,
            buffers: Arc::new(Shared::new(vec![Vec::new(); LARGE_BUFFERS])),
            verdicts: Shared::default(),
            hashing: Arc::new(Semaphore::new(HASHED_AT_ONCE)),
        }))
    }

    /// The bytes of `parts` that lie in `range`. What can be known to be wrong fails here, while
    /// the client can still be told.
    pub async fn body(&self, parts: Vec<Part>, range: Range<u64>, check: Check) -> Result<Body> {
        let mut sending = Sending { blobs: self.clone(), check, parts: VecDeque::new(), open: None };
        let sending = blocking(move || {
            let mut start = 0;
            for part in parts {
                let end = start + part.size();
                let wanted = range.start.clamp(start, end) - start..range.end.clamp(start, end) - start;
                if let Part::Blob { digest, size } = part {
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

    fn open(&self, digest: Digest, size: u64, hash: bool) -> Result<Open> {
        let file = self.0.store.open_blob(&digest)?;
        let meta = file.metadata().doing("read", &self.0.store.blob_path(&digest))?;
        if meta.len() != size {
            let found = meta.len();
            return Err(
                Error::failed(format!("blob {digest} has {found} bytes, not {size}")).hint(REPAIR_HINT)
            );
        }
        let (file, version) = (Arc::new(file), (meta.ino(), meta.ctime(), meta.ctime_nsec()));
        let mut verdicts = self.0.verdicts.get();
        let known = verdicts.get(&digest).filter(|(of, _)| *of == version).map(|(_, verdict)| verdict);
        let verdict = match known.map(|verdict| (verdict, verdict.peek())) {
            Some((_, Some(Ok(false)))) => return Err(corrupt(digest)),
            Some((verdict, None)) if hash => Some(verdict.clone()),
            None | Some((_, Some(Err(_)))) if hash => {
                let verdict = self.hash(digest, file.clone());
                verdicts.insert(digest, (version, verdict.clone()));
                Some(verdict)
            }
            _ => None,
        };
        Ok(Open { file, verdict })
    }

    fn hash(&self, digest: Digest, file: Arc<File>) -> Verdict {
        let (turns, path) = (self.0.hashing.clone(), self.0.store.blob_path(&digest));
        let verdict = async move {
            let _turn = turns.acquire().await;
            let expected = Checksum::Sha256(digest);
            let measure = move || (&*file).rewind().and_then(|()| expected.measure(&*file));
            blocking(move || Ok(measure().doing("read", &path)? == expected)).await
        };
        let verdict = verdict.boxed().shared();
        tokio::spawn(verdict.clone());
        verdict
    }

    async fn read(&self, file: &Arc<File>, range: &Range<u64>) -> io::Result<Bytes> {
        let (at, left) = (range.start, usize::try_from(range.end - range.start).unwrap_or(usize::MAX));
        let large = (left > SMALL).then(|| self.0.buffers.get().pop()).flatten();
        let mut buffer = match large {
            Some(bytes) if bytes.is_empty() => Buffer(vec![0; LARGE], Some(self.0.buffers.clone())),
            Some(bytes) => Buffer(bytes, Some(self.0.buffers.clone())),
            None => Buffer(vec![0; left.min(SMALL)], None),
        };
        let wanted = left.min(buffer.0.len());
        if let Some(read) = read_cached(file, &mut buffer.0[..wanted], at) {
            return Ok(Bytes::from_owner(buffer).slice(..read));
        }
        let file = file.clone();
        let read = move || {
            file.read_exact_at(&mut buffer.0[..wanted], at)?;
            Ok(Bytes::from_owner(buffer).slice(..wanted))
        };
        tokio::task::spawn_blocking(read).await?
    }
}

impl Sending {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let Some((part, mut range)) = self.parts.pop_front() else { return Ok(None) };
        let (digest, size) = match part {
            Part::Bytes(bytes) => return Ok(Some(bytes.slice(range.start as usize..range.end as usize))),
            Part::Blob { digest, size } => (digest, size),
        };
        let open = match self.open.take() {
            Some(open) => open,
            None => {
                let (blobs, hash) = (self.blobs.clone(), self.check == Check::Digest);
                blocking(move || blobs.open(digest, size, hash)).await?
            }
        };
        let chunk = self.blobs.read(&open.file, &range).await;
        let chunk =
            chunk.map_err(|cause| Error::io("read", &self.blobs.0.store.blob_path(&digest), &cause))?;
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
}

fn corrupt(digest: Digest) -> Error {
    Error::failed(format!("blob {digest} is corrupt")).hint(REPAIR_HINT)
}

/// Reads what the page cache has, which needs no other thread. `None`: it would take the disk.
#[cfg(target_os = "linux")]
fn read_cached(file: &File, buffer: &mut [u8], at: u64) -> Option<usize> {
    let flags = rustix::io::ReadWriteFlags::NOWAIT;
    rustix::io::preadv2(file, &mut [io::IoSliceMut::new(buffer)], at, flags).ok().filter(|read| *read > 0)
}

#[cfg(not(target_os = "linux"))]
fn read_cached(_: &File, _: &mut [u8], _: u64) -> Option<usize> {
    None
}

/// Bytes, and the pool that they go back to once they are sent.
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
