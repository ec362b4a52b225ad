//! The `report` job: says what a site's store holds and needs, what its clusters run, and what its nodes missed.
//!
//! A *report* is the one file that is carried out of the air gap. `document` is its format. `holdings`, `clusters`
//! and `misses` fill it in, and `names` keeps out what could be a secret. On the connected side, `lacking` compares
//! it with the lists.

mod clusters;
pub mod document;
mod holdings;
pub mod lacking;
mod misses;
mod names;

use std::path::Path;
use std::time::SystemTime;

use crate::jobs::serve::offline::{OfflineServer, SavedMiss};
use crate::needs::clusters::Clusters;
use crate::needs::imported::Imported;
use crate::store::{Store, View};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::{count, timestamp};
use document::{FORMAT_VERSION, SiteReport};

/// Makes the report of `store`, which it only reads. `state` is the server's state folder.
pub fn make(store: &Store, state: Option<&Path>, reporter: &dyn Reporter) -> Result<SiteReport> {
    let mut committed = store.committed()?;
    let imported = Imported::read(&committed, store)?;
    let notes = Clusters::read_with_times(&committed, store)?;
    let view = View::new(store.clone(), std::mem::take(&mut committed.index.artifacts));
    let saved = saved_misses(&view, state, reporter)?;
    let mut report = SiteReport {
        report: FORMAT_VERSION,
        made: timestamp(SystemTime::now()).to_string(),
        needs: holdings::needs(&imported),
        clusters: None,
        running: Vec::new(),
        sources: Vec::new(),
        misses: None,
        withheld: 0,
        damaged: store.surely(|| holdings::damaged(&view, reporter))?,
        artifacts: holdings::artifacts(&view, &imported)?,
    };
    if let Some(saved) = saved {
        let reported = Vec::from_iter(saved.iter().filter_map(misses::reported));
        report.withheld += saved.len() - reported.len();
        report.misses = Some(reported);
    }
    clusters::add(&mut report, &notes, &view);
    warn_of_gaps(&report, reporter);
    Ok(report)
}

/// The misses that the store still lacks. `None`, with a warning, if they cannot be read.
fn saved_misses(
    view: &View,
    state: Option<&Path>,
    reporter: &dyn Reporter,
) -> Result<Option<Vec<SavedMiss>>> {
    let Some(state) = state else {
        reporter.warn("what nodes missed is unknown: give the state folder of `serve` with --state");
        return Ok(None);
    };
    if !state.is_dir() {
        return Err(Error::invalid(format!("--state {} is not a folder", state.display()))
            .hint("give the folder that `serve --state` has, or leave the flag out"));
    }
    let saved = OfflineServer::of(view)?.open_misses(state);
    Ok(saved.inspect_err(|error| reporter.warn(&format!("what nodes missed is unknown: {error}"))).ok())
}

fn warn_of_gaps(report: &SiteReport, reporter: &dyn Reporter) {
    if report.clusters.is_none() {
        reporter.warn("what clusters run is unknown: `stowage cluster sync` notes that in the store");
    }
    for cluster in report.clusters.iter().flatten().filter(|cluster| !cluster.whole) {
        reporter.warn(&format!(
            "only a part of the cluster {} is known: see `stowage cluster list`",
            cluster.name
        ));
    }
    if report.withheld > 0 {
        reporter.warn(&format!("the report leaves out {}", count(report.withheld, "ill-formed name")));
    }
    if !report.damaged.is_empty() {
        reporter.warn(&format!(
            "the store has {}, which the next bundle will bring if it is needed; run `stowage verify --repair` before you import that",
            count(report.damaged.len(), "missing or damaged blob")
        ));
    }
}
