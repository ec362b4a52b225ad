//! Downloads the layers of one OCI manifest into the store, each from the first source that has it.
//!
//! `lock`, `download --dry-run` and `preflight --upstream` run the same code in other modes. The first two
//! only add up the layers' sizes, and the last only asks whether a source has each.

use futures_util::future::join_all;

use super::job::Job;
use super::login::must_prove;
use super::options::Mode;
use crate::model::digest::{Checksum, Digest};
use crate::model::manifest::{Descriptor, OCTET_STREAM};
use crate::model::reference::Reference;
use crate::model::url::HttpUrl;
use crate::net::failure::{Failure, first};
use crate::net::http::{Client, Fetch, Request};
use crate::net::registry::{PlatformManifest, Repository};
use crate::plan::mirrors::Mirrors;

/// `sources` starts with the one that gave the manifest; a blob may come from any of them.
/// Returns whether the store had everything before.
pub async fn bring(
    job: &Job,
    label: &str,
    part: &PlatformManifest,
    sources: &[Reference],
) -> Result<bool, Failure> {
    bring_and_tell(job, label, part, sources, &|_| ()).await
}

/// Like [`bring`], and calls `arrived` for each blob that the store has, or as soon as it has been brought.
pub async fn bring_and_tell(
    job: &Job,
    label: &str,
    part: &PlatformManifest,
    sources: &[Reference],
    arrived: &dyn Fn(Digest),
) -> Result<bool, Failure> {
    let mut lacking: Vec<&Descriptor> = Vec::new();
    for blob in part.manifest.blobs().chain(part.manifest.foreign_layers()) {
        if job.view.store.has(blob) && !must_prove(&job.client, &job.view, &blob.digest) {
            arrived(blob.digest);
        } else {
            lacking.push(blob);
        }
    }
    let held = lacking.is_empty() && job.view.store.has(&part.manifest.descriptor);
    let layers = lacking.iter().filter(|blob| Some(**blob) != part.manifest.config.as_ref());
    let bring_layer =
        async |layer: &Descriptor| blob(job, label, layer, sources).await.inspect(|()| arrived(layer.digest));
    let results = join_all(layers.map(|layer| Box::pin(bring_layer(layer)))).await;
    results.into_iter().collect::<Result<(), Failure>>()?;
    stage(job, part);
    Ok(held)
}

/// Keeps a manifest and its config, which were read into memory.
pub fn stage(job: &Job, part: &PlatformManifest) {
    if job.writer.is_some() {
        job.view.store.stage(OCTET_STREAM, part.config.clone());
        job.view.store.stage_manifest(&part.manifest);
    }
}

async fn blob(job: &Job, label: &str, blob: &Descriptor, sources: &[Reference]) -> Result<(), Failure> {
    if matches!(job.options.mode, Mode::Pin | Mode::DryRun) {
        job.count(blob.digest, blob.size);
        return Ok(());
    }
    let prove = must_prove(&job.client, &job.view, &blob.digest);
    from_each(&job.client, &job.mirrors, label, blob, sources, async |fetch| match &fetch.sources[..] {
        [(name, request)] if job.options.mode == Mode::Probe => {
            job.client.probe_blob(request, blob).await.map_err(|fault| Failure::of(name, fault))
        }
        _ => job.fetch(&Fetch { may_stage: !job.options.is_awaited, prove, ..fetch }).await.map(drop),
    })
    .await
}

/// Lets `take` try each place that may have a blob.
pub async fn from_each(
    client: &Client,
    mirrors: &Mirrors,
    label: &str,
    blob: &Descriptor,
    sources: &[Reference],
    take: impl AsyncFn(Fetch) -> Result<(), Failure>,
) -> Result<(), Failure> {
    // A foreign layer need not be in any registry.
    let urls = blob.urls.iter().filter(|_| blob.is_foreign()).filter_map(|url| url.parse::<HttpUrl>().ok());
    let urls = urls.flat_map(|url| mirrors.for_url(&url)).map(Err);
    first(sources.iter().map(Ok).chain(urls), async |source| {
        let (name, request) = match source {
            Ok(image) => (
                format!("{}@{}", image.repo(), blob.digest),
                Repository::of(client, image).await?.blob_request(&blob.digest),
            ),
            Err(url) => (url.to_string(), Request::get(url)),
        };

        // What one source leaves unfinished, the next one resumes.
        let fetch = Fetch {
            label: format!("{label} {}", blob.digest.short()),
            sources: vec![(name, request)],
            checksum: Some(Checksum::Sha256(blob.digest)),
            size: Some(blob.size),
            ..Fetch::default()
        };
        take(fetch).await
    })
    .await
}
