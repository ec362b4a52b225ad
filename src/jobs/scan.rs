//! The job behind `scan` when it renders manifests. Charts and repositories are fetched for the render, and
//! are not kept.

use std::path::PathBuf;
use std::sync::Arc;

use crate::discover::scan;
use crate::fetch::job::Job;
use crate::fetch::options::{Mode, Options};
use crate::needs::manifests;
use crate::needs::manifests::scan::Scanned;
use crate::net::http::Client;
use crate::plan::Plan;
use crate::plan::mirrors::Mirrors;
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

/// Renders and scans the manifests at `paths`. Also returns an error for each source that could not be
/// fetched.
pub async fn render(
    paths: &[PathBuf],
    options: &scan::Options,
    mirrors: Mirrors,
    client: Client,
    reporter: Arc<dyn Reporter>,
) -> Result<(Scanned, Vec<Error>)> {
    let plan = Plan { mirrors, ..Plan::default() };
    let mut job = Job::start(
        Options { mode: Mode::Probe, ..Options::default() },
        Default::default(),
        &plan,
        client,
        reporter,
    )?;
    let scanned = manifests::scan::scan(paths, options, Some(&mut job)).await?;
    let outcomes = job.finish(&[], Vec::new()).await?.outcomes.into_iter();
    Ok((
        scanned,
        outcomes.filter_map(|outcome| Some(Error::from(outcome.failure?).context(outcome.name))).collect(),
    ))
}
