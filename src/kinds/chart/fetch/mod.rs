//! One chart: which pin holds for it, and what the run keeps of it.

mod sources;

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

type Index = Arc<HashMap<String, Vec<Release>>>;

struct Charts<'a> {
    job: &'a Job,
    indexes: Memo<HttpUrl, Result<Index, Fault>>,
    by_path: HashMap<String, Vec<&'a Chart>>,
}

/// What the chart must be, as far as that is known.
#[derive(Clone)]
struct Wanted<'a> {
    entry: &'a Chart,
    version: Option<String>,
    digest: Option<Digest>,
    manifest: Option<Digest>,
    /// Its index states another digest, so only the bytes themselves can show that it is there.
    disputed: bool,
}

struct Taken {
    pin: ChartPin,
    size: Option<u64>,
    /// If the run fetches.
    artifact: Option<Artifact>,
}

pub async fn run(job: &Job, wants: &[Want<Chart>]) {
    let mut by_path = HashMap::<_, Vec<&Chart>>::new();
    for want in wants.iter().filter(|want| want.by_path) {
        by_path.entry(want.path()).or_default().push(want);
    }
    let charts = &Charts { job, indexes: Memo::default(), by_path };
    each(wants, job.client.jobs(), Chart::label, |wants| Box::pin(charts.one(wants))).await;
}

impl Charts<'_> {
    async fn one(&self, wants: &[Want<Chart>]) {
        let job = self.job;
        let label = wants[0].label();
        let (mut taken, status, from) = match self.take(&wants[0]).await {
            Ok(taken) => taken,
            Err(failure) => {
                return wants.iter().for_each(|want| {
                    job.record(Outcome::failed(Kind::Chart, &label, want, failure.clone()))
                });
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
        }
        let chart = &wants[0];
        let sources = &wants[0].sources;
        let rests_on = BTreeSet::from_iter([0].into_iter().chain(from).map(|at| sources[at].name()));
        if let Some(artifact) = &mut taken.artifact {
            if chart.by_path {
                artifact.name =
                    by_path::record_name(&chart.path(), chart.version.as_deref(), &taken.pin.version);
            }
            provenance::note(artifact, &job.view, rests_on.clone());
            // Several ranges may come to one version.
            let alike = self.by_path.get(&chart.path()).into_iter().flatten().filter(|_| chart.by_path);
            job.explain(
                artifact,
                alike
                    .filter(|other| other.check_identity(&other.name, &taken.pin.version).is_ok())
                    .map(|other| other.label()),
            );
        }
        job.keep(taken.artifact);
        taken.pin.url = chart.archive();
        let moved = pin::standing(&job.lock.charts, &job.lock.sources, chart)
            .is_none_or(|old| old.digest != taken.pin.digest);
        job.pin_sources(pin::key(chart), rests_on, moved);
        if moved {
            job.repin(move |lock| drop(lock.charts.insert(label.clone(), taken.pin.clone())));
        }
    }

    /// Also gives the position of the source that a new pin was taken from.
    async fn take(&self, chart: &Want<Chart>) -> Result<(Taken, Status, Option<usize>), Failure> {
        let job = self.job;
        let updating = chart.is_moved_by(&job.options.update);
        let pin = pin::standing(&job.lock.charts, &job.lock.sources, chart).filter(|_| !updating);
        let wanted = match pin {
            Some(pin) => {
                let held = answer::pinned(&job.view, chart, pin);
                if held.is_some() || job.options.mode == Mode::Pin {
                    let status = if held.is_some() { Status::Present } else { Status::Resolved };
                    let (size, artifact) =
                        held.map(|held| (held.archive.size, held.artifact.clone())).unzip();
                    return Ok((Taken { pin: pin.clone(), size, artifact }, status, None));
                }
                Wanted {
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
                Wanted {
                    entry: chart,
                    version: chart.version.clone(),
                    digest: chart.sha256,
                    manifest: None,
                    disputed: false,
                }
            }
        };
        let found = first(chart.sources.iter().enumerate(), async |(at, source)| {
            let taken = match source {
                ChartSource::Repo(url) => self.repository(url, &wanted).await,
                ChartSource::Registry(reference) => self.registry(reference, &wanted).await,
                ChartSource::Archive(url) => self.archive(job.mirrors.for_url(url), &wanted).await,
            };
            Ok((at, taken?))
        });
        let (at, taken) = found
            .await
            .map_err(|failure| mismatch::of_listed(chart.sha256.map(Checksum::Sha256), failure))?;
        if at > 0 && (pin.is_none() || job.options.mode == Mode::Probe) {
            job.warn(
                &chart.label(),
                format!("the chart {} is taken from an alternate, {}", chart.label(), taken.pin.source),
            );
        }
        let status = if job.writer.is_some() { Status::Fetched } else { Status::Resolved };
        Ok((taken, status, chart.sha256.is_none().then_some(at)))
    }
}
