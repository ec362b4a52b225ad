//! Renders manifests, with sources that are fetched for the purpose and not kept.

use std::path::PathBuf;
use std::sync::Arc;

use crate::discover::scan;
use crate::kinds::common::download::job::Job;
use crate::kinds::common::download::options::{Mode, Options};
use crate::kinds::common::entries::mirrors::Mirrors;
use crate::kinds::common::entries::plan::Plan;
use crate::kinds::{self, Scanned};
use crate::net::http::Client;
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

/// Also gives the failure of each source that could not be fetched.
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
    let scanned = kinds::scan(paths, options, Some(&mut job)).await?;
    let outcomes = job.finish(&[], Vec::new()).await?.outcomes.into_iter();
    Ok((
        scanned,
        outcomes.filter_map(|outcome| Some(Error::from(outcome.failure?).context(outcome.name))).collect(),
    ))
}
