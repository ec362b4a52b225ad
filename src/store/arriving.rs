//! A blob that is read while it is still being written, and so before its bytes are known to be right.

use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;
use tokio::sync::watch;

use super::BlobReader;
use crate::util::error::{Error, Result};

/// How far the writer of a blob has come.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    /// How many bytes from the start of the blob have been written.
    pub length: u64,
    /// The blob's full size, if the source states it.
    pub size: Option<u64>,
    /// How often the writer has thrown its bytes away and begun again.
    pub restarts: u32,
    pub committed: bool,
}

/// Watches an [`Ingest`](super::Ingest), and does not keep it open.
#[derive(Clone)]
pub struct Follower {
    pub(super) path: PathBuf,
    pub(super) progress: watch::Receiver<Progress>,
}

impl Follower {
    /// Waits for the first bytes. `None`: the blob was finished or given up before they could be read.
    pub async fn begun(mut self) -> Option<Arriving> {
        let now = *self.progress.wait_for(|now| now.length > 0 && now.size.is_some()).await.ok()?;
        let blob = BlobReader::open(&self.path).ok()?.growing_to(now.size?);
        // Once the writer has gone, the path may belong to another writer's file.
        self.progress.has_changed().ok()?;
        Some(Arriving { blob, restarts: now.restarts, progress: self.progress, approval: None })
    }
}

/// A reader of a blob that is still being written.
#[derive(Clone)]
pub struct Arriving {
    blob: BlobReader,
    progress: watch::Receiver<Progress>,
    /// The writer's count of restarts when reading began. After another restart, the bytes that were read are
    /// void.
    restarts: u32,
    approval: Option<watch::Receiver<bool>>,
}

impl Arriving {
    pub fn size(&self) -> u64 {
        self.blob.size()
    }

    /// Makes [`Arriving::verified`] also wait until this turns true.
    #[must_use]
    pub fn if_approved(self, approval: watch::Receiver<bool>) -> Self {
        Self { approval: Some(approval), ..self }
    }

    /// Waits until the first bytes of `range` are written, and returns those that are there.
    pub async fn read<B>(&mut self, range: Range<u64>, buffer: B) -> Result<Bytes>
    where
        B: AsMut<[u8]> + AsRef<[u8]> + Send + 'static,
    {
        let length = self.wait_for(|now| now.length > range.start).await?.length;
        self.blob.read_range(range.start..range.end.min(length), || buffer).await.map_err(|_| broken())
    }

    /// Waits until all that was read has proved right, and is in the store.
    pub async fn verified(&mut self) -> Result<()> {
        self.wait_for(|now| now.committed).await?;
        match &mut self.approval {
            Some(approval) => approval.wait_for(|given| *given).await.map(drop).map_err(|_| broken()),
            None => Ok(()),
        }
    }

    async fn wait_for(&mut self, ready: impl Fn(&Progress) -> bool) -> Result<Progress> {
        let restarts = self.restarts;
        let now = self.progress.wait_for(|now| now.restarts != restarts || ready(now)).await;
        now.ok().map(|now| *now).filter(|now| now.restarts == restarts).ok_or_else(broken)
    }
}

fn broken() -> Error {
    Error::failed("its source failed, or sent wrong bytes")
}

impl std::fmt::Debug for Arriving {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Arriving").field(&self.size()).finish()
    }
}
