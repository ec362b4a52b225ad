//! Turns the annotations of a `.sig` layer into the Sigstore bundle that says the same.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use sigstore_types::{Bundle, DerCertificate, MediaType};

use super::Rejection;
use crate::crypto::cosign::SIGNATURE;
use crate::model::digest::Digest;

/// The annotation that holds the signer's certificate, in PEM.
const CERTIFICATE: &str = "dev.sigstore.cosign/certificate";
/// The annotation that holds a [`Promise`], in JSON.
const PROMISE: &str = "dev.sigstore.cosign/bundle";

/// A transparency log's signed promise to publish an entry. A `.sig` layer has no other proof.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Promise {
    signed_entry_timestamp: String,
    payload: LogEntry,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogEntry {
    /// JSON, in base64.
    body: String,
    integrated_time: u64,
    log_index: u64,
    /// In hex.
    #[serde(rename = "logID")]
    log_id: String,
}

/// The bundle for a layer whose bytes have the digest `payload`. Like cosign, this leaves out the layer's
/// chain of certificates, which the trusted root has, and its RFC 3161 timestamp, since the promise has a time.
pub fn to_bundle(annotations: &BTreeMap<String, String>, payload: &Digest) -> Result<Bundle, Rejection> {
    let annotation = |name: &str| annotations.get(name).filter(|text| !text.is_empty());
    let signature = annotation(SIGNATURE).ok_or(Rejection::NotASignature)?;
    let certificate = annotation(CERTIFICATE).ok_or(Rejection::NotKeyless)?;
    let certificate = DerCertificate::from_pem(certificate).map_err(Rejection::unreadable)?;
    let promise = annotation(PROMISE).ok_or(Rejection::NotLogged)?;
    let promise = serde_json::from_str(promise).map_err(Rejection::unreadable)?;
    // Only the first version of the format takes a promise in place of a proof.
    let bundle = json!({
        "mediaType": MediaType::Bundle0_1,
        "verificationMaterial": {
            "x509CertificateChain": {"certificates": [{"rawBytes": certificate}]},
            "tlogEntries": [log_entry(&promise)?],
        },
        "messageSignature": {
            "messageDigest": {"algorithm": "SHA2_256", "digest": hex_to_base64(&payload.hex())?},
            "signature": signature,
        },
    });
    Bundle::from_json(&bundle.to_string()).map_err(Rejection::unreadable)
}

fn log_entry(promise: &Promise) -> Result<Value, Rejection> {
    let entry = &promise.payload;
    let body = STANDARD.decode(&entry.body).map_err(Rejection::unreadable)?;
    let body: Value = serde_json::from_slice(&body).map_err(Rejection::unreadable)?;
    Ok(json!({
        "logIndex": entry.log_index.to_string(),
        "logId": {"keyId": hex_to_base64(&entry.log_id)?},
        "kindVersion": {"kind": body["kind"], "version": body["apiVersion"]},
        "integratedTime": entry.integrated_time.to_string(),
        "inclusionPromise": {"signedEntryTimestamp": promise.signed_entry_timestamp},
        "canonicalizedBody": entry.body,
    }))
}

fn hex_to_base64(text: &str) -> Result<String, Rejection> {
    Ok(STANDARD.encode(hex::decode(text).map_err(Rejection::unreadable)?))
}
