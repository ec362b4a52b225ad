//! `stowage history`: prints the log of changes that a store keeps, and checks it for gaps.

use super::console::Console;
use super::flags::StoreFlag;
use crate::model::digest::Digest;
use crate::store::history::{Entry, History};
use crate::util::error::{Class, Error, Result};
use crate::util::wording::count;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreFlag,

    /// Exit with 1 unless the history accounts for all that the store holds
    #[arg(long)]
    check: bool,

    /// Exit with 1 unless the history still has the line with this digest, which an earlier audit has noted
    #[arg(long, value_name = "DIGEST")]
    noted: Option<String>,

    /// Print each line exactly as it is stored, for checking its digest with other tools
    #[arg(long, conflicts_with_all = ["check", "noted"])]
    lines: bool,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let store = args.store.store.existing()?;
    if args.lines {
        let lines = String::from_utf8_lossy(&store.history_lines()?.join(&b'\n')).into_owned();
        return console.print(&lines).map(|()| true);
    }
    if let Some(noted) = &args.noted {
        let parsed = noted.trim().parse::<Digest>();
        let noted = parsed.map_err(|error| error.context("--noted").with_class(Class::Invalid))?;
        if !store.history_has(noted)? {
            return Err(Error::failed(format!("the history of {store} has no line with the digest {noted}"))
                .hint(
                    "the history was rewritten, or the store was replaced by an older copy or another store",
                ));
        }
    }
    let history = store.history()?;
    console.result(!args.check || history.gaps.is_empty(), &history, || text(&history))
}

/// The entries in order, with each gap shown where it falls, and a closing summary.
fn text(History { entries, gaps, head }: &History) -> String {
    // A gap is something that the history does not account for. `after_entry` counts the entries before it.
    let gaps_at = |at| gaps.iter().filter(move |gap| gap.after_entry == at);
    let mut text = String::new();
    for at in 0..=entries.len() {
        text.extend(gaps_at(at).map(|gap| format!("GAP: {}\n\n", gap.message)));
        text.extend(entries.get(at).map(entry));
    }
    let verdict = match gaps.len() {
        0 => "with no gap".to_owned(),
        some => format!("with {}", count(some, "gap")),
    };
    let head = head.map(|head| format!(" The last line's digest is {head}.")).unwrap_or_default();
    text + &format!("{}, {verdict}.{head}", count(entries.len(), "change"))
}

fn entry(Entry { time, cause, changes, undone, .. }: &Entry) -> String {
    let undone = if *undone { " (stopped, or undone with no record)" } else { "" };
    let mut text = format!("{time}  {}{undone}\n", cause.command);
    for source in &cause.sources {
        let label =
            source.label.as_ref().map(|label| format!("; it sets the need `{label}`")).unwrap_or_default();
        text += &format!("  from     {source}{label}\n");
    }
    for request in &cause.requests {
        text += &format!("  user     {request}\n");
    }
    for (what, all) in changes.groups() {
        for named in all {
            let note = if named.superseded { " (superseded)" } else { "" };
            text += &format!("  {what:8} {} {} {}{note}\n", named.kind, named.name, named.digest.short());
            text.extend(named.also.iter().map(|name| format!("           also as {name}\n")));
        }
    }
    text + "\n"
}
