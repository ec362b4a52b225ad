//! Reads what a tag in the registry offers to clients before the push moves it.
//!
//! Only a 404 or 410 says that something is not there. `Fault::is_absent` is not used here, since it also
//! accepts 400, 401 and 403, and a tag that is only hidden from us must not pass for one that can be replaced.

use std::collections::HashSet;

use http::Method;
use http::header::ACCEPT;

use super::platforms;
use super::remote::Remote;
use crate::model::digest::Digest;
use crate::model::manifest::{
    DOCKER_LIST, DOCKER_MANIFEST, Descriptor, MAX_DEPTH, Manifest, OCI_INDEX, OCI_MANIFEST,
};
use crate::net::failure::{Cause, Fault};

/// A reader of one repository's tags and of what they refer to.
pub struct LiveReader<'a> {
    pub remote: &'a Remote<'a>,
    /// The blobs and manifests that this push sends. They count as present, in a dry run too.
    pub sending: HashSet<Digest>,
    pub dry_run: bool,
}

impl LiveReader<'_> {
    /// The digest that the tag has, or `None` if there is no such tag.
    pub async fn tag_digest(&self, tag: &str) -> Result<Option<Digest>, Fault> {
        match unless_gone(self.remote.repository.digest(tag).await) {
            Err(fault) if is_denial(fault.cause) && self.is_new_repository(tag).await? => Ok(None),
            digest => digest,
        }
    }

    /// Some registries deny a read of a repository that does not exist yet. This tells such a denial
    /// from one that is meant.
    async fn is_new_repository(&self, tag: &str) -> Result<bool, Fault> {
        // Such a registry may answer 404 once it is asked with a token that may also push.
        // It also answers 404 for a tag whose type is not accepted, so all the types are named.
        let accept = [OCI_INDEX, DOCKER_LIST, OCI_MANIFEST, DOCKER_MANIFEST].join(", ");
        let request = self.remote.request(Method::HEAD, &format!("manifests/{tag}")).header(ACCEPT, &accept);
        let Err(fault) = self.remote.expect_success(&request).await else { return Ok(false) };
        if is_gone(fault.cause) {
            return Ok(true);
        }
        // A real push has uploaded blobs by now, so the repository exists and the denial is meant. A dry run has
        // uploaded nothing. If the registry denies a read of a blob too, the whole repository is taken for new.
        if !self.dry_run {
            return Ok(false);
        }
        let Some(blob) = self.sending.iter().min() else { return Ok(false) };
        Ok(self.has_blob(blob).await.is_err_and(|fault| is_denial(fault.cause)))
    }

    /// The manifests that a client reaches from `root`, through any nested indexes, each with its platform.
    pub async fn manifests(&self, root: Digest) -> Result<Vec<Descriptor>, Fault> {
        let root = self.remote.repository.manifest(&root.to_string()).await?;
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        let mut to_visit = vec![(root.descriptor.clone(), 0)];
        while let Some((mut entry, depth)) = to_visit.pop() {
            // BuildKit's cache indexes list plain blobs as their children.
            let is_blob = !entry.is_manifest() && entry.media_type.starts_with("application/vnd.");
            if is_blob || !seen.insert((entry.digest, platforms::name(&entry))) {
                continue;
            }
            // The index has said all that is needed of this manifest, so it is not fetched.
            if entry.is_manifest() && !entry.is_index() && entry.platform.is_some() {
                found.push(entry);
                continue;
            }
            let manifest = if depth == 0 { Some(root.clone()) } else { self.manifest(&entry).await? };
            let Some(manifest) = manifest else { continue };
            if !manifest.is_index() {
                entry.media_type.clone_from(&manifest.descriptor.media_type);
                if entry.platform.is_none()
                    && let Some(config) = manifest.config.as_ref().filter(|_| manifest.is_image())
                {
                    let config = unless_gone(self.remote.repository.small_blob(config).await)?;
                    entry.platform = config.and_then(|config| platforms::of_config(&config));
                }
                found.push(entry);
            } else if depth > MAX_DEPTH {
                return Err(Fault::unusable(Manifest::too_deep()));
            } else {
                to_visit.extend(platforms::children(&manifest, &entry).rev().map(|child| (child, depth + 1)));
            }
        }
        Ok(found)
    }

    /// Whether the repository has this manifest, its config and all its layers.
    pub async fn can_pull(&self, entry: &Descriptor) -> Result<bool, Fault> {
        if self.sending.contains(&entry.digest) {
            return Ok(true);
        }
        let Some(manifest) = self.manifest(entry).await? else { return Ok(false) };
        for blob in manifest.blobs().filter(|blob| !self.sending.contains(&blob.digest)) {
            if !self.has_blob(&blob.digest).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn manifest(&self, entry: &Descriptor) -> Result<Option<Manifest>, Fault> {
        unless_gone(self.remote.repository.manifest(&entry.digest.to_string()).await)
    }

    async fn has_blob(&self, digest: &Digest) -> Result<bool, Fault> {
        let request = self.remote.request(Method::HEAD, &format!("blobs/{digest}"));
        Ok(unless_gone(self.remote.expect_success(&request).await)?.is_some())
    }
}

fn is_gone(cause: Cause) -> bool {
    matches!(cause, Cause::Status(404 | 410))
}

fn is_denial(cause: Cause) -> bool {
    matches!(cause, Cause::Status(401 | 403))
}

/// Turns a 404 or 410 into `None`.
fn unless_gone<T>(answer: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match answer {
        Err(fault) if is_gone(fault.cause) => Ok(None),
        answer => answer.map(Some),
    }
}
