//! Makes `download` refuse an image whose entrypoint is built for another CPU than the image claims.
//!
//! An image that is labelled arm64 may hold an amd64 program, and would fail only once a node starts it. The
//! check reads each layer as soon as that has arrived, while the others are still on their way.

use std::collections::HashSet;

use tokio::sync::watch;

use crate::check::programs::entrypoint::Search;
use crate::check::programs::{RULES_VERSION, Verdict};
use crate::fetch::deep_check;
use crate::fetch::job::Job;
use crate::fetch::options::CodeCheck;
use crate::kinds::image::entry::Image;
use crate::kinds::image::record;
use crate::model::digest::Digest;
use crate::net::failure::{Cause, Fault};
use crate::net::registry::PlatformManifest;
use crate::plan::want::Want;
use crate::store::Kind;

/// The layers of a manifest that the store has by now. The sender goes away when no more will come.
pub type Arrived = watch::Receiver<HashSet<Digest>>;

/// Checks the entrypoint of `part`, which is one platform of the image, and the commands that Kubernetes
/// manifests run in it. Returns whether the store's record of the image may say that the entrypoint has
/// passed.
pub async fn check(
    job: &Job,
    name: &str,
    want: &Want<Image>,
    part: &PlatformManifest,
    arrived: Arrived,
) -> Result<bool, Fault> {
    // A run that does not write to the store fetches no layers to read.
    if job.writer.is_none() {
        return Ok(false);
    }
    let commands = want.commands.get(&want.arch).into_iter().flatten();
    let Some(search) = Search::new(&part.manifest, &part.config, want.arch, commands) else {
        return Ok(false);
    };
    let key = record::entrypoint_passed(&part.manifest.digest(), want.arch);
    let has_passed =
        job.view.held(Kind::Image, name).and_then(|held| held.meta.get(&key)) == Some(RULES_VERSION);
    // A pass on record covers only the entrypoint. The commands may have changed since.
    if job.options.code_check == CodeCheck::Nothing || (has_passed && !search.has_commands()) {
        return Ok(has_passed);
    }
    let verdict = match search.recall(&job.view.store) {
        Some(verdict) => Some(verdict),
        None => Box::pin(follow(job, search, arrived)).await?,
    };
    match verdict {
        None => Ok(false),
        Some(verdict) if verdict.faults.is_empty() => Ok(has_passed || verdict.warnings.is_empty()),
        Some(verdict) => {
            Err(Fault::said(Cause::WrongArch, verdict.faults.join("; ")).hint(deep_check::hint(want.arch)))
        }
    }
}

/// Runs a search to its end. Returns `None` if a layer that it needs has failed to arrive.
async fn follow(job: &Job, mut search: Search, mut arrived: Arrived) -> Result<Option<Verdict>, Fault> {
    while let Some(layer) = search.next_layer() {
        if arrived.wait_for(|layers| layers.contains(&layer)).await.is_err() {
            return Ok(None);
        }
        let listings = job.listings.clone();
        let _core = job.cores.acquire().await;
        let read = job.read(move |store| search.read_layer(store, &listings).map(|()| search));
        search = read.await.map_err(Fault::unusable)?;
    }
    let listings = job.listings.clone();
    let _core = job.cores.acquire().await;
    job.read(move |store| search.verdict(store, &listings)).await.map(Some).map_err(Fault::unusable)
}
