//! What `outdated` asks of charts: the versions in a Helm repository's index or among a registry's tags, and
//! whether one of them can be fetched.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use super::entry::{Chart, ChartSource};
use super::helm::{self, Release};
use super::{Charts, pin};
use crate::kinds::{file, image};
use crate::lock::document::Lock;
use crate::model::digest::Digest;
use crate::model::reference::Reference;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Failure, Fault, first, first_of};
use crate::plan::Plan;
use crate::plan::list::Component;
use crate::plan::mirrors::Mirrors;
use crate::plan::want::Want;
use crate::util::error::Result;
use crate::util::fs::blocking;
use crate::util::yaml::Value;
use crate::versions::{
    Choice, EntryText, Item, Lookup, Moved, Newer, Offered, Part, Shortfall, SingleEntry, Survey, Versions,
    shape,
};

impl Versions for Charts {
    fn entries(&self, block: &Component) -> Vec<SingleEntry> {
        let alone = |entry| Component { charts: vec![entry], ..Component::default() };
        block.charts.iter().map(|entry| SingleEntry::new(entry.line, alone(entry.clone()))).collect()
    }

    fn each_text(&self, entry: &mut Component, visit: &mut dyn FnMut(EntryText<'_>)) {
        for chart in entry.charts.iter_mut().map(|chart| &mut chart.value) {
            let keys = [
                ("version", chart.path.is_none().then_some(Part::Whole), &mut chart.version),
                ("ref", Some(Part::Tag), &mut chart.reference),
                ("url", Some(Part::Path), &mut chart.url),
                ("repo", None, &mut chart.repo),
                ("name", None, &mut chart.name),
                ("path", None, &mut chart.path),
            ];
            for (key, part, text) in keys {
                if let Some(text) = text {
                    visit(EntryText { key, part, text });
                }
            }
            for alternate in &mut chart.alternates {
                let part = if alternate.ends_with(".tgz") { Part::Path } else { Part::Tag };
                visit(EntryText { key: "alternates", part: Some(part), text: &mut alternate.value });
            }
            for values in &mut chart.values {
                if let Value::Text(text) = &mut values.value.0.value {
                    visit(EntryText { key: "values", part: None, text });
                }
            }
        }
    }

    fn items(&self, plan: &Plan, lock: &Lock) -> Vec<Item> {
        let item = |want: &Want<Chart>| Item {
            name: want.path(),
            ..Item::new("chart", label(want), choice(want, lock), want)
        };
        plan.charts.iter().map(item).collect()
    }

    fn newer_pins<'a>(&self, _: &'a Survey<'a>, _: &'a Plan) -> LocalBoxFuture<'a, Vec<Newer>> {
        Box::pin(async { Vec::new() })
    }
}

fn label(chart: &Chart) -> String {
    match &chart.version {
        Some(version) if chart.archive().is_none() => format!("{}:{version}", chart.path()),
        _ => chart.path(),
    }
}

fn choice(chart: &Chart, lock: &Lock) -> Choice {
    let is_one_version = |text: &str| semver::Version::parse(text.trim_start_matches('v')).is_ok();
    match &chart.version {
        _ if chart.own.is_some() => Choice::Own,
        _ if chart.archive().is_some() => Choice::Unlisted,
        Some(version) if is_one_version(version) => Choice::Exact(version.clone()),
        _ => Choice::Range(pin::standing(&lock.charts, &lock.sources, chart).map(|pin| pin.version.clone())),
    }
}

/// One place to ask, which may be a mirror.
struct Place(ChartSource);

impl std::fmt::Display for Place {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0.name())
    }
}

/// The mirrors of a listed source, and then the source itself.
fn places(mirrors: &Mirrors, source: &ChartSource) -> Vec<Place> {
    let sources: Vec<ChartSource> = match source {
        ChartSource::Repo(url) => mirrors.for_url(url).into_iter().map(ChartSource::Repo).collect(),
        ChartSource::Archive(url) => mirrors.for_url(url).into_iter().map(ChartSource::Archive).collect(),
        ChartSource::Registry(name) => {
            mirrors.for_image(name).into_iter().map(ChartSource::Registry).collect()
        }
    };
    sources.into_iter().map(Place).collect()
}

impl Lookup for Want<Chart> {
    fn offered<'a>(&'a self, survey: &'a Survey<'a>) -> LocalBoxFuture<'a, Offered> {
        Box::pin(async move {
            let names = self.sources.iter().map(|source| places(&survey.job.mirrors, source));
            let list = async |place: &Place| versions(survey, &place.0, &self.name).await;
            let mut offered = Offered::ask(names, list).await;
            // Helm finds a version with or without its `v`, so each is offered in both ways.
            let bare =
                offered.versions.iter().map(|version| version.trim_start_matches('v').replace('_', "+"));
            offered.versions = bare.flat_map(|version| [format!("v{version}"), version]).collect();
            offered
        })
    }

    fn shortfalls<'a>(
        &'a self,
        survey: &'a Survey<'a>,
        numbers: &'a str,
    ) -> LocalBoxFuture<'a, Vec<Shortfall>> {
        Box::pin(async move {
            if let Some(own) = &self.own {
                return Vec::from_iter(own.content().err().map(|error| Shortfall::Lacks(error.message)));
            }
            let is_of_version = |(position, source): &(usize, &ChartSource)| match source {
                ChartSource::Archive(url) => *position == 0 || shape::mentions(url.expose().path(), numbers),
                _ => true,
            };
            let listed = self.sources.iter().enumerate().filter(is_of_version);
            let all = listed.flat_map(|(_, source)| places(&survey.job.mirrors, source));
            let found = first(all, async |place: Place| find(survey, &place, self).await).await;
            Vec::from_iter(found.err().map(|failure| Shortfall::of(label(self), failure)))
        })
    }

    fn moved<'a>(&'a self, survey: &'a Survey<'a>) -> LocalBoxFuture<'a, Result<Option<Moved>>> {
        Box::pin(async move {
            let lock = &survey.job.lock;
            let pin = pin::standing(&lock.charts, &lock.sources, self).filter(|_| self.archive().is_none());
            let Some(pin) = pin else { return Ok(None) };
            let all =
                Vec::from_iter(self.sources.iter().flat_map(|source| places(&survey.job.mirrors, source)));
            let stated =
                async |place: &Place| stated_digest(survey, &place.0, &self.name, &pin.version).await;
            let is_other = |digest: &Digest| *digest != pin.digest && Some(*digest) != pin.manifest;
            let now = first_of(&all, stated).await.map(|(position, digest)| {
                // A registry states the digest of a manifest, which a pin from elsewhere does not have.
                let is_comparable =
                    pin.manifest.is_some() || !matches!(all[position].0, ChartSource::Registry(_));
                digest.filter(|digest| is_comparable && is_other(digest))
            });
            Moved::judge(format!("{}:{}", self.path(), pin.version), pin.manifest.unwrap_or(pin.digest), now)
        })
    }

    fn at(&self, version: &str) -> Option<Rc<dyn Lookup>> {
        let mut other = self.clone();
        other.item.version = Some(version.to_owned());
        Some(Rc::new(other))
    }
}

