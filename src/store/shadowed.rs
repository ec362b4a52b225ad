//! Finds the pushed tags that no longer answer under the name that they were pushed to.
//!
//! A pushed tag is *shadowed* if its repository's name also stands for something mirrored. The server refuses
//! such a push, so this happens when a download or an import brings one of the two later. The record stays,
//! and its tag answers again once the mirrored repository is gone.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::Artifact;
use super::names::{Names, last_segment, registry_names};
use crate::util::wording::some_of;

/// The pushed tags that are shadowed before records are added, so that the newly shadowed can be reported.
pub(super) struct Shadowed {
    /// The last segment of each repository of the additions. Only repositories that end so can be affected.
    segments: HashSet<String>,
    before: BTreeSet<String>,
}

impl Shadowed {
    pub(super) fn of(held: &[Artifact], additions: &[Artifact]) -> Self {
        let names = additions.iter().flat_map(registry_names);
        let segments = names.map(|name| last_segment(&name).to_owned()).collect();
        let before = find(held, &segments).into_iter().map(|tag| tag.name).collect();
        Self { segments, before }
    }

    /// A warning for each pushed repository that has newly shadowed tags, with the way to reach them.
    pub(super) fn changes(&self, held: &[Artifact]) -> Vec<String> {
        let mut by_repository = BTreeMap::<String, Vec<String>>::new();
        for tag in find(held, &self.segments) {
            if !self.before.contains(&tag.name) {
                by_repository.entry(tag.repository).or_default().push(tag.reachable_as);
            }
        }
        let warning = |(repository, reachable): (String, Vec<String>)| {
            format!(
                "{repository} is a mirrored name, so its pushed tags do not answer under it; they are kept as {}",
                some_of(&reachable, 5)
            )
        };
        by_repository.into_iter().map(warning).collect()
    }
}

/// One shadowed tag.
struct ShadowedTag {
    /// Its record's name.
    name: String,
    /// The repository as a client pushed to it.
    repository: String,
    /// The name that still answers with its content.
    reachable_as: String,
}

/// The shadowed tags whose repositories end in one of `segments`.
fn find(held: &[Artifact], segments: &HashSet<String>) -> Vec<ShadowedTag> {
    let is_alike = |name: &str| segments.contains(last_segment(name));
    let is_candidate = |record: &&Artifact| record.pushed && !record.superseded && is_alike(&record.name);
    let pushed = Vec::from_iter(held.iter().filter(is_candidate));
    if pushed.is_empty() {
        return Vec::new();
    }
    let mirrored = Names::of_some(held, |record, name| !record.pushed && is_alike(name));
    if mirrored.repos().is_empty() {
        return Vec::new();
    }
    let mut found = Vec::new();
    for record in pushed {
        let Some(name) = record.reference().filter(|name| name.tag.is_some()) else { continue };
        if !mirrored.is_mirrored(&name.repository, None) {
            continue;
        }
        // A mirrored chart has the same exact name as a pushed one, and then only the digest is left.
        let reachable_as = match mirrored.repos().contains_key(&name.exact_path()) {
            true => format!("{}@{}", name.repo(), record.root.digest),
            false => record.name.clone(),
        };
        found.push(ShadowedTag { name: record.name.clone(), repository: name.repository, reachable_as });
    }
    found
}
