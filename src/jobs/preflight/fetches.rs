//! Checks what clients ask of the mirror in their own words, as a cluster or a rewritten manifest has them.
//!
//! A *fetch* is one image, chart, artifact, Git ref or file that clients ask for. This file reads its name as the
//! server would, and the kind that keeps such things gives the answer.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use super::own_hosts::OwnHosts;
use crate::check::finding::{Problem, Reason, Subject};
use crate::check::needs::Needs;
use crate::check::pulls::Pull;
use crate::check::remote::{Registry, problem};
use crate::check::report::Report;
use crate::check::stored::not_stored;
use crate::discover::gitops::{Source, SourceType};
use crate::kinds::chart::request::{self, HelmRequest};
use crate::kinds::file::entry::File;
use crate::kinds::git::entry::{GitRef, LeftOut};
use crate::kinds::git::refs::Id;
use crate::kinds::{self, ArtifactKind, chart, git};
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::needs::answering::{chosen_tag, upstream_url};
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::store::View;
use crate::util::error::{Origin, Result};
use crate::util::wording::some_of;

/// What a client asks the mirror for.
enum Target {
    /// `written` is as in [`Pull`].
    Manifest {
        image: Reference,
        written: Option<String>,
    },
    /// A version that the client chooses among a repository's tags.
    Range {
        image: Reference,
        written: String,
        source: Source,
    },
    /// A chart in one of the server's Helm repositories.
    Helm {
        repository: String,
        name: String,
        version: Option<String>,
    },
    Git(Box<GitRef>),
    /// A commit that any ref of the repository may lead to.
    Commit(Box<GitRef>, Id),
    File(Box<File>),
}

/// One thing that clients on one architecture ask for.
pub struct Fetch {
    subject: Subject,
    arch: Arch,
    /// Fails if the client's request would not reach the mirror, or cannot be understood.
    target: Result<Target, Problem>,
}

impl Fetch {
    /// A node's pull. Its runtime asks the mirror in place of any registry.
    pub fn image(name: &str, arch: Arch, found_in: Vec<Origin>, hosts: &OwnHosts) -> Self {
        let target = match hosts.image(name) {
            Ok((image, written)) => Ok(Target::Manifest { image, written }),
            Err(error) => Err(Reason::Unresolved.of(error)),
        };
        Self { subject: image_subject(name, Some(arch), found_in), arch, target }
    }

    /// A deployer's request. It goes to the very host that the source names.
    pub fn source(source: &Source, arch: Arch, found_in: Vec<Origin>, hosts: &OwnHosts) -> Self {
        let kind = match source.kind {
            SourceType::Chart | SourceType::Listed => "chart",
            SourceType::Artifact => "image",
            SourceType::Git => "git",
            SourceType::File => "file",
        };
        let subject = Subject { kind, name: source.to_string(), arch: Some(arch), found_in };
        Self { subject, arch, target: target_of(source, hosts) }
    }

    /// The same fetch as a rollback makes it, which finds a commit in the history of any ref.
    #[must_use]
    pub fn in_rollback(mut self) -> Self {
        if let Ok(Target::Git(item)) = &self.target
            && let Ok(commit) = item.asked.parse::<Id>()
        {
            self.target = Ok(Target::Commit(item.clone(), commit));
        }
        self
    }

    pub fn name(&self) -> &str {
        &self.subject.name
    }

    fn pull(&self, image: Reference, written: Option<String>) -> Pull {
        let subject = self.subject.clone();
        Pull {
            subject,
            arch: self.arch,
            pin: image.digest,
            image,
            written,
            want: None,
            commands: BTreeSet::new(),
        }
    }

    fn want<T: Clone>(&self, item: &T) -> Want<T> {
        let origin = Origin::new("", 0);
        Want { item: item.clone(), arch: self.arch, components: BTreeSet::new(), origin, only: None }
    }
}

/// How reports name an image that a cluster writes as `name`.
pub fn image_subject(name: &str, arch: Option<Arch>, found_in: Vec<Origin>) -> Subject {
    let name = name.parse::<Reference>().map_or_else(|_| name.to_owned(), |image| image.to_string());
    Subject { kind: "image", name, arch, found_in }
}

/// The hint for a source that does not name the mirror.
const ELSEWHERE: &str = "point the source at the mirror (`stowage node-config --for flux` or `argocd`); if its host is \
                         this mirror, say `--strip-prefix HOST`; if it is another server at the site, --ignore it";

