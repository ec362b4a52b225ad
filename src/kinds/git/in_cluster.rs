//! How clusters use Git: a deployer names a repository and a revision, which on the mirror are below `/git/`.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use super::entry::{GitRef, LeftOut};
use super::parts::note::Note;
use super::record::{self, Held, Repositories, Repository};
use super::refs::{self, HEAD, Id, is_short_commit};
use super::{Git, answer, ask, history};
use crate::check::finding::{Problem, Reason};
use crate::check::in_cluster::fetch::{Fetch, absorb_as, needs_our_server, unlisted};
use crate::check::in_cluster::paths::{endings, server_paths, upstream_url};
use crate::check::in_cluster::{InCluster, SourceTaker};
use crate::check::needs::Needs;
use crate::check::remote::Registry;
use crate::check::report::Report;
use crate::discover::cluster::UsedSource;
use crate::discover::gitops::{Source, SourceType};
use crate::plan::Plan;
use crate::store::names::requested_file_path;
use crate::store::{Artifact, View};
use crate::util::error::Result;

impl InCluster for Git {
    fn answering(&self, view: &View, source: &Source) -> Vec<usize> {
        if source.kind != SourceType::Git {
            return Vec::new();
        }
        let all = Repositories::of(view);
        let mut found = Vec::new();
        for path in server_paths(&source.url, "git") {
            let Some(named) = path.strip_prefix("git/") else { continue };
            if let Some(repository) = all.0.get(record::bare(&requested_file_path(named, None).0)) {
                found.extend(revision(repository, source.version.as_deref().unwrap_or(HEAD)));
            }
        }
        found
    }

    fn may_mean(&self, view: &View, source: &UsedSource) -> Vec<usize> {
        let UsedSource::Git { url, reference, commit, .. } = source else { return Vec::new() };
        let path = record::path(url);
        endings(&path).flat_map(|path| refs_in_use(view, path, reference, commit.as_deref())).collect()
    }

    fn fetched_with(&self, view: &View, record: &Artifact) -> Vec<usize> {
        let tables = RefTables::of(view);
        let mut found = Vec::new();
        for submodule in Note::of(record).unwrap_or_default().submodules {
            found.extend(tables.by_commit.get(&submodule.commit.to_string()).into_iter().flatten());
        }
        found
    }

    fn is_sandbox(&self, _: &Artifact) -> bool {
        false
    }

    fn offer_sources(&self, needs: &mut Needs, takes: &mut SourceTaker<'_>) {
        let Needs { plan, lock, .. } = needs;
        plan.git.retain(|want| {
            let source = Source::git(&want.url.to_string(), &want.asked);
            !want.is_derived
                || lock.git.contains_key(&want.label())
                || !takes(source, want.arch, &want.origin)
        });
    }

    fn has_route(&self, source: &Source, path: &str) -> Result<bool, Problem> {
        Ok(requested(source, path)?.is_some())
    }

    fn not_checked(&self, fetch: &Fetch) -> Option<&'static str> {
        let is_ref = matches!(Asked::by(fetch), Some(Asked::Ref(_)));
        is_ref.then_some("the submodules and LFS objects of deployers' Git sources")
    }

    fn check_stored(&self, fetches: &[Fetch], view: &View, _: bool, report: &mut Report) {
        for fetch in fetches {
            match Asked::by(fetch) {
                Some(Asked::Commit(item, commit)) => {
                    if let Err(problem) = history::check_stored(view, &item, commit) {
                        report.fail(&fetch.subject, problem);
                    }
                }
                Some(Asked::Ref(item)) => {
                    let mut own = Report::default();
                    answer::check(&needs_of(fetch, item), view, &mut own);
                    absorb_as(&fetch.subject, own, report);
                }
                None => {}
            }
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
        match Asked::by(fetch) {
            Some(Asked::Commit(item, commit)) => {
                if let Err(problem) = history::check_served(registry, &item, commit).await {
                    report.fail(&fetch.subject, problem);
                }
            }
            Some(Asked::Ref(_)) if !registry.ours => report.fail(&fetch.subject, needs_our_server()),
            Some(Asked::Ref(item)) => {
                let mut own = Report::default();
                ask::check(&needs_of(fetch, item), registry, &mut own).await;
                absorb_as(&fetch.subject, own, report);
            }
            None => {}
        }
    }
}

