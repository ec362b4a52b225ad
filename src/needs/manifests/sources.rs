//! Turns each source that Kubernetes manifests deploy from into the list entry that would fetch it.
//!
//! A *source* is a Helm chart, an OCI artifact, a Git ref or a file that a resource such as a Flux
//! `HelmRelease` points at. The cluster will fetch it, so it must be mirrored too. As a *want* (one list
//! entry on one architecture), it is downloaded, pinned in the lock file and checked like anything that the
//! user has listed.
//!
//! A *group* is a set of Kubernetes manifests that are read together, or one render of a listed Helm chart. A
//! *step* is what one resource or file was found to deploy. Each of the step's *needs* is one source.

use std::collections::BTreeSet;

use super::group::Group;
use crate::check::finding::Subject;
use crate::discover::gitops::{Declared, Followed, Need, Source, SourceType, Step};
use crate::kinds::chart::entry::Chart;
use crate::kinds::file::entry::File;
use crate::kinds::git::entry::{GitRef, LeftOut};
use crate::kinds::image::entry::Image;
use crate::kinds::image::pin::tags_key;
use crate::kinds::image::schema::Tags;
use crate::kinds::{chart, file, git};
use crate::lock::document::Lock;
use crate::lock::update::Update;
use crate::model::platform::Arch;
use crate::model::reference::host_segment;
use crate::model::versions::RANGE_MARK;
use crate::plan::Plan;
use crate::plan::reasons::Pointer;
use crate::plan::want::Want;
use crate::store::names::file_path;
use crate::util::error::{Error, Origin, Result};

/// A source of a deployment, as the want that a list would have for it.
pub enum SourceWant {
    Chart(Want<Chart>),
    Image(Want<Image>),
    Git(Want<GitRef>),
    File(Box<Want<File>>),
}

impl SourceWant {
    /// The want for a source, with the architecture, components and origin of `like`. If the lists have
    /// the same thing, their checksum and alternates are used.
    pub fn of(source: &Source, plan: &Plan, like: Want<()>) -> Result<Self> {
        fn want<T: Clone>(
            item: T,
            listed: &[Want<T>],
            name: impl Fn(&T) -> String,
            like: Want<()>,
        ) -> Want<T> {
            let own = name(&item);
            let Want { arch, components, origin, only, .. } = like;
            let item = listed
                .iter()
                .find(|want| want.arch == arch && name(want) == own)
                .map_or(item, |want| want.item.clone());
            Want { item, arch, components, origin, only }
        }
        let Source { kind, url, version, filter, signed, layer: _ } = source;
        Ok(match kind {
            SourceType::Listed => {
                let listed = plan.charts.iter().find(|want| want.arch == like.arch && want.label() == *url);
                Self::Chart(
                    listed.cloned().ok_or_else(|| Error::failed(format!("the chart {url} is not listed")))?,
                )
            }
            SourceType::Chart => {
                let (repository, name) = source.split();
                Self::Chart(want(
                    Chart::in_repository(repository, name, version.clone())?,
                    &plan.charts,
                    Chart::label,
                    like,
                ))
            }
            SourceType::Artifact => {
                let tags = version.clone().map(|range| Tags {
                    semver: Some(range),
                    regex: filter.clone(),
                    latest: Some(1),
                });
                let mut image = Image { tags, ..Image::new(url.parse()?) };
                image.typed = if version.is_some() { image.reference.repo() } else { image.typed };
                let mut want = want(
                    image,
                    &plan.images,
                    |image| tags_key(image).unwrap_or_else(|| image.reference.name()),
                    like,
                );
                want.item.referrers |= signed;
                want.item.keep_digest |= signed;
                Self::Image(want)
            }
            SourceType::Git => {
                // The alternates are the repository's, whichever of its refs the lists name.
                let asked = version.clone().unwrap_or_default();
                // By default no deployer fetches LFS objects. One that fetches submodules is a finding.
                let item = GitRef { left_out: LeftOut::ALL, is_derived: true, ..GitRef::new(url, &asked)? };
                let mut want = want(item, &plan.git, GitRef::repo, like);
                want.item.asked = asked;
                Self::Git(want)
            }
            SourceType::File => {
                let want = want(File::new(url.parse()?), &plan.files, |file| file.url.name(), like);
                Self::File(Box::new(want))
            }
        })
    }

    pub fn subject(&self) -> Subject {
        match self {
            Self::Chart(want) => chart::answer::subject(want),
            Self::Image(want) => Subject::new("image", self.label(), want.arch, &want.origin),
            Self::Git(want) => git::answer::subject(want),
            Self::File(want) => file::answer::subject(want),
        }
    }

