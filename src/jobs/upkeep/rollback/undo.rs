//! Undoes some labels' last imports by their ways back, and leaves every other label's need met.
//!
//! Each name goes back by itself. One that another label needs as it is goes back only for the architectures
//! that the other does not need, or else stays. The other label's way back then takes the name over, so that
//! it goes back once both labels have.

use std::collections::{BTreeMap, BTreeSet};

use super::way_back::{Name, Step, WayBack, are_same, by_name, current, under};
use super::{CHANGED_LATER, in_use, left_as_it_is, require_blobs};
use crate::check::report::Report;
use crate::needs::demand::Demand;
use crate::needs::imported::{Imported, Need};
use crate::needs::part;
use crate::needs::rule::Rule;
use crate::plan::want::Selection;
use crate::store::lineage::Lineages;
use crate::store::{Artifact, Committed, Index, Store, View};
use crate::util::error::{Error, Result};
use crate::util::wording::some_of;

/// Undoes the last imports of `labels` in the commit `next`. Returns the warnings.
pub fn labels(
    labels: &BTreeSet<String>,
    ways_back: &mut BTreeMap<String, WayBack>,
    was: &Committed,
    next: &mut Committed,
    store: &Store,
) -> Result<Vec<String>> {
    let mut needs = Imported::read(was, store)?;
    let mut undone = Vec::new();
    for label in labels {
        let need = needs.labels.remove(label);
        undone.extend(ways_back.remove(label).map(|way_back| (way_back, need)));
    }
    let others = BTreeSet::from_iter(needs.labels.keys().cloned());
    for (label, earlier) in undone.iter().flat_map(|(way_back, _)| &way_back.needs) {
        needs.labels.entry(label.clone()).or_insert(earlier.to_need()?);
    }

    let mut undoing = Undoing::new(&was.index, &needs, ways_back, store)?;
    for (way_back, need) in &undone {
        for (name, step) in &way_back.names {
            undoing.undo(name, step, need.as_ref())?;
        }
    }
    let Undoing { held, later, shared, mut leftovers, .. } = undoing;
    next.index.artifacts = held.into_values().flatten().collect();
    let running = in_use::keep(was, &mut next.index, store)?;

    let view = View::new(store.clone(), next.index.artifacts.clone());
    let mut warnings = Vec::from_iter(left_as_it_is(CHANGED_LATER, later));
    for (label, names) in shared {
        warnings.extend(left_as_it_is(&format!("needed by `{label}`"), names));
    }
    warnings.extend(running.warning);
    let view_before = View::new(store.clone(), was.index.artifacts.clone());
    for (label, need) in &needs.labels {
        let demand = Demand::of_bundle(label, need, need.artifacts()?, need.claim.arches.clone())?;
        if others.contains(label) {
            refuse_to_break(label, &demand, &view_before, &view)?;
        } else {
            warnings.extend(warning_if_unmet(label, &demand, &view));
        }
    }
    leftovers.extend(running.records);
    needs.remember(&leftovers, &Imported::read(was, store)?)?;
    needs.write(next, store)?;
    Ok(warnings)
}

/// The last guard: fails if `preflight --imported` would find anything new for a label that is not undone.
fn refuse_to_break(label: &str, demand: &Demand, before: &View, after: &View) -> Result<()> {
    let Some(lost) = Rule::new([demand], before).lost_in(after) else { return Ok(()) };
    Err(Error::failed(format!(
        "nothing was rolled back, because the need `{label}` would lose {}",
        lost.name
    ))
    .hint(format!("roll `{label}` back first, or import the earlier bundle with --allow-older")))
}

fn warning_if_unmet(label: &str, demand: &Demand, view: &View) -> Option<String> {
    let mut report = Report::default();
    demand.answer(view, &mut report);
    let names = Vec::from_iter(BTreeSet::from_iter(report.missing.iter().map(|finding| &finding.name)));
    (!names.is_empty()).then(|| {
        format!(
            "the need `{label}` is back, but is not met for {}; see `stowage preflight --imported`",
            some_of(&names, 20)
        )
    })
}

/// Whether some of a name's records give clients what a need's record says.
fn meets(records: &[Artifact], needed: &Artifact) -> bool {
    records.iter().any(|held| {
        let has_each_build = !needed.slots.is_empty()
            && !part::keeps_digest(needed)
            && needed.slots.iter().all(|slot| held.slots.iter().any(|own| own.manifest == slot.manifest));
        let has_names = !held.superseded && needed.other_names().is_subset(&held.other_names());
        (held.digest() == needed.digest() || has_each_build) && (needed.superseded || has_names)
    })
}

/// A rollback under way.
struct Undoing<'a> {
    store: &'a Store,
    /// The store's records so far.
    held: BTreeMap<Name, Vec<Artifact>>,
    /// The records of the needs that hold after the rollback, each with its label.
    needed: BTreeMap<Name, Vec<(String, Artifact)>>,
    /// The ways back of the labels that are not undone.
    ways_back: &'a mut BTreeMap<String, WayBack>,
    /// The names that stay because they were changed after the import.
    later: Vec<String>,
    /// The names that stay because a label needs them, by that label.
    shared: BTreeMap<String, Vec<String>>,
    /// What the import brought and the rollback leaves. `gc` may drop it once no need names it.
    leftovers: Vec<Artifact>,
}

