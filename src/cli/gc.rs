//! `stowage gc`: the flags and output of `jobs::upkeep::gc`. With `--unlisted`, it shows what would go and
//! asks before dropping it.

use super::cluster;
use super::confirm::confirm;
use super::console::Console;
use super::flags::{ChoiceFlags, ListFlags, LockFlag, StoreFlag};
use super::scan::ScanFlags;
use crate::jobs::upkeep::gc::{self, Options, Report};
use crate::jobs::upkeep::prune::Scope;
use crate::needs::listed::Listed;
use crate::plan::want::Selection;
use crate::store::View;
use crate::util::error::{Error, Result};
use crate::util::wording::{count, size};

#[derive(clap::Args)]
#[command(mut_arg("arch", |arg| arg.hide(true)), mut_arg("component", |arg| arg.hide(true)))]
#[command(mut_arg("site", |arg| arg.help("With --unlisted, the store need be complete only for this site; what any site needs stays")))]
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

    /// With --imported, also drop what no need has ever named
    #[arg(long, requires = "imported")]
    all: bool,

    /// Go on although what this glob matches is needed and missing; repeatable
    #[arg(long, value_name = "GLOB")]
    ignore: Vec<String>,

    /// Go on although a repair could not bring everything back, or an older index was put back
    #[arg(long)]
    accept_loss: bool,

    #[command(flatten)]
    lists: ListFlags,

    #[command(flatten)]
    lock: LockFlag,

    #[command(flatten)]
    scan: ScanFlags,

    /// Also free what only `import --rollback` needs
    #[arg(long)]
    drop_rollback: bool,

    /// Do not ask before dropping artifacts
    #[arg(short, long)]
    yes: bool,

    /// Say what would go, and change nothing
    #[arg(long)]
    dry_run: bool,

    // These hidden flags are accepted only so that `--unlisted` can explain why it refuses them.
    #[command(flatten)]
    choice: ChoiceFlags,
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
    if args.unlisted {
        args.lists.refuse_beside_imported(args.imported, args.lock.lock.is_some())?;
    }
    let read_lists = |view: &View| {
        let lists = args.lists.load(console)?;
        let locks = |selection: &Selection| args.lists.locks(args.lock.lock.as_deref(), &lists, selection);
        super::block_on(Listed::read(view, &lists, &args.lists.site, &args.scan.options(), locks))
    };
    let (scope, command) = match (args.unlisted, args.imported, args.all) {
        (false, ..) => (Scope::DeletedPushes, "gc"),
        (true, false, _) => (Scope::Unlisted(&read_lists), "gc --unlisted"),
        (true, true, false) => (Scope::FormerlyNeeded, "gc --unlisted --imported"),
        (true, true, true) => (Scope::Unneeded, "gc --unlisted --imported --all"),
    };
    let mut options = Options {
        scope,
        command: format!("{command}{}", if args.accept_loss { " --accept-loss" } else { "" }),
        agreed: None,
        ignore: &args.ignore,
        drop_rollback: args.unlisted || args.drop_rollback,
        accept_loss: args.accept_loss,
        dry_run: true,
    };
    // Preview with a dry run, and ask. The store is not locked meanwhile, so the real run decides again, and
    // drops only what was shown.
    let mut has_asked = false;
    if args.unlisted && !args.yes && !args.dry_run {
        let preview = gc::collect(&store, &options, console)?;
        if !preview.removed.is_empty() || preview.drops_rollback {
            confirm(&(rows(&preview) + &text(&preview)))?;
            has_asked = true;
        }
        options.drop_rollback = preview.drops_rollback;
        options.agreed = Some(preview.identities);
    }
    options.dry_run = args.dry_run;
    let report = gc::collect(&store, &options, console)?;
    console.result(true, &report, || if has_asked { text(&report) } else { rows(&report) + &text(&report) })
}

/// What goes, what stays only for a cluster, and what is known of the clusters.
fn rows(report: &Report) -> String {
    let mut text = String::new();
    if !report.removed.is_empty() {
        text += &super::list::entries(&report.removed);
    }
    if !report.kept_for_clusters.is_empty() {
        text += "Kept only because a cluster uses it:\n";
        text += &cluster::in_use_table(&report.kept_for_clusters);
    }
    text + &cluster::notes_text(&report.clusters)
}

fn text(report: &Report) -> String {
    let removed = report.removed.len();
    let (drop, free) = if report.dry_run { ("Would drop", "Would free") } else { ("Dropped", "Freed") };
    let dropped = [
        (removed > 0).then(|| count(removed, "artifact")),
        report.drops_rollback.then(|| "the rollback".into()),
    ];
    let dropped: Vec<String> = dropped.into_iter().flatten().collect();
    let mut line =
        if dropped.is_empty() { String::new() } else { format!("{drop} {}. ", dropped.join(" and ")) };
    line += &format!("{free} {} ({}).", size(report.size), count(report.blobs, "blob"));
    if report.kept_as_versions > 0 {
        line += &format!(
            " The bucket has versioning, so it keeps the blobs' {} until a lifecycle rule expires noncurrent versions.",
            size(report.kept_as_versions)
        );
    }
    if report.kept_for_rollback > 0 {
        line += &format!(
            " {} stays for `import --rollback`; --drop-rollback frees it.",
            size(report.kept_for_rollback)
        );
    }
    line
}
