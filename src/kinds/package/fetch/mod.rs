//! The download job for deb and rpm packages.
//!
//! Each distro and architecture goes through three steps: `choose` decides on the builds, `obtain` gets
//! each of them, and `keep` hands them to the store and the lock. An entry is kept with all the builds that
//! it needs, or not at all.

mod choose;
mod keep;
mod keys;
mod moves;
mod obtain;
mod offer;
mod other_arches;
mod own;
mod resolve;
mod sha1;

use std::collections::{BTreeMap, HashMap, HashSet};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;

use super::entry::Package;
use super::held::{self, CHECKSUM};
use super::pin::{DistroPins, key};
use super::records::Record;
use super::rpm::modules::Modules;
use super::solver::closure::chain;
use super::upstream::Upstream;
use super::{Target, targets};
use crate::fetch::job::Job;
use crate::fetch::outcome::Outcome;
use crate::model::digest::Checksum;
use crate::net::failure::{Cause, Failure, Fault};
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::store::{Artifact, Kind};
use crate::util::error::Error;
use crate::util::sync::Shared;
use obtain::Obtained;

pub use moves::replacement;
pub use offer::{read_catalogue, read_offer, upstream_of};

/// How many architectures' indexes are in memory at once.
const CATALOGUES_AT_ONCE: usize = 2;

/// Some of a target's entries.
type Wants<'a> = Vec<&'a Want<Package>>;

/// The work on one distro for one architecture.
struct TargetRun<'a> {
    job: &'a Job,
    upstream: Upstream<'a>,
    target: &'a Target<'a>,
    /// The distro's packages in the store, by each of their checksums.
    stored: &'a HashMap<Checksum, &'a Artifact>,
    /// The listed URLs that have given their packages in this run.
    proven: Shared<HashSet<String>>,
}

/// The entries of one distro and architecture that succeeded, with their pins and builds.
struct FinishedTarget<'a> {
    target: &'a Target<'a>,
    wants: Wants<'a>,
    pins: DistroPins,
    /// By file name.
    builds: BTreeMap<String, Obtained>,
    modules: Modules,
    sources: choose::FoundIn,
}

/// Handles all distros and architectures, side by side.
pub async fn run(job: &Job, plan: &Plan) {
    let targets = targets(plan);
    let catalogues = Semaphore::new(CATALOGUES_AT_ONCE);
    let distros = targets.chunk_by(|left, right| left.name == right.name).map(async |targets| {
        let mut stored = HashMap::new();
        for package in held::of(&job.view.artifacts, targets[0].name, targets[0].format.kind()) {
            let stated = package.meta.get(&CHECKSUM);
            stored.extend(
                stated.into_iter().chain([Checksum::Sha256(package.digest())]).map(|sum| (sum, package)),
            );
        }
        let upstream = upstream_of(job);
        let runs = targets.iter().map(|target| {
            TargetRun { job, upstream, target, stored: &stored, proven: Shared::default() }
                .finish(&catalogues)
        });
        let done: Vec<FinishedTarget<'_>> =
            join_all(runs).await.into_iter().filter(|done| !done.wants.is_empty()).collect();
        keep::distro(job, &stored, &done).await;
    });
    join_all(distros).await;
}

impl<'a> TargetRun<'a> {
    /// Chooses and obtains the builds. An entry that needs a build that failed is dropped, with its pins.
    /// `catalogues` limits how many targets choose at once.
    async fn finish(self, catalogues: &Semaphore) -> FinishedTarget<'a> {
        let choice = {
            let _turn = catalogues.acquire().await;
            Box::pin(choose::choose(&self)).await
        };
        let mut pins = choice.pins;
        let mut wants = choice.wants;
        let run = &self;
        let obtaining = stream::iter(choice.orders)
            .map(async |(file, order)| (obtain::obtain(run, &file, order).await, file));
        let results: Vec<_> = obtaining.buffer_unordered(self.job.client.jobs() * 8).collect().await;

        let mut builds = BTreeMap::new();
        let mut failures = HashMap::new();
        for (result, file) in results {
            match result {
                Ok(obtained) => drop(builds.insert(file, obtained)),
                Err(failure) => drop(failures.insert(file, failure)),
            }
        }
        let broken =
            pins.bringing(pins.builds.keys().map(String::as_str).filter(|file| failures.contains_key(*file)));
        for want in wants.extract_if(.., |want| broken.contains(&*key(want))) {
            self.blame(want, &pins, &mut failures);
        }
        let keys: HashSet<String> = wants.iter().map(|want| key(want)).collect();
        pins.listed.retain(|key, _| keys.contains(key));
        pins.prune();
        builds.retain(|file, _| pins.builds.contains_key(file));
        FinishedTarget {
            target: self.target,
            wants,
            pins,
            builds,
            modules: choice.modules,
            sources: choice.sources,
        }
    }

    /// Reports the failed builds that an entry needs, each with its chain of dependencies from that entry.
    /// They are removed from `failures`, so each is reported once.
    fn blame(&self, want: &Want<Package>, pins: &DistroPins, failures: &mut HashMap<String, Failure>) {
        if failures.is_empty() {
            return;
        }
        let closure = pins.closure_of([&want.item]);
        for (file, failure) in closure.keys().filter_map(|file| Some((*file, failures.remove(*file)?))) {
            let way = self.target.format.chain(&chain(&closure, file));
            let cause = failure.causes().next().unwrap_or(Cause::Unusable);
            let summary = Fault::new(cause, failure.headline().context(way));
            self.fail(file, want, failure.summed_up(summary));
        }
    }

    /// Records the failure of `<distro>/<name>`.
    fn fail(&self, name: &str, want: &Want<Package>, failure: impl Into<Failure>) {
        let name = format!("{}/{name}", self.target.name);
        self.job.record_quietly(Outcome::failed(self.target.format.kind(), &name, want, failure));
    }

    /// Records a failure of the distro's repositories once, and not for each entry.
    fn fail_all(&self, want: &Want<Package>, error: Error) {
        let origin = error.origin.clone().unwrap_or_else(|| want.origin.clone());
        let failure = Fault::unusable(Error { origin: None, ..error });
        self.job.record_quietly(Outcome {
            origin,
            ..Outcome::failed(self.target.format.kind(), self.target.name, want, failure)
        });
    }

    /// The store's record of a build and its index entry, if both the entry and the package are intact. It
    /// may be held for any architecture.
    fn stored_record(&self, checksum: &Checksum) -> Option<(&'a Artifact, Record)> {
        let package = *self.stored.get(checksum)?;
        let store = &self.job.view.store;
        let record = held::record(store, self.target.format, package).ok()?;
        store.has(package.payload.as_ref()?).then_some((package, record))
    }

    /// A build that the store has for this architecture, with all the metadata that it needs.
    fn held(&self, checksum: &Checksum) -> Option<&'a Artifact> {
        let (package, _) =
            self.stored_record(checksum).filter(|(package, _)| package.suits(self.target.arch))?;
        let mut modules = held::modules(package);
        let whole =
            |entry: &Artifact| entry.payload.as_ref().is_some_and(|blob| self.job.view.store.has(blob));
        modules.all(|name| self.job.view.held(Kind::Metadata, name).is_some_and(whole)).then_some(package)
    }
}
