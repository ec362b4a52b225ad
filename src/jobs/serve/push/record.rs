//! How a pushed or deleted manifest changes the index's records. A push can never change what a
//! mirrored name answers with, nor move an immutable tag.
//!
//! All of this runs inside the commit, so of two pushes that race, the second sees the first.

use std::collections::HashSet;

use http::StatusCode;

use crate::jobs::serve::access::Caller;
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

/// Answers a push of the manifest `digest` to a name that stands for a mirrored repository. It is accepted
/// only if that name already answers with this very manifest, and then it marks the mirrored record.
fn push_to_mirrored(
    index: &mut Index,
    names: &Names,
    name: &Reference,
    digest: Digest,
) -> Result<(), Refusal> {
    let artifacts = &index.artifacts;
    let position = match &name.tag {
        Some(tag) => match names.tag(artifacts, &name.repository, None, tag) {
            Lookup::Found(at) if artifacts[at].tagged().digest == digest => Some(at),
            _ => None,
        },
        None => {
            let repos = names.candidates(&name.repository, None);
            let members = repos.iter().flat_map(|repo| repo.members.iter().copied());
            let holders =
                members.filter(|at| !artifacts[*at].pushed && has_manifest(&artifacts[*at], digest));
            holders.min_by_key(|at| artifacts[*at].superseded)
        }
    };
    // The message does not name the mirrored repository, which this user may have no right to read.
    let position = position.ok_or_else(|| {
        denied(format!(
            "{} is a mirrored name, and takes no other tag, manifest or signature; push to a name of your own, such as site/app",
            name.repository
        ))
    })?;
    index.artifacts[position].meta.mark(&ALSO_PUSHED);
    Ok(())
}

/// Whether `digest` is a record's own manifest, or that of one of its platforms.
fn has_manifest(record: &Artifact, digest: Digest) -> bool {
    let platforms = record.slots.iter().map(|slot| &slot.manifest);
    platforms.chain([&record.root, record.tagged()]).any(|manifest| manifest.digest == digest)
}

/// What a request is about to do to a name.
#[derive(Clone, Copy)]
pub enum Change {
    /// Make it answer with this manifest.
    Push(Digest),
    Delete,
}

/// Refuses a change that would move or remove a pushed tag that the caller's access file calls immutable.
pub fn keep_immutable_tags(
    index: &Index,
    name: &Reference,
    change: Change,
    caller: &Caller,
) -> Result<(), Refusal> {
    let prefix = format!("{}:", name.repo());
    for held in index.current().filter(|held| held.pushed) {
        let Some(tag) = held.name.strip_prefix(&prefix) else { continue };
        let is_named = name.tag.as_deref() == Some(tag);
        let way_out = match change {
            Change::Push(digest) if is_named && digest != held.root.digest => "push under another tag",
            Change::Delete if is_named || name.digest == Some(held.root.digest) => {
                "only `stowage remove` on the server can take it away"
            }
            _ => continue,
        };
        if caller.is_immutable(&name.repository, tag) {
            return Err(denied(format!("the tag {}:{tag} is immutable; {way_out}", name.repository)));
        }
    }
    Ok(())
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
    let names = Names::new(&index.artifacts);
    if names.is_mirrored(&name.repository, None) {
        return push_to_mirrored(index, &names, name, new.root.digest).map(|()| false);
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
