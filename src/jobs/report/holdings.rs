//! The part of a report that says what a store holds: its artifacts, which needs keep each, and what is damaged.

use std::collections::BTreeSet;

use super::document::{ReportedArtifact, ReportedNeed};
use super::names;
use crate::contents::Contents;
use crate::jobs::upkeep::verify;
use crate::kinds;
use crate::model::digest::Digest;
use crate::needs::demand::Demand;
use crate::needs::imported::Imported;
use crate::needs::rule::Rule;
use crate::store::{Artifact, Slot, View};
use crate::util::error::Result;
use crate::util::progress::{Reporter, Silent};

pub fn needs(imported: &Imported) -> Vec<ReportedNeed> {
    let claims = imported.labels.values().map(|need| &need.claim);
    Vec::from_iter(claims.map(|claim| ReportedNeed {
        label: claim.label.clone(),
        exported: claim.time(),
        arches: claim.arches.clone(),
    }))
}

pub fn artifacts(view: &View, imported: &Imported) -> Result<Vec<ReportedArtifact>> {
    let mut artifacts = Vec::from_iter(view.artifacts.iter().map(|record| describe(view, record)));
    for (label, need) in &imported.labels {
        let demand = Demand::of_bundle(label, need, need.artifacts()?, need.claim.arches.clone())?;
        let mut is_needed = vec![false; artifacts.len()];
        // Where the rule fails, `gc` drops nothing. So the records that it has marked by then stay all the same.
        let _ = Rule::new([&demand], view).keep_needed(&mut is_needed, &Silent);
        for (artifact, is_needed) in artifacts.iter_mut().zip(is_needed) {
            artifact.needed_by.extend(is_needed.then(|| need.claim.label.clone()));
        }
    }
    Ok(artifacts)
}

fn describe(view: &View, record: &Artifact) -> ReportedArtifact {
    let mut roots = Vec::from_iter(record.roots_with_sboms().map(|root| root.digest));
    if roots == [record.digest()] {
        roots.clear();
    }
    ReportedArtifact {
        kind: record.kind,
        name: names::without_query(&record.name),
        digest: record.digest(),
        roots,
        platforms: record.slots.iter().map(|slot| (slot.manifest.digest, platform_of(slot))).collect(),
        needed_by: BTreeSet::new(),
        superseded: record.superseded,
        pushed: record.pushed,
        no_software: kinds::subjects(record)
            .iter()
            .all(|subject| subject.contents(view) == Contents::NoSoftware),
    }
}

/// A client that pushes may state any text as a platform.
fn platform_of(slot: &Slot) -> String {
    match slot.manifest.platform.as_deref().map(ToString::to_string) {
        Some(platform) if names::is_plain(&platform) => platform,
        Some(_) => "unknown".into(),
        None => "any".into(),
    }
}

/// The blobs of the view's artifacts that are missing or damaged. It hashes the whole store.
pub fn damaged(view: &View, reporter: &dyn Reporter) -> Result<BTreeSet<Digest>> {
    let store = &view.store;
    let problems = verify::verify(store, reporter)?.problems;
    let bad = BTreeSet::from_iter(problems.iter().map(|problem| problem.digest));
    // The report names each platform, so each is checked even if its index is unreadable.
    let platforms = view.artifacts.iter().flat_map(|record| &record.slots).map(|slot| &slot.manifest);
    let graph = store.walk(view.artifacts.iter().flat_map(Artifact::roots_with_sboms).chain(platforms));
    let mut damaged = BTreeSet::from_iter(graph.unreadable.iter().map(|(digest, _)| *digest));
    for blob in graph.blobs.iter().map(|blob| &blob.descriptor) {
        if bad.contains(&blob.digest) || !store.has(blob) {
            damaged.insert(blob.digest);
        }
    }
    Ok(damaged)
}
