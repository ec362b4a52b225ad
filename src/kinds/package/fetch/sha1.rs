//! Repositories that state only SHA-1. A build is pinned by the SHA-256 of its bytes, and is
//! vouched for by its own signature.

use std::collections::{BTreeSet, HashMap};

use futures_util::{StreamExt, stream};

use super::Run;
use super::obtain::{self, Remote};
use crate::fetch::options::Mode;
use crate::kinds::package::Catalogue;
use crate::kinds::package::pin::Build;
use crate::kinds::package::rpm::repomd;
use crate::kinds::package::solver::closure::Id;
use crate::model::digest::Checksum;
use crate::net::failure::{Failure, Fault, first_of};

/// Gives records the checksums that the lock has for their paths.
pub fn recall<'a>(catalogue: &mut Catalogue, pinned: impl Iterator<Item = &'a Build>) {
    if !catalogue.sections.iter().any(|section| section.has_sha1) {
        return;
    }
    let known: HashMap<&str, Checksum> = pinned.map(|build| (&*build.path, build.digest)).collect();
    for record in catalogue.records.iter_mut().filter(|record| catalogue.sections[record.section].has_sha1) {
        record.checksum = record.checksum.or_else(|| known.get(&*record.path).copied());
    }
}

/// Reads those of `builds` that have no checksum yet, and gives the failures.
pub async fn measure(
    run: &Run<'_>,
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
    let one = async |id: Id| {
        let record = &read.records[id];
        let section = &read.sections[read.records[id].section];
        let keys = read.keys_for(record).ok_or_else(|| Fault::unusable(repomd::sha1_needs_keys()))?;
        let urls = run.upstream.sources(&section.urls, &record.path);
        if run.job.options.mode != Mode::Fetch {
            return Ok(first_of(&urls, async |url| run.job.client.measure(url, 0, true).await)
                .await?
                .1
                .digest);
        }
        let remote =
            Remote { urls, record: Some(record.clone()), keys: Some(keys.clone()), ..Remote::default() };
        Ok(obtain::fetch(run, &read.format.file_name(record), &remote).await?.digest)
    };
    let results = stream::iter(unknown).map(async |id| (id, Box::pin(one(id)).await));
    let mut failures = HashMap::new();
    for (id, result) in results.buffer_unordered(run.job.client.jobs()).collect::<Vec<_>>().await {
        match result {
            Ok(digest) => catalogue.records[id].checksum = digest.map(Checksum::Sha256),
            Err(failure) => drop(failures.insert(id, failure)),
        }
    }
    failures
}
