//! A chart's pin in the lock, and when it no longer holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::entry::{Chart, ChartSource};
use super::helm;
use crate::lock::pins::{NamedPin, PinKey};
use crate::lock::sources::PinSources;
use crate::model::digest::Digest;
use crate::util::error::Error;

/// The version and the archive that a chart entry resolved to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChartPin {
    pub version: String,
    /// The digest of the chart's archive.
    pub digest: Digest,
    /// The digest of its OCI manifest, if it came from a registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Digest>,
    /// The archive's URL, if the entry names an archive and not a repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Where it was found, which may be a mirror.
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
pub fn change(sources: &PinSources, chart: &Chart) -> Option<Error> {
    let listed = Vec::from_iter(chart.sources.iter().map(ChartSource::name));
    sources.change(&key(chart), &listed, listed.first())
}

/// The lock's pin, unless the entry now asks for another checksum, manifest, version, archive or source.
pub fn standing<'a>(
    pins: &'a BTreeMap<String, ChartPin>,
    sources: &PinSources,
    chart: &Chart,
) -> Option<&'a ChartPin> {
    let listed_manifest = match chart.sources.first() {
        Some(ChartSource::Registry(reference)) => reference.digest,
        _ => None,
    };
    pins.get(&chart.label()).filter(|pin| {
        chart.sha256.is_none_or(|listed| listed == pin.digest)
            && listed_manifest.is_none_or(|listed| Some(listed) == pin.manifest)
            && chart.version.as_deref().is_none_or(|asked| helm::satisfies(&pin.version, asked))
            && pin.url == chart.archive()
            && change(sources, chart).is_none()
    })
}
