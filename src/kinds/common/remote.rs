//! Asks a running registry what a node would ask it, without fetching layers. Nothing is asked twice.

use std::sync::Arc;

use super::finding::{Problem, Reason};
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, MAX_DEPTH, Manifest};
use crate::model::platform::{Arch, Platform};
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault};
use crate::net::http::Client;
use crate::net::registry::Repository;
use crate::util::sync::Memo;
use crate::util::wording::join;

/// A repository's path, and the value of `ns` if it is asked for as a mirror's.
pub type Name = (String, Option<String>);

pub struct Served<'a> {
    client: &'a Client,
    registry: &'a HttpUrl,
    manifests: Memo<(Name, String), Result<Arc<Manifest>, Fault>>,
    blobs: Memo<(Name, Digest), Result<(), Fault>>,
}

/// The child that a node of `arch` follows: its own platform's, else one that names none.
pub fn next_child(index: &Manifest, arch: Arch) -> Option<&Descriptor> {
    index.child_for(arch).or_else(|| index.manifests.iter().find(|child| child.platform.is_none()))
}

/// An image's config must say `arch`, whatever its index claims.
pub fn check_config(config: &[u8], arch: Arch) -> Result<(), Problem> {
    let platform = Platform::of_config(config).map_err(|error| Reason::Corrupt.of(error))?;
    if !platform.architecture.is_empty() && platform.arch() != Some(arch) {
        return Err(Reason::WrongArch.because(format!("its config says {platform}")));
    }
    Ok(())
}

pub fn problem(fault: Fault) -> Problem {
    if matches!(fault.cause, Cause::WrongBytes(_)) { Reason::Corrupt } else { Reason::NotServed }.of(fault)
}

impl<'a> Served<'a> {
    pub fn new(client: &'a Client, registry: &'a HttpUrl) -> Self {
        Self { client, registry, manifests: Memo::default(), blobs: Memo::default() }
    }

    pub fn repository(&self, (path, ns): &Name) -> Repository {
        Repository::at(self.client, self.registry, path, ns.as_deref())
    }

    pub async fn manifest(&self, name: &Name, selector: &str) -> Result<Arc<Manifest>, Fault> {
        let fetch = async { self.repository(name).manifest(selector).await.map(Arc::new) };
        self.manifests.once((name.clone(), selector.to_owned()), Box::pin(fetch)).await
    }

    /// The manifest that a node of `arch` ends at.
    pub async fn descend(
        &self,
        name: &Name,
        mut manifest: Arc<Manifest>,
        arch: Arch,
    ) -> Result<Arc<Manifest>, Problem> {
        for _ in 0..=MAX_DEPTH {
            if !manifest.is_index() {
                return Ok(manifest);
            }
            let Some(child) = next_child(&manifest, arch) else {
                let arches = join(manifest.manifests.iter().filter_map(Descriptor::arch));
                return Err(Reason::NotServed.because(format!("the registry has it for {arches} only")));
            };
            manifest = self.manifest(name, &child.digest.to_string()).await.map_err(problem)?;
        }
        Err(Reason::NotServed.of(Manifest::too_deep()))
    }

    /// Checks that an image's config says `arch`, and that each blob is there.
    pub async fn whole(&self, name: &Name, manifest: &Manifest, arch: Arch) -> Result<(), Problem> {
        let config = manifest.config.as_ref().filter(|_| manifest.is_image());
        if let Some(config) = config {
            let bytes = self.repository(name).small_blob(config).await.map_err(problem)?;
            check_config(&bytes, arch)?;
        }
        let probes = manifest.blobs().filter(|blob| Some(*blob) != config).map(|blob| {
            let probe = async { self.repository(name).probe_blob(blob).await };
            self.blobs.once((name.clone(), blob.digest), Box::pin(probe))
        });
        futures_util::future::join_all(probes)
            .await
            .into_iter()
            .collect::<Result<(), Fault>>()
            .map_err(problem)
    }
}
