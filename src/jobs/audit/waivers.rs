//! Applies the lists' waivers to an audit. What is waived is still shown, and does not fail the gate.

use serde::Serialize;
use time::Date;

use super::concern::{Concern, OLD_DATABASE, UNKNOWN_SEVERITY, Weight, is_cve};
use crate::kinds;
use crate::plan::audit_waivers::AuditWaiver;
use crate::util::error::Origin;

/// A concern that a waiver lets pass.
#[derive(Debug, Serialize)]
pub struct Waived {
    #[serde(flatten)]
    pub concern: Concern,
    pub reason: String,
    pub until: String,
    pub waived_at: Origin,
}

/// The waivers of one run, and what they have matched so far.
pub struct Waivers<'a> {
    all: &'a [AuditWaiver],
    today: Date,
    has_matched: Vec<bool>,
    pub waived: Vec<Waived>,
}

impl<'a> Waivers<'a> {
    pub fn new(all: &'a [AuditWaiver], today: Date) -> Self {
        Self { all, today, has_matched: vec![false; all.len()], waived: Vec::new() }
    }

    /// Takes `concern` if a waiver that has not ended covers it, and otherwise gives it back.
    pub fn unless_waived(&mut self, concern: Concern) -> Option<Concern> {
        let mut holding = Vec::new();
        for (waiver, has_matched) in self.all.iter().zip(&mut self.has_matched) {
            if is_about(waiver, &concern) {
                *has_matched = true;
                holding.extend((self.today <= waiver.until).then_some(waiver));
            }
        }
        // Of several waivers that cover it together, the one that ends first is shown.
        let first_to_end = holding.iter().min_by_key(|waiver| waiver.until);
        let Some(waiver) = first_to_end.filter(|_| cover_all(&holding, &concern)) else {
            return Some(concern);
        };
        self.waived.push(Waived {
            concern,
            reason: waiver.reason.clone(),
            until: waiver.until.to_string(),
            waived_at: waiver.origin.clone(),
        });
        None
    }

    /// A warning for each waiver that has ended. If the whole store was audited, also for each that matches nothing.
    pub fn warnings(&self, is_whole_store: bool) -> Vec<String> {
        let mut warnings = Vec::new();
        for (waiver, has_matched) in self.all.iter().zip(&self.has_matched) {
            let subject = format!("{}: the waiver for `{}`", waiver.origin, waiver.id.glob());
            if waiver.until < self.today {
                warnings.push(format!("{subject} ended on {}", waiver.until));
            } else if is_whole_store && !has_matched && !is_word(waiver, OLD_DATABASE) {
                warnings.push(format!("{subject} matches nothing"));
            }
        }
        warnings
    }
}

/// A distro's advisory may be about several CVEs. A waiver for one of them must not hide the others.
fn cover_all(waivers: &[&AuditWaiver], concern: &Concern) -> bool {
    let is_named = |name: &str| waivers.iter().any(|waiver| waiver.id.is_match(name));
    let cves = Vec::from_iter(concern.aliases.iter().filter(|alias| is_cve(alias)));
    cves.len() <= 1
        || is_named(&concern.id)
        || waivers.iter().any(|waiver| is_word(waiver, UNKNOWN_SEVERITY))
        || cves.iter().all(|cve| is_named(cve))
}

fn is_about(waiver: &AuditWaiver, concern: &Concern) -> bool {
    // One file may serve several architectures. A waiver for only one of them does not cover it.
    let is_for_arches =
        waiver.only.as_ref().is_none_or(|only| !concern.arches.is_empty() && concern.arches.is_subset(only));
    let is_for_packages = waiver.package.as_ref().is_none_or(|glob| {
        !concern.packages.is_empty() && concern.packages.iter().all(|package| glob.is_match(package))
    });
    names_id(waiver, concern) && is_for_arches && is_for_packages && names_artifact(waiver, concern)
}

/// A doubt must be named by its word, so that a glob over advisories never settles one.
fn names_id(waiver: &AuditWaiver, concern: &Concern) -> bool {
    let names_advisory =
        || [&concern.id].into_iter().chain(&concern.aliases).any(|id| waiver.id.is_match(id));
    match concern.weight {
        Weight::Rated(_) => names_advisory(),
        Weight::Unrated => names_advisory() || is_word(waiver, UNKNOWN_SEVERITY),
        Weight::NotLookedInto | Weight::OldDatabase => is_word(waiver, &concern.id),
    }
}

fn is_word(waiver: &AuditWaiver, word: &str) -> bool {
    waiver.id.glob().glob().eq_ignore_ascii_case(word)
}

/// An artifact goes by the same names as in a waiver for preflight. A running image has no record, so any kind may
/// spell it.
fn names_artifact(waiver: &AuditWaiver, concern: &Concern) -> bool {
    let Some(glob) = &waiver.name else { return true };
    let spellings = match concern.kind {
        Some(kind) => kinds::of(kind).other_spellings(&concern.name),
        None => kinds::ALL.into_iter().flat_map(|kind| kind.other_spellings(&concern.name)).collect(),
    };
    glob.is_match(&concern.name) || spellings.iter().any(|name| glob.is_match(name))
}