    /// What [`crate::fetch::job::Job::explain`] knows it by.
    pub fn label(&self) -> String {
        match self {
            Self::Chart(want) => want.label(),
            Self::Image(want) if want.tags.is_some() => want.reference.repo(),
            Self::Image(want) => want.reference.name(),
            Self::Git(want) => want.repo(),
            Self::File(want) => want.url.name(),
        }
    }

    /// Adds the want to a plan. [`Plan::merge_equal`] must follow.
    pub fn add_to(self, plan: &mut Plan) {
        match self {
            Self::Chart(want) => plan.charts.push(want),
            Self::Image(want) => plan.images.push(want),
            Self::Git(want) => plan.git.push(want),
            Self::File(want) => plan.files.push(*want),
        }
    }

    pub fn is_moved_by(&self, update: &Update) -> bool {
        match self {
            Self::Chart(want) => want.is_moved_by(update),
            Self::Image(want) => want.is_moved_by(update),
            Self::Git(want) => want.is_moved_by(update),
            Self::File(want) => {
                update.covers("file", &want.components, &[&want.url.to_string(), &want.url.basename()])
            }
        }
    }

    /// The digest or commit that the lock pins for this source.
    pub fn pin(&self, lock: &Lock) -> Option<String> {
        Some(match self {
            Self::Chart(want) => chart::pin::standing(&lock.charts, &lock.sources, want)?.digest.to_string(),
            Self::Image(want) => lock.image_pin(&chosen(want, lock)?)?.digest.to_string(),
            Self::Git(want) => git::answer::standing(lock, want).ok()??.commit.to_string(),
            Self::File(want) => file::pin::standing(&lock.files, &lock.sources, want)?.digest.to_string(),
        })
    }

    /// Whether the lists bring it, so that it is there without `--manifests`.
    pub fn is_in(&self, plan: &Plan, lock: &Lock) -> bool {
        let has_chart = |path: &str, asked: Option<&str>, arch: Arch| {
            plan.charts.iter().filter(|listed| listed.arch == arch && listed.path() == path).any(|listed| {
                let pinned =
                    chart::pin::standing(&lock.charts, &lock.sources, listed).map(|pin| &pin.version);
                let version = pinned.or(listed.version.as_ref());
                listed.version.as_deref() == asked
                    || version.is_some_and(|version| chart::helm::satisfies(version, asked.unwrap_or("*")))
            })
        };
        let has_image = |repo: &str, asked: Option<&str>, arch: Arch| {
            let fits = |listed: &Want<Image>| {
                listed.reference.tag.as_ref().is_some_and(|tag| {
                    asked == Some(tag)
                        || crate::model::versions::Range::parse(asked.unwrap_or("*"))
                            .is_ok_and(|range| range.matches(tag))
                })
            };
            plan.images
                .iter()
                .any(|listed| listed.arch == arch && listed.reference.repo() == repo && fits(listed))
        };
        match self {
            Self::Chart(want) => {
                let path = want.path();
                let asked = want.version.as_deref();
                has_chart(&path, asked, want.arch)
                    || path.strip_prefix("oci://").is_some_and(|repo| has_image(repo, asked, want.arch))
            }
            Self::Image(want) => {
                let repo = want.reference.repo();
                let range = want.tags.as_ref().and_then(|tags| tags.semver.as_deref());
                match range.or(want.reference.tag.as_deref()) {
                    None => plan.images.iter().any(|listed| {
                        listed.arch == want.arch
                            && listed.reference.repo() == repo
                            && listed.digest == want.digest
                    }),
                    asked => {
                        has_image(&repo, asked, want.arch)
                            || has_chart(&format!("oci://{repo}"), asked, want.arch)
                    }
                }
            }
            Self::Git(want) => {
                let is_it = |listed: &Want<GitRef>| match lock.git.get(&listed.label()) {
                    _ if listed.asked == want.asked.trim_start_matches(RANGE_MARK) => true,
                    Some(pin) => pin.name == want.asked || pin.short() == Some(want.asked.as_str()),
                    None => ["refs/heads/", "refs/tags/"]
                        .iter()
                        .any(|start| want.asked.strip_prefix(start) == Some(&listed.asked)),
                };
                plan.git
                    .iter()
                    .any(|listed| listed.arch == want.arch && listed.repo() == want.repo() && is_it(listed))
            }
            Self::File(want) => plan
                .files
                .iter()
                .any(|listed| listed.arch == want.arch && listed.url.name() == want.url.name()),
        }
    }
}

