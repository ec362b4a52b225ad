//! `stowage import`: the flags and output of `jobs::bundle::import`, and of `jobs::upkeep::rollback` for
//! `--rollback`.

use std::path::PathBuf;

use super::console::Console;
use super::flags::StoreFlag;
use crate::jobs::bundle::importer::Options;
use crate::jobs::bundle::{import, trust};
use crate::jobs::node_config::facts::Facts;
use crate::jobs::node_config::news::{self, NodeChange};
use crate::jobs::upkeep::rollback;
use crate::model::reference::Reference;
use crate::store::Store;
use crate::store::changes::Changes;
use crate::util::error::Result;
use crate::util::progress::Reporter;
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

/// A result, with what it means for nodes.
#[derive(serde::Serialize)]
struct WithNodes<'a, T> {
    #[serde(flatten)]
    result: &'a T,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    node_changes: &'a [NodeChange],
}

/// The facts that nodes are set up from. `None` if there is no store yet, and so no node.
fn facts(store: &Store) -> Option<Result<Facts>> {
    let store = store.existing().ok()?;
    Some(store.index().and_then(|index| Facts::of(&store, &index.artifacts)))
}

/// What has changed for nodes since `before`. The store has changed by now, so a failure is only a warning.
fn node_changes(before: Option<Result<Facts>>, store: &Store, console: &Console) -> Vec<NodeChange> {
    let Some(before) = before else { return Vec::new() };
    match (before, facts(store)) {
        (Ok(before), Some(Ok(after))) => news::between(before, after),
        _ => {
            console.warn(
                "cannot tell whether nodes' files are out of date: run `stowage node-config --check` on one",
            );
            Vec::new()
        }
    }
}

fn nodes_text(changes: &[NodeChange]) -> String {
    if changes.is_empty() {
        return String::new();
    }
    let lines = String::from_iter(changes.iter().map(|change| format!("\n  {change}")));
    format!("\nRun `stowage node-config --root /` again on the nodes that this concerns:{lines}")
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    if args.rollback {
        let before = facts(&args.store.store);
        let changes = rollback::roll_back(&args.store.store.existing()?, console)?;
        let node_changes = &node_changes(before, &args.store.store, console);
        let document = WithNodes { result: &changes, node_changes };
        return console
            .result(true, &document, || text(&changes, "Rolled back") + "." + &nodes_text(node_changes));
    }
    // Refuse a malformed `--name` before any source is read.
    args.name.as_deref().map(str::parse::<Reference>).transpose().map_err(|error| error.context("--name"))?;
    let keys = args.verify_key.iter().map(|path| trust::read_keys(path)).collect::<Result<Vec<_>>>()?;
    let options = Options { keys: keys.concat(), name: args.name, allow_older: args.allow_older };
    let before = facts(&args.store.store);
    let report = import::import(&args.store.store, &args.files, &options, console)?;
    let node_changes = &node_changes(before, &args.store.store, console);
    console.result(true, &WithNodes { result: &report, node_changes }, || {
        let nodes = nodes_text(node_changes);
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
        format!("{}; {blobs} ({bytes}{resumed}).{sources}{needs}{nodes}", text(&report.changes, "Imported"))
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
