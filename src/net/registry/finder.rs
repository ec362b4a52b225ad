//! Finds an architecture's manifest below a tag or digest.

use std::collections::HashSet;

use bytes::Bytes;

use super::Repository;
use crate::model::digest::Digest;
use crate::model::manifest::{self, Descriptor, MAX_DEPTH, Manifest};
use crate::model::platform::{Arch, Platform};
use crate::model::reference::{DOCKER_HUB, Reference, host_segment};
use crate::net::failure::{Cause, Fault};
use crate::net::http::Client;
use crate::store::Store;
use crate::util::sync::Memo;
use crate::util::wording::join;

const MAX_CHILDREN: usize = 1000;
/// The name under which a store remembers the registries that have refused a manifest with a 429.
const QUOTAS: &str = "quotas";

/// Reads the manifests and configs of one image. What the store has is not asked for, and a tag
/// is asked for once, so all architectures see the same build.
pub struct Finder<'a> {
    client: &'a Client,
    store: &'a Store,
    manifests: Memo<(String, String), Result<Manifest, Fault>>,
    /// Whether to stage each manifest in the store as it comes, so that no later run spends a request on
    /// it.
    keep: bool,
    /// Whether the store probably has the tag's manifest already, so that a HEAD may be enough.
    known: bool,
}

/// One platform's manifest.
#[derive(Clone)]
pub struct PlatformManifest {
    /// As its index lists it, with its platform.
    pub descriptor: Descriptor,
    pub manifest: Manifest,
    pub config: Bytes,
}

/// The manifests that were chosen for one architecture, and the indexes that led to them.
pub struct Selected {
    pub part: PlatformManifest,
    /// The other manifests that a client of the same architecture may pull.
    pub twins: Vec<PlatformManifest>,
    /// The indexes above them, outermost first.
    pub indexes: Vec<Manifest>,
}

impl Selected {
    pub fn parts(&self) -> impl Iterator<Item = &PlatformManifest> {
        std::iter::once(&self.part).chain(&self.twins)
    }

    /// The manifest or index that the tag or pin named.
    pub fn origin(&self) -> &Manifest {
        self.indexes.first().unwrap_or(&self.part.manifest)
    }
}

impl<'a> Finder<'a> {
    pub fn new(client: &'a Client, store: &'a Store) -> Self {
        Self { client, store, manifests: Memo::default(), keep: false, known: false }
    }

    #[must_use]
    pub fn keeping(self, keep: bool) -> Self {
        Self { keep, ..self }
    }

    #[must_use]
    pub fn known(self, known: bool) -> Self {
        Self { known, ..self }
    }

    /// The manifest that `source` names, by its digest if it has one.
    pub async fn manifest(&self, source: &Reference) -> Result<Manifest, Fault> {
        self.read(source, false).await
    }

    /// [`Finder::manifest`], for a tag that most often is not there.
    pub async fn optional(&self, source: &Reference) -> Result<Option<Manifest>, Fault> {
        match self.read(source, true).await {
            Err(fault) if fault.is_absent() => Ok(None),
            found => found.map(Some),
        }
    }

    async fn read(&self, source: &Reference, optional: bool) -> Result<Manifest, Fault> {
        let selector = source.selector();
        let held = |digest: Digest| self.store.manifest(&digest).ok();
        let ask = async || {
            let repository = Repository::of(self.client, source).await?;
            // A HEAD gives a tag's digest without using up the registry's quota. That saves the GET if the
            // tag is absent, or the store has its manifest.
            if source.digest.is_none() && (optional || self.known || self.has_quota(source)) {
                match repository.head(&selector).await.map(|digest| digest.and_then(held)) {
                    Ok(Some(held)) => return Ok(held),
                    // If a required tag is absent, go on to the GET, whose body has the registry's explanation.
                    Err(fault) if optional || !fault.is_absent() => return Err(fault),
                    _ => {}
                }
            }
            let read = repository.manifest(&selector).await;
            match &read {
                Ok(manifest) if self.keep => drop(self.store.stage_manifest(manifest)),
                Err(fault) if self.keep && fault.cause == Cause::Status(429) => {
                    self.store.remember(QUOTAS, &host_segment(&source.registry), b"")
                }
                _ => {}
            }
            read
        };
        // Boxed only when it is needed, since a request's future is large.
        let read = async {
            match source.digest.and_then(held) {
                Some(held) => Ok(held),
                None => Box::pin(ask()).await,
            }
        };
        self.manifests.once((source.repo(), selector.clone()), read).await
    }

    /// Whether the registry has a quota on manifest GETs, which makes it worth asking with a HEAD first.
    fn has_quota(&self, source: &Reference) -> bool {
        source.registry == DOCKER_HUB || self.store.recall(QUOTAS, &host_segment(&source.registry)).is_some()
    }

