//! Helm charts, served as a Helm repository and as OCI artifacts.
//!
//! This file connects the modules below to [`ArtifactKind`], whose documentation says what each method is
//! for. A method that does nothing is for a feature that charts lack.
//!
//! Most charts are stored and served under their name. A chart that is held "by path" is stored under its
//! repository's URL too; the module `by_path` says when.

pub mod answer;
mod ask;
mod by_path;
pub mod demands;
pub mod entry;
mod fetch;
mod folder;
pub mod helm;
pub mod identify;
mod in_cluster;
mod newer;
pub mod pin;
pub mod record;
pub mod recorder;
pub mod render;
mod request;
pub mod routes;
pub mod schema;

use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::{ArtifactKind, Explainer, Exporting, RecordRules};
use crate::check::compare::{Compared, Form, Homes, compare};
use crate::check::finding::{Problem, Subject};
use crate::check::in_cluster::InCluster;
use crate::check::needs::Needs;
use crate::check::provenance;
use crate::check::remote::Registry;
use crate::check::report::Report;
use crate::contents::Inside;
use crate::fetch::job::Job;
use crate::fetch::stated::StatedChecksum;
use crate::lock::document::Lock;
use crate::lock::pins::PinKey;
use crate::model::arch_words::fold;
use crate::model::digest::Checksum;
use crate::model::platform::Arch;
use crate::model::reference::LOCAL;
use crate::plan::Plan;
use crate::recording::{Recorder, Session};
use crate::routes::Routes;
use crate::routes::description::{Address, Command, Description, HELM_CA, Pinned, Words, purl_part, word};
use crate::store::names::{self, file_path};
use crate::store::{Artifact, Kind, View};
use crate::util::error::{Origin, Result};
use crate::util::progress::Reporter;
use crate::versions::Versions;
use entry::ChartSource;
use record::Held;

/// The [`ArtifactKind`] of Helm charts.
pub struct Charts;

impl ArtifactKind for Charts {
    fn words(&self) -> Words {
        Words { noun: "chart", section: "charts", thing: "chart" }
    }

