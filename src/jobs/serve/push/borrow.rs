//! Decides which of the store's blobs a push may *borrow*: take into its repository without uploading them.
//!
//! The store keeps each blob once, for all repositories. A mount or a manifest that names a blob makes it
//! readable in the repository that is pushed to. So a blob is lent only if the caller may read it already, or
//! if that repository has it. Any other blob is treated as if the store lacked it.

use super::{Pushes, record};
use crate::jobs::serve::access::{Caller, Right};
use crate::jobs::serve::state::App;
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, Manifest};
use crate::routes::Refusal;
use crate::store::Graph;
use crate::util::error::Result;
use crate::util::fs::blocking;

/// One caller who pushes to one repository.
pub struct Borrower<'a> {
    pub app: &'a App,
    pub pushes: &'a Pushes,
    pub caller: &'a Caller,
    /// The repository's name in the store.
    pub repo: &'a str,
}

impl Borrower<'_> {
    /// Whether the caller may use a blob or manifest, provided that the store has it.
    pub async fn may_use(&self, digest: Digest) -> Result<bool> {
        Ok(self.caller.reads_everything()
            || self.pushes.held(self.repo, digest).is_some()
            || self.was_pushed_here(digest).await?
            || self.app.may_read_digest(self.caller, digest).await?)
    }

    /// Whether a manifest that was pushed to the repository reaches this digest.
    async fn was_pushed_here(&self, digest: Digest) -> Result<bool> {
        let snapshot = self.app.live.get();
        let own = snapshot.names().repos().get(&record::name(self.repo, None, None).exact_path());
        let own = Vec::from_iter(own.filter(|repo| !repo.is_mirrored));
        Ok(self.app.digest_cache.find(&snapshot, &own, digest).await?.is_some())
    }

    /// Whether the caller may mount a blob. `from` is the repository that the client says has it. In doubt the
    /// answer is no, since the client then uploads the blob.
    pub async fn may_mount(&self, digest: Digest, from: Option<&str>) -> bool {
        let from = from.and_then(|name| record::repository(name).ok());
        let is_loose_there =
            |from: &str| self.caller.may(Right::Read, from) && self.pushes.held(from, digest).is_some();
        from.is_some_and(is_loose_there) || self.may_use(digest).await.unwrap_or(false)
    }

    /// Refuses a manifest unless the caller may use all that is below it, at any depth. A client can upload a
    /// manifest's bytes as a blob, so having a child manifest says nothing about that child's layers.
    pub async fn check_manifest(&self, manifest: &Manifest) -> Result<(), Refusal> {
        if self.caller.reads_everything() {
            return Ok(());
        }
        let store = self.app.store.clone();
        let top = manifest.clone();
        let walk = move || {
            let read = |wanted: &Descriptor| match wanted.digest == top.digest() {
                true => Ok(top.clone()),
                false => store.manifest(&wanted.digest),
            };
            Ok(Graph::walk([&top.descriptor], read))
        };
        let graph = blocking(walk).await?;
        let lacking = |why: String| Refusal::bad_request("MANIFEST_BLOB_UNKNOWN", why);
        // Each manifest is judged before its blobs, so a refusal names no digest that the caller cannot know.
        for blob in graph.blobs.iter().rev().map(|blob| &blob.descriptor) {
            if blob.digest != manifest.digest() && !self.may_use(blob.digest).await? {
                return Err(lacking(format!("blob {} has not been pushed to {}", blob.digest, self.repo)));
            }
        }
        // A child that could not be read may arrive before the commit, with blobs that were not judged.
        graph.whole().map(drop).map_err(|error| lacking(error.message))
    }
}
