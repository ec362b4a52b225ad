//! Finds the records with which the server may answer a name, as a pod or a deployer's source writes it.
//!
//! A name may be upstream's own, or may have the mirror's host in front. A store does not know that host, so here
//! any host may be the mirror. That suits a job that decides what to keep, and `preflight` is stricter.
//!
//! The lookups are those of the server. Each function returns positions in the view's records.

use std::collections::{BTreeSet, HashSet};

use crate::discover::gitops::{Source, SourceType};
use crate::kinds::chart::helm;
use crate::kinds::chart::request::HelmRequest;
use crate::kinds::file::answer::lookup;
use crate::kinds::git::record::{self, Repositories, Repository};
use crate::kinds::git::refs::{HEAD, Id, is_short_commit};
use crate::model::digest::Digest;
use crate::model::reference::{Reference, with_port};
use crate::model::url::HttpUrl;
use crate::model::versions::{self, Range};
use crate::store::View;
use crate::store::names::{Lookup, Repo, file_path, requested_file_path};
use crate::util::sync::Keyed;

/// The records that a pull of `written` may get now, by its tag and by its digest.
pub fn image(view: &View, written: &str) -> BTreeSet<usize> {
    let Ok(image) = written.parse::<Reference>() else { return BTreeSet::new() };
    let mut found = BTreeSet::new();
    if let Some(tag) = &image.tag {
        found.extend(tagged(view, &image, tag));
    }
    if let Some(digest) = image.digest {
        found.extend(build(view, written, digest));
    }
    found
}

/// The records in the repository of `written` that hold the index, manifest or config `digest`. Superseded ones
/// count, and so does one that cannot be read.
pub fn build(view: &View, written: &str, digest: Digest) -> BTreeSet<usize> {
    let Ok(image) = written.parse::<Reference>() else { return BTreeSet::new() };
    let members = repositories(view, &image).flat_map(|repo| repo.members.iter().copied());
    members.filter(|position| may_hold(view, *position, digest)).collect()
}

/// The records that a deployer may get for a chart, an OCI artifact, a Git revision or a file.
pub fn source(view: &View, source: &Source) -> BTreeSet<usize> {
    match source.kind {
        SourceType::Artifact if source.version.is_none() => image(view, &source.url),
        SourceType::Artifact => in_range(view, source),
        SourceType::Chart if source.url.starts_with("oci://") => in_range(view, source),
        SourceType::Chart => chart(view, source),
        SourceType::Git => git(view, source),
        SourceType::File => file(view, &source.url),
        SourceType::Listed => BTreeSet::new(),
    }
}

/// The tag that a deployer takes among `tags`, for a chart or a range of artifacts in a registry.
pub fn chosen_tag(source: &Source, mut tags: Vec<String>) -> Option<String> {
    let asked = source.version.as_deref().unwrap_or("*");
    if tags.contains(&helm::tag(asked)) {
        return Some(helm::tag(asked));
    }
    if let Some(filter) = &source.filter {
        let filter = regex::Regex::new(filter).ok()?;
        tags.retain(|tag| filter.is_match(tag));
    }
    let range = Range::parse(asked).ok()?;
    versions::sort(&mut tags);
    tags.into_iter().find(|tag| range.matches(tag))
}

/// The values of `ns` with which a pull may arrive: its registry if the node was sent to the mirror in place of
/// that, and none if that registry is the mirror.
fn namespaces(image: &Reference) -> [Option<&str>; 2] {
    [Some(&image.registry), None]
}

fn repositories<'a>(view: &'a View, image: &'a Reference) -> impl Iterator<Item = &'a Repo> {
    namespaces(image).into_iter().flat_map(|ns| view.names().candidates(&image.repository, ns))
}

/// The records that a tag gives. A short name that is ambiguous gives all that it may mean.
fn tagged(view: &View, image: &Reference, tag: &str) -> BTreeSet<usize> {
    let mut found = BTreeSet::new();
    for ns in namespaces(image) {
        match view.names().tag(&view.artifacts, &image.repository, ns, tag) {
            Lookup::Found(position) => found.extend([position]),
            Lookup::Ambiguous(_) => {
                let repos = view.names().candidates(&image.repository, ns);
                found.extend(repos.iter().filter_map(|repo| repo.tags.get(tag).copied()));
            }
            Lookup::Missing => {}
        }
    }
    found
}

/// The digests that one record reaches, or `None` if some of its manifests cannot be read.
struct Reached(Option<HashSet<Digest>>);

