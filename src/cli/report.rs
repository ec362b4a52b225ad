//! `stowage report`: the flags and output of `jobs::report`, which writes the file that a site carries out.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::console::Console;
use super::flags::StoreFlag;
use crate::jobs::report::{self, document::SiteReport};
use crate::util::error::{Error, Result};
use crate::util::fs;
use crate::util::wording::{count, join, size};

#[derive(clap::Args)]
pub struct Args {
    /// The report to write, or `-` for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    store: StoreFlag,

    /// The state folder of `serve`, which has what nodes missed
    #[arg(long, value_name = "DIR", env = "STOWAGE_STATE")]
    state: Option<PathBuf>,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let output = &args.output;
    let is_piped = output == Path::new("-") || output == Path::new("/dev/stdout");
    let store = args.store.store.existing()?;
    if !is_piped {
        check_output(output, store.owns(output))?;
    }
    let report = report::make(&store, args.state.as_deref(), console)?;
    let content = report.to_text()?;
    if is_piped {
        return console.print(&content).map(|()| true);
    }
    fs::replace(output, content.as_bytes())?;
    let summary = json!({
        "file": output.display().to_string(),
        "size": content.len(),
        "labels": report.labels(),
        "artifacts": report.artifacts.len(),
        "damaged": report.damaged.len(),
        "clusters": report.clusters.as_ref().map(Vec::len),
        "misses": report.misses.as_ref().map(Vec::len),
        "withheld": report.withheld,
    });
    console.result(true, &summary, || {
        format!("Wrote {} ({}): {}.", output.display(), size(content.len() as u64), contents(&report))
    })
}

/// Refuses a place that cannot take the report, before the store is hashed.
fn check_output(output: &Path, is_in_store: bool) -> Result<()> {
    let fault = if is_in_store {
        "is a file of the store"
    } else if output.exists() && !output.is_file() {
        "is not a plain file"
    } else if !fs::parent(output).is_dir() {
        "is in a folder that does not exist"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("-o {} {fault}", output.display())).hint("give the report another name"))
}

fn contents(report: &SiteReport) -> String {
    let needs = if report.needs.is_empty() {
        "no need".into()
    } else {
        format!("the needs of {}", join(report.labels()))
    };
    let clusters = match &report.clusters {
        Some(clusters) => format!("what runs in {}", count(clusters.len(), "cluster")),
        None => "clusters unknown".into(),
    };
    let misses = match &report.misses {
        Some(misses) => count(misses.len(), "missed name"),
        None => "misses unknown".into(),
    };
    format!("{}, {needs}, {clusters}, {misses}", count(report.artifacts.len(), "artifact"))
}
