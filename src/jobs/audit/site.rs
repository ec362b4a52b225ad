//! Audits what lies elsewhere. A site's report names its artifacts by digest, and this store has the SBOMs of the same
//! digests.
//!
//! *Holdings* are what such a place has. What this store does not have too is *absent*, and is never taken for clean.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::findings::{Audit, Blindness, NotLookedInto, SubjectName};
use crate::contents::{Inside, Subject};
use crate::jobs::bundle::far_side::Since;
use crate::jobs::report::document::{Held, ReportedArtifact, RunningImage, SiteReport};
use crate::kinds;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::needs::answering;
use crate::plan::advisories::ecosystem_of;
use crate::store::{Artifact, Kind, View};
use crate::util::error::{Error, Result};

/// The platform under which an index lists an attestation.
const NO_PLATFORM: &str = "unknown/unknown";
/// Why an artifact of another place was not looked into.
pub const GONE: &str = "this store does not have that build; `stowage audit` at the site can look into it";
const PUSHED: &str = "it was pushed at the site, so only the site has it";

/// What another place holds, in terms of this store's records.
pub struct Holdings<'a> {
    view: &'a View,
    /// This store's subjects. For each digest, one whose record has an SBOM is preferred.
    here: HashMap<(Kind, Digest), Subject<'a>>,
    /// Copies of this store's records under the other place's names, each with the one subject that counts.
    present: Vec<(Artifact, Digest)>,
    seen: HashSet<(String, Digest)>,
    absent: Vec<NotLookedInto>,
}

impl<'a> Holdings<'a> {
    pub fn new(view: &'a View) -> Self {
        let mut here = HashMap::new();
        for subject in view.artifacts.iter().flat_map(kinds::subjects) {
            let key = (subject.record.kind, subject.digest);
            if subject.record.sboms.contains_key(&subject.digest) || !here.contains_key(&key) {
                here.insert(key, subject);
            }
        }
        Self { view, here, present: Vec::new(), seen: HashSet::new(), absent: Vec::new() }
    }

    /// Adds one subject of the other place. If this store lacks it, `why_absent` says what to do.
    pub fn add(&mut self, name: SubjectName, why_absent: &str) {
        if !self.seen.insert((name.name.clone(), name.digest)) {
            return;
        }
        if let Some(subject) = self.here.get(&(name.kind, name.digest)) {
            let record = Artifact { name: name.name, superseded: name.superseded, ..subject.record.clone() };
            self.present.push((record, name.digest));
        } else if may_hold_software(name.kind) && ecosystem_of(&name.name).is_none() {
            self.absent.push(NotLookedInto {
                subject: name,
                cause: Blindness::NoSbom,
                reason: why_absent.into(),
                packages: Vec::new(),
            });
        }
    }

    /// Adds every subject of some records, which may be those of another store or of a bundle.
    pub fn add_records(&mut self, records: &[Artifact]) {
        for subject in records.iter().flat_map(kinds::subjects) {
            self.add(SubjectName::of(&subject), GONE);
        }
    }

    /// Adds what a site's store holds and what its clusters run. Returns the running images of which not even a
    /// build is known here.
    pub fn add_report(&mut self, report: &SiteReport) -> Vec<UnknownImage> {
        for artifact in report.artifacts.iter().filter(|artifact| !artifact.no_software) {
            for name in subjects_of(artifact) {
                self.add(name, if artifact.pushed { PUSHED } else { GONE });
            }
        }
        let digests =
            |artifact: &ReportedArtifact| Vec::from_iter(artifact.manifests().chain([artifact.digest]));
        let reported = HashSet::from_iter(report.artifacts.iter().flat_map(digests));
        let mut unknown = BTreeSet::new();
        for image in &report.running {
            if !self.add_running(image, &reported) {
                unknown.insert(UnknownImage {
                    name: image.name.clone(),
                    cluster: image.cluster.clone(),
                    arches: image.arches.clone(),
                });
            }
        }
        unknown.into_iter().collect()
    }

