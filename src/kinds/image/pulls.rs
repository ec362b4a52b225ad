//! Works out the pulls that `stowage preflight` checks against a store or a registry.
//!
//! A *pull* is one name of an image on one architecture, as a node would ask for it. The names come from the
//! user's lists and from *scans*, which are the images that were found in Kubernetes manifests. The *plan*
//! has what the lists ask for, and the scanned images are added to it so that their pins are found in the
//! same way.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::listed::add_all;
use crate::check::finding::Subject;
use crate::check::needs::Needs;
use crate::check::pulls::{Pull, Pulls};
use crate::discover::scan::Scan;
use crate::model::command::ContainerCommand;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::plan::Plan;
use crate::util::error::Result;

/// Adds the images that the scans use to the plan, and keeps the scans for [`of`].
pub fn from_scans(plan: &mut Plan, scans: Vec<(Scan, Vec<Arch>)>) -> Result<Pulls> {
    let listed = (!scans.is_empty())
        .then(|| plan.images.iter().map(|want| (want.reference.name(), want.arch)).collect());
    add_scans(plan, &scans)?;
    Ok(Pulls { listed, scans, ..Pulls::default() })
}

/// Adds the images that the scans use to the plan.
pub fn add_scans(plan: &mut Plan, scans: &[(Scan, Vec<Arch>)]) -> Result<()> {
    if scans.is_empty() {
        return Ok(());
    }
    let scans = Vec::from_iter(scans.iter().map(|(scan, arches)| (scan, &arches[..])));
    add_all(plan, &scans, &BTreeSet::new())
}

/// What nodes will pull. The first call works it out.
pub fn of(needs: &Needs) -> &[Pull] {
    needs.pulls.all.get_or_init(|| work_out(needs))
}

fn work_out(Needs { plan, lock, pulls: Pulls { listed, scans, .. }, .. }: &Needs) -> Vec<Pull> {
    let wants = plan.images.iter().enumerate();
    let by_name: HashMap<(String, Arch), usize> =
        wants.map(|(position, want)| ((want.reference.name(), want.arch), position)).collect();
    let mut pulls: BTreeMap<(Reference, Arch, Option<String>), Pull> = BTreeMap::new();
    let mut add = |image: Reference,
                   arch: Arch,
                   written: Option<String>,
                   origin,
                   commands: &[ContainerCommand]| {
        let pull = pulls.entry((image.clone(), arch, written.clone())).or_insert_with(|| {
            let want = by_name.get(&(image.name(), arch)).copied();
            let pin = image.digest.or_else(|| Some(lock.image_pin(&plan.images[want?])?.digest));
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
    for want in plan.images.iter().filter(|want| {
        listed.as_ref().is_none_or(|listed| listed.contains(&(want.reference.name(), want.arch)))
    }) {
        // A listed image that has both a tag and a digest is checked by its tag, which must give that digest.
        let by_tag = want.reference.tag.as_deref().map(|tag| want.reference.with_tag(tag));
        add(by_tag.unwrap_or_else(|| want.reference.clone()), want.arch, None, want.origin.clone(), &[]);
    }
    pulls.into_values().collect()
}
