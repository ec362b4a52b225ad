//! Reads which charts, artifacts and Git refs Flux fetches in a running cluster.

use super::sources::revision_of;
use crate::discover::cluster::How;
use crate::discover::gitops::in_use::{Address, DeployerList, Request, SourcesInUse};
use crate::discover::gitops::resources::handle;
use crate::util::yaml::Node;

const SOURCES: &str = "source.toolkit.fluxcd.io";

pub const LISTS: [DeployerList; 5] = [
    DeployerList { group: SOURCES, kind: "GitRepository", plural: "gitrepositories", read: git_repository },
    DeployerList { group: SOURCES, kind: "OCIRepository", plural: "ocirepositories", read: oci_repository },
    DeployerList {
        group: SOURCES,
        kind: "HelmRepository",
        plural: "helmrepositories",
        read: helm_repository,
    },
    DeployerList { group: SOURCES, kind: "HelmChart", plural: "helmcharts", read: helm_chart },
    DeployerList {
        group: "helm.toolkit.fluxcd.io",
        kind: "HelmRelease",
        plural: "helmreleases",
        read: helm_release,
    },
];

fn git_repository(object: &Node, sources: &mut SourcesInUse) {
    let Some(url) = object.word("spec.url") else { return };
    let (reference, cloned_first) = revision_of(object.at("spec.ref"));
    let commit = fetched_revision(object).map(|(_, hash)| hash);
    sources.ask_url(url, Request::git(&reference, commit), How::Running);
    if let Some(first) = cloned_first {
        sources.ask_url(url, Request::git(&first, None), How::Running);
    }
}

fn oci_repository(object: &Node, sources: &mut SourcesInUse) {
    let Some(url) = object.word("spec.url") else { return };
    sources.hold(Some(Address::Url(url.to_owned())));
    note_verify(object.at("spec.verify"), sources);
    let fetched = fetched_revision(object);
    let fetched_tag = fetched.map(|(tag, _)| tag).filter(|tag| !tag.is_empty());
    let fetched_digest = fetched.map(|(_, hash)| format!("sha256:{hash}"));
    let fetched_digest = fetched_digest.as_deref();
    let request = match ["digest", "semver", "semverFilter", "tag"].map(|key| object.at("spec.ref").word(key))
    {
        [Some(digest), ..] => Request::artifact(None, None, Some(digest)),
        [_, Some(range), Some(filter), _] => Request::filtered_artifact(range, filter, fetched_digest),
        [_, Some(range), ..] => Request::artifact(fetched_tag, Some(range), fetched_digest),
        [.., tag] => Request::artifact(tag.or(Some("latest")), None, fetched_digest),
    };
    sources.ask_url(url, request, How::Running);
}

/// The name and the hash of what a source has last fetched. Flux writes `name@sha1:hash` or `sha256:hash`, and
/// before version 2.0 wrote `name/hash`.
fn fetched_revision(object: &Node) -> Option<(&str, &str)> {
    let revision = object.word("status.artifact.revision")?;
    let (name, digest) = revision.rsplit_once(['@', '/']).unwrap_or(("", revision));
    Some((name, digest.rsplit(':').next()?))
}

/// A `HelmRelease` hands its `verify` on to the `HelmChart` that it makes. Notation's signatures are not looked for.
fn note_verify(verify: &Node, sources: &mut SourcesInUse) {
    if !verify.is_null() && verify.word("provider").is_none_or(|provider| provider == "cosign") {
        sources.demand_signature();
    }
}

fn helm_repository(object: &Node, sources: &mut SourcesInUse) {
    sources.hold(object.word("spec.url").map(|url| Address::Url(url.to_owned())));
}

fn helm_chart(object: &Node, sources: &mut SourcesInUse) {
    let repository = holder(object, "spec.sourceRef", "HelmRepository");
    sources.hold(repository.clone());
    note_verify(object.at("spec.verify"), sources);
    if let Some((repository, name)) = repository.zip(object.word("spec.chart")) {
        let request =
            Request::chart(name, object.word("spec.version"), object.word("status.artifact.revision"));
        sources.ask(repository, request, How::Running);
    }
}

fn helm_release(object: &Node, sources: &mut SourcesInUse) {
    let repository = holder(object, "spec.chart.spec.sourceRef", "HelmRepository");
    if let Some((repository, name)) = repository.clone().zip(object.word("spec.chart.spec.chart")) {
        let resolved = object.word("status.lastAttemptedRevision");
        sources.ask(
            repository,
            Request::chart(name, object.word("spec.chart.spec.version"), resolved),
            How::Running,
        );
        if let Some(applied) =
            object.word("status.lastAppliedRevision").filter(|applied| Some(*applied) != resolved)
        {
            release_version(object, name, applied, sources);
        }
    }
    let artifact = holder(object, "spec.chartRef", "OCIRepository");
    for release in object.at("status.history").items() {
        if let Some((artifact, digest)) = artifact.clone().zip(release.word("ociDigest")) {
            sources.ask(artifact, Request::artifact(None, None, Some(digest)), How::OldRevision);
        } else if let Some((name, version)) = release.word("chartName").zip(release.word("chartVersion")) {
            release_version(object, name, version, sources);
        }
    }
}

/// Reports a version that a `HelmRelease` has installed. Its history does not say from where, so it is taken to be
/// from the repository that the release uses now.
fn release_version(release: &Node, name: &str, version: &str, sources: &mut SourcesInUse) {
    let direct = holder(release, "spec.chart.spec.sourceRef", "HelmRepository");
    if let Some(repository) = direct.or_else(|| holder(release, "spec.chartRef", "HelmChart")) {
        sources.ask(repository, Request::chart(name, Some(version), Some(version)), How::OldRevision);
    }
}

/// The object that the reference at `path` names, if it is of the kind `wanted`.
fn holder(object: &Node, path: &str, wanted: &str) -> Option<Address> {
    let names = handle(object.at(path), object.word("metadata.namespace").unwrap_or_default());
    (names[0] == wanted).then(|| Address::HeldBy(names.join("/")))
}
