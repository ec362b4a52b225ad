//! Checks a store against the needs that were imported into it, where there are no lists and no lock.
//!
//! A need is the records that made preflight pass where the bundle was made. So each must still answer under its names.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::check::finding::Subject;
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

/// A store's artifacts and needs, as of one commit.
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

/// Checks the needs' records that must be in the store exactly as they are. Other records, such as images,
/// are turned into list entries, and those are returned for each label, for the kinds' own checks.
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
        let arches = need.claim.arches.iter().copied().filter(is_shown).collect();
        let shown = records.iter().filter(|record| chosen.contains(&(record.kind, &record.name)));
        let demand = Demand::of_bundle(label, need, shown.cloned().collect(), arches)?;
        demand.answer_records(view, report);
        all.push(demand.needs);
        warn_of_rivals(view, label, records, report);
    }
    Ok(all)
}

/// The set of records among which a client would choose this one by its version.
fn choice(record: &Artifact) -> Option<(Kind, &str)> {
    let group = kinds::of(record.kind).version_group(record).filter(|_| !record.superseded)?;
    Some((record.kind, group))
}

/// Warns of other versions that a client might take in place of the needed ones. Without lists, there
/// is no telling whether those would work.
fn warn_of_rivals(view: &View, label: &str, records: &[Artifact], report: &mut Report) {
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
