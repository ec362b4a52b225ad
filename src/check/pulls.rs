//! The names that nodes will pull: those in the lists, and those in the manifests.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::finding::Subject;
use crate::discover::scan::Scan;
use crate::kinds::image::listed::add_all;
use crate::lock::document::Lock;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::plan::Plan;
use crate::util::error::Result;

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

/// What pulls are worked out from, once they are asked for.
#[derive(Default)]
pub struct Pulls {
    /// The lists' own images, if the plan has others too.
    listed: Option<BTreeSet<(String, Arch)>>,
    scans: Vec<(Scan, Vec<Arch>)>,
    all: std::sync::OnceLock<Vec<Pull>>,
}

impl Pulls {
    /// Adds the images that the scans use to the plan.
    pub fn add(plan: &mut Plan, scans: Vec<(Scan, Vec<Arch>)>) -> Result<Self> {
        let listed = (!scans.is_empty())
            .then(|| plan.images.iter().map(|want| (want.reference.name(), want.arch)).collect());
        add_scans(plan, &scans)?;
        Ok(Self { listed, scans, ..Self::default() })
    }

    pub fn get(&self, plan: &Plan, lock: &Lock) -> &[Pull] {
        self.all.get_or_init(|| self.work_out(plan, lock))
    }

    fn work_out(&self, plan: &Plan, lock: &Lock) -> Vec<Pull> {
        let wants = plan.images.iter().enumerate();
        let by_name: HashMap<(String, Arch), usize> =
            wants.map(|(at, w)| ((w.reference.name(), w.arch), at)).collect();
        let mut pulls: BTreeMap<(Reference, Arch, Option<String>), Pull> = BTreeMap::new();
        let mut add =
            |image: Reference, arch: Arch, written: Option<String>, origin, commands: &[Vec<String>]| {
                let pull = pulls.entry((image.clone(), arch, written.clone())).or_insert_with(|| {
                    let want = by_name.get(&(image.name(), arch)).copied();
                    let pin = image.digest.or_else(|| Some(lock.image_pin(&plan.images[want?])?.digest));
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
        for (scan, arches) in &self.scans {
            for used in scan.uses.iter().filter(|used| !used.optional) {
                for &arch in arches.iter().filter(|arch| used.runs_on(**arch)) {
                    add(used.image.clone(), arch, used.written.clone(), used.origin.clone(), &used.commands);
                }
            }
        }
        for want in plan.images.iter().filter(|want| {
            self.listed.as_ref().is_none_or(|listed| listed.contains(&(want.reference.name(), want.arch)))
        }) {
            let by_tag = want.reference.tag.as_deref().map(|tag| want.reference.with_tag(tag));
            add(by_tag.unwrap_or_else(|| want.reference.clone()), want.arch, None, want.origin.clone(), &[]);
        }
        pulls.into_values().collect()
    }
}

pub fn add_scans(plan: &mut Plan, scans: &[(Scan, Vec<Arch>)]) -> Result<()> {
    if scans.is_empty() {
        return Ok(());
    }
    let scans = Vec::from_iter(scans.iter().map(|(scan, arches)| (scan, &arches[..])));
    add_all(plan, &scans, &BTreeSet::new())
}
