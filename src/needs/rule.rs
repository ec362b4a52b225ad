//! The one rule for which of a store's artifacts are needed. `gc` may drop the others, and `export --listed`
//! leaves them out.
//!
//! A *record* is the store's index entry for one artifact. A *demand* is what the user's lists, or one
//! imported bundle, ask of the store. Its *answer* is the report of `preflight --store` for it. A record is
//! needed if an answer relies on it, or if the demand is too vague to rule it out. The signatures and other
//! referrers of a needed record are needed too.

use std::cell::OnceCell;
use std::collections::HashSet;

use super::demand::Demand;
use crate::check::finding::Finding;
use crate::check::report::Report;
use crate::model::digest::Digest;
use crate::store::reach;
use crate::store::{Artifact, View};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

/// Decides which records of one store some demands need.
pub struct Rule<'a> {
    demands: Vec<&'a Demand>,
    view: &'a View,
    /// Each demand's answer, worked out on first use.
    answers: OnceCell<Vec<Report>>,
}

impl<'a> Rule<'a> {
    pub fn new(demands: impl IntoIterator<Item = &'a Demand>, view: &'a View) -> Self {
        Self { demands: demands.into_iter().collect(), view, answers: OnceCell::new() }
    }

    /// For each demand, in order: what it finds in the store.
    pub fn answers(&self) -> &[Report] {
        self.answers.get_or_init(|| {
            let answer = |demand: &&Demand| {
                let mut report = Report::default();
                demand.answer(self.view, &mut report);
                report
            };
            self.demands.iter().map(answer).collect()
        })
    }

    /// Adds all that is needed to `stays`, which has a flag for each of the view's records.
    pub fn keep_needed(&self, stays: &mut [bool], reporter: &dyn Reporter) -> Result<()> {
        for demand in &self.demands {
            for held in demand.always_kept(self.view, reporter) {
                keep(self.view, held, stays);
            }
        }
        if !stays.contains(&false) {
            return Ok(());
        }
        for position in self.answers().iter().flat_map(|report| &report.used) {
            stays[*position] = true;
        }
        if self.suffices(stays) {
            return Ok(());
        }
        // Without the other records, something would be missing. `taken` has the records that no list names
        // but that a client would choose, such as a newer package. Keep those too, and check again.
        for position in self.answers().iter().flat_map(|report| &report.taken) {
            stays[*position] = true;
        }
        if self.suffices(stays) {
            return Ok(());
        }
        Err(Error::failed("nothing was dropped, because what is needed would then no longer be served")
            .hint("drop what you do not need by name, with `stowage remove`"))
    }

    /// Adds the referrers of what stays, and checks that nothing would be missed without the rest.
    fn suffices(&self, stays: &mut [bool]) -> bool {
        self.keep_referrers(stays);
        if self.demands.is_empty() || !stays.contains(&false) {
            return true;
        }
        let staying = chosen(self.view, stays, true).cloned().collect();
        self.lost_in(&View::new(self.view.store.clone(), staying)).is_none()
    }

    /// Adds the signatures and other referrers of the records that stay. A superseded referrer is like any
    /// other old content, and is not kept for its subject's sake.
    fn keep_referrers(&self, stays: &mut [bool]) {
        let is_candidate = |held: &&Artifact| !held.superseded && held.kind.follows_subject();
        let candidates = chosen(self.view, stays, false).filter(is_candidate).cloned().collect();
        let (referrers, _) =
            reach::referrers_of(&self.view.store, chosen(self.view, stays, true), candidates);
        let referrers = HashSet::<Digest>::from_iter(referrers.iter().map(Artifact::identity));
        for (held, stays) in self.view.artifacts.iter().zip(stays) {
            *stays = *stays || (is_candidate(&held) && referrers.contains(&held.identity()));
        }
    }

    /// Something that the demands miss in `part`, and do not miss in the whole store.
    pub fn lost_in(&self, part: &View) -> Option<Finding> {
        let key = |finding: &Finding| (finding.kind, finding.name.clone(), finding.arch);
        let of_part = Rule::new(self.demands.iter().copied(), part);
        self.answers().iter().zip(of_part.answers()).find_map(|(before, after)| {
            let failing = HashSet::<_>::from_iter(before.missing.iter().map(key));
            after.missing.iter().find(|finding| !failing.contains(&key(finding))).cloned()
        })
    }
}

/// Sets the flag of one of the view's records.
pub fn keep(view: &View, held: &Artifact, stays: &mut [bool]) {
    if let Some(position) = view.artifacts.element_offset(held) {
        stays[position] = true;
    }
}

/// The view's records whose flag is `wanted`.
pub fn chosen<'v>(view: &'v View, flags: &[bool], wanted: bool) -> impl Iterator<Item = &'v Artifact> {
    view.artifacts.iter().zip(flags).filter(move |(_, flag)| **flag == wanted).map(|(held, _)| held)
}
