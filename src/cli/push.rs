//! `stowage push`: the flags and output of `jobs::push`, which copies a store's images and charts into
//! another registry.

use std::time::Duration;

use super::console::{Console, table};
use super::flags::{ChoiceFlags, StoreFlag};
use super::network::NetworkFlags;
use crate::jobs::push::{self, Options, Pushed, Report};
use crate::store::names::Style;
use crate::util::error::Result;
use crate::util::wording::{count, size, time_and_rate};

#[derive(clap::Args)]
pub struct Args {
    /// The registry, and a prefix for all repositories in it
    #[arg(value_name = "REGISTRY[/PREFIX]")]
    target: String,

    /// Only these names; `*` and `?` are wildcards
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,

    #[command(flatten)]
    store: StoreFlag,

    #[command(flatten)]
    choice: ChoiceFlags,

    /// Whether the upstream host stays in the name
    #[arg(long, value_enum, value_name = "STYLE", default_value_t = NameStyle::Exact, env = "STOWAGE_NAME_STYLE")]
    name_style: NameStyle,

    /// Say what would be sent, and send nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    network: NetworkFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum NameStyle {
    /// REGISTRY/quay.io/calico/cni
    Exact,
    /// REGISTRY/calico/cni
    #[value(alias = "mirror")]
    Short,
    /// REGISTRY/quay.io-calico-cni, for a registry that limits the depth of names
    Flat,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let options = Options {
        target: args.target.parse()?,
        style: match args.name_style {
            NameStyle::Exact => Style::Exact,
            NameStyle::Short => Style::Short,
            NameStyle::Flat => Style::Flat,
        },
        patterns: args.patterns,
        selection: super::list::selection(&args.choice)?,
        dry_run: args.dry_run,
    };
    let store = args.store.store.existing()?;
    let client = args.network.client(console)?;
    let report = super::block_on(push::push(&store, &client, &options, console))?;
    for failed in &report.failures {
        console.error(&failed.error.clone().context(&failed.name));
    }
    console.result(report.failures.is_empty(), &report, || text(&report, console.elapsed()))
}

fn text(report: &Report, time: Duration) -> String {
    let (verb, sent) = if report.dry_run { ("Would push", "to push") } else { ("Pushed", "pushed") };
    let row = |pushed: &Pushed| {
        let state = if pushed.changed { sent } else { "up to date" };
        let trimmed = if pushed.trimmed_from.is_some() { ", trimmed" } else { "" };
        [pushed.target.clone(), pushed.digest.short(), format!("{state}{trimmed}")]
    };
    let rows = match report.pushed.is_empty() {
        true => String::new(),
        false => table(["NAME", "DIGEST", "STATE"], report.pushed.iter().map(row)),
    };
    let changed = report.pushed.iter().filter(|pushed| pushed.changed).count();
    let blobs = &report.blobs;
    let speed = if report.dry_run || blobs.uploaded == 0 {
        String::new()
    } else {
        format!(" {}", time_and_rate(blobs.uploaded_size, time))
    };
    let missing: String = report.missing_repositories.iter().map(|path| format!("  {path}\n")).collect();
    let missing = if missing.is_empty() {
        missing
    } else {
        format!("\nCreate these repositories in the registry, and push again:\n{missing}")
    };
    format!(
        "{rows}{verb} {} ({} up to date, {} failed). Blobs: {} uploaded ({}){speed}, {} mounted, {} there already.{missing}",
        count(changed, "name"),
        report.pushed.len() - changed,
        report.failures.len(),
        blobs.uploaded,
        size(blobs.uploaded_size),
        blobs.mounted,
        blobs.present
    )
}
