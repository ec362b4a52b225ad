//! Gets a chart from a Helm repository, a registry, a plain URL or a path.

use std::io::Read;
use std::sync::Arc;

use super::{ChartFetch, Expected, RepoIndex, Taken};
use crate::fetch::outcome::Status;
use crate::fetch::{layers, own};
use crate::kinds::chart::demands::INDEXED_AT;
use crate::kinds::chart::entry::Chart;
use crate::kinds::chart::helm::{self, Metadata};
use crate::kinds::chart::pin::ChartPin;
use crate::kinds::chart::record;
use crate::model::digest::{Checksum, Digest, Mismatch};
use crate::model::manifest::{Descriptor, Manifest};
use crate::model::reference::Reference;
use crate::model::url::HttpUrl;
use crate::net::failure::{Attempt, Cause, Failure, Fault, first, first_of};
use crate::net::http::{Fetch, Fetched, Request};
use crate::net::registry::{Finder, Repository};
use crate::plan::own::Own;
use crate::store::Artifact;
use crate::util::error::Error;
use crate::util::fs::blocking;

/// The largest archive that is read into memory to pin it without a store.
const MAX_UNSTORED: u64 = 64 << 20;
const MAX_PROVENANCE: u64 = 1 << 20;

const MOVE_ON: &str = "if the new content is right, change its `sha256:` or run with `--update charts`";

