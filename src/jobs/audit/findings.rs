//! What an audit has found: vulnerabilities, what it could not look into, and the databases that it used.

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};

use crate::contents::Subject;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::store::Kind;
use crate::util::wording::timestamp;

/// The result of an audit. Each list is sorted.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Audit {
    /// The number of subjects that have at least one package that was matched against a database.
    pub subjects: usize,
    /// The number of different packages that were matched.
    pub packages: usize,
    /// The number of debs, rpms and wheels that were matched by their own name, and not by the files in them.
    pub by_name_only: usize,
    pub databases: Vec<Database>,
    /// The worst come first.
    pub vulnerabilities: Vec<Vulnerability>,
    pub not_looked_into: Vec<NotLookedInto>,
    pub corrected: Vec<Correction>,
}

/// Names a subject, which is one platform of an image, or the content of any other record.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct SubjectName {
    pub kind: Kind,
    /// The name of its record.
    pub name: String,
    /// Empty if it suits all.
    pub arches: BTreeSet<Arch>,
    pub digest: Digest,
    pub superseded: bool,
}

impl SubjectName {
    pub fn of(subject: &Subject<'_>) -> Self {
        Self {
            kind: subject.record.kind,
            name: subject.record.name.clone(),
            arches: subject.arches.clone(),
            digest: subject.digest,
            superseded: subject.record.superseded,
        }
    }
}

impl fmt::Display for SubjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut notes = Vec::from_iter(self.arches.iter().map(Arch::to_string));
        if self.superseded {
            notes.push("superseded".into());
        }
        if notes.is_empty() {
            f.write_str(&self.name)
        } else {
            write!(f, "{} ({})", self.name, notes.join(", "))
        }
    }
}

/// How bad a vulnerability is, by the bands of CVSS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Low,
    Medium,
    High,
    Critical,
}

impl Severity {
    pub(super) fn of_score(score: f64) -> Self {
        match score {
            9.0.. => Self::Critical,
            7.0.. => Self::High,
            4.0.. => Self::Medium,
            _ => Self::Low,
        }
    }

    /// Reads the word that a database has for a severity.
    pub(super) fn of_word(word: &str) -> Option<Self> {
        match word.trim_end_matches('*').to_lowercase().as_str() {
            "critical" => Some(Self::Critical),
            "high" | "important" => Some(Self::High),
            "medium" | "moderate" => Some(Self::Medium),
            "low" | "negligible" | "unimportant" => Some(Self::Low),
            _ => None,
        }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Critical => "critical",
        })
    }
}

/// One known vulnerability of one package in one subject.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Vulnerability {
    /// The advisory's own name, such as `GO-2025-3547`.
    pub id: String,
    /// Its other names, and those of the CVEs that it is about.
    pub aliases: Vec<String>,
    pub summary: String,
    /// The higher of its score's band and its database's own word. `None` if no advisory rates it.
    pub severity: Option<Severity>,
    /// The highest CVSS score that an advisory gives it.
    pub score: Option<f64>,
    /// Such as `Go` or `Debian:12`.
    pub ecosystem: String,
    /// As the SBOM names it.
    pub package: String,
    /// The version that was matched, which may be a corrected one.
    pub version: String,
    /// The first later version that does not have it.
    pub fixed: Option<String>,
    /// The files in the subject that show the package.
    pub locations: Vec<String>,
    pub subject: SubjectName,
}

/// A subject, or a part of one, that may have vulnerabilities which the audit cannot show.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct NotLookedInto {
    pub subject: SubjectName,
    pub cause: Blindness,
    /// The cause, as a sentence.
    pub reason: String,
    /// The names of the packages that it concerns. Empty if they are not known.
    pub packages: Vec<String>,
}

/// Why an audit could not look into something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Blindness {
    /// The subject has no SBOM that can be read.
    NoSbom,
    /// Its SBOM leaves a part of it out.
    PartUnread,
    /// The store has no database that can be used for the packages' ecosystem, or for their distro's release.
    NoDatabase,
    /// The packages belong to no ecosystem that osv-scanner can match.
    NoEcosystem,
    /// The packages' versions are not known.
    NoVersion,
}

/// A program that does not know its own version, and was matched by the one in its listed name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Correction {
    pub subject: SubjectName,
    pub package: String,
    /// The version in the SBOM.
    pub from: String,
    pub to: String,
}

/// The advisories of one ecosystem, as the store has them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Database {
    /// Such as `Go` or `Debian`.
    pub name: String,
    pub digest: Digest,
    pub advisories: usize,
    /// When an advisory in it was last changed. The start of 1970 if none says.
    #[serde(serialize_with = "as_rfc3339")]
    pub newest: SystemTime,
    /// Whether a package of this audit was matched against it.
    pub used: bool,
}

impl Database {
    /// The age of its content, whenever that was downloaded.
    pub fn age(&self) -> Duration {
        self.newest.elapsed().unwrap_or_default()
    }
}

fn as_rfc3339<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&timestamp(*time))
}