impl<'a> Undoing<'a> {
    fn new(
        index: &Index,
        needs: &Imported,
        ways_back: &'a mut BTreeMap<String, WayBack>,
        store: &'a Store,
    ) -> Result<Self> {
        let mut needed = BTreeMap::<Name, Vec<_>>::new();
        for (label, need) in &needs.labels {
            for record in need.artifacts()? {
                needed.entry((record.kind, record.name.clone())).or_default().push((label.clone(), record));
            }
        }
        Ok(Self {
            store,
            held: by_name(&index.artifacts),
            needed,
            ways_back,
            later: Vec::new(),
            shared: BTreeMap::new(),
            leftovers: Vec::new(),
        })
    }

    /// The labels whose needs are met for this name, and would not be if it had only `records`.
    fn objectors(&self, name: &Name, records: &[Artifact]) -> BTreeSet<String> {
        let held = under(&self.held, name);
        let needed = self.needed.get(name).into_iter().flatten();
        let lost = needed.filter(|(_, needed)| meets(held, needed) && !meets(records, needed));
        lost.map(|(label, _)| label.clone()).collect()
    }

    /// Takes one name back as far as it may go. `need` is the one that is being undone.
    fn undo(&mut self, name: &Name, step: &Step, need: Option<&Need>) -> Result<()> {
        let held = under(&self.held, name).to_vec();
        let is_known = |record: &&Artifact| step.before.contains(record) || step.after.contains(record);
        let unknown = Vec::from_iter(held.iter().filter(|record| !is_known(record)));
        // An earlier build that a client pushed stays beside whatever the name answers with.
        let is_changed = unknown.iter().any(|record| !(record.pushed && record.superseded));
        let restored = Vec::from_iter(step.before.iter().chain(unknown).cloned());
        let objectors = self.objectors(name, &restored);
        if !is_changed && objectors.is_empty() {
            for record in step.before.iter().filter(|record| !held.contains(record)) {
                require_blobs(record, self.store)?;
            }
            self.held.insert(name.clone(), restored);
            return Ok(());
        }
        if !step.is_change() {
            return Ok(());
        }
        self.leftovers.extend(current(&step.after).filter(|brought| !brought.pushed).cloned());
        if let Some(records) = self.with_earlier_builds(name, step, need)? {
            self.held.insert(name.clone(), records);
            return Ok(());
        }
        self.hand_over(name, step);
        if objectors.is_empty() {
            self.later.push(name.1.clone());
        }
        for label in objectors {
            self.shared.entry(label).or_default().push(name.1.clone());
        }
        Ok(())
    }

    /// The records of an image that another need has too, with its earlier builds on the architectures of `need`.
    /// `None` if those builds are no longer the import's, or another need is for them.
    fn with_earlier_builds(
        &self,
        name: &Name,
        step: &Step,
        need: Option<&Need>,
    ) -> Result<Option<Vec<Artifact>>> {
        let held = under(&self.held, name);
        let (Some(need), Some(earlier), Some(brought), Some(now)) =
            (need, current(&step.before), current(&step.after), current(held))
        else {
            return Ok(None);
        };
        let build = |record: &Artifact, arch| record.slot_for(arch).map(|slot| slot.manifest.digest);
        let mut arches = need.claim.arches.clone();
        arches.retain(|&arch| {
            earlier.arches.contains(&arch)
                && build(earlier, arch).is_some_and(|digest| Some(digest) != build(brought, arch))
                && build(now, arch) == build(brought, arch)
        });
        if arches.is_empty() || now.was_pushed() || earlier.pushed || !self.needed.contains_key(name) {
            return Ok(None);
        }
        require_blobs(earlier, self.store)?;
        let selection = Selection { arches, ..Selection::default() };
        let earlier = part::choose(self.store, vec![earlier.clone()], &[], &selection)?;
        // The lineages go back too, or the undone bundle would count as an older one when it comes again.
        let mut lineages = Lineages::affected_by(held, held);
        lineages.by_subject.extend(Lineages::affected_by(&earlier, &earlier).by_subject);
        let mut index = Index { artifacts: held.to_vec(), foreign: Vec::new() };
        self.store.merge(&mut index, earlier)?;
        lineages.write_into(&mut index.artifacts);
        Ok(self.objectors(name, &index.artifacts).is_empty().then_some(index.artifacts))
    }

    /// Lets the labels that need a name take it back in their own rollbacks.
    fn hand_over(&mut self, name: &Name, step: &Step) {
        for (label, _) in self.needed.get(name).into_iter().flatten() {
            let Some(way_back) = self.ways_back.get_mut(label) else { continue };
            let earlier_needs = way_back.needs.values().flat_map(|need| &need.records);
            let wants_what_was_brought = earlier_needs
                .filter(|needed| needed.kind == name.0 && needed.name == name.1)
                .any(|needed| meets(&step.after, needed) && !meets(&step.before, needed));
            if wants_what_was_brought {
                continue;
            }
            let own = way_back.names.entry(name.clone()).or_insert_with(|| step.clone());
            if are_same(&own.before, &step.after) {
                own.before.clone_from(&step.before);
            } else if are_same(&own.after, &step.before) {
                own.after.clone_from(&step.after);
            }
        }
    }
}
