//! What is needed: the lists, plus every image that the manifests use, each with its pin.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::finding::{Reason, Subject};
use super::lock::Lock;
use super::plan::{self, Plan, Selection, Want};
use super::report::Report;
use crate::discover::scan::{self, Scan};
use crate::jobs::preflight::compare::{self, Homes};
use crate::kinds::manifests::read::Sources;
use crate::kinds::manifests::unlisted;
use crate::model::digest::{Digest, Mismatch};
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::util::error::Result;

pub struct Needs {
    /// For the architectures that are checked. It has the manifests' images too.
    pub plan: Plan,
    pub lock: Lock,
    /// What nodes will pull.
    pub images: Vec<Pull>,
    /// The images with `tags:` whose choice the lock does not have.
    pub ranges: Vec<Want<plan::Image>>,
}

/// One name of an image, on one architecture.
pub struct Pull {
    pub subject: Subject,
    pub arch: Arch,
    /// It is pulled by its digest if it has one, and else by its tag.
    pub image: Reference,
    /// The repository as a rewritten manifest has it.
    pub written: Option<String>,
    pub pin: Option<Digest>,
    /// The want of this name, as a position in the plan.
    pub want: Option<usize>,
    pub commands: BTreeSet<Vec<String>>,
}

impl Needs {
    /// Also holds the lists against each other, and the manifests against the lists.
    pub async fn gather(sources: &Sources<'_>, report: &mut Report) -> Result<Self> {
        let request = sources.request;
        let (none, chosen) = (Default::default(), &request.selection);
        let lists = request.lists.as_ref().unwrap_or(&none);
        let all: BTreeSet<Arch> =
            lists.architectures()?.into_iter().chain(chosen.arches.iter().copied()).collect();
        let mut plan = lists.plan(&Selection { arches: Vec::from_iter(all), ..chosen.clone() })?;
        plan.mirrors.prepend(request.mirrors.clone());
        let shown: Vec<Arch> = plan
            .arches
            .iter()
            .copied()
            .filter(|arch| chosen.arches.is_empty() || chosen.arches.contains(arch))
            .collect();
        let lock = request.lock.as_deref().map(Lock::load).transpose()?.unwrap_or_default();
        let mut scans = sources.scan_all(&mut plan, &lock, report).await?;
        let homes = Homes::of(lists);
        if request.lists.is_some() {
            report.checked.against.push("lists");
            report.plain_lists =
                lists.sources.iter().all(|s| s.file.ends_with(".txt") || s.file.ends_with(".list"));
            // `tags:` are compared as they are written, whatever the lock chose.
            let mut compared = plan.clone();
            add_scans(&mut compared, &scans)?;
            compare::check(&compared, &shown, &homes, report);
        } else {
            report.not_checked("the lists (-r)");
        }
        for (origin, message) in &lists.warnings {
            report.warn(&Subject::new("list", &origin.file, None, origin), "not-carried-over", message);
        }
        let ranges = lock.expand_tags(&mut plan)?;
        add_scans(&mut plan, &scans)?;
        if !request.manifests.is_empty() {
            scans.push((scan::paths(&request.manifests, &request.scan)?, plan.arches.clone()));
        } else if scans.is_empty() {
            report.not_checked("the images that manifests use (--manifests)");
        }
        let against_lists = request.lists.is_some().then_some(&homes);
        unlisted::check(&scans, &plan, &ranges, &lock, against_lists, report);

        narrow(&mut plan, &shown);
        let listed: BTreeSet<(String, Arch)> =
            plan.images.iter().map(|w| (w.reference.name(), w.arch)).collect();
        for (_, arches) in &mut scans {
            arches.retain(|arch| shown.contains(arch));
        }
        add_scans(&mut plan, &scans)?;
        let ranges = ranges.into_iter().filter(|want| shown.contains(&want.arch)).collect();
        let mut needs = Self { plan, lock, images: Vec::new(), ranges };
        needs.images = needs.pulls(&listed, &scans);
        needs.warn_of_acceptances(report);
        Ok(needs)
    }

