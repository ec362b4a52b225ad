//! Asks the solver which newer builds of one distro's packages it would take.
//!
//! A *candidate* is a newer version of a pinned package. A *trial* resolves all entries with the newest
//! candidate of each package preferred. They are tried together, since a program and its library often move
//! only together. A candidate that is not taken gives way to the next one.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::kinds::package::entry::Package;
use crate::kinds::package::pin::DistroPins;
use crate::kinds::package::solver::closure::Id;
use crate::kinds::package::{Ask, Catalogue, Target, fetch};
use crate::model::digest::Checksum;
use crate::plan::want::Want;
use crate::util::error::Result;
use crate::versions::{Gap, Newer, PassedOver, Setting, Step, Survey};

/// One version of one package, as the lock pins it for some architectures.
pub struct PinnedPackage<'a> {
    pub name: &'a str,
    pub builds: Vec<PinnedBuild<'a>>,
    /// The newest first.
    pub candidates: Vec<Candidate>,
    pub answer: Newer,
}

/// A package's pinned build on one architecture.
pub struct PinnedBuild<'a> {
    /// That of its architecture among the distro's.
    pub position: usize,
    pub file: &'a str,
    pub checksum: Checksum,
    /// The length of the shortest chain of dependencies from an entry to it.
    pub depth: usize,
    /// Empty if it is only needed.
    pub listed_by: Vec<&'a Want<Package>>,
}

/// A newer version of a pinned package.
#[derive(Clone)]
pub struct Candidate {
    pub version: String,
    pub step: Step,
    /// Its build on each architecture that has one, by the architecture's position.
    pub builds: BTreeMap<usize, Id>,
    pub lacks: Option<Gap>,
}

/// What upstream has for one architecture, and what the lists ask of it.
pub struct ArchOffer<'a> {
    target: &'a Target<'a>,
    pub catalogue: Catalogue,
    asks: Vec<Ask>,
    /// The builds that are pinned now.
    pinned: Vec<Id>,
}

impl PinnedPackage<'_> {
    pub fn is_listed(&self) -> bool {
        self.builds.iter().any(|build| !build.listed_by.is_empty())
    }

    fn depth(&self) -> usize {
        self.builds.iter().map(|build| build.depth).min().unwrap_or_default()
    }

    /// The build that `candidate` would put in the place of each pinned one.
    fn moves(&self, candidate: &Candidate) -> Vec<(&PinnedBuild<'_>, Id)> {
        self.builds
            .iter()
            .filter_map(|build| Some((build, *candidate.builds.get(&build.position)?)))
            .collect()
    }
}

impl<'a> ArchOffer<'a> {
    pub fn new(target: &'a Target<'a>, catalogue: Catalogue, asks: Vec<Ask>, pins: &DistroPins) -> Self {
        let checksums: HashSet<Checksum> = pins.builds.values().map(|build| build.digest).collect();
        let is_pinned = |id: &Id| catalogue.records[*id].checksum.is_some_and(|sum| checksums.contains(&sum));
        let pinned = (0..catalogue.records.len()).filter(is_pinned).collect();
        Self { target, catalogue, asks, pinned }
    }

    /// The builds that the solver takes if it prefers the `proposed` ones, and then those that are pinned.
    async fn taken(&mut self, survey: &Survey<'_>, proposed: Vec<Id>) -> Result<HashSet<Id>> {
        let by_url = self.asks.iter().filter_map(|ask| ask.build);
        let preferred = Vec::from_iter(self.pinned.iter().copied().chain(proposed).chain(by_url));
        let upstream = fetch::upstream_of(survey.job);
        let recommends = self.target.distro.recommends;
        let resolution = upstream.resolve(&mut self.catalogue, &self.asks, recommends, &preferred).await?;
        let mut taken = HashSet::new();
        for (ask, roots) in self.asks.iter().zip(&resolution.roots) {
            taken.extend(resolution.builds(roots.as_deref().unwrap_or_default(), ask.no_deps));
        }
        Ok(taken)
    }
}

