//! What a run notes of an image in the lock.

use std::collections::BTreeSet;

use super::platform::Taken;
use crate::fetch::job::Job;
use crate::kinds::image::entry::Image;
use crate::kinds::image::pin::{Found, ImagePin, sources_key};
use crate::model::manifest::Descriptor;
use crate::model::reference::Reference;
use crate::net::registry::Finder;
use crate::plan::want::Want;

type ImageWant = Want<Image>;

/// A `digest:` that another tag has had is most likely left over from it, unless upstream says otherwise.
pub async fn warn_of_old_digest(job: &Job, finder: &Finder<'_>, name: &str, taken: &[(&ImageWant, Taken)]) {
    let newly_listed = |(want, one): &&(&ImageWant, Taken)| {
        let locked = job.lock.images.get(name).and_then(|pins| pins.get(want.arch));
        want.digest == Some(one.pin.digest)
            && want.reference.tag.is_some()
            && locked.is_none_or(|pin| pin.digest != one.pin.digest)
    };
    let Some((want, one)) = taken.iter().find(newly_listed) else { return };
    let digest = one.pin.digest;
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
        .map(|at| &job.view.artifacts[*at])
        .filter(|held| held.slots.iter().any(|slot| slot.origin == digest));
    let mut others = pinned.map(|(other, _)| other).chain(held.map(|held| &held.name));
    let Some(other) = others.find(|other| *other != name) else { return };
    let now = finder.origin(&Reference { digest: None, ..one.sources[0].clone() }).await;
    if !now
        .is_ok_and(|now| now.digest() == digest || now.manifests.iter().any(|child| child.digest == digest))
    {
        job.warn(name, format!("{name} is listed with the digest of {other}, and so gets that content; if its version was raised, update the digest"));
    }
}

/// Notes in the lock which alternate a pin was taken from, so that a change of that alternate shows.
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

pub fn pin(job: &Job, name: String, taken: &[(&ImageWant, Taken)], whole: bool) {
    for (want, one) in taken {
        let fresh = want.is_moved_by(&job.options.update)
            || job.lock.image_pin(want).is_none_or(|pin| pin.digest != one.pin.digest);
        note_alternate(job, want, one.pin.source.as_ref(), fresh);
    }
    let found = taken.iter().map(|(want, one)| {
        let children = one.selected.indexes.iter().take(1).flat_map(|index| &index.manifests);
        let arches: std::collections::BTreeSet<_> =
            children.filter_map(Descriptor::arch).chain([want.arch]).collect();
        let shared =
            !one.selected.indexes.is_empty() && !one.beside_index && (!want.per_arch || arches.len() > 1);
        let by_own_tag = want.digest.is_none() && !one.from_alternate;
        Found { arch: want.arch, pin: one.pin.clone(), index_of: shared.then_some(arches), by_own_tag }
    });
    let found: Vec<Found> = found.collect();
    let scanned = taken.iter().all(|(want, _)| want.components.is_empty());
    let before = job.lock.images.get(&name);
    let first_to_pin = before.is_none()
        && taken.iter().all(|(want, _)| want.digest.is_none() && !want.is_moved_by(&job.options.update));
    // Only a run over the whole lists can tell that an image has left them. With --locked it must not say so.
    let may_mark = job.options.listed.is_some() && !job.options.locked;
    let record = move |pins: &mut ImagePin| {
        pins.scanned = scanned && (may_mark || pins.scanned || *pins == ImagePin::default());
        // Another run may have pinned it meanwhile, and the first pin stands.
        let new = found.iter().filter(|one| !(first_to_pin && pins.covers(one.arch)));
        pins.record(&Vec::from_iter(new.cloned()), whole && !first_to_pin);
    };
    let mut after = before.cloned().unwrap_or_default();
    record(&mut after);
    if before != Some(&after) {
        job.repin(move |lock| record(lock.images.entry(name.clone()).or_default()));
    }
}