    fn records(&self) -> &'static [Kind] {
        &[Kind::Chart]
    }

    fn rules(&self, _: Kind) -> RecordRules {
        RecordRules { is_listed: true, has_metric: true, needs_anchor_tag: false, package_manager: None }
    }

    fn is_valid_name(&self, name: &str) -> bool {
        names::is_full_reference(name)
    }

    fn pin_keys(&self, plan: &Plan) -> Vec<PinKey> {
        plan.charts.iter().map(|want| pin::key(want)).collect()
    }

    fn update_words(&self, plan: &Plan, _: &Lock, _: &[String]) -> Vec<String> {
        plan.charts
            .iter()
            .flat_map(|want| want.components.iter().cloned().chain([want.name.clone(), want.label()]))
            .collect()
    }

    fn stated_checksums<'a>(&self, plan: &'a Plan) -> Vec<StatedChecksum<'a>> {
        fetch::stated::checksums(&plan.charts)
    }

    fn pinned(&self, lock: &Lock) -> Vec<Pinned> {
        // A label is `<URL>[ <version>]` for a chart that is held by path. Any other is `<name>[:<version>]`,
        // where the name may be an archive's `<name>-<version>`.
        let pinned = lock.charts.iter().map(|(label, pin)| {
            let name =
                match label.split_once(' ').map_or((&**label, None), |(path, asked)| (path, Some(asked))) {
                    (path, asked) if path.contains("://") => by_path::record_name(path, asked, &pin.version),
                    _ => helm::store_name(
                        helm::name_in(label.split(':').next().unwrap_or_default(), &pin.version),
                        &pin.version,
                    ),
                };
            Pinned::new(Kind::Chart, name, Checksum::Sha256(pin.digest))
        });
        pinned.collect()
    }

    fn expand<'a>(&self, _: &'a Job, _: &'a mut Plan) -> LocalBoxFuture<'a, Result<HashSet<PinKey>>> {
        Box::pin(async { Ok(HashSet::new()) })
    }

    fn apply_options(&self, _: &mut Job, _: &mut Plan) {}

    fn fetch<'a>(&self, job: &'a Job, plan: &'a Plan) -> LocalBoxFuture<'a, ()> {
        Box::pin(fetch::run(job, &plan.charts))
    }

    fn help_fetch<'a>(&self, _: &'a Job, _: &'a Plan) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn subjects(&self, needs: &Needs) -> Vec<(String, Arch)> {
        needs.plan.charts.iter().map(|want| (want.label(), want.arch)).collect()
    }

    fn places<'a>(&self, _: &'a Needs) -> Vec<((String, Arch), &'a Subject)> {
        Vec::new()
    }

    fn other_spellings(&self, _: &str) -> Vec<String> {
        Vec::new()
    }

    fn compare(&self, plan: &Plan, _: &[Arch], homes: &Homes<'_>, report: &mut Report) {
        let entries = plan.charts.iter().map(|want| {
            // `keys` is the entry as a list writes it, from which an entry for another architecture is
            // suggested.
            let mut keys = match want.sources.first() {
                _ if want.own.is_some() => Vec::new(),
                Some(ChartSource::Repo(url)) => vec![("repo", url.to_string()), ("name", want.name.clone())],
                Some(source @ ChartSource::Registry(_)) => vec![("ref", source.name())],
                Some(ChartSource::Archive(url)) => vec![("url", url.to_string())],
                None => Vec::new(),
            };
            keys.extend(
                want.version.clone().filter(|_| want.own.is_none()).map(|version| ("version", version)),
            );
            // `fold` hides the spellings of architectures, so that the entries for each can be matched.
            let names = vec![(fold(&want.name), fold(want.version.as_deref().unwrap_or_default()))];
            Compared { subject: answer::subject(want), only: &want.only, names, keys }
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

    /// Keeps each chart that has an entry's pinned digest, and each current chart with the entry's name and
    /// version. If neither the entry nor a pin gives an exact version, every version is kept.
    fn always_kept<'a>(&self, needs: &Needs, view: &'a View, reporter: &dyn Reporter) -> Vec<&'a Artifact> {
        let mut kept = Vec::new();
        // A chart is in the plan once for each architecture, and the first stands for all.
        for want in
            needs.plan.charts.chunk_by(|left, right| left.label() == right.label()).map(|wants| &wants[0])
        {
            // Only its path could say which chart this is, so all that came from a path are kept.
            if want.own.as_ref().is_some_and(|own| own.digest().is_none()) {
                let is_own = |held: &&Artifact| held.kind == Kind::Chart && provenance::is_own(held);
                kept.extend(view.artifacts.iter().filter(is_own));
                continue;
            }
            let pin = pin::standing(&needs.lock.charts, &needs.lock.sources, want);
            let digest = pin.map(|pin| pin.digest).or(want.sha256);
            let version = pin.map(|pin| &pin.version).or(want.version.as_ref());
            let exact =
                version.filter(|version| semver::Version::parse(version.trim_start_matches('v')).is_ok());
            if want.named && exact.is_none() && pin.is_none() {
                reporter.warn(&format!(
                    "keeping every version of the chart {}, since the lock does not pin one",
                    want.name
                ));
            }
            let may_be = |held: &Held<'_>| {
                let of_version = exact.map_or(pin.is_none(), |exact| helm::satisfies(held.version, exact));
                !held.artifact.superseded && held.name.eq_ignore_ascii_case(&want.name) && of_version
            };
            let charts = answer::candidates(view, want, digest).into_iter();
            kept.extend(
                charts
                    .filter(|held| digest == Some(held.archive.digest) || may_be(held))
                    .map(|held| held.artifact),
            );
        }
        kept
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

    fn version_group<'a>(&self, record: &'a Artifact) -> Option<&'a str> {
        record.name.rsplit_once(':').map(|(repository, _version)| repository)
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
        Some(&Charts)
    }

    fn in_cluster(&self) -> Option<&'static dyn InCluster> {
        Some(&Charts)
    }

    fn contents(&self) -> Inside {
        Inside::NoSoftware
    }

    fn routes(&self, _: &View, _: Option<&Path>, _: &dyn Reporter) -> Result<Option<Box<dyn Routes>>> {
        Ok(Some(Box::new(routes::ChartRoutes)))
    }

    fn recorder(&self, session: Rc<dyn Session>) -> Option<Rc<dyn Recorder>> {
        Some(Rc::new(recorder::ChartRecorder::new(session)))
    }

    fn describe(&self, held: &Artifact, server: &Address<'_>) -> Description {
        let commands = Held::of(held).into_iter().flat_map(|chart| {
            let name = word(chart.name);
            let version = word(chart.version);
            let plain = server.if_plain(" --plain-http");
            let ca = if server.own_ca { format!(" --ca-file {HELM_CA}") } else { String::new() };
            let login = if server.signs_in {
                r#" --username "$STOWAGE_USERNAME" --password "$STOWAGE_PASSWORD""#
            } else {
                ""
            };
            // If the server needs a login or its own CA, Helm must first be set up for it.
            let setup = server.if_guarded("helm");
            let pull = |what: String| {
                Command::after(setup, format!("helm pull{ca}{what} --version {version}"))
                    .getting(chart.file_name())
            };
            // With --repo, Helm opens its copy of the index of each repository that it has been given, and stops
            // if one has not been fetched yet. So it is given none.
            let from_repository = |path: &str| {
                pull(format!(
                    " --repository-config /dev/null{login} --repo {} {name}",
                    word(&format!("{}/{path}", server.url()))
                ))
            };
            let from_registry = |path: &str| pull(format!("{plain} oci://{}/{path}", server.registry()));
            // A chart under its own name can be pulled in both ways. One that is held by path is served in
            // the way that upstream serves it: from a registry, or from a Helm repository.
            match (held.reference(), provenance::sources(held).find_map(file_path)) {
                _ if !chart.is_by_path() => {
                    vec![from_repository("charts"), from_registry(&format!("charts/{name}"))]
                }
                (Some(reference), _) if reference.registry != LOCAL => {
                    vec![from_registry(&reference.exact_path())]
                }
                (_, path) => Vec::from_iter(
                    path.map(|(path, _)| from_repository(&format!("helm/{}", path.trim_end_matches('/')))),
                ),
            }
        });
        let purl = Held::of(held).map(|Held { name, version, .. }| {
            format!("pkg:generic/{}@{}?checksum={}", purl_part(name), purl_part(version), held.digest())
        });
        Description { class: "application", purl, commands: commands.collect(), checked: None }
    }
}