impl ChartFetch<'_> {
    /// Gets a chart from a Helm repository or its mirrors: chooses the version from the index, and tries
    /// each URL that the index gives for it.
    pub async fn repository(&self, listed: &HttpUrl, expected: &Expected<'_>) -> Result<Taken, Failure> {
        let name = &expected.entry.name;
        first(self.job.mirrors.for_url(listed), async |repo| {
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
                let version = helm::choose(versions, expected.version.as_deref())
                    .map_err(|error| Fault::new(Cause::Status(404), error))?;
                let release =
                    releases.iter().find(|release| release.version == version).ok_or_else(unknown)?;
                Ok::<_, Fault>((version, release.urls.clone(), release.digest))
            };
            let (version, urls, stated) = found.await.map_err(|fault| Failure::of(&repo, fault))?;
            let entry = &Chart { version: Some(version.clone()), ..expected.entry.clone() };
            let expected = Expected { entry, version: Some(version), ..*expected };
            first(&urls, async |url| self.release(listed, &repo, url, stated, expected.clone()).await).await
        })
        .await
    }

    /// Gets a release from one `url` in the index of `repo`, which is the `listed` repository or a mirror
    /// of it. `stated` is the digest in that index.
    ///
    /// A pin overrules the index, with a warning. Without a pin, the chart must have the stated digest.
    async fn release(
        &self,
        listed: &HttpUrl,
        repo: &HttpUrl,
        url: &str,
        stated: Option<Digest>,
        expected: Expected<'_>,
    ) -> Result<Taken, Failure> {
        let unusable = |error| Failure::of(repo, Fault::unusable(error));
        let entry = expected.entry;
        let pinned = expected.digest;
        let taken = if url.starts_with("oci://") {
            let indexed: Reference = url.parse().map_err(unusable)?;
            let mut taken = self.registry(&indexed, &expected).await?;
            if let Some(record) = &mut taken.artifact {
                record.meta.set(&INDEXED_AT, indexed.repo());
            }
            taken
        } else {
            let url = repo.child("").join(url).map_err(unusable)?;
            // A URL that is already on the mirror is used as it is. Any other may have mirrors of its own.
            let at_mirror = url.same_origin(repo) && repo != listed;
            let urls = if at_mirror { vec![url] } else { self.job.mirrors.for_url(&url) };
            let disputed = pinned.zip(stated).is_some_and(|(pinned, stated)| pinned != stated);
            let taken =
                self.archive(urls, &Expected { digest: pinned.or(stated), disputed, ..expected }).await;
            // Reword a wrong checksum so that it says what the archive disagrees with: the pin or the index.
            taken.map_err(|mut failure| {
                for Attempt { fault, .. } in &mut failure.attempts {
                    match (fault.cause, pinned, stated) {
                        (Cause::WrongBytes(Some(Checksum::Sha256(found))), Some(pinned), _) => {
                            *fault = differs(pinned, found)
                        }
                        (Cause::WrongBytes(Some(found)), None, Some(stated)) => *fault = stale(stated, found),
                        _ => {}
                    }
                }
                failure
            })?
        };
        // For a registry, some indexes give the digest of the manifest and some of the archive.
        if let Some(stated) =
            stated.filter(|stated| *stated != taken.pin.digest && Some(*stated) != taken.pin.manifest)
        {
            if pinned.is_none() {
                return Err(Failure::of(url, stale(stated, Checksum::Sha256(taken.pin.digest))));
            }
            let label = entry.label();
            self.job.warn(
                &label,
                format!("the chart {label} has the pinned bytes, but the index of {repo} states {stated}"),
            );
        }
        Ok(taken)
    }

    /// Reads a repository's `index.yaml`, unless that was done before.
    async fn index(&self, repo: &HttpUrl) -> Result<RepoIndex, Fault> {
        let read = async {
            let bytes = self.job.client.get(&repo.child("index.yaml"), helm::MAX_INDEX_SIZE).await?;
            blocking(move || helm::read_index(&bytes)).await.map(Arc::new).map_err(Fault::unusable)
        };
        self.indexes.once(repo.clone(), read).await
    }

    /// Gets a chart's archive from the first of `urls` that has the expected one.
    ///
    /// A run that fetches stores it under a new OCI manifest. Other runs only probe for it if its version
    /// and digest are known, and else read it into memory to pin it.
    pub async fn archive(&self, urls: Vec<HttpUrl>, expected: &Expected<'_>) -> Result<Taken, Failure> {
        let job = self.job;
        let entry = expected.entry.clone();
        let pin = |version: String, digest: Digest, url: &HttpUrl| ChartPin {
            version,
            digest,
            manifest: None,
            url: None,
            source: url.to_string(),
        };
        let read = Arc::new(move |archive: &mut dyn Read| {
            let chart = Metadata::of_archive(archive)?;
            entry.check_identity(&chart.name, &chart.version).map(|()| chart)
        });
        if job.writer.is_some() {
            let check = read.clone();
            let fetch = Fetch {
                checksum: expected.digest.map(Checksum::Sha256),
                inspect: Some(Arc::new(move |mut archive| {
                    check(&mut archive).map(drop).map_err(Fault::unusable)
                })),
                prove: true,
                ..Fetch::of_urls(&urls.first().map(HttpUrl::basename).unwrap_or_default(), urls.clone())
            };
            let Fetched { digest, size, source } = job.fetch(&fetch).await?;
            let chart = job.read(move |store| read(&mut store.open_blob(&digest)?)).await?;
            let config = job.view.store.stage(helm::CONFIG_TYPE, chart.json.clone());
            let archive = Descriptor::new(helm::ARCHIVE_TYPE, digest, size);
            let url = urls.get(source.unwrap_or(0)).ok_or_else(Failure::default)?;
            let layers = [archive.clone()].into_iter().chain(self.provenance(url).await?);
            let root = job.view.store.stage_manifest(&Manifest::artifact(None, config, layers.collect())?);
            let pin = pin(chart.version.clone(), digest, url);
            let artifact =
                Artifact { source: Some(pin.source.clone()), ..record::new(root, &archive, &chart) };
            return Ok(Taken { artifact: Some(artifact), pin, size: Some(size) });
        }
        let resolve = async |url: &HttpUrl| {
            if let (Some(version), Some(digest)) =
                (expected.version.clone(), expected.digest.filter(|_| !expected.disputed))
            {
                return Ok((pin(version, digest, url), job.client.probe(&Request::get(url.clone())).await?));
            }
            let bytes = job.client.get(url, MAX_UNSTORED).await?;
            let read = read.clone();
            let pinned = expected.digest;
            let size = bytes.len() as u64;
            let (digest, chart) = blocking(move || Ok((Digest::of(&bytes), read(&mut &bytes[..]))))
                .await
                .map_err(Fault::local)?;
            pinned
                .filter(|pinned| *pinned != digest)
                .map_or(Ok(()), |pinned| Err(differs(pinned, digest)))?;
            Ok((pin(chart.map_err(Fault::unusable)?.version, digest, url), Some(size)))
        };
        let (_, (pin, size)) = first_of(&urls, resolve).await?;
        job.count(pin.digest, size.unwrap_or(0));
        Ok(Taken { pin, size, artifact: None })
    }

    /// Gets a chart that its entry names with `path:`.
    pub async fn on_disk(&self, entry: &Chart, on_disk: &Own) -> Result<(Taken, Status), Error> {
        let store = &self.job.view.store;
        let content = on_disk.content()?;
        let status = own::bring(self.job, on_disk).await?;
        let chart = Metadata::of_archive(on_disk.open()?)?;
        let pin = ChartPin {
            version: chart.version.clone(),
            digest: content.digest,
            manifest: None,
            url: None,
            source: entry.path(),
        };
        let mut artifact = None;
        if self.job.writer.is_some() {
            let config = store.stage(helm::CONFIG_TYPE, chart.json.clone());
            let archive = Descriptor::new(helm::ARCHIVE_TYPE, content.digest, content.size);
            let root = store.stage_manifest(&Manifest::artifact(None, config, vec![archive.clone()])?);
            artifact = Some(Artifact { source: Some(entry.path()), ..record::new(root, &archive, &chart) });
        }
        Ok((Taken { pin, size: Some(content.size), artifact }, status))
    }

    /// Fetches the `.prov` file beside an archive, which `helm pull --verify` checks. `None` if there is
    /// none.
    async fn provenance(&self, archive: &HttpUrl) -> Result<Option<Descriptor>, Failure> {
        let url = archive.with_suffix(".prov");
        match self.job.client.get(&url, MAX_PROVENANCE).await {
            // Some servers answer every path with a page.
            Ok(text) => Ok(text
                .starts_with(b"-----BEGIN PGP SIGNED MESSAGE-----")
                .then(|| self.job.view.store.stage(helm::PROVENANCE_TYPE, text))),
            Err(fault) => {
                let failure = Failure::of(url, fault);
                // A definite refusal, such as 404, means that the chart is not signed. After a failure that
                // may be temporary that is not known, and the chart must not be stored without its signature.
                if failure.settled().is_ok() { Ok(None) } else { Err(failure) }
            }
        }
    }

    /// Gets a chart from an OCI registry or its mirrors. Upstream's manifest is kept byte for byte, with
    /// any provenance layer.
    pub async fn registry(&self, listed: &Reference, expected: &Expected<'_>) -> Result<Taken, Failure> {
        let job = self.job;
        let finder = job.finder(false);
        first(job.mirrors.for_image(listed), async |source| {
            let found = async {
                let manifest = self.manifest(&finder, &source, expected).await?;
                let archive = manifest.layers.iter().find(|layer| {
                    [helm::ARCHIVE_TYPE, "application/tar+gzip"].contains(&layer.media_type.as_str())
                });
                let archive =
                    archive.ok_or_else(|| Fault::said(Cause::Unusable, "it is not a Helm chart"))?.clone();
                expected
                    .digest
                    .filter(|pinned| *pinned != archive.digest)
                    .map_or(Ok(()), |pinned| Err(differs(pinned, archive.digest)))?;
                let part = finder.part(&source, manifest, None).await?;
                let chart = Metadata::of_config(&part.config).map_err(Fault::unusable)?;
                expected.entry.check_identity(&chart.name, &chart.version).map_err(Fault::unusable)?;
                Ok::<_, Fault>((part, archive, chart))
            };
            let (part, archive, chart) =
                found.await.map_err(|fault| Failure::of(format!("oci://{}", source.repo()), fault))?;
            layers::bring(job, &chart.name, &part, std::slice::from_ref(&source)).await?;
            if job.writer.is_some() {
                // Helm installs what the archive says, whatever the config does.
                let entry = expected.entry.clone();
                let digest = archive.digest;
                let own = job.read(move |store| Ok(Metadata::of_archive(store.open_blob(&digest)?))).await?;
                let checked = own.and_then(|own| entry.check_identity(&own.name, &own.version));
                checked.map_err(|error| {
                    Failure::of(format!("oci://{}", source.repo()), Fault::unusable(error))
                })?;
            }
            let version = chart.version.clone();
            let manifest = Some(part.manifest.digest());
            let pin = ChartPin {
                version,
                digest: archive.digest,
                manifest,
                url: None,
                source: format!("oci://{}", source.repo()),
            };
            let artifact = Artifact {
                source: Some(pin.source.clone()),
                ..record::new(part.descriptor, &archive, &chart)
            };
            Ok(Taken { artifact: Some(artifact), pin, size: Some(archive.size) })
        })
        .await
    }

    /// Finds the chart's manifest in one registry: by digest, else by the version as a tag, else by the
    /// best of all its tags.
    async fn manifest(
        &self,
        finder: &Finder<'_>,
        source: &Reference,
        expected: &Expected<'_>,
    ) -> Result<Manifest, Fault> {
        if let Some(digest) = source.digest.or(expected.manifest) {
            match finder.manifest(&source.with_digest(digest)).await {
                // Another registry may hold the same archive under another manifest.
                Err(fault) if fault.is_absent() && source.digest.is_none() => {}
                found => return found,
            }
        }
        if let Some(tag) =
            expected.version.as_deref().map(helm::tag).filter(|tag| crate::model::reference::is_tag(tag))
        {
            match finder.manifest(&source.with_tag(&tag)).await {
                Err(fault) if fault.cause == Cause::Status(404) => {}
                found => return found,
            }
        }
        let tags = Repository::of(&self.job.client, source).await?.tags().await?;
        let tag = helm::choose(tags, expected.version.as_deref())
            .map_err(|error| Fault::new(Cause::Status(404), error))?;
        finder.manifest(&source.with_tag(&tag)).await
    }
}

/// The fault for an archive that does not have the pinned digest.
fn differs(pinned: Digest, found: Digest) -> Fault {
    Fault::said(
        Cause::WrongBytes(Some(Checksum::Sha256(found))),
        format!("wrong bytes: {}", Mismatch::new(pinned, found)),
    )
    .hint(MOVE_ON)
}

/// The fault for an archive that does not have the digest in its repository's index.
fn stale(stated: Digest, found: Checksum) -> Fault {
    Fault::said(
        Cause::WrongBytes(Some(found)),
        format!("wrong bytes: its index states {stated}, and the archive has {found}"),
    )
    .hint("if the index is out of date and the archive is right, give the entry that `sha256:`")
}
