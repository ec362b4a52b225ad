//! `stowage history`

use super::console::Console;
use super::flags::StoreFlag;
use crate::store::history::{Entry, History};
use crate::util::error::Result;
use crate::util::wording::count;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreFlag,

    /// Exit with 1 unless the history accounts for all that the store holds
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let history = args.store.store.existing()?.history()?;
    console.result(!args.check || history.gaps.is_empty(), &history, || text(&history))
}

fn text(History { entries, gaps, head }: &History) -> String {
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
    for (what, all) in changes.groups() {
        for named in all {
            let note = if named.superseded { " (superseded)" } else { "" };
            text += &format!("  {what:8} {} {} {}{note}\n", named.kind, named.name, named.digest.short());
            text.extend(named.also.iter().map(|name| format!("           also as {name}\n")));
        }
    }
    text + "\n"
}
