//! Completes a plan with the entries that other entries stand for.

use super::manifests;
use crate::fetch::job::Job;
use crate::fetch::options::Mode;
use crate::kinds;
use crate::plan::Plan;
use crate::util::error::{Error, Result};

/// Adds what `tags:`, `manifests:` and rendered charts stand for.
/// Returns one error for each entry that cannot be expanded.
pub async fn expand(job: &mut Job, plan: &mut Plan) -> Result<Vec<Error>> {
    for kind in kinds::ALL {
        let replaced = kind.expand(job, plan).await?;
        job.expanded.extend(replaced);
    }
    let errors = if job.options.mode == Mode::Probe {
        Vec::new()
    } else {
        manifests::fetch::expand(job, plan).await?
    };
    for kind in kinds::ALL {
        kind.apply_options(job, plan);
    }
    Ok(errors)
}
