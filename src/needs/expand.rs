//! Completes a plan with the entries that other entries stand for.

use super::manifests;
use crate::fetch::job::Job;
use crate::fetch::options::Mode;
use crate::kinds::image;
use crate::plan::Plan;
use crate::util::error::{Error, Result};

/// Adds what `tags:`, `manifests:` and rendered charts stand for.
/// Returns one error for each entry that cannot be expanded.
pub async fn expand(job: &mut Job, plan: &mut Plan) -> Result<Vec<Error>> {
    job.expanded = image::fetch::tags::expand(job, plan).await?;
    let errors = if job.options.mode == Mode::Probe {
        Vec::new()
    } else {
        manifests::fetch::expand(job, plan).await?
    };
    image::apply_options(job, plan);
    Ok(errors)
}