/// Whether a record reaches the index, manifest or config `digest`, or cannot be read.
pub fn may_hold(view: &View, position: usize, digest: Digest) -> bool {
    let walk = || {
        let record = &view.artifacts[position];
        let graph = view.store.walk(record.roots().chain(&record.answer));
        let blobs = graph.blobs.iter().map(|blob| blob.descriptor.digest);
        let origins = record.slots.iter().map(|slot| slot.origin);
        Reached(graph.unreadable.is_empty().then(|| blobs.chain(origins).collect()))
    };
    let walks = view.derived(Keyed::<usize, std::sync::OnceLock<Reached>>::default);
    let cell = walks.get_or(position, std::sync::OnceLock::new);
    cell.get_or_init(walk).0.as_ref().is_none_or(|digests| digests.contains(&digest))
}

/// The records of the version that a client chooses among a repository's tags.
fn in_range(view: &View, source: &Source) -> BTreeSet<usize> {
    let Ok(image) = source.url.parse::<Reference>() else { return BTreeSet::new() };
    let chosen =
        repositories(view, &image).filter_map(|repo| chosen_tag(source, repo.tags.keys().cloned().collect()));
    chosen.flat_map(|tag| tagged(view, &image, &tag)).collect()
}

/// A URL's own path, decoded and with no slash at either end.
pub fn path_of(url: &str) -> Option<String> {
    let url: HttpUrl = url.parse().ok()?;
    let path = percent_encoding::percent_decode_str(url.expose().path()).decode_utf8_lossy();
    Some(path.trim_matches('/').to_owned())
}

/// The server's paths for a URL: its own path, and the one below `root` at which the server mirrors it.
fn server_paths(url: &str, root: &str) -> impl Iterator<Item = String> {
    let mirrored = file_path(url).map(|(path, _)| format!("{root}/{path}"));
    path_of(url).into_iter().chain(mirrored)
}

fn chart(view: &View, source: &Source) -> BTreeSet<usize> {
    let (repository, name) = source.split();
    let position = |path: String| {
        let request = HelmRequest { repository: &path, name, version: source.version.as_deref() };
        view.artifacts.element_offset(request.find(view).ok()?.artifact)
    };
    server_paths(repository, "helm").filter_map(position).collect()
}

/// A URL that the server mirrors at `path`, which is what follows `/git/` or `/files/`. Such a path has no scheme, and
/// the server's lookups ignore it.
pub fn upstream_url(path: &str) -> String {
    let (host, rest) = path.split_once('/').unwrap_or((path, ""));
    let host = with_port(host);
    // A URL would drop the port that is its scheme's own.
    let scheme = if host.ends_with(":443") { "http" } else { "https" };
    format!("{scheme}://{host}/{rest}")
}

/// The records of a URL: a file, or the archive of a chart.
fn file(view: &View, url: &str) -> BTreeSet<usize> {
    let mirrored = path_of(url).and_then(|path| path.strip_prefix("files/").map(upstream_url));
    let files = mirrored.as_deref().into_iter().chain([url]).filter_map(|url| lookup(view, url));
    let chart = |path: String| Some(HelmRequest::of_archive(&path)?.find(view).ok()?.artifact);
    let charts = server_paths(url, "helm").filter_map(chart);
    files.chain(charts).filter_map(|record| view.artifacts.element_offset(record)).collect()
}

fn git(view: &View, source: &Source) -> BTreeSet<usize> {
    let all = Repositories::of(view);
    let mut found = BTreeSet::new();
    for path in server_paths(&source.url, "git") {
        let Some(named) = path.strip_prefix("git/") else { continue };
        if let Some(repository) = all.0.get(record::bare(&requested_file_path(named, None).0)) {
            found.extend(revision(repository, source.version.as_deref().unwrap_or(HEAD)));
        }
    }
    found
}

/// The records of a revision. A commit that no ref points at may be in the history of any.
fn revision(repository: &Repository, asked: &str) -> Vec<usize> {
    let position = |name: &str| repository.records.get(name).copied();
    let is_commit = asked.parse::<Id>().is_ok() || is_short_commit(asked);
    let resolved = repository.refs.resolve(asked).ok();
    let served = resolved.iter().flat_map(|target| record::served_as(asked, target));
    let mut found = Vec::from_iter(served.filter_map(position));
    if found.is_empty() && is_commit {
        let at_commit =
            repository.refs.all.iter().filter(|(_, target)| target.commit.to_string().starts_with(asked));
        found.extend(at_commit.filter_map(|(name, _)| position(name)));
    }
    if found.is_empty() && is_commit {
        found.extend(repository.records.values());
    }
    found
}
