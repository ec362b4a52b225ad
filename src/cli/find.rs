//! `stowage find`: the flags and output of `jobs::find`, which says which artifacts have a package.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::console::{Console, table};
use super::flags::{ChoiceFlags, StoreFlag};
use super::list;
use crate::contents::Subject;
use crate::jobs::find::{self, Found, Query, Unseen};
use crate::jobs::upkeep::clusters::NoteSummary;
use crate::needs::clusters::Clusters;
use crate::needs::clusters::runs::{NotHeld, Runs};
use crate::needs::part;
use crate::store::{Artifact, View};
use crate::util::error::{Error, Result};
use crate::util::wording::{count, some_of};

/// How many names the text shows for one reason.
const NAMES_SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 1 if nothing was found and something was not looked into.")]
pub struct Args {
    /// A package's name, a word of it, its source package or its purl; `*` and `?` are wildcards
    #[arg(value_name = "PACKAGE")]
    package: String,

    /// Only these versions: 3.0.15, 3.0, '<3.0.16' or '>=2.0 <2.17.1 || 1.2'
    #[arg(long, value_name = "V")]
    version: Option<String>,

    #[command(flatten)]
    store: StoreFlag,

    #[command(flatten)]
    choice: ChoiceFlags,
}

/// All that the command prints. The fields are the keys in `--json` output.
#[derive(Serialize)]
struct Output<'a> {
    #[serde(flatten)]
    found: Found,
    clusters: Vec<NoteSummary>,
    not_held: Vec<NotHeld<'a>>,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let query = Query::parse(&args.package, args.version.as_deref())?;
    let selection = list::selection(&args.choice)?;
    let store = args.store.store.existing()?;
    let committed = store.committed()?;
    let clusters = Clusters::read_with_times(&committed, &store)?;
    let view = View::new(store, committed.index.artifacts);

    let records = part::filter(&view.store, view.artifacts.clone(), &selection)?;
    if records.is_empty() {
        return Err(
            Error::failed("there is nothing to search").hint("see `stowage list`, with the same flags")
        );
    }
    let key = |record: &Artifact| (record.kind, record.name.clone(), record.root.digest);
    let chosen = HashSet::<_>::from_iter(records.iter().map(key));
    let is_chosen = |subject: &Subject<'_>| {
        let suits = selection.arches.is_empty()
            || subject.arches.is_empty()
            || selection.arches.iter().any(|arch| subject.arches.contains(arch));
        suits && chosen.contains(&key(subject.record))
    };

    let runs = Runs::new(&clusters, &view);
    let found = find::find(&view, &runs, &query, is_chosen);
    let is_answered = !found.matches.is_empty() || found.not_looked_into.is_empty();
    let notes = NoteSummary::of_all(&clusters, &clusters.kept(&view));
    let output = Output { found, clusters: notes, not_held: runs.not_held };
    console.result(is_answered, &output, || text(&output))
}

fn text(output: &Output<'_>) -> String {
    let found = &output.found;
    let mut lines = Vec::new();
    if !found.matches.is_empty() {
        lines.push(matches_table(found));
    }
    lines.push(found.summary());
    lines.extend(unseen_lines(&found.not_looked_into));
    if output.clusters.is_empty() && !found.matches.is_empty() {
        lines.push("This store knows of no cluster; see `stowage cluster sync`.".into());
    }
    for note in &output.clusters {
        lines.extend(cluster_lines(note, &output.not_held));
    }
    lines.join("\n")
}

fn matches_table(found: &Found) -> String {
    let mut rows = Vec::new();
    for holder in &found.matches {
        for one in &holder.packages {
            rows.push([
                one.package.name.clone(),
                one.version_text(),
                holder.place.kind.to_string(),
                holder.place.label.clone(),
                holder.place.arches_text().replace(' ', ""),
                holder.place.clusters_text(),
                one.package.location.clone().unwrap_or_default(),
            ]);
        }
    }
    table(["PACKAGE", "VERSION", "KIND", "IN", "ARCH", "CLUSTERS", "AT"], rows)
}

/// What was not looked into, by its reason. What a cluster uses comes first.
fn unseen_lines(unseen: &[Unseen]) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for one in unseen {
        by_reason.entry(&one.why).or_default().push(&one.place);
    }
    let mut lines = Vec::new();
    for (why, mut places) in by_reason {
        places.sort_by_key(|place| place.clusters.as_ref().is_none_or(Vec::is_empty));
        lines.push(format!("Not looked into ({}): {why}", count(places.len(), "build")));
        for place in places.iter().take(NAMES_SHOWN) {
            let uses: String = place.clusters.iter().flatten().map(|used| format!("; {used}")).collect();
            lines.push(format!("  {} ({}{uses})", place.label, place.arches_text()));
        }
        if places.len() > NAMES_SHOWN {
            lines.push(format!("  and {} more, which --json names", places.len() - NAMES_SHOWN));
        }
    }
    lines
}

/// How far one cluster's note can be relied on.
fn cluster_lines(note: &NoteSummary, not_held: &[NotHeld<'_>]) -> Vec<String> {
    let mut lines = vec![format!("The cluster `{}` was read {} ago.", note.name, note.age())];
    if !note.doubts.is_empty() {
        lines.push(format!("  It may run more, since that read was partial: {}", some_of(&note.doubts, 3)));
    }
    let images = Vec::from_iter(not_held.iter().filter(|one| one.cluster == note.name).map(|one| one.image));
    if !images.is_empty() {
        lines.push(format!(
            "  Not looked into, since the store lacks what it runs: {}",
            some_of(&images, NAMES_SHOWN)
        ));
    }
    lines
}
