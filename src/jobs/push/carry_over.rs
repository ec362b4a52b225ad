//! Works out what a tag has to keep of its present content, so that a push takes no platform away from it.

use std::collections::{BTreeSet, HashSet};

use super::live::LiveReader;
use super::platforms;
use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::net::failure::Fault;
use crate::util::error::Error;
use crate::util::wording::join;

/// The manifests of a tag that clients can pull today, and that the push does not replace.
#[derive(Default)]
pub struct CarryOver {
    /// The manifests that upstream's index lists too: an earlier push brought them from the same build.
    pub same_build: Vec<Descriptor>,
    /// The manifests of other builds, with their attestations.
    pub older: Vec<Descriptor>,
    /// The platforms that clients could no longer pull if the tag got upstream's digest.
    pub at_risk: BTreeSet<String>,
}

/// What a push has for one tag.
pub struct NewBuild<'a> {
    /// The digest of the manifest or index that the store has for the tag.
    pub root: Digest,
    /// The manifests that the push sends.
    pub brought: &'a [Descriptor],
    /// The manifests that upstream's index lists, if the push brings only some of them.
    pub upstream: &'a [Descriptor],
}

impl CarryOver {
    /// Compares the registry's tag with the new build. Fails if any part of the answer is in doubt.
    pub async fn find(reader: &LiveReader<'_>, tag: &str, build: &NewBuild<'_>) -> Result<Self, Fault> {
        let Some(root) = reader.tag_digest(tag).await?.filter(|live| *live != build.root) else {
            return Ok(Self::default());
        };
        let mut carry_over = Self::default();
        for manifest in staying(reader, reader.manifests(root).await?, build).await? {
            if lists(build.upstream, &manifest) {
                carry_over.same_build.push(manifest);
            } else {
                carry_over.older.push(manifest);
            }
        }
        for platform in platforms::names(&carry_over.older) {
            if !upstream_can_serve(reader, build, &platform).await? {
                carry_over.at_risk.insert(platform);
            }
        }
        Ok(carry_over)
    }

    /// The error for an image that has to keep `digest`, and so cannot carry the platforms at risk over.
    pub fn refusal(&self, digest: Digest, build: &NewBuild) -> Error {
        let error = Error::failed(format!(
            "it must keep the digest {digest}, which would take {} away from the tag in the registry",
            join(&self.at_risk)
        ));
        let offered = platforms::names(build.upstream);
        let dropped: Vec<&String> = self.at_risk.difference(&offered).collect();
        if dropped.is_empty() {
            return error.hint("download it with `--arch all`, and push again without `--arch`");
        }
        error.hint(format!(
            "this build has no {}: push it under another prefix, or delete the tag in the registry if no node needs that",
            join(dropped)
        ))
    }
}

/// Those of the tag's `live` manifests that the push does not replace, and that clients can pull.
async fn staying(
    reader: &LiveReader<'_>,
    live: Vec<Descriptor>,
    build: &NewBuild<'_>,
) -> Result<Vec<Descriptor>, Fault> {
    let brought_platforms = platforms::names(build.brought);
    let mut staying = Vec::new();
    let mut attestations = Vec::new();
    for manifest in live.into_iter().filter(|manifest| !lists(build.brought, manifest)) {
        let platform = platforms::name(&manifest);
        if platform.is_none() && manifest.attests().is_some() {
            attestations.push(manifest);
            continue;
        }
        // A manifest stays if the push brings nothing for its platform, or if it is of the very build that is
        // being pushed.
        let is_other_platform = platform.is_some_and(|platform| !brought_platforms.contains(&platform));
        if (is_other_platform || lists(build.upstream, &manifest)) && reader.can_pull(&manifest).await? {
            staying.push(manifest);
        }
    }
    let carried: HashSet<Digest> = staying.iter().map(|manifest| manifest.digest).collect();
    let brought: HashSet<Digest> = build.brought.iter().map(|manifest| manifest.digest).collect();
    for attestation in attestations {
        // An attestation stays with the manifest that it is about: one that is carried over, or one that the
        // push brings, if upstream's index lists the attestation too.
        let stays = attestation.attests().is_some_and(|subject| {
            carried.contains(&subject) || (brought.contains(&subject) && lists(build.upstream, &attestation))
        });
        if stays && reader.can_pull(&attestation).await? {
            staying.push(attestation);
        }
    }
    Ok(staying)
}

/// Whether upstream's index has a build for the platform, and the registry has all of that build.
async fn upstream_can_serve(
    reader: &LiveReader<'_>,
    build: &NewBuild<'_>,
    platform: &str,
) -> Result<bool, Fault> {
    let mut is_listed = false;
    for manifest in build.upstream {
        if platforms::name(manifest).as_deref() == Some(platform) {
            if !reader.can_pull(manifest).await? {
                return Ok(false);
            }
            is_listed = true;
        }
    }
    Ok(is_listed)
}

/// Whether `manifests` has this manifest, for the same platform or for any.
fn lists(manifests: &[Descriptor], manifest: &Descriptor) -> bool {
    manifests.iter().any(|listed| {
        listed.digest == manifest.digest
            && (listed.platform.is_none() || platforms::name(listed) == platforms::name(manifest))
    })
}

/// The error for a tag that could not be read, and that is therefore not replaced.
pub fn unreadable(tag: &str, fault: Fault) -> Error {
    let error = Error::from(fault).context(format!(
        "cannot tell which platforms the tag {tag} has in the registry, so it is left as it is"
    ));
    let way_out = "push again once the tag can be pulled, or delete the tag in the registry if it is damaged";
    match error.hint.clone() {
        Some(hint) => error.hint(format!("{hint}. Else: {way_out}")),
        None => error.hint(way_out),
    }
}
