//! How clusters use files: a deployer names one by its URL, which on the mirror is below `/files/`.

use std::collections::HashMap;

use futures_util::future::LocalBoxFuture;

use super::Files;
use super::answer::lookup;
use super::entry::File;
use crate::check::finding::{Problem, Reason};
use crate::check::in_cluster::fetch::{Fetch, absorb_as, needs_our_server, unlisted};
use crate::check::in_cluster::paths::{endings, path_of, upstream_url};
use crate::check::in_cluster::{InCluster, SourceTaker};
use crate::check::needs::Needs;
use crate::check::remote::Registry;
use crate::check::report::Report;
use crate::discover::cluster::UsedSource;
use crate::discover::gitops::{Source, SourceType};
use crate::kinds::ArtifactKind;
use crate::model::url::HttpUrl;
use crate::plan::Plan;
use crate::store::names::file_path;
use crate::store::{Artifact, Kind, View};
use crate::util::error::Result;

impl InCluster for Files {
    fn answering(&self, view: &View, source: &Source) -> Vec<usize> {
        if source.kind != SourceType::File {
            return Vec::new();
        }
        let mirrored = path_of(&source.url).and_then(|path| mirrored_url(&path));
        let urls = mirrored.iter().chain([&source.url]);
        urls.filter_map(|url| view.artifacts.element_offset(lookup(view, url)?)).collect()
    }

    fn may_mean(&self, view: &View, source: &UsedSource) -> Vec<usize> {
        let UsedSource::File { url, .. } = source else { return Vec::new() };
        let (path, _) = file_path(url).unwrap_or_default();
        let by_path = view.derived(|| ByPath::new(view));
        endings(&path).filter_map(|path| by_path.0.get(path)).flatten().copied().collect()
    }

    fn fetched_with(&self, _: &View, _: &Artifact) -> Vec<usize> {
        Vec::new()
    }

    fn is_sandbox(&self, _: &Artifact) -> bool {
        false
    }

    fn offer_sources(&self, _: &mut Needs, _: &mut SourceTaker<'_>) {}

    fn has_route(&self, source: &Source, path: &str) -> Result<bool, Problem> {
        Ok(requested(source, path)?.is_some())
    }

    fn not_checked(&self, _: &Fetch) -> Option<&'static str> {
        None
    }

    fn check_stored(&self, fetches: &[Fetch], view: &View, deep: bool, report: &mut Report) {
        for fetch in fetches {
            let Some(needs) = needs_of(fetch) else { continue };
            let mut own = Report::default();
            self.answer(&needs, view, deep, &mut own);
            absorb_as(&fetch.subject, own, report);
        }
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
    for fetch in fetches {
        let Some(needs) = needs_of(fetch) else { continue };
        if !registry.ours {
            report.fail(&fetch.subject, needs_our_server());
            continue;
        }
        let mut own = Report::default();
        Files.ask(&needs, registry, &mut own).await;
        absorb_as(&fetch.subject, own, report);
    }
}

/// The URL that the server mirrors at `path`, if that is a path of files.
fn mirrored_url(path: &str) -> Option<String> {
    path.strip_prefix("files/").map(upstream_url)
}

/// The file that a source asks for at this path of the mirror.
fn requested(source: &Source, path: &str) -> Result<Option<File>, Problem> {
    let Some(url) = mirrored_url(path).filter(|_| source.kind == SourceType::File) else { return Ok(None) };
    let url = url.parse::<HttpUrl>().map_err(|error| Reason::Unresolved.of(error))?;
    Ok(Some(File::new(url)))
}

/// What a fetch of a file needs. Each is checked by itself, so that its findings can take the fetch's name.
fn needs_of(fetch: &Fetch) -> Option<Needs> {
    let (source, path) = fetch.at_path()?;
    let file = requested(source, path).ok()??;
    Some(unlisted(Plan { files: vec![fetch.want(file)], ..Plan::default() }, Vec::new()))
}

/// The positions of the current files, by their paths on the server.
struct ByPath(HashMap<String, Vec<usize>>);

impl ByPath {
    fn new(view: &View) -> Self {
        let mut table = HashMap::<String, Vec<usize>>::new();
        for (position, record) in view.positions().filter(|(_, record)| record.kind == Kind::File) {
            for (path, _) in record.aliases.iter().chain([&record.name]).filter_map(|url| file_path(url)) {
                table.entry(path).or_default().push(position);
            }
        }
        Self(table)
    }
}
