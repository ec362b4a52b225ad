//! Completes a plan with the entries that other entries stand for.

use super::manifests::{self, fetch::LeftOpen};
use crate::fetch::job::Job;
use crate::fetch::options::Mode;
use crate::kinds;
use crate::plan::Plan;
use crate::util::error::Result;

/// Adds what `tags:`, `manifests:` and rendered charts stand for, and applies the run's flags to the whole
/// plan. Returns what could not be worked out from the manifests.
pub async fn expand(job: &mut Job, plan: &mut Plan) -> Result<LeftOpen> {
    for kind in kinds::ALL {
        let replaced = kind.expand(job, plan).await?;
        job.expanded.extend(replaced);
    }
    // A probe is `preflight --upstream`, whose plan already has what the manifests lead to.
    let left_open = if job.options.mode == Mode::Probe {
        LeftOpen::default()
    } else {
        manifests::fetch::expand(job, plan).await?
    };
    for kind in kinds::ALL {
        kind.apply_options(job, plan);
    }
    Ok(left_open)
}
