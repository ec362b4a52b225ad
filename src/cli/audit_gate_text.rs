//! The parts of an audit's text that `--report`, `--since`, `--fail-on` and waivers add.

use std::collections::{BTreeMap, BTreeSet};

use super::console::table;
use crate::jobs::audit::Vulnerability;
use crate::jobs::audit::concern::Weight;
use crate::jobs::audit::since::Update;
use crate::jobs::audit::site::AuditedSite;
use crate::jobs::audit::verdict::{Gate, Verdict};
use crate::jobs::audit::waivers::Waived;
use crate::util::wording::{count, excerpt, join, some_of};

/// Which report was audited, and what its clusters use.
pub fn site(site: &AuditedSite) -> String {
    let of_sites = if site.sites.is_empty() { String::new() } else { format!(" ({})", join(&site.sites)) };
    let mut text = format!("This is the site of {}{of_sites}, as it was at {}.\n", site.file, site.made);
    for (name, clusters) in &site.in_use {
        text.push_str(&format!("in use: {name}, in {}\n", join(clusters)));
    }
    text
}

/// The doubts that are about no record. Those about records are part of the audit's own text.
pub fn doubts(verdict: &Verdict) -> String {
    String::from_iter(verdict.other_doubts().map(|doubt| format!("{}\n", doubt.message)))
}

/// What the audit's totals leave out, so that they do not read as clean.
pub fn beside_totals(verdict: &Verdict) -> String {
    let waived = verdict.waived.len();
    let doubts = verdict.other_doubts().count();
    let mut left_out = Vec::new();
    if waived > 0 {
        left_out.push(count(waived, "waived finding"));
    }
    if doubts > 0 {
        left_out.push(format!("{} named above", count(doubts, "doubt")));
    }
    if left_out.is_empty() { String::new() } else { format!("That leaves out {}.", left_out.join(" and ")) }
}

/// Each waiver with all that it covers.
pub fn waived(waived: &[Waived]) -> String {
    let mut by_waiver = BTreeMap::<_, Vec<&str>>::new();
    for one in waived {
        by_waiver.entry((&one.waived_at, &one.until, &one.reason)).or_default().push(&one.concern.message);
    }
    let mut text = String::new();
    for ((origin, until, reason), messages) in by_waiver {
        text.push_str(&format!("waived until {until}: {} ({origin})\n", excerpt(reason, 1000)));
        for message in messages {
            text.push_str(&format!("    {message}\n"));
        }
    }
    text
}

/// What an update fixes and brings in.
pub fn update(update: &Update) -> String {
    let fixes = rows("fixes", &update.fixes);
    let brings = rows("brings", &update.brings);
    let unknown = rows("may keep", &update.unknown);
    let mut summary =
        format!("Since {}, the update fixes {} and brings {}", update.since, fixes.len(), brings.len());
    if !unknown.is_empty() {
        summary.push_str(&format!("; {} may remain in what was not looked into", unknown.len()));
    }
    let all = [fixes, brings, unknown].concat();
    let mut text = String::new();
    if !all.is_empty() {
        text.push_str(&table(["UPDATE", "ID", "SEVERITY", "PACKAGE", "IN"], all));
    }
    if !update.not_compared.is_empty() {
        let names = Vec::from_iter(&update.not_compared);
        text.push_str(&format!("Not fully looked into before the update: {}\n", some_of(&names, 20)));
    }
    format!("{text}{summary}.")
}

/// One row for each advisory and package, with all the artifacts that have it.
fn rows(change: &str, vulnerabilities: &[Vulnerability]) -> Vec<[String; 5]> {
    let mut grouped = BTreeMap::<_, BTreeSet<&str>>::new();
    for found in vulnerabilities {
        let key = (std::cmp::Reverse(found.severity), &found.id, &found.package);
        grouped.entry(key).or_default().insert(&found.subject.name);
    }
    let mut rows = Vec::new();
    for ((severity, id, package), names) in grouped {
        let severity = severity.0.map_or("unknown".into(), |severity| severity.to_string());
        rows.push([change.into(), id.clone(), severity, package.clone(), some_of(&Vec::from_iter(names), 3)]);
    }
    rows
}

/// The verdict, with what fails it.
pub fn gate(gate: Gate, verdict: &Verdict) -> String {
    let waived =
        if verdict.waived.is_empty() { String::new() } else { format!("; {} waived", verdict.waived.len()) };
    if verdict.passes() {
        return format!(
            "audit passed: nothing is {} or worse, and nothing is in doubt{waived}",
            gate.fail_on
        );
    }
    let mut text = String::new();
    for doubt in verdict.open.iter().filter(|concern| concern.weight == Weight::OldDatabase) {
        text.push_str(&format!("{}\n", doubt.message));
    }
    let failures = verdict.failures();
    let causes = [
        (failures.severe, format!("{} {} or worse", failures.severe, gate.fail_on)),
        (failures.unknown_severity, format!("{} of unknown severity", failures.unknown_severity)),
        (failures.not_looked_into, format!("{} not looked into", failures.not_looked_into)),
        (failures.old_databases, count(failures.old_databases, "old database")),
    ];
    let causes = join(causes.iter().filter(|(number, _)| *number > 0).map(|(_, words)| words));
    format!("{text}audit failed: {causes}{waived}")
}
