//! `/charts/`: a Helm repository of the store's charts.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use percent_encoding::utf8_percent_encode;
use serde_json::{Map, Value, json};

use crate::jobs::serve::snapshot::{Lazy, Snapshot};
use crate::jobs::serve::urls::SEGMENT;
use crate::kinds::common::content::{Answer, Content, Refusal, Wanted, YAML};
use crate::model::manifest::{Descriptor, MAX_CONFIG_SIZE};
use crate::store::{Artifact, Kind};
use crate::util::error::{Error, Result};
use crate::util::wording::{excerpt, some_of};

#[derive(Default)]
pub struct Cache {
    index: Lazy<Content>,
    archives: OnceLock<HashMap<String, Descriptor>>,
}

pub struct Chart<'a> {
    pub name: &'a str,
    pub version: &'a str,
    artifact: &'a Artifact,
    archive: &'a Descriptor,
}

impl<'a> Chart<'a> {
    pub fn of(artifact: &'a Artifact) -> Option<Self> {
        let archive = artifact.payload.as_ref().filter(|_| artifact.kind == Kind::Chart)?;
        Some(Self {
            name: artifact.meta.get("name")?,
            version: artifact.meta.get("version")?,
            artifact,
            archive,
        })
    }

    fn file_name(&self) -> String {
        format!("{}-{}.tgz", self.name, self.version)
    }

    /// Its `Chart.yaml`, with where the archive is.
    fn entry(&self, snapshot: &Snapshot) -> Result<Map<String, Value>> {
        let config = snapshot.store.manifest(&self.artifact.root.digest)?.config;
        let config = config.ok_or_else(|| Error::failed("its manifest has no config"))?;
        let config = snapshot.store.read_blob(&config.digest, MAX_CONFIG_SIZE)?;
        let mut entry: Map<String, Value> = serde_json::from_slice(&config).unwrap_or_default();
        entry.insert("name".into(), self.name.into());
        entry.insert("version".into(), self.version.into());
        entry.insert("digest".into(), self.archive.digest.hex().into());
        // Relative, so that it holds behind any proxy.
        entry.insert("urls".into(), json!([utf8_percent_encode(&self.file_name(), SEGMENT).to_string()]));
        Ok(entry)
    }
}

/// Each archive's name once. A mirrored chart comes before a pushed one.
fn charts(snapshot: &Snapshot) -> BTreeMap<String, Chart<'_>> {
    let mut all: Vec<Chart> = snapshot.current().filter_map(Chart::of).collect();
    all.sort_by_key(|chart| !chart.artifact.pushed);
    all.into_iter().map(|chart| (chart.file_name(), chart)).collect()
}

/// `path` is decoded, and lacks `/charts/`.
pub fn answer(snapshot: &Snapshot, path: &str) -> Answer {
    if path == "index.yaml" {
        return Ok(Content::clone(&*snapshot.charts.index.get_or_try(|| index(snapshot))?));
    }
    let archives = snapshot.charts.archives.get_or_init(|| {
        charts(snapshot).into_iter().map(|(file, chart)| (file, chart.archive.clone())).collect()
    });
    archives.get(path).map(Content::blob).ok_or_else(|| {
        let name = path.rsplit_once('-').map_or(path, |(name, _)| name);
        let mut near: Vec<&String> = archives.keys().filter(|file| file.starts_with(name)).collect();
        near.sort();
        let instead = if near.is_empty() { "/charts/index.yaml".to_owned() } else { some_of(&near, 10) };
        let miss = Refusal::miss(format!("no chart archive {}; see {instead}", excerpt(path, 200)));
        if path.ends_with(".tgz") { miss.wanting(Wanted::Path(format!("/charts/{path}"))) } else { miss }
    })
}

fn index(snapshot: &Snapshot) -> Result<Content> {
    let mut charts: Vec<Chart> = charts(snapshot).into_values().collect();
    charts.sort_by_cached_key(|chart| {
        std::cmp::Reverse(semver::Version::parse(chart.version.trim_start_matches('v')).ok())
    });
    let mut entries: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for chart in charts {
        let entry = chart.entry(snapshot).map_err(|error| error.context(&chart.artifact.name))?;
        entries.entry(chart.name).or_default().push(entry);
    }
    Ok(Content::bytes(YAML, crate::util::yaml::to_string(&json!({"apiVersion": "v1", "entries": entries}))?))
}
