//! Says whether a store has all of an image's referrers, and whether a key has signed the image.
//!
//! *Referrers* are the signatures, attestations and SBOMs that are attached to an image. Each names the OCI
//! manifest that it is about, which is its *subject*. `download` uses this file to verify signatures and to
//! skip what it has fetched before, and `preflight --store` to check entries that have `referrers:` or
//! `verify:`.

use std::collections::{BTreeSet, HashSet};

use super::record;
use crate::crypto::cosign::{self, PublicKey};
use crate::model::digest::Digest;
use crate::model::manifest;
use crate::model::reference::Reference;
use crate::store::{Artifact, Store, View};
use crate::util::error::Result;

/// The OCI manifests whose referrers a client looks for: `origin`, which the tag stood for upstream, and the
/// `manifest` of the client's platform.
pub fn subjects(origin: Digest, manifest: Digest) -> BTreeSet<Digest> {
    [origin, manifest].into()
}

/// The stored referrers of `subjects`, if they are complete. That takes three things: a download has asked
/// for the referrers of `manifest`, the store still has all that it found, and they are also served in the
/// repositories of `aliases`, the image's other names.
pub fn held<'a>(
    view: &'a View,
    image: &Artifact,
    manifest: &Digest,
    subjects: &BTreeSet<Digest>,
    mut aliases: impl Iterator<Item = &'a Reference>,
) -> Option<Vec<&'a Artifact>> {
    let held = Vec::from_iter(subjects.iter().flat_map(|subject| view.about(subject)));
    let is_held = |digest: &str| held.iter().any(|referrer| referrer.root.digest.to_string() == digest);
    let about = |name: &Reference| -> HashSet<Digest> {
        let members = view.names().repos().get(&name.exact_path()).into_iter().flat_map(|repo| &repo.members);
        let referrers = members.map(|position| &view.artifacts[*position]).filter(|held| {
            !held.superseded && held.subject.is_some_and(|subject| subjects.contains(&subject))
        });
        referrers.map(|held| held.root.digest).collect()
    };
    let whole = aliases.all(|other| image.reference().is_none_or(|own| about(&own).is_subset(&about(other))))
        && image.meta.has(&record::referrer_check(manifest))
        && image.meta.items(&record::referrers_found(manifest)).all(is_held)
        && held.iter().all(|referrer| view.store.holds(referrer.roots()));
    whole.then_some(held)
}

/// Whether a referrer has a valid cosign signature of its subject by `key`.
pub fn signed(store: &Store, key: &PublicKey, referrer: &Artifact) -> Result<bool> {
    let Some(subject) = referrer.subject else { return Ok(false) };
    for layer in store.manifest(&referrer.root.digest)?.layers.clone() {
        let read = || store.read_blob(&layer.digest, manifest::MAX_SIZE);
        let valid = match layer.annotations.get(cosign::SIGNATURE) {
            _ if layer.media_type.starts_with(cosign::BUNDLE_TYPE) => key.signed_bundle(&read()?, &subject),
            Some(signature) => key.signed_payload(&read()?, signature, &subject),
            None => false,
        };
        if valid {
            return Ok(true);
        }
    }
    Ok(false)
}