    fn pulls(&self, listed: &BTreeSet<(String, Arch)>, scans: &[(Scan, Vec<Arch>)]) -> Vec<Pull> {
        let wants = self.plan.images.iter().enumerate();
        let by_name: HashMap<(String, Arch), usize> =
            wants.map(|(at, w)| ((w.reference.name(), w.arch), at)).collect();
        let mut pulls: BTreeMap<(Reference, Arch, Option<String>), Pull> = BTreeMap::new();
        let mut add =
            |image: Reference, arch: Arch, written: Option<String>, origin, commands: &[Vec<String>]| {
                let pull = pulls.entry((image.clone(), arch, written.clone())).or_insert_with(|| {
                    let want = by_name.get(&(image.name(), arch)).copied();
                    let pin =
                        image.digest.or_else(|| Some(self.lock.image_pin(&self.plan.images[want?])?.digest));
                    let subject = Subject {
                        kind: "image",
                        name: image.to_string(),
                        arch: Some(arch),
                        found_in: Vec::new(),
                    };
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
        for want in
            self.plan.images.iter().filter(|want| listed.contains(&(want.reference.name(), want.arch)))
        {
            let by_tag = want.reference.tag.as_deref().map(|tag| want.reference.with_tag(tag));
            add(by_tag.unwrap_or_else(|| want.reference.clone()), want.arch, None, want.origin.clone(), &[]);
        }
        pulls.into_values().collect()
    }

    fn warn_of_acceptances(&self, report: &mut Report) {
        for want in &self.plan.images {
            for mismatch in self.lock.image_pin(want).iter().flat_map(|pin| &pin.accepted) {
                accepted(
                    &Subject::new("image", want.reference.name(), want.arch, &want.origin),
                    mismatch,
                    report,
                );
            }
        }
        for want in &self.plan.files {
            if let Some(mismatch) = self.lock.file_pin(want).and_then(|pin| pin.accepted) {
                accepted(&file_subject(want), &mismatch, report);
            }
        }
    }

    /// Says in the report what there is to check.
    pub fn describe(&self, report: &mut Report) {
        let Plan { files, charts, packages, .. } = &self.plan;
        let subjects = &mut report.subjects;
        subjects.extend(self.images.iter().map(|pull| ("image", pull.subject.name.clone(), pull.arch)));
        subjects.extend(self.ranges.iter().map(|want| ("image", want.reference.repo(), want.arch)));
        subjects.extend(files.iter().map(|want| ("file", want.url.name(), want.arch)));
        subjects.extend(charts.iter().map(|want| ("chart", want.label(), want.arch)));
        subjects.extend(
            packages.iter().map(|want| ("package", format!("{}/{}", want.distro, want.spec), want.arch)),
        );
        let names: BTreeSet<(&str, &String)> = subjects.iter().map(|(kind, name, _)| (*kind, name)).collect();
        let checked = &mut report.checked;
        [checked.images, checked.files, checked.charts, checked.packages] =
            ["image", "file", "chart", "package"]
                .map(|kind| names.iter().filter(|(own, _)| *own == kind).count());
        checked.architectures.clone_from(&self.plan.arches);
    }

    /// Fails each `tags:` that has no choice in the lock, since what it needs is not known.
    pub fn fail_ranges(&self, reason: Reason, report: &mut Report) {
        for want in &self.ranges {
            let problem = reason.because("the lock does not say which tags its `tags:` chose");
            let subject = Subject::new("image", want.reference.repo(), want.arch, &want.origin);
            report.fail(&subject, problem.hint("run `stowage download`, or name the lock with --lock"));
        }
    }
}

pub fn file_subject(want: &Want<plan::File>) -> Subject {
    Subject::new("file", want.url.name(), want.arch, &want.origin)
}

pub fn chart_subject(want: &Want<plan::Chart>) -> Subject {
    Subject::new("chart", want.label(), want.arch, &want.origin)
}

pub fn accepted(subject: &Subject, mismatch: &Mismatch, report: &mut Report) {
    let message = format!("{}: {mismatch}; accepted because of allow_mismatch", subject.name);
    report.warn(subject, "accepted-mismatch", message);
}

fn add_scans(plan: &mut Plan, scans: &[(Scan, Vec<Arch>)]) -> Result<()> {
    if scans.is_empty() {
        return Ok(());
    }
    let scans = Vec::from_iter(scans.iter().map(|(scan, arches)| (scan, &arches[..])));
    crate::kinds::image::listed::add_all(plan, &scans, &BTreeSet::new())
}

fn narrow(plan: &mut Plan, arches: &[Arch]) {
    plan.images.retain(|want| arches.contains(&want.arch));
    plan.files.retain(|want| arches.contains(&want.arch));
    plan.charts.retain(|want| arches.contains(&want.arch));
    plan.packages.retain(|want| arches.contains(&want.arch));
    plan.distros.retain(|(_, arch), _| arches.contains(arch));
    plan.arches = arches.to_vec();
}
