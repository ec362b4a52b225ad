//! deb and rpm packages: resolving them, holding them, and serving them as repositories.
//!
//! A distro is a named set of repositories in the lists, such as `ubuntu-24.04`. A build is one version of
//! one package for one architecture. This file connects the modules below to [`ArtifactKind`], whose
//! documentation says what each method is for. A method that does nothing is for a feature that packages
//! lack: for example, `stowage record` does not fetch packages.

mod answer;
mod arches;
mod ask;
mod catalogue;
mod contents;
mod cover;
pub mod deb;
pub mod entry;
mod fetch;
mod format;
pub mod held;
mod installs;
mod newer;
pub mod pin;
mod records;
mod repository;
mod rivals;
mod routes;
pub mod rpm;
pub mod schema;
mod solver;
mod stated;
mod upstream;
mod verdict;
mod why;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::{ArtifactKind, Explainer, Explanation, Exporting, RecordRules};
use crate::check::compare::Homes;
use crate::check::finding::{Problem, Subject};
use crate::check::in_cluster::InCluster;
use crate::check::needs::Needs;
use crate::check::remote::Registry;
use crate::check::report::Report;
use crate::contents::Inside;
use crate::fetch::job::Job;
use crate::fetch::stated::StatedChecksum;
use crate::lock::document::Lock;
use crate::lock::pins::PinKey;
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::recording::{Recorder, Session};
use crate::routes::Routes;
use crate::routes::description::{Address, Command, Description, Pinned, Words, word};
use crate::store::{Artifact, Kind, View};
use crate::util::error::{Origin, Result};
use crate::util::progress::Reporter;
use crate::versions::Versions;

pub use catalogue::{Catalogue, Section};
pub use cover::{Lack, Target, targets};
pub use format::Format;
pub use held::{Held, distros};
pub use repository::{Tree, TreeFile, flat};
pub use solver::resolve::{Ask, Resolution};

/// The [`ArtifactKind`] of deb and rpm packages.
pub struct Packages;

impl ArtifactKind for Packages {
    fn words(&self) -> Words {
        Words { noun: "package", section: "packages", thing: "package" }
    }

