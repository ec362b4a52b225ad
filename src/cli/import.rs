//! `stowage import`: the flags and output of `jobs::bundle::import`, and of `jobs::upkeep::rollback` for
//! `--rollback`.

use std::path::PathBuf;
use std::sync::Arc;

use super::block_on;
use super::console::Console;
use super::flags::StoreFlag;
use crate::jobs::bundle::importer::Options;
use crate::jobs::bundle::{import, trust};
use crate::jobs::node_config::facts::Facts;
use crate::jobs::node_config::news::{self, NodeChange};
use crate::jobs::preflight;
use crate::jobs::upkeep::listing::ListedArtifact;
use crate::jobs::upkeep::prune::Scope;
use crate::jobs::upkeep::{gc, rollback};
use crate::model::reference::Reference;
use crate::needs::imported::Imported;
use crate::store::Store;
use crate::store::changes::Changes;
use crate::store::dry_run::DryRun;
use crate::util::error::Result;
use crate::util::progress::{Reporter, Silent};
use crate::util::wording::{count, size, some_of};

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

    /// Check everything and say what would change, but change nothing
    #[arg(long, conflicts_with = "rollback")]
    dry_run: bool,

    /// Bring back the state before the last import
    #[arg(long, conflicts_with_all = ["files", "name", "allow_older"])]
    rollback: bool,

    /// With --rollback, undo only the last import of this site or label
    #[arg(long, value_name = "NAME", requires = "rollback", conflicts_with = "files")]
    label: Option<String>,
}

/// A result, with what it means for nodes.
#[derive(serde::Serialize)]
struct WithNodes<'a, T> {
    #[serde(flatten)]
    result: &'a T,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    node_changes: &'a [NodeChange],
}

/// What an import did, or would do, and where that leaves the store.
#[derive(serde::Serialize)]
struct Outcome {
    #[serde(flatten)]
    report: import::Report,
    dry_run: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    node_changes: Vec<NodeChange>,
    /// Set if the store has needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    preflight: Option<Verdict>,
    /// In a dry run: what `gc --unlisted --imported` would then drop, unless it would refuse.
    #[serde(skip_serializing_if = "Option::is_none")]
    no_longer_needed: Option<Vec<ListedArtifact>>,
    /// In a dry run: why that `gc` would refuse.
    #[serde(skip_serializing_if = "Option::is_none")]
    gc_refusal: Option<String>,
    /// In a dry run: the bytes that the store's folder can take now.
    #[serde(skip_serializing_if = "Option::is_none")]
    free_space: Option<u64>,
}

/// The result of `preflight --imported`, in short.
#[derive(serde::Serialize)]
struct Verdict {
    ok: bool,
    /// Each finding, or the reason why the check could not run.
    problems: Vec<String>,
}

/// Runs `preflight --imported`, unless the store has no needs.
fn verdict(store: &Store) -> Option<Verdict> {
    let check = || -> Result<Option<Vec<String>>> {
        if Imported::read(&store.committed()?, store)?.labels.is_empty() {
            return Ok(None);
        }
        let request = preflight::Request { imported: true, store: Some(store.clone()), ..Default::default() };
        let report = block_on(preflight::run(&request, None))?;
        Ok(Some(report.missing.iter().map(ToString::to_string).collect()))
    };
    let problems = check().unwrap_or_else(|error| Some(vec![error.to_string()]))?;
    Some(Verdict { ok: problems.is_empty(), problems })
}

/// What `gc --unlisted --imported` would drop. Fails if it would refuse to run.
fn no_longer_needed(store: &Store) -> Result<Vec<ListedArtifact>> {
    let options = gc::Options {
        scope: Scope::FormerlyNeeded,
        command: String::new(),
        agreed: None,
        ignore: &[],
        drop_rollback: false,
        accept_loss: false,
        dry_run: true,
    };
    gc::collect(store, &options, &Silent).map(|report| report.removed)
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
        let store = args.store.store.existing()?;
        let changes = match &args.label {
            Some(label) => rollback::roll_back_label(&store, label.trim(), console)?,
            None => rollback::roll_back(&store, console)?,
        };
        let node_changes = &node_changes(before, &args.store.store, console);
        let document = WithNodes { result: &changes, node_changes };
        return console
            .result(true, &document, || text(&changes, "Rolled back") + "." + &nodes_text(node_changes));
    }
    // Refuse a malformed `--name` before any source is read.
    args.name.as_deref().map(str::parse::<Reference>).transpose().map_err(|error| error.context("--name"))?;
    let keys = args.verify_key.iter().map(|path| trust::read_keys(path)).collect::<Result<Vec<_>>>()?;
    let options = Options { keys: keys.concat(), name: args.name, allow_older: args.allow_older };
    let store = &args.store.store;
    let outcome = if args.dry_run {
        store.surely(|| dry_run(store, &args.files, &options, console))?
    } else {
        outcome_of(store, || import::import(store, &args.files, &options, console), console)?
    };
    console.result(true, &outcome, || outcome_text(&outcome))
}