/// What a fetch asks of a repository.
enum Asked {
    Ref(GitRef),
    /// A commit that any ref of the repository may lead to, which is enough for a rollback.
    Commit(GitRef, Id),
}

impl Asked {
    fn by(fetch: &Fetch) -> Option<Self> {
        let (source, path) = fetch.at_path()?;
        let item = requested(source, path).ok()??;
        Some(match item.asked.parse::<Id>() {
            Ok(commit) if fetch.is_rollback => Self::Commit(item, commit),
            _ => Self::Ref(item),
        })
    }
}

/// The ref that a source asks for at this path of the mirror.
fn requested(source: &Source, path: &str) -> Result<Option<GitRef>, Problem> {
    let Some(named) = path.strip_prefix("git/").filter(|_| source.kind == SourceType::Git) else {
        return Ok(None);
    };
    let asked = source.version.as_deref().unwrap_or(HEAD);
    let item = GitRef::new(&upstream_url(named), asked).map_err(|error| Reason::Unresolved.of(error))?;
    Ok(Some(GitRef { left_out: LeftOut::ALL, is_derived: true, ..item }))
}

/// What a fetch of a ref needs. Each is checked by itself, so that its findings can take the fetch's name.
fn needs_of(fetch: &Fetch, item: GitRef) -> Needs {
    unlisted(Plan { git: vec![fetch.want(item)], ..Plan::default() }, Vec::new())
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

/// The positions of all refs, the superseded ones included.
#[derive(Default)]
struct RefTables {
    /// By their repository's path on the server.
    by_repository: HashMap<String, Vec<usize>>,
    by_commit: HashMap<String, Vec<usize>>,
}

impl RefTables {
    fn of(view: &View) -> Arc<Self> {
        view.derived(|| Self::new(view))
    }

    fn new(view: &View) -> Self {
        let mut tables = Self::default();
        for (position, artifact) in view.artifacts.iter().enumerate() {
            let Some(held) = Held::of(artifact) else { continue };
            tables.by_repository.entry(record::path(&held.repo)).or_default().push(position);
            tables.by_commit.entry(held.target.commit.to_string()).or_default().push(position);
        }
        tables
    }
}

/// The refs of the repository at `path` that `asked` stands for now, and those that have the deployed commit.
fn refs_in_use(view: &View, path: &str, asked: &str, deployed: Option<&str>) -> Vec<usize> {
    let tables = RefTables::of(view);
    let Some(records) = tables.by_repository.get(path) else { return Vec::new() };
    let served = Repositories::of(view);
    let target = served.0.get(path).and_then(|repository| repository.refs.resolve(asked).ok());
    let is_asked = |name: &str| {
        ["", refs::BRANCHES, refs::TAGS].iter().any(|prefix| name.strip_prefix(prefix) == Some(asked))
    };
    let mut found = Vec::new();
    let mut is_served = false;
    for position in records {
        let record = &view.artifacts[*position];
        let Some(held) = Held::of(record) else { continue };
        let answers =
            !record.superseded && (is_asked(&held.answers_as) || target.as_ref() == Some(&held.target));
        is_served |= answers;
        if answers || deployed == Some(held.target.commit.to_string().as_str()) {
            found.push(*position);
        }
    }
    // No ref answers for it, so it may be a commit in the history of any.
    if !is_served {
        return records.clone();
    }
    // A deployer reaches a commit by cloning a branch, and the note does not say which.
    if asked.parse::<Id>().is_ok() {
        found.extend(records.iter().filter(|position| !view.artifacts[**position].superseded));
    }
    found
}
