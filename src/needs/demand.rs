//! A *demand* is what one set of lists, or one imported bundle, asks of a store.
//!
//! On the internet side, the user's lists say what is needed. Behind the air gap there may be only a bundle's
//! *need*, which has the records (the store's index entries) of all that those lists required. This file puts
//! both into one form, so that `preflight` and `gc` treat them alike. A demand's *answer* is what `preflight
//! --store` finds for it.

use std::collections::HashMap;

use super::imported::Need;
use crate::check::finding::{DOWNLOAD, Problem, Reason, Subject};
use crate::check::needs::Needs;
use crate::check::report::Report;
use crate::check::signatures::noted;
use crate::check::stored::{self, differs, not_stored};
use crate::kinds;
use crate::model::platform::Arch;
use crate::needs::manifests;
use crate::plan::Plan;
use crate::store::claims::served_url;
use crate::store::git_refs::GitRefs;
use crate::store::{ANSWERS_BARE, Artifact, Kind, View};
use crate::util::error::{Origin, Result};
use crate::util::progress::Reporter;

/// What one set of lists, or one imported bundle, asks of a store.
pub struct Demand {
    /// The entries of lists with their pins. For a bundle: an entry for each of its images.
    pub needs: Needs,
    /// For a bundle: the records that made preflight pass where it was made. Each must still answer.
    records: Vec<Artifact>,
    /// For each of `records`: whether entries in `needs` stand for it, so that its kind checks it.
    has_entries: Vec<bool>,
    origin: Origin,
}

impl Demand {
    pub fn of_lists(needs: Needs) -> Self {
        Self { needs, records: Vec::new(), has_entries: Vec::new(), origin: Origin::new("", 0) }
    }

    /// `records` and `arches` are the need's own, or a part of them.
    pub fn of_bundle(label: &str, need: &Need, records: Vec<Artifact>, arches: Vec<Arch>) -> Result<Self> {
        let origin = Origin::new(format!("<the need `{label}` of {}>", need.bundle), 0);
        let mut plan = Plan { arches, ..Plan::default() };
        let mut has_entries = Vec::new();
        for record in &records {
            has_entries.push(kinds::of(record.kind).add_entries_for(record, &origin, &mut plan));
        }
        plan.merge_equal()?;
        Ok(Self { needs: Needs::of(plan), records, has_entries, origin })
    }

    /// What `preflight --store` finds: all that clients would miss, and the records that the rest relies on.
    pub fn answer(&self, view: &View, report: &mut Report) {
        self.answer_records(view, report);
        report.missing.extend(self.needs.left_out.clone());
        for kind in kinds::ALL {
            kind.answer(&self.needs, view, false, report);
        }
    }

    /// The part of [`Demand::answer`] that the kinds do not give: it checks the records that have no entries,
    /// and verifies again the signatures that were demanded where the bundle was made.
    pub fn answer_records(&self, view: &View, report: &mut Report) {
        for (record, has_entries) in self.records.iter().zip(&self.has_entries) {
            let noun = kinds::of(record.kind).words().noun;
            let answer = (!has_entries).then(|| answering_records(view, record));
            if let Some(Ok(held)) = &answer {
                report.uses(view, held.iter().copied());
            }
            for &arch in self.needs.plan.arches.iter().filter(|arch| record.suits(**arch)) {
                if kinds::rules(record.kind).is_listed {
                    report.subjects.insert((noun, record.name.clone(), arch));
                }
                let problem = match &answer {
                    Some(Err(problem)) => Some(problem.clone()),
                    _ => noted::verify_again(view, record, Some(arch))
                        .err()
                        .map(|error| Reason::NotSigned.of(error).hint(DOWNLOAD)),
                };
                if let Some(problem) = problem {
                    report.fail(&Subject::new(noun, &record.name, arch, &self.origin), problem);
                }
            }
        }
    }

    /// The records that `gc` keeps even if no answer relies on them, since the demand may mean them.
    pub fn always_kept<'a>(&self, view: &'a View, reporter: &dyn Reporter) -> Vec<&'a Artifact> {
        let mut kept = manifests::always_kept::of(&self.needs, view);
        for kind in kinds::ALL {
            kept.extend(kind.always_kept(&self.needs, view, reporter));
        }
        if self.records.is_empty() {
            return kept;
        }
        let mut by_name = HashMap::<(Kind, &str), Vec<&Artifact>>::new();
        for record in &self.records {
            by_name.entry((record.kind, &record.name)).or_default().push(record);
        }
        // A bundle's record may mean each stored record of its name that is current, has the same content, or
        // shares one platform's build with it.
        let is_meant = |held: &&Artifact| {
            let mut namesakes = by_name.get(&(held.kind, held.name.as_str())).into_iter().flatten();
            namesakes.any(|needed| {
                let has_the_name = !held.superseded && !needed.superseded;
                let shares_a_build = needed.slots.iter().any(|slot| held.slots.contains(slot));
                has_the_name || needed.digest() == held.digest() || shares_a_build
            })
        };
        kept.extend(view.artifacts.iter().filter(is_meant));
        kept
    }
}

/// The record that answers for a needed record, and those that a client fetches along with it.
fn answering_records<'a>(view: &'a View, needed: &Artifact) -> Result<Vec<&'a Artifact>, Problem> {
    let held = answering_record(view, needed)?;
    let mut records = kinds::of(needed.kind).parts_needed(view, needed, held)?;
    records.push(held);
    Ok(records)
}

/// The record that answers under a needed record's names with its content.
fn answering_record<'a>(view: &'a View, needed: &Artifact) -> Result<&'a Artifact, Problem> {
    let mut same = view.artifacts.iter().filter(|held| {
        (held.kind, &held.name, held.digest()) == (needed.kind, &needed.name, needed.digest())
    });
    // A superseded record is needed only by its digest, so any record with that name and content will do.
    let held = if needed.superseded { same.next() } else { view.held(needed.kind, &needed.name) };
    let held = held.ok_or_else(|| not_stored("not in the store"))?;
    if held.digest() != needed.digest() {
        return Err(differs(needed.digest(), held.digest()));
    }
    if let Some(alias) =
        needed.other_names().difference(&held.other_names()).next().filter(|_| !needed.superseded)
    {
        return Err(not_stored(format!("it does not answer as {alias}")));
    }
    if !needed.superseded
        && needed.meta.get(&ANSWERS_BARE) == Some(true)
        && !answers_without_query(view, held)
    {
        return Err(not_stored(
            "it no longer answers without its query, since the store has its path with another too",
        ));
    }
    if let Some(objection) = view.derived(|| GitRefs::of(&view.artifacts)).objection_to(needed) {
        return Err(not_stored(objection));
    }
    stored::whole(&view.store, &held.root).map(|()| held)
}

/// Whether a client that leaves the query out of a record's URL, as a node with no token does, gets an answer.
fn answers_without_query(view: &View, record: &Artifact) -> bool {
    let (_, path) = served_url(&record.name);
    let answers =
        |other: &Artifact| other.meta.get(&ANSWERS_BARE) == Some(true) || served_url(&other.name).0 == path;
    if answers(record) {
        return true;
    }
    let at_path =
        view.current().filter(|other| other.kind == record.kind && served_url(&other.name).1 == path);
    let at_path = Vec::from_iter(at_path);
    at_path.iter().any(|other| answers(other))
        || at_path.iter().all(|other| other.digest() == record.digest())
}
