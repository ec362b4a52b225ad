//! Whether a store has an image's referrers, and whether a key has signed it.

use std::collections::BTreeSet;

use super::record;
use crate::crypto::cosign::{self, PublicKey};
use crate::model::digest::Digest;
use crate::model::manifest;
use crate::store::{Artifact, Store, View};
use crate::util::error::Result;

/// The manifests that a client looks for referrers of: the index, and its platform's.
pub fn subjects(origin: Digest, manifest: Digest) -> BTreeSet<Digest> {
    [origin, manifest].into()
}

/// The referrers of `subjects`, if they were asked for and the store still has all that were found.
pub fn held<'a>(
    view: &'a View,
    image: &Artifact,
    manifest: &Digest,
    subjects: &BTreeSet<Digest>,
) -> Option<Vec<&'a Artifact>> {
    let held = Vec::from_iter(subjects.iter().flat_map(|subject| view.about(subject)));
    let is_held = |digest: &str| held.iter().any(|referrer| referrer.root.digest.to_string() == digest);
    let whole = image.meta.has(&record::referrer_check(manifest))
        && image.meta.items(&record::referrers_found(manifest)).all(is_held)
        && held.iter().all(|referrer| view.store.holds(referrer.roots()));
    whole.then_some(held)
}

pub fn signed(store: &Store, key: &PublicKey, referrer: &Artifact) -> Result<bool> {
    let Some(subject) = referrer.subject else { return Ok(false) };
    for layer in store.manifest(&referrer.root.digest)?.layers {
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
