//! The download job for charts: decides which pin holds for each chart, gets the chart, and hands the job
//! the record, the pin and an outcome for each architecture.
//!
//! `sources` does the asking of repositories and registries, and `signed` checks the signatures.

mod signed;
mod sources;
pub mod stated;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::answer;
use super::by_path;
use super::entry::{Chart, ChartSource};
use super::helm::Release;
use super::pin::{self, ChartPin};
use crate::check::provenance;
use crate::fetch::job::{Job, each};
use crate::fetch::mismatch;
use crate::fetch::options::Mode;
use crate::fetch::outcome::{Outcome, Status};
use crate::model::digest::{Checksum, Digest};
use crate::model::url::HttpUrl;
use crate::net::failure::{Failure, Fault, first};
use crate::plan::want::Want;
use crate::store::{Artifact, Kind};
use crate::util::sync::Memo;

/// The releases in a Helm repository's `index.yaml`, by the chart's name.
type RepoIndex = Arc<HashMap<String, Vec<Release>>>;

/// What all charts of one run share.
struct ChartFetch<'a> {
    job: &'a Job,
    /// Each repository's index, read once.
    indexes: Memo<HttpUrl, Result<RepoIndex, Fault>>,
    /// The entries that are held by path, by that path.
    by_path: HashMap<String, Vec<&'a Chart>>,
}

/// What a fetched chart must be, as far as the entry, the lock and the repository's index say.
#[derive(Clone)]
struct Expected<'a> {
    entry: &'a Chart,
    version: Option<String>,
    /// The digest of its archive.
    digest: Option<Digest>,
    /// The digest of its manifest, if it was pinned from a registry.
    manifest: Option<Digest>,
    /// The repository's index states another digest than the pin, so a probe is not enough: the archive
    /// must be read.
    disputed: bool,
}

/// What the run found out about one chart, or fetched of it.
struct Taken {
    pin: ChartPin,
    size: Option<u64>,
    /// Its record for the store. `None` if the run only resolved it.
    artifact: Option<Artifact>,
}

/// Handles all listed charts, several at a time.
pub async fn run(job: &Job, wants: &[Want<Chart>]) {
    let mut by_path = HashMap::<_, Vec<&Chart>>::new();
    for want in wants.iter().filter(|want| want.by_path) {
        by_path.entry(want.path()).or_default().push(want);
    }
    let charts = &ChartFetch { job, indexes: Memo::default(), by_path };
    each(wants, job.client.jobs(), Chart::label, |wants| Box::pin(charts.run_one(wants))).await;
}

