//! Brings one manifest's blobs into the store, or counts or probes them, as the mode says.

use futures_util::future::join_all;

use super::job::Job;
use crate::jobs::download::Mode;
use crate::model::digest::Checksum;
use crate::model::manifest::{Descriptor, OCTET_STREAM};
use crate::model::reference::Reference;
use crate::net::failure::Failure;
use crate::net::http::Fetch;
use crate::net::registry::{Part, Repository};

/// `sources` starts with the one that gave the manifest; a blob may come from any of them.
/// Returns whether the store had everything before.
pub async fn bring(job: &Job, label: &str, part: &Part, sources: &[Reference]) -> Result<bool, Failure> {
    let lacking: Vec<&Descriptor> = part.manifest.blobs().filter(|blob| !job.store.has(blob)).collect();
    let held = lacking.is_empty() && job.store.has(&part.manifest.descriptor);
    let layers = lacking.iter().filter(|blob| Some(**blob) != part.manifest.config.as_ref());
    let results = join_all(layers.map(|layer| Box::pin(blob(job, label, layer, sources)))).await;
    results.into_iter().collect::<Result<(), Failure>>()?;
    stage(job, part);
    Ok(held)
}

/// Keeps a manifest and its config, which were read into memory.
pub fn stage(job: &Job, part: &Part) {
    if job.writer.is_some() {
        job.store.stage(OCTET_STREAM, part.config.clone());
        job.store.stage_manifest(&part.manifest);
    }
}

async fn blob(job: &Job, label: &str, blob: &Descriptor, sources: &[Reference]) -> Result<(), Failure> {
    if matches!(job.options.mode, Mode::Pin | Mode::DryRun) {
        job.count(blob.digest, blob.size);
        return Ok(());
    }
    let mut failure = Failure::default();
    for source in sources {
        let name = format!("{}@{}", source.repo(), blob.digest);
        let repository = Repository::of(&job.client, source).await?;
        if job.options.mode == Mode::Probe {
            match repository.probe_blob(blob).await {
                Ok(()) => return Ok(()),
                Err(fault) => failure.push(name, fault),
            }
            continue;
        }
        // What one source leaves unfinished, the next one resumes.
        let fetch = Fetch {
            label: format!("{label} {}", blob.digest.short()),
            sources: vec![(name, repository.blob_request(&blob.digest))],
            checksum: Some(Checksum::Sha256(blob.digest)),
            size: Some(blob.size),
            inspect: None,
        };
        match job.fetch(&fetch).await {
            Ok(_) => return Ok(()),
            Err(more) => failure.absorb(more)?,
        }
    }
    Err(failure)
}
