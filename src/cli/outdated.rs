//! `stowage outdated`: prints what `jobs::outdated` finds.

use serde_json::{Value, json};

use super::block_on_one_thread;
use super::console::{Console, table};
use super::flags::{ChoiceFlags, ListFlags, LockFlag, StoreFlag};
use super::network::{MirrorFlags, NetworkFlags};
use super::outdated_fixes;
use super::scan::ScanFlags;
use crate::fetch::options::Options;
use crate::jobs::audit::fixes::Marks;
use crate::jobs::outdated::{self, Inquiry};
use crate::plan::list::Lists;
use crate::util::error::{Error, Result};
use crate::util::wording::{join, some_of};
use crate::versions::{Newer, PassedOver, Setting, Step, Upgradable};

/// How many of the versions that one step has passed over are named in text. JSON has all.
const SHOWN_PER_STEP: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// Only these: a name, a variable, a component, a kind (images, charts, git, packages), or kubernetes
    #[arg(value_name = "WHAT", value_delimiter = ',')]
    what: Vec<String>,

    /// Also show what is up to date
    #[arg(long)]
    all: bool,

    /// Exit with 1 if a newer version is complete, or a tag has moved
    #[arg(long)]
    exit_code: bool,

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
    let lists = args.lists.load(console)?;
    let all = inquire(&args, &lists, console)?;
    let marks = outdated_fixes::find(&args.store.store, &lists, &all, console)?;
    let has_news = all.iter().any(|newer| !newer.complete.is_empty() || !newer.moved.is_empty());
    let ok = !(all.iter().any(Newer::has_failed) || (args.exit_code && has_news));
    let mut upgradables = Vec::from_iter(all.iter().map(to_json));
    for (position, upgradable) in upgradables.iter_mut().enumerate() {
        upgradable["known_fixes"] = json!(marks.as_ref().map(|marks| &marks.fixes[position]));
    }
    let document =
        json!({"upgradables": upgradables, "databases": marks.as_ref().map(|marks| &marks.databases)});
    console.result(ok, &document, || text(&all, marks.as_ref(), args.all))
}

fn inquire(args: &Args, lists: &Lists, console: &Console) -> Result<Vec<Newer>> {
    let selection = args.lists.selection(&args.choice, lists)?;
    let scan = args.scan.options();
    let mut plan = lists.plan_shares(&lists.shares(&selection, &scan)?)?;
    args.mirrors.apply(&mut plan.mirrors)?;
    if plan.is_empty() {
        return Err(Error::invalid(format!("the lists ask for nothing for {}", join(&plan.arches)))
            .hint("check -r, --arch, --component and --distro"));
    }
    let lock = args.lists.locks(args.lock.lock.as_deref(), lists, &selection)?;
    let options = Options { lock, scan, ..Options::default() };
    let wanted = &|upgradable: &Upgradable| {
        args.what.is_empty() || args.what.iter().any(|word| upgradable.is_named(word))
    };
    let inquiry = Inquiry { lists, selection: &selection, plan, options, limit: Step::Major, wanted };
    let client = args.network.client(console)?;
    let all = block_on_one_thread(outdated::run(inquiry, client, console.reporter()))?;
    match args.what.iter().find(|word| !all.iter().any(|newer| newer.upgradable.is_named(word))) {
        Some(word) => {
            Err(Error::invalid(format!("nothing in the lists that has a version is called `{word}`"))
                .hint("`stowage outdated --all` shows the names"))
        }
        None => Ok(all),
    }
}

fn to_json(newer: &Newer) -> Value {
    let upgradable = &newer.upgradable;
    let fixed = match upgradable.setting {
        Setting::Fixed(why) => Some(why),
        _ => None,
    };
    json!({
        "kind": upgradable.noun,
        "name": upgradable.name,
        "current": Some(&upgradable.current).filter(|current| !current.is_empty()),
        "file": upgradable.origin.file,
        "line": upgradable.origin.line,
        "components": upgradable.components,
        "governs": upgradable.governed,
        "not_editable": fixed,
        "up_to_date": newer.is_up_to_date(),
        "patch": newer.complete.get(&Step::Patch),
        "minor": newer.complete.get(&Step::Minor),
        "major": newer.complete.get(&Step::Major),
        "later": newer.later,
        "passed_over": newer.passed_over,
        "moved": newer.moved,
        "not_judged": newer.doubts,
    })
}

