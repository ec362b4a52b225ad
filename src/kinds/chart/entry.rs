//! What an entry under `charts:` asks for.
//!
//! `schema` has the entry as it is written. Here its variables are filled in, its sources are parsed, and
//! entries for the same chart are merged.

use super::render::Render;
use super::{folder, helm, schema};
use crate::lock::update::Update;
use crate::model::digest::Digest;
use crate::model::reference::Reference;
use crate::model::url::HttpUrl;
use crate::plan::own::{self, Own};
use crate::plan::scope::{Place, Scope, Wanted};
use crate::plan::want::{Owners, Want, agree, extend_new, merge};
use crate::util::error::{Error, Result};
use crate::util::yaml::At;
use std::collections::HashMap;

/// One listed chart, with its variables filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Chart {
    /// The chart's name if `named`, or else its archive's file name without `.tgz`.
    pub name: String,
    /// False if the entry gives only a `url:`, so that the chart's real name is not known yet.
    pub named: bool,
    /// A version or a range; `None` is the highest release.
    pub version: Option<String>,
    /// The listed source, then its alternates.
    pub sources: Vec<ChartSource>,
    pub sha256: Option<Digest>,
    /// The chart is held under its repository's path, because a client asks for it there or another chart
    /// has its name. See the module `by_path`.
    pub by_path: bool,
    /// The ways in which it is to be rendered, to find its images.
    pub renders: Vec<Render>,
    /// Set if the entry has a `path:`. The name, the version and `sha256` are then what the path holds.
    pub own: Option<Own>,
}

impl Chart {
    /// A chart that a cluster asks for by its repository's URL and its name. It is held by path.
    pub fn in_repository(repository: &str, name: &str, version: Option<String>) -> Result<Self> {
        let source = match repository.starts_with("oci://") {
            true => ChartSource::Registry(format!("{repository}/{name}").parse()?),
            false => ChartSource::Repo(repository.parse()?),
        };
        Ok(Self {
            name: name.into(),
            named: true,
            version,
            sources: vec![source],
            sha256: None,
            by_path: true,
            renders: Vec::new(),
            own: None,
        })
    }

    /// Where the chart is listed to come from, as one string: `<repository>/<name>`, its `oci://` name, or
    /// its archive's URL.
    pub fn path(&self) -> String {
        match &self.sources[0] {
            repo @ ChartSource::Repo(_) => format!("{}/{}", repo.name(), self.name),
            other => other.name(),
        }
    }

    /// Its path, followed by a space and its version if it has one.
    fn path_label(&self) -> String {
        self.version.iter().fold(self.path(), |path, version| format!("{path} {version}"))
    }

    /// The URL of its archive, as the lock names it, if the entry is listed by `url:`.
    pub fn archive(&self) -> Option<String> {
        match self.sources.first()? {
            ChartSource::Archive(url) => Some(url.name()),
            _ => None,
        }
    }

    /// Fails unless a chart whose `Chart.yaml` has this name and version is what the entry asks for.
    pub fn check_identity(&self, name: &str, version: &str) -> Result<()> {
        let number = |text: &str| {
            let parsed = semver::Version::parse(text.trim_start_matches('v')).ok()?;
            Some((parsed.major, parsed.minor, parsed.patch))
        };
        // A file's name says a version only if it has the form that Helm gives it.
        let in_file_name = self.name.strip_prefix(name).and_then(|rest| number(rest.strip_prefix('-')?));
        let named = match self.named {
            true => self.name.eq_ignore_ascii_case(name),
            false => in_file_name.is_none_or(|stated| Some(stated) == number(version)),
        };
        if named && self.version.as_deref().is_none_or(|asked| helm::satisfies(version, asked)) {
            return Ok(());
        }
        Err(Error::failed(format!("it is the chart {name} {version}, not {}", self.label()))
            .hint("check its `version:`, `sha256:` and alternates; if a `ref:` holds a chart of another name, give that as `name:`"))
    }

    /// Its key in the lock: `name:version` as listed, or its path and version.
    pub fn label(&self) -> String {
        match &self.version {
            _ if self.by_path => self.path_label(),
            Some(version) => format!("{}:{version}", self.name),
            None => self.name.clone(),
        }
    }
}

/// One place to get a chart from.
#[derive(Clone, Debug, PartialEq)]
pub enum ChartSource {
    /// A Helm repository, which has an `index.yaml`.
    Repo(HttpUrl),
    /// A repository in an OCI registry. The reference's tag is ignored, since the entry has the version.
    Registry(Reference),
    /// The URL of the chart's `.tgz`.
    Archive(HttpUrl),
}

