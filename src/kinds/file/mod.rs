//! Plain files, served under their URLs.
//!
//! This file connects the modules below to [`ArtifactKind`], whose documentation says what each method is
//! for. A method that does nothing is for a feature that files lack.

pub mod answer;
pub mod ask;
mod contents;
pub mod entry;
mod fetch;
mod image_list;
mod in_cluster;
pub mod inspect;
pub mod kubernetes;
pub mod newer;
pub mod pin;
mod recorder;
mod routes;
pub mod schema;
mod stated;
pub mod trusted_root;

use std::collections::HashSet;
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
use crate::check::stored;
use crate::contents::Inside;
use crate::fetch::job::Job;
use crate::fetch::stated::StatedChecksum;
use crate::lock::document::Lock;
use crate::lock::pins::PinKey;
use crate::model::arch_words::fold;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::model::url::HttpUrl;
use crate::plan::Plan;
use crate::recording::{Recorder, Session};
use crate::routes::Routes;
use crate::routes::description::{
    Address, CURL_CONFIG, Command, Description, Pinned, Words, file_url, purl_part, word,
};
use crate::store::{Artifact, Kind, View, names};
use crate::util::error::{Origin, Result};
use crate::util::progress::Reporter;
use crate::versions::Versions;

/// The [`ArtifactKind`] of plain files.
pub struct Files;

impl ArtifactKind for Files {
    fn words(&self) -> Words {
        Words { noun: "file", section: "files", thing: "file" }
    }

