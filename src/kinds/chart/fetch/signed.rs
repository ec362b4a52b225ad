//! Refuses an OCI chart that lacks a signature which a `verify:` rule demands, and brings the signatures of
//! the others along.

use super::Taken;
use crate::fetch::job::Job;
use crate::kinds::chart::demands;
use crate::kinds::chart::entry::Chart;
use crate::kinds::image::fetch::referrers::Subject;
use crate::kinds::image::fetch::signed::{self, SignedBuild};
use crate::net::failure::Failure;
use crate::plan::want::Want;
use crate::store::Artifact;
use crate::store::signed::Build;
use crate::util::error::Error;

/// Checks the signatures of a chart that was taken, and returns the records of its referrers.
pub async fn check(job: &Job, chart: &Want<Chart>, taken: &mut Taken) -> Result<Vec<Artifact>, Failure> {
    let repositories = demands::repositories(chart, Some(&taken.pin), taken.artifact.as_ref());
    let demands = demands::of(&job.signature_rules, &repositories, &taken.pin.version);
    let Some((name, demand)) = repositories.first().zip(demands.first()) else { return Ok(Vec::new()) };
    let stored = taken.artifact.as_ref().map(|record| record.root.digest);
    let Some(manifest) = taken.pin.manifest.map(|pinned| stored.unwrap_or(pinned)) else {
        let error = Error::failed(format!("it is from {}, where it can have no signature", taken.pin.source));
        return Err(signed::refusal(error.hint(format!(
            "the `verify:` at {} demands one; run with `--update charts` once its registry answers",
            demand.origin
        ))));
    };
    let sources =
        Vec::from_iter(repositories.iter().flat_map(|repository| job.mirrors.for_image(repository)));
    let build = Build::alone(manifest);
    let is_updated = chart.is_moved_by(&job.options.update);
    let subject = Subject { name, aliases: Vec::new(), sources: &sources, build, is_updated };
    let builds = [SignedBuild { subject, signable: build.subjects(), demands }];
    match taken.artifact.as_mut().filter(|_| job.writer.is_some()) {
        Some(record) => signed::bring(job, &job.finder(false), record, &builds).await,
        None => signed::probe(job, &builds).await.map(|()| Vec::new()),
    }
}
