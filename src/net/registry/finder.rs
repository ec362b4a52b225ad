//! Finds an architecture's manifest below a tag or digest, and checks that it is what it claims.

use std::collections::HashSet;

use bytes::Bytes;

use super::Repository;
use crate::model::digest::Digest;
use crate::model::manifest::{self, Descriptor, MAX_DEPTH, Manifest};
use crate::model::platform::{Arch, Platform};
use crate::model::reference::Reference;
use crate::net::failure::{Cause, Fault};
use crate::net::http::Client;
use crate::store::Store;
use crate::util::sync::Memo;
use crate::util::wording::join;

/// Reads the manifests and configs of one image. What the store has is not asked for, and a tag
/// is asked for once, so all architectures see the same build.
pub struct Finder<'a> {
    client: &'a Client,
    store: &'a Store,
    manifests: Memo<(String, String), Result<Manifest, Fault>>,
}

/// One platform's manifest.
#[derive(Clone)]
pub struct Part {
    /// As its index lists it, with its platform.
    pub descriptor: Descriptor,
    pub manifest: Manifest,
    pub config: Bytes,
}

pub struct Selected {
    pub part: Part,
    /// The indexes above it, outermost first.
    pub indexes: Vec<Manifest>,
}

impl Selected {
    /// What the tag or pin stood for.
    pub fn origin(&self) -> &Manifest {
        self.indexes.first().unwrap_or(&self.part.manifest)
    }
}

impl<'a> Finder<'a> {
    pub fn new(client: &'a Client, store: &'a Store) -> Self {
        Self { client, store, manifests: Memo::default() }
    }

    /// The manifest that `source` names, by its digest if it has one.
    pub async fn manifest(&self, source: &Reference) -> Result<Manifest, Fault> {
        let selector = source.selector();
        let read = async {
            match source.digest.and_then(|digest| self.store.manifest(&digest).ok()) {
                Some(held) => Ok(held),
                None => Repository::of(self.client, source).await?.manifest(&selector).await,
            }
        };
        self.manifests.once((source.repo(), selector.clone()), Box::pin(read)).await
    }

    /// Like [`Finder::manifest`], but where another stowage answers a tag with a trimmed index,
    /// gives upstream's: that is the digest that every other source has.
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
    ) -> Result<Part, Fault> {
        let config = match &manifest.config {
            Some(config) => self.small_blob(source, config).await?,
            None => Bytes::new(),
        };
        let mut descriptor = listed.unwrap_or(&manifest.descriptor).clone();
        descriptor.media_type.clone_from(&manifest.descriptor.media_type);
        if descriptor.platform.is_none() && manifest.is_image() {
            descriptor.platform = Some(Box::new(Platform::of_config(&config).map_err(Fault::unusable)?));
        }
        Ok(Part { descriptor, manifest, config })
    }

    /// The manifest below `origin` that a node of `arch` would pull.
    pub async fn select(&self, source: &Reference, origin: Manifest, arch: Arch) -> Result<Selected, Fault> {
        let (mut open, mut seen) = (vec![(origin, None::<Descriptor>, Vec::new())], HashSet::<Digest>::new());
        let mut others = Vec::new();
        while let Some((manifest, listed, mut indexes)) = open.pop() {
            if !manifest.is_index() {
                let part = self.part(source, manifest, listed.as_ref()).await?;
                match &part.descriptor.platform {
                    Some(platform) if platform.arch() != Some(arch) => others.push(platform.to_string()),
                    _ => return part.check().map(|()| Selected { part, indexes }),
                }
                continue;
            }
            if indexes.len() == MAX_DEPTH {
                return Err(Fault::unusable(Manifest::too_deep()));
            }
            // A child that states no platform may still be the one, or an index that holds it.
            let unstated = manifest.manifests.iter().filter(|child| child.platform.is_none());
            let children: Vec<&Descriptor> =
                manifest.child_for(arch).map_or_else(|| unstated.take(64).collect(), |child| vec![child]);
            let stated = manifest.manifests.iter().filter_map(|child| child.platform.as_ref());
            others.extend(stated.filter(|platform| platform.os != "unknown").map(ToString::to_string));
            indexes.push(manifest.clone());
            for child in children.into_iter().rev().filter(|child| seen.insert(child.digest)) {
                open.push((self.child(source, child).await?, Some(child.clone()), indexes.clone()));
            }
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

impl Part {
    /// The config must say the architecture that the index claims.
    pub fn check(&self) -> Result<(), Fault> {
        let Some(arch) = self.descriptor.arch().filter(|_| self.manifest.is_image()) else { return Ok(()) };
        let platform = Platform::of_config(&self.config).map_err(Fault::unusable)?;
        if platform.arch() == Some(arch) {
            return Ok(());
        }
        Err(Fault::said(Cause::WrongArch, format!("its index claims {arch}, but its config says {platform}"))
            .hint(format!("leave {arch} out with `arch:`, or add an alternate that is really built for it")))
    }
}
