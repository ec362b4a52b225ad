//! Python packages: the wheels that a `pylock.toml` pins, served as a package index.
//!
//! This file connects the modules below to [`ArtifactKind`], whose documentation says what each method is
//! for. A method that does nothing is for a feature that wheels lack. In particular, they have no pins in
//! stowage's own lock, since the Python lock has each file's hash.

mod answer;
mod ask;
mod contents;
mod dependencies;
pub mod entry;
mod fetch;
mod installs;
mod metadata;
mod newer;
mod pylock;
mod requirement;
mod resolve;
mod routes;
pub mod schema;
mod served;
mod target;
mod toml;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::{ArtifactKind, Explainer, Exporting, RecordRules};
use crate::check::compare::{Compared, Form, Homes, compare};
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
use crate::routes::description::{Address, Command, Description, Pinned, Words, purl_part, word};
use crate::store::{Artifact, Kind, View, names};
use crate::util::error::{Origin, Result};
use crate::util::progress::Reporter;
use crate::versions::Versions;

/// The [`ArtifactKind`] of Python packages.
pub struct Wheels;

impl ArtifactKind for Wheels {
    fn words(&self) -> Words {
        Words { noun: "wheel", section: "wheels", thing: "wheel" }
    }

    fn records(&self) -> &'static [Kind] {
        &[Kind::Wheel]
    }

    fn rules(&self, _: Kind) -> RecordRules {
        RecordRules { is_listed: true, has_metric: true, needs_anchor_tag: false, package_manager: None }
    }

    fn is_valid_name(&self, name: &str) -> bool {
        names::is_file_name(name)
    }

    fn pin_keys(&self, _: &Plan) -> Vec<PinKey> {
        Vec::new()
    }

    fn update_words(&self, plan: &Plan, _: &Lock, _: &[String]) -> Vec<String> {
        plan.wheels.iter().flat_map(|want| want.components.clone()).collect()
    }

    fn stated_checksums<'a>(&self, _: &'a Plan) -> Vec<StatedChecksum<'a>> {
        Vec::new()
    }

    fn pinned(&self, _: &Lock) -> Vec<Pinned> {
        Vec::new()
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
        needs.plan.wheels.iter().map(|want| (want.name().to_owned(), want.arch)).collect()
    }

    fn places<'a>(&self, _: &'a Needs) -> Vec<((String, Arch), &'a Subject)> {
        Vec::new()
    }

    fn other_spellings(&self, _: &str) -> Vec<String> {
        Vec::new()
    }

    /// Reports what the Python locks alone reveal, and each entry that one architecture has and another
    /// lacks. Single packages are not compared, since a lock's markers say on which architectures each
    /// belongs.
    fn compare(&self, plan: &Plan, _: &[Arch], homes: &Homes<'_>, report: &mut Report) {
        answer::gaps(&plan.wheels, report);
        installs::unknowns(&plan.wheels, report);
        // An entry gives many wants, which all have its line as their origin. Take one for each architecture.
        let mut seen = BTreeSet::new();
        let entries = plan.wheels.iter().filter(|want| seen.insert((&want.origin, want.arch))).map(|want| {
            let name = format!("the wheels of {}", crate::util::wording::join(&want.components));
            let subject = Subject::new("wheel", &name, want.arch, &want.origin);
            Compared { subject, only: &want.only, names: vec![(name, String::new())], keys: Vec::new() }
        });
        compare(
            &Vec::from_iter(entries),
            &Form { short: false, by_query: false },
            &plan.arches,
            homes,
            report,
        );
    }

    fn warn_of_mismatches(&self, _: &Needs, _: &mut Report) {}

    fn answer(&self, needs: &Needs, view: &View, deep: bool, report: &mut Report) {
        answer::check(&needs.plan.wheels, view, deep, report);
    }

    fn ask<'a>(
        &self,
        needs: &'a Needs,
        registry: &'a Registry<'_>,
        report: &'a mut Report,
    ) -> LocalBoxFuture<'a, ()> {
        Box::pin(ask::check(&needs.plan.wheels, registry, report))
    }

    fn always_kept<'a>(&self, needs: &Needs, view: &'a View, _: &dyn Reporter) -> Vec<&'a Artifact> {
        needs.plan.wheels.iter().filter_map(|want| view.held(Kind::Wheel, want.name())).collect()
    }

    fn add_entries_for(&self, _: &Artifact, _: &Origin, _: &mut Plan) -> bool {
        false
    }

    /// pip chooses among all the wheels of the one index.
    fn parts_needed<'a>(
        &self,
        _: &'a View,
        _: &Artifact,
        _: &'a Artifact,
    ) -> Result<Vec<&'a Artifact>, Problem> {
        Ok(Vec::new())
    }

    fn version_group<'a>(&self, _: &'a Artifact) -> Option<&'a str> {
        Some("")
    }

    fn rivals<'a>(&self, view: &'a View, needed: &'a [Artifact], arch: Arch) -> Vec<[&'a Artifact; 2]> {
        answer::rivals(view, needed, arch)
    }

    fn cut_down(&self, _: &mut [Artifact], _: &Exporting<'_>) -> Result<()> {
        Ok(())
    }

    fn explainer(&self) -> Option<Explainer> {
        None
    }

    fn url_prefix(&self) -> Option<&'static str> {
        Some("pypi/files/")
    }

    fn versions(&self) -> Option<&'static dyn Versions> {
        Some(&newer::WheelVersions)
    }

    fn in_cluster(&self) -> Option<&'static dyn InCluster> {
        None
    }

    fn contents(&self) -> Inside {
        Inside::Declared(contents::packages)
    }

    fn routes(&self, _: &View, _: Option<&Path>, _: &dyn Reporter) -> Result<Option<Box<dyn Routes>>> {
        Ok(Some(Box::new(routes::WheelRoutes)))
    }

    fn recorder(&self, _: Rc<dyn Session>) -> Option<Rc<dyn Recorder>> {
        None
    }

    fn describe(&self, held: &Artifact, _: &Address<'_>) -> Description {
        let [project, version] =
            [answer::PROJECT, answer::VERSION].map(|key| held.meta.text(&key).unwrap_or_default());
        let purl = format!(
            "pkg:pypi/{}@{}?file_name={}",
            purl_part(project),
            purl_part(version),
            purl_part(&held.name)
        );
        let install = format!("pip install {}", word(format!("{project}=={version}").trim_end_matches('=')));
        Description {
            class: "library",
            purl: Some(purl),
            commands: vec![Command::after("pip", install).getting(format!("{project}=={version}"))],
            checked: None,
        }
    }
}