    /// Adds the builds of an image that a cluster runs, where they are not among the `reported` digests of the site's
    /// store. Returns whether every build is accounted for.
    fn add_running(&mut self, image: &RunningImage, reported: &HashSet<Digest>) -> bool {
        let view = self.view;
        let mut is_known = image.held != Held::No || !image.builds.is_empty();
        for build in image.builds.iter().filter(|build| !reported.contains(build)) {
            let holders = answering::build(view, &image.name, *build);
            let subjects = holders.iter().flat_map(|position| kinds::subjects(&view.artifacts[*position]));
            let runs = |subject: &Subject<'_>| {
                subject.arches.is_empty()
                    || image.arches.is_empty()
                    || !subject.arches.is_disjoint(&image.arches)
            };
            let names = Vec::from_iter(subjects.filter(runs).map(|subject| SubjectName::of(&subject)));
            let is_covered =
                |arch: &Arch| names.iter().any(|name| name.arches.is_empty() || name.arches.contains(arch));
            is_known &= !names.is_empty() && image.arches.iter().all(is_covered);
            for name in names {
                self.add(name, GONE);
            }
        }
        is_known
    }

    /// The subjects that this store can look into.
    pub fn subjects(&self) -> Vec<Subject<'_>> {
        let mut subjects = Vec::new();
        for (record, digest) in &self.present {
            subjects.extend(kinds::subjects(record).into_iter().filter(|subject| subject.digest == *digest));
        }
        subjects
    }

    /// Audits the holdings with this store's databases.
    pub fn audit(&self, time_limit: Duration) -> Result<Audit> {
        let mut audit = super::run_within(self.view, &self.subjects(), time_limit)?;
        audit.not_looked_into.extend(self.absent.iter().cloned());
        audit.not_looked_into.sort();
        Ok(audit)
    }
}

/// Whether a record of this kind may have packages.
pub fn may_hold_software(kind: Kind) -> bool {
    !kind.follows_subject() && !matches!(kinds::of(kind).contents(), Inside::NoSoftware)
}

/// Each platform of a reported image, or else the artifact's one content.
fn subjects_of(artifact: &ReportedArtifact) -> Vec<SubjectName> {
    let named = |digest: Digest, arch: Option<Arch>| SubjectName {
        kind: artifact.kind,
        name: artifact.name.clone(),
        arches: arch.into_iter().collect(),
        digest,
        superseded: artifact.superseded,
    };
    let mut subjects = Vec::new();
    for (digest, platform) in artifact.platforms.iter().filter(|(_, platform)| *platform != NO_PLATFORM) {
        subjects.push(named(*digest, platform.parse().ok()));
    }
    if subjects.is_empty() {
        subjects.push(named(artifact.digest, None));
    }
    subjects
}

/// An image that a site's cluster uses, in a build that neither the report nor this store has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct UnknownImage {
    pub name: String,
    pub cluster: String,
    pub arches: BTreeSet<Arch>,
}

/// What an audit says of the report that it was given.
#[derive(Debug, Serialize)]
pub struct AuditedSite {
    pub file: String,
    pub made: String,
    pub sites: BTreeSet<String>,
    /// For each artifact that has a vulnerability and that a cluster uses, the names of those clusters.
    pub in_use: BTreeMap<String, BTreeSet<String>>,
    pub unknown_images: Vec<UnknownImage>,
    /// How many names the report leaves out. Some of them may be images that a cluster runs.
    pub withheld: usize,
    /// The clusters of which the site could read only a part.
    pub partly_read: Vec<String>,
}

/// Reads the report at `path`.
pub fn read_report(path: &Path) -> Result<SiteReport> {
    let hint = "`stowage report -o FILE` writes one at the site";
    match Since::read(path) {
        Ok(Since::Report(report)) if report.artifacts.is_empty() => {
            Err(Error::invalid(format!("{} names no artifact, so there is nothing to audit", path.display()))
                .hint(hint))
        }
        Ok(Since::Report(report)) => Ok(*report),
        Ok(_) => Err(Error::invalid(format!("{} is not a report", path.display())).hint(hint)),
        Err(error) => Err(error.context("--report").hint(hint)),
    }
}

/// Finds today's vulnerabilities of the site that wrote `report`, which was read from `path`.
pub fn audit(
    view: &View,
    report: &SiteReport,
    path: &Path,
    time_limit: Duration,
) -> Result<(Audit, AuditedSite)> {
    let mut holdings = Holdings::new(view);
    let unknown_images = holdings.add_report(report);
    let audit = holdings.audit(time_limit)?;
    let partly_read = report.clusters.iter().flatten().filter(|cluster| !cluster.whole);
    let site = AuditedSite {
        file: path.display().to_string(),
        made: report.made.clone(),
        sites: report.labels(),
        in_use: in_use(&audit, report),
        unknown_images,
        withheld: report.withheld,
        partly_read: partly_read.map(|cluster| cluster.name.clone()).collect(),
    };
    Ok((audit, site))
}

fn in_use(audit: &Audit, report: &SiteReport) -> BTreeMap<String, BTreeSet<String>> {
    let subjects = BTreeSet::from_iter(audit.vulnerabilities.iter().map(|found| &found.subject));
    let mut in_use = BTreeMap::<String, BTreeSet<String>>::new();
    for subject in subjects {
        let is_subject = |image: &&RunningImage| {
            image.builds.contains(&subject.digest)
                || image.name.split('@').next() == Some(subject.name.as_str())
        };
        for image in report.running.iter().filter(is_subject) {
            in_use.entry(subject.name.clone()).or_default().insert(image.cluster.clone());
        }
    }
    in_use
}
