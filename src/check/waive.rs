//! Lets findings pass, visibly: by the lists' `waivers:` and by `--ignore`.

use std::collections::BTreeSet;

use globset::{Glob, GlobSet, GlobSetBuilder};

use super::finding::{Finding, Subject};
use super::report::Report;
use crate::model::platform::Arch;
use crate::plan::want;
use crate::util::error::{Error, Origin, Result};

/// One waiver, from a list or from `--ignore`. Only a list's has an origin.
struct Waiver {
    pattern: String,
    why: String,
    only: Option<BTreeSet<Arch>>,
    origin: Option<Origin>,
}

/// Gives every name by which a waiver may match a finding.
type Spellings = fn(&Finding) -> Vec<String>;

/// All the waivers of a run, ready to be matched against findings.
pub struct Waivers {
    all: Vec<Waiver>,
    globs: GlobSet,
    spellings: Spellings,
}

impl Waivers {
    pub fn new(listed: &[want::Waiver], ignored: &[String], spellings: Spellings) -> Result<Self> {
        let listed = listed.iter().cloned().map(|want::Waiver { pattern, reason, only, origin }| Waiver {
            why: format!("{reason} ({origin})"),
            pattern,
            only,
            origin: Some(origin),
        });
        let ignored = ignored.iter().map(|pattern| Waiver {
            pattern: pattern.clone(),
            why: format!("--ignore {pattern}"),
            only: None,
            origin: None,
        });
        let all: Vec<Waiver> = listed.chain(ignored).collect();
        let mut globs = GlobSetBuilder::new();
        for waiver in &all {
            globs.add(Glob::new(waiver.pattern.trim()).map_err(|cause| {
                Error {
                    origin: waiver.origin.clone(),
                    ..Error::invalid(format!("`{}` is not a glob: {}", waiver.pattern, cause.kind()))
                        .hint("`*` matches any text and `?` one character; put `\\` before a bracket")
                }
            })?);
        }
        let globs = globs.build().map_err(|cause| Error::invalid(cause.to_string()))?;
        Ok(Self { all, globs, spellings })
    }

    /// The positions of the waivers that a finding would meet.
    fn matching(&self, finding: &Finding) -> Vec<usize> {
        let named = (self.spellings)(finding).into_iter().flat_map(|name| self.globs.matches(name));
        named
            .filter(|at| {
                self.all[*at].only.as_ref().zip(finding.arch).is_none_or(|(only, arch)| only.contains(&arch))
            })
            .collect()
    }

    /// The reason of the waiver that any finding about `subject` would meet.
    pub fn excuse(&self, subject: &Subject) -> Option<&str> {
        self.matching(&subject.warning("", "")).first().map(|at| self.all[*at].why.as_str())
    }

    /// Moves what is waived aside, and drops the findings of other architectures than `shown`.
    /// `whole`: the run covers all of the lists, so a waiver that matches nothing is stale.
    pub fn apply(&self, report: &mut Report, shown: &[Arch], whole: bool) {
        let mut used = vec![false; self.all.len()];
        for findings in [&mut report.missing, &mut report.warnings] {
            for mut finding in std::mem::take(findings) {
                for at in self.matching(&finding) {
                    used[at] = true;
                    finding.waived_by.get_or_insert_with(|| self.all[at].why.clone());
                }
                if finding.arch.is_none_or(|arch| shown.contains(&arch)) {
                    if finding.waived_by.is_some() { &mut report.waived } else { &mut *findings }
                        .push(finding);
                }
            }
        }
        for (waiver, _) in self.all.iter().zip(used).filter(|(_, used)| !used) {
            let in_view =
                waiver.only.as_ref().is_none_or(|only| shown.iter().any(|arch| only.contains(arch)));
            if waiver.origin.is_none() || (whole && in_view) {
                let name = waiver.pattern.clone();
                let found_in = Vec::from_iter(waiver.origin.clone());
                let message = format!("the waiver `{name}` matches no finding");
                report.warn(
                    &Subject { kind: "waiver", name, arch: None, found_in },
                    "unused-waiver",
                    message,
                );
            }
        }
    }
}
