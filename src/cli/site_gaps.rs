//! The text that `export --since` prints for a report: what its site has missed or runs, and would not get.

use std::collections::BTreeMap;

use crate::jobs::report::lacking::{Lacking, SiteGaps};
use crate::util::wording::count;

/// `offer` is what the report was compared with, such as `the lists`.
pub fn text(gaps: &SiteGaps, offer: &str) -> String {
    let mut text = format!("\n{} is from {}.", gaps.file.display(), gaps.made);
    if !gaps.misses_known {
        text += " It does not say what nodes missed.";
    }
    if !gaps.clusters_known {
        text += " It does not say all that clusters run.";
    }
    if gaps.withheld > 0 {
        text += &format!(" It leaves out {}.", count(gaps.withheld, "ill-formed name"));
    }
    if gaps.lacking.is_empty() {
        return text + &format!(" It names no miss or running image that is not in {offer}.");
    }
    text += &format!(
        "\nNot in {offer}; any client can cause a miss, so read these before you add them to a component:"
    );
    let mut sections = BTreeMap::<&str, Vec<&Lacking>>::new();
    let mut by_hand = String::new();
    for lacking in &gaps.lacking {
        match lacking.section {
            Some(section) => sections.entry(section).or_default().push(lacking),
            None => {
                by_hand +=
                    &format!("\n    # to be added by hand: {} ({})", lacking.name, lacking.why.join("; "))
            }
        }
    }
    for (section, entries) in sections {
        text += &format!("\n    {section}:");
        for lacking in entries {
            text += &format!(
                "\n      - {}  # {}",
                lacking.entry.as_deref().unwrap_or_default(),
                lacking.why.join("; ")
            );
        }
    }
    text + &by_hand
}
