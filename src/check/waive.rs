//! Lets chosen findings pass, by the lists' `waivers:` and by `--ignore`. They are still shown.
//!
//! A *finding* is one failure or warning of `stowage preflight`, which checks that an install would find all
//! that it needs. A *waiver* has a glob over the findings' names, and the user's reason.
//!
//! One Kubernetes resource can fail for several *causes*, such as a variable with no value or a folder that
//! is missing, and a waiver is written with one of them in mind. So the lock file notes the causes that a
//! waiver first met, and the waiver covers no other cause until its reason is rewritten.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use globset::{Glob, GlobSet, GlobSetBuilder};

use super::finding::{Finding, Subject};
use super::report::Report;
use crate::lock::document::Lock;
use crate::lock::waived::WaivedCauses;
use crate::model::platform::Arch;
use crate::plan::want;
use crate::util::error::{Error, Origin, Result};

/// The reason of the warning about a waiver that matches no finding.
pub const UNUSED_WAIVER: &str = "unused-waiver";

/// One waiver, from a list or from `--ignore`. Only a list's has an origin.
struct Waiver {
    pattern: String,
    why: String,
    only: Option<BTreeSet<Arch>>,
    origin: Option<Origin>,
    /// Its key in the lock, if it is from a list.
    key: Option<String>,
    /// The causes that the lock has for it.
    written_for: WaivedCauses,
}

impl Waiver {
    /// Whether the lock says that it was written for other causes than this finding's.
    fn has_lapsed_for(&self, finding: &Finding) -> bool {
        let Some(cause) = &finding.cause else { return false };
        let noted = &self.written_for.0;
        !noted.is_empty() && !noted.get(&finding.name).is_some_and(|causes| causes.contains(cause))
    }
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
            key: Some(format!("{pattern}: {reason}")),
            written_for: WaivedCauses::default(),
            pattern,
            only,
            origin: Some(origin),
        });
        let ignored = ignored.iter().map(|pattern| Waiver {
            pattern: pattern.clone(),
            why: format!("--ignore {pattern}"),
            only: None,
            origin: None,
            key: None,
            written_for: WaivedCauses::default(),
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

    /// Ties each waiver to the causes that `lock` has for it.
    #[must_use]
    pub fn tied_by(mut self, lock: &Lock) -> Self {
        for waiver in &mut self.all {
            let noted = waiver.key.as_ref().and_then(|key| lock.waivers.get(key));
            waiver.written_for = noted.cloned().unwrap_or_default();
        }
        self
    }

    /// The positions of the waivers that name a finding or its missing input, whatever its cause.
    fn naming(&self, finding: &Finding) -> Vec<usize> {
        let names = (self.spellings)(finding).into_iter().chain(finding.input.clone());
        let is_for_arch = |position: &usize| {
            let only = self.all[*position].only.as_ref();
            only.zip(finding.arch).is_none_or(|(only, arch)| only.contains(&arch))
        };
        names.flat_map(|name| self.globs.matches(name)).filter(is_for_arch).collect()
    }

    /// The reason of the waiver that covers a finding.
    pub fn excuse_of(&self, finding: &Finding) -> Option<&str> {
        let mut named = self.naming(finding).into_iter().map(|position| &self.all[position]);
        named.find(|waiver| !waiver.has_lapsed_for(finding)).map(|waiver| waiver.why.as_str())
    }

    /// The reason of the waiver that any finding about `subject` would meet.
    pub fn excuse(&self, subject: &Subject) -> Option<&str> {
        self.excuse_of(&subject.warning("", ""))
    }

    /// The lock's `waivers` after a run that has met `findings`. A waiver that has causes keeps them, and
    /// any other takes those that it meets now. A finding with no cause stands for a resource that has no trouble.
    pub fn causes_after(&self, findings: &[Finding]) -> BTreeMap<String, WaivedCauses> {
        let mut all_causes = Vec::from_iter(self.all.iter().map(|waiver| waiver.written_for.clone()));
        for finding in findings {
            for position in self.naming(finding) {
                if self.all[position].written_for.0.is_empty() {
                    let causes = all_causes[position].0.entry(finding.name.clone()).or_default();
                    causes.extend(finding.cause.clone());
                }
            }
        }
        let keyed = self.all.iter().zip(all_causes).filter(|(_, causes)| !causes.0.is_empty());
        keyed.filter_map(|(waiver, causes)| Some((waiver.key.clone()?, causes))).collect()
    }

    /// Moves what is waived aside, and drops the findings of other architectures than `shown`.
    /// `whole`: the run covers all of the lists, so a waiver that matches nothing is stale.
    pub fn apply(&self, report: &mut Report, shown: &[Arch], whole: bool) {
        let mut used = vec![false; self.all.len()];
        for findings in [&mut report.missing, &mut report.warnings] {
            for mut finding in std::mem::take(findings) {
                finding.waived_by = self.excuse_of(&finding).map(str::to_owned);
                for position in self.naming(&finding) {
                    used[position] = true;
                    if let (None, Some(origin)) = (&finding.waived_by, &self.all[position].origin) {
                        finding.hint = Some(format!(
                            "the waiver at {origin} was written for another cause; if this one is harmless too, \
                             say so in its `reason:`"
                        ));
                    }
                }
                if finding.arch.is_none_or(|arch| shown.contains(&arch)) {
                    if finding.waived_by.is_some() { &mut report.waived } else { &mut *findings }
                        .push(finding);
                }
            }
        }
        merge_by_input(&mut report.missing);
        merge_by_input(&mut report.waived);
        for (waiver, _) in self.all.iter().zip(used).filter(|(_, used)| !used) {
            let in_view =
                waiver.only.as_ref().is_none_or(|only| shown.iter().any(|arch| only.contains(arch)));
            if waiver.origin.is_none() || (whole && in_view) {
                let name = waiver.pattern.clone();
                let found_in = Vec::from_iter(waiver.origin.clone());
                let message = format!("the waiver `{name}` matches no finding");
                report.warn(&Subject { kind: "waiver", name, arch: None, found_in }, UNUSED_WAIVER, message);
            }
        }
    }
}

/// Makes one finding of all those that come from the same missing input, such as a Secret that many resources
/// read. If they are about different resources, it is named after that input.
pub fn merge_by_input(findings: &mut Vec<Finding>) {
    let mut first_positions = HashMap::new();
    let mut merged: Vec<Finding> = Vec::new();
    for finding in std::mem::take(findings) {
        let Some(input) = finding.input.clone() else {
            merged.push(finding);
            continue;
        };
        let position = *first_positions.entry((input.clone(), finding.arch)).or_insert(merged.len());
        let Some(first) = merged.get_mut(position) else {
            merged.push(finding);
            continue;
        };
        if first.name != finding.name {
            first.name = input;
        }
        crate::plan::want::extend_new(&mut first.found_in, finding.found_in);
    }
    *findings = merged;
}
