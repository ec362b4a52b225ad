//! Works out all that is needed, for commands such as `preflight` and `gc`, which download nothing into the
//! store.
//!
//! It resolves the user's lists into a *plan*, with one item for each artifact and architecture. Then it
//! reads the Kubernetes manifests, in *groups* that belong together, and adds the images, charts and
//! repositories that they use. It also adds the images that their *operators* start, which are workloads that
//! create pods by themselves.
//!
//! On the way it reports what the manifests use and no list has, and each *doubt*: a resource or an operator
//! whose images cannot be told.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use super::group::{self, Group};
use super::read::{self, Inputs};
use super::{signed, unexamined, unlisted};
use crate::check::compare::Homes;
use crate::check::finding::{Finding, NOT_CARRIED_OVER, Reason, Subject};
use crate::check::needs::Needs;
use crate::check::report::Report;
use crate::check::waive::Waivers;
use crate::discover::gitops::Cause;
use crate::discover::scan;
use crate::kinds;
use crate::kinds::image::listed::add_all;
use crate::kinds::image::offers;
use crate::kinds::image::pulls::{self, add_scans};
use crate::lock::document::Lock;
use crate::model::platform::Arch;
use crate::needs::{left_out, operators, signatures};
use crate::plan::Plan;
use crate::plan::list::{List, Lists};
use crate::plan::mirrors::Mirrors;
use crate::plan::want::{Location, Selection};
use crate::store::View;
use crate::util::error::{Origin, Result};

/// What lists need, as far as a store and a lock can tell. It asks no source, and checks no list.
pub async fn gather_stored(
    lists: &Lists,
    selection: &Selection,
    mirrors: &Mirrors,
    view: &View,
    lock: Lock,
    scan: &scan::Options,
) -> Result<Needs> {
    let inputs = Inputs {
        lists: Some(lists),
        selection,
        mirrors,
        manifests: &[],
        scan: &scan::Options { is_list: Some(List::fits), ..scan.clone() },
        upstream: None,
        view: Some(view),
        registry: None,
        needs_only: true,
    };
    gather(&inputs, lock, &mut Report::default()).await
}

/// The sources and images whose versions are written in the manifests that lists name by a path. It leaves out
/// the images that a chart or the manifests at a URL bring, since those move with the chart or the URL.
///
/// Also returns a finding for each place that could not be followed, with the components that it is in.
pub async fn named_by_manifests(
    lists: &Lists,
    selection: &Selection,
    lock: &Lock,
    scan: &scan::Options,
) -> Result<(Plan, Vec<(Finding, BTreeSet<String>)>)> {
    let mut plan = lists.plan(selection)?;
    let mut named = Plan::default();
    let mut findings = Vec::new();
    if !plan.manifests.iter().any(|want| matches!(want.item, Location::Path(_))) {
        return Ok((named, findings));
    }
    let inputs = Inputs {
        lists: Some(lists),
        selection,
        mirrors: &Mirrors::default(),
        manifests: &[],
        scan: &scan::Options { is_list: Some(List::fits), ..scan.clone() },
        upstream: None,
        view: None,
        registry: None,
        needs_only: false,
    };
    let (groups, _) = inputs.read_all(&mut plan, lock, &mut Report::default()).await?;
    let is_at_url = |origin: &Origin| origin.file.contains("://");
    for mut group in groups.into_iter().filter(|group| !group.is_chart()) {
        let mut own = Plan::default();
        for (step, need, entry) in group.entries(&plan)? {
            if !need.own && !is_at_url(&group.roots.origin(step)) {
                entry.add_to(&mut own);
            }
        }
        let renders = group.steps().iter().filter(|step| step.render.is_some());
        let rendered = BTreeSet::from_iter(renders.map(|step| group.roots.origin(step)));
        group.scan.uses.retain(|used| !rendered.contains(&used.origin) && !is_at_url(&used.origin));
        add_all(&mut own, &[(&group.scan, &group.arches)], &group.components)?;
        named.extend(&own);
        let mut open =
            Vec::from_iter(group.problems().map(|(step, problem)| group.finding_of(step, problem, None)));
        for unresolved in &group.scan.unresolved {
            let subject = Subject::new("manifest", &unresolved.text, None, &unresolved.origin);
            open.push(subject.fails(Reason::Unresolved.because(unresolved.message.clone())));
        }
        findings.extend(open.into_iter().map(|finding| (finding, group.components.clone())));
    }
    Ok((named, findings))
}

