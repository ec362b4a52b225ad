//! Writes an image that a client pulled under `stowage record` into the recorded list and the lock.
//!
//! A *want* is what a list asks for on one architecture.

use std::collections::BTreeSet;

use serde_json::json;

use super::by_name::listed;
use super::target::ResolvedName;
use crate::kinds::image::pin::{ArchPin, ResolvedArch};
use crate::lock::document::Lock;
use crate::model::manifest::Descriptor;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::plan::Plan;
use crate::recording::guess::Guess;
use crate::recording::{Known, NewEntry, Session};
use crate::util::error::Result;

/// Pins a pulled image, and adds it to the recorded list unless the lists have it. Returns the names of the
/// entries that already had it.
///
/// `arch` is that of the platform that was pulled, if known. `signed` says that a client has also pulled
/// one of its referrers, so that the entry needs `referrers: true`.
pub async fn write(
    session: &dyn Session,
    target: &ResolvedName,
    arch: Option<Arch>,
    signed: bool,
) -> Result<Vec<String>> {
    let known = session.last_read().await?;
    let image = &target.image;
    let Plan { arches, .. } = &known.needs.plan;
    let built = BTreeSet::from_iter(
        target.origin.manifests.iter().chain([&target.descriptor]).filter_map(Descriptor::arch),
    );
    // An image with at most one architecture, and an architecture in its name, such as `app:1.0-amd64`,
    // probably has twins for the other architectures. `guess` makes their names.
    let guess = Guess::of(&image.to_string(), arches).filter(|_| image.tag.is_some() && built.len() < 2);
    let mut wants = listed(&known, image, None);
    // An image that a list has under another name gets no pin under this one.
    if wants.iter().all(|want| want.reference.name() == image.name()) {
        pin(session, &known, target, built).await?;
    }
    // The test cluster may have an architecture that the lists are not for. If they have the image's twin,
    // the image counts as listed.
    if let Some(guess) = guess.as_ref().filter(|guess| wants.is_empty() && !arches.contains(&guess.arch)) {
        let twins = arches.iter().filter_map(|arch| guess.name_for(*arch).parse::<Reference>().ok());
        wants = twins.flat_map(|twin| listed(&known, &twin, None)).collect();
    }
    // Add an entry if the image is not listed, or is listed without the referrers that a client has pulled.
    let rules = &known.needs.plan.signature_rules;
    if wants.is_empty()
        || (signed && wants.iter().any(|want| !want.referrers && want.demands(rules).is_empty()))
    {
        let plain = NewEntry::new("images", image.to_string());
        let mut entries = guess.map_or_else(|| vec![plain], |guess| guess.entries("images", "ref", arches));
        for entry in entries.iter_mut().filter(|_| signed) {
            if entry.value.is_string() {
                entry.value = json!({"ref": entry.value});
                entry.extends = true;
            }
            entry.value["referrers"] = true.into();
        }
        session.add_images(entries).await?;
    }
    // An operator starts images that no manifest names. Its own entry in the recorded list says that it has
    // run in the test cluster, so it is added although another list has it.
    if !wants.is_empty() && known.needs.unsettled_operators.iter().any(|operator| image.may_be(operator)) {
        let wanted_for = BTreeSet::from_iter(wants.iter().map(|want| want.arch));
        let value = match wanted_for.len() < arches.len() {
            true => json!({"ref": image.to_string(), "arch": wanted_for}),
            false => json!(image.to_string()),
        };
        let comment = Some("an operator: this says that all that it starts is recorded".into());
        session.add(vec![NewEntry { comment, ..NewEntry::new("images", value) }]).await?;
    }
    // The lists are for the architecture that was pulled, but limit this image to others.
    let is_left_out = |arch: &Arch| arches.contains(arch) && wants.iter().all(|want| want.arch != *arch);
    if let Some(arch) = arch.filter(|arch| !wants.is_empty() && is_left_out(arch)) {
        let comment = Some("the lists have it only for other architectures".into());
        let entry = NewEntry::new("images", json!({"ref": image.to_string(), "arch": [arch]}));
        session.add_images(vec![NewEntry { comment, ..entry }]).await?;
    }
    Ok(wants.iter().map(|want| want.reference.name()).collect())
}

/// Pins what the client was given, at once: `download` would do so only when all layers have come. `built`
/// has the architectures that the image is built for.
async fn pin(
    session: &dyn Session,
    known: &Known,
    target: &ResolvedName,
    built: BTreeSet<Arch>,
) -> Result<()> {
    let name = target.image.name();
    if target.pin_from.is_none() || known.needs.lock.images.contains_key(&name) {
        return Ok(());
    }
    let pin =
        ArchPin { digest: target.origin.digest(), source: target.pin_from.clone(), accepted: Vec::new() };
    // An image that states no architecture suits all of them.
    let arches =
        if built.is_empty() { BTreeSet::from_iter(known.needs.plan.arches.iter().copied()) } else { built };
    let index_of = target.origin.is_index().then(|| arches.clone());
    let found = |&arch| ResolvedArch { arch, pin: pin.clone(), index_of: index_of.clone(), by_own_tag: true };
    let found = Vec::from_iter(arches.iter().map(found));
    let mut pins = Lock::default();
    pins.images.entry(name).or_default().record(&found, false);
    session.pin_images(pins).await
}
