//! `stowage import`: the flags and output of `jobs::bundle::import`, and of `jobs::upkeep::rollback` for
//! `--rollback`.

use std::path::PathBuf;

use super::console::Console;
use super::flags::StoreFlag;
use crate::jobs::bundle::importer::Options;
use crate::jobs::bundle::{import, trust};
use crate::jobs::upkeep::rollback;
use crate::model::reference::Reference;
use crate::store::changes::Changes;
use crate::util::error::Result;
use crate::util::wording::{count, size};

#[derive(clap::Args)]
pub struct Args {
    /// Bundles or their parts, stores, OCI layouts or `docker save` archives; `-` is standard input
    #[arg(value_name = "FILE", required_unless_present = "rollback")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    store: StoreFlag,

    /// Refuse what this public key did not sign; repeatable. It only narrows what `stowage trust` allows
    #[arg(long, value_name = "KEY", env = "STOWAGE_VERIFY_KEY")]
    verify_key: Vec<PathBuf>,

    /// The repository, or whole name, for images that the archive gives only a tag or no name
    #[arg(long, value_name = "REF")]
    name: Option<String>,

    /// Take the sources even if they move a name back to older content
    #[arg(long)]
    allow_older: bool,

    /// Bring back the state before the last import
    #[arg(long, conflicts_with_all = ["files", "name", "allow_older"])]
    rollback: bool,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    if args.rollback {
        let changes = rollback::roll_back(&args.store.store.existing()?, console)?;
        return console.result(true, &changes, || text(&changes, "Rolled back") + ".");
    }
    // Refuse a malformed `--name` before any source is read.
    args.name.as_deref().map(str::parse::<Reference>).transpose().map_err(|error| error.context("--name"))?;
    let keys = args.verify_key.iter().map(|path| trust::read_keys(path)).collect::<Result<Vec<_>>>()?;
    let options = Options { keys: keys.concat(), name: args.name, allow_older: args.allow_older };
    let report = import::import(&args.store.store, &args.files, &options, console)?;
    console.result(true, &report, || {
        let blobs = count(report.settled.blobs, "new blob");
        let bytes = size(report.settled.size);
        let resumed = match report.settled.resumed {
            0 => String::new(),
            resumed => format!(", of which an interrupted run had brought {}", size(resumed)),
        };
        let needs = String::from_iter(report.needs.iter().map(|need| {
            let before = need.before.map(|before| format!("; it had {before}")).unwrap_or_default();
            format!("\nThe need `{}` now has {}{before}.", need.label, count(need.artifacts, "artifact"))
        }));
        let sources = String::from_iter(report.sources.iter().map(|source| format!("\nFrom {source}.")));
        format!("{}; {blobs} ({bytes}{resumed}).{sources}{needs}", text(&report.changes, "Imported"))
    })
}

/// A line for each changed name, and then the totals after `verb`.
fn text(changes: &Changes, verb: &str) -> String {
    let mut lines = String::new();
    let mut totals = Vec::new();
    for (what, artifacts) in changes.groups().into_iter().filter(|(_, artifacts)| !artifacts.is_empty()) {
        lines.extend(artifacts.iter().map(|artifact| format!("{what:8} {}\n", artifact.name)));
        totals.push(format!("{} {what}", artifacts.len()));
    }
    format!("{lines}{verb}: {}", if totals.is_empty() { "no name changed".into() } else { totals.join(", ") })
}
