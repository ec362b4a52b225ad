//! `stowage remove`

use super::console::Console;
use super::flags::StoreFlag;
use crate::jobs::upkeep::listing::Listing;
use crate::jobs::upkeep::remove::{self, Options};
use crate::store::Store;
use crate::util::error::Result;
use crate::util::wording::count;

#[derive(clap::Args)]
pub struct Args {
    /// Names, repositories or digests; `*` and `?` are wildcards
    #[arg(value_name = "PATTERN", required_unless_present = "superseded")]
    patterns: Vec<String>,

    #[command(flatten)]
    store: StoreFlag,

    /// Only old content that a tag or URL has moved on from
    #[arg(long)]
    superseded: bool,

    /// Say what would go, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let store = Store::open(&args.store.store)?;
    let options = Options { patterns: args.patterns, superseded: args.superseded, dry_run: args.dry_run };
    let removed = Listing::of(&store, remove::remove(&store, &options, console)?).artifacts;
    console.result(true, &serde_json::json!({"removed": removed, "dry_run": args.dry_run}), || {
        let (rows, total) = (super::list::entries(&removed), count(removed.len(), "artifact"));
        match args.dry_run {
            _ if removed.is_empty() => "Nothing is superseded.".into(),
            true => format!("{rows}Would remove {total}."),
            false => format!("{rows}Removed {total}. `stowage gc` frees the space."),
        }
    })
}
