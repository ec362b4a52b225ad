//! Holds a store against the needs that were imported into it, in the place of lists and a lock.
//!
//! A need is the records that made preflight pass where the bundle was made. So each must still answer under its names.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::jobs::upkeep::imported::{Imported, Need};
use crate::jobs::upkeep::part;
use crate::kinds;
use crate::kinds::common::check::finding::{Problem, Subject};
use crate::kinds::common::check::needs::Needs;
use crate::kinds::common::check::report::Report;
use crate::kinds::common::check::stored::{self, differs, not_stored};
use crate::kinds::common::entries::plan::Plan;
use crate::kinds::common::entries::want::Selection;
use crate::model::platform::Arch;
use crate::store::{Artifact, Kind, Namespace, Role, View};
use crate::util::error::{Error, Origin, Result};
use crate::util::wording::{join, some_of};

/// Checks all but the images, and returns those of each label, for the kinds' own checks.
pub fn check(view: &View, selection: &Selection, report: &mut Report) -> Result<Vec<Needs>> {
    let imported = Imported::read_some(&view.store)?;
    let known = BTreeSet::from_iter(imported.labels.values().flat_map(|need| need.claim.arches.clone()));
    if let Some(arch) = selection.arches.iter().find(|arch| !known.contains(arch)) {
        return Err(Error::failed(format!(
            "the imported needs are for {}, and not for {arch}",
            join(&known)
        ))
        .hint(format!("import a bundle that `stowage export --listed --arch {arch}` made")));
    }
    let by_label =
        imported.labels.values().map(|need| Ok((need, need.artifacts()?))).collect::<Result<Vec<_>>>()?;
    // A component or distro need not be in every label, but must be in one.
    let chosen =
        part::filter(&view.store, by_label.iter().flat_map(|(_, all)| all.clone()).collect(), selection)?;
    let chosen = HashSet::<_>::from_iter(chosen.iter().map(|record| (record.kind, &record.name)));
    let is_shown = |arch: &Arch| selection.arches.is_empty() || selection.arches.contains(arch);
    report.checked.against.push("imported needs");
    report.checked.architectures = known.into_iter().filter(is_shown).collect();
    let mut all = Vec::new();
    for (Need { claim, bundle, .. }, records) in &by_label {
        let origin = Origin::new(format!("<the need `{}` of {bundle}>", claim.label), 0);
        let mut plan =
            Plan { arches: claim.arches.iter().copied().filter(is_shown).collect(), ..Plan::default() };
        for record in records.iter().filter(|record| chosen.contains(&(record.kind, &record.name))) {
            let (noun, mut problem) = (kinds::of(record.kind).words().noun, None);
            if record.kind.role() == Role::Platforms {
                kinds::want_image_of(record, &origin, &mut plan);
            } else {
                problem = answers(view, record).err();
            }
            for &arch in plan.arches.iter().filter(|arch| record.suits(**arch)) {
                if matches!(record.kind.role(), Role::Platforms | Role::Payload) {
                    report.subjects.insert((noun, record.name.clone(), arch));
                }
                problem.iter().for_each(|problem| {
                    report.fail(&Subject::new(noun, &record.name, arch, &origin), problem.clone())
                });
            }
        }
        plan.merge_equal()?;
        all.push(Needs::of(plan));
        warn_of_rivals(view, &claim.label, records, report);
    }
    Ok(all)
}

/// What a client chooses among by version: a distro's packages, all wheels, or one chart's versions.
fn choice(record: &Artifact) -> Option<(Kind, &str)> {
    let among = match record.kind.namespace() {
        _ if record.superseded || record.kind.role() != Role::Payload => return None,
        Namespace::Distro => record.distro()?,
        Namespace::Flat => "",
        Namespace::Registry => record.name.rsplit_once(':')?.0,
        Namespace::Url => return None,
    };
    Some((record.kind, among))
}

/// Only lists say whether a client that takes another version gets what it needs.
fn warn_of_rivals(view: &View, label: &str, records: &[Artifact], report: &mut Report) {
    let choices = HashSet::<_>::from_iter(records.iter().filter_map(choice));
    let needed = HashSet::<_>::from_iter(records.iter().map(|record| (record.kind, &record.name)));
    let others = view.current().filter(|held| {
        choice(held).is_some_and(|choice| choices.contains(&choice))
            && !needed.contains(&(held.kind, &held.name))
    });
    let mut by_noun = BTreeMap::<_, Vec<_>>::new();
    others.for_each(|held| by_noun.entry(kinds::of(held.kind).words().noun).or_default().push(&held.name));
    for (kind, names) in by_noun {
        let message = format!(
            "clients may take what the need `{label}` does not name, and whether that works was not checked: {}; \
             `stowage gc --unlisted --imported` drops what no need names",
            some_of(&names, 5)
        );
        report.warn(
            &Subject { kind, name: "*".into(), arch: None, found_in: Vec::new() },
            "not-needed",
            message,
        );
    }
}

fn answers(view: &View, needed: &Artifact) -> Result<(), Problem> {
    let mut same = view.artifacts.iter().filter(|held| {
        (held.kind, &held.name, held.digest()) == (needed.kind, &needed.name, needed.digest())
    });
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
    stored::whole(&view.store, &held.root)
}
