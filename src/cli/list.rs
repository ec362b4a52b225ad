//! `stowage list`: shows a store's artifacts as a table, names or a bill of materials. It also prints
//! `--inventory` and `--why`.

use serde_json::json;

use super::console::{Console, table};
use super::flags::{ChoiceFlags, StoreFlag};
use crate::jobs::upkeep::cyclonedx;
use crate::jobs::upkeep::inventory::Inventory;
use crate::jobs::upkeep::listing::{ListedArtifact, Listing};
use crate::jobs::upkeep::why;
use crate::needs::part;
use crate::needs::patterns::Patterns;
use crate::plan::want::Selection;
use crate::store::Kind;
use crate::util::error::{Error, Result};
use crate::util::wording::{count, join, size};

#[derive(clap::Args)]
pub struct Args {
    /// Only these names; `*` and `?` are wildcards
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,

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
    })
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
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
    let artifacts = Patterns::new(&args.patterns)?.select(&store, store.index()?.artifacts)?;
    let mut artifacts = part::filter(&store, artifacts, &selection(&args.choice)?)?;
    artifacts.retain(|artifact| args.kind.is_empty() || args.kind.contains(&artifact.kind));
    let listing = Listing::of(&store, artifacts);
    match args.format {
        Format::Table => console.result(true, &listing, || text(&listing)),
        Format::Names => console.result(true, &listing, || {
            let current = listing.artifacts.iter().filter(|entry| !entry.superseded);
            current.map(|entry| format!("{}\n", entry.name)).collect()
        }),
        // CycloneDX's schema allows no extra fields, so `--json` does not add `ok` or `warnings`.
        Format::Cyclonedx => console.print(&pretty(&cyclonedx::document(&listing))?).map(|()| true),
    }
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
    let row = |entry: &ListedArtifact| {
        let notes = [
            (!entry.whole, "incomplete"),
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