fn text(all: &[Newer], marks: Option<&Marks>, shows_all: bool) -> String {
    let has_row = |newer: &&Newer| !newer.complete.is_empty() || (shows_all && newer.is_up_to_date());
    let rows = Vec::from_iter(all.iter().filter(has_row).map(row));
    let mut parts = Vec::new();
    if !rows.is_empty() {
        parts.push(table(["KIND", "NAME", "CURRENT", "PATCH", "MINOR", "MAJOR", "WHERE"], rows));
    }
    parts.extend(section("Passed over", all, passed_over));
    parts.extend(section("Moved", all, moved));
    parts.extend(section("Not edited by `upgrade`", all, not_edited));
    parts.extend(section("Not judged", all, not_judged));
    parts.extend(marks.map(|marks| outdated_fixes::text(all, marks)));
    parts.push(total(all));
    parts.join("\n")
}

fn row(newer: &Newer) -> [String; 7] {
    let Upgradable { noun, name, current, origin, .. } = &newer.upgradable;
    let [patch, minor, major] =
        Step::ALL.map(|step| newer.complete.get(&step).map_or("-", String::as_str).to_owned());
    [(*noun).to_owned(), name.clone(), current.clone(), patch, minor, major, origin.to_string()]
}

/// A heading and its lines, unless there is no line.
fn section(heading: &str, all: &[Newer], lines_of: fn(&Newer) -> Vec<String>) -> Option<String> {
    let indented = |line: String| format!("  {}\n", line.replace('\n', "\n  "));
    let lines: String = all.iter().flat_map(lines_of).map(indented).collect();
    (!lines.is_empty()).then(|| format!("{heading}:\n{lines}"))
}

fn passed_over(newer: &Newer) -> Vec<String> {
    let name = &newer.upgradable.name;
    let mut lines = Vec::new();
    for of_step in newer.passed_over.chunk_by(|left, right| left.step == right.step) {
        for PassedOver { version, lacks, .. } in of_step.iter().take(SHOWN_PER_STEP) {
            let lacks =
                Vec::from_iter(lacks.iter().map(|gap| format!("{} ({})", gap.name, join(&gap.arches))));
            lines.push(format!("{name} {version} lacks {}", some_of(&lacks, 3)));
        }
        if of_step.len() > SHOWN_PER_STEP {
            lines.push(format!("{name}: {} more, which --json names", of_step.len() - SHOWN_PER_STEP));
        }
    }
    lines.extend(newer.later.iter().map(|later| format!("{name} {later} would skip a minor version")));
    lines
}

fn moved(newer: &Newer) -> Vec<String> {
    let short = |id: &str| id.rsplit(':').next().unwrap_or(id).chars().take(12).collect::<String>();
    let mut lines = Vec::new();
    for moved in &newer.moved {
        lines.push(format!(
            "{} is pinned to {}, and now gives {}",
            moved.name,
            short(&moved.pinned),
            short(&moved.now)
        ));
    }
    lines
}

fn not_edited(newer: &Newer) -> Vec<String> {
    match newer.upgradable.setting {
        Setting::Fixed(why) if !newer.complete.is_empty() => {
            vec![format!("{}: {why}", newer.upgradable.name)]
        }
        _ => Vec::new(),
    }
}

fn not_judged(newer: &Newer) -> Vec<String> {
    let Upgradable { name, origin, .. } = &newer.upgradable;
    newer.doubts.iter().map(|doubt| format!("{name} ({origin}): {}", doubt.reason)).collect()
}

fn total(all: &[Newer]) -> String {
    let count = |counts: fn(&Newer) -> bool| all.iter().filter(|newer| counts(newer)).count();
    let newer = count(|newer| !newer.complete.is_empty());
    let held =
        count(|newer| newer.complete.is_empty() && (!newer.passed_over.is_empty() || newer.later.is_some()));
    let moved = count(|newer| !newer.moved.is_empty());
    let unknown = count(|newer| !newer.doubts.is_empty());
    let current = count(Newer::is_up_to_date);
    format!(
        "Of {}: {newer} with a newer version, {held} held back, {moved} moved, {unknown} not judged, {current} up to date.",
        all.len()
    )
}
