//! Finds the newer builds of the packages that the lock pins for one distro, listed or only needed.
//!
//! `upgrade` moves such a package by `--update DISTRO/OLD=NEW` with the files of both builds, so that every
//! architecture gets the very version that was judged here.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::stated::StatedVersion;
use super::trial::{self, ArchOffer, Candidate, PinnedBuild, PinnedPackage};
use super::{NOUN, order};
use crate::kinds::package::Target;
use crate::kinds::package::entry::{Package, PackageSpec};
use crate::kinds::package::fetch;
use crate::kinds::package::pin::{DistroPins, key};
use crate::kinds::package::solver::closure::{Id, chain};
use crate::kinds::package::solver::pattern;
use crate::kinds::package::solver::pool::Pool;
use crate::plan::want::Want;
use crate::util::error::Result;
use crate::versions::{Doubt, Gap, Governed, Newer, Setting, Survey, Upgradable};

/// Answers for the packages that the `chosen` entries of one distro bring. `targets` has all its entries, on each
/// architecture.
pub async fn newer(survey: &Survey<'_>, chosen: &[Target<'_>], targets: &[Target<'_>]) -> Vec<Newer> {
    let unpinned = DistroPins::default();
    let pins_of = |target: &Target<'_>| survey.job.lock.packages.get(target.name, target.arch);
    let chosen_pins = Vec::from_iter(chosen.iter().map(|target| pins_of(target).unwrap_or(&unpinned)));
    let mut answers = unpinned_entries(chosen, &chosen_pins);
    answers.retain(|answer| survey.is_wanted(&answer.upgradable));
    let brought = pinned_packages(chosen, &chosen_pins);
    let brought: HashSet<&str> = brought.iter().flat_map(|one| &one.builds).map(|build| build.file).collect();

    let pins = Vec::from_iter(targets.iter().map(|target| pins_of(target).unwrap_or(&unpinned)));
    let mut packages = pinned_packages(targets, &pins);
    packages.retain(|package| package.builds.iter().any(|build| brought.contains(build.file)));
    packages.retain(|package| survey.is_wanted(&package.answer.upgradable));
    if packages.is_empty() {
        return answers;
    }
    if let Err(error) = judge(survey, targets, &pins, &mut packages).await {
        // The failure is told once for each listed package, and not for all that those need.
        let has_listed = packages.iter().any(PinnedPackage::is_listed);
        packages.retain(|package| package.is_listed() || !has_listed);
        for package in &mut packages {
            package.answer.complete.clear();
            package.answer.doubts.push(Doubt::failure(&error));
        }
    }
    // An entry that states its version has an answer of its own.
    let is_told = |package: &PinnedPackage<'_>| {
        !package.answer.is_up_to_date() || (package.is_listed() && !states_its_version(package, targets))
    };
    answers.extend(packages.into_iter().filter(is_told).map(|package| package.answer));
    answers
}

fn states_its_version(package: &PinnedPackage<'_>, targets: &[Target<'_>]) -> bool {
    let mut entries = package.builds.iter().flat_map(|build| &build.listed_by);
    entries.all(|want| StatedVersion::of(targets[0].format, &want.spec).is_some())
}

fn upgradable(name: String, current: &str, want: &Want<Package>) -> Upgradable {
    Upgradable {
        noun: NOUN,
        name,
        current: current.into(),
        origin: want.origin.clone(),
        setting: Setting::Pinned(Vec::new()),
        is_kubernetes: false,
        components: want.components.clone(),
        governed: Vec::new(),
    }
}

