//! Keeps what clusters run from being taken away by a rollback.

use std::collections::BTreeMap;

use super::way_back::{Name, by_name, current, name_of, under};
use crate::needs::clusters::Clusters;
use crate::store::{Artifact, Committed, Index, Store, View, reach};
use crate::util::error::Result;
use crate::util::wording::some_of;

/// What stays only for the clusters.
#[derive(Default)]
pub struct Running {
    pub records: Vec<Artifact>,
    pub warning: Option<String>,
}

/// Puts back into `index` what the store had in `was` and a cluster uses, with its referrers. A tag that the
/// rollback moves back stays so, and the build that runs then answers by its digest.
pub fn keep(was: &Committed, index: &mut Index, store: &Store) -> Result<Running> {
    let view = View::new(store.clone(), was.index.artifacts.clone());
    let clusters = Clusters::read(was, store)?;
    let used = Vec::from_iter(clusters.kept(&view).into_iter().map(|kept| kept.record.clone()));
    if used.is_empty() {
        return Ok(Running::default());
    }
    let mut held = by_name(&index.artifacts);
    let mut records = Vec::from_iter(used.into_iter().filter(|record| put_back(record, &mut held)));
    let (referrers, _) = reach::referrers_of(store, &records, was.index.current().cloned().collect());
    let names = Vec::from_iter(records.iter().map(|record| record.name.clone()));
    records.extend(referrers.into_iter().filter(|referrer| put_back(referrer, &mut held)));
    index.artifacts = held.into_values().flatten().collect();
    let warning = (!names.is_empty())
        .then(|| format!("a cluster uses what the import brought, so that stays: {}", some_of(&names, 20)));
    Ok(Running { records, warning })
}

/// Makes sure that clients still get a record. Returns whether that took a change.
fn put_back(record: &Artifact, held: &mut BTreeMap<Name, Vec<Artifact>>) -> bool {
    let name = name_of(record);
    let is_same_content = |other: &Artifact| other.root == record.root && other.digest() == record.digest();
    // The name must go on answering on each architecture, and under each of its other names.
    let answers_as_widely = |other: &Artifact| {
        record.arches.iter().all(|arch| other.suits(*arch)) && record.aliases.is_subset(&other.aliases)
    };
    let namesakes = under(held, &name);
    let keeps_name = !record.superseded && !current(namesakes).is_some_and(answers_as_widely);
    if !keeps_name && namesakes.iter().any(is_same_content) {
        return false;
    }
    let namesakes = held.entry(name).or_default();
    namesakes.retain(|other| !is_same_content(other));
    if keeps_name {
        for other in namesakes.iter_mut() {
            other.superseded = true;
        }
    }
    namesakes.push(Artifact { superseded: !keeps_name, ..record.clone() });
    true
}
