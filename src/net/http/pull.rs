//! Moves a blob's bytes from one source: resumed where it can be, and in parallel ranges if large.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures_util::future::{join, join_all};
use http::StatusCode;
use http::header::{CONTENT_TYPE, ETAG, IF_RANGE, RANGE};

use super::retry::Retry;
use super::{Client, Request, Response};
use crate::net::failure::{Cause, Fault};
use crate::store::Ingest;
use crate::util::fs::blocking;
use crate::util::progress::Meter;
use crate::util::sync::Shared;

/// The least size of one parallel range. A blob of less than twice this size comes in one piece.
const PART: u64 = 12 << 20;
const MAX_PARTS: u64 = 64;
/// How much is gathered for one write off the async threads.
const BATCH: usize = 512 << 10;
/// A broken connection that got this much further has earned a new set of retries.
const HEADWAY: u64 = 16 << 10;

/// The transfer of one blob from one source into an [`Ingest`].
pub struct Pull<'a> {
    client: &'a Client,
    request: Request,
    ingest: &'a Arc<Ingest>,
    meter: &'a dyn Meter,
    size: Option<u64>,
    /// The blob's checksum is known, so bytes from different requests can safely be put together.
    pinned: bool,
    /// The source's ETag. It lets a blob with no checksum resume without mixing two versions.
    etag: Shared<Option<String>>,
    /// Whether to send `Range`. It is cleared once the source mishandles a range.
    ranges: AtomicBool,
    /// Set when one part has failed for good, so that the other parts stop.
    stop: AtomicBool,
}

impl<'a> Pull<'a> {
    pub fn new(
        client: &'a Client,
        request: &Request,
        size: Option<u64>,
        pinned: bool,
        ingest: &'a Arc<Ingest>,
        meter: &'a dyn Meter,
    ) -> Self {
        Self {
            client,
            // Larger blobs go first, so that the longest transfer does not start last.
            request: Request { priority: size.unwrap_or(u64::MAX - 1), ..request.clone() },
            ingest,
            meter,
            size,
            pinned,
            etag: Shared::default(),
            ranges: true.into(),
            stop: false.into(),
        }
    }

    /// Brings the blob to its end. Whether the bytes are right is for the caller to check.
    pub async fn run(&self) -> Result<(), Fault> {
        let mut retry = Retry::new(self.client);
        let mut furthest = self.ingest.length();
        loop {
            let fault = match self.pass().await {
                Ok(true) => return Ok(()),
                Ok(false) => continue,
                Err(fault) => fault,
            };
            // A transfer that keeps getting further may break any number of times. Otherwise, `stop` means
            // that one of the parallel parts has already given up.
            if fault.cause == Cause::Broken && self.ingest.length() >= furthest + HEADWAY {
                retry = Retry::new(self.client);
                furthest = self.ingest.length();
            } else if self.stop.load(Relaxed) {
                return Err(fault);
            }
            retry.after(fault).await?;
        }
    }

