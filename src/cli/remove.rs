//! `stowage remove`: drops artifacts from a store with `jobs::upkeep::remove`, or forgets an imported need
//! with `--label`.

use super::cluster::in_use_table;
use super::confirm::confirm;
use super::console::Console;
use super::flags::StoreFlag;
use crate::jobs::upkeep::listing::Listing;
use crate::jobs::upkeep::remove::{self, Consent, Options};
use crate::needs::imported;
use crate::util::error::Result;
use crate::util::wording::count;

#[derive(clap::Args)]
pub struct Args {
    /// Names, repositories or digests; `*` and `?` are wildcards
    #[arg(value_name = "PATTERN", required_unless_present_any = ["superseded", "label"])]
    patterns: Vec<String>,

    #[command(flatten)]
    store: StoreFlag,

    /// Only old content that a tag or URL has moved on from
    #[arg(long)]
    superseded: bool,

    /// Forget the imported need of this label, and remove no artifact
    #[arg(long, value_name = "NAME", conflicts_with_all = ["patterns", "superseded"])]
    label: Option<String>,

    /// Do not ask before dropping what a cluster uses
    #[arg(short, long)]
    yes: bool,

    /// Say what would go, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let store = args.store.store.existing()?;
    if let Some(label) = &args.label {
        imported::forget(&store, label, args.dry_run, console)?;
        let text = || format!("{} the need `{label}`.", if args.dry_run { "Would forget" } else { "Forgot" });
        return console.result(true, &serde_json::json!({"label": label, "dry_run": args.dry_run}), text);
    }
    let mut options = Options {
        patterns: args.patterns,
        superseded: args.superseded,
        consent: Consent::All,
        dry_run: true,
    };
    // The store is not locked while the user is asked, so the real run takes only what was shown.
    if !args.yes && !args.dry_run {
        let in_use = remove::remove(&store, &options, console)?.in_use;
        if !in_use.is_empty() {
            confirm(&format!(
                "{}A cluster uses these, and could no longer fetch them.",
                in_use_table(&in_use)
            ))?;
        }
        options.consent = Consent::Only(in_use.iter().map(|used| used.identity).collect());
    }
    options.dry_run = args.dry_run;
    let remove::Removal { removed, in_use } = remove::remove(&store, &options, console)?;
    let removed = Listing::of(&store, removed).artifacts;
    let document = serde_json::json!({"removed": removed, "in_use": in_use, "dry_run": args.dry_run});
    console.result(true, &document, || {
        let mut rows = super::list::entries(&removed);
        if !in_use.is_empty() {
            rows += &format!("Of those, a cluster uses:\n{}", in_use_table(&in_use));
        }
        let total = count(removed.len(), "artifact");
        match args.dry_run {
            // A pattern that matches nothing is an error, so only `--superseded` can end with nothing.
            _ if removed.is_empty() => "Nothing is superseded.".into(),
            true => format!("{rows}Would remove {total}."),
            false => format!("{rows}Removed {total}. `stowage gc` frees the space."),
        }
    })
}
