//! `stowage import`: the flags and output of `jobs::bundle::import`, and of `jobs::upkeep::rollback` for
//! `--rollback`.

use std::path::{Path, PathBuf};

use super::console::Console;
use super::flags::StoreFlag;
use crate::crypto::cosign::PublicKey;
use crate::jobs::bundle::import;
use crate::jobs::bundle::importer::{Key, Options};
use crate::jobs::upkeep::rollback;
use crate::model::reference::Reference;
use crate::store::changes::Changes;
use crate::util::error::{Class, Origin, Result};
use crate::util::wording::{count, size};

#[derive(clap::Args)]
pub struct Args {
    /// Bundles or their parts, stores, OCI layouts or `docker save` archives; `-` is standard input
    #[arg(value_name = "FILE", required_unless_present = "rollback")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    store: StoreFlag,

    /// Refuse what this public key did not sign; repeatable, and any one key is enough
    #[arg(long, value_name = "KEY", env = "STOWAGE_VERIFY_KEY")]
    verify_key: Vec<PathBuf>,

    /// The repository, or whole name, for images that the archive gives only a tag or no name
    #[arg(long, value_name = "REF")]
    name: Option<String>,

    /// Bring back the state before the last import
    #[arg(long, conflicts_with_all = ["files", "name"])]
    rollback: bool,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    if args.rollback {
        let changes = rollback::roll_back(&args.store.store.existing()?, console)?;
        return console.result(true, &changes, || text(&changes, "Rolled back") + ".");
    }
    // Refuse a malformed `--name` before any source is read.
    args.name.as_deref().map(str::parse::<Reference>).transpose().map_err(|error| error.context("--name"))?;
    let keys = args.verify_key.iter().map(|path| read_key(path)).collect::<Result<_>>()?;
    let report = import::import(&args.store.store, &args.files, &Options { keys, name: args.name }, console)?;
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
        format!("{}; {blobs} ({bytes}{resumed}).{needs}", text(&report.changes, "Imported"))
    })
}

fn read_key(path: &Path) -> Result<Key> {
    let public = PublicKey::from_pem(&crate::util::text::read(path, 1 << 20)?)
        .map_err(|error| error.with_class(Class::Invalid).at(Origin::new(path.display().to_string(), 0)))?;
    Ok(Key { name: path.file_name().unwrap_or_default().display().to_string(), public })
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
