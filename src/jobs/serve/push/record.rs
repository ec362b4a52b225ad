//! How a pushed or deleted manifest changes the index's records. A push can never replace or delete a
//! mirrored artifact.

use std::collections::HashSet;

use http::StatusCode;

use crate::model::digest::Digest;
use crate::model::manifest::Manifest;
use crate::model::reference::{LOCAL, Reference};
use crate::routes::Refusal;
use crate::store::names::{Lookup, Names};
use crate::store::{ALSO_PUSHED, Artifact, Index, Kind, PART_OF_INDEX, Store, TAG_DELETED};

fn denied(message: String) -> Refusal {
    Refusal::new(StatusCode::FORBIDDEN, "DENIED", message)
}

/// The repository that a push to `name` goes to. Refuses a name that starts with a registry's host.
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

/// The mirrored artifact that a push under `name` would collide with, by its tag or by its name in the store.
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

/// The names whose records [`add`] looks at or changes.
pub fn touched(name: &Reference, manifest: &Manifest) -> Vec<String> {
    children(name, manifest).chain([name.name()]).collect()
}

fn children(name: &Reference, manifest: &Manifest) -> impl Iterator<Item = String> {
    manifest.manifests.iter().map(|child| name.with_digest(child.digest).name())
}

/// Adds the record `new` for a pushed manifest.
///
/// `unread` are the manifests that were just pushed by digest, and that no client has pulled since. Returns
/// whether this manifest now counts as one of those.
pub fn add(
    store: &Store,
    index: &mut Index,
    name: &Reference,
    mut new: Artifact,
    (manifest, unread): (&Manifest, &[Digest]),
) -> Result<bool, Refusal> {
    match mirrored(index, name)? {
        // The client pushed exactly what is mirrored under that name. Accept that, and only mark the record.
        Some(held) if held.tagged().digest == new.root.digest => {
            let position = index.artifacts.element_offset(held);
            if let Some(held) = position.and_then(|at| index.artifacts.get_mut(at)) {
                held.meta.mark(&ALSO_PUSHED);
            }
            return Ok(false);
        }
        Some(held) => {
            let held = &held.name;
            return Err(denied(format!(
                "that name answers with the mirrored {held}; push under another name or tag"
            )));
        }
        None => {}
    }
    // An import may have brought the same record. Mark it, so that rolling that import back keeps the push.
    if index.current().any(|held| held.name == new.name && held.root.digest == new.root.digest) {
        new.meta.mark(&ALSO_PUSHED);
    }
    // Clients push an index's children by digest first. Those are now superseded: still served by digest, but
    // no longer listed. A child that nobody has pulled was pushed only for this index, and is marked to go
    // when the index does. A pushed record of the same name and another kind is superseded too.
    let children: HashSet<String> = children(name, manifest).collect();
    for held in index.artifacts.iter_mut().filter(|held| held.pushed) {
        let child = held.kind == Kind::Image && children.contains(&held.name);
        if child && !held.superseded && unread.contains(&held.root.digest) {
            held.meta.mark(&PART_OF_INDEX);
        }
        held.superseded |= child || (held.name == new.name && held.kind != new.kind);
    }
    // A manifest that the store had in its own right before this push is not taken for a part of an index.
    let stood_alone =
        index.artifacts.iter().any(|held| held.name == new.name && !held.meta.has(&PART_OF_INDEX));
    store.stage_manifest(manifest);
    store.merge(index, vec![new])?;
    Ok(name.digest.is_some() && !stood_alone)
}

/// Deletes a pushed tag or manifest, and returns whether there was one.
///
/// Deleting a tag leaves its manifest until `gc`. Deleting by digest removes the manifest with all its tags.
pub fn delete(index: &mut Index, name: &Reference) -> Result<bool, Refusal> {
    let full = name.name();
    let repo = name.repo();
    // Whether a record was pushed to this repository.
    let ours = |held: &Artifact| {
        held.pushed && held.name.strip_prefix(&repo).is_some_and(|rest| rest.starts_with([':', '@']))
    };
    let Some(digest) = name.digest else {
        let tagged =
            index.artifacts.iter_mut().find(|held| held.pushed && !held.superseded && held.name == full);
        let Some(tagged) = tagged else { return Ok(false) };
        tagged.superseded = true;
        tagged.meta.mark(&TAG_DELETED);
        return Ok(true);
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
