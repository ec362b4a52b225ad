//! Validates the index of a source that is being imported.
//!
//! That index is untrusted: every blob that it reaches must be available, and each record (an artifact's
//! entry in the index) must agree with its blobs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::header::Contents;
use crate::kinds;
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, MAX_CONFIG_SIZE, Manifest};
use crate::model::platform::{Arch, Platform};
use crate::store::reach;
use crate::store::staging::{COPY_AGAIN, Staging};
use crate::store::{Artifact, Blob, Graph, Index, Slot};
use crate::util::error::{Error, Result};
use crate::util::wording::{count, excerpt};

const MOST_SHOWN: usize = 20;
/// The hint for a delta that needs blobs which this store lacks.
pub const GET_THE_BASE: &str =
    "import the earlier bundles first, or export again with --since and this store's `list --inventory`";

/// A message for each bad blob, by the blob's digest.
pub type BadBlobs = BTreeMap<Digest, String>;

/// Builds an error headed `what` that lists `faults`, and the artifacts that use those blobs.
pub fn touched(
    what: &str,
    faults: &BadBlobs,
    index: &Index,
    read: impl Fn(&Descriptor) -> Result<Manifest>,
) -> Error {
    let lines = |items: Vec<&String>| {
        let shown: String =
            items.iter().take(MOST_SHOWN).map(|item| format!("\n  {}", excerpt(item, 600))).collect();
        match items.len().saturating_sub(MOST_SHOWN) {
            0 => shown,
            more => format!("{shown}\n  and {more} more"),
        }
    };
    let users = reach::users(index, &faults.keys().copied().collect(), read);
    let names: BTreeSet<&String> = users.values().flatten().collect();
    let mut message = format!("{what}:{}", lines(faults.values().collect()));
    if !names.is_empty() {
        message += &format!("\nthis touches {}:", count(names.len(), "artifact"));
        message += &lines(names.into_iter().collect());
    }
    Error::failed(message)
}

/// Returns every blob that the index reaches, or fails if one is missing or has the wrong size.
///
/// With `early`, the archive is still being read, so a blob that its header promises counts as present.
pub fn whole(staging: &Staging, contents: &Contents, early: bool) -> Result<Vec<Blob>> {
    let Contents { header, index, .. } = contents;
    let read = |blob: &Descriptor| staging.manifest(&blob.digest);
    let graph = Graph::walk(index.artifacts.iter().flat_map(Artifact::roots_with_sboms), read);
    let mut faults: BadBlobs =
        graph.unreadable.into_iter().map(|(digest, error)| (digest, error.message)).collect();
    for Descriptor { digest, size, .. } in graph.blobs.iter().map(|blob| &blob.descriptor) {
        let coming = early && header.as_ref().is_some_and(|header| header.brings(digest, *size));
        if !coming && !staging.can_get(digest, *size) {
            let fault = if staging.place_of(digest).is_some() { "has the wrong size" } else { "is missing" };
            faults.entry(*digest).or_insert_with(|| format!("blob {digest} {fault}"));
        }
    }
    if faults.is_empty() {
        return Ok(graph.blobs);
    }
    Err(match header.as_ref().and_then(|header| header.base) {
        Some(_) => touched("it is a delta, and this store lacks some of its base", &faults, index, read)
            .hint(GET_THE_BASE),
        None => touched("it is not whole", &faults, index, read).hint(COPY_AGAIN),
    })
}

/// What checking a record reads of its blobs.
pub trait RecordBlobs {
    fn manifest(&self, digest: &Digest) -> Result<Manifest>;

    /// The architecture that an image's config names, if any.
    fn arch_of_config(&self, digest: &Digest) -> Result<Option<Arch>>;
}

impl RecordBlobs for Staging {
    fn manifest(&self, digest: &Digest) -> Result<Manifest> {
        Staging::manifest(self, digest)
    }

    fn arch_of_config(&self, digest: &Digest) -> Result<Option<Arch>> {
        let platform = Platform::of_config(&self.read(digest, MAX_CONFIG_SIZE)?).ok();
        Ok(platform.and_then(|platform| platform.arch()))
    }
}

/// Checks that an artifact's record is well formed and agrees with its blobs, which must all be present.
pub fn record(blobs: &dyn RecordBlobs, artifact: &Artifact) -> Result<()> {
    record_names(artifact)?;
    content(blobs, artifact).map_err(|error| false_record(artifact, &error))
}

/// The part of [`record`] that needs no blob.
pub fn record_names(artifact: &Artifact) -> Result<()> {
    names(artifact).map_err(|error| false_record(artifact, &error))
}

fn false_record(artifact: &Artifact, error: &Error) -> Error {
    Error::failed(format!("the record of `{}` is false: {}", excerpt(&artifact.name, 200), error.message))
        .hint("stowage writes no such record, so do not trust its source; the store is unchanged")
}

