//! The second step of `push`: sends an artifact's manifests once its blobs are there, and chooses the index
//! that its tag gets.
//!
//! That is upstream's index where possible. Otherwise it is a *trimmed* index, with only the platforms at
//! hand, or one that also keeps older platforms of the tag.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::carry_over::{self, CarryOver, NewBuild};
use super::live::LiveReader;
use super::remote::{Remote, is_refusal};
use super::target::Place;
use super::{Pusher, platforms};
use crate::model::digest::Digest;
use crate::model::manifest::{DOCKER_LIST, Descriptor, Manifest};
use crate::needs::part::keeps_digest;
use crate::net::failure::Fault;
use crate::store::{Artifact, Blob, Graph, Slot};
use crate::util::error::{Error, Result};
use crate::util::wording::join;

/// What a name in the registry holds after the push.
pub struct Placed {
    pub digest: Digest,
    /// The digest of upstream's index, if the registry got a trimmed index instead.
    pub trimmed_from: Option<Digest>,
    pub changed: bool,
    /// The platforms for which the tag keeps the build that it had.
    pub older_platforms: BTreeSet<String>,
}

impl Pusher<'_> {
    /// Sends an artifact's manifests and sets its tag, which keeps every platform that it has.
    pub async fn send_manifests(&self, place: &Place<'_>, blobs: &[Blob]) -> Result<Placed> {
        let artifact = place.artifact;
        let remote = self.remote(&place.repository);
        let tag = place.tag.as_deref().or(place.anchor.as_deref());
        let upstream = self.upstream_index(artifact)?;
        let upstream = upstream.map(|index| self.store.manifest(&index.digest)).transpose()?;
        let upstream_digest = upstream.as_ref().map(Manifest::digest);
        let brought = platforms::of_image(self.store, artifact)?;
        let listed =
            upstream.as_ref().map(|index| platforms::listed_by(self.store, index)).unwrap_or_default();
        let build = NewBuild { root: self.root(artifact)?, brought: &brought, upstream: &listed };

        // The tag of a referrer, such as a signature, has no platforms to keep.
        let carry_over = match tag.filter(|_| !artifact.kind.follows_subject()) {
            Some(tag) => self.carry_over(&remote, tag, &build, blobs).await?,
            None => CarryOver::default(),
        };
        if !carry_over.at_risk.is_empty() {
            refuse_unless_it_can_share(artifact, upstream_digest, &build, &carry_over)?;
        }

        // A registry wants the manifests below an index before the index, so send those first, by digest.
        let below = blobs.iter().filter(|blob| blob.walked && blob.descriptor.digest != artifact.root.digest);
        let mut changed = false;
        for blob in below {
            changed |= self.send(&remote, &blob.descriptor.digest, None).await?;
        }
        // The first choice is upstream's own index, unless that would take a platform away from the tag.
        if let Some(index) = &upstream
            && carry_over.at_risk.is_empty()
            && let Some(sent) = self.send_upstream(&remote, artifact, &index.descriptor, tag).await?
        {
            changed |= sent;
            let older_platforms = BTreeSet::new();
            return Ok(Placed { digest: index.digest(), trimmed_from: None, changed, older_platforms });
        }

        // Otherwise the tag gets an index that stowage makes. It mixes builds if older platforms have to
        // stay.
        let older_platforms = platforms::names(&carry_over.older);
        let mut trimmed_from = upstream_digest;
        let digest = if carry_over.older.is_empty() {
            self.root(&self.with_same_build(artifact, upstream.as_ref(), carry_over.same_build)?)?
        } else {
            // An image without an index is its own root, which has not been sent with what lies below it.
            if !artifact.root.is_index() {
                changed |= self.send(&remote, &artifact.root.digest, None).await?;
            }
            let manifests = [brought, carry_over.same_build, carry_over.older].concat();
            let held: HashSet<Digest> = manifests.iter().map(|manifest| manifest.digest).collect();
            // An index that has every manifest of upstream's is not reported as trimmed.
            if listed.iter().all(|manifest| held.contains(&manifest.digest)) {
                trimmed_from = None;
            }
            self.store.stage_manifest(&platforms::mixed_index(manifests)?).digest
        };
        changed |= self.send(&remote, &digest, tag).await?;
        Ok(Placed { digest, trimmed_from, changed, older_platforms })
    }

    /// What the registry's tag has to keep when `build`, which consists of `blobs`, is pushed to it.
    async fn carry_over(
        &self,
        remote: &Remote<'_>,
        tag: &str,
        build: &NewBuild<'_>,
        blobs: &[Blob],
    ) -> Result<CarryOver> {
        let sending = blobs.iter().map(|blob| blob.descriptor.digest).collect();
        let reader = LiveReader { remote, sending, dry_run: self.dry_run };
        let found = Box::pin(CarryOver::find(&reader, tag, build)).await;
        found.map_err(|fault| carry_over::unreadable(tag, fault))
    }

    /// The digest of the root manifest to send. That is the stored one, except for a Docker manifest list
    /// that the store made: it is made again without annotations, which some registries refuse.
    fn root(&self, image: &Artifact) -> Result<Digest> {
        if image.root.media_type != DOCKER_LIST || has_upstreams_root(image) || image.slots.is_empty() {
            return Ok(image.root.digest);
        }
        let children = self.store.manifest(&image.root.digest)?.manifests.clone();
        Ok(self.store.stage_manifest(&platforms::index_to_send(children)?).digest)
    }

    /// The image, with those manifests of its own build that the registry's tag has already.
    fn with_same_build(
        &self,
        image: &Artifact,
        upstream: Option<&Manifest>,
        same_build: Vec<Descriptor>,
    ) -> Result<Artifact> {
        let Some(upstream) = upstream.filter(|_| !same_build.is_empty()) else { return Ok(image.clone()) };
        let mut slots = image.slots.clone();
        for manifest in same_build {
            slots.push(Slot { manifest, origin: upstream.digest(), per_arch: false });
        }
        self.store.compose(image.clone(), slots, vec![upstream.descriptor.clone()])
    }

    /// Sends a stored manifest, under `tag` if there is one. Returns whether that changes the registry.
    async fn send(&self, remote: &Remote<'_>, digest: &Digest, tag: Option<&str>) -> Result<bool, Fault> {
        if self.dry_run {
            return Ok(remote.digest(tag.unwrap_or(&digest.to_string())).await? != Some(*digest));
        }
        remote.send_manifest(&self.store.manifest(digest).map_err(Fault::local)?, tag).await
    }

    /// The upstream index of a trimmed image, if all its platforms came from the same one.
    fn upstream_index(&self, image: &Artifact) -> Result<Option<Descriptor>> {
        let origin = |blob: &Descriptor| image.slots.iter().all(|slot| slot.origin == blob.digest);
        let kept = if image.keeper.is_some() { self.store.kept(image)? } else { Vec::new() };
        Ok(kept.into_iter().find(|blob| blob.is_index() && origin(blob)))
    }

    /// Sends upstream's index if the registry has the other platforms, or if the digest must be kept.
    ///
    /// Returns whether that changed the registry, or `None` if the tag has to get the trimmed index instead.
    async fn send_upstream(
        &self,
        remote: &Remote<'_>,
        image: &Artifact,
        index: &Descriptor,
        tag: Option<&str>,
    ) -> Result<Option<bool>> {
        let whole: HashSet<Digest> = image.slots.iter().map(|slot| slot.manifest.digest).collect();
        let graph = Graph::walk([index], |blob| self.store.manifest(&blob.digest));
        let mut lacking = Vec::new();
        for child in graph.blobs.iter().filter(|blob| blob.walked).map(|blob| &blob.descriptor) {
            let other = child.digest != index.digest && !whole.contains(&child.digest);
            if other && remote.digest(&child.digest.to_string()).await?.is_none() {
                // The registry lacks a platform that the push does not bring. Upstream's index would then
                // name a manifest that cannot be pulled, which is worth it only to keep the digest.
                if !keeps_digest(image) && !child.is_index() {
                    return Ok(None);
                }
                lacking.extend(self.store.manifest(&child.digest).ok());
            }
        }
        let attempt = async {
            // Send what the store has of the lacking platforms, which is their manifests and configs.
            for child in lacking.iter().filter(|_| !self.dry_run) {
                if let Some(config) = child.config.as_ref().filter(|config| self.store.has(config)) {
                    self.send_blob(remote, config, None).await?;
                }
                // A registry that refuses a manifest without its layers may still take the index.
                // A nested index has to arrive, since clients reach its platforms through it.
                match remote.send_manifest(child, None).await {
                    Err(fault) if !is_refusal(&fault) || child.is_index() => return Err(fault),
                    _ => {}
                }
            }
            self.send(remote, &index.digest, tag).await
        };
        match attempt.await {
            Err(fault) if is_refusal(&fault) && keeps_digest(image) => Err(Error::failed(format!(
                "it must keep the digest {}, and the registry refuses that index without its other platforms: {fault}",
                index.digest
            ))
            .hint("download it with `--arch all`, and push again")),
            Err(fault) if is_refusal(&fault) => Ok(None),
            sent => Ok(Some(sent?)),
        }
    }

    /// Adds `referrers` to the index under the tag `sha256-<subject>`, unless the registry lists them
    /// already. Clients look there if a registry has no referrers API.
    pub async fn list_referrers(&self, path: &str, subject: Digest, referrers: &[Manifest]) -> Result<()> {
        let remote = self.remote(path);
        let mut listed: BTreeMap<Digest, Descriptor> = remote
            .repository
            .referrers(&subject)
            .await?
            .into_iter()
            .map(|entry| (entry.digest, entry))
            .collect();
        let before = listed.len();
        for referrer in referrers {
            let config_type = || referrer.config.as_ref().map(|config| config.media_type.clone());
            listed.entry(referrer.digest()).or_insert_with(|| Descriptor {
                artifact_type: referrer.artifact_type.clone().or_else(config_type),
                annotations: referrer.annotations.clone(),
                ..referrer.descriptor.clone()
            });
        }
        if listed.len() > before {
            let index = Manifest::index(listed.into_values().collect())?;
            remote.send_manifest(&index, Some(&format!("sha256-{}", subject.hex()))).await?;
        }
        Ok(())
    }
}

/// Whether the image's root is the manifest or index that upstream has, and not an index that the store made.
fn has_upstreams_root(image: &Artifact) -> bool {
    image.slots.iter().any(|slot| slot.origin == image.root.digest)
}

/// Fails for an artifact that cannot go into one index with the platforms that its tag has to keep.
fn refuse_unless_it_can_share(
    artifact: &Artifact,
    upstream_index: Option<Digest>,
    build: &NewBuild,
    carry_over: &CarryOver,
) -> Result<()> {
    if artifact.slots.is_empty() {
        let message = format!(
            "the tag in the registry is an image for {}, which this {} would replace",
            join(&carry_over.at_risk),
            artifact.kind
        );
        return Err(Error::failed(message)
            .hint("push it under another prefix, or delete the tag in the registry if no node needs it"));
    }
    // An image that the store has put together from several builds has no digest of upstream's to keep.
    let upstream_digest = upstream_index.or(has_upstreams_root(artifact).then_some(artifact.root.digest));
    match upstream_digest {
        Some(digest) if keeps_digest(artifact) => Err(carry_over.refusal(digest, build)),
        _ => Ok(()),
    }
}
