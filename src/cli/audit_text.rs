//! An audit as text for people.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use super::console::table;
use crate::contents::Sbom;
use crate::jobs::audit::{Audit, Correction, Database, NotLookedInto, Severity, SubjectName, Vulnerability};
use crate::util::wording::{count, join, some_of, timestamp};

/// The vulnerabilities, the corrected versions and what was not looked into. Each part ends with an empty line.
pub fn findings(audit: &Audit) -> String {
    vulnerabilities(&audit.vulnerabilities)
        + &corrections(&audit.corrected)
        + &not_looked_into(&audit.not_looked_into)
}

/// The databases with their ages, and the totals.
pub fn summary(audit: &Audit) -> String {
    let databases =
        table(["DATABASE", "ADVISORIES", "NEWEST", "AGE"], audit.databases.iter().map(database_row));
    let note = Sbom::by_name_only_note(audit.by_name_only).map(|note| note + "\n").unwrap_or_default();
    format!("{databases}\n{note}{}\n", totals(audit))
}

/// A table for each artifact. The architectures of one artifact share a table if they have the same findings.
pub fn vulnerabilities(all: &[Vulnerability]) -> String {
    let mut by_subject = BTreeMap::<&SubjectName, Vec<&Vulnerability>>::new();
    for found in all {
        by_subject.entry(&found.subject).or_default().push(found);
    }
    let mut text = String::new();
    for (subject, rows) in join_arches(by_subject.into_iter().map(|(subject, found)| (subject, rows(&found))))
    {
        text += &format!("{subject}\n");
        for line in table(["SEVERITY", "ID", "CVE", "PACKAGE", "VERSION", "FIXED IN"], rows).lines() {
            text += &format!("  {line}\n");
        }
        text.push('\n');
    }
    text
}

fn rows(all: &[&Vulnerability]) -> Vec<[String; 6]> {
    let mut rows = Vec::new();
    for found in all {
        let cves = Vec::from_iter(found.aliases.iter().filter(|alias| alias.starts_with("CVE-")));
        rows.push([
            severity_word(found.severity),
            found.id.clone(),
            if cves.is_empty() { "-".into() } else { some_of(&cves, 1) },
            found.package.clone(),
            found.version.clone(),
            found.fixed.clone().unwrap_or_else(|| "-".into()),
        ]);
    }
    rows
}

fn severity_word(severity: Option<Severity>) -> String {
    severity.map_or_else(|| "unknown".into(), |severity| severity.to_string())
}

/// Makes one of the subjects that differ only in their architectures, and of which the same is said.
fn join_arches<'a, T: Ord>(said: impl Iterator<Item = (&'a SubjectName, T)>) -> Vec<(SubjectName, T)> {
    let mut joined = BTreeMap::new();
    for (subject, what) in said {
        let key = (subject.kind, &subject.name, subject.superseded, what);
        joined.entry(key).or_insert_with(|| subject.clone()).arches.extend(&subject.arches);
    }
    joined.into_iter().map(|((.., what), subject)| (subject, what)).collect()
}

fn corrections(all: &[Correction]) -> String {
    let mut by_subject = BTreeMap::<&SubjectName, Vec<&Correction>>::new();
    for correction in all {
        by_subject.entry(&correction.subject).or_default().push(correction);
    }
    let sentence = |mut corrections: Vec<&Correction>| {
        // A program's own pseudo-version is longer than the word that stands for a library's missing one.
        corrections.sort_by_key(|correction| std::cmp::Reverse(correction.from.len()));
        some_of(&Vec::from_iter(corrections.iter().map(|one| format!("{} as {}", one.package, one.to))), 1)
    };
    let said = by_subject.into_iter().map(|(subject, corrections)| (subject, sentence(corrections)));
    section("Matched by a corrected version:", join_arches(said))
}

/// One line for each artifact and reason.
pub fn not_looked_into(all: &[NotLookedInto]) -> String {
    let sentence = |gap: &NotLookedInto| match &gap.packages[..] {
        [] => gap.reason.clone(),
        names => format!("{} ({})", gap.reason, some_of(names, 3)),
    };
    section("Not looked into:", join_arches(all.iter().map(|gap| (&gap.subject, sentence(gap)))))
}

fn section(heading: &str, lines: Vec<(SubjectName, String)>) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let lines =
        String::from_iter(lines.iter().map(|(subject, sentence)| format!("  {subject}: {sentence}\n")));
    format!("{heading}\n{lines}\n")
}

fn database_row(database: &Database) -> [String; 4] {
    let name = database.name.clone();
    let advisories = database.advisories.to_string();
    if database.newest == SystemTime::UNIX_EPOCH {
        return [name, advisories, "-".into(), "unknown".into()];
    }
    let days = database.age().as_secs() / (24 * 60 * 60);
    [name, advisories, timestamp(database.newest).to_string(), count(days as usize, "day")]
}

/// Counts each advisory once, however many packages and artifacts have it.
fn totals(audit: &Audit) -> String {
    let mut worst = BTreeMap::<&str, Option<Severity>>::new();
    for found in &audit.vulnerabilities {
        let severity = worst.entry(&found.id).or_default();
        *severity = found.severity.max(*severity);
    }
    let mut by_severity = BTreeMap::<Option<Severity>, usize>::new();
    for severity in worst.values() {
        *by_severity.entry(*severity).or_default() += 1;
    }
    let shares =
        by_severity.iter().rev().map(|(severity, number)| format!("{number} {}", severity_word(*severity)));
    let found = match worst.len() {
        0 => "No known vulnerability".to_owned(),
        1 => format!("1 known vulnerability ({})", join(shares)),
        number => format!("{number} known vulnerabilities ({})", join(shares)),
    };
    let looked_at = count(audit.packages, "package");
    let unseen =
        BTreeSet::from_iter(audit.not_looked_into.iter().map(|gap| (gap.subject.kind, &gap.subject.name)));
    match unseen.len() {
        0 => format!("{found} in {looked_at}."),
        number => format!("{found} in {looked_at}; {} not looked into in full.", count(number, "artifact")),
    }
}