impl ChartFetch<'_> {
    /// Handles one chart. `wants` has it once for each architecture that lists it.
    async fn run_one(&self, wants: &[Want<Chart>]) {
        let job = self.job;
        let label = wants[0].label();
        for source in &wants[0].sources {
            if let ChartSource::Repo(url) | ChartSource::Archive(url) = source {
                job.note_listed(url);
            }
        }
        let checked = async {
            let (mut taken, status, from) = self.take(&wants[0]).await?;
            let referrers = Box::pin(signed::check(job, &wants[0], &mut taken)).await?;
            Ok::<_, Failure>((taken, status, from, referrers))
        };
        let (mut taken, status, from, mut referrers) = match checked.await {
            Ok(taken) => taken,
            Err(failure) => {
                for want in wants {
                    job.record(Outcome::failed(Kind::Chart, &label, want, failure.clone()));
                }
                return;
            }
        };
        for want in wants {
            let digest = Some(taken.pin.digest);
            let source = Some(taken.pin.source.clone());
            job.record(Outcome {
                digest,
                size: taken.size,
                source,
                ..Outcome::new(Kind::Chart, &label, want, status)
            });
            if let Some(artifact) = &mut taken.artifact {
                artifact.arches.insert(want.arch);
                artifact.components.extend(want.components.iter().cloned());
            }
            for referrer in &mut referrers {
                referrer.components.extend(want.components.iter().cloned());
            }
        }
        let chart = &wants[0];
        let sources = &wants[0].sources;
        // The listed sources that count as having given the chart: always the entry's own, and also the
        // alternate if one was used.
        let origins =
            BTreeSet::from_iter([0].into_iter().chain(from).map(|position| sources[position].name()));
        if let Some(artifact) = &mut taken.artifact {
            if chart.by_path {
                artifact.name =
                    by_path::record_name(&chart.path(), chart.version.as_deref(), &taken.pin.version);
            }
            provenance::note(artifact, &job.view, origins.clone());
            // Note why the chart is needed. Several entries with different ranges may come to this one
            // version, and the record gets the reasons of them all.
            let same_path = self.by_path.get(&chart.path()).into_iter().flatten().filter(|_| chart.by_path);
            job.explain(
                artifact,
                same_path
                    .filter(|other| other.check_identity(&other.name, &taken.pin.version).is_ok())
                    .map(|other| other.label()),
            );
        }
        job.keep(referrers.into_iter().chain(taken.artifact));
        taken.pin.url = chart.archive();
        let moved = pin::standing(&job.lock.charts, &job.lock.sources, chart)
            .is_none_or(|old| old.digest != taken.pin.digest);
        job.pin_sources(pin::key(chart), origins, moved);
        if moved {
            job.repin(move |lock| drop(lock.charts.insert(label.clone(), taken.pin.clone())));
        }
    }

    /// Takes the chart from the store if the pinned one is there, and else from the first source that has
    /// it.
    ///
    /// Also returns the position of that source in `chart.sources`, unless no source was asked or the list
    /// states the digest.
    async fn take(&self, chart: &Want<Chart>) -> Result<(Taken, Status, Option<usize>), Failure> {
        let job = self.job;
        if let Some(own) = &chart.own {
            own.content()?;
        }
        let updating = chart.is_moved_by(&job.options.update);
        let pin = pin::standing(&job.lock.charts, &job.lock.sources, chart).filter(|_| !updating);
        let expected = match pin {
            Some(pin) => {
                let held = answer::pinned(&job.view, chart, pin);
                if held.is_some() || job.options.mode == Mode::Pin {
                    let status = if held.is_some() { Status::Present } else { Status::Resolved };
                    let (size, artifact) =
                        held.map(|held| (held.archive.size, held.artifact.clone())).unzip();
                    return Ok((Taken { pin: pin.clone(), size, artifact }, status, None));
                }
                Expected {
                    entry: chart,
                    version: Some(pin.version.clone()),
                    digest: Some(pin.digest),
                    manifest: pin.manifest,
                    disputed: false,
                }
            }
            None => {
                let change = pin::change(&job.lock.sources, chart);
                job.may_pin().map_err(|error| change.iter().fold(error, |error, why| error.context(why)))?;
                Expected {
                    entry: chart,
                    version: chart.version.clone(),
                    digest: chart.sha256,
                    manifest: None,
                    disputed: false,
                }
            }
        };
        if let Some(own) = &chart.own {
            let (taken, status) = self.on_disk(chart, own).await?;
            return Ok((taken, status, None));
        }
        let found = first(chart.sources.iter().enumerate(), async |(position, source)| {
            let taken = match source {
                ChartSource::Repo(url) => self.repository(url, &expected).await,
                ChartSource::Registry(reference) => self.registry(reference, &expected).await,
                ChartSource::Archive(url) => self.archive(job.mirrors.for_url(url), &expected).await,
            };
            Ok((position, taken?))
        });
        let (position, taken) = found
            .await
            .map_err(|failure| mismatch::of_listed(chart.sha256.map(Checksum::Sha256), failure))?;
        // An alternate that gives pinned bytes needs no warning, unless the run is there to check upstream.
        if position > 0 && (pin.is_none() || job.options.mode == Mode::Probe) {
            job.warn(
                &chart.label(),
                format!("the chart {} is taken from an alternate, {}", chart.label(), taken.pin.source),
            );
        }
        let status = if job.writer.is_some() { Status::Fetched } else { Status::Resolved };
        Ok((taken, status, chart.sha256.is_none().then_some(position)))
    }
}
