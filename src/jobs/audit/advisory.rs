//! One *advisory*: a record in OSV's format that says which versions of which packages have a vulnerability.
//!
//! These types hold only the fields that matching and reports need, and write only those that matching needs.

use std::time::SystemTime;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::ecosystem::Query;
use super::findings::Severity;
use crate::util::wording::excerpt;

/// One record of a database.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Advisory {
    pub id: String,
    #[serde(skip_serializing)]
    pub modified: Option<String>,
    #[serde(skip_serializing)]
    pub published: Option<String>,
    #[serde(skip_serializing)]
    pub withdrawn: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub aliases: Vec<String>,
    /// The vulnerabilities that a distro's advisory is about.
    #[serde(deserialize_with = "or_default")]
    pub upstream: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub related: Vec<String>,
    #[serde(skip_serializing, deserialize_with = "or_default")]
    pub summary: String,
    #[serde(skip_serializing, deserialize_with = "or_default")]
    pub details: String,
    #[serde(deserialize_with = "or_default")]
    pub severity: Vec<Rating>,
    #[serde(deserialize_with = "or_default")]
    pub affected: Vec<Affected>,
    #[serde(skip_serializing, deserialize_with = "or_default")]
    pub database_specific: Remarks,
}

/// A CVSS vector, or a distro's own word.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Rating {
    #[serde(rename = "type")]
    scheme: String,
    score: String,
}

/// The words for a severity among the fields that each database defines for itself.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Remarks {
    severity: Value,
    urgency: Value,
}

/// The affected versions of one package.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Affected {
    #[serde(deserialize_with = "or_default")]
    pub package: AffectedPackage,
    #[serde(deserialize_with = "or_default")]
    pub versions: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub ranges: Vec<Range>,
    #[serde(skip_serializing, deserialize_with = "or_default")]
    pub ecosystem_specific: Remarks,
}

/// A package, as an advisory names it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct AffectedPackage {
    pub name: String,
    pub ecosystem: String,
}

/// The versions at which a vulnerability came and went.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Range {
    /// `ECOSYSTEM`, `SEMVER` or `GIT`.
    #[serde(rename = "type")]
    pub scheme: String,
    #[serde(deserialize_with = "or_default")]
    events: Vec<serde_json::Map<String, Value>>,
}

/// Reads `null` like a field that is left out.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Ok(Option::<T>::deserialize(input)?.unwrap_or_default())
}

/// Reads one of an advisory's times. Go writes the year 1 for a time that is not set.
pub fn time_of(text: Option<&str>) -> Option<SystemTime> {
    let time = OffsetDateTime::parse(text?, &Rfc3339).ok()?;
    (time.unix_timestamp() > 0).then(|| time.into())
}

impl Advisory {
    /// Makes sure that there is a summary, and drops the long text.
    pub fn shorten(&mut self) {
        let details = std::mem::take(&mut self.details);
        if self.summary.is_empty() {
            self.summary = excerpt(details.trim().lines().next().unwrap_or_default(), 200);
        }
    }

    /// Its other names. A distro that fills in no `upstream` has its CVEs under `related`.
    pub fn other_names(&self, query: &Query) -> impl Iterator<Item = &String> {
        let has_cves_as_related = query.ecosystem.release.is_some() && self.upstream.is_empty();
        let cves = self.related.iter().filter(move |name| has_cves_as_related && name.starts_with("CVE-"));
        self.aliases.iter().chain(&self.upstream).chain(cves)
    }

    /// The severity that its database states in words. AlmaLinux and Rocky Linux start the summary with it.
    pub fn stated_severity(&self, query: &Query) -> Option<Severity> {
        let mut words = Vec::from_iter(self.severity.iter().map(|rating| rating.score.as_str()));
        let of_package = self.about(query).map(|affected| &affected.ecosystem_specific);
        for remarks in of_package.chain([&self.database_specific]) {
            words.extend(remarks.severity.as_str());
            words.extend(remarks.urgency.as_str());
        }
        if query.ecosystem.release.is_some() {
            words.extend(self.summary.split_once(':').map(|(word, _)| word));
        }
        words.into_iter().filter_map(Severity::of_word).max()
    }

    /// The first version after the one asked about in which the vulnerability is fixed.
    pub fn fix_for(&self, query: &Query) -> Option<&str> {
        let ranges = self.about(query).flat_map(|affected| &affected.ranges);
        let fixes = ranges.flat_map(|range| &range.events).filter_map(|event| event.get("fixed")?.as_str());
        let later = fixes.filter(|fix| query.ecosystem.compare(fix, &query.version).is_gt());
        later.min_by(|left, right| query.ecosystem.compare(left, right))
    }

    fn about(&self, query: &Query) -> impl Iterator<Item = &Affected> {
        self.affected.iter().filter(|affected| {
            affected.package.name == query.name && affected.package.ecosystem == query.ecosystem.to_string()
        })
    }
}