fn target_of(source: &Source, hosts: &OwnHosts) -> Result<Target, Problem> {
    let elsewhere = || Reason::Unresolved.because("its URL does not lead to this mirror").hint(ELSEWHERE);
    let unresolved = |error| Reason::Unresolved.of(error);
    if source.url.starts_with("oci://") {
        let (image, written) = hosts.image(&source.url).map_err(unresolved)?;
        let written = written.ok_or_else(elsewhere)?;
        return Ok(match source.kind {
            SourceType::Artifact if source.version.is_none() => {
                Target::Manifest { image, written: Some(written) }
            }
            _ => Target::Range { image, written, source: source.clone() },
        });
    }
    let path = hosts.path(&source.url).ok_or_else(elsewhere)?;
    let no_route = || Reason::NotServed.because(format!("the mirror has nothing of this kind at /{path}"));
    if source.kind == SourceType::Git {
        let url = path.strip_prefix("git/").map(upstream_url).ok_or_else(no_route)?;
        let item =
            GitRef::new(&url, source.version.as_deref().unwrap_or(git::refs::HEAD)).map_err(unresolved)?;
        return Ok(Target::Git(Box::new(GitRef { left_out: LeftOut::ALL, is_derived: true, ..item })));
    }
    if let Some(file) = path.strip_prefix("files/").filter(|_| source.kind == SourceType::File) {
        return Ok(Target::File(Box::new(File::new(upstream_url(file).parse().map_err(unresolved)?))));
    }
    let request = match source.kind {
        SourceType::File => HelmRequest::of_archive(&path),
        _ => path.rsplit_once('/').map(|(repository, name)| HelmRequest {
            repository,
            name,
            version: source.version.as_deref(),
        }),
    };
    let HelmRequest { repository, name, version } = request.ok_or_else(no_route)?;
    Ok(Target::Helm { repository: repository.into(), name: name.into(), version: version.map(Into::into) })
}

/// Takes the sources that manifests fetch from an own host out of `needs`, where they would be taken for upstream's.
/// One that the lock pins was downloaded from that host, and stays.
pub fn take_from(needs: &mut Needs, hosts: &OwnHosts) -> Vec<Fetch> {
    let Needs { plan, lock, pulls, unexpanded, .. } = needs;
    let mut fetches = Vec::new();
    let mut takes = |source: Result<Source>, arch: Arch, origin: &Origin| {
        let fetch = source.ok().map(|source| Fetch::source(&source, arch, vec![origin.clone()], hosts));
        let own = fetch.filter(|fetch| fetch.target.is_ok());
        let is_taken = own.is_some();
        fetches.extend(own);
        is_taken
    };
    plan.charts.retain(|want| {
        let path = want.path();
        let (repository, name) = path.rsplit_once('/').unwrap_or_default();
        let source = Source::chart(repository, name, want.version.as_deref());
        let is_pinned = !matches!(chart::answer::standing(lock, want), Ok(None));
        !want.by_path || is_pinned || !takes(source, want.arch, &want.origin)
    });
    plan.git.retain(|want| {
        let source = Source::git(&want.url.to_string(), &want.asked);
        !want.is_derived || lock.git.contains_key(&want.label()) || !takes(source, want.arch, &want.origin)
    });
    for images in [&mut plan.images, &mut unexpanded.images] {
        images.retain(|want| {
            let repository = want.reference.repo();
            let source = match want.tags.as_ref().and_then(|tags| Some((tags.semver.as_ref()?, &tags.regex)))
            {
                Some((range, filter)) => Source::range(&repository, range)
                    .map(|source| Source { filter: filter.clone(), ..source }),
                None => Source::exact_artifact(&repository, &want.reference.selector()),
            };
            let is_from_lists = want.is_listed || !want.kubeadm.is_empty() || lock.image_pin(want).is_some();
            is_from_lists || !takes(source, want.arch, &want.origin)
        });
    }
    if !fetches.is_empty() {
        pulls.all = OnceLock::new();
    }
    fetches
}

/// Adds the fetches to what the report says was checked, and fails those that would not reach the mirror.
pub fn describe(fetches: &[Fetch], report: &mut Report) {
    for (words, count) in &mut report.checked.counts {
        let own = fetches.iter().filter(|fetch| fetch.subject.kind == words.noun);
        *count += BTreeSet::from_iter(own.map(Fetch::name)).len();
    }
    report
        .subjects
        .extend(fetches.iter().map(|fetch| (fetch.subject.kind, fetch.name().to_owned(), fetch.arch)));
    for fetch in fetches {
        match &fetch.target {
            Err(problem) => report.fail(&fetch.subject, problem.clone()),
            Ok(Target::Git(_)) => {
                report.not_checked("the submodules and LFS objects of deployers' Git sources")
            }
            Ok(_) => {}
        }
    }
}

/// The fetches that reach the mirror, sorted by the way in which they are checked.
#[derive(Default)]
struct Sorted<'a> {
    pulls: Vec<Pull>,
    charts: Vec<(&'a Subject, HelmRequest<'a>)>,
    /// The Git refs and files. Each is checked by itself, so that its findings can take the fetch's name.
    singles: Vec<(&'a Subject, Needs)>,
    commits: Vec<(&'a Subject, &'a GitRef, Id)>,
    ranges: Vec<(&'a Fetch, &'a Reference, &'a String, &'a Source)>,
}