    fn records(&self) -> &'static [Kind] {
        &[Kind::File]
    }

    fn rules(&self, _: Kind) -> RecordRules {
        RecordRules { is_listed: true, has_metric: true, needs_anchor_tag: false, package_manager: None }
    }

    fn is_valid_name(&self, name: &str) -> bool {
        names::is_normal_url(name)
    }

    fn pin_keys(&self, plan: &Plan) -> Vec<PinKey> {
        let image_lists = plan.files.iter().filter(|want| want.image_list.is_some());
        let image_lists = image_lists.map(|want| pin::image_list_key(want));
        let pinned = plan.files.iter().filter(|want| !want.is_advisories);
        pinned.map(|want| pin::key(want)).chain(image_lists).collect()
    }

    fn update_words(&self, plan: &Plan, _: &Lock, _: &[String]) -> Vec<String> {
        plan.files
            .iter()
            .flat_map(|want| {
                want.components.iter().cloned().chain([want.url.to_string(), want.url.basename()])
            })
            .collect()
    }

    fn stated_checksums<'a>(&self, plan: &'a Plan) -> Vec<StatedChecksum<'a>> {
        stated::checksums(&plan.files)
    }

    fn pinned(&self, lock: &Lock) -> Vec<Pinned> {
        lock.files.iter().map(|(url, pin)| Pinned::new(Kind::File, url.clone(), pin.digest)).collect()
    }

    fn expand<'a>(&self, job: &'a Job, plan: &'a mut Plan) -> LocalBoxFuture<'a, Result<HashSet<PinKey>>> {
        Box::pin(fetch::image_lists::expand(job, plan))
    }

    fn apply_options(&self, job: &mut Job, plan: &mut Plan) {
        for want in &plan.files {
            let Some(list) = &want.image_list else { continue };
            for image in want.named_images() {
                job.reasons.entry(image.clone()).or_default().chains.insert(vec![list.release.to_string()]);
            }
        }
    }

    fn fetch<'a>(&self, job: &'a Job, plan: &'a Plan) -> LocalBoxFuture<'a, ()> {
        Box::pin(fetch::run(job, &plan.files))
    }

    fn help_fetch<'a>(&self, _: &'a Job, _: &'a Plan) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn subjects(&self, needs: &Needs) -> Vec<(String, Arch)> {
        needs.plan.files.iter().map(|want| (want.url.name(), want.arch)).collect()
    }

    fn places<'a>(&self, _: &'a Needs) -> Vec<((String, Arch), &'a Subject)> {
        Vec::new()
    }

    fn other_spellings(&self, _: &str) -> Vec<String> {
        Vec::new()
    }

    fn compare(&self, plan: &Plan, _: &[Arch], homes: &Homes<'_>, report: &mut Report) {
        // A trusted root follows from what is signed, and that is compared.
        let listed = plan.files.iter().filter(|want| want.trusted_root.is_none());
        let entries = listed.map(|want| {
            // A file is matched across architectures by any of its URLs, with the query in the place of a
            // version. `fold` hides the spellings of architectures.
            let urls = [&want.url].into_iter().chain(want.alternates.iter().map(|(url, _)| url));
            let query = |url: &HttpUrl| url.expose().query().map(fold).unwrap_or_default();
            let names = urls.map(|url| (fold(&url.to_string()), query(url))).collect();
            // A query may hold a token, which is not to be printed.
            let may_suggest = want.url.expose().query().is_none() && want.own.is_none();
            let keys = Vec::from_iter(may_suggest.then(|| ("url", want.url.to_string())));
            Compared { subject: answer::subject(want), only: &want.only, names, keys }
        });
        compare(&Vec::from_iter(entries), &Form { short: true, by_query: true }, &plan.arches, homes, report);
    }

    fn warn_of_mismatches(&self, needs: &Needs, report: &mut Report) {
        for want in &needs.plan.files {
            let pin = pin::standing(&needs.lock.files, &needs.lock.sources, want);
            if let Some(mismatch) = pin.and_then(|pin| pin.accepted) {
                stored::accepted(&answer::subject(want), &mismatch, report);
            }
        }
    }

    fn answer(&self, needs: &Needs, view: &View, deep: bool, report: &mut Report) {
        answer::check(needs, view, deep, report);
        image_list::fail_unread(needs, report);
    }

    fn ask<'a>(
        &self,
        needs: &'a Needs,
        registry: &'a Registry<'_>,
        report: &'a mut Report,
    ) -> LocalBoxFuture<'a, ()> {
        image_list::fail_unread(needs, report);
        Box::pin(ask::check(needs, registry, report))
    }

    /// Keeps the record that each listed URL stands for now, and any superseded record of that URL that has
    /// the pinned bytes. For an image list that the lock does not know, it keeps the images too.
    fn always_kept<'a>(&self, needs: &Needs, view: &'a View, reporter: &dyn Reporter) -> Vec<&'a Artifact> {
        let pins = needs.plan.files.iter().filter_map(|want| {
            Some((
                want.url.name(),
                pin::standing(&needs.lock.files, &needs.lock.sources, want)?.digest.digest()?,
            ))
        });
        let pins: HashSet<(String, Digest)> = pins.collect();
        let pinned = view
            .artifacts
            .iter()
            .filter(|held| held.kind == Kind::File && pins.contains(&(held.name.clone(), held.digest())));
        pinned
            .chain(needs.plan.files.iter().filter_map(|want| view.held(Kind::File, &want.url.name())))
            .chain(image_list::always_kept(needs, view, reporter))
            .collect()
    }

    fn add_entries_for(&self, _: &Artifact, _: &Origin, _: &mut Plan) -> bool {
        false
    }

    fn parts_needed<'a>(
        &self,
        _: &'a View,
        _: &Artifact,
        _: &'a Artifact,
    ) -> Result<Vec<&'a Artifact>, Problem> {
        Ok(Vec::new())
    }

    fn version_group<'a>(&self, _: &'a Artifact) -> Option<&'a str> {
        None
    }

    fn rivals<'a>(&self, _: &'a View, _: &'a [Artifact], _: Arch) -> Vec<[&'a Artifact; 2]> {
        Vec::new()
    }

    fn cut_down(&self, _: &mut [Artifact], _: &Exporting<'_>) -> Result<()> {
        Ok(())
    }

    fn explainer(&self) -> Option<Explainer> {
        None
    }

    fn url_prefix(&self) -> Option<&'static str> {
        Some("files/")
    }

    fn versions(&self) -> Option<&'static dyn Versions> {
        Some(&Files)
    }

    fn in_cluster(&self) -> Option<&'static dyn InCluster> {
        Some(&Files)
    }

    fn contents(&self) -> Inside {
        Inside::Scanned(&Files)
    }

    fn routes(&self, _: &View, _: Option<&Path>, _: &dyn Reporter) -> Result<Option<Box<dyn Routes>>> {
        Ok(Some(Box::new(routes::FileRoutes)))
    }

    fn recorder(&self, session: Rc<dyn Session>) -> Option<Rc<dyn Recorder>> {
        Some(Rc::new(recorder::FileRecorder::new(session)))
    }

    fn describe(&self, held: &Artifact, server: &Address<'_>) -> Description {
        let name = held.name.parse::<HttpUrl>().map(|url| purl_part(&url.basename())).unwrap_or_default();
        let purl = (!name.is_empty()).then(|| {
            format!("pkg:generic/{name}?checksum={}&download_url={}", held.digest(), purl_part(&held.name))
        });
        // If the server needs a login or its own CA, curl must first be set up, and reads those from a file.
        let after = server.if_guarded("curl");
        let config = after.map(|_| format!(" -K {CURL_CONFIG}")).unwrap_or_default();
        let command = file_url(&server.url(), &held.name)
            .map(|url| Command::after(after, format!("curl{config} -fLO {}", word(&url))));
        Description {
            class: "file",
            purl,
            commands: Vec::from_iter(command),
            checked: held.meta.get(&answer::CHECKED),
        }
    }
}
