//! Checks what clients ask of the mirror in their own words, as a cluster or a rewritten manifest has them.
//!
//! A *fetch* is one image, chart, artifact, Git ref or file that clients ask for. This file reads its name as the
//! server would, and the kind that keeps such things gives the answer.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use super::own_hosts::OwnHosts;
use crate::check::finding::{Problem, Reason, Subject};
use crate::check::in_cluster::fetch::{Fetch, Target};
use crate::check::needs::Needs;
use crate::check::remote::Registry;
use crate::check::report::Report;
use crate::discover::gitops::{Source, SourceType};
use crate::kinds;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::store::View;
use crate::util::error::{Origin, Result};

/// A node's pull. Its runtime asks the mirror in place of any registry.
pub fn of_image(name: &str, arch: Arch, found_in: Vec<Origin>, hosts: &OwnHosts) -> Fetch {
    let target = match hosts.image(name) {
        Ok((image, written)) => Ok(Target::Manifest { image, written }),
        Err(error) => Err(Reason::Unresolved.of(error)),
    };
    Fetch { subject: image_subject(name, Some(arch), found_in), arch, target, is_rollback: false }
}

/// A deployer's request. It goes to the very host that the source names.
pub fn of_source(source: &Source, arch: Arch, found_in: Vec<Origin>, hosts: &OwnHosts) -> Fetch {
    let kind = kinds::of_source(source.kind).words().noun;
    let subject = Subject { kind, name: source.to_string(), arch: Some(arch), found_in };
    Fetch { subject, arch, target: target_of(source, hosts), is_rollback: false }
}

/// How reports name an image that a cluster writes as `name`.
pub fn image_subject(name: &str, arch: Option<Arch>, found_in: Vec<Origin>) -> Subject {
    let name = name.parse::<Reference>().map_or_else(|_| name.to_owned(), |image| image.to_string());
    // A node pulls an image as a deployer pulls an OCI artifact, and the same kind answers both.
    let kind = kinds::of_source(SourceType::Artifact).words().noun;
    Subject { kind, name, arch, found_in }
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
    for kind in kinds::in_clusters() {
        if kind.has_route(source, &path)? {
            return Ok(Target::Path { path, source: source.clone() });
        }
    }
    Err(Reason::NotServed.because(format!("the mirror has nothing of this kind at /{path}")))
}

/// Takes the sources that manifests fetch from an own host out of `needs`, where they would be taken for upstream's.
/// One that the lock pins was downloaded from that host, and stays.
pub fn take_from(needs: &mut Needs, hosts: &OwnHosts) -> Vec<Fetch> {
    let mut fetches = Vec::new();
    let mut takes = |source: Result<Source>, arch: Arch, origin: &Origin| {
        let fetch = source.ok().map(|source| of_source(&source, arch, vec![origin.clone()], hosts));
        let own = fetch.filter(|fetch| fetch.target.is_ok());
        let is_taken = own.is_some();
        fetches.extend(own);
        is_taken
    };
    for kind in kinds::in_clusters() {
        kind.offer_sources(needs, &mut takes);
    }
    if !fetches.is_empty() {
        needs.pulls.all = OnceLock::new();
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
        if let Err(problem) = &fetch.target {
            report.fail(&fetch.subject, problem.clone());
        }
        for left_out in kinds::in_clusters().filter_map(|kind| kind.not_checked(fetch)) {
            report.not_checked(left_out);
        }
    }
}

/// Checks that a store answers each fetch.
pub fn check_stored(fetches: &[Fetch], view: &View, deep: bool, report: &mut Report) {
    for kind in kinds::in_clusters() {
        kind.check_stored(fetches, view, deep, report);
    }
}

/// Checks that a running registry answers each fetch.
pub async fn check_served(fetches: &[Fetch], registry: &Registry<'_>, report: &mut Report) {
    for kind in kinds::in_clusters() {
        kind.check_served(fetches, registry, report).await;
    }
}