/// The newest candidate that is not known to lack anything.
fn proposal(candidates: &[Candidate]) -> Option<&Candidate> {
    candidates.iter().find(|candidate| candidate.lacks.is_none())
}

/// Runs trials until all proposals are taken. Returns each package's candidates within `limit`, with what
/// those lack that were not taken.
async fn try_candidates(
    survey: &Survey<'_>,
    offers: &mut [ArchOffer<'_>],
    packages: &[PinnedPackage<'_>],
    limit: Step,
) -> Result<Vec<Vec<Candidate>>> {
    let within = |package: &PinnedPackage<'_>| {
        Vec::from_iter(package.candidates.iter().filter(|candidate| candidate.step <= limit).cloned())
    };
    let mut candidates = Vec::from_iter(packages.iter().map(within));
    loop {
        let mut proposed = Vec::new();
        for (index, package) in packages.iter().enumerate() {
            let moves = proposal(&candidates[index]).map(|candidate| package.moves(candidate));
            proposed.extend(moves.into_iter().flatten().map(|(build, id)| (index, build.position, id)));
        }
        if proposed.is_empty() {
            return Ok(candidates);
        }
        let mut refused: BTreeMap<usize, BTreeSet<_>> = BTreeMap::new();
        for (position, offer) in offers.iter_mut().enumerate() {
            let here = Vec::from_iter(proposed.iter().filter(|(_, other, _)| *other == position));
            let taken = offer.taken(survey, here.iter().map(|(.., id)| *id).collect()).await?;
            for (index, ..) in here.into_iter().filter(|(.., id)| !taken.contains(id)) {
                refused.entry(*index).or_default().insert(offer.target.arch);
            }
        }
        // A library may have been refused only because its program was, so those nearest to the entries go first.
        let Some(nearest) = refused.keys().map(|index| packages[*index].depth()).min() else {
            return Ok(candidates);
        };
        for (index, arches) in refused.into_iter().filter(|(index, _)| packages[*index].depth() == nearest) {
            if let Some(candidate) = candidates[index].iter_mut().find(|candidate| candidate.lacks.is_none())
            {
                let name = format!("builds that go with {} {}", packages[index].name, candidate.version);
                candidate.lacks = Some(Gap { name, arches });
            }
        }
    }
}

/// Fills in each package's answer, from a round of trials for each step.
pub async fn settle(
    survey: &Survey<'_>,
    offers: &mut [ArchOffer<'_>],
    packages: &mut [PinnedPackage<'_>],
) -> Result<()> {
    for limit in Step::ALL.into_iter().rev().filter(|step| *step <= survey.limit) {
        let tried = try_candidates(survey, offers, packages, limit).await?;
        for (package, candidates) in packages.iter_mut().zip(tried) {
            let taken = proposal(&candidates);
            if limit == survey.limit {
                let words = taken.map(|candidate| update_words(package, candidate, offers));
                package.answer.upgradable.setting = Setting::Pinned(words.unwrap_or_default());
            }
            // The widest round says where `upgrade` goes, so the later ones only add the smaller steps.
            let is_smaller = package.answer.complete.keys().any(|step| *step > limit);
            if let Some(taken) = taken.filter(|_| limit == survey.limit || is_smaller) {
                package.answer.complete.entry(taken.step).or_insert_with(|| taken.version.clone());
            }
            let passed_over = candidates.into_iter().filter(|candidate| candidate.step == limit);
            package.answer.passed_over.extend(passed_over.map_while(
                |Candidate { version, step, lacks, .. }| {
                    Some(PassedOver { version, step, lacks: vec![lacks?] })
                },
            ));
        }
    }
    Ok(())
}

/// The words with which `--update` moves a package to `candidate`.
fn update_words(package: &PinnedPackage<'_>, candidate: &Candidate, offers: &[ArchOffer<'_>]) -> Vec<String> {
    let mut words = BTreeSet::new();
    for (build, id) in package.moves(candidate) {
        let ArchOffer { target, catalogue, .. } = &offers[build.position];
        let file = target.format.file_name(&catalogue.records[id]);
        words.insert(format!("{}/{}={file}", target.name, build.file));
    }
    words.into_iter().collect()
}
