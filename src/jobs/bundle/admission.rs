//! Decides by its signature whether a store takes a source.
//!
//! The keys that the store trusts and those of `--verify-key` both apply, so the flag can only narrow what the
//! store takes.

use crate::crypto::cosign::PublicKey;
use crate::store::history::Signer;
use crate::store::trust::{Trust, TrustedKey};
use crate::util::error::{Error, Result};
use crate::util::wording::some_of;

const SIGN_IT: &str = "make the bundle with `stowage export --sign KEY`";

/// A bundle's header, which names all else in the bundle by digest, and the signature of that header.
pub struct Signature {
    pub header: Vec<u8>,
    pub bytes: Vec<u8>,
}

impl Signature {
    fn is_by(&self, key: &TrustedKey) -> bool {
        PublicKey::from_pem(&key.pem).is_ok_and(|public| public.verify(&self.header, &self.bytes))
    }
}

/// The keys that decide on the sources of one import.
pub struct Admission<'a> {
    /// Set if the store takes only signed bundles.
    pub trust: Option<Trust>,
    /// The keys of `--verify-key`.
    pub given: &'a [TrustedKey],
}

impl Admission<'_> {
    pub fn demands_signature(&self) -> bool {
        self.trust.is_some() || !self.given.is_empty()
    }

    /// Fails unless the store takes a source with this signature. Returns the signer, if one was demanded.
    pub fn admit(&self, signature: Option<&Signature>) -> Result<Option<Signer>> {
        let trusted = self.trust.as_ref().map(|trust| trusted_signer(trust, signature)).transpose()?;
        let given = (!self.given.is_empty()).then(|| given_signer(self.given, signature)).transpose()?;
        Ok(trusted.or(given).map(|key| Signer { key: key.name.clone(), fingerprint: key.fingerprint }))
    }
}

fn trusted_signer<'k>(trust: &'k Trust, signature: Option<&Signature>) -> Result<&'k TrustedKey> {
    if trust.keys.is_empty() {
        return Err(Error::failed("the store takes only signed bundles, and trusts no key")
            .hint("its keys were removed, or lost to damage; run `stowage trust add KEY`"));
    }
    let names = some_of(&Vec::from_iter(trust.keys.iter().map(|key| &key.name)), 5);
    let Some(signature) = signature else {
        let message = format!("it is not signed, and the store trusts only bundles signed by {names}");
        return Err(Error::failed(message).hint(SIGN_IT));
    };
    trust.keys.iter().find(|key| signature.is_by(key)).ok_or_else(|| {
        Error::failed(format!("its signature is not by a key that the store trusts: {names}"))
            .hint("it was signed with another key, or changed since; see `stowage trust list`")
    })
}

fn given_signer<'k>(keys: &'k [TrustedKey], signature: Option<&Signature>) -> Result<&'k TrustedKey> {
    let Some(signature) = signature else {
        return Err(Error::failed("it is not signed, and --verify-key asks for a signature").hint(SIGN_IT));
    };
    keys.iter().find(|key| signature.is_by(key)).ok_or_else(|| {
        Error::failed("its signature is not by the key that --verify-key names")
            .hint("it was signed with another key, or changed since; the store is unchanged")
    })
}
