//! `preflight --imported`: checks a store behind the air gap, where there are no lists and no lock file to
//! say what it should hold.
//!
//! The bundles say it instead. `export --listed` puts a *need* into a bundle: the records (the store's index
//! entries) of all the artifacts that the lists required. The importing store keeps the latest need under
//! each *label*, which is a name such as a team's. The check passes if the store still serves each of those
//! artifacts under its names, with the same content.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::check::finding::{Reason, Subject};
use crate::check::needs::Needs;
use crate::check::report::Report;
use crate::kinds;
use crate::model::platform::Arch;
use crate::needs::demand::Demand;
use crate::needs::imported::Imported;
use crate::needs::part;
use crate::plan::want::Selection;
use crate::store::{Artifact, Kind, Store, View};
use crate::util::error::{Error, Result};
use crate::util::wording::{join, some_of};

/// Reads a store's artifacts and its needs, both from the same state of its index. Fails if it has no need or
/// may have lost one, since a check would then pass without meaning anything.
pub fn read(store: &Store) -> Result<(View, Imported)> {
    let committed = store.committed()?;
    if let Some(loss) = &committed.state.loss {
        return Err(Error::failed(format!("{store} may have lost some of its needs: {loss}"))
            .hint("import each label's latest bundle again, and then run `stowage gc --accept-loss`"));
    }
    let imported = Imported::read(&committed, store)?;
    imported.require_some(store)?;
    Ok((View::new(store.clone(), committed.index.artifacts), imported))
}

/// Checks the needed records that the store must have exactly as they are, and adds the failures to `report`.
///
/// Images are not among those, since the store may hold one with more platforms than the bundle had. They are
/// turned into list entries and returned, one [`Needs`] for each label, for the caller to check as it checks
/// lists.
pub fn check(
    view: &View,
    imported: &Imported,
    selection: &Selection,
    report: &mut Report,
) -> Result<Vec<Needs>> {
    let known = BTreeSet::from_iter(imported.labels.values().flat_map(|need| need.claim.arches.clone()));
    if let Some(arch) = selection.arches.iter().find(|arch| !known.contains(arch)) {
        return Err(Error::failed(format!(
            "the imported needs are for {}, and not for {arch}",
            join(&known)
        ))
        .hint(format!("import a bundle that `stowage export --listed --arch {arch}` made")));
    }
    let by_label = imported
        .labels
        .iter()
        .map(|labelled| Ok((labelled, labelled.1.artifacts()?)))
        .collect::<Result<Vec<_>>>()?;
    // A component or distro need not be in every label, but must be in one.
    let chosen =
        part::filter(&view.store, by_label.iter().flat_map(|(_, all)| all.clone()).collect(), selection)?;
    let chosen = HashSet::<_>::from_iter(chosen.iter().map(|record| (record.kind, &record.name)));
    let is_shown = |arch: &Arch| selection.arches.is_empty() || selection.arches.contains(arch);
    report.checked.against.push("imported needs");
    report.checked.architectures = known.into_iter().filter(is_shown).collect();
    let mut all = Vec::new();
    for ((label, need), records) in &by_label {
        let arches = Vec::from_iter(need.claim.arches.iter().copied().filter(is_shown));
        let shown = records.iter().filter(|record| chosen.contains(&(record.kind, &record.name)));
        let shown = Vec::from_iter(shown.cloned());
        let named = HashSet::from_iter(records.iter().map(|record| (record.kind, record.name.as_str())));
        for &arch in &arches {
            let rivals = kinds::ALL.into_iter().flat_map(|kind| kind.rivals(view, &shown, arch));
            for [rival, displaced] in rivals.filter(|[rival, _]| !is_among(rival, &named)) {
                fail_rival(rival, displaced, label, arch, report);
            }
        }
        let demand = Demand::of_bundle(label, need, shown, arches.into_iter().collect())?;
        demand.answer_records(view, report);
        all.push(demand.needs);
        warn_of_others(view, label, records, report);
    }
    Ok(all)
}

fn is_among(record: &Artifact, names: &HashSet<(Kind, &str)>) -> bool {
    names.contains(&(record.kind, record.name.as_str()))
}

/// Fails a record that clients may take in place of a needed one. Only the lists could tell whether that works.
fn fail_rival(rival: &Artifact, displaced: &Artifact, label: &str, arch: Arch, report: &mut Report) {
    let kind = kinds::of(rival.kind).words().noun;
    let subject = Subject { kind, name: rival.name.clone(), arch: Some(arch), found_in: Vec::new() };
    let message = format!("nodes may take it in place of {}, which the need `{label}` names", displaced.name);
    let hint = "drop it with `stowage gc --unlisted --imported --all`; if another need names it, export both \
                lists under one label, or check with them (-r) and pass its name to --ignore";
    report.fail(&subject, Reason::NewerInStore.because(message).hint(hint));
}

/// Identifies the set of artifacts among which a client chooses by version, if this record is in one. `None`
/// for what clients ask for by its exact name.
fn choice(record: &Artifact) -> Option<(Kind, &str)> {
    let group = kinds::of(record.kind).version_group(record).filter(|_| !record.superseded)?;
    Some((record.kind, group))
}

/// Warns of all else that is offered beside the needed records. A client gets it only by asking for another
/// name or version, or for a range of versions.
fn warn_of_others(view: &View, label: &str, records: &[Artifact], report: &mut Report) {
    let choices = HashSet::<_>::from_iter(records.iter().filter_map(choice));
    let needed = HashSet::<_>::from_iter(records.iter().map(|record| (record.kind, &record.name)));
    let others = view.current().filter(|held| {
        choice(held).is_some_and(|choice| choices.contains(&choice))
            && !needed.contains(&(held.kind, &held.name))
    });
    let mut by_noun = BTreeMap::<_, Vec<_>>::new();
    for held in others {
        by_noun.entry(kinds::of(held.kind).words().noun).or_default().push(&held.name);
    }
    for (kind, names) in by_noun {
        let message = format!(
            "clients may take what the need `{label}` does not name, and whether that works was not checked: {}; \
             `stowage gc --unlisted --imported --all` drops what no need names",
            some_of(&names, 5)
        );
        report.warn(
            &Subject { kind, name: "*".into(), arch: None, found_in: Vec::new() },
            "not-needed",
            message,
        );
    }
}
