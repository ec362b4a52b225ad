//! The policy of `gc`: which records it may drop, and whether it may drop or delete anything at all.
//!
//! A *demand* is what one list or one imported bundle needs of the store. `needs::rule` works out which
//! records the demands rest on.

use std::collections::HashSet;

use crate::check::finding::{Finding, NOT_CARRIED_OVER};
use crate::check::report::Report;
use crate::check::waive::Waivers;
use crate::model::digest::Digest;
use crate::needs::clusters::kept::Kept;
use crate::needs::demand::Demand;
use crate::needs::imported::Imported;
use crate::needs::listed::Listed;
use crate::needs::rule::{self, Rule};
use crate::store::{Artifact, PART_OF_INDEX, TAG_DELETED, View};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::{count, some_of};

/// The records that `gc` considers for dropping. Those that are needed, or that a cluster uses, stay in any case.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// Only the pushes that their clients have deleted. Those go in every scope.
    DeletedPushes,
    /// Everything that was not pushed (`--unlisted`). The function reads the lists, once `gc` has the store
    /// to itself.
    Unlisted(&'a dyn Fn(&View) -> Result<Listed>),
    /// The artifacts that an imported need has named at some time (`--unlisted --imported`). A need is a
    /// bundle's statement of all that some lists require.
    FormerlyNeeded,
    /// Everything that was not pushed, judged by the imported needs alone.
    Unneeded,
}

/// Everything that is needed of one store: by its imported needs, and by the lists if the scope has any.
pub struct Demands {
    imported: Vec<Demand>,
    listed: Option<Listed>,
}

impl Demands {
    /// Collects the demands. Fails if `scope` relies on imported needs and the store has none.
    pub fn read(view: &View, imported: &Imported, scope: Scope<'_>) -> Result<Self> {
        let listed = match scope {
            Scope::Unlisted(read_lists) => Some(read_lists(view)?),
            Scope::FormerlyNeeded | Scope::Unneeded => imported.require_some(&view.store).map(|()| None)?,
            Scope::DeletedPushes => None,
        };
        let mut demands = Vec::new();
        for (label, need) in &imported.labels {
            demands.push(Demand::of_bundle(label, need, need.artifacts()?, need.claim.arches.clone())?);
        }
        Ok(Self { imported: demands, listed })
    }

    /// The rule for these demands. The imported ones come first, which `require_met_by` relies on.
    pub fn rule<'a>(&'a self, view: &'a View) -> Rule<'a> {
        Rule::new(self.imported.iter().chain(self.listed.iter().flat_map(|listed| &listed.demands)), view)
    }

    /// For each of the view's records, whether it stays. `in_use` has what the clusters use, and is left with
    /// what stays for that reason alone.
    pub fn decide(
        &self,
        rule: &Rule<'_>,
        (view, imported): (&View, &Imported),
        scope: Scope<'_>,
        in_use: &mut Vec<Kept<'_>>,
        reporter: &dyn Reporter,
    ) -> Result<Vec<bool>> {
        let is_deleted = deleted_pushes(view);
        // What stays whether or not it is needed: pushes, and records that are only for architectures that
        // the lists know nothing of.
        let is_kept = |held: &Artifact| match scope {
            Scope::DeletedPushes => true,
            _ => held.was_pushed() || self.listed.as_ref().is_some_and(|listed| listed.is_beyond(held)),
        };
        let flags = view.artifacts.iter().zip(&is_deleted);
        let mut stays = Vec::from_iter(flags.map(|(held, is_deleted)| !is_deleted && is_kept(held)));
        rule.keep_needed(&mut stays, reporter)?;
        in_use.retain(|kept| !stays[kept.position]);
        if !in_use.is_empty() {
            for kept in in_use.iter() {
                stays[kept.position] = true;
            }
            // A client may choose one of those records, and then need more than it did.
            rule.keep_needed(&mut stays, &crate::util::progress::Silent)?;
        }
        if !stays.contains(&false) {
            return Ok(stays);
        }

        // Also keep the records that may be needed although no demand says so, and tell the user why.
        let (in_doubt, why) = match (&self.listed, scope) {
            (Some(listed), _) => {
                (listed.pinned(view), "a lock pins and no list names; `stowage lock` drops such pins")
            }
            (None, Scope::FormerlyNeeded) => {
                let named = imported.ever_named()?;
                let flags = view.artifacts.iter().zip(&is_deleted);
                let never_named = flags.filter(|(held, is_deleted)| !**is_deleted && !named.covers(held));
                (
                    never_named.map(|(held, _)| held).collect(),
                    "no need has named since it came; --all drops those too",
                )
            }
            (None, _) => return Ok(stays),
        };
        let needed = stays.clone();
        for held in in_doubt {
            rule::keep(view, held, &mut stays);
        }
        let spared = (view.artifacts.iter().zip(stays.iter().zip(needed)))
            .filter(|(_, (stays, is_needed))| **stays && !is_needed);
        let names = Vec::from_iter(spared.map(|(held, _)| &held.name));
        if !names.is_empty() {
            reporter.note(&format!("keeping {}, which {why}", some_of(&names, 5)));
            // Keep their referrers too, and whatever clients need now that these records stay.
            rule.keep_needed(&mut stays, &crate::util::progress::Silent)?;
        }
        Ok(stays)
    }

