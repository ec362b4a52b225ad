//! Works out which stored artifacts the user's lists need, for `gc --unlisted` and `export --listed`.
//!
//! It goes by the lists, their lock files and the store alone. No registry or server is asked, so where only
//! one of those could tell whether an artifact is needed, it counts as needed. A *demand* is what the lists
//! ask of the store under one lock, and a *record* is the store's index entry for one artifact.

use std::collections::{BTreeSet, HashMap};

use super::demand::Demand;
use super::rule::{self, Rule};
use crate::check::finding::Finding;
use crate::kinds;
use crate::lock::files::LockFiles;
use crate::model::platform::Arch;
use crate::needs::manifests::gather::gather_stored;
use crate::needs::part;
use crate::plan::list::Lists;
use crate::plan::want::Selection;
use crate::store::{Artifact, Kind, Store, View};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

/// The demands of whole lists, for every architecture that they name or that a store holds.
pub struct Listed {
    /// One for each of the locks that disagree.
    pub demands: Vec<Demand>,
    /// The architectures that the store is meant to have everything for.
    complete_for: BTreeSet<Arch>,
    /// The architectures that the store holds, and for which the lists do not resolve.
    unknown: BTreeSet<Arch>,
}

impl Listed {
    pub async fn read(
        view: &View,
        lists: &Lists,
        locks: impl FnOnce(&Selection) -> Result<LockFiles>,
    ) -> Result<Self> {
        let mut arches = lists.architectures()?;
        let held = BTreeSet::from_iter(view.artifacts.iter().flat_map(|artifact| artifact.arches.clone()));
        let named_and_held = BTreeSet::from_iter(arches.iter().copied().filter(|arch| held.contains(arch)));
        // `download --arch` may have brought architectures that the lists do not name.
        let resolves =
            |arch: &Arch| lists.plan(&Selection { arches: vec![*arch], ..Selection::default() }).is_ok();
        let (others, unknown): (BTreeSet<Arch>, _) =
            held.into_iter().filter(|arch| !arches.contains(arch)).partition(resolves);
        arches.extend(others);
        // An architecture that the lists name may never have been downloaded, and one that `--arch` brought
        // may have been fetched only in part. If the store has none that the lists name, all count.
        let complete_for =
            if named_and_held.is_empty() { arches.iter().copied().collect() } else { named_and_held };
        let selection = Selection { arches, ..Selection::default() };
        let demands = gather(lists, &selection, &locks(&selection)?, view).await?;
        if demands.iter().all(|demand| demand.needs.plan.is_empty() && demand.needs.unexpanded.is_empty()) {
            if demands.iter().any(|demand| !demand.needs.deployed_known) {
                let message = "what `manifests:` uses cannot be told, and the lists ask for nothing else";
                return Err(Error::invalid(message).hint("run `stowage preflight`, which says why"));
            }
            return Err(Error::invalid("the lists ask for nothing, so everything would go")
                .hint("check -r; to empty a store, use `stowage remove '*'`"));
        }
        Ok(Self { demands, complete_for, unknown })
    }

    /// Whether the lists cannot speak for a record, since it is only for architectures that they do not know.
    pub fn is_beyond(&self, held: &Artifact) -> bool {
        !held.arches.is_empty() && held.arches.is_subset(&self.unknown)
    }

    /// Whether something that preflight finds missing is a reason to keep `going`, the records that `gc`
    /// would drop. It always is on an architecture that the store is meant to be complete for. On any other,
    /// it counts only if another version of the missing thing is about to go. For a missing package, any
    /// package counts.
    pub fn counts(&self, finding: &Finding, going: &[&Artifact]) -> bool {
        let Some(arch) = finding.arch.filter(|arch| !self.complete_for.contains(arch)) else { return true };
        let is_other_version = |held: &&Artifact| {
            held.arches.contains(&arch)
                && kinds::of(held.kind).words().noun == finding.kind
                && (held.kind.family(&finding.name) == held.family().1 || held.distro().is_some())
        };
        going.iter().any(is_other_version)
    }

    /// The records that have what a lock pins, whether or not a list still names it.
    pub fn pinned<'v>(&self, view: &'v View) -> Vec<&'v Artifact> {
        let mut by_name = HashMap::<(Kind, &str), Vec<&Artifact>>::new();
        for held in &view.artifacts {
            by_name.entry((held.kind, &held.name)).or_default().push(held);
        }
        let mut pinned = Vec::new();
        for demand in &self.demands {
            for pin in kinds::ALL.into_iter().flat_map(|kind| kind.pinned(&demand.needs.lock)) {
                let namesakes = by_name.get(&(pin.kind, pin.name.as_str())).into_iter().flatten().copied();
                pinned.extend(namesakes.clone().filter(|held| kinds::has_pinned_payload(held, &pin)));
                for (arch, digest) in &pin.by_arch {
                    let has_build = |held: &&Artifact| {
                        let slot = held.slot_for(*arch).map(|slot| [slot.origin, slot.manifest.digest]);
                        held.digest() == *digest || slot.is_some_and(|digests| digests.contains(digest))
                    };
                    // Several records may have this build, as when a platform was added later. One is enough:
                    // the current one, or else the one with the most platforms.
                    let states = namesakes.clone().filter(has_build);
                    pinned.extend(states.max_by_key(|held| (!held.superseded, held.slots.len())));
                }
            }
        }
        pinned
    }
}

/// All that a part of the lists needs of a store, with images cut down to its architectures.
pub async fn needed_part(
    store: &Store,
    lists: &Lists,
    selection: &Selection,
    locks: &LockFiles,
    reporter: &dyn Reporter,
) -> Result<Vec<Artifact>> {
    let view = View::read(store.clone())?;
    let demands = gather(lists, selection, locks, &view).await?;
    let rule = Rule::new(&demands, &view);
    let mut is_needed = vec![false; view.artifacts.len()];
    rule.keep_needed(&mut is_needed, reporter)?;
    let needed = Vec::from_iter(rule::chosen(&view, &is_needed, true).cloned());
    let mut arches =
        if selection.arches.is_empty() { lists.architectures()? } else { selection.arches.clone() };
    // A waiver may excuse an architecture that nothing is held for.
    arches.retain(|arch| needed.iter().any(|held| held.arches.contains(arch)));
    let part = part::choose(store, needed, &[], &Selection { arches, ..selection.clone() })?;
    let part = View::new(store.clone(), part);
    // The part was cut by the components that the records name, which may be out of date. So check that it
    // still has all that the lists need.
    match rule.lost_in(&part) {
        Some(finding) => {
            Err(Error::failed(format!("the store does not know that {finding} belongs to what was chosen"))
                .hint("run `stowage download` with these lists, and export again"))
        }
        None => Ok(part.artifacts),
    }
}

/// What is needed under each of the locks.
async fn gather(lists: &Lists, selection: &Selection, locks: &LockFiles, view: &View) -> Result<Vec<Demand>> {
    let locks = locks.load()?;
    let mut demands = Vec::new();
    for lock in locks.alternatives().into_iter().map(|(_, lock)| lock).chain([locks.merged]) {
        let needs = gather_stored(lists, selection, &Default::default(), view, lock).await?;
        demands.push(Demand::of_lists(needs));
    }
    Ok(demands)
}
