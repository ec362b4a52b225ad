//! Reads the bodies of pushes, and cuts off those that are too slow or too large.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};

use crate::routes::Refusal;
use crate::util::wording::size;

/// The least that a client must send in each span of `patience`.
const PIECE: usize = 16 << 10;
const BATCH: usize = 1 << 20;

/// A request's body, read under a limit on its size and a minimum speed.
pub struct LimitedBody {
    body: Body,
    /// The bytes received so far, including those of earlier requests for the same blob.
    length: u64,
    limit: u64,
    patience: Duration,
}

impl LimitedBody {
    /// `length` is how much of the blob came in earlier requests. Refuses a body that announces more than
    /// `limit` allows.
    pub fn new(body: Body, length: u64, limit: u64, patience: Duration) -> Result<Self, Refusal> {
        let incoming = Self { body, length, limit, patience };
        incoming.allow(incoming.announced().unwrap_or(0))?;
        Ok(incoming)
    }

    /// The unread bytes of the body, if it has a `Content-Length`.
    pub fn announced(&self) -> Option<u64> {
        self.body.size_hint().exact()
    }

    fn allow(&self, more: u64) -> Result<(), Refusal> {
        if self.length.saturating_add(more) <= self.limit {
            return Ok(());
        }
        let message = format!("it is larger than the limit of {}", size(self.limit));
        Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "SIZE_INVALID", message))
    }

    /// Reads about a megabyte. The result is empty at the end of the body.
    pub async fn batch(&mut self) -> Result<Bytes, Refusal> {
        let mut batch = Vec::new();
        let mut deadline = Instant::now() + self.patience;
        // The bytes that must still come before the deadline moves on.
        let mut owed = PIECE;
        while batch.len() < BATCH {
            let frame = timeout_at(deadline, self.body.frame()).await.map_err(|_| {
                let message = format!("less than {} came in {:?}", size(PIECE as u64), self.patience);
                Refusal::new(StatusCode::REQUEST_TIMEOUT, "BLOB_UPLOAD_INVALID", message)
            })?;
            let Some(frame) = frame else { break };
            let broken =
                |cause| Refusal::bad_request("BLOB_UPLOAD_INVALID", format!("the body broke off: {cause}"));
            let data = frame.map_err(broken)?.into_data().unwrap_or_default();
            self.allow(data.len() as u64)?;
            self.length += data.len() as u64;
            batch.extend_from_slice(&data);
            owed = owed.saturating_sub(data.len());
            if owed == 0 {
                deadline = Instant::now() + self.patience;
                owed = PIECE;
            }
        }
        Ok(batch.into())
    }

    pub async fn whole(mut self) -> Result<Bytes, Refusal> {
        let mut whole = Vec::new();
        loop {
            match self.batch().await? {
                end if end.is_empty() => return Ok(whole.into()),
                batch => whole.extend_from_slice(&batch),
            }
        }
    }
}
