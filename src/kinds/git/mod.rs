//! Git repositories, as one of the kinds of artifact that stowage mirrors: chosen refs with their history,
//! served over smart HTTP.
//!
//! Commands such as `download`, `preflight` and `gc` reach a kind through the trait [`ArtifactKind`], whose
//! documentation says what each method is for. This file implements it for Git, mostly by calling the files
//! beside it.

pub mod answer;
mod ask;
pub mod checkout;
mod cut;
mod decoder;
mod delta;
pub mod entry;
mod fetch;
mod globs;
mod head;
mod history;
mod in_cluster;
mod indexer;
mod lines;
pub mod newer;
mod objects;
pub mod own;
mod pack;
mod packer;
pub mod parts;
mod pin;
mod plain_clone;
pub mod record;
mod recorder;
pub mod refs;
mod remote;
mod routes;
pub mod schema;
mod served;
mod spool;
mod tips;
mod unpinned;
mod upload;

use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use percent_encoding::utf8_percent_encode;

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
use crate::model::arch_words::fold;
use crate::model::digest::{Checksum, Digest};
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::recording::{Recorder, Session};
use crate::routes::description::{Address, Command, Description, GIT_CONFIG, Pinned, Words, purl_part, word};
use crate::routes::{PATH, Routes};
use crate::store::{Artifact, Kind, View, names};
use crate::util::error::{Origin, Result};
use crate::util::progress::Reporter;
use crate::versions::Versions;
use record::Held;
use unpinned::Unpinned;

/// The [`ArtifactKind`] of Git refs.
pub struct Git;

impl ArtifactKind for Git {
    fn words(&self) -> Words {
        Words { noun: "git", section: "git", thing: "Git ref" }
    }

