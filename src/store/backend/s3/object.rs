//! Reads an object by ranges, over one request for as long as the reads follow each other.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use object_store::{GetOptions, ObjectStore};
use tokio::sync::Mutex;

use super::address::Connection;
use super::service::{Service, wait};
use crate::store::blob::Remote;
use crate::util::error::{Error, Result};

/// A reader that does not say how much it wants is first given this, and then ever more.
const FIRST_RANGE: u64 = 256 << 10;
/// Reading past this much is cheaper than a new request.
const SKIP: u64 = 512 << 10;

/// One object of the bucket, open for reading.
pub struct Object {
    service: Arc<Service>,
    name: Arc<str>,
    size: u64,
    cursor: Mutex<Cursor>,
}

/// The response that is being read, and the position in it.
#[derive(Default)]
struct Cursor {
    /// The last bytes that came, and where they end.
    chunk: Bytes,
    position: u64,
    /// Gives the bytes from `position` to the end of `asked`.
    body: Option<BoxStream<'static, object_store::Result<Bytes>>>,
    asked: Range<u64>,
}

impl Object {
    pub fn new(service: Arc<Service>, name: Arc<str>, size: u64) -> Self {
        Self { service, name, size, cursor: Mutex::default() }
    }

    /// Some bytes from `start` on. A new request asks for those up to `end`.
    async fn next(&self, connection: &Connection, start: u64, end: Option<u64>) -> Result<Bytes> {
        let cursor = &mut *self.cursor.lock().await;
        loop {
            // The bytes may still be in the last chunk that arrived.
            let back = cursor.position.saturating_sub(start) as usize;
            if (1..=cursor.chunk.len()).contains(&back) {
                return Ok(cursor.chunk.slice(cursor.chunk.len() - back..));
            }
            // Keep reading the open response if it will reach `start` soon. Otherwise send a new request.
            let is_near = (cursor.position..cursor.asked.end.min(cursor.position + SKIP)).contains(&start);
            let Some(body) = cursor.body.as_mut().filter(|_| is_near) else {
                // A reader that goes on where the last range ended gets a range eight times as long.
                let before = if start == cursor.position { cursor.asked.end - cursor.asked.start } else { 0 };
                let asked = start..end.unwrap_or(start + FIRST_RANGE.max(before * 8)).min(self.size);
                let options = GetOptions { range: Some(asked.clone().into()), ..GetOptions::default() };
                let found = connection.s3.get_opts(&self.service.path(&self.name)?, options).await;
                let gone = || Error::failed(format!("{} is gone", self.service.address.url(&self.name)));
                let body = self.service.optional("read", &self.name, found)?.ok_or_else(gone)?.into_stream();
                *cursor = Cursor { chunk: Bytes::new(), position: start, body: Some(body), asked };
                continue;
            };
            match body.next().await {
                Some(Ok(chunk)) => {
                    (cursor.position, cursor.chunk) = (cursor.position + chunk.len() as u64, chunk)
                }
                // A service hangs up on a slow reader, long after the library has stopped trying again. As
                // long as the response gave some bytes, ask for the rest with a new request.
                _ if cursor.position > cursor.asked.start => cursor.body = None,
                Some(Err(cause)) => return Err(self.service.failed("read", &self.name, &cause)),
                None => {
                    return Err(self.service.failed(
                        "read",
                        &self.name,
                        &io::Error::other("it was cut short"),
                    ));
                }
            }
        }
    }
}

impl Remote for Object {
    fn another(&self) -> Box<dyn Remote> {
        Box::new(Self::new(self.service.clone(), self.name.clone(), self.size))
    }

    fn read_from(&self, start: u64) -> Result<Bytes> {
        wait(async { self.next(self.service.for_reading().await?, start, None).await })
    }

    fn read_range(&self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        Box::pin(async move { self.next(self.service.for_streaming()?, range.start, Some(range.end)).await })
    }
}