async fn index(survey: &Survey<'_>, repo: &HttpUrl) -> Result<Arc<HashMap<String, Vec<Release>>>, Fault> {
    let read = async {
        let bytes = survey.job.client.get(&repo.child("index.yaml"), helm::MAX_INDEX_SIZE).await?;
        blocking(move || helm::read_index(&bytes)).await.map_err(Fault::unusable)
    };
    survey.once(&repo.name(), read).await
}

/// The versions of a chart at one place, as that spells them.
async fn versions(survey: &Survey<'_>, source: &ChartSource, name: &str) -> Result<Vec<String>, Fault> {
    match source {
        ChartSource::Repo(repo) => {
            let index = index(survey, repo).await?;
            Ok(index.get(name).into_iter().flatten().map(|release| release.version.clone()).collect())
        }
        ChartSource::Registry(reference) => image::newer::tags(survey, reference).await,
        ChartSource::Archive(_) => Ok(Vec::new()),
    }
}

/// The version that Helm would take at one place.
async fn chosen(
    survey: &Survey<'_>,
    source: &ChartSource,
    name: &str,
    asked: Option<&str>,
) -> Result<String, Fault> {
    helm::choose(versions(survey, source, name).await?, asked)
        .map_err(|error| Fault::new(Cause::Status(404), error))
}

/// The digest that a place states for one version: of the archive, or of the manifest.
async fn stated_digest(
    survey: &Survey<'_>,
    source: &ChartSource,
    name: &str,
    version: &str,
) -> Result<Option<Digest>, Fault> {
    match source {
        ChartSource::Repo(repo) => {
            let version = chosen(survey, source, name, Some(version)).await?;
            Ok(release(&*index(survey, repo).await?, name, &version).and_then(|release| release.digest))
        }
        ChartSource::Registry(reference) => {
            let tag = chosen(survey, source, name, Some(version)).await?;
            image::newer::digest_of(survey, &reference.with_tag(&tag)).await.map(Some)
        }
        ChartSource::Archive(_) => Ok(None),
    }
}

fn release<'a>(index: &'a HashMap<String, Vec<Release>>, name: &str, version: &str) -> Option<&'a Release> {
    index.get(name)?.iter().find(|release| release.version == version)
}

/// Fails unless the chart can be fetched from one place.
async fn find(survey: &Survey<'_>, place: &Place, chart: &Chart) -> Result<(), Failure> {
    let failed = |fault| Failure::of(place, fault);
    let version =
        async || chosen(survey, &place.0, &chart.name, chart.version.as_deref()).await.map_err(failed);
    match &place.0 {
        ChartSource::Archive(url) => file::newer::probe(survey, url).await.map_err(failed),
        ChartSource::Registry(reference) => {
            let tagged = reference.with_tag(&version().await?);
            image::newer::digest_of(survey, &tagged).await.map(drop).map_err(failed)
        }
        ChartSource::Repo(repo) => {
            let version = version().await?;
            let index = index(survey, repo).await.map_err(failed)?;
            let urls =
                release(&index, &chart.name, &version).map(|release| &release.urls[..]).unwrap_or_default();
            let is_listed = chart.sources.contains(&place.0);
            first(urls, async |url: &String| find_indexed(survey, repo, is_listed, url, &version).await).await
        }
    }
}

/// Fails unless the archive at a `url` in the index of `repo` is there. `repo` is a mirror unless `is_listed`.
async fn find_indexed(
    survey: &Survey<'_>,
    repo: &HttpUrl,
    is_listed: bool,
    url: &str,
    version: &str,
) -> Result<(), Failure> {
    let unusable = |error| Failure::of(repo, Fault::unusable(error));
    let mirrors = &survey.job.mirrors;
    if url.starts_with("oci://") {
        let indexed: Reference = url.parse().map_err(unusable)?;
        let names = mirrors.for_image(&indexed.with_tag(&helm::tag(version)));
        return first_of(&names, async |name| image::newer::digest_of(survey, name).await).await.map(drop);
    }
    let url = repo.child("").join(url).map_err(unusable)?;
    let urls = if url.same_origin(repo) && !is_listed { vec![url] } else { mirrors.for_url(&url) };
    first_of(&urls, async |url| file::newer::probe(survey, url).await).await.map(drop)
}
