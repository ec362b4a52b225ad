//! `preflight --cluster`: if every node were new, could this cluster pull all that it runs?
//!
//! What the cluster uses becomes *fetches*, which `fetches.rs` checks. This file adds what only a cluster has: the
//! parts that could not be read, the pulls that fail now, and the *builds*, which are the digests that pods run.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster_signatures;
use super::fetches::{self, image_subject};
use super::own_hosts::OwnHosts;
use crate::check::finding::{DOWNLOAD, Reason, Subject};
use crate::check::in_cluster::fetch::{Fetch, unlisted};
use crate::check::remote::Registry;
use crate::check::report::Report;
use crate::discover::cluster::{How, Usage, UsedImage, UsedSource};
use crate::discover::gitops::Source;
use crate::kinds;
use crate::model::digest::Digest;
use crate::model::manifest::TRIMMED_FROM;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::needs::answering;
use crate::needs::manifests::read::Inputs;
use crate::plan::Plan;
use crate::store::View;
use crate::store::names::Lookup;
use crate::util::error::{Error, Origin, Result};
use crate::util::wording::{count, join, some_of};

/// A cluster that is to be checked.
pub struct Cluster {
    pub usage: Usage,
    /// The sandbox images that the user states, for nodes that do not show theirs.
    pub sandbox_images: Vec<String>,
}

/// What a cluster needs, with the names of what only a rollback would ask for.
#[derive(Default)]
struct ClusterNeeds {
    fetches: Vec<Fetch>,
    old: BTreeSet<String>,
    current: BTreeSet<String>,
}

impl ClusterNeeds {
    fn add(&mut self, fetch: Fetch, how: How) {
        let names = if how == How::OldRevision { &mut self.old } else { &mut self.current };
        names.insert(fetch.name().to_owned());
        self.fetches.push(if how == How::OldRevision { fetch.in_rollback() } else { fetch });
    }
}

/// Checks all that the cluster uses, on the architectures that `inputs` chooses.
pub async fn check(cluster: &Cluster, inputs: &Inputs<'_>, hosts: &OwnHosts, deep: bool) -> Result<Report> {
    let usage = &cluster.usage;
    let arches = shown_arches(usage, &inputs.selection.arches)?;
    let mut report = Report::default();
    report.checked.against.push("cluster");
    report.checked.counts = Vec::from(kinds::ALL.map(|kind| (kind.words(), 0)));
    let mut needs = ClusterNeeds::default();
    add_images(cluster, &arches, hosts, &mut needs, &mut report);
    add_sources(usage, &arches, hosts, &mut needs, &mut report);
    report.checked.architectures = arches;
    fetches::describe(&needs.fetches, &mut report);
    if report.subjects.is_empty() && usage.is_whole() && !usage.sandbox_unknown {
        return Err(
            Error::invalid("there is nothing to check in this cluster").hint("check --cluster and --from")
        );
    }
    let no_lists = unlisted(Plan::default(), Vec::new());
    super::check(inputs, &no_lists, &needs.fetches, deep, &mut report).await;
    for finding in &mut report.missing {
        if needs.old.contains(&finding.name) && !needs.current.contains(&finding.name) {
            finding.message.push_str("; only a rollback to an old revision needs it");
        }
        if finding.hint.as_deref() == Some(DOWNLOAD) {
            let hint = "list it and import a bundle that has it; if another registry at the site serves it, --ignore \
                        it; if its host is this mirror, say `--strip-prefix HOST`";
            finding.hint = Some(hint.into());
        }
    }
    for used in &usage.images {
        warn_of_other_builds(used, inputs, hosts, &mut report).await;
    }
    for used in &usage.sources {
        fail_unsigned(used, inputs, hosts, &mut report).await;
    }
    fail_unknowns(cluster, &mut report);
    fail_failing_pulls(usage, &mut report);
    report.not_checked("that each node's runtime is set up to ask the mirror, and has a login for it");
    report.not_checked(
        "the images that operators or `helm rollback` would start, and that no object names now",
    );
    Ok(report)
}

