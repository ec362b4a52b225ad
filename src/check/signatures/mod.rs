//! Verifies publishers' signatures for `download`, `preflight` and `verify`.
//!
//! A *signature* is one layer of a referrer, in either of cosign's forms, and its *subject* is the manifest
//! that it signs. A *demand* is a list's statement of who must have signed. A [`Verifier`] is a demand whose
//! key or trusted root has been read, and it needs no network.

pub mod found;
pub mod noted;

use std::collections::BTreeSet;
use std::fmt;

use self::found::Signature;
use crate::crypto::cosign::{self, PublicKey};
use crate::crypto::sigstore::{Identity, Pattern, TrustedRoot};
use crate::plan::want::Location;
use crate::store::signed::{DemandedText, Verified};
use crate::util::error::{Error, Origin, Result};
use crate::util::wording::{excerpt, some_of};

const PEM_START: &str = "-----BEGIN PUBLIC KEY-----";
const PEM_END: &str = "-----END PUBLIC KEY-----";

/// Tells whether a signature is by one publisher.
pub enum Verifier {
    Key { name: String, pem: String, key: PublicKey },
    Keyless { identity: Identity, root: TrustedRoot },
}

/// A verifier, with the line that demands its publisher's signature.
pub struct LoadedDemand {
    pub verifier: Verifier,
    pub origin: Origin,
}

/// What a record's note calls a key. It has no folder, since that differs between machines.
pub fn key_name(location: &Location) -> String {
    match location {
        Location::Url(url) => url.name(),
        Location::Path(path) => path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
    }
}

impl Verifier {
    /// The verifier for the public key in `text`.
    pub fn of_key(name: String, text: &str) -> Result<Self> {
        let key = PublicKey::from_pem(text)?;
        // Only the key goes into the record, since its file may hold a private key too.
        let body = text.split_once(PEM_START).and_then(|(_, rest)| rest.split_once(PEM_END));
        let lines = Vec::from_iter(body.unwrap_or_default().0.split_whitespace());
        Ok(Self::Key { name, pem: format!("{PEM_START}\n{}\n{PEM_END}\n", lines.join("\n")), key })
    }

    /// Checks one signature. The error says why it does not count.
    fn verify(&self, signature: &Signature) -> Result<Verified, String> {
        match self {
            Self::Key { name, pem, key } => {
                let Signature { subject, layer, bytes } = signature;
                let is_valid = match layer.annotations.get(cosign::SIGNATURE) {
                    Some(signed) if !signature.is_bundle() => key.signed_payload(bytes, signed, subject),
                    _ => key.signed_bundle(bytes, subject),
                };
                if !is_valid {
                    return Err("it is not that key's signature of this digest".into());
                }
                Ok(Verified::Key { key: name.clone(), fingerprint: key.fingerprint, pem: pem.clone() })
            }
            Self::Keyless { identity, root } => Ok(Verified::Keyless {
                signer: signature.signer(root, identity).map_err(|rejection| rejection.to_string())?,
                demanded_issuer: demanded_text(&identity.issuer),
                demanded_identity: demanded_text(&identity.identity),
                trusted_root: root.digest(),
            }),
        }
    }

    /// Those of `signatures` that are the publisher's. Fails if there is none, and says why.
    fn accept(&self, signatures: &[Signature]) -> Result<BTreeSet<Verified>> {
        if signatures.is_empty() {
            return Err(Error::failed(format!("it has no signature, and needs one by {self}")));
        }
        let mut accepted = BTreeSet::new();
        let mut reasons = BTreeSet::new();
        for signature in signatures {
            match self.verify(signature) {
                Ok(verified) => drop(accepted.insert(verified)),
                Err(reason) => drop(reasons.insert(excerpt(&reason, 400))),
            }
        }
        if accepted.is_empty() {
            let reasons = some_of(&Vec::from_iter(reasons), 3);
            return Err(Error::failed(format!("it is not signed by {self}; of what it has, {reasons}")));
        }
        Ok(accepted)
    }
}

/// Names the publisher.
impl fmt::Display for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key { name, .. } => write!(f, "the key {name}"),
            Self::Keyless { identity, .. } => identity.fmt(f),
        }
    }
}

fn demanded_text(pattern: &Pattern) -> DemandedText {
    let text = pattern.as_str().to_owned();
    if pattern.is_regexp() { DemandedText::Regexp(text) } else { DemandedText::Exact(text) }
}

/// Finds a signature for each demand. Fails at the first demand that none meets.
pub fn meet_all(demands: &[LoadedDemand], signatures: &[Signature]) -> Result<Vec<Verified>> {
    let mut all = BTreeSet::new();
    for LoadedDemand { verifier, origin } in demands {
        let accepted = verifier.accept(signatures).map_err(|error| {
            error.hint(format!("check the `verify:` at {origin}, and that this content is the publisher's"))
        })?;
        all.extend(accepted.into_iter().next());
    }
    Ok(Vec::from_iter(all))
}
