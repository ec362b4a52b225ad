//! Checks Sigstore's keyless signatures of images, with no network.
//!
//! A keyless signer signs in at an *issuer*, such as GitHub Actions, and gets a certificate for its
//! *identity* that lasts ten minutes. A *transparency log* witnesses that the signature was made within
//! those minutes. The *trusted root* names the certificate authorities and logs that are believed.
//!
//! cosign stores a signature in one of two forms: a Sigstore *bundle* that refers to the image, or a
//! *payload* under a `.sig` tag, with the certificate and the log's entry in annotations.

mod annotations;
mod identity;
mod provider;
mod rejection;
mod root;

use std::collections::BTreeMap;

use sigstore_types::{Bundle, SignatureContent};

pub use self::identity::{Identity, Pattern, Signer};
pub use self::rejection::Rejection;
pub use self::root::TrustedRoot;
use super::cosign;
use crate::model::digest::Digest;

/// Checks that `bundle` is a signature of the image `subject` by `identity`.
pub fn verify_bundle(
    root: &TrustedRoot,
    identity: &Identity,
    bundle: &[u8],
    subject: &Digest,
) -> Result<Signer, Rejection> {
    let (bundle, statement) = read_bundle(bundle)?;
    if !cosign::is_signing_statement(&statement) {
        return Err(Rejection::NotASignature);
    }
    verify_logged(root, identity, bundle, subject)
}

/// Like [`verify_bundle`], but an attestation about the image counts too.
pub fn verify_any_statement(
    root: &TrustedRoot,
    identity: &Identity,
    bundle: &[u8],
    subject: &Digest,
) -> Result<Signer, Rejection> {
    let (bundle, _) = read_bundle(bundle)?;
    verify_logged(root, identity, bundle, subject)
}

/// A keyless bundle, and what it states.
fn read_bundle(bytes: &[u8]) -> Result<(Bundle, serde_json::Value), Rejection> {
    let bundle: Bundle = serde_json::from_slice(bytes).map_err(Rejection::unreadable)?;
    if bundle.signing_certificate().is_none() {
        return Err(Rejection::NotKeyless);
    }
    let SignatureContent::DsseEnvelope(envelope) = &bundle.content else {
        return Err(Rejection::NotASignature);
    };
    let statement = serde_json::from_slice(envelope.payload.as_bytes()).map_err(Rejection::unreadable)?;
    Ok((bundle, statement))
}

fn verify_logged(
    root: &TrustedRoot,
    identity: &Identity,
    bundle: Bundle,
    subject: &Digest,
) -> Result<Signer, Rejection> {
    if !bundle.has_inclusion_proof() {
        return Err(Rejection::NotLogged);
    }
    identity.admit(root.signer_of(bundle, subject)?)
}

/// Checks that a `.sig` layer, given as its bytes and its annotations, is a signature of the image `subject`
/// by `identity`.
pub fn verify_payload(
    root: &TrustedRoot,
    identity: &Identity,
    payload: &[u8],
    annotations: &BTreeMap<String, String>,
    subject: &Digest,
) -> Result<Signer, Rejection> {
    let payload_digest = Digest::of(payload);
    let bundle = annotations::to_bundle(annotations, &payload_digest)?;
    if !cosign::payload_names(payload, subject) {
        return Err(Rejection::OtherSubject);
    }
    identity.admit(root.signer_of(bundle, &payload_digest)?)
}
