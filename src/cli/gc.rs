//! `stowage gc`

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use super::console::Console;
use super::flags::{ChoiceFlags, ListFlags, StoreFlag};
use crate::jobs::upkeep::gc::{self, Options, Report};
use crate::jobs::upkeep::imported::Imported;
use crate::jobs::upkeep::listing::{Entry, Listing};
use crate::jobs::upkeep::unlisted::unlisted;
use crate::kinds::common::entries::want::Selection;
use crate::store::{Artifact, Store, View};
use crate::util::error::{Error, Result};
use crate::util::wording::{count, size};

/// How long to wait for an answer from a pipe, which in CI may stay open and silent.
const PIPE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(mut_arg("arch", |arg| arg.hide(true)), mut_arg("component", |arg| arg.hide(true)))]
#[command(mut_arg("distro", |arg| arg.hide(true)), mut_arg("epiphany_manifest", |arg| arg.hide(true)))]
pub struct Args {
    #[command(flatten)]
    store: StoreFlag,

    /// Also drop what the lists no longer need, and the rollback with it
    #[arg(long)]
    unlisted: bool,

    /// With --unlisted, keep what the imported bundles say is needed, in place of lists and a lock
    #[arg(long, requires = "unlisted")]
    imported: bool,

    #[command(flatten)]
    lists: ListFlags,

    /// Use only this lock [default: stowage.lock in the first list folder, else in .; and the other folders']
    #[arg(long, value_name = "FILE", env = "STOWAGE_LOCK")]
    lock: Option<PathBuf>,

    /// Also free what only `import --rollback` needs
    #[arg(long)]
    drop_rollback: bool,

    /// Do not ask before dropping artifacts
    #[arg(short, long)]
    yes: bool,

    /// Say what would go, and change nothing
    #[arg(long)]
    dry_run: bool,

    // Taken only to say why they are refused.
    #[command(flatten)]
    choice: ChoiceFlags,
}

#[derive(serde::Serialize)]
struct Document<'a> {
    removed: &'a [Entry],
    #[serde(flatten)]
    freed: &'a Report,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let ChoiceFlags { arch, component, distro } = &args.choice;
    if args.unlisted
        && (arch.len() + component.len() + distro.len() > 0 || args.lists.epiphany_manifest.is_some())
    {
        return Err(Error::invalid(
            "gc --unlisted refuses --arch, --component, --distro and --epiphany-manifest: all else would look unlisted",
        )
        .hint("leave them out, also as STOWAGE_* variables; `stowage remove` drops things by name"));
    }
    let store = args.store.store.existing()?;
    let drop = if args.unlisted { choose(&store, &args, console)? } else { Vec::new() };
    let removed = Listing::of(&store, drop.clone()).artifacts;
    let command = if args.imported { "gc --unlisted --imported" } else { "gc --unlisted" };
    let mut options =
        Options { drop, command, drop_rollback: args.unlisted || args.drop_rollback, dry_run: true };
    let mut rows = if removed.is_empty() { String::new() } else { super::list::entries(&removed) };
    if args.unlisted && !args.yes && !args.dry_run {
        let would = gc::collect(&store, &options, console)?;
        if !removed.is_empty() || would.drops_rollback {
            confirm(&(std::mem::take(&mut rows) + &text(&would, removed.len())))?;
        }
    }
    options.dry_run = args.dry_run;
    let report = gc::collect(&store, &options, console)?;
    console.result(true, &Document { removed: &removed, freed: &report }, || {
        rows + &text(&report, removed.len())
    })
}

fn choose(store: &Store, args: &Args, console: &Console) -> Result<Vec<Artifact>> {
    args.lists.refuse_beside_imported(args.imported, args.lock.is_some())?;
    if args.imported {
        return Imported::read_some(store)?.unneeded(&View::read(store.clone())?);
    }
    let lists = args.lists.load(console)?;
    let locks = |selection: &Selection| args.lists.locks(args.lock.as_deref(), &lists, selection);
    super::block_on(unlisted(store, &lists, locks, console))
}

fn confirm(what: &str) -> Result<()> {
    let _ = write!(std::io::stderr(), "{what}\nGo on? [y/N] ");
    let (sender, answer) = std::sync::mpsc::channel();
    let patience = if std::io::stdin().is_terminal() { Duration::MAX } else { PIPE_PATIENCE };
    std::thread::spawn(move || sender.send(std::io::stdin().lines().next()));
    match answer.recv_timeout(patience) {
        Ok(Some(Ok(line))) if matches!(line.trim().to_lowercase().as_str(), "y" | "yes") => Ok(()),
        Ok(Some(_)) => Err(Error::failed("nothing was dropped")),
        _ => {
            let _ = writeln!(std::io::stderr());
            Err(Error::invalid("nothing was dropped, since nobody answered").hint("pass --yes"))
        }
    }
}

fn text(report: &Report, removed: usize) -> String {
    let (drop, free) = if report.dry_run { ("Would drop", "Would free") } else { ("Dropped", "Freed") };
    let dropped = [
        (removed > 0).then(|| count(removed, "artifact")),
        report.drops_rollback.then(|| "the rollback".into()),
    ];
    let dropped: Vec<String> = dropped.into_iter().flatten().collect();
    let mut line =
        if dropped.is_empty() { String::new() } else { format!("{drop} {}. ", dropped.join(" and ")) };
    line += &format!("{free} {} ({}).", size(report.size), count(report.blobs, "blob"));
    if report.kept_for_rollback > 0 {
        line += &format!(
            " {} stays for `import --rollback`; --drop-rollback frees it.",
            size(report.kept_for_rollback)
        );
    }
    line
}
