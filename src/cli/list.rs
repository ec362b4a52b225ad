//! `stowage list`: shows a store's or a bundle's artifacts as a table, names or a bill of materials. It also prints
//! `--inventory` and `--why`.

use std::path::PathBuf;

use serde_json::json;

use super::console::{Console, table};
use super::flags::{ChoiceFlags, StoreFlag};
use super::verify::bundle::{self, KeyFlag};
use crate::jobs::bundle::inspect;
use crate::jobs::upkeep::cyclonedx::Bill;
use crate::jobs::upkeep::inventory::Inventory;
use crate::jobs::upkeep::listing::{ListedArtifact, Listing};
use crate::jobs::upkeep::why;
use crate::needs::part;
use crate::needs::patterns::Patterns;
use crate::plan::want::Selection;
use crate::store::{Artifact, Kind, Store, View};
use crate::util::error::{Error, Result};
use crate::util::wording::{count, join, size};

#[derive(clap::Args)]
pub struct Args {
    /// Only these names; `*` and `?` are wildcards. A bundle's file, or `-`, is shown in place of the store
    #[arg(value_name = "PATTERN|BUNDLE")]
    patterns: Vec<String>,

    #[command(flatten)]
    keys: KeyFlag,

    #[command(flatten)]
    store: StoreFlag,

    #[command(flatten)]
    choice: ChoiceFlags,

    /// Only these kinds: image, file, chart, deb, rpm, git, metadata, referrer
    #[arg(long, value_name = "KIND[,KIND]", value_delimiter = ',', value_parser = parse_kind)]
    kind: Vec<Kind>,

    /// How to print the artifacts
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,

    /// Print what `export --since` needs to leave out all that this store has
    #[arg(long, conflicts_with_all = ["patterns", "kind", "format"])]
    inventory: bool,

    /// Show what brought this package, image, chart or Git repository in
    #[arg(long, value_name = "NAME", conflicts_with_all = ["patterns", "kind", "format", "inventory"])]
    why: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Table,
    /// One name a line
    Names,
    /// A CycloneDX 1.6 bill of materials, in JSON
    Cyclonedx,
}

/// Parses a value of `--kind`, in any case, singular or plural.
pub fn parse_kind(name: &str) -> Result<Kind, serde_json::Error> {
    serde_json::from_value(name.trim().trim_end_matches('s').to_lowercase().into())
}

/// The part of a store that the flags choose.
pub fn selection(choice: &ChoiceFlags) -> Result<Selection> {
    Ok(Selection {
        arches: choice.arches()?,
        components: choice.component.clone(),
        distros: choice.distro.clone(),
        ..Selection::default()
    })
}

pub fn run(mut args: Args, console: &Console) -> Result<bool> {
    let files = args.patterns.extract_if(.., |argument| inspect::is_meant(argument));
    let bundles = bundle::or_store_file(files.map(PathBuf::from).collect(), &args.store.store);
    if !bundles.is_empty() {
        return run_on_bundle(&bundles, &args, console);
    }
    args.keys.refuse_without_bundle()?;
    let store = args.store.store.existing()?;
    if args.inventory {
        let inventory = Inventory::of(&store)?;
        let text = pretty(&inventory)?;
        return console.result(true, &inventory, || text);
    }
    if let Some(name) = &args.why {
        let artifacts = part::filter(&store, store.index()?.artifacts, &selection(&args.choice)?)?;
        let explanations = why::why(&store, &artifacts, name)?;
        let (documents, lines): (Vec<_>, Vec<_>) =
            explanations.into_iter().map(|one| (one.json, one.line)).unzip();
        return console.result(true, &json!({"why": documents}), || lines.join("\n"));
    }
    let render = match args.format {
        Format::Table => text,
        Format::Names => names,
        Format::Cyclonedx => return print_bill(&View::read(store)?, &args, console),
    };
    let listing = Listing::of(&store, chosen(&store, store.index()?.artifacts, &args)?);
    console.result(true, &listing, || render(&listing))
}

