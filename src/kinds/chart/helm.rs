//! Helm's own formats and rules: a repository's `index.yaml`, a chart's `Chart.yaml`, how a version is
//! chosen, and how a chart is named.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use serde_json::Value as Json;

use crate::model::digest::Digest;
use crate::model::reference::LOCAL;
use crate::model::versions::{self, Range};
use crate::util::error::{Class, Error, Result};
use crate::util::members::Tar;
use crate::util::yaml::{self, Duplicates, Node, Value};

pub const CONFIG_TYPE: &str = "application/vnd.cncf.helm.config.v1+json";
pub const ARCHIVE_TYPE: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
pub const PROVENANCE_TYPE: &str = "application/vnd.cncf.helm.chart.provenance.v1.prov";
pub const MAX_INDEX_SIZE: u64 = 256 << 20;
const MAX_UNPACKED: u64 = 1 << 30;

/// The OCI tag of a version. A tag cannot hold `+`, so Helm writes `_`.
pub fn tag(version: &str) -> String {
    crate::model::versions::as_tag(version)
}

/// The name that Helm gives a chart's archive.
pub fn file_name(name: &str, version: &str) -> String {
    format!("{name}-{version}.tgz")
}

/// The name of a chart's record, unless it is held by path.
pub fn store_name(name: &str, version: &str) -> String {
    format!("{LOCAL}/charts/{}:{}", name.to_ascii_lowercase(), tag(version))
}

/// The version that Helm would take: the one asked for, else the highest in that range.
pub fn choose(mut versions: Vec<String>, asked: Option<&str>) -> Result<String> {
    if let Some(exact) = versions.iter().find(|version| Some(version.as_str()) == asked) {
        return Ok(exact.clone());
    }
    versions::sort(&mut versions);
    let range = Range::parse(asked.unwrap_or("*")).ok();
    let found = versions.iter().find(|version| range.as_ref().is_some_and(|range| range.matches(version)));
    found.cloned().ok_or_else(|| {
        Error::failed(format!(
            "it has no version {}, only {}",
            asked.unwrap_or("that is a release"),
            crate::util::wording::some_of(&versions, 5)
        ))
    })
}

/// One version of a chart, as a repository's index lists it.
pub struct Release {
    pub version: String,
    /// Relative to the repository, absolute, or `oci://`.
    pub urls: Vec<String>,
    pub digest: Option<Digest>,
}

/// Each chart's releases in an `index.yaml`.
pub fn read_index(bytes: &[u8]) -> Result<HashMap<String, Vec<Release>>> {
    // The keys of a release are at depth 3. Only three of them are kept, since the others make up most of
    // an index.
    let charts =
        index_entries(bytes, |depth, key| depth != 3 || matches!(key, "version" | "urls" | "digest"))?;
    let release = |entry: &Node| {
        Some(Release {
            version: entry.text_at("version")?.to_owned(),
            urls: entry.get("urls")?.items().iter().filter_map(Node::text).map(str::to_owned).collect(),
            digest: entry.text_at("digest").and_then(|digest| Digest::from_hex(digest).ok()),
        })
    };
    Ok(charts
        .into_entries()
        .into_iter()
        .map(|(name, releases)| (name.value, releases.items().iter().filter_map(release).collect()))
        .collect())
}

/// Each chart's releases, with all that an `index.yaml` says of them.
pub fn index_as_json(bytes: &[u8]) -> Result<BTreeMap<String, Vec<Json>>> {
    let charts = index_entries(bytes, |_, _| true)?;
    let releases = |releases: &Node| {
        releases.items().iter().map(|release| to_json("", release)).filter(Json::is_object).collect()
    };
    Ok(charts.entries().iter().map(|(name, all)| (name.value.clone(), releases(all))).collect())
}

/// The `entries:` of an `index.yaml`. `wanted` is given the depth and name of each key, and says whether to
/// keep it.
fn index_entries(bytes: &[u8], wanted: fn(usize, &str) -> bool) -> Result<Node> {
    if crate::util::text::looks_like_html(bytes) {
        return Err(Error::failed("index.yaml looks like HTML")
            .hint("check that `repo:` is what `helm repo add` takes"));
    }
    let index = document(bytes, "index.yaml", wanted)?;
    let entries = index.into_entries().into_iter().rfind(|(key, _)| key.value == "entries");
    entries.map(|(_, charts)| charts).ok_or_else(|| Error::failed("index.yaml has no `entries:`"))
}

