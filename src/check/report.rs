//! The report of one `stowage preflight`: its failures and warnings, and what it did and did not look at.
//!
//! A pass covers only what was checked, so the report also says what was left out. `gc` runs the same checks,
//! and learns from the report which of the store's artifacts they relied on.

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use super::finding::{Finding, Problem, Reason, Subject};
use crate::model::platform::Arch;
use crate::routes::description::Words;
use crate::store::{Artifact, View};

/// The findings of one check. Each kind adds its own.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub missing: Vec<Finding>,
    pub warnings: Vec<Finding>,
    pub waived: Vec<Finding>,
    pub checked: Checked,
    pub not_checked: Vec<String>,
    /// Each artifact that is needed, by kind, name and architecture.
    #[serde(skip)]
    pub subjects: BTreeSet<(&'static str, String, Arch)>,
    /// Whether the lists are plain text, so that suggested additions should be plain text too.
    #[serde(skip)]
    pub plain_lists: bool,
    /// The records that answers rely on, as positions in the view of the store.
    #[serde(skip)]
    pub used: Vec<usize>,
    /// Positions of records that no list names but that a client would choose. `gc` keeps them if the
    /// needs are not met without them.
    #[serde(skip)]
    pub taken: Vec<usize>,
}

/// What a check looked at.
#[derive(Debug, Default, Serialize)]
pub struct Checked {
    pub against: Vec<&'static str>,
    pub architectures: Vec<Arch>,
    /// How many names of each kind.
    #[serde(flatten, serialize_with = "by_section")]
    pub counts: Vec<(Words, usize)>,
}

fn by_section<S: serde::Serializer>(counts: &[(Words, usize)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(counts.iter().map(|(words, count)| (words.section, count)))
}

impl Report {
    pub fn fail(&mut self, subject: &Subject, problem: Problem) {
        self.missing.push(subject.fails(problem));
    }

    pub fn warn(&mut self, subject: &Subject, reason: &'static str, message: impl Into<String>) {
        self.warnings.push(subject.warning(reason, message));
    }

    /// Notes that an answer relies on these records.
    pub fn uses<'a>(&mut self, view: &View, records: impl IntoIterator<Item = &'a Artifact>) {
        self.used.extend(records.into_iter().filter_map(|record| view.artifacts.element_offset(record)));
    }

    /// Takes in the findings of another check.
    pub fn absorb(&mut self, other: Self) {
        self.missing.extend(other.missing);
        self.warnings.extend(other.warnings);
        self.used.extend(other.used);
        self.taken.extend(other.taken);
        for what in other.not_checked {
            self.not_checked(what);
        }
    }

    /// Notes something that this run did not look at. `what` is shown after "not checked:".
    pub fn not_checked(&mut self, what: impl Into<String>) {
        let what = what.into();
        if !self.not_checked.contains(&what) {
            self.not_checked.push(what);
        }
    }

    /// Sorts the findings, and merges those that differ only in where they were found.
    pub fn settle(&mut self) {
        // An artifact that is reported as not listed need not also be reported as listed for another
        // architecture.
        let unlisted = self.missing.iter().filter(|finding| finding.reason == Reason::NotListed.name());
        let unlisted: HashSet<(String, Option<Arch>)> =
            unlisted.map(|finding| (finding.name.clone(), finding.arch)).collect();
        self.missing.retain(|finding| {
            finding.reason != Reason::OtherArchOnly.name()
                || !unlisted.contains(&(finding.name.clone(), finding.arch))
        });
        let kinds = &self.checked.counts;
        let order =
            |kind| (kinds.iter().position(|(words, _)| words.noun == kind).unwrap_or(usize::MAX), kind);
        for findings in [&mut self.missing, &mut self.warnings] {
            let key = |finding: &Finding| {
                (
                    finding.arch,
                    order(finding.kind),
                    finding.name.clone(),
                    finding.reason,
                    finding.message.clone(),
                )
            };
            findings.sort_by_cached_key(key);
            findings.dedup_by(|later, kept| {
                let same = key(later) == key(kept);
                if same {
                    kept.found_in.append(&mut later.found_in);
                }
                same
            });
            for finding in findings {
                let mut seen = HashSet::new();
                finding.found_in.retain(|origin| seen.insert(origin.clone()));
            }
        }
    }
}
