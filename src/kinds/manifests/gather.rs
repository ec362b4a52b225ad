//! Works out what is needed, and checks the manifests against the lists on the way.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::read::Inputs;
use super::unlisted;
use crate::discover::scan::{self, Scan};
use crate::kinds;
use crate::kinds::common::check::compare::Homes;
use crate::kinds::common::check::finding::Subject;
use crate::kinds::common::check::needs::{Needs, Pull};
use crate::kinds::common::check::report::Report;
use crate::kinds::common::check::stored::accepted;
use crate::kinds::common::entries::list::Lists;
use crate::kinds::common::entries::plan::Plan;
use crate::kinds::common::entries::want::Selection;
use crate::kinds::common::lock::document::Lock;
use crate::kinds::image::listed::add_all;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::util::error::Result;

/// Also compares the architectures' lists.
pub async fn gather(inputs: &Inputs<'_>, lock: Lock, report: &mut Report) -> Result<Needs> {
    let (none, chosen) = (Lists::default(), inputs.selection);
    let lists = inputs.lists.unwrap_or(&none);
    let all: BTreeSet<Arch> =
        lists.architectures()?.into_iter().chain(chosen.arches.iter().copied()).collect();
    let mut plan = lists.plan(&Selection { arches: Vec::from_iter(all), ..chosen.clone() })?;
    plan.mirrors.prepend(inputs.mirrors.clone());
    let shown = Vec::from_iter(
        plan.arches.iter().copied().filter(|arch| chosen.arches.is_empty() || chosen.arches.contains(arch)),
    );
    let named = plan.manifests.chunk_by(|a, b| a.item == b.item).count();
    let deployed = plan.manifests.iter().flat_map(|want| want.components.clone()).collect();
    let mut scans = inputs.scan_all(&mut plan, &lock, report).await?;
    let deployed_known = scans.len() == named && scans.iter().all(|(scan, _)| scan.unresolved.is_empty());
    let homes = inputs.lists.filter(|_| !inputs.needs_only).map(Homes::of);
    if let Some(homes) = &homes {
        report.checked.against.push("lists");
        report.plain_lists =
            lists.sources.iter().all(|s| s.file.ends_with(".txt") || s.file.ends_with(".list"));
        // `tags:` are compared as they are written, whatever the lock chose.
        let mut compared = Cow::Borrowed(&plan);
        if !scans.is_empty() {
            add_scans(compared.to_mut(), &scans)?;
        }
        kinds::ALL.iter().for_each(|kind| kind.compare(&compared, &shown, homes, report));
    } else {
        report.not_checked("the lists (-r)");
    }
    for (origin, message) in &lists.warnings {
        report.warn(&Subject::new("list", &origin.file, None, origin), "not-carried-over", message);
    }

    let ranges = lock.expand_tags(&mut plan)?;
    add_scans(&mut plan, &scans)?;
    if !inputs.manifests.is_empty() {
        scans.push((scan::paths(inputs.manifests, inputs.scan)?, plan.arches.clone()));
    } else if scans.is_empty() {
        report.not_checked("the images that manifests use (--manifests)");
    }
    unlisted::check(&scans, &plan, &ranges, &lock, homes.as_ref(), report);

    plan.narrow(&shown);
    let listed: BTreeSet<(String, Arch)> = plan.images.iter().map(|w| (w.reference.name(), w.arch)).collect();
    scans.iter_mut().for_each(|(_, arches)| arches.retain(|arch| shown.contains(arch)));
    add_scans(&mut plan, &scans)?;
    let ranges = ranges.into_iter().filter(|want| shown.contains(&want.arch)).collect();
    let mut needs = Needs {
        plan,
        has_lists: inputs.lists.is_some(),
        lock,
        pulls: Vec::new(),
        ranges,
        deployed,
        deployed_known,
    };
    needs.pulls = pulls(&needs, &listed, &scans);
    if !inputs.needs_only {
        warn_of_acceptances(&needs, report);
        unlisted::charts(&needs, inputs.view, inputs.scan, report);
    }
    if inputs.view.is_none()
        && needs.plan.images.iter().any(|want| want.referrers || want.verify_key.is_some())
    {
        report.not_checked("that the images' signatures and other referrers are mirrored (--store)");
    }
    Ok(needs)
}

fn add_scans(plan: &mut Plan, scans: &[(Scan, Vec<Arch>)]) -> Result<()> {
    if scans.is_empty() {
        return Ok(());
    }
    let scans = Vec::from_iter(scans.iter().map(|(scan, arches)| (scan, &arches[..])));
    add_all(plan, &scans, &BTreeSet::new())
}

fn pulls(needs: &Needs, listed: &BTreeSet<(String, Arch)>, scans: &[(Scan, Vec<Arch>)]) -> Vec<Pull> {
    let wants = needs.plan.images.iter().enumerate();
    let by_name: HashMap<(String, Arch), usize> =
        wants.map(|(at, w)| ((w.reference.name(), w.arch), at)).collect();
    let mut pulls: BTreeMap<(Reference, Arch, Option<String>), Pull> = BTreeMap::new();
    let mut add = |image: Reference,
                   arch: Arch,
                   written: Option<String>,
                   origin,
                   commands: &[Vec<String>]| {
        let pull = pulls.entry((image.clone(), arch, written.clone())).or_insert_with(|| {
            let want = by_name.get(&(image.name(), arch)).copied();
            let pin = image.digest.or_else(|| Some(needs.lock.image_pin(&needs.plan.images[want?])?.digest));
            let subject =
                Subject { kind: "image", name: image.to_string(), arch: Some(arch), found_in: Vec::new() };
            Pull { subject, arch, image, written, pin, want, commands: BTreeSet::new() }
        });
        pull.subject.found_in.push(origin);
        pull.commands.extend(commands.iter().cloned());
    };
    for (scan, arches) in scans {
        for used in scan.uses.iter().filter(|used| !used.optional) {
            for &arch in arches.iter().filter(|arch| used.runs_on(**arch)) {
                add(used.image.clone(), arch, used.written.clone(), used.origin.clone(), &used.commands);
            }
        }
    }
    for want in needs.plan.images.iter().filter(|want| listed.contains(&(want.reference.name(), want.arch))) {
        let by_tag = want.reference.tag.as_deref().map(|tag| want.reference.with_tag(tag));
        add(by_tag.unwrap_or_else(|| want.reference.clone()), want.arch, None, want.origin.clone(), &[]);
    }
    pulls.into_values().collect()
}

fn warn_of_acceptances(Needs { plan, lock, .. }: &Needs, report: &mut Report) {
    for want in &plan.images {
        for mismatch in lock.image_pin(want).iter().flat_map(|pin| &pin.accepted) {
            accepted(
                &Subject::new("image", want.reference.name(), want.arch, &want.origin),
                mismatch,
                report,
            );
        }
    }
    for want in &plan.files {
        if let Some(mismatch) =
            kinds::file::pin::standing(&lock.files, &lock.sources, want).and_then(|pin| pin.accepted)
        {
            accepted(&kinds::file::answer::subject(want), &mismatch, report);
        }
    }
}