/// One doubt for each entry that has neither a version nor a pin to compare with.
fn unpinned_entries(targets: &[Target<'_>], pins: &[&DistroPins]) -> Vec<Newer> {
    let mut answers = BTreeMap::new();
    for (target, pins) in targets.iter().zip(pins) {
        for want in &target.wants {
            let is_open = matches!(want.spec, PackageSpec::Named(_))
                && StatedVersion::of(target.format, &want.spec).is_none();
            if is_open && pins.entry(want, target.distro.recommends).is_none() {
                let name = format!("{}/{}", target.name, want.spec);
                let mut answer = Newer::new(upgradable(name.clone(), "", want));
                answer.doubts.push(Doubt::lasting("the lock has no version of it yet; run `stowage lock`"));
                answers.insert(name, answer);
            }
        }
    }
    answers.into_values().collect()
}

/// The builds that the entries bring, but for those that are listed by URL, joined by name and version.
fn pinned_packages<'a>(targets: &'a [Target<'a>], pins: &[&'a DistroPins]) -> Vec<PinnedPackage<'a>> {
    let mut packages = BTreeMap::new();
    for (position, (target, &pins)) in targets.iter().zip(pins).enumerate() {
        let mut listings: HashMap<&str, Vec<&Want<Package>>> = HashMap::new();
        for &want in &target.wants {
            for file in pins.listed.get(&key(want)).iter().flat_map(|entry| &entry.builds) {
                listings.entry(file).or_default().push(want);
            }
        }
        let closure = pins.closure_of(target.wants.iter().map(|want| &want.item));
        for &file in closure.keys() {
            let way = chain(&closure, file);
            let listed_by = listings.get(file).cloned().unwrap_or_default();
            let root = way.iter().find_map(|file| listings.get(file)?.first());
            let (Some(root), Some(pin)) = (listed_by.first().or(root), pins.builds.get(file)) else {
                continue;
            };
            if listed_by.iter().any(|want| matches!(want.spec, PackageSpec::Url(..))) {
                continue;
            }
            let name = target.format.name_of(file);
            let version = order::version_in(target.format, file);
            let whole_name = format!("{}/{name}", target.name);
            let package = packages.entry((name, order::without_rebuild(target.format, version)));
            let package = package.or_insert_with(|| PinnedPackage {
                name,
                builds: Vec::new(),
                candidates: Vec::new(),
                answer: Newer::new(upgradable(whole_name.clone(), version, root)),
            });
            let about = &mut package.answer.upgradable;
            about.is_kubernetes = order::is_kubernetes(name);
            about.components.extend(listed_by.iter().flat_map(|want| want.components.clone()));
            let label = format!("{}/{file}", target.name);
            about.governed.push(Governed {
                noun: NOUN,
                name: whole_name,
                label,
                arches: [target.arch].into(),
            });
            package.builds.push(PinnedBuild {
                position,
                file,
                checksum: pin.digest,
                depth: way.len(),
                listed_by,
            });
        }
    }
    packages.into_values().collect()
}

/// Reads upstream's indexes, and fills in each package's answer.
async fn judge<'a>(
    survey: &Survey<'_>,
    targets: &'a [Target<'a>],
    pins: &[&DistroPins],
    packages: &mut [PinnedPackage<'a>],
) -> Result<()> {
    let mut offers = Vec::new();
    for (target, pins) in targets.iter().zip(pins) {
        let (catalogue, asks) = fetch::read_offer(survey.job, target, pins).await?;
        offers.push(ArchOffer::new(target, catalogue, asks, pins));
    }
    let pools = Vec::from_iter(offers.iter().map(|offer| Pool::new(&offer.catalogue, false)));
    for package in packages.iter_mut() {
        find_candidates(package, &pools, targets, pins);
        package.candidates.retain(|candidate| candidate.step <= survey.limit);
    }
    drop(pools);
    trial::settle(survey, &mut offers, packages).await
}