impl Wanted for Chart {
    type Written = Vec<At<schema::Chart>>;

    const DEPENDS_ON_WHOLE_LISTS: bool = true;

    fn add(written: &Self::Written, place: &Place<'_>, wants: &mut Vec<Want<Self>>) -> Result<()> {
        for entry in written {
            place.add(wants, entry.line, &entry.arch, || read_entry(&place.scope, entry))?;
        }
        Ok(())
    }

    fn merge(wants: &mut Vec<Want<Self>>) -> Result<()> {
        // Of the charts with one name and version, the first keeps the short name. Those from other
        // repositories are held by path.
        let mut first = HashMap::new();
        for want in wants.iter_mut().filter(|want| want.archive().is_none()) {
            want.item.by_path |=
                *first.entry((want.label(), want.arch)).or_insert_with(|| want.path()) != want.path();
        }
        merge(wants, Chart::label, |kept, other| {
            own::agree(
                kept.own.as_ref(),
                other.own.as_ref(),
                "give one of the charts another name or version",
            )?;
            kept.sha256 = agree("sha256", kept.sha256, other.sha256)?;
            if kept.path() != other.path() {
                return Err(Error::invalid("two places give a chart of this name and version")
                    .hint("a chart at a `url:` is served by its name: keep one, or put the other under `alternates:`"));
            }
            extend_new(&mut kept.sources, other.sources);
            extend_new(&mut kept.renders, other.renders);
            Ok(())
        })?;
        for pair in wants.windows(2).filter(|pair| pair[0].label() == pair[1].label()) {
            own::agree(
                pair[0].own.as_ref(),
                pair[1].own.as_ref(),
                "give one of the charts another name or version",
            )
            .map_err(|error| error.at(pair[1].origin.clone()))?;
        }
        // One name and version is served once, so all architectures share their sources.
        for same_chart in wants.chunk_by_mut(|left, right| left.label() == right.label()) {
            let mut sources = Vec::new();
            for want in same_chart.iter() {
                extend_new(&mut sources, want.sources.clone());
            }
            for want in same_chart.iter_mut() {
                want.item.sources.clone_from(&sources);
            }
        }
        Ok(())
    }

    /// Notes which charts are held by path, for [`give_way`]. Each is claimed for the empty name, which no
    /// chart has, so that `Owners::owns` is false for exactly these charts.
    fn claim_names(wants: &[Want<Self>], owners: &mut Owners) {
        for want in wants.iter().filter(|want| want.by_path) {
            owners.claim(want.path_label(), String::new());
        }
    }

    /// Marks the charts that are held by path in the complete lists, so that a run on only some components
    /// gives them the same names.
    fn give_way(wants: &mut Vec<Want<Self>>, owners: &Owners) -> Result<()> {
        for want in wants.iter_mut() {
            want.item.by_path |= !owners.owns(&want.path_label(), &want.name);
        }
        Self::merge(wants)
    }
}