    fn records(&self) -> &'static [Kind] {
        &[Kind::Git]
    }

    fn rules(&self, _: Kind) -> RecordRules {
        RecordRules { is_listed: true, has_metric: true, needs_anchor_tag: false, package_manager: None }
    }

    fn is_valid_name(&self, name: &str) -> bool {
        names::is_normal_url(name)
    }

    fn pin_keys(&self, plan: &Plan) -> Vec<PinKey> {
        plan.git.iter().flat_map(|want| pin::keys(want)).collect()
    }

    fn update_words(&self, plan: &Plan, _: &Lock, _: &[String]) -> Vec<String> {
        plan.git.iter().flat_map(|want| want.components.iter().cloned().chain(want.names())).collect()
    }

    fn stated_checksums<'a>(&self, _: &'a Plan) -> Vec<StatedChecksum<'a>> {
        Vec::new()
    }

    fn pinned(&self, lock: &Lock) -> Vec<Pinned> {
        let pinned = lock.git.iter().flat_map(|(label, pin)| {
            let (repo, asked) = label.split_once(' ').unwrap_or_default();
            let checksum = Checksum::Sha256(Digest::of(record::payload(pin).as_bytes()));
            record::served_as(asked, pin)
                .map(move |name| Pinned::new(Kind::Git, record::name(repo, name), checksum))
        });
        pinned.collect()
    }

    fn expand<'a>(&self, job: &'a Job, plan: &'a mut Plan) -> LocalBoxFuture<'a, Result<HashSet<PinKey>>> {
        Box::pin(fetch::globs::expand(job, plan))
    }

    fn apply_options(&self, _: &mut Job, _: &mut Plan) {}

    fn fetch<'a>(&self, job: &'a Job, plan: &'a Plan) -> LocalBoxFuture<'a, ()> {
        Box::pin(fetch::run(job, &plan.git))
    }

    fn help_fetch<'a>(&self, _: &'a Job, _: &'a Plan) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn subjects(&self, needs: &Needs) -> Vec<(String, Arch)> {
        needs.plan.git.iter().map(|want| (want.label(), want.arch)).collect()
    }

    fn places<'a>(&self, _: &'a Needs) -> Vec<((String, Arch), &'a Subject)> {
        Vec::new()
    }

    fn other_spellings(&self, _: &str) -> Vec<String> {
        Vec::new()
    }

    fn compare(&self, plan: &Plan, _: &[Arch], homes: &Homes<'_>, report: &mut Report) {
        let entries = plan.git.iter().map(|want| Compared {
            subject: answer::subject(want),
            only: &want.only,
            names: vec![(fold(&want.repo()), fold(&want.asked))],
            keys: Vec::new(),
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

    /// `gc` keeps each listed ref, and an older record of it that has the pinned commit. Where an entry has
    /// no pin, all the current refs that it may mean are kept.
    fn always_kept<'a>(&self, needs: &Needs, view: &'a View, _: &dyn Reporter) -> Vec<&'a Artifact> {
        let mut pinned = HashSet::new();
        let mut unpinned = Unpinned::default();
        for want in &needs.plan.git {
            match answer::standing(&needs.lock, want) {
                Ok(Some(pin)) => pinned.extend(
                    record::served_as(&want.asked, pin)
                        .map(|name| (record::name(&want.repo(), name), pin.tip())),
                ),
                _ => unpinned.add(view, want),
            }
        }
        let names: HashSet<&String> = pinned.iter().map(|(name, _)| name).collect();
        let stays = |record: &&Artifact| {
            Held::of(record).is_some_and(|held| match record.superseded {
                true => pinned.contains(&(record.name.clone(), held.target.tip())),
                false => names.contains(&record.name) || unpinned.may_mean(&held),
            })
        };
        let mut kept = Vec::from_iter(view.artifacts.iter().filter(stays));
        kept.extend(parts::check::stored_submodules(view, &needs.plan.git, &kept));
        kept
    }

    fn add_entries_for(&self, _: &Artifact, _: &Origin, _: &mut Plan) -> bool {
        false
    }

    fn parts_needed<'a>(
        &self,
        view: &'a View,
        needed: &Artifact,
        held: &'a Artifact,
    ) -> Result<Vec<&'a Artifact>, Problem> {
        parts::check::imported(view, needed, held)
    }

    fn version_group<'a>(&self, _: &'a Artifact) -> Option<&'a str> {
        None
    }

    fn rivals<'a>(&self, _: &'a View, _: &'a [Artifact], _: Arch) -> Vec<[&'a Artifact; 2]> {
        Vec::new()
    }

    fn cut_down(&self, records: &mut [Artifact], export: &Exporting<'_>) -> Result<()> {
        cut::cut_down(records, export)
    }

    fn explainer(&self) -> Option<Explainer> {
        None
    }

    fn url_prefix(&self) -> Option<&'static str> {
        Some("git/")
    }

    fn versions(&self) -> Option<&'static dyn Versions> {
        Some(&Git)
    }

    fn in_cluster(&self) -> Option<&'static dyn InCluster> {
        Some(&Git)
    }

    fn contents(&self) -> Inside {
        Inside::NoSoftware
    }

    fn routes(&self, _: &View, _: Option<&Path>, _: &dyn Reporter) -> Result<Option<Box<dyn Routes>>> {
        Ok(Some(Box::new(routes::GitRoutes)))
    }

    fn recorder(&self, session: Rc<dyn Session>) -> Option<Rc<dyn Recorder>> {
        Some(Rc::new(recorder::GitRecorder::new(session)))
    }

    fn describe(&self, held: &Artifact, server: &Address<'_>) -> Description {
        let held = Held::of(held);
        let command = held.iter().map(|Held { repo, target, .. }| {
            let url =
                word(&format!("{}/git/{}", server.url(), utf8_percent_encode(&record::path(repo), PATH)));
            let branch = target.short().map(|name| format!(" --branch {}", word(name))).unwrap_or_default();
            let after = server.if_guarded("git");
            let config = after.map(|_| format!(" -c include.path={GIT_CONFIG}")).unwrap_or_default();
            Command::after(after, format!("git{config} clone{branch} {url}"))
        });
        let purl = held.as_ref().map(|Held { repo, target, .. }| {
            let name = purl_part(repo.rsplit('/').next().unwrap_or_default());
            let version = purl_part(&target.short().map_or_else(|| target.commit.to_string(), str::to_owned));
            format!(
                "pkg:generic/{name}@{version}?vcs_url={}",
                purl_part(&format!("git+{repo}@{}", target.commit))
            )
        });
        Description { class: "data", purl, commands: command.collect(), checked: None }
    }
}