/// CycloneDX's schema allows no extra fields, so `--json` does not add `ok` or `warnings`.
fn print_bill(view: &View, args: &Args, console: &Console) -> Result<bool> {
    let mut records = chosen(&view.store, view.artifacts.clone(), args)?;
    Listing::sort(&mut records);
    let listing = Listing::of(&view.store, records.clone());
    console.print(&pretty(&Bill::of_store(&listing, &records, view))?).map(|()| true)
}

/// Shows a bundle's artifacts. One is `whole` if it needs nothing of the bundle's base.
fn run_on_bundle(paths: &[PathBuf], args: &Args, console: &Console) -> Result<bool> {
    if args.inventory || args.why.is_some() {
        return Err(Error::invalid("--inventory and --why are for a store, and not for a bundle"));
    }
    let opened = inspect::open(paths, &args.keys.read()?, console)?;
    let mut artifacts = chosen(&opened.manifests, opened.index.artifacts.clone(), args)?;
    Listing::sort(&mut artifacts);
    let brought = Vec::from_iter(artifacts.iter().map(|artifact| opened.brings(artifact)));
    let mut listing = Listing::of(&opened.manifests, artifacts);
    for (entry, is_brought) in listing.artifacts.iter_mut().zip(brought) {
        entry.whole = is_brought;
    }
    let summary = &opened.summary;
    let document = json!({"bundle": summary, "artifacts": listing.artifacts, "size": listing.size});
    match args.format {
        Format::Table => console.result(true, &document, || {
            let table = table_of(&listing.artifacts, "needs the base");
            let total = count(listing.artifacts.len(), "artifact");
            format!(
                "{table}{total}\n{}\nIts layers were not read: `stowage verify` does that.",
                bundle::text(summary)
            )
        }),
        Format::Names => console.result(true, &document, || names(&listing)),
        Format::Cyclonedx => {
            let bill = Bill::of_bundle(&listing, bundle::component(summary));
            console.print(&pretty(&bill)?).map(|()| true)
        }
    }
}

/// Those of `artifacts` that the patterns and flags choose.
fn chosen(store: &Store, artifacts: Vec<Artifact>, args: &Args) -> Result<Vec<Artifact>> {
    let artifacts = Patterns::new(&args.patterns)?.select(store, artifacts)?;
    let mut artifacts = part::filter(store, artifacts, &selection(&args.choice)?)?;
    artifacts.retain(|artifact| args.kind.is_empty() || args.kind.contains(&artifact.kind));
    Ok(artifacts)
}

fn names(listing: &Listing) -> String {
    let current = listing.artifacts.iter().filter(|entry| !entry.superseded);
    current.map(|entry| format!("{}\n", entry.name)).collect()
}

fn pretty(document: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string_pretty(document)
        .map_err(|cause| Error::failed(format!("cannot write JSON: {cause}")))
}

fn text(listing: &Listing) -> String {
    let total = format!("{}, {}", count(listing.artifacts.len(), "artifact"), size(listing.size));
    if listing.artifacts.is_empty() { total } else { entries(&listing.artifacts) + &total }
}

/// A table of artifacts.
pub fn entries(entries: &[ListedArtifact]) -> String {
    table_of(entries, "incomplete")
}

/// `not_whole` is the note for an artifact that lacks a blob.
fn table_of(entries: &[ListedArtifact], not_whole: &str) -> String {
    let row = |entry: &ListedArtifact| {
        let notes = [
            (!entry.whole, not_whole),
            (entry.superseded, "superseded"),
            (entry.pushed, "pushed"),
            (!entry.accepted.is_empty(), "mismatch accepted"),
            (entry.needs_login, "needs a login"),
        ];
        let notes = notes.iter().filter(|(on, _)| *on).map(|(_, note)| (*note).to_owned());
        let signers = entry.signed_by.iter().map(|signer| format!("signed by {signer}"));
        [
            entry.kind.to_string(),
            entry.name.clone(),
            if entry.arches.is_empty() { "any".into() } else { join(&entry.arches).replace(' ', "") },
            size(entry.size),
            entry.digest.short(),
            join(notes.chain(signers)),
        ]
    };
    table(["KIND", "NAME", "ARCH", "SIZE", "DIGEST", ""], entries.iter().map(row))
}