/// Parses the first YAML document of `file`, with only the keys that `wanted` keeps.
fn document(bytes: &[u8], file: &str, wanted: fn(usize, &str) -> bool) -> Result<Node> {
    let read = crate::util::text::borrow(bytes, file)
        .and_then(|text| yaml::pruned(&text, file, Duplicates::Keep, wanted).next().transpose());
    read.map_err(|error| error.with_class(Class::Failed))?
        .ok_or_else(|| Error::failed(format!("{file} is empty")))
}

/// What a chart's `Chart.yaml` says.
pub struct Metadata {
    pub name: String,
    pub version: String,
    /// All of it, as the config of the chart's OCI manifest.
    pub json: String,
}

impl Metadata {
    /// Reads the `Chart.yaml` in the top folder of a chart's archive.
    pub fn of_archive(archive: impl Read) -> Result<Self> {
        let not_a_chart =
            |cause: std::io::Error| Error::failed(format!("it is not a chart's archive: {cause}"));
        let mut tar =
            Tar::new(crate::util::compress::limited_reader(archive, MAX_UNPACKED).map_err(not_a_chart)?);
        for entry in tar.members().map_err(not_a_chart)? {
            let entry = entry.map_err(not_a_chart)?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            if path.trim_start_matches("./").split_once('/').is_some_and(|(_, rest)| rest == "Chart.yaml") {
                let mut bytes = Vec::new();
                entry.take(crate::model::manifest::MAX_SIZE).read_to_end(&mut bytes).map_err(not_a_chart)?;
                return Self::of_chart_file(&bytes);
            }
        }
        Err(Error::failed("it is not a chart's archive: it has no Chart.yaml"))
    }

    /// Reads a `Chart.yaml`.
    pub fn of_chart_file(bytes: &[u8]) -> Result<Self> {
        Self::of_document(&document(bytes, "Chart.yaml", |_, _| true)?)
    }

    /// From the config of a chart's OCI manifest.
    pub fn of_config(config: &[u8]) -> Result<Self> {
        Self::of_document(&document(config, "the chart's config", |_, _| true)?)
    }

    fn of_document(chart: &Node) -> Result<Self> {
        let name = chart.text_at("name").unwrap_or_default();
        let version = chart.text_at("version").unwrap_or_default();
        if name.contains('/')
            || store_name(name, version).parse::<crate::model::reference::Reference>().is_err()
        {
            let said = crate::util::wording::excerpt(&format!("{name} {version}"), 100);
            return Err(Error::failed(format!("its Chart.yaml has no usable name and version: `{said}`")));
        }
        Ok(Self { name: name.into(), version: version.into(), json: to_json("", chart).to_string() })
    }
}

/// Converts the value of `key` in a `Chart.yaml` or an index to JSON. Every scalar becomes a string, except
/// for Helm's three boolean keys, where they are not annotations.
fn to_json(key: &str, node: &Node) -> Json {
    match &node.value {
        Value::Null => Json::Null,
        Value::Text(text) if matches!(key, "deprecated" | "enabled" | "removed") => (text == "true").into(),
        Value::Text(text) => text.as_str().into(),
        Value::List(items) => items.iter().map(|item| to_json("", item)).collect(),
        Value::Map(entries) => {
            let inner = |name: &'_ str| if key == "annotations" { String::new() } else { name.to_owned() };
            Json::Object(
                entries
                    .iter()
                    .map(|(name, value)| (name.value.clone(), to_json(&inner(name), value)))
                    .collect(),
            )
        }
    }
}

/// Whether `version` is the one asked for, or in that range. A tag such as `stable` may stand for any.
pub fn satisfies(version: &str, asked: &str) -> bool {
    tag(version) == tag(asked) || Range::parse(asked).ok().is_none_or(|range| range.matches(version))
}

/// The chart's name in `text`, which is either that name or `<name>-<version>`.
pub fn name_in<'a>(text: &'a str, version: &str) -> &'a str {
    text.strip_suffix(version).and_then(|rest| rest.strip_suffix('-')).unwrap_or(text)
}
