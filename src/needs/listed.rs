//! Works out which stored artifacts the user's lists need, for `gc --unlisted` and `export --listed`.
//!
//! It goes by the lists, their lock files and the store alone. No registry or server is asked, so where only
//! one of those could tell whether an artifact is needed, it counts as needed. A *demand* is what the lists
//! ask of the store under one lock, and a *record* is the store's index entry for one artifact.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::demand::Demand;
use super::rule::{self, Rule};
use crate::check::finding::Finding;
use crate::discover::scan;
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
    /// One for each site, and for each of the locks that disagree.
    pub demands: Vec<Demand>,
    /// The architectures that the store is meant to have everything for.
    complete_for: BTreeSet<Arch>,
    /// The architectures that the store holds, and for which the lists do not resolve.
    unknown: BTreeSet<Arch>,
    /// With `--site`: what the store lacks for those sites. It need not be complete for the others.
    missed_by_chosen: Option<HashSet<(String, Option<Arch>)>>,
}

impl Listed {
    /// The demands are those of all sites, whichever `sites` are named.
    pub async fn read(
        view: &View,
        lists: &Lists,
        sites: &[String],
        scan: &scan::Options,
        locks: impl FnOnce(&Selection) -> Result<LockFiles>,
    ) -> Result<Self> {
        let mut shares = lists.shares(&Selection { sites: sites.to_vec(), ..Selection::default() }, scan)?;
        let chosen_shares = shares.len();
        if !sites.is_empty() {
            shares.extend(lists.other_shares(sites)?);
        }
        let mut arches = lists.covering(&shares)?.arches;
        let held = BTreeSet::from_iter(view.artifacts.iter().flat_map(|artifact| artifact.arches.clone()));
        let named_and_held = BTreeSet::from_iter(arches.iter().copied().filter(|arch| held.contains(arch)));
        // `download --arch` may have brought architectures that the lists do not name.
        let resolves =
            |arch: &Arch| lists.plan(&Selection { arches: vec![*arch], ..Selection::default() }).is_ok();
        let (others, unknown): (BTreeSet<Arch>, _) =
            held.into_iter().filter(|arch| !arches.contains(arch)).partition(resolves);
        arches.extend(&others);
        for share in &mut shares {
            share.arches = lists.arches_of(&share.arches)?;
            share.arches.extend(&others);
        }
        // An architecture that the lists name may never have been downloaded, and one that `--arch` brought
        // may have been fetched only in part. If the store has none that the lists name, all count.
        let complete_for =
            if named_and_held.is_empty() { arches.iter().copied().collect() } else { named_and_held };
        let selection = Selection { arches, ..Selection::default() };
        let locks = locks(&selection)?;
        let mut demands = gather(lists, &shares[..chosen_shares], scan, &locks, view).await?;
        let missed_by_chosen = (!sites.is_empty()).then(|| missed_by(&demands, view));
        demands.extend(gather(lists, &shares[chosen_shares..], scan, &locks, view).await?);
        if demands.iter().all(|demand| demand.needs.plan.is_empty() && demand.needs.unexpanded.is_empty()) {
            if demands.iter().any(|demand| !demand.needs.deployed_known) {
                let message = "what `manifests:` uses cannot be told, and the lists ask for nothing else";
                return Err(Error::invalid(message).hint("run `stowage preflight`, which says why"));
            }
            return Err(Error::invalid("the lists ask for nothing, so everything would go")
                .hint("check -r; to empty a store, use `stowage remove '*'`"));
        }
        Ok(Self { demands, complete_for, unknown, missed_by_chosen })
    }

    /// Whether the lists cannot speak for a record, since it is only for architectures that they do not know.
    pub fn is_beyond(&self, held: &Artifact) -> bool {
        !held.arches.is_empty() && held.arches.is_subset(&self.unknown)
    }