    /// Tries once to fetch the rest of the blob. Returns `false` if it must be tried again without ranges.
    async fn pass(&self) -> Result<bool, Fault> {
        // Resuming is safe only if a checksum or an ETag would show that the blob has changed meanwhile.
        // Otherwise, or if more bytes are here than the blob has, start again from nothing.
        let etag = self.etag.get().clone().filter(|_| !self.pinned);
        let ranges = self.ranges.load(Relaxed) && (self.pinned || etag.is_some());
        self.stop.store(false, Relaxed);
        self.rewind(!ranges || self.size.is_some_and(|size| self.ingest.length() > size))?;
        let start = self.ingest.length();
        if self.size == Some(start) && start > 0 {
            return Ok(true);
        }
        let left = self.size.map_or(0, |size| size - start);
        let parts = if ranges && self.pinned && self.client.jobs() > 1 {
            (left / PART).clamp(1, MAX_PARTS)
        } else {
            1
        };
        // The offset at which a part starts. The last part takes the remainder.
        let bound = |part: u64| if part == parts { start + left } else { start + left / parts * part };
        let mut request = match (parts, start) {
            (1, 0) => self.request.clone(),
            (1, _) => self.request.clone().header(RANGE, &format!("bytes={start}-")),
            _ => self.ranged(start, bound(1)),
        };
        if let Some(etag) = etag.as_ref().filter(|_| start > 0) {
            request = request.header(IF_RANGE, etag);
        }
        let ranged = request.headers.contains_key(RANGE);
        let response = self.client.attempt(&request).await?;
        if ranged && response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
            return Ok(self.distrust_ranges());
        }
        let response = response.success().await?;
        // The source sends the whole blob, whatever was asked for. Keep its ETag for a later resume, unless
        // that is a weak one (`W/"…"`), which does not promise the same bytes.
        if response.status() != StatusCode::PARTIAL_CONTENT {
            self.rewind(true)?;
            *self.etag.get() = response.header(ETAG).filter(|etag| etag.starts_with('"')).map(str::to_owned);
            self.check_size(&response, response.length())?;
            self.start_at(0, self.size.or(response.length()));
            return self.stream(response, &mut 0, self.size).await.map(|()| true);
        }
        // Some servers honour `Range` and ignore `If-Range`.
        let unchanged = etag.is_none_or(|etag| response.header(ETAG) == Some(&etag));
        let Some(range) = response.range().filter(|range| range.start == start && unchanged) else {
            let fault = Fault::said(Cause::Unusable, "it sends a part where the whole was asked for");
            return if ranged { Ok(self.distrust_ranges()) } else { Err(fault) };
        };
        self.check_size(&response, range.total)?;
        if parts == 1 {
            return self.stream(response, &mut start.clone(), self.size.or(range.total)).await.map(|()| true);
        }
        // Wait for every part, even after an error. A cancelled part's write could land after the next rewind.
        let others = join_all((1..parts).map(|part| self.part(None, bound(part), bound(part + 1))));
        let (first, others) = join(self.part(Some(response), start, bound(1)), others).await;
        others.into_iter().chain([first]).collect::<Result<(), Fault>>()?;
        Ok(self.ranges.load(Relaxed))
    }

    fn ranged(&self, start: u64, end: u64) -> Request {
        self.request.clone().header(RANGE, &format!("bytes={start}-{}", end - 1))
    }

    /// Stops the running parts, and makes the next pass fetch the blob in one piece. Always returns `false`,
    /// which is how [`Pull::pass`] asks for that next pass.
    fn distrust_ranges(&self) -> bool {
        self.ranges.store(false, Relaxed);
        self.stop.store(true, Relaxed);
        false
    }

    /// Drops the bytes beyond the first hole, or with `restart` all bytes.
    fn rewind(&self, restart: bool) -> Result<(), Fault> {
        self.ingest.rewind(restart).map_err(Fault::local)?;
        self.start_at(self.ingest.length(), self.size);
        Ok(())
    }

    /// Tells the progress bar, and those who read the blob while it arrives, where the transfer stands.
    fn start_at(&self, done: u64, size: Option<u64>) {
        self.meter.reset(done, size);
        self.ingest.expect(size);
    }

    /// Fails if the size that the server has `stated` is not the expected one.
    fn check_size(&self, response: &Response, stated: Option<u64>) -> Result<(), Fault> {
        let Some((size, stated)) = self.size.zip(stated).filter(|(size, stated)| size != stated) else {
            return Ok(());
        };
        let html = response.header(CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/html"));
        Err(Fault::said(
            Cause::WrongBytes(None),
            format!(
                "wrong bytes: the body is {} than its descriptor says: {stated} bytes, not {size}{}",
                if stated > size { "longer" } else { "shorter" },
                if html { "; it looks like HTML" } else { "" }
            ),
        ))
    }

    /// Fetches one range, with retries of its own. `answered` is the response for the first range, which
    /// [`Pull::pass`] already has.
    async fn part(&self, mut answered: Option<Response>, mut at: u64, end: u64) -> Result<(), Fault> {
        let mut retry = Retry::new(self.client);
        while at < end && !self.stop.load(Relaxed) {
            let before = at;
            let step = async {
                let response = match answered.take() {
                    Some(response) => response,
                    None => self.client.attempt(&self.ranged(at, end)).await?.success().await?,
                };
                if response.range().is_none_or(|range| range.start != at || range.end > end) {
                    self.distrust_ranges();
                    return Ok(());
                }
                self.stream(response, &mut at, Some(end)).await
            };
            let Err(fault) = step.await else { continue };
            if fault.cause == Cause::Broken && at >= before + HEADWAY {
                retry = Retry::new(self.client);
            }
            retry.after(fault).await.inspect_err(|_| self.stop.store(true, Relaxed))?;
        }
        Ok(())
    }

    /// Writes a body from `at` on, and moves `at` past all that came, also when it then fails.
    async fn stream(&self, mut response: Response, at: &mut u64, end: Option<u64>) -> Result<(), Fault> {
        let mut batch = Vec::new();
        let mut gathered = 0;
        let ended = loop {
            // A pause is a good time to write: what is on disk survives a kill.
            let next = {
                let mut next = std::pin::pin!(response.chunk());
                match tokio::time::timeout(std::time::Duration::from_millis(100), &mut next).await {
                    Ok(next) => next,
                    Err(_) => {
                        gathered = 0;
                        self.write(&mut batch, at).await?;
                        next.await
                    }
                }
            };
            match next {
                Ok(Some(chunk)) => {
                    gathered += chunk.len();
                    batch.push(chunk);
                }
                ended => break ended.map(drop),
            }
            if end.is_some_and(|end| *at + gathered as u64 > end) {
                return Err(Fault::said(
                    Cause::WrongBytes(None),
                    "wrong bytes: the body is longer than its descriptor says",
                ));
            }
            if gathered >= BATCH {
                gathered = 0;
                self.write(&mut batch, at).await?;
                if self.stop.load(Relaxed) {
                    return Ok(());
                }
            }
        };
        drop(response);
        self.write(&mut batch, at).await?;
        // A body that ends cleanly but too early counts as a broken connection, so that it is resumed.
        match end.filter(|end| *at < *end) {
            Some(end) => {
                ended.and(Err(Fault::said(Cause::Broken, format!("the body ended at byte {at} of {end}"))))
            }
            None => ended,
        }
    }

    async fn write(&self, batch: &mut Vec<Bytes>, at: &mut u64) -> Result<(), Fault> {
        let chunks = std::mem::take(batch);
        let ingest = self.ingest.clone();
        let offset = *at;
        let length: u64 = chunks.iter().map(|chunk| chunk.len() as u64).sum();
        if length > 0 {
            let write =
                move || ingest.write_at(offset, &Vec::from_iter(chunks.iter().map(|chunk| &chunk[..])));
            blocking(write).await.map_err(Fault::local)?;
            self.meter.advance(length);
            *at += length;
        }
        Ok(())
    }
}