/// Works out what is needed. Unless `inputs.needs_only`, it also compares the architectures' lists, and
/// reports what manifests use and no list has.
pub async fn gather(inputs: &Inputs<'_>, lock: Lock, report: &mut Report) -> Result<Needs> {
    let none = Lists::default();
    let chosen = inputs.selection;
    let lists = inputs.lists.unwrap_or(&none);
    // The plan is first made for all architectures, so that they can be compared. It is narrowed to the
    // chosen ones, `shown`, at the end.
    let all: BTreeSet<Arch> =
        lists.architectures()?.into_iter().chain(chosen.arches.iter().copied()).collect();
    let mut plan = lists.plan(&Selection { arches: Vec::from_iter(all), ..chosen.clone() })?;
    plan.mirrors.prepend(inputs.mirrors.clone());
    let shown = Vec::from_iter(
        plan.arches.iter().copied().filter(|arch| chosen.arches.is_empty() || chosen.arches.contains(arch)),
    );

    let deployed = plan.manifests.iter().flat_map(|want| want.components.clone()).collect();
    let (mut groups, whole) = inputs.read_all(&mut plan, &lock, report).await?;
    // The group of `--manifests` is read now, since its roles and resources count for the lists' operators too.
    let options = group::options_for(&plan, inputs.scan);
    let listed_groups = groups.len();
    if !inputs.manifests.is_empty() {
        let mut group = Group::named(inputs.manifests, &plan.arches, &options)?;
        group.expect_content(false)?;
        read::recall(&mut group, &plan, &lock)?;
        groups.push(group);
    } else if groups.iter().all(Group::is_chart) {
        report.not_checked("the images that manifests use (--manifests)");
    }
    let operators = operators::settle(&mut groups, &plan, &options)?;
    let mut doubts = Vec::new();
    for operator in &operators {
        doubts.extend(operator.findings(offers::noted(&lock, operator.image())));
    }
    for group in &groups {
        doubts.extend(group.findings());
        doubts.extend(unexamined::findings(group, &plan, &lock, inputs.view, report));
    }
    let waivers = Waivers::new(&plan.waivers, &[], kinds::spellings)?.tied_by(&lock);
    let is_whole = |group: &Group| {
        group.scan.unresolved.is_empty()
            && group.problems().all(|(_, problem)| problem.cause == Cause::Unknown)
    };
    // Unless this holds, `gc` keeps every image. A waiver can excuse what the files cannot tell, but not
    // files that are broken or a render that is missing.
    let deployed_known =
        whole && groups.iter().all(is_whole) && doubts.iter().all(|doubt| waivers.excuse_of(doubt).is_some());
    report.missing.extend(doubts);
    let with_arches = |group: &Group| (group.scan.clone(), group.arches.clone());
    let mut scans = Vec::from_iter(groups[..listed_groups].iter().map(with_arches));
    let homes = inputs.lists.filter(|_| !inputs.needs_only).map(Homes::of);
    if let Some(homes) = &homes {
        report.checked.against.push("lists");
        report.plain_lists = lists
            .sources
            .iter()
            .all(|source| source.file.ends_with(".txt") || source.file.ends_with(".list"));
        // `tags:` are compared as they are written, whatever the lock chose.
        let mut compared = Cow::Borrowed(&plan);
        if !scans.is_empty() {
            add_scans(compared.to_mut(), &scans)?;
        }
        for kind in kinds::ALL.iter() {
            kind.compare(&compared, &shown, homes, report);
        }
        // With a store, each kind's answer reports these.
        if inputs.view.is_none() {
            crate::check::stored::fail_unreadable_paths(&plan, report);
        }
    } else {
        report.not_checked("the lists (-r)");
    }
    for (origin, message) in &lists.warnings {
        report.warn(&Subject::new("list", &origin.file, None, origin), NOT_CARRIED_OVER, message);
    }

    let left_out = left_out::findings(lists, chosen)?;
    report.missing.extend(left_out.clone());

    lock.expand_globs(&mut plan)?;
    lock.expand_image_lists(&mut plan, &HashSet::new())?;
    let mut ranges = lock.expand_tags(&mut plan)?;
    add_scans(&mut plan, &scans)?;
    scans.extend(groups[listed_groups..].iter().map(with_arches));
    unlisted::check(&scans, &plan, &ranges, &lock, homes.as_ref(), report);
    for group in &groups {
        unlisted::own_refs(group, &plan, &lock, report)?;
    }
    if let Some(group) = groups.last().filter(|group| group.origin.is_none() && group.followed.is_some()) {
        if homes.is_some() {
            unlisted::sources(group, &plan, &lock, report)?;
        }
        read::add_sources(group, &mut plan)?;
        plan.merge_equal()?;
        ranges.extend(lock.expand_tags(&mut plan)?);
    }
    if let Some(warning) = group::unused_values(inputs.scan, groups.iter())
        .filter(|_| plan.charts.iter().all(unlisted::is_rendered))
    {
        report.warn(
            &Subject { kind: "manifest", name: "--values".into(), arch: None, found_in: Vec::new() },
            "unused-values",
            warning,
        );
    }

    if !inputs.needs_only && chosen.has_all_components() {
        let used = scans.iter().flat_map(|(scan, _)| &scan.uses).map(|used| &used.image);
        let others = used.chain(ranges.iter().flat_map(|want| want.names()));
        report.missing.extend(signatures::idle_rules(&plan, &lock, others));
    }

    plan.narrow(&shown);

    for (_, arches) in scans.iter_mut() {
        arches.retain(|arch| shown.contains(arch));
    }
    let pulls = pulls::from_scans(&mut plan, scans)?;
    plan.add_trusted_roots()?;
    let mut unexpanded = Plan { images: ranges, ..Plan::default() };
    unexpanded.narrow(&shown);
    let unsettled_operators = Vec::from_iter(operators.iter().map(|operator| operator.image().clone()));
    let needs = Needs {
        plan,
        has_lists: inputs.lists.is_some(),
        lock,
        pulls,
        unexpanded,
        deployed,
        deployed_known,
        unsettled_operators,
        left_out,
    };

    if !inputs.needs_only {
        for kind in kinds::ALL {
            kind.warn_of_mismatches(&needs, report);
        }
        unlisted::charts(&needs, inputs.view, inputs.scan, report);
        let flux =
            needs.plan.images.iter().filter_map(|want| signed::controller_version(&want.reference)).max();
        for group in &groups {
            signed::check(group, &needs, flux.as_ref(), inputs.view, report);
        }
    }
    if inputs.view.is_none()
        && needs
            .plan
            .images
            .iter()
            .any(|want| want.referrers || !want.demands(&needs.plan.signature_rules).is_empty())
    {
        report.not_checked("that the images' signatures and other referrers are mirrored (--store)");
    }
    Ok(needs)
}
