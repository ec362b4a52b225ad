//! What differs for a store in a bucket: its service can fail, and it can hand out blobs itself.
//!
//! Much code takes a blob that it cannot read for one that is missing or damaged. So each failed request is
//! counted here, and whatever draws a conclusion from the store checks the count first.

use super::Store;
use crate::model::digest::Digest;
use crate::util::error::{Error, Result};

impl Store {
    pub fn is_remote(&self) -> bool {
        self.bucket.is_some()
    }

    /// The same store for a process that outlives outages: a request gives up soon, and a later one tries again.
    /// Else the first request that fails for good is the last.
    #[must_use]
    pub fn for_server(&self) -> Self {
        self.bucket.as_ref().map_or_else(|| self.clone(), |bucket| Self::in_bucket(bucket.for_server()))
    }

    /// Why no request is sent just now.
    pub fn outage(&self) -> Option<Error> {
        self.bucket.as_ref()?.outage()
    }

    /// Asks the service whether it is there, which begins or ends an [`Store::outage`].
    pub fn check_service(&self) -> Result<()> {
        self.bucket.as_ref().map_or(Ok(()), |bucket| bucket.check())
    }

    pub fn failed_requests(&self) -> u64 {
        self.bucket.as_ref().map_or(0, |bucket| bucket.failures().0)
    }

    /// Runs `work`, and fails if any request failed meanwhile.
    pub fn surely<T, E: From<Error>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let before = self.failed_requests();
        let result = work();
        match self.bucket.as_ref().map(|bucket| bucket.failures()) {
            Some((after, Some(error))) if after != before => Err(error.into()),
            _ => result,
        }
    }

    /// How many threads it pays to read small blobs with.
    pub fn readers(&self) -> usize {
        self.backend.readers()
    }

    /// Whether deleting a blob frees nothing, since the bucket keeps it as an older version.
    pub fn keeps_versions(&self) -> bool {
        self.bucket.as_ref().is_some_and(|bucket| bucket.keeps_versions())
    }

    /// Where a client can get a blob for a while, with no key of its own.
    pub async fn signed_url(&self, digest: &Digest) -> Result<String> {
        self.bucket.as_ref().ok_or_else(|| Error::failed("a folder has no URLs"))?.signed_url(digest).await
    }
}
