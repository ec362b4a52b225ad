//! The first step of `push`: gets every blob into each repository that needs it. A blob is uploaded once, and
//! mounted into the other repositories where the registry allows that.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::Pusher;
use super::upload::Sent;
use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::net::failure::Fault;

/// Each blob, with the repositories that need it.
pub type BlobDestinations<'a> = BTreeMap<Digest, (Descriptor, BTreeSet<&'a str>)>;

/// Why a blob could not be put into a repository.
pub type Faults<'a> = HashMap<(&'a str, Digest), Fault>;

/// What became of the blobs. A blob counts once for each repository that needs it.
#[derive(Debug, Default, Serialize)]
pub struct BlobCounts {
    pub uploaded: usize,
    pub uploaded_size: u64,
    pub mounted: usize,
    pub present: usize,
}

/// A repository, and how a blob got there. `Ok(None)` means that it was there already.
type Outcome<'a> = (&'a str, Result<Option<Sent>, Fault>);

impl Pusher<'_> {
    /// Sends all the blobs, the largest first.
    pub async fn send_blobs<'a>(&self, needs: &BlobDestinations<'a>) -> (BlobCounts, Faults<'a>) {
        let mut blobs: Vec<_> = needs.values().collect();
        blobs.sort_by_key(|(blob, _)| std::cmp::Reverse(blob.size));
        let meter = self.reporter.transfer("pushing", Some(blobs.iter().map(|(blob, _)| blob.size).sum()));
        let sending = stream::iter(blobs).map(async |(blob, paths)| (blob, self.spread(blob, paths).await));
        let mut sending = sending.buffer_unordered(self.client.jobs());
        let mut counts = BlobCounts::default();
        let mut faults = Faults::new();
        while let Some((blob, outcomes)) = sending.next().await {
            meter.advance(blob.size);
            for (path, outcome) in outcomes {
                match outcome {
                    Ok(None) => counts.present += 1,
                    Ok(Some(Sent::Mounted)) => counts.mounted += 1,
                    Ok(Some(Sent::Uploaded)) => {
                        counts.uploaded += 1;
                        counts.uploaded_size += blob.size;
                    }
                    Err(fault) => drop(faults.insert((path, blob.digest), fault)),
                }
            }
        }
        (counts, faults)
    }

    /// Gets one blob into the repositories at `paths`. All are asked first, since it can be mounted from any
    /// that has it.
    async fn spread<'a>(&self, blob: &Descriptor, paths: &BTreeSet<&'a str>) -> Vec<Outcome<'a>> {
        let asking =
            stream::iter(paths).map(async |path| (*path, self.remote(path).has_blob(&blob.digest).await));
        let mut outcomes = Vec::new();
        let mut lacking = Vec::new();
        // A repository that has the blob, from which the others can mount it.
        let mut home = None;
        for (path, has) in asking.buffered(self.client.jobs()).collect::<Vec<_>>().await {
            match has {
                Ok(false) => lacking.push(path),
                Ok(true) => {
                    home = Some(path);
                    outcomes.push((path, Ok(None)));
                }
                Err(fault) => outcomes.push((path, Err(fault))),
            }
        }
        let send = async |path: &'a str, from: Option<&str>| match from {
            _ if !self.dry_run => (path, self.send_blob(&self.remote(path), blob, from).await.map(Some)),
            Some(_) => (path, Ok(Some(Sent::Mounted))),
            None => (path, Ok(Some(Sent::Uploaded))),
        };
        // If none has the blob, upload it to one repository after another until that succeeds.
        while home.is_none()
            && let Some(path) = lacking.pop()
        {
            let outcome = send(path, None).await;
            home = outcome.1.is_ok().then_some(path);
            outcomes.push(outcome);
        }
        let mounting =
            stream::iter(lacking).map(|path| send(path, home)).buffer_unordered(self.client.jobs());
        outcomes.extend(mounting.collect::<Vec<_>>().await);
        outcomes
    }
}
