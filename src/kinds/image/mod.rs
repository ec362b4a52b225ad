//! Container images, and the signatures and attestations about them, as one of the kinds of artifact that
//! stowage mirrors.
//!
//! Commands such as `download`, `preflight` and `gc` reach a kind through the trait [`ArtifactKind`], whose
//! documentation says what each method is for. This file implements it for images, mostly by calling the
//! files beside it. Images have no routes of their own, since the server's registry API at `/v2/` serves
//! them.

mod always_kept;
mod answer;
mod ask;
mod contents;
mod control_plane;
pub mod demands;
pub mod entry;
pub mod fetch;
mod in_cluster;
pub mod kubernetes;
pub mod listed;
mod locked;
pub mod mislabelled;
mod needed;
pub mod newer;
pub mod offers;
mod options;
pub mod pin;
pub mod pulls;
pub mod pushed;
pub mod record;
mod recorder;
pub mod schema;
pub mod signatures;
pub mod tarball;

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
use crate::model::digest::Checksum;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::plan::Plan;
use crate::recording::{Recorder, Session};
use crate::routes::Routes;
use crate::routes::description::{Address, Command, Description, Pinned, Words, purl_part};
use crate::store::{Artifact, Kind, View, names};
use crate::util::error::{Origin, Result};
use crate::util::progress::Reporter;
use crate::versions::Versions;
use entry::Image;
use pin::tags_key;

/// The [`ArtifactKind`] of container images.
pub struct Images;

impl ArtifactKind for Images {
    fn words(&self) -> Words {
        Words { noun: "image", section: "images", thing: "image" }
    }

