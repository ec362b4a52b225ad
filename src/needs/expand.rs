//! The first stage of a download: completes the *plan*, which is all that the run is to fetch.
//!
//! Some entries of a list only stand for others. An image with `tags:` stands for the tags that match.
//! Kubernetes manifests under `manifests:`, and Helm charts that are to be rendered, stand for the images,
//! charts and repositories that they use. This file adds all those to the plan.

use super::manifests::{self, fetch::LeftOpen};
use super::signatures::idle_rules;
use crate::fetch::job::Job;
use crate::fetch::options::Mode;
use crate::kinds;
use crate::plan::Plan;
use crate::util::error::Result;
use crate::util::wording::join;

/// Completes the plan, and then applies flags such as `--referrers` to all of it, so that they reach the
/// added entries too. Returns what could not be worked out from the Kubernetes manifests.
pub async fn expand(job: &mut Job, plan: &mut Plan) -> Result<LeftOpen> {
    for kind in kinds::ALL {
        let replaced = kind.expand(job, plan).await?;
        // The replaced entries are no longer in the plan, but the lock file must keep their pins.
        job.expanded.extend(replaced);
    }
    // A probe is `preflight --upstream`, whose plan already has what the manifests lead to.
    let left_open = if job.options.mode == Mode::Probe {
        LeftOpen::default()
    } else {
        manifests::fetch::expand(job, plan).await?
    };
    plan.add_trusted_roots()?;
    // Only a run on the whole lists can tell that a rule matches nothing.
    if job.options.listed.is_some() {
        for finding in idle_rules(plan, &job.lock, std::iter::empty()) {
            job.reporter.warn(&format!("{}: {}: {}", join(&finding.found_in), finding.name, finding.message));
        }
    }
    for kind in kinds::ALL {
        kind.apply_options(job, plan);
    }
    Ok(left_open)
}
