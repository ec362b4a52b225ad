//! `stowage remove`: drops artifacts from a store with `jobs::upkeep::remove`, or forgets an imported need
//! with `--label`.

use super::console::Console;
use super::flags::StoreFlag;
use crate::jobs::upkeep::listing::Listing;
use crate::jobs::upkeep::remove::{self, Options};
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
    let options = Options { patterns: args.patterns, superseded: args.superseded, dry_run: args.dry_run };
    let removed = Listing::of(&store, remove::remove(&store, &options, console)?).artifacts;
    console.result(true, &serde_json::json!({"removed": removed, "dry_run": args.dry_run}), || {
        let rows = super::list::entries(&removed);
        let total = count(removed.len(), "artifact");
        match args.dry_run {
            // A pattern that matches nothing is an error, so only `--superseded` can end with nothing.
            _ if removed.is_empty() => "Nothing is superseded.".into(),
            true => format!("{rows}Would remove {total}."),
            false => format!("{rows}Removed {total}. `stowage gc` frees the space."),
        }
    })
}
