//! One chart: which pin holds for it, and what the run keeps of it.

mod sources;

use std::collections::HashMap;
use std::sync::Arc;

use super::helm::Release;
use crate::jobs::download::Mode;
use crate::kinds::common::job::Job;
use crate::kinds::common::lock::ChartPin;
use crate::kinds::common::outcome::{Outcome, Status};
use crate::kinds::common::plan::{Chart, ChartSource, Want};
use crate::model::digest::Digest;
use crate::model::url::HttpUrl;
use crate::net::failure::{Failure, Fault};
use crate::store::{Artifact, Kind};
use crate::util::sync::Memo;

type Index = Arc<HashMap<String, Vec<Release>>>;

struct Charts<'a> {
    job: &'a Job,
    indexes: Memo<HttpUrl, Result<Index, Fault>>,
}

/// What the chart must be, as far as that is known.
#[derive(Clone, Default)]
struct Wanted {
    version: Option<String>,
    digest: Option<Digest>,
    manifest: Option<Digest>,
}

struct Taken {
    pin: ChartPin,
    size: Option<u64>,
    /// If the run fetches.
    artifact: Option<Artifact>,
}

pub async fn run(job: &Job, wants: &[Want<Chart>]) {
    let charts = &Charts { job, indexes: Memo::default() };
    crate::jobs::download::each(wants, job.client.jobs(), Chart::label, |wants| Box::pin(charts.one(wants)))
        .await;
}

impl Charts<'_> {
    async fn one(&self, wants: &[Want<Chart>]) {
        let (job, label) = (self.job, wants[0].label());
        let (mut taken, status) = match self.take(&wants[0]).await {
            Ok(taken) => taken,
            Err(failure) => {
                return wants.iter().for_each(|want| {
                    job.record(Outcome::failed(Kind::Chart, &label, want, failure.clone()))
                });
            }
        };
        for want in wants {
            let (digest, source) = (Some(taken.pin.digest), Some(taken.pin.source.clone()));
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
        job.keep(taken.artifact);
        taken.pin.url = wants[0].archive();
        if job.lock.chart_pin(&wants[0]).is_none_or(|old| old.digest != taken.pin.digest) {
            job.repin(move |lock| drop(lock.charts.insert(label.clone(), taken.pin.clone())));
        }
    }

    async fn take(&self, chart: &Want<Chart>) -> Result<(Taken, Status), Failure> {
        let job = self.job;
        let updating =
            job.options.update.covers(Kind::Chart, &chart.components, &[&chart.name, &chart.label()]);
        let pin = job.lock.chart_pin(chart).filter(|_| !updating);
        let wanted = match pin {
            Some(pin) => {
                let mut held = job
                    .index
                    .current()
                    .filter(|held| held.kind == Kind::Chart && held.digest() == pin.digest);
                let held = held.find(|held| job.store.holds(held.roots()));
                if held.is_some() || job.options.mode == Mode::Pin {
                    let size = held.and_then(|held| held.payload.as_ref()).map(|payload| payload.size);
                    let status = if held.is_some() { Status::Present } else { Status::Resolved };
                    return Ok((Taken { pin: pin.clone(), size, artifact: held.cloned() }, status));
                }
                Wanted {
                    version: Some(pin.version.clone()),
                    digest: Some(pin.digest),
                    manifest: pin.manifest,
                }
            }
            None => job.may_pin().map(|()| Wanted {
                version: chart.version.clone(),
                digest: chart.sha256,
                manifest: None,
            })?,
        };
        let mut failure = Failure::default();
        for (at, source) in chart.sources.iter().enumerate() {
            let taken = match source {
                ChartSource::Repo(url) => self.repository(&chart.name, url, &wanted).await,
                ChartSource::Registry(reference) => self.registry(reference, &wanted).await,
                ChartSource::Archive(url) => self.archive(job.mirrors.for_url(url), &wanted).await,
            };
            match taken {
                Ok(taken) => {
                    if at > 0 && (pin.is_none() || job.options.mode == Mode::Probe) {
                        job.reporter.warn(&format!(
                            "the chart {} is taken from an alternate, {}",
                            chart.label(),
                            taken.pin.source
                        ));
                    }
                    return Ok((
                        taken,
                        if job.writer.is_some() { Status::Fetched } else { Status::Resolved },
                    ));
                }
                Err(more) => failure.absorb(more)?,
            }
        }
        Err(failure)
    }
}