/// The architectures of the cluster that `chosen` leaves. Fails if it names one that nothing runs on.
fn shown_arches(usage: &Usage, chosen: &[Arch]) -> Result<Vec<Arch>> {
    let mut known = usage.node_arches.clone();
    known.extend(usage.images.iter().flat_map(|used| used.arches.iter().copied()));
    if let Some(arch) = chosen.iter().find(|arch| usage.is_whole() && !known.contains(arch)) {
        return Err(Error::invalid(format!("the cluster's nodes are {}, and not {arch}", join(&known)))
            .hint("leave out --arch"));
    }
    Ok(known.into_iter().filter(|arch| chosen.is_empty() || chosen.contains(arch)).collect())
}

fn places(users: &[String]) -> Vec<Origin> {
    users.iter().map(|user| Origin::new(user.as_str(), 0)).collect()
}

fn add_images(
    cluster: &Cluster,
    arches: &[Arch],
    hosts: &OwnHosts,
    needs: &mut ClusterNeeds,
    report: &mut Report,
) {
    let mut pulls = BTreeMap::<(&str, Arch), (Vec<Origin>, How)>::new();
    for used in &cluster.usage.images {
        if used.arches.is_empty() {
            report_unplaced(used, report);
        }
        for arch in used.arches.iter().filter(|arch| arches.contains(arch)) {
            let (users, how) = pulls.entry((&used.name, *arch)).or_insert((Vec::new(), used.how));
            users.extend(places(&used.users));
            if used.how != How::OldRevision {
                *how = used.how;
            }
        }
    }
    for ((name, arch), (users, how)) in pulls {
        needs.add(fetches::of_image(name, arch, users, hosts), how);
    }
    for name in &cluster.sandbox_images {
        for arch in arches {
            needs.add(fetches::of_image(name, *arch, vec![Origin::new("<flags>", 0)], hosts), How::Sandbox);
        }
    }
}

/// Reports an image that no Linux node can run. That is harmless unless some other node does run it.
fn report_unplaced(used: &UsedImage, report: &mut Report) {
    let subject = image_subject(&used.name, None, places(&used.users));
    if used.builds.is_empty() {
        let message = format!("not checked: {}, since no Linux node can run it", subject.name);
        report.warn(&subject, "not-checked", message);
    } else {
        report.fail(
            &subject,
            Reason::Unresolved.because("it runs on nodes of a platform that cannot be checked"),
        );
    }
}

fn add_sources(
    usage: &Usage,
    arches: &[Arch],
    hosts: &OwnHosts,
    needs: &mut ClusterNeeds,
    report: &mut Report,
) {
    for used in &usage.sources {
        match requests(used) {
            Ok(sources) => {
                for source in &sources {
                    for arch in arches {
                        needs.add(fetches::of_source(source, *arch, places(used.users()), hosts), used.how());
                    }
                }
            }
            Err(error) => {
                let name = used.users().first().cloned().unwrap_or_default();
                let subject = Subject { kind: "cluster", name, arch: None, found_in: places(used.users()) };
                report.fail(&subject, Reason::Unresolved.of(error));
            }
        }
    }
}

/// What a deployer with an empty cache asks for. It chooses anew within a range, whatever its status shows.
fn requests(used: &UsedSource) -> Result<Vec<Source>> {
    Ok(match used {
        UsedSource::Chart { repository, name, version, .. } => {
            vec![Source::chart(repository, name, version.as_deref())?]
        }
        UsedSource::Artifact { url, range: Some(range), filter, .. } => {
            vec![Source { filter: filter.clone(), ..Source::range(url, range)? }]
        }
        UsedSource::Artifact { url, tag: None, digest: None, .. } => {
            vec![Source::exact_artifact(url, "latest")?]
        }
        // The digest may be what is asked for, or only what the tag gave. So both must answer.
        UsedSource::Artifact { url, tag, digest, .. } => {
            let selectors = tag.clone().into_iter().chain(digest.map(|digest| digest.to_string()));
            selectors.map(|selector| Source::exact_artifact(url, &selector)).collect::<Result<_>>()?
        }
        UsedSource::Git { url, reference, .. } => vec![Source::git(url, reference)?],
        UsedSource::File { url, .. } => vec![Source::file(url)?],
    })
}

