//! Reads which charts, artifacts and Git refs Argo CD fetches in a running cluster.

use crate::discover::cluster::How;
use crate::discover::gitops::in_use::{DeployerList, Request, SourcesInUse};
use crate::model::reference::is_tag;
use crate::util::yaml::Node;

const GROUP: &str = "argoproj.io";

pub const LISTS: [DeployerList; 2] = [
    DeployerList { group: GROUP, kind: "Application", plural: "applications", read: application },
    DeployerList { group: GROUP, kind: "ApplicationSet", plural: "applicationsets", read: application_set },
];

fn application(object: &Node, sources: &mut SourcesInUse) {
    let sync = object.at("status.sync");
    let compared = sources_in(sync.at("comparedTo"));
    for (index, source) in sources_in(object.at("spec")).iter().enumerate() {
        // Until Argo CD has seen a change of the spec, the status is about the source before it.
        let is_current = compared.get(index).is_none_or(|other| is_same(source, other));
        let revision = revision_in(sync, index).filter(|_| is_current);
        report(source, target_of(source).as_deref(), revision, How::Running, sources);
    }
    report_hydrator(object.at("spec.sourceHydrator"), sync, sources);
    let last_sync = object.at("status.operationState.syncResult");
    for deployment in object.at("status.history").items().iter().chain([last_sync]) {
        for (index, source) in sources_in(deployment).iter().enumerate() {
            let revision = revision_in(deployment, index);
            report(source, revision.or(target_of(source).as_deref()), revision, How::OldRevision, sources);
        }
    }
}

/// The revision that a source asks for. Argo CD puts `tagPrefix` in front of a Git tag. A range with a prefix is
/// thus no ref that a mirror has, so all the repository's refs are kept, and the check fails.
fn target_of(source: &Node) -> Option<String> {
    let is_git = source.word("chart").is_none() && !source.word("repoURL")?.starts_with("oci://");
    let prefix = source.word("tagPrefix").filter(|_| is_git).unwrap_or_default();
    Some(format!("{prefix}{}", source.word("targetRevision")?))
}

/// A hydrator renders one branch into another, which is then deployed. That may be in another repository.
fn report_hydrator(hydrator: &Node, sync: &Node, sources: &mut SourcesInUse) {
    let dry = hydrator.at("drySource");
    report(dry, dry.word("targetRevision"), None, How::Running, sources);
    if let Some(branch) = hydrator.word("syncSource.targetBranch") {
        let own = hydrator.at("syncSource");
        let deployed = if own.word("repoURL").is_some() { own } else { dry };
        report(deployed, Some(branch), sync.word("revision"), How::Running, sources);
    }
}

/// The Applications that a set has made are read as such. This adds what its Git generators read.
fn application_set(object: &Node, sources: &mut SourcesInUse) {
    let mut generators = Vec::from_iter(object.at("spec.generators").items());
    while let Some(generator) = generators.pop() {
        generators.extend(generator.at("matrix.generators").items());
        generators.extend(generator.at("merge.generators").items());
        let revision = generator.word("git.revision").unwrap_or("HEAD");
        if let Some(url) = generator.word("git.repoURL")
            && !url.contains("{{")
            && !revision.contains("{{")
        {
            sources.ask_url(url, Request::git(revision, None), How::Running);
        }
    }
}

/// Argo CD ignores `source` where there are `sources`.
fn sources_in(holder: &Node) -> &[Node] {
    match (holder.at("sources").items(), holder.get("source")) {
        ([], Some(single)) => std::slice::from_ref(single),
        (several, _) => several,
    }
}

fn revision_in(holder: &Node, index: usize) -> Option<&str> {
    match holder.at("revisions").items() {
        [] => holder.word("revision").filter(|_| index == 0),
        revisions => revisions.get(index)?.text().filter(|revision| !revision.is_empty()),
    }
}

fn is_same(source: &Node, other: &Node) -> bool {
    ["repoURL", "chart", "targetRevision", "tagPrefix"]
        .into_iter()
        .all(|key| source.word(key) == other.word(key))
}

/// `target` is the revision that is asked for, and `resolved` the one that it has led to.
fn report(source: &Node, target: Option<&str>, resolved: Option<&str>, how: How, sources: &mut SourcesInUse) {
    let Some(url) = source.word("repoURL") else { return };
    let is_oci = url.starts_with("oci://");
    let request = match source.word("chart") {
        Some(name) if !is_oci || !url.ends_with(&format!("/{name}")) => {
            Request::chart(name, target, resolved)
        }
        _ if is_oci => match target.unwrap_or("latest") {
            digest if digest.starts_with("sha256:") => Request::artifact(None, None, Some(digest)),
            tag if is_tag(tag) && !tag.ends_with(".x") => Request::artifact(Some(tag), None, resolved),
            range => Request::artifact(resolved.filter(|tag| is_tag(tag)), Some(range), resolved),
        },
        _ => Request::git(target.unwrap_or("HEAD"), resolved),
    };
    sources.ask_url(url, request, how);
}