impl<'a> Sorted<'a> {
    fn of(fetches: &'a [Fetch]) -> Self {
        let mut sorted = Self::default();
        for fetch in fetches {
            let Ok(target) = &fetch.target else { continue };
            match target {
                Target::Manifest { image, written } => {
                    sorted.pulls.push(fetch.pull(image.clone(), written.clone()))
                }
                Target::Range { image, written, source } => {
                    sorted.ranges.push((fetch, image, written, source))
                }
                Target::Helm { repository, name, version } => {
                    let request = HelmRequest { repository, name, version: version.as_deref() };
                    sorted.charts.push((&fetch.subject, request));
                }
                Target::Git(item) => {
                    let plan = Plan { git: vec![fetch.want(&**item)], ..Plan::default() };
                    sorted.singles.push((&fetch.subject, unlisted(plan, Vec::new())));
                }
                Target::Commit(item, commit) => sorted.commits.push((&fetch.subject, &**item, *commit)),
                Target::File(item) => {
                    let plan = Plan { files: vec![fetch.want(&**item)], ..Plan::default() };
                    sorted.singles.push((&fetch.subject, unlisted(plan, Vec::new())));
                }
            }
        }
        sorted
    }
}

/// Needs that come from no list.
pub fn unlisted(plan: Plan, pulls: Vec<Pull>) -> Needs {
    let mut needs = Needs { has_lists: false, ..Needs::of(plan) };
    needs.pulls.all = pulls.into();
    needs
}

/// Adds the findings about one fetch to `report`, under that fetch's name and places.
fn absorb_as(subject: &Subject, mut own: Report, report: &mut Report) {
    for finding in own.missing.iter_mut().chain(&mut own.warnings) {
        finding.name.clone_from(&subject.name);
        finding.found_in.clone_from(&subject.found_in);
    }
    own.not_checked.clear();
    report.absorb(own);
}

/// Checks that a store answers each fetch.
pub fn check_stored(fetches: &[Fetch], view: &View, deep: bool, report: &mut Report) {
    let Sorted { mut pulls, charts, singles, commits, ranges } = Sorted::of(fetches);
    for (fetch, image, written, source) in ranges {
        let tags = stored_tags(view, written);
        match chosen_tag(source, tags.clone()) {
            Some(tag) => pulls.push(fetch.pull(image.with_tag(&tag), Some(written.clone()))),
            None if tags.is_empty() => report.fail(&fetch.subject, not_stored("not in the store")),
            None => {
                report.fail(&fetch.subject, not_stored(format!("the store has only {}", some_of(&tags, 3))))
            }
        }
    }
    kinds::image::Images.answer(&unlisted(Plan::default(), pulls), view, deep, report);
    request::check_stored(&charts, view, report);
    for (subject, item, commit) in commits {
        if let Err(problem) = git::history::check_stored(view, item, commit) {
            report.fail(subject, problem);
        }
    }
    for (subject, needs) in singles {
        let mut own = Report::default();
        kinds::git::Git.answer(&needs, view, deep, &mut own);
        kinds::file::Files.answer(&needs, view, deep, &mut own);
        absorb_as(subject, own, report);
    }
}

/// The tags that the server lists for a repository.
fn stored_tags(view: &View, written: &str) -> Vec<String> {
    let names = view.names();
    let is_mirrored = names.is_mirrored(written, None);
    let repositories =
        names.candidates(written, None).into_iter().filter(|repo| repo.is_mirrored == is_mirrored);
    repositories.flat_map(|repo| repo.tags.keys().cloned()).collect()
}

/// Checks that a running registry answers each fetch.
pub async fn check_served(fetches: &[Fetch], registry: &Registry<'_>, report: &mut Report) {
    let Sorted { mut pulls, charts, singles, commits, ranges } = Sorted::of(fetches);
    for (fetch, image, written, source) in ranges {
        match served_tag(registry, written, source).await {
            Ok(tag) => pulls.push(fetch.pull(image.with_tag(&tag), Some(written.clone()))),
            Err(problem) => report.fail(&fetch.subject, problem),
        }
    }
    kinds::image::Images.ask(&unlisted(Plan::default(), pulls), registry, report).await;
    for (subject, item, commit) in commits {
        if let Err(problem) = git::history::check_served(registry, item, commit).await {
            report.fail(subject, problem);
        }
    }
    if !registry.ours {
        let charts = charts.iter().map(|(subject, _)| *subject);
        for subject in charts.chain(singles.iter().map(|(subject, _)| *subject)) {
            report.fail(subject, Reason::Unresolved.because("only `stowage serve` can be asked for it"));
        }
        return;
    }
    request::check_served(&charts, registry, report).await;
    for (subject, needs) in singles {
        let mut own = Report::default();
        kinds::git::Git.ask(&needs, registry, &mut own).await;
        kinds::file::Files.ask(&needs, registry, &mut own).await;
        absorb_as(subject, own, report);
    }
}

/// The tag that a client chooses among those that the registry lists.
async fn served_tag(registry: &Registry<'_>, written: &str, source: &Source) -> Result<String, Problem> {
    let name = (format!("{}{written}", registry.prefix), None);
    let tags = registry.repository(&name).tags().await.map_err(problem)?;
    let lacking = || Reason::NotServed.because(format!("the registry has only {}", some_of(&tags, 3)));
    chosen_tag(source, tags.clone()).ok_or_else(lacking)
}
