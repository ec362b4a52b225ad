//! How clusters use charts: a deployer names one by its repository, or by the URL of its archive.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use super::record::Held;
use super::request::{self, HelmRequest};
use super::{Charts, answer, helm};
use crate::check::finding::{Problem, Subject};
use crate::check::in_cluster::fetch::{Fetch, needs_our_server};
use crate::check::in_cluster::paths::server_paths;
use crate::check::in_cluster::{InCluster, SourceTaker};
use crate::check::needs::Needs;
use crate::check::provenance;
use crate::check::remote::Registry;
use crate::check::report::Report;
use crate::discover::cluster::UsedSource;
use crate::discover::gitops::{Source, SourceType};
use crate::store::names::file_path;
use crate::store::{Artifact, View};
use crate::util::error::Result;

impl InCluster for Charts {
    fn answering(&self, view: &View, source: &Source) -> Vec<usize> {
        let position =
            |request: HelmRequest<'_>| view.artifacts.element_offset(request.find(view).ok()?.artifact);
        match source.kind {
            SourceType::Chart => {
                let (repository, name) = source.split();
                let version = source.version.as_deref();
                let paths = server_paths(repository, "helm");
                paths.filter_map(|path| position(HelmRequest { repository: &path, name, version })).collect()
            }
            SourceType::File => {
                let paths = server_paths(&source.url, "helm");
                paths.filter_map(|path| position(HelmRequest::of_archive(&path)?)).collect()
            }
            SourceType::Artifact | SourceType::Git | SourceType::Listed => Vec::new(),
        }
    }

    fn may_mean(&self, view: &View, source: &UsedSource) -> Vec<usize> {
        match source {
            UsedSource::Chart { name, version, resolved, .. } => {
                of_version(view, name, version.as_deref(), resolved.as_deref())
            }
            UsedSource::File { url, .. } => of_archive(view, url),
            UsedSource::Artifact { .. } | UsedSource::Git { .. } => Vec::new(),
        }
    }

    fn fetched_with(&self, _: &View, _: &Artifact) -> Vec<usize> {
        Vec::new()
    }

    fn is_sandbox(&self, _: &Artifact) -> bool {
        false
    }

    fn offer_sources(&self, needs: &mut Needs, takes: &mut SourceTaker<'_>) {
        let Needs { plan, lock, .. } = needs;
        plan.charts.retain(|want| {
            let path = want.path();
            let (repository, name) = path.rsplit_once('/').unwrap_or_default();
            let source = Source::chart(repository, name, want.version.as_deref());
            let is_pinned = !matches!(answer::standing(lock, want), Ok(None));
            !want.by_path || is_pinned || !takes(source, want.arch, &want.origin)
        });
    }

    fn has_route(&self, source: &Source, path: &str) -> Result<bool, Problem> {
        Ok(requested(source, path).is_some())
    }

    fn not_checked(&self, _: &Fetch) -> Option<&'static str> {
        None
    }

    fn check_stored(&self, fetches: &[Fetch], view: &View, _: bool, report: &mut Report) {
        request::check_stored(&requests(fetches), view, report);
    }

    fn check_served<'a>(
        &self,
        fetches: &'a [Fetch],
        registry: &'a Registry<'_>,
        report: &'a mut Report,
    ) -> LocalBoxFuture<'a, ()> {
        Box::pin(check_served(fetches, registry, report))
    }
}

async fn check_served(fetches: &[Fetch], registry: &Registry<'_>, report: &mut Report) {
    let requests = requests(fetches);
    if registry.ours {
        return request::check_served(&requests, registry, report).await;
    }
    for (subject, _) in requests {
        report.fail(subject, needs_our_server());
    }
}

/// The chart that a source asks for at this path of the mirror.
fn requested<'a>(source: &'a Source, path: &'a str) -> Option<HelmRequest<'a>> {
    match source.kind {
        SourceType::Git => None,
        // The server has an archive there as a plain file.
        SourceType::File if path.starts_with("files/") => None,
        SourceType::File => HelmRequest::of_archive(path),
        SourceType::Chart | SourceType::Listed | SourceType::Artifact => {
            let (repository, name) = path.rsplit_once('/')?;
            Some(HelmRequest { repository, name, version: source.version.as_deref() })
        }
    }
}

/// The fetches from the server's Helm repositories.
fn requests(fetches: &[Fetch]) -> Vec<(&Subject, HelmRequest<'_>)> {
    let mut requests = Vec::new();
    for fetch in fetches {
        if let Some(request) = fetch.at_path().and_then(|(source, path)| requested(source, path)) {
            requests.push((&fetch.subject, request));
        }
    }
    requests
}

/// The positions of all charts, the superseded ones included, by their names in lower case.
struct ByName(HashMap<String, Vec<usize>>);

impl ByName {
    fn of(view: &View) -> Arc<Self> {
        view.derived(|| Self::new(view))
    }

    fn new(view: &View) -> Self {
        let mut table = HashMap::<String, Vec<usize>>::new();
        for (position, record) in view.artifacts.iter().enumerate() {
            if let Some(held) = Held::of(record) {
                table.entry(held.name.to_ascii_lowercase()).or_default().push(position);
            }
        }
        Self(table)
    }
}

/// The charts of this name, from whichever repository, in the version that is installed or would be.
fn of_version(view: &View, name: &str, asked: Option<&str>, installed: Option<&str>) -> Vec<usize> {
    let last_segment = name.rsplit('/').next().unwrap_or(name);
    let by_name = ByName::of(view);
    let named = by_name.0.get(&last_segment.to_ascii_lowercase()).into_iter().flatten();
    let held = |position: &usize| Some((*position, Held::of(&view.artifacts[*position])?));
    let charts = Vec::from_iter(named.filter_map(held));

    // Each repository may have another highest version.
    let mut offered = BTreeMap::<_, Vec<String>>::new();
    for (_, chart) in charts.iter().filter(|(_, chart)| !chart.artifact.superseded) {
        let own = chart.artifact.family().1;
        for repository in provenance::sources(chart.artifact).chain([own.as_str()]) {
            let key = (repository.to_owned(), chart.artifact.pushed);
            offered.entry(key).or_default().push(chart.version.to_owned());
        }
    }
    let chosen = Vec::from_iter(offered.into_values().filter_map(|all| helm::choose(all, asked).ok()));
    let wanted = Vec::from_iter(chosen.iter().map(String::as_str).chain(asked).chain(installed).map(release));
    let found = charts.iter().filter(|(_, chart)| wanted.contains(&release(chart.version)));
    found.map(|(position, _)| *position).collect()
}

/// The charts that the URL of an archive may stand for.
fn of_archive(view: &View, url: &str) -> Vec<usize> {
    let (path, _) = file_path(url).unwrap_or_default();
    let file_name = path.rsplit('/').next().unwrap_or_default();
    let has_name = |position: &usize| {
        Held::of(&view.artifacts[*position]).is_some_and(|chart| chart.file_name() == file_name)
    };
    let by_name = ByName::of(view);
    by_name.0.values().flatten().copied().filter(has_name).collect()
}

/// A chart's version without a `v` in front and without its build, which Flux may add.
fn release(version: &str) -> &str {
    let version = version.trim_start_matches('v');
    version.split(['+', '_']).next().unwrap_or(version)
}