/// Reads one entry and fills in its variables.
fn read_entry(scope: &Scope<'_>, entry: &At<schema::Chart>) -> Result<Chart> {
    if let Some(path) = &entry.path {
        return read_own(scope, entry, path);
    }
    let name = scope.fill(&entry.name)?;
    let mut version = scope.fill(&entry.version)?;
    // Reads the listed source or an alternate. Its own form says what it is, and failing that the key that
    // the entry uses: `repo:`, `ref:` or `url:`.
    let source = |text: &str| -> Result<ChartSource> {
        let text = scope.text(text)?;
        match (&entry.repo, &name) {
            _ if text.ends_with(".tgz") => text.parse().map(ChartSource::Archive),
            (Some(_), Some(name)) if text.starts_with("oci://") => {
                format!("{}/{name}", text.trim_end_matches('/')).parse().map(ChartSource::Registry)
            }
            _ if text.starts_with("oci://") || (entry.reference.is_some() && !text.contains("://")) => {
                text.parse().map(ChartSource::Registry)
            }
            _ if entry.url.is_some() => text.parse().map(ChartSource::Archive),
            _ => text.parse().map(ChartSource::Repo),
        }
    };
    let mut sources = match (&entry.repo, &entry.reference, &entry.url) {
        (Some(text), None, None) | (None, Some(text), None) | (None, None, Some(text)) => {
            vec![source(text)?]
        }
        _ => {
            return Err(Error::invalid(
                "a chart needs one of `repo:` with `name:`, `ref:`, `url:` and `path:`",
            ));
        }
    };
    let named = name.is_some() || !matches!(sources[0], ChartSource::Archive(_));
    let name = match (&sources[0], name.clone()) {
        (ChartSource::Registry(reference), name) => {
            // A tag in the reference is the chart's version, with `_` for `+`. `latest` is only what a
            // reference gets when it has no tag.
            let tag = reference.tag.as_ref().filter(|tag| *tag != "latest").map(|tag| tag.replace('_', "+"));
            version = agree("version", version, tag)?;
            // With `repo:`, the name is already the reference's last segment. With `ref:`, a `name:`
            // overrides that segment.
            name.filter(|_| entry.repo.is_none())
                .unwrap_or_else(|| reference.repository.rsplit('/').next().unwrap_or_default().to_owned())
        }
        (_, Some(name)) => name,
        (ChartSource::Archive(url), None) => url.basename().trim_end_matches(".tgz").to_owned(),
        (ChartSource::Repo(_), None) => {
            return Err(Error::invalid("this chart has `repo:` but no `name:`"));
        }
    };
    sources.extend(scope.each(&entry.alternates, source)?);
    let sha256 = scope.fill(&entry.sha256)?.as_deref().map(Digest::from_hex).transpose()?;
    let renders = Vec::from_iter(Render::read(scope, entry, named.then_some(&name))?);
    Ok(Chart { name, named, version, sources, sha256, by_path: false, renders, own: None })
}

/// Reads an entry that has a `path:`. A chart that cannot be read goes by the path as it is written.
fn read_own(scope: &Scope<'_>, entry: &At<schema::Chart>, written: &str) -> Result<Chart> {
    own::refuse_keys(&[
        ("repo", entry.repo.is_some()),
        ("ref", entry.reference.is_some()),
        ("url", entry.url.is_some()),
        ("alternates", !entry.alternates.is_empty()),
    ])?;
    let path = own::path(scope, written)?;
    let own = if path.is_dir() { Own::made(path.clone(), folder::pack(&path)) } else { Own::file(path) };
    let own = own.expecting(scope.fill(&entry.sha256)?.as_deref().map(Digest::from_hex).transpose()?);
    let name = scope.fill(&entry.name)?;
    let version = scope.fill(&entry.version)?;
    let (own, name, version) = match identify_own(&own, name.as_deref(), version.as_deref()) {
        Ok(chart) => (own, chart.name, Some(chart.version)),
        Err(error) => (own.failing(error), scope.text(written)?, None),
    };
    let file = helm::file_name(&name, version.as_deref().unwrap_or_default());
    let renders = Vec::from_iter(Render::read(scope, entry, version.as_ref().map(|_| name.as_str()))?);
    Ok(Chart {
        name,
        named: true,
        version,
        sources: vec![ChartSource::Archive(own::url(&format!("charts/{file}")))],
        sha256: own.digest(),
        by_path: false,
        renders,
        own: Some(own),
    })
}

/// The `Chart.yaml` of a chart on disk. Fails unless it has the name and version that the entry states, if any.
fn identify_own(own: &Own, name: Option<&str>, version: Option<&str>) -> Result<helm::Metadata> {
    let chart = helm::Metadata::of_archive(own.open()?)?;
    if crate::model::versions::parse(&chart.version).is_none() {
        return Err(Error::failed(format!("Helm does not take `{}` as a chart's version", chart.version))
            .hint("give it one such as 1.0.0"));
    }
    if name.is_some_and(|name| !name.eq_ignore_ascii_case(&chart.name))
        || version.is_some_and(|asked| !helm::satisfies(&chart.version, asked))
    {
        return Err(Error::failed(format!("it is the chart {} {}", chart.name, chart.version))
            .hint("change the entry's `name:` and `version:`, or leave them out"));
    }
    Ok(chart)
}

impl ChartSource {
    /// What the lock and the store call it.
    pub fn name(&self) -> String {
        match self {
            Self::Repo(url) => url.to_string().trim_end_matches('/').to_owned(),
            Self::Registry(reference) => format!("oci://{}", reference.repo()),
            Self::Archive(url) => url.name(),
        }
    }
}

impl Want<Chart> {
    /// Whether `--update` moves its pin on.
    pub fn is_moved_by(&self, update: &Update) -> bool {
        update.covers("chart", &self.components, &[&self.name, &self.label()])
    }
}
