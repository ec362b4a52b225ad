//! Gets a chart from a Helm repository, a registry or a plain URL.

use std::sync::Arc;

use super::{Charts, Index, Taken, Wanted};
use crate::kinds::chart::helm::{self, Metadata};
use crate::kinds::common::layers;
use crate::kinds::common::lock::ChartPin;
use crate::model::digest::{Checksum, Digest, Mismatch};
use crate::model::manifest::{Descriptor, Manifest};
use crate::model::reference::Reference;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Failure, Fault};
use crate::net::http::{Fetch, Request};
use crate::net::registry::{Finder, Repository};
use crate::store::{Artifact, Kind};
use crate::util::error::Error;
use crate::util::fs::blocking;

/// The largest archive that is read into memory to pin it without a store.
const MAX_UNSTORED: u64 = 64 << 20;

impl Charts<'_> {
    pub async fn repository(&self, name: &str, listed: &HttpUrl, wanted: &Wanted) -> Result<Taken, Failure> {
        let mut failure = Failure::default();
        for repo in self.job.mirrors.for_url(listed) {
            let found = async {
                let index = self.index(&repo).await?;
                let unknown = || {
                    Fault::new(
                        Cause::Status(404),
                        Error::unknown("chart", name, index.keys().map(String::as_str)),
                    )
                };
                let releases = index.get(name).ok_or_else(unknown)?;
                let versions = releases.iter().map(|release| release.version.clone()).collect();
                let version = helm::choose(versions, wanted.version.as_deref())
                    .map_err(|error| Fault::new(Cause::Status(404), error))?;
                let release =
                    releases.iter().find(|release| release.version == version).ok_or_else(unknown)?;
                Ok::<_, Fault>((version, release.urls.clone(), release.digest))
            };
            let (version, urls, listed_digest) = match found.await {
                Ok(found) => found,
                Err(fault) => {
                    failure.push(&repo, fault);
                    continue;
                }
            };
            for url in urls {
                let wanted = Wanted { version: Some(version.clone()), ..wanted.clone() };
                let taken = self.release(listed, &repo, &url, listed_digest, wanted).await;
                match taken {
                    Err(more) => failure.absorb(more)?,
                    taken => return taken,
                }
            }
        }
        Err(failure)
    }

    /// One URL of a release in the index of `repo`, which is `listed` or a mirror of it.
    async fn release(
        &self,
        listed: &HttpUrl,
        repo: &HttpUrl,
        url: &str,
        stated: Option<Digest>,
        wanted: Wanted,
    ) -> Result<Taken, Failure> {
        let unusable = |error| Failure::of(repo, Fault::unusable(error));
        if url.starts_with("oci://") {
            let taken = self.registry(&url.parse().map_err(unusable)?, &wanted).await?;
            // For a registry, some indexes give the digest of the manifest and some of the archive.
            return match stated {
                Some(stated) if stated != taken.pin.digest && Some(stated) != taken.pin.manifest => {
                    Err(Failure::of(url, differs(stated, taken.pin.digest)))
                }
                _ => Ok(taken),
            };
        }
        if let Some((pinned, stated)) = wanted.digest.zip(stated).filter(|(pinned, stated)| pinned != stated)
        {
            return Err(Failure::of(repo, differs(pinned, stated)));
        }
        let url = repo.child("").join(url).map_err(unusable)?;
        let at_mirror = url.same_origin(repo) && repo != listed;
        let urls = if at_mirror { vec![url] } else { self.job.mirrors.for_url(&url) };
        self.archive(urls, &Wanted { digest: wanted.digest.or(stated), ..wanted }).await
    }

    async fn index(&self, repo: &HttpUrl) -> Result<Index, Fault> {
        let read = async {
            let bytes = self.job.client.get(&repo.child("index.yaml"), helm::MAX_INDEX_SIZE).await?;
            blocking(move || helm::read_index(bytes.into())).await.map(Arc::new).map_err(Fault::unusable)
        };
        self.indexes.once(repo.clone(), read).await
    }

    pub async fn archive(&self, urls: Vec<HttpUrl>, wanted: &Wanted) -> Result<Taken, Failure> {
        let job = self.job;
        let pin = |version: String, digest: Digest, url: &HttpUrl| ChartPin {
            version,
            digest,
            manifest: None,
            url: None,
            source: url.to_string(),
        };
        if job.writer.is_some() {
            let fetch = Fetch {
                checksum: wanted.digest.map(Checksum::Sha256),
                inspect: Some(Arc::new(|archive| {
                    Metadata::of_archive(archive).map(drop).map_err(Fault::unusable)
                })),
                ..Fetch::of_urls(&urls.first().map(HttpUrl::basename).unwrap_or_default(), urls.clone())
            };
            let fetched = job.fetch(&fetch).await?;
            let chart = Metadata::of_archive(job.store.open_blob(&fetched.digest)?)?;
            let config = job.store.stage(helm::CONFIG_TYPE, chart.json.clone());
            let payload = Descriptor::new(helm::ARCHIVE_TYPE, fetched.digest, fetched.size);
            let artifact = job.store.wrap(Kind::Chart, "", payload, Some(config))?;
            let url = urls.get(fetched.source.unwrap_or(0)).ok_or_else(Failure::default)?;
            let pin = pin(chart.version.clone(), fetched.digest, url);
            return Ok(Taken {
                artifact: Some(named(artifact, &chart, &pin)),
                pin,
                size: Some(fetched.size),
            });
        }
        let mut failure = Failure::default();
        for url in urls {
            let resolved = async {
                if let (Some(version), Some(digest)) = (wanted.version.clone(), wanted.digest) {
                    return Ok((
                        pin(version, digest, &url),
                        job.client.probe(&Request::get(url.clone())).await?,
                    ));
                }
                let bytes = job.client.get(&url, MAX_UNSTORED).await?;
                let digest = Digest::of(&bytes);
                wanted
                    .digest
                    .filter(|pinned| *pinned != digest)
                    .map_or(Ok(()), |pinned| Err(differs(pinned, digest)))?;
                let chart = Metadata::of_archive(&bytes[..]).map_err(Fault::unusable)?;
                Ok((pin(chart.version, digest, &url), Some(bytes.len() as u64)))
            };
            match resolved.await {
                Ok((pin, size)) => {
                    job.count(pin.digest, size.unwrap_or(0));
                    return Ok(Taken { pin, size, artifact: None });
                }
                Err(fault) => failure.push(&url, fault),
            }
        }
        Err(failure)
    }

    /// Upstream's manifest is kept byte for byte, with any provenance layer.
    pub async fn registry(&self, listed: &Reference, wanted: &Wanted) -> Result<Taken, Failure> {
        let job = self.job;
        let finder = Finder::new(&job.client, &job.store);
        let mut failure = Failure::default();
        for source in job.mirrors.for_image(listed) {
            let found = async {
                let manifest = self.manifest(&finder, &source, wanted).await?;
                let archive = manifest.layers.iter().find(|layer| {
                    [helm::ARCHIVE_TYPE, "application/tar+gzip"].contains(&layer.media_type.as_str())
                });
                let archive =
                    archive.ok_or_else(|| Fault::said(Cause::Unusable, "it is not a Helm chart"))?.clone();
                wanted
                    .digest
                    .filter(|pinned| *pinned != archive.digest)
                    .map_or(Ok(()), |pinned| Err(differs(pinned, archive.digest)))?;
                let part = finder.part(&source, manifest, None).await?;
                let chart = Metadata::of_config(&part.config).map_err(Fault::unusable)?;
                Ok::<_, Fault>((part, archive, chart))
            };
            let (part, archive, chart) = match found.await {
                Ok(found) => found,
                Err(fault) => {
                    failure.push(format!("oci://{}", source.repo()), fault);
                    continue;
                }
            };
            if let Err(more) = layers::bring(job, &chart.name, &part, std::slice::from_ref(&source)).await {
                failure.absorb(more)?;
                continue;
            }
            let (version, manifest) = (chart.version.clone(), Some(part.manifest.digest()));
            let pin = ChartPin {
                version,
                digest: archive.digest,
                manifest,
                url: None,
                source: format!("oci://{}", source.repo()),
            };
            let artifact =
                Artifact { payload: Some(archive.bare()), ..Artifact::new(Kind::Chart, "", part.descriptor) };
            return Ok(Taken {
                artifact: Some(named(artifact, &chart, &pin)),
                pin,
                size: Some(archive.size),
            });
        }
        Err(failure)
    }

    async fn manifest(
        &self,
        finder: &Finder<'_>,
        source: &Reference,
        wanted: &Wanted,
    ) -> Result<Manifest, Fault> {
        if let Some(digest) = source.digest.or(wanted.manifest) {
            match finder.manifest(&source.with_digest(digest)).await {
                // Another registry may hold the same archive under another manifest.
                Err(fault) if fault.is_absent() && source.digest.is_none() => {}
                found => return found,
            }
        }
        if let Some(tag) =
            wanted.version.as_deref().map(helm::tag).filter(|tag| crate::model::reference::is_tag(tag))
        {
            match finder.manifest(&source.with_tag(&tag)).await {
                Err(fault) if fault.cause == Cause::Status(404) => {}
                found => return found,
            }
        }
        let tags = Repository::of(&self.job.client, source).await?.tags().await?;
        let tag = helm::choose(tags, wanted.version.as_deref())
            .map_err(|error| Fault::new(Cause::Status(404), error))?;
        finder.manifest(&source.with_tag(&tag)).await
    }
}

/// A chart is named by what its own `Chart.yaml` says, as Helm names it.
fn named(artifact: Artifact, chart: &Metadata, pin: &ChartPin) -> Artifact {
    Artifact {
        name: helm::store_name(&chart.name, &chart.version),
        source: Some(pin.source.clone()),
        meta: [("name".into(), chart.name.clone()), ("version".into(), chart.version.clone())].into(),
        ..artifact
    }
}

fn differs(pinned: Digest, found: Digest) -> Fault {
    Fault::said(
        Cause::WrongBytes(Some(Checksum::Sha256(found))),
        format!("wrong bytes: {}", Mismatch::new(pinned, found)),
    )
    .hint("if the new content is right, change its `sha256:` or run with `--update charts`")
}
