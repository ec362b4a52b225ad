//! Finds the stored chart that a want stands for.

use std::collections::HashMap;

use super::helm;
use crate::jobs::preflight::store::{differs, not_stored};
use crate::kinds::common::finding::Problem;
use crate::kinds::common::lock::Lock;
use crate::kinds::common::plan;
use crate::model::digest::Digest;
use crate::store::{Artifact, Index, Kind};
use crate::util::wording::some_of;

/// A store's charts, by name and version, and by the digest of their archive.
pub struct Charts<'a> {
    by_name: HashMap<&'a str, HashMap<&'a str, &'a Artifact>>,
    by_digest: HashMap<Digest, &'a Artifact>,
}

impl<'a> Charts<'a> {
    pub fn of(index: &'a Index) -> Self {
        let mut charts = Self { by_name: HashMap::new(), by_digest: HashMap::new() };
        for chart in index.current().filter(|artifact| artifact.kind == Kind::Chart) {
            charts.by_digest.insert(chart.digest(), chart);
            if let Some((name, version)) = chart.meta.get("name").zip(chart.meta.get("version")) {
                charts.by_name.entry(name).or_default().insert(version, chart);
            }
        }
        charts
    }

    pub fn find(&self, want: &plan::Chart, lock: &Lock) -> Result<&'a Artifact, Problem> {
        let locked = lock.chart_pin(want);
        let pin = locked.map(|pin| pin.digest).or(want.sha256);
        if let Some(chart) = pin.and_then(|pin| self.by_digest.get(&pin)) {
            return Ok(chart);
        }
        let held = self.by_name.get(want.name.as_str()).ok_or_else(|| not_stored("not in the store"))?;
        let mut versions: Vec<String> = held.keys().map(|version| (*version).to_owned()).collect();
        versions.sort();
        let chosen = helm::choose(
            versions.clone(),
            locked.map(|pin| pin.version.as_str()).or(want.version.as_deref()),
        );
        let chart = chosen.ok().and_then(|version| held.get(version.as_str()));
        let chart =
            chart.ok_or_else(|| not_stored(format!("the store has only {}", some_of(&versions, 3))))?;
        pin.map_or(Ok(chart), |pin| Err(differs(pin, chart.digest())))
    }
}