    /// Whether something that preflight finds missing is a reason to keep `going`, the records that `gc`
    /// would drop. It always is for a site and an architecture that the store is meant to be complete for.
    /// Otherwise it counts only if another version of the missing thing is about to go. For a missing package,
    /// any package counts.
    pub fn counts(&self, finding: &Finding, going: &[&Artifact]) -> bool {
        let Some(arch) = finding.arch else { return true };
        let key = (finding.name.clone(), finding.arch);
        let is_for_chosen = self.missed_by_chosen.as_ref().is_none_or(|missed| missed.contains(&key));
        if is_for_chosen && self.complete_for.contains(&arch) {
            return true;
        }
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
    scan: &scan::Options,
    locks: &LockFiles,
    reporter: &dyn Reporter,
) -> Result<Vec<Artifact>> {
    let view = View::read(store.clone())?;
    let shares = lists.shares(selection, scan)?;
    let demands = gather(lists, &shares, scan, locks, &view).await?;
    let rule = Rule::new(&demands, &view);
    let mut is_needed = vec![false; view.artifacts.len()];
    rule.keep_needed(&mut is_needed, reporter)?;
    let is_exact = |demand: &Demand| demand.needs.deployed_known && demand.needs.unexpanded.is_empty();
    if !selection.sites.is_empty() && demands.iter().all(is_exact) {
        let others = gather(lists, &lists.other_shares(&selection.sites)?, scan, locks, &view).await?;
        leave_out_images_of(&others, &rule, &view, &mut is_needed);
    }
    let needed = Vec::from_iter(rule::chosen(&view, &is_needed, true).cloned());
    let mut cut = lists.covering(&shares)?;
    // A waiver may excuse an architecture that nothing is held for.
    cut.arches.retain(|arch| needed.iter().any(|held| held.arches.contains(arch)));
    if lists.has_sites() {
        // A site may name a component or a distro that has nothing for it.
        cut.components.retain(|name| needed.iter().any(|held| held.components.contains(name)));
        cut.distros.retain(|name| needed.iter().any(|held| held.distro() == Some(name.as_str())));
    }
    // The databases of advisories go to every site, although none names their component.
    let advisories = crate::plan::advisories::COMPONENT;
    if !cut.components.is_empty() && needed.iter().any(|held| held.components.contains(advisories)) {
        cut.components.push(advisories.to_owned());
    }
    let part = part::choose(store, needed, &[], &cut)?;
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

/// Every image that the lock pins counts as needed by manifests, as a precaution. This takes out again those
/// that are pinned for the `others`, which are the demands of other sites, and that `own` does not rely on.
fn leave_out_images_of(others: &[Demand], own: &Rule<'_>, view: &View, is_needed: &mut [bool]) {
    let mut relied_on = HashSet::<usize>::new();
    for report in own.answers() {
        relied_on.extend(report.used.iter().chain(&report.taken));
    }
    for &position in Rule::new(others, view).answers().iter().flat_map(|report| &report.used) {
        let has_platforms = !view.artifacts[position].slots.is_empty();
        if has_platforms && !relied_on.contains(&position) {
            is_needed[position] = false;
        }
    }
}

/// The name and architecture of all that the store lacks for these demands.
fn missed_by(demands: &[Demand], view: &View) -> HashSet<(String, Option<Arch>)> {
    let rule = Rule::new(demands, view);
    let findings = rule.answers().iter().flat_map(|report| &report.missing);
    findings.map(|finding| (finding.name.clone(), finding.arch)).collect()
}

/// What each share of the lists needs under each of the locks.
async fn gather(
    lists: &Lists,
    shares: &[Selection],
    scan: &scan::Options,
    locks: &LockFiles,
    view: &View,
) -> Result<Vec<Demand>> {
    if shares.is_empty() {
        return Ok(Vec::new());
    }
    let locks = locks.load()?;
    let mut demands = Vec::new();
    for lock in locks.alternatives().into_iter().map(|(_, lock)| lock).chain([locks.merged]) {
        for share in shares {
            let needs = gather_stored(lists, share, &Default::default(), view, lock.clone(), scan).await?;
            demands.push(Demand::of_lists(needs));
        }
    }
    Ok(demands)
}
