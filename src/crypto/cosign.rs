//! cosign's public keys, and its two forms of signature: a `.sig` payload and a Sigstore bundle.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};

use crate::model::digest::Digest;
use crate::util::error::{Error, Result};

/// The annotation on a `.sig` layer that holds the signature of that layer's bytes.
pub const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
pub const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
/// What `cosign sign` states in a bundle. Any other predicate is an attestation, not a signature.
const SIGNS: &str = "https://sigstore.dev/cosign/sign/v1";

/// Whether a `.sig` payload is about `image`.
pub fn payload_names(payload: &[u8], image: &Digest) -> bool {
    let json: Value = serde_json::from_slice(payload).unwrap_or_default();
    json["critical"]["image"]["docker-manifest-digest"] == image.to_string()
}

/// Whether the statement in a bundle is a signature, as opposed to an attestation.
pub fn is_signing_statement(statement: &Value) -> bool {
    statement["predicateType"] == SIGNS
}

/// A public key that checks cosign signatures, as in `cosign.pub`.
pub struct PublicKey {
    algorithms: &'static [&'static dyn VerificationAlgorithm],
    bytes: Vec<u8>,
    /// The SHA-256 of its DER form.
    pub fingerprint: Digest,
}

static P256: [&dyn VerificationAlgorithm; 1] = [&signature::ECDSA_P256_SHA256_ASN1];
static P384: [&dyn VerificationAlgorithm; 2] =
    [&signature::ECDSA_P384_SHA256_ASN1, &signature::ECDSA_P384_SHA384_ASN1];
static ED25519: [&dyn VerificationAlgorithm; 1] = [&signature::ED25519];
static RSA: [&dyn VerificationAlgorithm; 1] = [&signature::RSA_PKCS1_2048_8192_SHA256];

impl PublicKey {
    /// Reads `-----BEGIN PUBLIC KEY-----`: ECDSA P-256 or P-384, Ed25519, or RSA.
    pub fn from_pem(pem: &str) -> Result<Self> {
        let unusable = |why: &str| {
            Error::invalid(format!("not a usable public key: {why}"))
                .hint("it is PEM that starts with -----BEGIN PUBLIC KEY-----, as cosign.pub does")
        };
        let der = SubjectPublicKeyInfoDer::from_pem_slice(pem.as_bytes())
            .map_err(|_| unusable("there is none in it"))?;
        let (_, key) = SubjectPublicKeyInfo::from_der(&der).map_err(|_| unusable("it is damaged"))?;
        let curve = key
            .algorithm
            .parameters()
            .and_then(|curve| curve.as_oid().ok())
            .map(|curve| curve.to_id_string());
        // The object identifiers of the key's algorithm and, for ECDSA, of its curve.
        let algorithms: &[_] = match (key.algorithm.algorithm.to_id_string().as_str(), curve.as_deref()) {
            ("1.2.840.10045.2.1", Some("1.2.840.10045.3.1.7")) => &P256,
            ("1.2.840.10045.2.1", Some("1.3.132.0.34")) => &P384,
            ("1.3.101.112", _) => &ED25519,
            ("1.2.840.113549.1.1.1", _) => &RSA,
            _ => return Err(unusable("it is none of ECDSA P-256, ECDSA P-384, Ed25519 and RSA")),
        };
        Ok(Self { algorithms, bytes: key.subject_public_key.data.to_vec(), fingerprint: Digest::of(&der) })
    }

    pub fn verify(&self, message: &[u8], signature: &[u8]) -> bool {
        self.algorithms.iter().any(|algorithm| {
            UnparsedPublicKey::new(*algorithm, &self.bytes).verify(message, signature).is_ok()
        })
    }

    /// Whether this key made `signature` (in base64) over a `.sig` payload that names `image`.
    pub fn signed_payload(&self, payload: &[u8], signature: &str, image: &Digest) -> bool {
        payload_names(payload, image)
            && STANDARD.decode(signature).is_ok_and(|signature| self.verify(payload, &signature))
    }

    /// Whether this key signed `image` in a Sigstore bundle, which holds a DSSE envelope.
    pub fn signed_bundle(&self, bundle: &[u8], image: &Digest) -> bool {
        let decode = |text: &Value| STANDARD.decode(text.as_str()?).ok();
        let bundle: Value = serde_json::from_slice(bundle).unwrap_or_default();
        let envelope = &bundle["dsseEnvelope"];
        let (Some(payload), Some(kind)) = (decode(&envelope["payload"]), envelope["payloadType"].as_str())
        else {
            return false;
        };
        let statement: Value = serde_json::from_slice(&payload).unwrap_or_default();
        // DSSE signs this encoding of the payload's type and the payload, and not the payload alone.
        let message =
            [format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()).as_bytes(), &payload].concat();
        let each = |list: &Value| list.as_array().cloned().unwrap_or_default().into_iter();
        is_signing_statement(&statement)
            && each(&statement["subject"]).any(|subject| subject["digest"]["sha256"] == image.hex())
            && each(&envelope["signatures"])
                .filter_map(|one| decode(&one["sig"]))
                .any(|signature| self.verify(&message, &signature))
    }
}
