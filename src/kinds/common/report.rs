//! All that one run found, and what it did and did not look at.

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use super::finding::{Finding, Problem, Reason, Subject};
use crate::model::platform::Arch;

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
    /// The lists are plain text, so what to add to them is too.
    #[serde(skip)]
    pub plain_lists: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Checked {
    pub against: Vec<&'static str>,
    pub architectures: Vec<Arch>,
    pub images: usize,
    pub files: usize,
    pub charts: usize,
    pub packages: usize,
}

impl Report {
    pub fn fail(&mut self, subject: &Subject, problem: Problem) {
        self.missing.push(subject.fails(problem));
    }

    pub fn warn(&mut self, subject: &Subject, reason: &'static str, message: impl Into<String>) {
        self.warnings.push(subject.warning(reason, message));
    }

    /// `what` goes on from "not checked:".
    pub fn not_checked(&mut self, what: impl Into<String>) {
        self.not_checked.push(what.into());
    }

    /// Sorts the findings, and makes one of those that say the same.
    pub fn settle(&mut self) {
        let unlisted = self.missing.iter().filter(|finding| finding.reason == Reason::NotListed.name());
        let unlisted: HashSet<(String, Option<Arch>)> = unlisted.map(|f| (f.name.clone(), f.arch)).collect();
        self.missing.retain(|finding| {
            finding.reason != Reason::OtherArchOnly.name()
                || !unlisted.contains(&(finding.name.clone(), finding.arch))
        });
        for findings in [&mut self.missing, &mut self.warnings] {
            let key = |f: &Finding| (f.arch, order(f.kind), f.name.clone(), f.reason, f.message.clone());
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

fn order(kind: &str) -> (usize, &str) {
    (["image", "file", "chart"].iter().position(|known| *known == kind).unwrap_or(3), kind)
}