    fn records(&self) -> &'static [Kind] {
        &[Kind::Deb, Kind::Rpm, Kind::Metadata]
    }

    /// A `Metadata` record is a repository's key or a module entry. It only comes along with packages.
    fn rules(&self, record: Kind) -> RecordRules {
        let package_manager = Format::of(record).map(|format| match format {
            Format::Deb => "apt",
            Format::Rpm => "dnf",
        });
        let is_package = package_manager.is_some();
        RecordRules {
            is_listed: is_package,
            has_metric: is_package,
            needs_anchor_tag: false,
            package_manager,
        }
    }

    /// `<distro>/<path>`, with no segment that leads out of the distro.
    fn is_valid_name(&self, name: &str) -> bool {
        name.contains('/') && name.split('/').all(|segment| !matches!(segment, "" | "." | ".."))
    }

    fn pin_keys(&self, plan: &Plan) -> Vec<PinKey> {
        plan.packages.iter().map(pin::pin_key).collect()
    }

    fn update_words(&self, plan: &Plan, lock: &Lock, words: &[String]) -> Vec<String> {
        let listed = plan.packages.iter().flat_map(|want| {
            want.components.iter().cloned().chain([want.distro.clone(), want.spec.to_string()])
        });
        // A package may be one that is only depended on, which no list names.
        let needed = plan.distros.iter().flat_map(|((name, arch), distro)| {
            let files = lock.packages.get(name, *arch).into_iter().flat_map(|pinned| pinned.builds.keys());
            files.map(|file| Format::from(distro.kind).name_of(file).to_owned())
        });
        let replaces_a_pin = |word: &&String| {
            fetch::replacement(word).is_some_and(|(distro, old, _)| {
                lock.packages.all().any(|(name, _, pins)| name == distro && pins.builds.contains_key(old))
            })
        };
        listed.chain(needed).chain(words.iter().filter(replaces_a_pin).cloned()).collect()
    }

    /// A build that is pinned for several architectures, such as a `noarch` rpm, gives one item.
    fn stated_checksums<'a>(&self, plan: &'a Plan) -> Vec<StatedChecksum<'a>> {
        stated::checksums(&plan.packages)
    }

    fn pinned(&self, lock: &Lock) -> Vec<Pinned> {
        let mut all = BTreeMap::new();
        for (distro, arch, pinned) in lock.packages.all() {
            for (file, build) in &pinned.builds {
                let kind = if file.ends_with(".rpm") { Kind::Rpm } else { Kind::Deb };
                let name = format!("{distro}/{file}");
                all.entry(name.clone())
                    .or_insert_with(|| Pinned::new(kind, name, build.digest))
                    .arches
                    .insert(arch);
            }
        }
        all.into_values().collect()
    }

    fn expand<'a>(&self, _: &'a Job, _: &'a mut Plan) -> LocalBoxFuture<'a, Result<HashSet<PinKey>>> {
        Box::pin(async { Ok(HashSet::new()) })
    }

    fn apply_options(&self, _: &mut Job, _: &mut Plan) {}

    fn fetch<'a>(&self, job: &'a Job, plan: &'a Plan) -> LocalBoxFuture<'a, ()> {
        Box::pin(fetch::run(job, plan))
    }

    fn help_fetch<'a>(&self, _: &'a Job, _: &'a Plan) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn subjects(&self, needs: &Needs) -> Vec<(String, Arch)> {
        needs.plan.packages.iter().map(|want| (format!("{}/{}", want.distro, want.spec), want.arch)).collect()
    }

    fn places<'a>(&self, _: &'a Needs) -> Vec<((String, Arch), &'a Subject)> {
        Vec::new()
    }

    fn other_spellings(&self, _: &str) -> Vec<String> {
        Vec::new()
    }

    fn compare(&self, plan: &Plan, shown: &[Arch], _: &Homes<'_>, report: &mut Report) {
        arches::compare(plan, shown, report);
    }

    fn warn_of_mismatches(&self, _: &Needs, _: &mut Report) {}

    fn answer(&self, needs: &Needs, view: &View, _: bool, report: &mut Report) {
        answer::check(needs, view, report);
    }

    fn ask<'a>(
        &self,
        needs: &'a Needs,
        registry: &'a Registry<'_>,
        report: &'a mut Report,
    ) -> LocalBoxFuture<'a, ()> {
        Box::pin(ask::check(needs, registry, report))
    }

    fn always_kept<'a>(&self, needs: &Needs, view: &'a View, _: &dyn Reporter) -> Vec<&'a Artifact> {
        answer::always_kept(needs, view)
    }

    fn add_entries_for(&self, _: &Artifact, _: &Origin, _: &mut Plan) -> bool {
        false
    }

    /// A package manager chooses among all the packages of a distro.
    fn parts_needed<'a>(
        &self,
        _: &'a View,
        _: &Artifact,
        _: &'a Artifact,
    ) -> Result<Vec<&'a Artifact>, Problem> {
        Ok(Vec::new())
    }

    fn version_group<'a>(&self, record: &'a Artifact) -> Option<&'a str> {
        Format::of(record.kind).and(record.distro())
    }

    fn rivals<'a>(&self, view: &'a View, needed: &'a [Artifact], arch: Arch) -> Vec<[&'a Artifact; 2]> {
        rivals::of(view, needed, arch)
    }

    fn cut_down(&self, _: &mut [Artifact], _: &Exporting<'_>) -> Result<()> {
        Ok(())
    }

    fn explainer(&self) -> Option<Explainer> {
        Some(|records, name| {
            let builds = why::why(records, name)?;
            let explain =
                |build: &why::Why| Explanation { json: serde_json::json!(build), line: build.to_string() };
            Ok(builds.iter().map(explain).collect())
        })
    }

    fn url_prefix(&self) -> Option<&'static str> {
        None
    }

    fn versions(&self) -> Option<&'static dyn Versions> {
        Some(&newer::PackageVersions)
    }

    fn in_cluster(&self) -> Option<&'static dyn InCluster> {
        None
    }

    fn contents(&self) -> Inside {
        Inside::Declared(contents::packages)
    }

    fn routes(
        &self,
        view: &View,
        state: Option<&Path>,
        log: &dyn Reporter,
    ) -> Result<Option<Box<dyn Routes>>> {
        Ok(Some(Box::new(routes::PackageRoutes::start(view, state, log)?)))
    }

    fn recorder(&self, _: Rc<dyn Session>) -> Option<Rc<dyn Recorder>> {
        None
    }

    fn describe(&self, held: &Artifact, _: &Address<'_>) -> Description {
        let [name, version] = [held::NAME, held::VERSION].map(|key| held.meta.text(&key).unwrap_or_default());
        let package = |sign: char| word(&format!("{name}{sign}{version}"));
        // `class` is the component's type in an SBOM.
        let (class, command) = match Format::of(held.kind) {
            Some(Format::Deb) => (
                "library",
                Some(Command::after("apt", format!("apt-get update && apt-get install {}", package('=')))),
            ),
            Some(Format::Rpm) => {
                ("library", Some(Command::after("dnf", format!("dnf install {}", package('-')))))
            }
            None => ("file", None),
        };
        Description {
            class,
            purl: contents::purl(held),
            commands: Vec::from_iter(command.map(|command| command.getting(format!("{name}={version}")))),
            checked: held.meta.get(&held::CHECKSUM),
        }
    }
}