/// Fails with the message `otherwise` unless `condition` holds.
fn need(condition: bool, otherwise: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::failed(otherwise)) }
}

/// Checks that the record's name and aliases have the form that its kind requires.
fn names(artifact: &Artifact) -> Result<()> {
    let names = || std::iter::once(&artifact.name).chain(&artifact.aliases);
    let mut texts = names().chain(&artifact.components).chain(&artifact.source);
    need(!texts.any(|text| text.contains(char::is_control)), "it has control characters")?;
    let fits = |name: &String| kinds::of(artifact.kind).is_valid_name(name);
    need(names().all(fits), &format!("a name of it does not have the form of its kind, {}", artifact.kind))
}

/// Checks the record's payload, platforms, tag and subject against its manifests.
fn content(blobs: &dyn RecordBlobs, artifact: &Artifact) -> Result<()> {
    let read = |blob: &Descriptor| blobs.manifest(&blob.digest);
    let same = |left: &Descriptor, right: &Descriptor| (left.digest, left.size) == (right.digest, right.size);
    let root = read(&artifact.root)?;
    need(
        same(&root.descriptor, &artifact.root) && artifact.root.is_manifest(),
        "its manifest is not as stated",
    )?;
    let below = Graph::walk([&artifact.root], read).whole()?;
    let manifests: HashMap<Digest, &Descriptor> = below
        .iter()
        .filter(|blob| blob.walked)
        .map(|blob| (blob.descriptor.digest, &blob.descriptor))
        .collect();
    // The record's keeper is a manifest whose layers are the blobs kept beside the image, such as upstream's
    // whole index.
    let kept = artifact
        .keeper
        .as_ref()
        .map(read)
        .transpose()?
        .map(|keeper| keeper.layers.clone())
        .unwrap_or_default();
    let kept: HashMap<Digest, &Descriptor> = kept.iter().map(|blob| (blob.digest, blob)).collect();
    let held = |digest: &Digest| manifests.contains_key(digest) || kept.contains_key(digest);

    match &artifact.payload {
        Some(payload) => {
            need(root.blobs().any(|blob| same(blob, payload)), "its payload is not in its manifest")?
        }
        None => need(!artifact.kind.has_payload(), "it has no payload")?,
    }
    for slot in &artifact.slots {
        let inside = manifests.get(&slot.manifest.digest).is_some_and(|found| same(found, &slot.manifest));
        need(inside && slot.manifest.is_manifest(), "one of its platforms is not in its index")?;
        // The platform that a client stated when it pushed is trusted, here as in `serve`. So is one that
        // `download` accepted because of the image's programs, although its config names another.
        need(
            artifact.pushed || artifact.overrules_config(&slot.manifest) || runs_as_stated(blobs, slot)?,
            "a platform's config is of another architecture",
        )?;
    }
    // `answer` is upstream's index, with which the tag answers although the root has fewer platforms. The
    // keeper must hold it and every manifest below it, unless the root does, and it must list each platform.
    if let Some(answer) = &artifact.answer {
        let above = Graph::walk([answer], read);
        let children: BTreeSet<Digest> =
            above.blobs.iter().filter(|blob| blob.walked).map(|blob| blob.descriptor.digest).collect();

        let sound = kept.get(&answer.digest).is_some_and(|blob| same(blob, answer))
            && answer.is_index()
            && children.iter().all(held)
            && artifact.slots.iter().all(|slot| children.contains(&slot.manifest.digest));
        need(sound, "its tag would answer with something that is not its index")?;
    }
    // A name such as `app@sha256:…` must be that of a manifest of the record, unless `allow_mismatch`
    // accepted other content.
    let pinned = artifact.reference().and_then(|name| name.digest).filter(|_| artifact.accepted.is_empty());
    need(pinned.is_none_or(|digest| held(&digest)), "its name has the digest of something else")?;
    for (subject, sbom) in &artifact.sboms {
        let is_held = artifact.held_digests().any(|held| held == *subject);
        need(is_held && same(&read(sbom)?.descriptor, sbom), "one of its SBOMs is not as stated")?;
    }
    // A referrer's record must name the subject that its manifest names.
    let subject =
        root.subject.clone().map(|subject| subject.digest).filter(|_| artifact.kind.follows_subject());
    need(subject.is_none() || subject == artifact.subject, "its manifest is about another subject")
}

/// Whether an image's config names the architecture that its slot states. True if either names none.
fn runs_as_stated(blobs: &dyn RecordBlobs, slot: &Slot) -> Result<bool> {
    let manifest = blobs.manifest(&slot.manifest.digest)?;
    let Some(stated) = slot.manifest.arch() else { return Ok(true) };
    let Some(config) = manifest.config.as_ref().filter(|_| manifest.is_image()) else { return Ok(true) };
    Ok(blobs.arch_of_config(&config.digest)?.is_none_or(|found| found == stated))
}