/// Fails a source that its deployer verifies, if the mirror has no signature of it.
async fn fail_unsigned(used: &UsedSource, inputs: &Inputs<'_>, hosts: &OwnHosts, report: &mut Report) {
    if !matches!(used, UsedSource::Chart { signed: true, .. } | UsedSource::Artifact { signed: true, .. }) {
        return;
    }
    report.not_checked("that the cluster accepts the signatures of the sources that it verifies");
    for source in requests(used).unwrap_or_default() {
        if let Err(problem) = cluster_signatures::check(&source, inputs, hosts).await {
            let name = format!("verify of {source}");
            report.fail(
                &Subject { kind: "cluster", name, arch: None, found_in: places(used.users()) },
                problem,
            );
        }
    }
}

/// Fails whatever is not known of the cluster.
fn fail_unknowns(cluster: &Cluster, report: &mut Report) {
    let subject =
        |name: &str| Subject { kind: "cluster", name: name.into(), arch: None, found_in: Vec::new() };
    for doubt in &cluster.usage.doubts {
        let problem = Reason::Unresolved.because(doubt.as_str());
        report.fail(
            &subject("partial-read"),
            problem.hint("what was not read may need more; read the whole cluster"),
        );
    }
    if cluster.usage.sandbox_unknown && cluster.sandbox_images.is_empty() {
        let problem = Reason::Unresolved.because("some node does not show which sandbox image it uses");
        let hint = "name it with --sandbox-image; `crictl info` on a node shows it";
        report.fail(&subject("sandbox-image"), problem.hint(hint));
    }
}

fn fail_failing_pulls(usage: &Usage, report: &mut Report) {
    for failing in &usage.failing {
        let subject = image_subject(&failing.image, None, places(&failing.users));
        let message = format!("{} cannot pull it now: {}", count(failing.pods, "pod"), failing.reason);
        let hint = "`kubectl describe pod` shows the runtime's error";
        report.fail(&subject, Reason::FailingNow.because(message).hint(hint));
    }
}

/// Warns if pods run a build that their tag no longer gives. A new node still starts them, with other content.
async fn warn_of_other_builds(used: &UsedImage, inputs: &Inputs<'_>, hosts: &OwnHosts, report: &mut Report) {
    let Ok((image, written)) = hosts.image(&used.name) else { return };
    if image.digest.is_some() || used.builds.is_empty() {
        return;
    }
    let mut others = BTreeSet::new();
    if let Some(view) = inputs.view {
        others.extend(builds_not_stored(view, &image, written.as_deref(), &used.builds));
    } else if let Some(registry) = inputs.registry
        && let Some(given) = served_digests(registry, &image, written, &used.arches).await
    {
        others.extend(used.builds.difference(&given).copied());
    }
    if !others.is_empty() {
        let subject = image_subject(&used.name, None, places(&used.users));
        let builds = some_of(&Vec::from_iter(others), 2);
        let message = format!("{} runs as {builds}, and a new node would get another build", subject.name);
        report.warn(&subject, "source-changed", message);
    }
}

/// Those of `builds` that the tag's record lacks. None if the tag is missing, since that is a failure already.
fn builds_not_stored(
    view: &View,
    image: &Reference,
    written: Option<&str>,
    builds: &BTreeSet<Digest>,
) -> Vec<Digest> {
    let path = written.unwrap_or(&image.repository);
    let ns = written.is_none().then_some(image.registry.as_str());
    let Lookup::Found(position) = view.names().tag(&view.artifacts, path, ns, &image.selector()) else {
        return Vec::new();
    };
    builds.iter().copied().filter(|build| !answering::may_hold(view, position, *build)).collect()
}

/// The digests by which a runtime may know what a registry gives for a tag. `None` if it gives nothing.
async fn served_digests(
    registry: &Registry<'_>,
    image: &Reference,
    written: Option<String>,
    arches: &BTreeSet<Arch>,
) -> Option<BTreeSet<Digest>> {
    let (path, ns) = written.map_or_else(|| registry.style.spell(image), |written| (written, None));
    let name = (format!("{}{path}", registry.prefix), ns.map(str::to_owned));
    let top = registry.manifest(&name, &image.selector()).await.ok()?;
    let mut digests = BTreeSet::from([top.digest()]);
    digests.extend(top.annotations.get(TRIMMED_FROM).and_then(|origin| origin.parse::<Digest>().ok()));
    for arch in arches {
        for manifest in registry.pull(&name, &top, *arch, |_, _| Ok(())).await.ok()? {
            digests.insert(manifest.digest());
            digests.extend(manifest.config.as_ref().map(|config| config.digest));
        }
    }
    Some(digests)
}
