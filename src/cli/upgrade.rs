//! `stowage upgrade`: turns the flags into a request for `jobs::upgrade`, and prints what moved and what did not.

use std::path::Path;

use serde_json::json;

use super::block_on_one_thread;
use super::console::{Console, table};
use super::flags::{ChoiceFlags, ListFlags, LockFlag, StoreFlag};
use super::network::{MirrorFlags, NetworkFlags};
use super::scan::ScanFlags;
use crate::fetch::options::Options;
use crate::jobs::upgrade::{self, Request, Upgrade};
use crate::util::error::{Error, Result};
use crate::util::wording::{count, join, size, some_of};
use crate::versions::Step;

#[derive(clap::Args)]
pub struct Args {
    /// Only this kind (images, charts, git, packages, kubernetes), component, variable or name [default: all]
    #[arg(value_name = "WHAT", value_delimiter = ',')]
    what: Vec<String>,

    /// The largest step to take; Kubernetes never goes beyond its next minor version
    #[arg(long, value_name = "STEP", default_value = "patch")]
    to: Step,

    /// Say what would move and how large it is; write nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    lists: ListFlags,

    #[command(flatten)]
    choice: ChoiceFlags,

    #[command(flatten)]
    store: StoreFlag,

    #[command(flatten)]
    lock: LockFlag,

    #[command(flatten)]
    scan: ScanFlags,

    #[command(flatten)]
    mirrors: MirrorFlags,

    #[command(flatten)]
    network: NetworkFlags,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    if args.lists.paths().is_empty() {
        return Err(Error::invalid("the embedded catalogue cannot be edited")
            .hint("write it out with `stowage init`, and leave out --builtin"));
    }
    let lists = args.lists.load(console)?;
    let request = Request {
        lists: &lists,
        paths: args.lists.paths(),
        lock: args.lock.lock.clone(),
        selection: args.lists.selection(&args.choice, &lists)?,
        words: &args.what,
        limit: args.to,
        is_dry_run: args.dry_run,
        options: Options {
            store: args.store.store.clone(),
            scan: args.scan.options(),
            all_platforms: args.choice.all_platforms(),
            ..Options::default()
        },
        add_mirrors: &|mirrors| args.mirrors.apply(mirrors),
        client: args.network.client(console)?,
        reporter: console.reporter(),
    };
    let upgrade = block_on_one_thread(upgrade::run(&request))?;
    for error in &upgrade.errors {
        console.error(error);
    }
    let files = Vec::from_iter(upgrade.files.iter().map(|path| shown(path)));
    let document = json!({
        "dry_run": args.dry_run,
        "written": !args.dry_run && !files.is_empty(),
        "moves": upgrade.moves,
        "checksums": upgrade.checksums,
        "left": upgrade.left,
        "files": files,
        "size": upgrade.bytes,
        "unknown_sizes": upgrade.unknown_sizes,
        "errors": upgrade.errors,
    });
    console.result(upgrade.errors.is_empty(), &document, || text(&upgrade, &files, &args))
}

/// A real path, from the working folder if it is below that.
fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).display().to_string()
}

fn text(upgrade: &Upgrade, files: &[String], args: &Args) -> String {
    if !upgrade.errors.is_empty() {
        return format!("{}; see above. Nothing was written.\n", count(upgrade.errors.len(), "failure"));
    }
    let mut text = String::new();
    if !upgrade.moves.is_empty() {
        let rows = upgrade.moves.iter().map(|one| {
            [one.kind.into(), one.name.clone(), one.from.clone(), one.to.clone(), one.origin.to_string()]
        });
        text += &(table(["KIND", "NAME", "FROM", "TO", "LISTED AT"], rows) + "\n");
    }
    if !upgrade.left.is_empty() {
        text += "Not taken:\n";
        for left in &upgrade.left {
            let name = format!("{} {}", left.name, left.current);
            text += &format!("  {}: {}\n", name.trim_end(), left.reason);
        }
        text += "\n";
    }
    if upgrade.moves.is_empty() {
        return text + &format!("Nothing can move with `--to {}`. Nothing was written.\n", args.to);
    }
    text + &conclusion(upgrade, files, args)
}

/// Says which files change, and how many bytes that adds.
fn conclusion(upgrade: &Upgrade, files: &[String], args: &Args) -> String {
    let mut changes = count(upgrade.moves.len(), "version");
    if !upgrade.checksums.is_empty() {
        changes += &format!(" and {}", count(upgrade.checksums.len(), "checksum"));
    }
    let mut bytes = format!("{} to {}", size(upgrade.bytes), args.store.store);
    if !upgrade.unknown_sizes.is_empty() {
        let names = Vec::from_iter(&upgrade.unknown_sizes);
        bytes += &format!(", and what has no known size: {}", some_of(&names, 5));
    }
    let files = join(files);
    if args.dry_run {
        format!("Would change {changes} in {files}.\nThat would add {bytes}. Nothing was written.\n")
    } else {
        format!("Changed {changes} in {files}.\n`stowage download` will add {bytes}.\n")
    }
}