/// Runs an import into `store`, and looks at the store before and after.
fn outcome_of(
    store: &Store,
    import: impl FnOnce() -> Result<import::Report>,
    console: &Console,
) -> Result<Outcome> {
    let before = facts(store);
    let report = import()?;
    Ok(Outcome {
        report,
        dry_run: false,
        node_changes: node_changes(before, store, console),
        preflight: verdict(store),
        no_longer_needed: None,
        gc_refusal: None,
        free_space: None,
    })
}

/// Imports into a stand-in for `store`.
fn dry_run(store: &Store, files: &[PathBuf], options: &Options, console: &Console) -> Result<Outcome> {
    let dry_run = Arc::new(DryRun::over(store)?);
    let stand_in = &dry_run.store;
    let outcome = outcome_of(stand_in, || import::import_dry(&dry_run, files, options, console), console)?;
    let no_longer_needed = match outcome.preflight {
        Some(_) => no_longer_needed(stand_in),
        None => Ok(Vec::new()),
    };
    let gc_refusal = no_longer_needed.as_ref().err().map(ToString::to_string);
    let no_longer_needed = no_longer_needed.ok();
    if let Some(folder) = dry_run.unwritable_folder() {
        console
            .warn(&format!("the import itself must write to {}, which this user cannot", folder.display()));
    }
    Ok(Outcome { dry_run: true, no_longer_needed, gc_refusal, free_space: dry_run.free_space, ..outcome })
}

fn outcome_text(outcome: &Outcome) -> String {
    let report = &outcome.report;
    let (verb, has, had) = match outcome.dry_run {
        true => ("Would import", "would have", "has"),
        false => ("Imported", "now has", "had"),
    };
    let changes = text(&report.changes, verb);
    let blobs = count(report.settled.blobs, "new blob");
    let mut bytes = size(report.settled.size);
    if report.settled.resumed > 0 {
        bytes += &format!(", of which an interrupted run had brought {}", size(report.settled.resumed));
    }
    let free = outcome.free_space.map(|free| format!(", with {} free", size(free))).unwrap_or_default();
    let mut text = format!("{changes}; {blobs} ({bytes}){free}.");
    for source in &report.sources {
        text += &format!("\nFrom {source}.");
    }
    for need in &report.needs {
        let before = need.before.map(|before| format!("; it {had} {before}")).unwrap_or_default();
        text += &format!("\nThe need `{}` {has} {}{before}.", need.label, count(need.artifacts, "artifact"));
    }
    if let Some(unneeded) = outcome.no_longer_needed.as_ref().filter(|unneeded| !unneeded.is_empty()) {
        text += "\nNo longer needed, so that `stowage gc --unlisted --imported` would drop it:";
        for artifact in unneeded {
            let build = if artifact.superseded { " (an earlier build)" } else { "" };
            text += &format!("\n  {}{build}", artifact.name);
        }
    }
    if let Some(refusal) = &outcome.gc_refusal {
        text += &format!("\nWhat is no longer needed is unknown, since `gc` would say: {refusal}");
    }
    text += &nodes_text(&outcome.node_changes);
    if let Some(verdict) = &outcome.preflight {
        text += &verdict_text(verdict, outcome.dry_run);
    }
    if outcome.dry_run {
        text += "\nThis was a dry run: the store is unchanged.";
    }
    text
}

fn verdict_text(verdict: &Verdict, is_dry_run: bool) -> String {
    let (passes, fails) = if is_dry_run { ("would pass", "would FAIL") } else { ("passes", "FAILS") };
    match verdict.ok {
        true => format!("\n`stowage preflight --imported` {passes}."),
        false => format!("\n`stowage preflight --imported` {fails}: {}", some_of(&verdict.problems, 5)),
    }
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
