//! The images that `gc --unlisted` keeps as a precaution.
//!
//! `gc` first keeps all that preflight would check. That is too little where the lists and the lock do not
//! say exactly which images are needed, and this file names the rest.

use std::collections::BTreeMap;

use super::pin::ArchPin;
use crate::check::needs::Needs;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::store::{Artifact, Kind, View};
use crate::util::progress::Reporter;
use crate::util::wording::join;

/// The store's records of all images that may be needed. It warns wherever a doubt makes it keep more.
pub fn of<'a>(needs: &Needs, view: &'a View, reporter: &dyn Reporter) -> Vec<&'a Artifact> {
    let mut kept = of_unlocked_tags(needs, view, reporter);
    kept.extend(of_unknown_manifests(needs, view, reporter));
    for want in &needs.plan.images {
        kept.extend(current_and_pinned(view, &want.reference, want.arch, needs.lock.image_pin(want)));
    }
    // An earlier `download` may have read Kubernetes manifests that this run does not see in the same way:
    // those that its `--manifests` named, or those under `manifests:` with another `--set` or `--rules`. The
    // lock pins the images that it found, so they are kept too.
    let lists_have_manifests = !needs.deployed.is_empty();
    for (name, pins) in &needs.lock.images {
        let may_be_from_manifests = pins.scanned || lists_have_manifests;
        if may_be_from_manifests && let Ok(name) = name.parse::<Reference>() {
            for arch in Arch::ALL {
                kept.extend(current_and_pinned(view, &name, arch, pins.get(arch)));
            }
        }
    }
    kept
}

/// An entry with `tags:` chooses tags by a pattern, and the lock lists those that it chose. Where the lock
/// lacks that list, any tag of the entry's repository may be needed.
fn of_unlocked_tags<'a>(needs: &Needs, view: &'a View, reporter: &dyn Reporter) -> Vec<&'a Artifact> {
    let entries = needs.unexpanded.images.iter();
    let by_repository = BTreeMap::from_iter(entries.map(|want| (want.reference.repo(), &want.reference)));
    let mut kept = Vec::new();
    for (repository, reference) in by_repository {
        reporter.warn(&format!(
            "keeping every tag of {repository}, since the lock does not say which `tags:` chose"
        ));
        kept.extend(records_in_repository(view, reference).filter(|record| !record.superseded));
    }
    kept
}

/// The images that the Kubernetes manifests under `manifests:` may use, where that is not known exactly.
fn of_unknown_manifests<'a>(needs: &Needs, view: &'a View, reporter: &dyn Reporter) -> Vec<&'a Artifact> {
    let all_images = view.current().filter(|record| record.kind == Kind::Image);
    let components_with_manifests = &needs.deployed;
    if !needs.deployed_known {
        // A manifest could not be read or rendered, so it may use any image.
        reporter.warn("keeping every image, since not all that `manifests:` uses can be told");
        return all_images.collect();
    }
    if !components_with_manifests.is_empty() && needs.lock.images.is_empty() {
        // With no lock, only the records themselves say which components they were downloaded for.
        let components = join(components_with_manifests);
        reporter.warn(&format!("keeping every image of {components}, since `manifests:` may use it"));
        return all_images
            .filter(|record| !record.components.is_disjoint(components_with_manifests))
            .collect();
    }
    Vec::new()
}

/// The record that `name` stands for now. If the tag has moved on from the build that `pin` names, also an
/// older record that has that build.
fn current_and_pinned<'a>(
    view: &'a View,
    name: &Reference,
    arch: Arch,
    pin: Option<ArchPin>,
) -> Vec<&'a Artifact> {
    let current = view.held(Kind::Image, &name.name());
    let mut kept = Vec::from_iter(current);
    let Some(pin) = pin else { return kept };
    // A pin is the digest of upstream's index, of one platform's manifest, or of the index that is stored.
    let has_pinned_build = |record: &&Artifact| {
        let slot = record.slot_for(arch);
        slot.is_some_and(|slot| [slot.origin, slot.manifest.digest, record.digest()].contains(&pin.digest))
    };
    if current.filter(has_pinned_build).is_none() {
        // One such record is enough. The one with the most platforms serves the most nodes.
        let older = records_in_repository(view, name).filter(has_pinned_build);
        kept.extend(older.max_by_key(|record| record.slots.len()));
    }
    kept
}

/// Every image record in the repository of `name`, with those that a newer build of their tag has superseded.
fn records_in_repository<'a>(
    view: &'a View,
    name: &Reference,
) -> impl Iterator<Item = &'a Artifact> + use<'a> {
    let repository = view.names().repos().get(&name.exact_path());
    let positions = repository.into_iter().flat_map(|repository| &repository.members);
    positions.map(|position| &view.artifacts[*position]).filter(|record| record.kind == Kind::Image)
}
