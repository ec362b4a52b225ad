//! A chart's pin.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::entry::{Chart, ChartSource};
use super::helm;
use crate::lock::pins::{NamedPin, PinKey};
use crate::lock::sources::Sources;
use crate::model::digest::Digest;
use crate::util::error::Error;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChartPin {
    pub version: String,
    /// Of the chart's archive.
    pub digest: Digest,
    /// Of its manifest, if it came from a registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Digest>,
    /// The archive that the list names, if it names one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    pub source: String,
}

impl NamedPin for ChartPin {
    fn agrees(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

pub fn key(chart: &Chart) -> PinKey {
    PinKey::new("charts", chart.label(), None)
}

/// Why the lock's pin no longer holds: the repository, or the alternate that it came from, has been changed.
pub fn change(sources: &Sources, chart: &Chart) -> Option<Error> {
    let listed = Vec::from_iter(chart.sources.iter().map(ChartSource::name));
    sources.change(&key(chart), &listed, listed.first())
}

/// The lock's pin, unless the list has since named other content.
pub fn standing<'a>(
    pins: &'a BTreeMap<String, ChartPin>,
    sources: &Sources,
    chart: &Chart,
) -> Option<&'a ChartPin> {
    let manifest = match chart.sources.first() {
        Some(ChartSource::Registry(reference)) => reference.digest,
        _ => None,
    };
    pins.get(&chart.label()).filter(|pin| {
        chart.sha256.is_none_or(|listed| listed == pin.digest)
            && manifest.is_none_or(|listed| Some(listed) == pin.manifest)
            && chart.version.as_deref().is_none_or(|asked| helm::satisfies(&pin.version, asked))
            && pin.url == chart.archive()
            && change(sources, chart).is_none()
    })
}
