//! A label's *way back*: its need before its last import, and what that import did to the need's names.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use crate::model::digest::Digest;
use crate::needs::claim::Claim;
use crate::needs::imported::{Imported, Need};
use crate::store::{Artifact, Index, Kind};
use crate::util::error::Result;

/// Stands for a label in the way back from what the last import brought outside of any need.
pub const NO_LABEL: &str = "";

/// What all builds of one artifact have in common.
pub type Name = (Kind, String);

pub fn name_of(record: &Artifact) -> Name {
    (record.kind, record.name.clone())
}

pub fn by_name(records: &[Artifact]) -> BTreeMap<Name, Vec<Artifact>> {
    let mut all = BTreeMap::<Name, Vec<Artifact>>::new();
    for record in records {
        all.entry(name_of(record)).or_default().push(record.clone());
    }
    all
}

/// The records of one name, which may be none.
pub fn under<'a>(all: &'a BTreeMap<Name, Vec<Artifact>>, name: &Name) -> &'a [Artifact] {
    all.get(name).map(Vec::as_slice).unwrap_or_default()
}

pub fn current(records: &[Artifact]) -> Option<&Artifact> {
    records.iter().find(|record| !record.superseded)
}

pub fn are_same(one: &[Artifact], other: &[Artifact]) -> bool {
    let identities =
        |records: &[Artifact]| HashSet::<Digest>::from_iter(records.iter().map(Artifact::identity));
    identities(one) == identities(other)
}

/// A need that an import has replaced. `R` holds records: in full, or by their places in the note's table.
#[derive(Serialize, Deserialize)]
pub struct EarlierNeed<R = Vec<Artifact>> {
    pub claim: Claim,
    pub bundle: String,
    pub records: R,
}

impl EarlierNeed {
    pub fn of(need: &Need) -> Result<Self> {
        Ok(Self { claim: need.claim.clone(), bundle: need.bundle.clone(), records: need.artifacts()? })
    }

    pub fn to_need(&self) -> Result<Need> {
        Need::new(self.claim.clone(), self.bundle.clone(), self.records.clone())
    }
}

/// What undoes one label's last import.
#[derive(Default)]
pub struct WayBack {
    /// The needs that the import replaced, by their labels. That is the label's own, unless it was new.
    pub needs: BTreeMap<String, EarlierNeed>,
    /// Each name that the import changed for this label, or that a replaced need has.
    pub names: BTreeMap<Name, Step>,
}

/// The records of one name, before an import and after it.
#[derive(Clone, Default)]
pub struct Step {
    pub before: Vec<Artifact>,
    pub after: Vec<Artifact>,
}

impl Step {
    pub fn is_change(&self) -> bool {
        !are_same(&self.before, &self.after)
    }

    /// Whether the name got no content to answer with. Then it has only given way to another record, as when
    /// it loses an alias.
    fn only_gave_way(&self) -> bool {
        let root = |records: &[Artifact]| current(records).map(|record| record.root.digest);
        root(&self.before).is_some()
            && root(&self.after).is_none_or(|after| Some(after) == root(&self.before))
    }
}

/// What an import did to each name. A push that it left alone is no part of that, since its client may delete it.
fn steps(before: &Index, after: &Index) -> BTreeMap<Name, Step> {
    let pushes = |index: &Index| {
        HashSet::<Digest>::from_iter(
            index.artifacts.iter().filter(|held| held.pushed).map(Artifact::identity),
        )
    };
    let untouched = &pushes(before) & &pushes(after);
    let counts = |record: &&Artifact| !record.pushed || !untouched.contains(&record.identity());
    let mut steps = BTreeMap::<Name, Step>::new();
    for record in before.artifacts.iter().filter(counts) {
        steps.entry(name_of(record)).or_default().before.push(record.clone());
    }
    for record in after.artifacts.iter().filter(counts) {
        steps.entry(name_of(record)).or_default().after.push(record.clone());
    }
    steps
}

/// The needs that `new` has replaced as the need of `label`: its own, and other editions whose labels are gone.
fn replaced_needs(
    label: &str,
    new: &Need,
    (earlier, now): (&Imported, &Imported),
) -> Result<BTreeMap<String, EarlierNeed>> {
    let mut replaced = BTreeMap::new();
    for (old_label, old) in &earlier.labels {
        let is_merged = !now.labels.contains_key(old_label) && old.claim.label == new.claim.label;
        if old_label == label || is_merged {
            replaced.insert(old_label.clone(), EarlierNeed::of(old)?);
        }
    }
    Ok(replaced)
}

/// The ways back from one import, by label. `needs` are those before and after it, if it changed them.
pub fn of_import(
    before: &Index,
    after: &Index,
    needs: Option<(&Imported, &Imported)>,
) -> Result<BTreeMap<String, WayBack>> {
    let steps = steps(before, after);
    let changed =
        BTreeSet::from_iter(steps.iter().filter(|(_, step)| step.is_change()).map(|(name, _)| name));
    let step_of = |name: &Name| Some((name.clone(), steps.get(name)?.clone()));
    let mut ways_back = BTreeMap::new();
    let mut unclaimed = changed.clone();
    if let Some((earlier, now)) = needs {
        for (label, new) in &now.labels {
            if earlier.labels.get(label).is_some_and(|old| old.claim == new.claim) {
                continue;
            }
            let needs = replaced_needs(label, new, (earlier, now))?;
            let mut names = BTreeSet::from_iter(new.artifacts()?.iter().map(name_of));
            unclaimed.retain(|name| !names.contains(*name));
            names.retain(|name| changed.contains(name));
            // The earlier need's other names come back if they are removed later. What another source of this
            // import did to them is not this label's doing.
            let earlier_names = needs.values().flat_map(|need| &need.records).map(name_of);
            names.extend(earlier_names.filter(|name| !changed.contains(name)));
            let names = names.iter().filter_map(step_of).collect();
            ways_back.insert(label.clone(), WayBack { needs, names });
        }
    }
    let (side_effects, others): (Vec<&Name>, Vec<&Name>) =
        unclaimed.into_iter().partition(|name| !ways_back.is_empty() && steps[*name].only_gave_way());
    for way_back in ways_back.values_mut() {
        way_back.names.extend(side_effects.iter().copied().filter_map(step_of));
    }
    if !others.is_empty() {
        let names = others.into_iter().filter_map(step_of).collect();
        ways_back.insert(NO_LABEL.into(), WayBack { needs: BTreeMap::new(), names });
    }
    Ok(ways_back)
}
