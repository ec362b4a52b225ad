//! Chooses a part of a store by architecture, component and distro, as `export --arch` does.
//!
//! A *component* is a named group of entries in the user's lists, and a *distro* is a set of package
//! repositories. The store's record of each artifact says which it belongs to. Signatures go with the images
//! that they sign, and a repository's keys go with the distro's packages.

use std::collections::{BTreeSet, HashSet};

use super::patterns::Patterns;
use crate::kinds;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::plan::want::Selection;
use crate::store::reach;
use crate::store::{ALSO_PUSHED, Artifact, KEEPS_DIGEST, Slot, Store};
use crate::util::error::{Error, Result};

/// Whether users rely on an image's tag having upstream's digest.
pub fn keeps_digest(image: &Artifact) -> bool {
    image.answer.is_some() || image.name.contains('@') || image.meta.has(&KEEPS_DIGEST)
}

/// The artifacts that `selection` chooses, as they are.
pub fn filter(store: &Store, artifacts: Vec<Artifact>, selection: &Selection) -> Result<Vec<Artifact>> {
    pick(store, artifacts, selection, Ok)
}

/// Those of a store's artifacts that `patterns` and `selection` choose, with images cut down to its architectures.
pub fn choose(
    store: &Store,
    artifacts: Vec<Artifact>,
    patterns: &[String],
    selection: &Selection,
) -> Result<Vec<Artifact>> {
    let held: BTreeSet<&Arch> = artifacts.iter().flat_map(|artifact| &artifact.arches).collect();
    if let Some(arch) = selection.arches.iter().find(|arch| !held.is_empty() && !held.contains(arch)) {
        return Err(Error::failed(format!(
            "the store has nothing for {arch}, only for {}",
            crate::util::wording::join(held)
        ))
        .hint(format!("run `stowage download --arch {arch}`, or leave it out of --arch")));
    }
    let artifacts = Patterns::new(patterns)?.select(store, artifacts)?;
    let signed: HashSet<Digest> = artifacts.iter().filter_map(|artifact| artifact.subject).collect();
    pick(store, artifacts, selection, |artifact| narrow(store, artifact, &selection.arches, &signed))
}

/// What clients have pushed, with the earlier builds and the manifests that have no tag. A mirrored record that a
/// client has pushed too becomes a push, so that `gc` keeps it wherever it is imported.
pub fn pushed(mut artifacts: Vec<Artifact>) -> Result<Vec<Artifact>> {
    artifacts.retain(Artifact::was_pushed);
    if artifacts.is_empty() {
        return Err(Error::failed("there is nothing to export: nothing was pushed to the store")
            .hint("see `stowage list`"));
    }
    for record in artifacts.iter_mut().filter(|record| !record.pushed) {
        record.pushed = true;
        record.meta.remove(&ALSO_PUSHED);
        record.aliases.clear();
        record.components.clear();
    }
    Ok(artifacts)
}

/// The artifacts that `selection` chooses, each passed through `shape`, with the records that go with them.
fn pick(
    store: &Store,
    artifacts: Vec<Artifact>,
    selection: &Selection,
    shape: impl Fn(Artifact) -> Result<Artifact>,
) -> Result<Vec<Artifact>> {
    known(
        "component",
        &selection.components,
        artifacts.iter().flat_map(|artifact| &artifact.components).map(String::as_str),
    )?;
    known("distro", &selection.distros, artifacts.iter().filter_map(Artifact::distro))?;
    if selection.arches.is_empty() && selection.components.is_empty() && selection.distros.is_empty() {
        return Ok(artifacts);
    }
    let mut chosen = Vec::new();
    let mut referrers = Vec::new();
    let mut metadata = Vec::new();
    for artifact in artifacts {
        let wanted = |names: &[String], has: &dyn Fn(&str) -> bool| {
            names.is_empty() || names.iter().any(|name| has(name))
        };
        // Choosing distros leaves out only other distros' records. What belongs to no distro stays.
        if !wanted(&selection.distros, &|name| artifact.distro().is_none_or(|own| own == name)) {
            continue;
        }
        let listed = wanted(&selection.components, &|name| artifact.components.contains(name));
        let suits = selection.arches.is_empty() || selection.arches.iter().any(|arch| artifact.suits(*arch));
        // A referrer, such as a signature, and a record that no list names, such as a repository's key, are
        // only set aside here. Below, they are kept if what they belong to was chosen.
        if artifact.kind.follows_subject() {
            if listed || artifact.components.is_empty() {
                referrers.push(artifact);
            }
        } else if !kinds::rules(artifact.kind).is_listed {
            if suits {
                metadata.push(shape(artifact)?);
            }
        } else if listed && suits {
            chosen.push(shape(artifact)?);
        }
    }
    let distros: HashSet<&str> = chosen.iter().filter_map(Artifact::distro).collect();
    metadata.retain(|file| file.distro().is_some_and(|name| distros.contains(name)));
    let (referrers, _) = reach::referrers_of(store, &chosen, referrers);
    chosen.extend(metadata.into_iter().chain(referrers));
    Ok(chosen)
}

/// Fails if a name in `asked` is not among `held`.
fn known<'a>(what: &str, asked: &[String], held: impl Iterator<Item = &'a str>) -> Result<()> {
    let held: BTreeSet<&str> = held.collect();
    match asked.iter().find(|name| !held.contains(name.as_str())) {
        Some(name) => Err(Error::unknown(what, name, held)),
        None => Ok(()),
    }
}

/// The artifact as a download for only `arches` would have made it. `signed` has the digests that some
/// signature or other referrer is about.
fn narrow(
    store: &Store,
    mut artifact: Artifact,
    arches: &[Arch],
    signed: &HashSet<Digest>,
) -> Result<Artifact> {
    if arches.is_empty() {
        return Ok(artifact);
    }
    let runs = |slot: &Slot| {
        slot.manifest.is_portable() || slot.manifest.arch().is_some_and(|arch| arches.contains(&arch))
    };
    let running: HashSet<Digest> =
        artifact.slots.iter().filter(|slot| runs(slot)).map(|slot| slot.manifest.digest).collect();
    // A slot is one manifest of the image. Those that run on `arches` stay, with their attestations.
    let (slots, dropped): (Vec<Slot>, Vec<Slot>) = artifact.slots.iter().cloned().partition(|slot| {
        runs(slot) || slot.manifest.attests().is_some_and(|about| running.contains(&about))
    });
    if dropped.is_empty() {
        artifact.arches.retain(|arch| arches.contains(arch));
        return Ok(artifact);
    }
    let mut kept = store.kept(&artifact)?;
    // The tag must go on answering with upstream's whole index, since its digest is relied on. That takes the
    // other platforms' manifests and configs, but not their layers.
    if keeps_digest(&artifact) || signed.contains(&artifact.tagged().digest) {
        for slot in dropped {
            kept.extend(store.manifest(&slot.manifest.digest)?.config.clone());
            kept.push(slot.manifest);
        }
    }
    store.compose(artifact, slots, kept)
}
