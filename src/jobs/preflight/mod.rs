//! `stowage preflight`: checks that an install behind the air gap would find all the images, charts and other
//! artifacts that it needs.
//!
//! It first gathers what is needed from the user's lists and Kubernetes manifests. Each kind of artifact then
//! checks its own: that they are listed and, as the flags ask, that their sources on the internet, a store or
//! a running registry have them. What is lacking becomes a *finding* in the [`Report`], and not an error. A
//! *waiver* is a line in a list that lets a finding pass.

pub mod cluster;
mod cluster_signatures;
mod fetches;
pub mod formats;
mod own_hosts;
pub mod sites;
mod upstream;

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use self::cluster::Cluster;
use self::own_hosts::OwnHosts;
use crate::check::finding::{DOWNLOAD, Finding};
use crate::check::in_cluster::fetch::Fetch;
use crate::check::needs::Needs;
use crate::check::remote::Registry;
use crate::check::report::Report;
use crate::check::waive::Waivers;
use crate::discover::scan;
use crate::kinds;
use crate::lock::files::LockFiles;
use crate::needs::check_imported;
use crate::needs::imported::Imported;
use crate::needs::manifests::gather::gather;
use crate::needs::manifests::read::Inputs;
use crate::net::http::Client;
use crate::plan::list::Lists;
use crate::plan::mirrors::Mirrors;
use crate::plan::want::Selection;
use crate::store::names::Style;
use crate::store::{NEEDS_LOGIN, Store, View};
use crate::util::error::{Error, Result};
use crate::util::wording::{join, some_of};

/// What to check, and what to check it against.
#[derive(Default)]
pub struct Request {
    /// Check the store against its imported needs, in place of lists and a lock.
    pub imported: bool,
    /// Check what this cluster uses, in place of lists and a lock.
    pub cluster: Option<Cluster>,
    /// `None` if only the images in `manifests` are needed.
    pub lists: Option<Lists>,
    pub selection: Selection,
    /// The mirrors from the flags, which are tried before those of the lists.
    pub mirrors: Mirrors,
    pub lock: Option<LockFiles>,
    pub manifests: Vec<PathBuf>,
    pub scan: scan::Options,
    /// Ask the sources whether they still have each entry.
    pub upstream: bool,
    pub store: Option<Store>,
    /// Also check the architecture of the programs inside stored images and archives.
    pub deep: bool,
    /// The registry to check: its host or URL, and the style in which nodes spell names there.
    pub registry: Option<(String, Style)>,
    /// Globs for findings to ignore.
    pub ignore: Vec<String>,
}

/// Runs the checks. Without a `client`, neither the sources nor a registry are asked.
pub async fn run(request: &Request, client: Option<&Client>) -> Result<Report> {
    let (view, imported) = match request.store.as_ref().map(Store::existing).transpose()? {
        Some(store) if request.imported => {
            check_imported::read(&store).map(|(view, needs)| (Some(view), Some(needs)))?
        }
        store => (store.map(View::read).transpose()?, None),
    };
    let registry = match request.registry.as_ref().zip(client) {
        Some(((address, style), client)) => Some(Registry::connect(client, address, *style).await?),
        None => None,
    };
    let locks = request.lock.as_ref().map(LockFiles::load).transpose()?.unwrap_or_default();
    let hosts = OwnHosts::new(&request.scan, registry.as_ref(), &locks.merged);
    let inputs = Inputs {
        lists: request.lists.as_ref(),
        selection: &request.selection,
        mirrors: &request.mirrors,
        manifests: &request.manifests,
        scan: &hosts.scan,
        upstream: client.filter(|_| request.upstream),
        view: view.as_ref(),
        registry: registry.as_ref(),
        needs_only: false,
    };
    if let Some((view, imported)) = inputs.view.zip(imported) {
        return of_imported(request, &inputs, view, &imported).await;
    }
    if let Some(cluster) = &request.cluster {
        let mut report = cluster::check(cluster, &inputs, &hosts, request.deep).await?;
        report.settle();
        let arches = report.checked.architectures.clone();
        Waivers::new(&[], &request.ignore, kinds::spellings)?.apply(&mut report, &arches, false);
        return Ok(report);
    }
    let rivals = locks.alternatives();
    let mut report = Report::default();
    let mut needs = gather(&inputs, locks.merged, &mut report).await?;
    let fetches = fetches::take_from(&mut needs, &hosts);
    let waivers = Waivers::new(&needs.plan.waivers, &request.ignore, kinds::spellings)?.tied_by(&needs.lock);
    describe(&needs, &mut report);
    fetches::describe(&fetches, &mut report);
    let shown = |finding: &Finding| finding.arch.is_none_or(|arch| needs.plan.arches.contains(&arch));
    if report.subjects.is_empty() && !report.missing.iter().any(shown) {
        return Err(Error::invalid(format!("there is nothing to check for {}", join(&needs.plan.arches)))
            .hint("check -r, --manifests, --arch, --component and --distro"));
    }

    if let Some(client) = inputs.upstream {
        report.checked.against.push("upstream");
        upstream::check(&needs, request.lock.clone().unwrap_or_default(), client, &mut report).await?;
    } else {
        report.not_checked("that the sources still have it (--upstream)");
    }
    check(&inputs, &needs, &fetches, request.deep, &mut report).await;
    // Where the locks of several folders pin different content, check each lock's version too.
    for (path, lock) in rivals {
        // Leave the manifests out: standard input can be read only once, and no lock affects what they list.
        let inputs = Inputs { manifests: &[], ..inputs };
        let mut other = Report::default();
        let mut needs = gather(&inputs, lock, &mut Report::default()).await?;
        let fetches = fetches::take_from(&mut needs, &hosts);
        check(&inputs, &needs, &fetches, false, &mut other).await;
        let known: HashSet<_> =
            report.missing.iter().map(|finding| (finding.name.clone(), finding.arch)).collect();
        for finding in
            other.missing.into_iter().filter(|finding| !known.contains(&(finding.name.clone(), finding.arch)))
        {
            let message = format!("as {} pins it: {}", path.display(), finding.message);
            let hint =
                "the folders' locks disagree; `stowage download --update` with all of them makes them agree";
            report.missing.push(Finding { message, hint: Some(hint.into()), ..finding });
        }
    }
    if !request.deep {
        report.not_checked(
            "the code inside archives, and in images beyond what they start (--store with --deep)",
        );
    }
    hosts.suggest(&mut report);
    report.settle();
    waivers.apply(&mut report, &needs.plan.arches, request.selection.is_whole());
    Ok(report)
}

