//! The check in `stowage preflight` that the user's lists have all that their Kubernetes manifests and Helm
//! charts use.
//!
//! What no list has would not be downloaded, and so would be missing behind the air gap. A *scan* has the
//! images that were found in some manifests, and a *use* is one place that names an image. A *source* is a
//! chart, Git repository, OCI artifact or file that a resource deploys from. Where one more entry would mend
//! a finding, the finding carries that entry for the user to paste.

use super::group::Group;
use super::sources::SourceWant;
use crate::kinds::git::entry::GitRef;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::check::compare::Homes;
use crate::check::finding::{Addition, Finding, Reason, Subject};
use crate::check::needs::Needs;
use crate::check::report::Report;
use crate::discover::scan::{self, Scan, Use};
use crate::kinds::chart;
use crate::kinds::chart::entry::Chart;
use crate::kinds::image::entry::Image;
use crate::kinds::image::listed::Listed;
use crate::lock::document::Lock;
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::store::View;
use crate::util::error::Result;
use crate::util::wording::{join, some_of};

type ListedByArch<'a> = BTreeMap<Arch, Listed<'a>>;

fn listed_by_arch<'a>(plan: &'a Plan, lock: &Lock) -> ListedByArch<'a> {
    let pins = |want: &Want<Image>| lock.image_pin(want).map(|pin| pin.digest).into_iter().collect();
    plan.arches.iter().map(|arch| (*arch, Listed::new(&plan.images, *arch, pins))).collect()
}

/// Reports each image in `scans` that the lists lack. Each scan comes with the architectures that it is for.
/// `ranges` are the entries with `tags:` whose tags the lock does not know. `homes` gives the component of
/// each listed entry, and is `None` if no lists are to be checked.
pub fn check(
    scans: &[(Scan, Vec<Arch>)],
    plan: &Plan,
    ranges: &[Want<Image>],
    lock: &Lock,
    homes: Option<&Homes<'_>>,
    report: &mut Report,
) {
    if scans.is_empty() {
        return;
    }
    let listed_by_arch = listed_by_arch(plan, lock);
    let by_repo: HashMap<String, &Want<Image>> =
        plan.images.iter().map(|want| (want.reference.repo(), want)).collect();
    let ranged: HashSet<(String, Arch)> =
        ranges.iter().map(|want| (want.reference.repo(), want.arch)).collect();
    for (scan, arches) in scans {
        remarks(scan, arches, report);
        let optional = Vec::from_iter(
            scan.uses.iter().filter(|used| used.optional).map(|used| &used.image).collect::<BTreeSet<_>>(),
        );
        if homes.is_none() && !optional.is_empty() {
            report.not_checked(format!("what is switched off or built locally: {}", some_of(&optional, 5)));
        }
        for &arch in arches {
            let Some(homes) = homes else { continue };
            for used in scan.uses.iter().filter(|used| used.runs_on(arch)) {
                let Some(mut finding) = unlisted(used, arch, &listed_by_arch) else { continue };
                if ranged.contains(&(used.image.repo(), arch)) {
                    finding.hint =
                        Some("run `stowage lock`, so that the lock says which tags `tags:` chose".into());
                } else if finding.hint.is_none() {
                    let component = homes.component(by_repo.get(&used.image.repo()).map(|want| &want.origin));
                    let keys = vec![("ref", used.image.to_string())];
                    let restricted = used.arches.is_some();
                    finding.addition =
                        Some(Addition { component, noun: "image", keys, short: true, restricted });
                }
                if used.optional {
                    let message =
                        format!("{} is not listed; its part is switched off or built locally", used.image);
                    report.warnings.push(Finding { message, addition: None, ..finding });
                } else {
                    report.missing.push(finding);
                }
            }
        }
    }
}

/// The finding for an image that the lists lack on `arch`. It has a hint only if one more entry in the
/// lists would not mend it.
fn unlisted(used: &Use, arch: Arch, listed_by_arch: &ListedByArch<'_>) -> Option<Finding> {
    let image = &used.image;
    let written = used.written.as_deref();
    let rivals = listed_by_arch[&arch].find(image, written).err()?;
    let elsewhere: Vec<_> =
        listed_by_arch.values().filter_map(|listed| listed.find(image, written).ok()).collect();
    let same_tag =
        image.tag.as_deref().and_then(|tag| listed_by_arch[&arch].find(&image.with_tag(tag), written).ok());
    let tags = listed_by_arch[&arch].tags(image, written);
    let mut reason = Reason::NotListed;
    let (message, hint) = match (elsewhere.first(), same_tag) {
        _ if !rivals.is_empty() => (
            format!("its short name could be {}", join(rivals)),
            Some("put its registry in the path".to_owned()),
        ),
        (Some(want), _) => {
            let meant = format!(
                "its `arch:` at {} leaves {arch} out; give the workload a nodeSelector, or waive it",
                want.origin
            );
            (
                format!("listed for {} only", join(elsewhere.iter().map(|want| want.arch))),
                want.only.as_ref().map(|_| meant),
            )
        }
        (_, Some(want)) if want.digest.is_some() => {
            reason = Reason::DigestMismatch;
            (
                format!("its tag is pinned to another digest at {}", want.origin),
                Some("make the two agree".to_owned()),
            )
        }
        (_, Some(_)) => ("its tag is listed, but not with this digest".to_owned(), None),
        _ if !tags.is_empty() => (format!("the lists have only {}", some_of(&tags, 3)), None),
        _ if used.rule == scan::Rule::Operator => {
            ("an operator starts it, and it is in no list".to_owned(), None)
        }
        _ => ("in no list".to_owned(), None),
    };
    Some(Finding { hint, ..Subject::new("image", image, arch, &used.origin).fails(reason.because(message)) })
}

