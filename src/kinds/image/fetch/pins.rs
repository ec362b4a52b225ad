//! Writes the pins of a downloaded image into the lock file.
//!
//! A *pin* is the digest that an image's name stood for, which later downloads fetch even if the tag moves.
//! An *alternate* is another name that the entry gives for the same image. If a pin came from one, the lock
//! says so. In this file, `taken` has each architecture that was fetched, with the list's entry for it.

use std::collections::BTreeSet;

use super::platform::FetchedPlatform;
use crate::fetch::job::Job;
use crate::kinds::image::entry::Image;
use crate::kinds::image::pin::{ImagePin, ResolvedArch, sources_key};
use crate::model::manifest::Descriptor;
use crate::model::reference::Reference;
use crate::net::registry::Finder;
use crate::plan::want::Want;

type ImageWant = Want<Image>;

/// Warns if a newly listed `digest:` is one that another tag of the repository has, and upstream's tag does
/// not give it. Most likely the tag was raised and the digest was forgotten.
pub async fn warn_of_old_digest(
    job: &Job,
    finder: &Finder<'_>,
    name: &str,
    taken: &[(&ImageWant, FetchedPlatform)],
) {
    let newly_listed = |(want, platform): &&(&ImageWant, FetchedPlatform)| {
        let locked = job.lock.images.get(name).and_then(|pins| pins.get(want.arch));
        want.digest == Some(platform.pin.digest)
            && want.reference.tag.is_some()
            && locked.is_none_or(|pin| pin.digest != platform.pin.digest)
    };
    let Some((want, platform)) = taken.iter().find(newly_listed) else { return };
    let digest = platform.pin.digest;
    let tags = format!("{}:", want.reference.repo());
    let pinned = job.lock.images.range(tags.clone()..).take_while(|(other, _)| other.starts_with(&tags));
    let pinned = pinned.filter(|(_, pins)| pins.get(want.arch).is_some_and(|pin| pin.digest == digest));
    let held = job
        .view
        .names()
        .repos()
        .get(&want.reference.exact_path())
        .into_iter()
        .flat_map(|repo| repo.tags.values());
    let held = held
        .map(|position| &job.view.artifacts[*position])
        .filter(|held| held.slots.iter().any(|slot| slot.origin == digest));
    let mut others = pinned.map(|(other, _)| other).chain(held.map(|held| &held.name));
    let Some(other) = others.find(|other| *other != name) else { return };
    let now = finder.origin(&Reference { digest: None, ..platform.sources[0].clone() }).await;
    if !now
        .is_ok_and(|now| now.digest() == digest || now.manifests.iter().any(|child| child.digest == digest))
    {
        job.warn(name, format!("{name} is listed with the digest of {other}, and so gets that content; if its version was raised, update the digest"));
    }
}

/// Notes in the lock which alternate a pin was taken from, so that the pin no longer holds if that
/// alternate is changed. `fresh` says that this run took the pin.
pub fn note_alternate(job: &Job, want: &ImageWant, source: Option<&String>, fresh: bool) {
    let gave_it = |other: &&Reference| {
        job.mirrors.for_image(other).iter().chain([*other]).any(|name| Some(&name.name()) == source)
    };
    let from: BTreeSet<String> = want
        .alternates
        .iter()
        .filter(|_| want.digest.is_none())
        .filter(gave_it)
        .take(1)
        .map(ToString::to_string)
        .collect();
    let key = sources_key(want);
    if !from.is_empty() {
        job.pin_sources(key, from, fresh);
    } else if (fresh || want.digest.is_some()) && job.lock.sources.0.contains_key(&key) {
        job.repin(move |lock| drop(lock.sources.0.remove(&key)));
    }
}

/// Puts the pins of an image's fetched architectures into the lock. `whole` says that the run covers all
/// lists, and that every architecture of this image succeeded.
pub fn pin(job: &Job, name: String, taken: &[(&ImageWant, FetchedPlatform)], whole: bool) {
    for (want, platform) in taken {
        let fresh = want.is_moved_by(&job.options.update)
            || job.lock.image_pin(want).is_none_or(|pin| pin.digest != platform.pin.digest);
        note_alternate(job, want, platform.pin.source.as_ref(), fresh);
    }
    let found = taken.iter().map(|(want, platform)| {
        let children = platform.selected.indexes.iter().take(1).flat_map(|index| &index.manifests);
        let arches: std::collections::BTreeSet<_> =
            children.filter_map(Descriptor::arch).chain([want.arch]).collect();
        // One pin of the index may stand for all its architectures. It may not if this architecture came from
        // outside the pinned index, or if the entry has a one-platform index for each.
        let shared = !platform.selected.indexes.is_empty()
            && !platform.beside_index
            && (!want.per_arch || arches.len() > 1);
        let by_own_tag = want.digest.is_none() && !platform.from_alternate;
        ResolvedArch {
            arch: want.arch,
            pin: platform.pin.clone(),
            index_of: shared.then_some(arches),
            by_own_tag,
        }
    });
    let found: Vec<ResolvedArch> = found.collect();
    // An image that belongs to no component of the lists was found only by `--manifests`.
    let scanned = taken.iter().all(|(want, _)| want.components.is_empty());
    let before = job.lock.images.get(&name);
    let first_to_pin = before.is_none()
        && taken.iter().all(|(want, _)| want.digest.is_none() && !want.is_moved_by(&job.options.update));
    // Only a run over the whole lists can tell that an image has left them. With --locked it must not say so.
    let may_mark = job.options.listed.is_some() && !job.options.locked;
    let record = move |pins: &mut ImagePin| {
        pins.scanned = scanned && (may_mark || pins.scanned || *pins == ImagePin::default());
        // Another run may have pinned it meanwhile, and the first pin stands.
        let new = found.iter().filter(|platform| !(first_to_pin && pins.covers(platform.arch)));
        pins.record(&Vec::from_iter(new.cloned()), whole && !first_to_pin);
    };
    let mut after = before.cloned().unwrap_or_default();
    record(&mut after);
    if before != Some(&after) {
        job.repin(move |lock| record(lock.images.entry(name.clone()).or_default()));
    }
}
