//! How a pushed or deleted manifest changes the index. What is mirrored never changes.

use std::collections::HashSet;

use http::StatusCode;

use crate::kinds::chart::helm;
use crate::kinds::common::content::Refusal;
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, MAX_CONFIG_SIZE, Manifest};
use crate::model::platform::Platform;
use crate::model::reference::{LOCAL, Reference};
use crate::store::names::{Lookup, Names};
use crate::store::{Artifact, Graph, Index, Kind, Slot, Store};

fn denied(message: String) -> Refusal {
    Refusal::new(StatusCode::FORBIDDEN, "DENIED", message)
}

/// The repository that a push to `name` goes to.
pub fn repository(name: &str) -> Result<&str, Refusal> {
    let path = name.strip_prefix(LOCAL).and_then(|rest| rest.strip_prefix('/')).unwrap_or(name);
    match path.split_once('/') {
        Some((host, _)) if host.contains('.') || host == LOCAL => Err(denied(format!(
            "names below {host}/ are kept for what is mirrored from there; push to one such as site/app"
        ))),
        _ => Ok(path),
    }
}

/// The name that a pushed manifest has in the store.
pub fn name(repository: &str, tag: Option<&str>, digest: Option<Digest>) -> Reference {
    Reference { registry: LOCAL.into(), repository: repository.into(), tag: tag.map(str::to_owned), digest }
}

/// The artifact for a pushed manifest, if the store has all that it names.
pub fn describe(store: &Store, name: &Reference, manifest: &Manifest) -> Result<Artifact, Refusal> {
    let lacking = |why: String| Refusal::bad_request("MANIFEST_BLOB_UNKNOWN", why);
    let read = |wanted: &Descriptor| {
        if wanted.digest == manifest.digest() { Ok(manifest.clone()) } else { store.manifest(&wanted.digest) }
    };
    let blobs = Graph::walk([&manifest.descriptor], read).whole().map_err(|error| lacking(error.message))?;
    let below = blobs.iter().map(|blob| &blob.descriptor).filter(|blob| blob.digest != manifest.digest());
    // The walk gives each digest once, and the manifest may give one twice with two sizes.
    if let Some(blob) = below.clone().chain(manifest.blobs()).find(|blob| !store.has(blob)) {
        return Err(lacking(format!("blob {} of {} bytes has not been pushed", blob.digest, blob.size)));
    }

    let subject = manifest.subject.as_ref().map(|subject| subject.digest);
    let mut artifact = Artifact {
        pushed: true,
        subject,
        ..Artifact::new(Kind::Image, name.name(), manifest.descriptor.clone())
    };
    let config =
        manifest.config.as_ref().and_then(|config| store.read_blob(&config.digest, MAX_CONFIG_SIZE).ok());
    let config: serde_json::Value =
        config.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    let field = |key: &str| config.get(key).and_then(|value| value.as_str()).map(str::to_owned);
    let slot = |child: Descriptor| Slot { manifest: child, origin: manifest.digest(), per_arch: false };

    if subject.is_some() {
        artifact.kind = Kind::Referrer;
    } else if manifest.is_index() {
        let children = below.filter(|child| child.is_manifest() && !child.is_index());
        artifact.slots = children.cloned().map(slot).collect();
    } else if manifest.config.as_ref().is_some_and(|config| config.media_type == helm::CONFIG_TYPE)
        && let Some(archive) = manifest.layers.iter().find(|layer| layer.media_type == helm::ARCHIVE_TYPE)
        && let (Some(chart), Some(version)) = (field("name"), field("version"))
        && name.name() == helm::store_name(&chart, &version)
    {
        artifact.kind = Kind::Chart;
        artifact.payload = Some(archive.bare());
        artifact.meta = [("name".into(), chart), ("version".into(), version)].into();
    } else {
        let stated = field("architecture").zip(field("os")).filter(|_| manifest.is_image());
        let platform = stated.map(|(architecture, os)| {
            Box::new(Platform { architecture, os, variant: field("variant"), ..Platform::default() })
        });
        artifact.slots = vec![slot(Descriptor { platform, ..manifest.descriptor.clone() })];
    }
    artifact.arches = artifact.slots.iter().filter_map(|slot| slot.manifest.arch()).collect();
    Ok(artifact)
}

/// The mirrored artifact that a client gets under this tag, or that has its name in the store.
fn mirrored<'a>(index: &'a Index, name: &Reference) -> Result<Option<&'a Artifact>, Refusal> {
    let full = name.name();
    let mut found: Vec<&Artifact> = index.current().filter(|held| held.name == full).collect();
    if let Some(tag) = &name.tag {
        match Names::new(&index.artifacts).tag(&index.artifacts, &name.repository, None, tag) {
            Lookup::Found(at) => found.push(&index.artifacts[at]),
            Lookup::Ambiguous(exact) => {
                let exact = crate::util::wording::some_of(&exact, 5);
                return Err(denied(format!("{}:{tag} already stands for {exact}", name.repository)));
            }
            Lookup::Missing => {}
        }
    }
    Ok(found.into_iter().find(|held| !held.pushed))
}

pub fn add(
    store: &Store,
    index: &mut Index,
    name: &Reference,
    new: Artifact,
    manifest: &Manifest,
) -> Result<(), Refusal> {
    match mirrored(index, name)? {
        Some(held) if held.tagged().digest == new.root.digest => return Ok(()),
        Some(held) => {
            let held = &held.name;
            return Err(denied(format!(
                "that name answers with the mirrored {held}; push under another name or tag"
            )));
        }
        None => {}
    }
    // Clients push an index's children by digest first. They still answer so, and are no longer listed.
    let children: HashSet<String> =
        manifest.manifests.iter().map(|child| name.with_digest(child.digest).name()).collect();
    for held in index.artifacts.iter_mut().filter(|held| held.pushed) {
        let child = held.kind == Kind::Image && children.contains(&held.name);
        held.superseded |= child || (held.name == new.name && held.kind != new.kind);
    }
    store.stage_manifest(manifest);
    store.merge(index, vec![new])?;
    Ok(())
}

/// Takes a tag away, and leaves its manifest; or a manifest, with all its tags.
pub fn delete(index: &mut Index, name: &Reference) -> Result<bool, Refusal> {
    let (full, repo) = (name.name(), name.repo());
    let ours = |held: &Artifact| {
        held.pushed && held.name.strip_prefix(&repo).is_some_and(|rest| rest.starts_with([':', '@']))
    };
    let Some(digest) = name.digest else {
        let tagged =
            index.artifacts.iter_mut().find(|held| held.pushed && !held.superseded && held.name == full);
        return Ok(tagged.map(|held| held.superseded = true).is_some());
    };
    let contains = |held: &&Artifact| {
        held.root.digest != digest && held.slots.iter().any(|slot| slot.manifest.digest == digest)
    };
    if let Some(parent) = index.artifacts.iter().filter(|held| ours(held)).find(contains) {
        return Err(denied(format!(
            "{digest} is part of the index {}; delete that first",
            parent.root.digest
        )));
    }
    let before = index.artifacts.len();
    index.artifacts.retain(|held| !(ours(held) && held.root.digest == digest));
    Ok(index.artifacts.len() < before)
}