/// Runs the checks for `--imported`, where the needs come from the bundles that the store has imported.
async fn of_imported(
    request: &Request,
    inputs: &Inputs<'_>,
    view: &View,
    imported: &Imported,
) -> Result<Report> {
    let mut report = Report::default();
    for needs in check_imported::check(view, imported, &request.selection, &mut report)? {
        check(inputs, &needs, &[], request.deep, &mut report).await;
    }
    for words in kinds::ALL.map(|kind| kind.words()) {
        let names = report.subjects.iter().filter(|(noun, ..)| *noun == words.noun).map(|(_, name, _)| name);
        report.checked.counts.push((words, HashSet::<&String>::from_iter(names).len()));
    }
    let mut seen = HashSet::new();
    report.checked.against.retain(|what| seen.insert(*what));
    if inputs.registry.is_some() {
        report.not_checked("that the registry serves anything but the images (-r)");
        report.not_checked("that the registry serves the images' signatures (-r)");
    }
    report.not_checked("what was waived or warned of where the bundle was made");
    // Behind the air gap nothing can be downloaded, so point to a bundle instead.
    for finding in report.missing.iter_mut().filter(|finding| finding.hint.as_deref() == Some(DOWNLOAD)) {
        finding.hint =
            Some("import the need's bundle again, or a new one from `stowage export --listed`".into());
    }
    report.not_checked(if request.deep {
        "the code inside archives (-r)"
    } else {
        "the code in images beyond their entrypoints (--deep)"
    });
    report.settle();
    let arches = report.checked.architectures.clone();
    Waivers::new(&[], &request.ignore, kinds::spellings)?.apply(&mut report, &arches, false);
    Ok(report)
}

/// Notes in the report which artifacts and architectures are checked.
fn describe(needs: &Needs, report: &mut Report) {
    for kind in kinds::ALL {
        let subjects = kind.subjects(needs);
        report
            .checked
            .counts
            .push((kind.words(), HashSet::<&String>::from_iter(subjects.iter().map(|(name, _)| name)).len()));
        report.subjects.extend(subjects.into_iter().map(|(name, arch)| (kind.words().noun, name, arch)));
    }
    report.checked.architectures.clone_from(&needs.plan.arches);
}

/// Names the needed artifacts that a server with its default flags would refuse to a node.
fn note_what_needs_a_login(view: &View, report: &mut Report) {
    let used = report.used.iter().filter_map(|position| view.artifacts.get(*position));
    let marked = used.filter(|record| record.meta.has(&NEEDS_LOGIN) && !record.kind.follows_subject());
    let names = Vec::from_iter(BTreeSet::from_iter(marked.map(|record| &record.name)));
    if !names.is_empty() {
        report.not_checked(format!(
            "that `serve` has --htpasswd or --anonymous-read, without which nodes are refused what upstream gave only to a login: {} (--registry)",
            some_of(&names, 3)
        ));
    }
}

/// Checks the needs and the fetches against the store and the registry. The report notes each of the two that was not given.
async fn check(inputs: &Inputs<'_>, needs: &Needs, fetches: &[Fetch], deep: bool, report: &mut Report) {
    if let Some(view) = inputs.view {
        report.checked.against.push("store");
        for kind in kinds::ALL.iter() {
            kind.answer(needs, view, deep, report);
        }
        fetches::check_stored(fetches, view, deep, report);
        report.not_checked("the bytes of each stored blob (`stowage verify`)");
        if inputs.registry.is_none() {
            note_what_needs_a_login(view, report);
        }
    } else {
        report.not_checked("that a store holds it (--store)");
    }
    let Some(registry) = inputs.registry else {
        return report.not_checked("that a registry serves it (--registry)");
    };
    report.checked.against.push("registry");
    report.not_checked("the bytes of the served layers, files and packages (`stowage verify` on the server)");
    let first_failure = report.missing.len();
    for kind in kinds::ALL {
        kind.ask(needs, registry, report).await;
    }
    fetches::check_served(fetches, registry, report).await;
    registry.explain_access(report, first_failure);
}
