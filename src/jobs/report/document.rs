//! The file that `report` writes and `export --since` reads. `docs/report.md` describes it.
//!
//! It is JSON with one item on each line, so that whoever guards the transfer can read it through.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::discover::cluster::How;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::store::Kind;
use crate::util::error::{Error, Origin, Result};

pub const FORMAT_VERSION: u32 = 1;

/// What one site holds, needs, runs and has missed.
#[derive(Debug, Serialize, Deserialize)]
pub struct SiteReport {
    /// The format's version.
    pub report: u32,
    pub made: String,
    pub needs: Vec<ReportedNeed>,
    /// `None` if the store has no cluster's note, so that what runs is unknown.
    pub clusters: Option<Vec<ReportedCluster>>,
    pub running: Vec<RunningImage>,
    pub sources: Vec<FollowedSource>,
    /// `None` if the server's misses could not be read.
    pub misses: Option<Vec<ReportedMiss>>,
    /// How many misses, images and sources are left out because their names are not well formed.
    pub withheld: usize,
    /// The blobs that an artifact needs, and that are missing or damaged.
    pub damaged: BTreeSet<Digest>,
    pub artifacts: Vec<ReportedArtifact>,
}

/// What a bundle of `export --listed` has said that the store needs.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReportedNeed {
    /// The bundle's label, which for `export --site` is the site's name.
    pub label: String,
    pub exported: String,
    pub arches: Vec<Arch>,
}

/// One record of the store.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReportedArtifact {
    pub kind: Kind,
    pub name: String,
    /// The digest that `stowage list` shows.
    pub digest: Digest,
    /// The manifests from which all its blobs are reached, unless that is just `digest`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roots: Vec<Digest>,
    /// An image's manifests, each with its platform.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub platforms: BTreeMap<Digest, String>,
    /// The labels of the needs for whose sake `gc` keeps it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub needed_by: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub superseded: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pushed: bool,
    /// The site knows that it holds no packages, so an audit misses nothing without it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_software: bool,
}

impl ReportedArtifact {
    /// Its manifests. Everything below each of them is at the site, except for what the report calls damaged.
    pub fn manifests(&self) -> impl Iterator<Item = Digest> {
        let own = self.roots.is_empty().then_some(self.digest);
        own.into_iter().chain(self.roots.iter().copied()).chain(self.platforms.keys().copied())
    }
}

/// A cluster of which the store has a note.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReportedCluster {
    pub name: String,
    pub synced: String,
    pub arches: BTreeSet<Arch>,
    /// Whether all of the cluster could be read.
    pub whole: bool,
}

/// Whether the site's store has an image, and how it came by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Held {
    Mirrored,
    /// It is the site's own, so no list can name it.
    Pushed,
    No,
}

/// An image that a cluster uses in one way.
#[derive(Debug, Serialize, Deserialize)]
pub struct RunningImage {
    pub cluster: String,
    /// The name as a list would write it, without the mirror's host.
    pub name: String,
    /// The name that the cluster uses, if that is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<String>,
    pub how: How,
    pub held: Held,
    pub arches: BTreeSet<Arch>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub builds: BTreeSet<Digest>,
    /// A few of the objects that use it, as `Kind/namespace/name`.
    pub users: Vec<String>,
}

/// A chart, artifact or Git ref that a cluster's deployer fetches.
#[derive(Debug, Serialize, Deserialize)]
pub struct FollowedSource {
    pub cluster: String,
    pub url: String,
    /// The version, tag, digest or commit, where the cluster shows one.
    pub version: Option<String>,
    pub how: How,
}

/// The form of a miss's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AskedFor {
    /// A repository with a tag or digest, and with its registry if the client named one.
    Image,
    /// A path below `/files/`.
    File,
    /// The same, where the client also sent a query. The query is left out.
    FileWithQuery,
    /// Any other path on the server.
    Path,
}

/// Something that clients asked for, and that the site's store still lacks.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReportedMiss {
    pub asked: AskedFor,
    pub name: String,
    /// Set if the store has the image, and lacks this platform.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arch: Option<Arch>,
    pub count: u64,
    pub last: String,
}

impl SiteReport {
    /// The labels of its needs, which name its site.
    pub fn labels(&self) -> BTreeSet<String> {
        self.needs.iter().map(|need| need.label.clone()).collect()
    }

    /// The file's content.
    pub fn to_text(&self) -> Result<String> {
        let value = serde_json::to_value(self).map_err(|cause| Error::failed(cause.to_string()))?;
        let mut fields = Vec::new();
        for (key, value) in value.as_object().into_iter().flatten() {
            fields.push(match value {
                Value::Array(items) if !items.is_empty() => {
                    let lines = Vec::from_iter(items.iter().map(|item| format!("    {item}")));
                    format!("  \"{key}\": [\n{}\n  ]", lines.join(",\n"))
                }
                _ => format!("  \"{key}\": {value}"),
            });
        }
        Ok(format!("{{\n{}\n}}\n", fields.join(",\n")))
    }

    /// Parses `text`, which is the content of the file at `path`. Returns `None` if it is not meant as a report.
    pub fn parse(text: &str, path: &Path) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Version {
            report: u32,
        }
        let Ok(Version { report: version }) = serde_json::from_str(text) else { return Ok(None) };
        let at = |line: usize| Origin::new(path.display().to_string(), line as u32);
        if version != FORMAT_VERSION {
            let message = format!("the report has format {version}, and this stowage reads {FORMAT_VERSION}");
            return Err(at(0).invalid(message).hint("use a newer stowage"));
        }
        serde_json::from_str(text).map(Some).map_err(|cause| {
            at(cause.line())
                .invalid(format!("the report is damaged: {cause}"))
                .hint("copy it again, or make a new one at the site with `stowage report -o FILE`")
        })
    }
}
