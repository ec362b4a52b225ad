//! Works out which signatures a chart must have. The lists' `verify:` rules hold for a chart whose name in
//! an OCI registry they match.

use super::entry::{Chart, ChartSource};
use super::helm;
use super::pin::ChartPin;
use crate::model::reference::Reference;
use crate::plan::signatures::{SignatureDemand, SignatureRules};
use crate::store::{Artifact, Key};

/// The OCI repository at which the index of the chart's Helm repository pointed.
pub const INDEXED_AT: Key<String> = Key::new("indexed_at");

/// The OCI repositories that a chart is from: those that its entry lists, and any at which the index of its
/// Helm repository pointed. The record says which that was, or else the pin.
pub fn repositories(chart: &Chart, pin: Option<&ChartPin>, record: Option<&Artifact>) -> Vec<Reference> {
    let mut repositories = Vec::new();
    for source in &chart.sources {
        if let ChartSource::Registry(reference) = source {
            repositories.push(reference.clone());
        }
    }
    // For a listed registry, the pin's source may be a mirror, which is no name of the chart.
    let pinned = pin.filter(|_| repositories.is_empty()).and_then(|pin| pin.source.strip_prefix("oci://"));
    let indexed = record.and_then(|record| record.meta.text(&INDEXED_AT)).or(pinned);
    repositories.extend(indexed.and_then(|name| name.parse::<Reference>().ok()));
    repositories
}

/// The demands on one version of the chart in `repositories`. The version's tag may or may not have a `v`.
pub fn of(rules: &SignatureRules, repositories: &[Reference], version: &str) -> Vec<SignatureDemand> {
    let tag = helm::tag(version.trim_start_matches('v'));
    let tags = [format!("v{tag}"), tag];
    let names = repositories.iter().flat_map(|repository| tags.iter().map(|tag| repository.with_tag(tag)));
    let names = Vec::from_iter(names);
    rules.demands(&Vec::from_iter(&names), Vec::new())
}

impl Chart {
    /// The demands that may hold for it, before its version is known.
    pub fn possible_demands(&self, rules: &SignatureRules) -> Vec<SignatureDemand> {
        let mut names = repositories(self, None, None);
        for name in &mut names {
            name.tag = None;
        }
        rules.demands(&Vec::from_iter(&names), Vec::new())
    }
}
