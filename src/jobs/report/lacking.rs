//! For `export --since`: finds what a report's site has missed or runs, and what is on offer does not have.
//!
//! *On offer* is all that the site's lists need, or for an export without lists, all that the store holds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::document::{Held, ReportedMiss, RunningImage, SiteReport};
use super::misses;
use crate::discover::cluster::How;
use crate::jobs::serve::misses::{ListEntry, answering_image};
use crate::jobs::serve::offline::OfflineServer;
use crate::model::platform::Arch;
use crate::routes::Missed;
use crate::store::View;
use crate::util::error::Result;
use crate::util::wording::{count, excerpt, some_of};

/// What one report's site would still not get.
#[derive(Debug, Serialize)]
pub struct SiteGaps {
    pub file: PathBuf,
    pub made: String,
    pub misses_known: bool,
    /// Whether the site has a note of some cluster, and each note is of a whole read.
    pub clusters_known: bool,
    /// How many names the report has left out.
    pub withheld: usize,
    pub lacking: Vec<Lacking>,
}

/// One thing that a site has missed or runs, and that is not on offer.
#[derive(Debug, Serialize)]
pub struct Lacking {
    pub name: String,
    /// Set if the image is on offer, and this platform is not.
    pub arch: Option<Arch>,
    /// The section of a component that `entry` belongs in. Both are `None` if the name does not tell enough.
    pub section: Option<&'static str>,
    /// An entry for a list, as one line of YAML.
    pub entry: Option<String>,
    pub missed: bool,
    pub running: bool,
    /// The same in words, with the details.
    pub why: Vec<String>,
}

/// The findings so far, by name and architecture.
struct Findings<'a> {
    offer: &'a View,
    server: OfflineServer<'a>,
    found: BTreeMap<(String, Option<Arch>), Lacking>,
}

/// Compares `report`, which was read from `file`, with the artifacts on offer.
pub fn find(file: &Path, report: &SiteReport, offer: &View) -> Result<SiteGaps> {
    let mut findings = Findings { offer, server: OfflineServer::of(offer)?, found: BTreeMap::new() };
    for miss in report.misses.iter().flatten() {
        findings.check_miss(miss);
    }
    for image in &report.running {
        findings.check_running(image);
    }
    Ok(SiteGaps {
        file: file.into(),
        made: excerpt(&report.made, 40),
        misses_known: report.misses.is_some(),
        clusters_known: report.clusters.as_ref().is_some_and(|all| all.iter().all(|cluster| cluster.whole)),
        withheld: report.withheld,
        lacking: findings.found.into_values().collect(),
    })
}

impl Findings<'_> {
    fn check_miss(&mut self, miss: &ReportedMiss) {
        let why = format!("missed {}, last at {}", count(miss.count as usize, "time"), miss.last);
        let entries = match misses::request(miss) {
            Some(request) => self.entries_for(&request, &miss.arch.into_iter().collect()),
            None => vec![ListEntry::Unknown],
        };
        for entry in entries {
            self.note(&miss.name, &entry, &why).missed = true;
        }
    }

    fn check_running(&mut self, image: &RunningImage) {
        let verb = match image.how {
            How::Running => "runs it",
            How::Template => "would start it",
            How::OldRevision => "could roll back to it",
            How::Sandbox => "starts pods with it",
        };
        let stored = match image.held {
            Held::Pushed => return,
            Held::Mirrored => "the site has it",
            Held::No => "the site lacks it",
        };
        let users =
            if image.users.is_empty() { String::new() } else { format!(" ({})", some_of(&image.users, 1)) };
        let why = format!("cluster {} {verb}{users}, and {stored}", image.cluster);
        for entry in self.entries_for(&misses::image_request(&image.name), &image.arches) {
            self.note(&image.name, &entry, &why).running = true;
        }
    }

    /// What the lists would have to gain to meet `request`, and for an image on each of `arches`.
    fn entries_for(&self, request: &Missed, arches: &BTreeSet<Arch>) -> Vec<ListEntry> {
        if !self.server.has(request) {
            return vec![ListEntry::of(self.offer, request)];
        }
        let Missed::Image { name, ns, selector } = request else { return Vec::new() };
        let Some(record) = answering_image(self.offer, name, ns.as_deref(), selector) else {
            return Vec::new();
        };
        let lacking = arches.iter().filter(|arch| !record.suits(**arch));
        let requests = lacking.map(|arch| Missed::Platform { image: record.name.clone(), arch: *arch });
        requests.map(|request| ListEntry::of(self.offer, &request)).collect()
    }

    /// Adds a reason to the finding for `entry`, which may be new. `asked` is the name in the report.
    fn note(&mut self, asked: &str, entry: &ListEntry, why: &str) -> &mut Lacking {
        let mut why = excerpt(why, 300);
        let (name, arch) = match entry {
            ListEntry::Image { reference, arch, guessed_registry } => {
                why.extend(guessed_registry.as_ref().map(|_| ", with no registry, so that is a guess"));
                (reference.clone(), *arch)
            }
            ListEntry::File(url) => (url.clone(), None),
            ListEntry::Chart | ListEntry::Unknown => (excerpt(asked, 500), None),
        };
        let (section, entry) = entry.written().unzip();
        let key = (name.clone(), arch);
        let new = Lacking { name, arch, section, entry, missed: false, running: false, why: Vec::new() };
        let lacking = self.found.entry(key).or_insert(new);
        lacking.why.push(why);
        lacking
    }
}