    fn records(&self) -> &'static [Kind] {
        &[Kind::Image, Kind::Referrer]
    }

    fn rules(&self, record: Kind) -> RecordRules {
        let is_image = record == Kind::Image;
        RecordRules {
            is_listed: is_image,
            has_metric: true,
            needs_anchor_tag: is_image,
            package_manager: None,
        }
    }

    fn is_valid_name(&self, name: &str) -> bool {
        names::is_full_reference(name)
    }

    fn pin_keys(&self, plan: &Plan) -> Vec<PinKey> {
        let key = |image: &Image| match tags_key(image) {
            Some(range) => PinKey::new("tags", range, None),
            None => PinKey::new("images", image.reference.name(), None),
        };
        plan.images.iter().map(|want| key(want)).collect()
    }

    fn update_words(&self, plan: &Plan, _: &Lock, typed: &[String]) -> Vec<String> {
        let spelled = typed
            .iter()
            .filter(|word| plan.images.iter().any(|want| entry::names_image(word, &want.reference)));
        let names = plan
            .images
            .iter()
            .flat_map(|want| want.components.iter().cloned().chain([want.reference.name()]));
        names.chain(spelled.cloned()).collect()
    }

    fn stated_checksums<'a>(&self, plan: &'a Plan) -> Vec<StatedChecksum<'a>> {
        fetch::stated::checksums(&plan.images)
    }

    fn pinned(&self, lock: &Lock) -> Vec<Pinned> {
        let pinned = lock.images.iter().map(|(name, pins)| Pinned {
            kind: Kind::Image,
            name: name.clone(),
            checksum: pins
                .digest
                .or_else(|| pins.arch.values().next().map(|pin| pin.digest))
                .map(Checksum::Sha256),
            by_arch: Arch::ALL.into_iter().filter_map(|arch| Some((arch, pins.get(arch)?.digest))).collect(),
            arches: Arch::ALL.into_iter().filter(|arch| pins.covers(*arch)).collect(),
        });
        pinned.collect()
    }

    fn expand<'a>(&self, job: &'a Job, plan: &'a mut Plan) -> LocalBoxFuture<'a, Result<HashSet<PinKey>>> {
        Box::pin(fetch::tags::expand(job, plan))
    }

    fn apply_options(&self, job: &mut Job, plan: &mut Plan) {
        for want in &mut plan.images {
            want.item.keep_digest |= job.options.keep_digests || job.options.referrers;
            want.item.referrers |= job.options.referrers;
            for version in &want.kubeadm {
                let reasons = job.reasons.entry(want.reference.name()).or_default();
                reasons.chains.insert(crate::discover::kubeadm::reason(version));
            }
        }
        // A run without `--manifests` cannot tell whether the pins that only that flag led to are stale.
        let scanned =
            job.lock.images.iter().filter(|(_, pins)| pins.scanned && job.options.manifests.is_empty());
        job.expanded.extend(scanned.map(|(name, _)| PinKey::new("images", name, None)));
    }

    fn fetch<'a>(&self, job: &'a Job, plan: &'a Plan) -> LocalBoxFuture<'a, ()> {
        Box::pin(fetch::run(job, &plan.images))
    }

    fn help_fetch<'a>(&self, job: &'a Job, plan: &'a Plan) -> LocalBoxFuture<'a, ()> {
        self.fetch(job, plan)
    }

    fn subjects(&self, needs: &Needs) -> Vec<(String, Arch)> {
        let ranges = needs.unexpanded.images.iter().map(|want| (want.reference.repo(), want.arch));
        pulls::of(needs).iter().map(|pull| (pull.subject.name.clone(), pull.arch)).chain(ranges).collect()
    }

    fn places<'a>(&self, needs: &'a Needs) -> Vec<((String, Arch), &'a Subject)> {
        pulls::of(needs).iter().map(|pull| ((pull.image.name(), pull.arch), &pull.subject)).collect()
    }

    /// An image also goes by its repository alone, and by the short names that Docker takes.
    fn other_spellings(&self, name: &str) -> Vec<String> {
        let Ok(image) = name.parse::<Reference>() else { return Vec::new() };
        let full = [name.to_owned(), image.name(), image.repo()];
        let mut spellings = vec![image.name(), image.repo()];
        for prefix in ["docker.io/", "docker.io/library/"] {
            spellings.extend(full.iter().filter_map(|name| name.strip_prefix(prefix)).map(str::to_owned));
        }
        spellings
    }

    fn compare(&self, plan: &Plan, _: &[Arch], homes: &Homes<'_>, report: &mut Report) {
        control_plane::check(&plan.images, report);
        let entries = plan.images.iter().map(|want| {
            // Each architecture's manifest has a digest of its own, so digests are all alike here.
            let range = tags_key(want);
            let tag =
                |own: &Option<String>| fold(range.as_ref().or(own.as_ref()).map_or("@", String::as_str));
            let names = [&want.reference].into_iter().chain(&want.alternates);
            let names = names.map(|name| (fold(&name.repo()), tag(&name.tag))).collect();
            let (name, keys) = match range {
                Some(_) => (want.reference.repo(), Vec::new()),
                None => (want.reference.name(), vec![("ref", want.reference.name())]),
            };
            Compared {
                subject: Subject::new("image", name, want.arch, &want.origin),
                only: &want.only,
                names,
                keys,
            }
        });
        compare(
            &Vec::from_iter(entries),
            &Form { short: true, by_query: false },
            &plan.arches,
            homes,
            report,
        );
    }

    fn warn_of_mismatches(&self, needs: &Needs, report: &mut Report) {
        for want in &needs.plan.images {
            for mismatch in needs.lock.image_pin(want).iter().flat_map(|pin| &pin.accepted) {
                let subject = Subject::new("image", want.reference.name(), want.arch, &want.origin);
                stored::accepted(&subject, mismatch, report);
            }
        }
    }

    fn answer(&self, needs: &Needs, view: &View, deep: bool, report: &mut Report) {
        answer::check(needs, view, deep, report);
    }

    fn ask<'a>(
        &self,
        needs: &'a Needs,
        registry: &'a Registry<'_>,
        report: &'a mut Report,
    ) -> LocalBoxFuture<'a, ()> {
        Box::pin(ask::check(needs, registry, report))
    }

    fn always_kept<'a>(&self, needs: &Needs, view: &'a View, reporter: &dyn Reporter) -> Vec<&'a Artifact> {
        always_kept::of(needs, view, reporter)
    }

    /// A store may hold an image with more platforms than the bundle had, so each build is checked by itself.
    fn add_entries_for(&self, record: &Artifact, origin: &Origin, plan: &mut Plan) -> bool {
        let is_image = record.kind == Kind::Image;
        if is_image {
            needed::add(record, origin, plan);
        }
        is_image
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
        None
    }

    fn versions(&self) -> Option<&'static dyn Versions> {
        Some(&Images)
    }

    fn in_cluster(&self) -> Option<&'static dyn InCluster> {
        Some(&Images)
    }

    fn contents(&self) -> Inside {
        Inside::Scanned(&Images)
    }

    fn routes(&self, _: &View, _: Option<&Path>, _: &dyn Reporter) -> Result<Option<Box<dyn Routes>>> {
        Ok(None)
    }

    fn recorder(&self, session: Rc<dyn Session>) -> Option<Rc<dyn Recorder>> {
        Some(Rc::new(recorder::ImageRecorder::new(session)))
    }

    fn describe(&self, held: &Artifact, server: &Address<'_>) -> Description {
        let class = if held.kind == Kind::Image { "container" } else { "file" };
        let Some(image) = held.reference() else {
            return Description { class, purl: None, commands: Vec::new(), checked: None };
        };
        let purl = (held.kind == Kind::Image).then(|| {
            let tag = image.tag.as_ref().map(|tag| format!("&tag={tag}")).unwrap_or_default();
            let name = purl_part(image.repository.rsplit('/').next().unwrap_or_default());
            format!("pkg:oci/{name}@{}?repository_url={}{tag}", held.digest(), purl_part(&image.repo()))
        });
        let path = if held.pushed { image.repository.clone() } else { image.exact_path() };
        let ours = format!(
            "{}/{path}{}",
            server.registry(),
            held.name.strip_prefix(&image.repo()).unwrap_or_default()
        );
        let hosts = server.if_guarded(" --hosts-dir /etc/containerd/certs.d").unwrap_or(" --plain-http");
        let commands = vec![
            Command::after(
                "containerd",
                format!("crictl pull {}", if held.pushed { &ours } else { &held.name }),
            ),
            Command::after(server.if_guarded("containerd"), format!("ctr images pull{hosts} {ours}")),
            Command::after(
                server.if_guarded("podman"),
                format!("podman pull{} {ours}", server.if_plain(" --tls-verify=false")),
            ),
            Command::after("docker", format!("docker pull {ours}")),
        ];
        Description { class, purl, commands, checked: None }
    }
}
