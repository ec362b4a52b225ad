//! Finds the signatures of a manifest, in a store or in a registry.

use std::collections::BTreeSet;

use bytes::Bytes;

use crate::crypto::cosign;
use crate::crypto::sigstore::{self, Identity, Rejection, Signer, TrustedRoot};
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, Manifest};
use crate::net::failure::Fault;
use crate::net::registry::Repository;
use crate::store::{Artifact, Store, View};

/// A signature has about 10 KiB. A layer beyond this size is an attestation, and is not read.
const MAX_SIZE: u64 = 256 << 10;
/// How many signatures of one artifact are looked at.
const MAX_SIGNATURES: usize = 1000;

/// One layer of a referrer that claims to sign `subject`.
pub struct Signature {
    pub subject: Digest,
    pub layer: Descriptor,
    pub bytes: Bytes,
}

impl Signature {
    /// Whether it is a Sigstore bundle, and not the payload of a `.sig` tag.
    pub fn is_bundle(&self) -> bool {
        self.layer.media_type.starts_with(cosign::BUNDLE_TYPE)
    }

    /// Checks that it is a keyless signature of its subject by `identity`.
    pub fn signer(&self, root: &TrustedRoot, identity: &Identity) -> Result<Signer, Rejection> {
        if self.is_bundle() {
            return sigstore::verify_bundle(root, identity, &self.bytes, &self.subject);
        }
        sigstore::verify_payload(root, identity, &self.bytes, &self.layer.annotations, &self.subject)
    }
}

/// The layers of a referrer that have the form of a signature.
fn signature_layers(referrer: &Manifest) -> impl Iterator<Item = &Descriptor> {
    referrer.layers.iter().filter(|layer| {
        let is_payload = layer.annotations.get(cosign::SIGNATURE).is_some_and(|signed| !signed.is_empty());
        layer.size <= MAX_SIZE && (is_payload || layer.media_type.starts_with(cosign::BUNDLE_TYPE))
    })
}

/// The signatures in some referrers. One that cannot be read is left out, so it meets no demand.
pub fn in_referrers<'a>(store: &Store, referrers: impl IntoIterator<Item = &'a Artifact>) -> Vec<Signature> {
    let mut signatures = Vec::new();
    for referrer in referrers {
        let Some((subject, manifest)) = referrer.subject.zip(store.manifest(&referrer.root.digest).ok())
        else {
            continue;
        };
        for layer in signature_layers(&manifest).take(MAX_SIGNATURES - signatures.len()) {
            if let Ok(bytes) = store.read_blob(&layer.digest, MAX_SIZE) {
                signatures.push(Signature { subject, layer: layer.clone(), bytes });
            }
        }
    }
    signatures
}

/// The signatures of `subjects` that a store serves.
pub fn in_store(view: &View, subjects: &BTreeSet<Digest>) -> Vec<Signature> {
    in_referrers(&view.store, subjects.iter().flat_map(|subject| view.about(subject)))
}

/// The signatures of `subjects` that a repository serves, as referrers and under `.sig` tags.
pub async fn in_registry(
    repository: &Repository,
    subjects: &BTreeSet<Digest>,
) -> Result<Vec<Signature>, Fault> {
    let mut signatures = Vec::new();
    for &subject in subjects {
        let mut selectors = vec![format!("sha256-{}.sig", subject.hex())];
        let referrers = repository.referrers(&subject).await?;
        selectors.extend(referrers.iter().take(MAX_SIGNATURES).map(|referrer| referrer.digest.to_string()));
        for selector in selectors {
            let manifest = match repository.manifest(&selector).await {
                Err(fault) if fault.is_absent() => continue,
                manifest => manifest?,
            };
            for layer in signature_layers(&manifest).take(MAX_SIGNATURES - signatures.len()) {
                let bytes = repository.small_blob(layer).await?;
                signatures.push(Signature { subject, layer: layer.clone(), bytes });
            }
        }
    }
    Ok(signatures)
}
