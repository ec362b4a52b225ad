//! Sends the manifests of an artifact whose blobs are there, and chooses the index that its tag gets.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::Pusher;
use super::remote::{Remote, is_refusal};
use super::target::Place;
use crate::jobs::upkeep::part::keeps_digest;
use crate::model::digest::Digest;
use crate::model::manifest::{DOCKER_LIST, Descriptor, Manifest};
use crate::model::platform::Arch;
use crate::net::failure::Fault;
use crate::store::{Artifact, Blob, Graph, Slot};
use crate::util::error::{Error, Result};

/// What a place in the registry now holds.
pub struct Placed {
    pub digest: Digest,
    /// Upstream's index, where the registry got a trimmed one in its stead.
    pub trimmed_from: Option<Digest>,
    pub changed: bool,
    /// The architectures that the tag had, and has no more.
    pub lost: BTreeSet<Arch>,
}

impl Pusher<'_> {
    pub async fn send_manifests(&self, place: &Place<'_>, blobs: &[Blob]) -> Result<Placed> {
        let (artifact, remote, tag) = (
            place.artifact,
            self.remote(&place.repository),
            place.tag.as_deref().or(place.anchor.as_deref()),
        );
        let upstream = self.upstream_index(artifact)?;
        let below = blobs.iter().filter(|blob| blob.walked && blob.descriptor.digest != artifact.root.digest);
        let mut changed = false;
        for blob in below {
            changed |= self.send(&remote, &blob.descriptor.digest, None).await?;
        }
        let ours = Vec::from_iter(upstream.iter().map(|index| index.digest).chain([self.root(artifact)?]));
        let live = match tag.filter(|_| !artifact.slots.is_empty()) {
            Some(tag) => remote.platforms(tag, &ours).await?,
            None => Vec::new(),
        };
        let lost = |kept: &dyn Fn(Arch) -> bool| {
            live.iter().filter_map(Descriptor::arch).filter(|arch| !kept(*arch)).collect()
        };
        let upstream = upstream.map(|index| self.store.manifest(&index.digest)).transpose()?;
        if let Some(index) = &upstream
            && let Some(sent) = self.send_upstream(&remote, artifact, &index.descriptor, tag).await?
        {
            let lost = lost(&|arch| artifact.suits(arch) || index.child_for(arch).is_some());
            return Ok(Placed { digest: index.digest(), trimmed_from: None, changed: changed | sent, lost });
        }
        let image = match &upstream {
            Some(index) if !live.is_empty() => self.beside(&remote, artifact, index, &live).await?,
            _ => artifact.clone(),
        };
        let digest = self.root(&image)?;
        changed |= self.send(&remote, &digest, tag).await?;
        let (trimmed_from, lost) = (upstream.map(|index| index.digest()), lost(&|arch| image.suits(arch)));
        Ok(Placed { digest, trimmed_from, changed, lost })
    }

    /// The digest of the root to send. Docker's lists have no annotations, and Google's registry
    /// refuses one that does, so a list that we made goes without them.
    fn root(&self, image: &Artifact) -> Result<Digest> {
        let is_upstreams = image.slots.iter().any(|slot| slot.origin == image.root.digest);
        if image.root.media_type != DOCKER_LIST || is_upstreams || image.slots.is_empty() {
            return Ok(image.root.digest);
        }
        let children = self.store.manifest(&image.root.digest)?.manifests.clone().into_iter();
        let bare = Manifest::index(
            children.map(|child| Descriptor { annotations: BTreeMap::new(), ..child }).collect(),
        )?;
        Ok(self.store.stage_manifest(&bare).digest)
    }

    /// The image, with those platforms of its own build that the registry's tag has already.
    async fn beside(
        &self,
        remote: &Remote<'_>,
        image: &Artifact,
        upstream: &Manifest,
        live: &[Descriptor],
    ) -> Result<Artifact> {
        let mut slots = image.slots.clone();
        for child in
            upstream.manifests.iter().filter(|child| live.iter().any(|live| live.digest == child.digest))
        {
            // A registry's clean-up may have deleted a child and left its index.
            if remote.digest(&child.digest.to_string()).await?.is_some() {
                slots.push(Slot { manifest: child.clone(), origin: upstream.digest(), per_arch: false });
            }
        }
        self.store.compose(image.clone(), slots, vec![upstream.descriptor.clone()])
    }

    async fn send(&self, remote: &Remote<'_>, digest: &Digest, tag: Option<&str>) -> Result<bool, Fault> {
        if self.dry_run {
            return Ok(remote.digest(tag.unwrap_or(&digest.to_string())).await? != Some(*digest));
        }
        remote.send_manifest(&self.store.manifest(digest).map_err(Fault::local)?, tag).await
    }

    /// The one index that all of a trimmed image's platforms came from.
    fn upstream_index(&self, image: &Artifact) -> Result<Option<Descriptor>> {
        let origin = |blob: &Descriptor| image.slots.iter().all(|slot| slot.origin == blob.digest);
        let kept = if image.keeper.is_some() { self.store.kept(image)? } else { Vec::new() };
        Ok(kept.into_iter().find(|blob| blob.is_index() && origin(blob)))
    }

    /// Tags upstream's index if the registry has the other platforms, or if the digest must be kept.
    /// `None` leaves the tag to the trimmed index.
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
                if !keeps_digest(image) && !child.is_index() {
                    return Ok(None);
                }
                lacking.extend(self.store.manifest(&child.digest).ok());
            }
        }
        let attempt = async {
            for child in lacking.iter().filter(|_| !self.dry_run) {
                if let Some(config) = child.config.as_ref().filter(|config| self.store.has(config)) {
                    self.send_blob(remote, config, None).await?;
                }
                // A registry that refuses a manifest without its layers may still take the index.
                match remote.send_manifest(child, None).await {
                    Err(fault) if !is_refusal(&fault) => return Err(fault),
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

    /// Where a registry has no referrers API, clients look in an index under the tag `sha256-<subject>`.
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
