//! deb and rpm packages: resolving them, holding them, and serving them as repositories.

mod answer;
mod arches;
mod ask;
mod catalogue;
mod cover;
pub mod deb;
pub mod entry;
mod fetch;
mod format;
pub mod held;
mod installs;
pub mod pin;
mod records;
mod repository;
mod routes;
pub mod rpm;
pub mod schema;
mod solver;
mod upstream;
mod verdict;
pub mod why;

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::ArtifactKind;
use crate::check::compare::Homes;
use crate::check::needs::Needs;
use crate::check::remote::Registry;
use crate::check::report::Report;
use crate::fetch::job::Job;
use crate::lock::document::Lock;
use crate::lock::pins::PinKey;
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::recording::{Recorder, Session};
use crate::routes::Routes;
use crate::routes::description::{Address, Command, Description, Pinned, Words, word};
use crate::store::{Artifact, Kind, View};
use crate::util::error::Result;
use crate::util::progress::Reporter;

pub use catalogue::{Catalogue, Section};
pub use cover::{Lack, Target, targets};
pub use format::Format;
pub use held::{Held, distros};
pub use repository::{Tree, TreeFile, flat};
pub use solver::resolve::{Ask, Resolution};

pub struct Packages;

impl ArtifactKind for Packages {
    fn words(&self) -> Words {
        Words { noun: "package", section: "packages", thing: "package" }
    }

    fn records(&self) -> &'static [Kind] {
        &[Kind::Deb, Kind::Rpm, Kind::Metadata]
    }

    fn pin_keys(&self, plan: &Plan) -> Vec<PinKey> {
        plan.packages.iter().map(pin::pin_key).collect()
    }

    fn update_words(&self, plan: &Plan, lock: &Lock, _: &[String]) -> Vec<String> {
        let listed = plan.packages.iter().flat_map(|want| {
            want.components.iter().cloned().chain([want.distro.clone(), want.spec.to_string()])
        });
        // A package may be one that is only depended on, which no list names.
        let needed = plan.distros.iter().flat_map(|((name, arch), distro)| {
            let files = lock.packages.get(name, *arch).into_iter().flat_map(|pinned| pinned.builds.keys());
            files.map(|file| Format::from(distro.kind).name_of(file).to_owned())
        });
        listed.chain(needed).collect()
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

    fn fetch<'a>(&self, job: &'a Job, plan: &'a Plan) -> LocalBoxFuture<'a, ()> {
        Box::pin(fetch::run(job, plan))
    }

    fn subjects(&self, needs: &Needs) -> Vec<(String, Arch)> {
        needs.plan.packages.iter().map(|want| (format!("{}/{}", want.distro, want.spec), want.arch)).collect()
    }

    fn compare(&self, plan: &Plan, shown: &[Arch], _: &Homes<'_>, report: &mut Report) {
        arches::compare(plan, shown, report);
    }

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

    fn spares<'a>(&self, needs: &Needs, view: &'a View, _: &dyn Reporter) -> Vec<&'a Artifact> {
        answer::spares(needs, view)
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
            purl: None,
            commands: Vec::from_iter(command),
            checked: held.meta.get(&held::CHECKSUM),
        }
    }
}