/// The want with its `tags:` replaced by the tag that the lock chose. `None` if the lock has no choice.
pub fn chosen(want: &Want<Image>, lock: &Lock) -> Option<Want<Image>> {
    let mut plan = Plan { images: vec![want.clone()], ..Plan::default() };
    lock.expand_tags(&mut plan).ok()?;
    plan.images.pop()
}

/// A plan that has just the sources in `followed`, without the checksums or alternates that a list may give
/// them, and the trusted root of `lists` if they need it.
pub fn plan_of(followed: &Followed, lists: &Plan) -> Plan {
    let arches = &lists.arches;
    let like = |arch: Arch| Want {
        item: (),
        arch,
        components: BTreeSet::new(),
        origin: Origin::new("", 0),
        only: None,
    };
    let mut plan = Plan::default();
    if followed.steps.iter().any(Step::needs_trusted_root) {
        plan.files.extend(arches.iter().map(|arch| lists.trusted_root.want(&like(*arch))));
    }
    for (need, arch) in followed
        .needs()
        .filter(|need| !need.own)
        .flat_map(|need| arches.iter().map(move |arch| (need, *arch)))
    {
        if let Ok(entry) = SourceWant::of(&need.source, &Plan::default(), like(arch)) {
            entry.add_to(&mut plan);
        }
    }
    plan
}

/// The path at which `stowage serve` has a source, so that a patch can point the resource `declared` there.
/// `None` if the source is of a type that is not patched.
pub fn pointer(source: &Source, declared: &Declared) -> Option<Pointer> {
    let (path, in_registry) = match source.kind {
        SourceType::Git => (format!("git/{}", git::record::path(&source.url)), false),
        SourceType::Chart if !source.url.starts_with("oci://") => {
            (format!("helm/{}", file_path(source.split().0)?.0.trim_end_matches('/')), false)
        }
        SourceType::Chart | SourceType::Artifact => {
            let written = declared.url.trim_start_matches("oci://").trim_end_matches('/');
            let (host, rest) = written.split_at(written.find('/').unwrap_or(written.len()));
            (format!("{}{rest}", host_segment(&crate::model::reference::canonical_registry(host))), true)
        }
        SourceType::File | SourceType::Listed => return None,
    };
    Some(Pointer { declared: declared.clone(), path, in_registry })
}

impl Group {
    pub fn entry(&self, source: &Source, plan: &Plan, arch: Arch, origin: Origin) -> Result<SourceWant> {
        SourceWant::of(source, plan, self.want(arch, origin.clone())).map_err(|error| error.at(origin))
    }

    /// Like [`Group::entry`], for a caller to whom the architecture and origin do not matter.
    pub fn any_entry(&self, source: &Source, plan: &Plan) -> Option<SourceWant> {
        self.entry(source, plan, *self.arches.first()?, Origin::new("", 0)).ok()
    }

    /// Each source that it has led to, on each architecture.
    pub fn entries(&self, plan: &Plan) -> Result<Vec<(&Step, &Need, SourceWant)>> {
        let needs = self.steps().iter().flat_map(|step| step.needs.iter().map(move |need| (step, need)));
        let needs = needs.filter(|(_, need)| need.source.kind != SourceType::Listed);
        let each = needs.flat_map(|(step, need)| self.arches.iter().map(move |arch| (step, need, *arch)));
        each.map(|(step, need, arch)| {
            Ok((step, need, self.entry(&need.source, plan, arch, self.roots.origin(step))?))
        })
        .collect()
    }

    /// Adds the plan's trusted root to it if a keyless signature of one of the group's sources is checked.
    /// [`Plan::merge_equal`] must follow.
    pub fn add_trusted_root(&self, plan: &mut Plan) {
        let Some(step) = self.steps().iter().find(|step| step.needs_trusted_root()) else { return };
        for arch in &self.arches {
            plan.files.push(plan.trusted_root.want(&self.want(*arch, self.roots.origin(step))));
        }
    }

    /// A want for something that the group needs.
    fn want(&self, arch: Arch, origin: Origin) -> Want<()> {
        Want { item: (), arch, components: self.components.clone(), origin, only: self.only.clone() }
    }

    /// The sources that it needs, but for the repository that it is in.
    pub fn sources(&self) -> BTreeSet<&Source> {
        self.steps()
            .iter()
            .flat_map(|step| &step.needs)
            .filter(|need| !need.own)
            .map(|need| &need.source)
            .collect()
    }
}