    /// Like [`Finder::manifest`], but if another stowage answers a tag with a trimmed index, returns the
    /// upstream index. That has the digest that every other source has.
    pub async fn origin(&self, source: &Reference) -> Result<Manifest, Fault> {
        let answer = self.manifest(source).await?;
        let from = answer.annotations.get(manifest::TRIMMED_FROM).and_then(|digest| digest.parse().ok());
        let Some(from) = from.filter(|_| source.digest.is_none()) else { return Ok(answer) };
        match self.manifest(&source.with_digest(from)).await {
            Err(fault) if fault.is_absent() => Ok(answer),
            upstream => upstream,
        }
    }

    pub async fn child(&self, source: &Reference, child: &Descriptor) -> Result<Manifest, Fault> {
        let manifest = self.manifest(&source.with_digest(child.digest)).await?;
        if manifest.descriptor.size != child.size {
            let said = format!(
                "manifest {} has {} bytes, and its index says {}",
                child.digest, manifest.descriptor.size, child.size
            );
            return Err(Fault::said(Cause::WrongBytes(None), said));
        }
        Ok(manifest)
    }

    pub async fn small_blob(&self, source: &Reference, blob: &Descriptor) -> Result<Bytes, Fault> {
        match self.store.read_blob(&blob.digest, manifest::MAX_CONFIG_SIZE) {
            Ok(held) if held.len() as u64 == blob.size => Ok(held),
            _ => Box::pin(async { Repository::of(self.client, source).await?.small_blob(blob).await }).await,
        }
    }

    /// A manifest with its config. `listed` is its entry in an index, if it has one.
    pub async fn part(
        &self,
        source: &Reference,
        manifest: Manifest,
        listed: Option<&Descriptor>,
    ) -> Result<PlatformManifest, Fault> {
        let config = match &manifest.config {
            Some(config) => self.small_blob(source, config).await?,
            None => Bytes::new(),
        };
        let mut descriptor = listed.unwrap_or(&manifest.descriptor).clone();
        descriptor.media_type.clone_from(&manifest.descriptor.media_type);
        if descriptor.platform.is_none() && manifest.is_image() {
            let platform = Platform::of_config(&config).map_err(Fault::unusable)?;
            descriptor.platform = (!platform.architecture.is_empty()).then(|| Box::new(platform));
        }
        Ok(PlatformManifest { descriptor, manifest, config })
    }

    /// Chooses the manifests below `origin` that a client of `arch` may pull. If no manifest is bound to a
    /// processor, all are chosen.
    pub async fn select(&self, source: &Reference, origin: Manifest, arch: Arch) -> Result<Selected, Fault> {
        let mut open = vec![(origin, None::<Descriptor>, 0)];
        let mut seen = HashSet::<Digest>::new();
        // `own` gets the manifests for `arch`, `portable` those that suit any processor, and `others` the
        // names of the image's platforms, for the error.
        let mut own = Vec::new();
        let mut portable = Vec::new();
        let mut others = Vec::new();
        let mut indexes = Vec::new();
        while let Some((manifest, listed, depth)) = open.pop() {
            if !manifest.is_index() {
                let part = self.part(source, manifest, listed.as_ref()).await?;
                match &part.descriptor.platform {
                    Some(platform) if platform.arch() == Some(arch) => own.push(part),
                    Some(platform) if !platform.is_portable() => others.push(platform.to_string()),
                    _ => portable.push(part),
                }
                continue;
            }
            if depth == MAX_DEPTH {
                return Err(Fault::unusable(Manifest::too_deep()));
            }
            others.extend(manifest.platform_names());
            for child in manifest.children_to_visit(arch, &mut seen) {
                if seen.len() > MAX_CHILDREN {
                    return Err(Fault::said(
                        Cause::Unusable,
                        format!("it has more than the limit of {MAX_CHILDREN} manifests for {arch}"),
                    ));
                }
                open.push((self.child(source, child).await?, Some(child.clone()), depth + 1));
            }
            indexes.push(manifest);
        }
        let mut parts = if own.is_empty() && others.is_empty() { portable } else { own }.into_iter();
        if let Some(part) = parts.next() {
            return Ok(Selected { part, twins: parts.collect(), indexes });
        }
        others.sort();
        others.dedup();
        let meant = others.iter().filter(|name| Arch::ALL.iter().any(|arch| arch.name() == name.as_str()));
        let hint = format!(
            "if that is meant, add `arch: [{}]` to it; else add an alternate that has {arch}",
            join(meant)
        );
        let has = if others.is_empty() { "no platform".to_owned() } else { join(&others) };
        Err(Fault::said(Cause::LacksArch, format!("it has no {arch} image, only {has}")).hint(hint))
    }
}

impl PlatformManifest {
    /// The architecture that its index claims and the platform that its config says, where they differ.
    pub fn mislabelled(&self) -> Result<Option<(Arch, Platform)>, Fault> {
        let Some(arch) = self.descriptor.arch().filter(|_| self.manifest.is_image()) else { return Ok(None) };
        let platform = Platform::of_config(&self.config).map_err(Fault::unusable)?;
        Ok((platform.arch() != Some(arch) && !platform.is_portable()).then_some((arch, platform)))
    }
}
