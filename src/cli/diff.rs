//! `stowage diff`: prints what `jobs::diff` finds between two stores, bundles or locks.

use std::path::PathBuf;

use super::console::{Console, table};
use crate::jobs::diff::{self, Change, ContentSummary, Diff, DiffEntry};
use crate::util::error::Result;
use crate::util::wording::{join, size};

#[derive(clap::Args)]
pub struct Args {
    /// The earlier store, bundle or lock
    a: PathBuf,

    /// The later one
    b: PathBuf,

    /// Exit with 1 if they differ
    #[arg(long)]
    exit_code: bool,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let diff = diff::diff(&args.a, &args.b)?;
    let same = diff.added.is_empty() && diff.removed.is_empty() && diff.changed.is_empty();
    console.result(same || !args.exit_code, &diff, || {
        if same { total(&diff) } else { rows(&diff) + &total(&diff) }
    })
}

/// The ARCH, SIZE and DIGEST cells of a row.
fn cells(state: &ContentSummary) -> [String; 3] {
    let digest = state.digest.rsplit(':').next().unwrap_or_default().chars().take(12).collect();
    [join(&state.arches).replace(' ', ""), state.size.map_or("-".into(), size), digest]
}

/// A table of the names that differ.
pub fn rows(diff: &Diff) -> String {
    let whole = |what: &str, entry: &DiffEntry| {
        let [arches, size, digest] = cells(&entry.state);
        [what.into(), entry.kind.to_string(), entry.name.clone(), arches, size, digest]
    };
    let changed = |change: &Change| {
        let from = cells(&change.from);
        let to = cells(&change.to);
        let cell = |at: usize| {
            if from[at] == to[at] { to[at].clone() } else { format!("{} -> {}", from[at], to[at]) }
        };
        ["changed".into(), change.kind.to_string(), change.name.clone(), cell(0), cell(1), cell(2)]
    };
    let rows = (diff.added.iter().map(|entry| whole("added", entry)))
        .chain(diff.changed.iter().map(changed))
        .chain(diff.removed.iter().map(|entry| whole("removed", entry)));
    table(["CHANGE", "KIND", "NAME", "ARCH", "SIZE", "DIGEST"], rows)
}

fn total(diff: &Diff) -> String {
    let added = diff.added.len();
    let changed = diff.changed.len();
    let removed = diff.removed.len();
    let new = diff.new_size.map(|bytes| format!("; {} of new blobs", size(bytes))).unwrap_or_default();
    format!("{added} added, {changed} changed, {removed} removed, {} the same{new}.", diff.unchanged)
}