/// Reports a scan's own warnings, and fails each image whose name it could not work out.
fn remarks(scan: &Scan, arches: &[Arch], report: &mut Report) {
    for warning in &scan.warnings {
        let kind = if warning.reason == "not-rendered" { "manifest" } else { "image" };
        report.warn(
            &Subject::new(kind, &warning.name, None, &warning.origin),
            warning.reason,
            &warning.message,
        );
    }
    for image in &scan.unresolved {
        for &arch in arches {
            report.fail(
                &Subject::new("image", &image.text, arch, &image.origin),
                Reason::NotListed.of(image.error()),
            );
        }
    }
    if let Some(charts) = scan.unrendered() {
        report.not_checked(format!(
            "the templates of {charts}: reading values is not a full render (`helm template`)"
        ));
    }
}

/// Fails each source that `--manifests` leads to and the lists do not bring.
pub fn sources(group: &Group, plan: &Plan, lock: &Lock, report: &mut Report) -> Result<()> {
    for (step, _, entry) in
        group.entries(plan)?.into_iter().filter(|(_, need, entry)| !need.own && !entry.is_in(plan, lock))
    {
        let problem = Reason::NotListed
            .because(format!("{} needs it, and it is in no list", group.subject(step, None).name));
        report.fail(
            &entry.subject(),
            problem
                .hint("name the folder under `manifests:` in a component, and all that it needs is fetched"),
        );
    }
    Ok(())
}

/// Checks the resources that deploy from the very Git repository that the manifests are in. That repository
/// need not be listed. But if it is, the cluster will fetch it from the mirror, so the refs that they use
/// must be listed.
pub fn own_refs(group: &Group, plan: &Plan, lock: &Lock, report: &mut Report) -> Result<()> {
    for (step, _, entry) in group.entries(plan)?.into_iter().filter(|(_, need, _)| need.own) {
        let SourceWant::Git(want) = &entry else { continue };
        let listed = Vec::from_iter(plan.git.iter().filter(|other| other.repo() == want.repo()));
        let branch = format!("refs/heads/{}", want.asked.trim_start_matches("refs/heads/"));
        let is_it = |other: &&Want<GitRef>| {
            other.asked == want.asked || lock.git.get(&other.label()).is_some_and(|pin| pin.name == branch)
        };
        if !listed.is_empty() && !listed.iter().any(is_it) {
            let message =
                format!("{} follows it, and only other refs are listed", group.subject(step, None).name);
            report.fail(
                &entry.subject(),
                Reason::NotListed.because(message).hint("add it to that entry's `refs:`"),
            );
        }
    }
    Ok(())
}

/// Whether its images are known from a render, or else are a finding already.
pub fn is_rendered(want: &Want<Chart>) -> bool {
    !want.renders.is_empty() || want.by_path
}

/// Reads the values of the lists' charts from the store. The user's own values may well change their
/// images, so one that is not listed is a warning.
pub fn charts(needs: &Needs, view: Option<&View>, options: &scan::Options, report: &mut Report) {
    if needs.plan.charts.iter().all(is_rendered) {
        return;
    }
    let Some(view) = view else {
        return report.not_checked("the images of the listed charts (--store)");
    };
    report.not_checked(
        "the templates of the listed charts: reading values is not a full render (`render: true`)",
    );
    let listed_by_arch = listed_by_arch(&needs.plan, &needs.lock);
    let Lock { charts: pins, sources, .. } = &needs.lock;
    for wants in needs
        .plan
        .charts
        .chunk_by(|left, right| left.label() == right.label())
        .filter(|wants| !is_rendered(&wants[0]))
    {
        let label = wants[0].label();
        let chart = chart::answer::find(view, &wants[0], chart::pin::standing(pins, sources, &wants[0])).ok();
        let Some(archive) = chart.and_then(|held| view.store.open_blob(&held.archive.digest).ok()) else {
            continue;
        };
        let read = crate::discover::gitops::scanner(options)
            .and_then(|mut scanner| scanner.stream(&label, archive).map(|()| scanner.found()));
        for want in wants {
            let scan = match &read {
                Ok(scan) => scan,
                Err(error) => {
                    report.warn(
                        &chart::answer::subject(want),
                        "not-checked",
                        format!("the values of {label} cannot be read: {error}"),
                    );
                    continue;
                }
            };
            let needed = scan.uses.iter().filter(|used| !used.optional && used.runs_on(want.arch));
            let unlisted = needed.filter(|used| listed_by_arch[&want.arch].find(&used.image, None).is_err());
            let names = unlisted
                .map(|used| used.image.to_string())
                .chain(scan.unresolved.iter().map(|image| image.text.clone()));
            for name in names {
                let message = format!("the values of the chart {label} name {name}, which is not listed");
                report.warn(&Subject::new("image", name, want.arch, &want.origin), "chart-image", message);
            }
        }
    }
}
