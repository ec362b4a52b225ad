//! Handles rpm repositories whose index states only SHA-1, which is too weak to rely on.
//!
//! Such a build is read in order to pin it by its SHA-256, and its own signature vouches for it.

use std::collections::{BTreeSet, HashMap};

use futures_util::{StreamExt, stream};

use super::TargetRun;
use super::obtain::{self, RemoteBuild};
use crate::fetch::options::Mode;
use crate::kinds::package::Catalogue;
use crate::kinds::package::pin::Build;
use crate::kinds::package::rpm::repomd;
use crate::kinds::package::solver::closure::Id;
use crate::model::digest::Checksum;
use crate::net::failure::{Failure, Fault, first_of};

/// Fills in the checksums that the lock already has for these records' paths, so that the builds need not
/// be read again.
pub fn recall<'a>(catalogue: &mut Catalogue, pinned: impl Iterator<Item = &'a Build>) {
    if !catalogue.sections.iter().any(|section| section.has_sha1) {
        return;
    }
    let known: HashMap<&str, Checksum> = pinned.map(|build| (&*build.path, build.digest)).collect();
    for record in catalogue.records.iter_mut().filter(|record| catalogue.sections[record.section].has_sha1) {
        record.checksum = record.checksum.or_else(|| known.get(&*record.path).copied());
    }
}

/// Reads those of `builds` that have no checksum yet, and puts their SHA-256 into the catalogue. Returns
/// the builds that could not be read.
pub async fn measure(
    run: &TargetRun<'_>,
    catalogue: &mut Catalogue,
    builds: impl Iterator<Item = Id>,
) -> HashMap<Id, Failure> {
    if !catalogue.sections.iter().any(|section| section.has_sha1) {
        return HashMap::new();
    }
    let read = &*catalogue;
    let unknown: BTreeSet<Id> = builds
        .filter(|id| {
            read.records[*id].checksum.is_none() && read.sections[read.records[*id].section].has_sha1
        })
        .collect();
    let measure_one = async |id: Id| {
        let record = &read.records[id];
        let section = &read.sections[read.records[id].section];
        let keys = read.keys_for(record).ok_or_else(|| Fault::unusable(repomd::sha1_needs_keys()))?;
        let urls = run.upstream.sources(&section.urls, &record.path);
        // A run that stores nothing only hashes the package as it streams by.
        if run.job.options.mode != Mode::Fetch {
            return Ok(first_of(&urls, async |url| run.job.client.measure(url, 0, true).await)
                .await?
                .1
                .digest);
        }
        let remote = RemoteBuild {
            urls,
            record: Some(record.clone()),
            keys: Some(keys.clone()),
            ..RemoteBuild::default()
        };
        Ok(obtain::fetch(run, &read.format.file_name(record), &remote).await?.digest)
    };
    let results = stream::iter(unknown).map(async |id| (id, Box::pin(measure_one(id)).await));
    let mut failures = HashMap::new();
    for (id, result) in results.buffer_unordered(run.job.client.jobs()).collect::<Vec<_>>().await {
        match result {
            Ok(digest) => catalogue.records[id].checksum = digest.map(Checksum::Sha256),
            Err(failure) => drop(failures.insert(id, failure)),
        }
    }
    failures
}