/// Notes each newer version that the package's entries allow, with the architectures that lack it.
fn find_candidates(
    package: &mut PinnedPackage<'_>,
    pools: &[Pool<'_>],
    targets: &[Target<'_>],
    pins: &[&DistroPins],
) {
    let format = targets[0].format;
    let current = package.answer.upgradable.current.clone();
    let is_stated = package.is_listed() && states_its_version(package, targets);
    let mut versions = BTreeSet::new();
    let mut beyond = Vec::new();
    for build in &package.builds {
        let pool = &pools[build.position];
        let allowed = allowed_builds(pool, build, package.name);
        let newer = newer_builds(pool, build, package.name, &current);
        let is_listed_upstream = |id: &Id| pool.record(*id).checksum == Some(build.checksum);
        if newer.is_empty() && !pool.named(package.name).iter().any(is_listed_upstream) {
            package.answer.doubts = vec![Doubt::lasting("no repository lists the pinned build any more")];
        }
        for id in newer {
            let version = order::without_rebuild(format, &pool.record(id).version);
            let skips = order::is_kubernetes(package.name) && order::skips_a_minor(&current, version);
            if allowed.contains(&id) && !skips {
                versions.insert(version);
            } else if !is_stated {
                beyond.push(version);
            }
        }
    }
    beyond.sort_by(|left, right| format.compare(left, right));
    package.answer.later = beyond.pop().map(|version| order::without_epoch(version).to_owned());
    let mut versions = Vec::from_iter(versions);
    versions.sort_by(|left, right| format.compare(right, left));
    let candidates = versions.iter().map(|version| candidate(package, version, pools, targets, pins));
    let candidates = candidates.collect();
    package.candidates = candidates;
}

/// The builds of this name that match every entry which lists the pinned one.
fn allowed_builds(pool: &Pool<'_>, build: &PinnedBuild<'_>, name: &str) -> HashSet<Id> {
    let mut allowed = HashSet::from_iter(pool.named(name).iter().copied());
    for want in &build.listed_by {
        let matching = pattern::matching(pool, &want.spec.to_string()).unwrap_or_default().concat();
        allowed.retain(|id| matching.contains(id));
    }
    allowed
}

/// The released builds that are newer than the pinned one. Those that a package manager passes over, such as
/// backports, count only if the pinned build is newer than all others, and so is one of them.
fn newer_builds(pool: &Pool<'_>, build: &PinnedBuild<'_>, name: &str, current: &str) -> Vec<Id> {
    let catalogue = pool.catalogue;
    let builds = pool.named(name);
    let pinned =
        builds.iter().map(|id| pool.record(*id)).find(|record| record.checksum == Some(build.checksum));
    // The lock has no epochs, so a build that upstream has dropped is compared without them.
    let against_pinned = |id: &Id| {
        let version = &pool.record(*id).version;
        match pinned {
            Some(pinned) => catalogue.format.compare(version, &pinned.version),
            None => catalogue.format.compare(order::without_epoch(version), current),
        }
    };
    let is_shown = |id: &Id| !catalogue.is_hidden(pool.record(*id));
    let takes_hidden = !builds.iter().any(|id| is_shown(id) && against_pinned(id).is_ge());
    let is_release =
        |id: &Id| order::is_pre_release(current) || !order::is_pre_release(&pool.record(*id).version);
    let is_newer = |id: &Id| against_pinned(id).is_gt() && is_release(id) && (takes_hidden || is_shown(id));
    builds.iter().copied().filter(is_newer).collect()
}

/// Looks `version` up on each architecture that has a pin of the package's name.
fn candidate(
    package: &PinnedPackage<'_>,
    version: &str,
    pools: &[Pool<'_>],
    targets: &[Target<'_>],
    pins: &[&DistroPins],
) -> Candidate {
    let format = targets[0].format;
    let mut builds = BTreeMap::new();
    let mut lacking = BTreeSet::new();
    for (position, pool) in pools.iter().enumerate() {
        if !pins[position].builds.keys().any(|file| format.name_of(file) == package.name) {
            continue;
        }
        let has_version = |id: &Id| order::without_rebuild(format, &pool.record(*id).version) == version;
        match pool.sorted(pool.named(package.name).to_vec()).into_iter().find(has_version) {
            Some(id) => drop(builds.insert(position, id)),
            None => drop(lacking.insert(targets[position].arch)),
        }
    }
    let found = builds.iter().map(|(position, id)| pools[*position].record(*id).version.as_str());
    let shown =
        order::without_epoch(found.max_by(|left, right| format.compare(left, right)).unwrap_or(version));
    let name = format!("{} {shown}", package.answer.upgradable.name);
    Candidate {
        version: shown.into(),
        step: order::step(&package.answer.upgradable.current, version),
        builds,
        lacks: (!lacking.is_empty()).then_some(Gap { name, arches: lacking }),
    }
}