    /// Fails if a need is not met, since what is about to go may then be the site's only version of it.
    pub fn require_met(&self, rule: &Rule<'_>, view: &View, stays: &[bool], ignore: &[String]) -> Result<()> {
        let going = Vec::from_iter(rule::chosen(view, stays, false));
        let as_it_is = self.require_met_by(rule, &going, ignore);
        if as_it_is.is_ok() || going.is_empty() {
            return as_it_is;
        }
        // A record that goes may itself be the fault, such as a newer package that clients take in place of
        // the listed one. So check again without those records.
        let rest = View::new(view.store.clone(), rule::chosen(view, stays, true).cloned().collect());
        self.require_met_by(&self.rule(&rest), &going, ignore).or(as_it_is)
    }

    /// Fails with the findings of `rule` that are neither waived nor ignored.
    fn require_met_by(&self, rule: &Rule<'_>, going: &[&Artifact], ignore: &[String]) -> Result<()> {
        let (of_imported, of_lists) = rule.answers().split_at(self.imported.len());
        let mut unmet = Vec::new();
        for (demand, report) in self.imported.iter().zip(of_imported) {
            unmet.extend(unwaived(demand, report, ignore)?);
        }
        let mut hint = "import its bundle again, or forget it with `stowage remove --label`";
        // The lists' findings are looked at only if the imported needs are met, since the hint differs.
        if let Some(listed) = self.listed.as_ref().filter(|_| unmet.is_empty()) {
            hint = "run `stowage download`, or import a bundle that has it";
            for (demand, report) in listed.demands.iter().zip(of_lists) {
                let findings = unwaived(demand, report, ignore)?.into_iter();
                unmet.extend(findings.filter(|finding| listed.counts(finding, going)));
            }
            if unmet.iter().any(|finding| finding.reason == NOT_CARRIED_OVER) {
                hint = "list or waive what is left out, as `stowage preflight --store` says";
            }
        }
        let Some(origin) = unmet.first().map(|finding| some_of(&finding.found_in, 1)) else { return Ok(()) };
        Err(Error::failed(format!(
            "nothing was dropped or deleted, because a need is not met ({}, the first from {origin}): {}",
            count(unmet.len(), "finding"),
            some_of(&unmet, 5)
        ))
        .hint(format!("{hint}; `--ignore GLOB` goes on without what it matches")))
    }
}

/// What a demand lacks, except for what its lists waive or the user ignores.
fn unwaived(demand: &Demand, answer: &Report, ignore: &[String]) -> Result<Vec<Finding>> {
    let mut report = Report { missing: answer.missing.clone(), ..Report::default() };
    let plan = &demand.needs.plan;
    Waivers::new(&plan.waivers, ignore, crate::kinds::spellings)?.apply(&mut report, &plan.arches, false);
    Ok(report.missing)
}

/// For each record, whether it is a push whose tag was deleted, or a platform of a pushed index that is gone.
fn deleted_pushes(view: &View) -> Vec<bool> {
    // `is_child` is a manifest that was pushed only as a part of an index. It is in use as long as a pushed
    // index that was not deleted reaches it.
    let is_untagged = |held: &Artifact| held.pushed && held.superseded && held.meta.has(&TAG_DELETED);
    let is_child = |held: &Artifact| held.pushed && held.superseded && held.meta.has(&PART_OF_INDEX);
    let mut in_use = HashSet::<Digest>::new();
    if view.artifacts.iter().any(is_child) {
        let is_parent = |held: &&Artifact| held.was_pushed() && held.root.is_index();
        let parents =
            view.artifacts.iter().filter(is_parent).filter(|held| !is_untagged(held) && !is_child(held));
        let below = view.store.walk(parents.map(|held| &held.root)).blobs;
        in_use.extend(below.iter().map(|blob| blob.descriptor.digest));
    }
    let is_deleted =
        |held: &Artifact| is_untagged(held) || (is_child(held) && !in_use.contains(&held.root.digest));
    view.artifacts.iter().map(is_deleted).collect()
}
