//! `stowage verify`: the flags and output of `jobs::upkeep::verify`, which hashes every blob of a store, and
//! of `jobs::bundle::inspect`, which does so for bundles.

pub mod bundle;

use std::path::PathBuf;

use super::console::Console;
use super::flags::StoreFlag;
use crate::jobs::upkeep::verify::{self, Reason, Report};
use crate::util::error::{Error, Result};
use crate::util::wording::{count, size};
use bundle::KeyFlag;

#[derive(clap::Args)]
pub struct Args {
    /// Check these bundles or their parts, in place of a store; `-` is standard input
    #[arg(value_name = "BUNDLE")]
    bundles: Vec<PathBuf>,

    #[command(flatten)]
    keys: KeyFlag,

    #[command(flatten)]
    store: StoreFlag,

    /// Bring back a lost index, and set bad blobs aside for the next download or import to restore
    #[arg(long)]
    repair: bool,
}

/// Verifies the store. With `--repair`, it first restores a lost index, and afterwards sets the bad blobs
/// aside.
pub fn run(args: Args, console: &Console) -> Result<bool> {
    let bundles = bundle::or_store_file(args.bundles, &args.store.store);
    if !bundles.is_empty() {
        if args.repair {
            return Err(Error::invalid("--repair is for a store").hint("copy a damaged bundle again"));
        }
        return bundle::verify(&bundles, &args.keys, console);
    }
    args.keys.refuse_without_bundle()?;
    if args.repair {
        args.store.store.repair_index(console)?;
    }
    let store = args.store.store.existing()?;
    let mut report = verify::verify(&store, console)?;
    if args.repair {
        verify::repair(&store, &mut report, console)?;
    }
    // A repair that could not bring everything back exits with 1, even if all the blobs that remain are good.
    let has_lost = args.repair && report.loss.is_some();
    console.result(report.ok() && !has_lost, &report, || text(&report))
}

fn text(report: &Report) -> String {
    let mut lines = Vec::new();
    for problem in &report.problems {
        let aside = if problem.set_aside { " (set aside)" } else { "" };
        lines.push(format!("{}: {}{aside}", problem.digest, problem.detail));
        lines.extend(problem.artifacts.iter().map(|name| format!("  needed by {name}")));
    }
    lines.extend(report.not_signed.iter().map(|failed| format!("{}: {}", failed.artifact, failed.detail)));
    if report.signed > 0 {
        lines.push(format!("Verified the publishers' signatures of {}.", count(report.signed, "artifact")));
    }
    let blobs = count(report.blobs, "blob");
    let artifacts = count(report.artifacts, "artifact");
    let verdict = match report.problems.len() + report.not_signed.len() {
        0 if report.loss.is_some() => "those are whole".to_owned(),
        0 => "all is well".to_owned(),
        problems => count(problems, "problem"),
    };
    lines.push(format!("Verified {blobs} ({}) of {artifacts}: {verdict}.", size(report.size)));
    if report.problems.iter().any(|problem| problem.reason == Reason::Corrupt && !problem.set_aside) {
        lines.push("Run `stowage verify --repair`, then download or import again.".into());
    } else if !report.ok() {
        lines.push(
            "Download or import again to restore what is missing, or `stowage remove` what needs it.".into(),
        );
    }
    if let Some(loss) = &report.loss {
        lines.push(format!(
            "The store may lack some of what it was given: {loss}. Download or import again all that it should \
             hold. `gc` deletes nothing until you run it with --accept-loss."
        ));
    }
    lines.join("\n")
}
