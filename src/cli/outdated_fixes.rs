//! The part of `stowage outdated` that marks what has vulnerabilities with known fixes.

use super::console::Console;
use crate::jobs::audit::concern::SECONDS_A_DAY;
use crate::jobs::audit::fixes::{self, Marks};
use crate::plan::advisories;
use crate::plan::list::Lists;
use crate::store::{Store, View};
use crate::util::error::Result;
use crate::util::progress::Reporter;
use crate::util::wording::{count, join, some_of};
use crate::versions::Newer;

/// Looks for known fixes, if the lists have `advisories:`. Newer versions are of use without them, so a failure is only
/// a warning.
pub fn find(store: &Store, lists: &Lists, all: &[Newer], console: &Console) -> Result<Option<Marks>> {
    if advisories::listed(&lists.sources)?.is_empty() {
        return Ok(None);
    }
    let waivers = lists.audit_waivers()?;
    let upgradables = Vec::from_iter(all.iter().map(|newer| &newer.upgradable));
    let view = store.clone().existing().and_then(View::read);
    match view.and_then(|view| fixes::mark(&view, &upgradables, &waivers)) {
        Ok(marks) => Ok(Some(marks)),
        Err(error) => {
            console.warn(&format!("known fixes are not marked: {error}"));
            Ok(None)
        }
    }
}

/// The section on known fixes. `marks` is in the order of `all`.
pub fn text(all: &[Newer], marks: &Marks) -> String {
    let ages = marks.databases.iter().map(|database| {
        let days = database.age().as_secs() / SECONDS_A_DAY;
        format!("{}, {} old", database.name, count(days as usize, "day"))
    });
    let mut text = format!("Vulnerabilities with known fixes ({}):\n", Vec::from_iter(ages).join("; "));
    let mut incomplete = Vec::new();
    for (newer, fixes) in all.iter().zip(&marks.fixes) {
        let name = format!("{} {}", newer.upgradable.name, newer.upgradable.current).trim_end().to_owned();
        if !fixes.advisories.is_empty() {
            let worst = fixes.worst.map(|worst| format!("; the worst is {worst}")).unwrap_or_default();
            text.push_str(&format!("  {name}: {}{worst}\n", some_of(&Vec::from_iter(&fixes.advisories), 3)));
        }
        incomplete.extend(fixes.incomplete.then_some(name));
    }
    if !incomplete.is_empty() {
        text.push_str(&format!("  not looked into in full: {}\n", join(&incomplete)));
    } else if marks.fixes.iter().all(|fixes| fixes.advisories.is_empty()) {
        text.push_str("  none\n");
    }
    text
}
