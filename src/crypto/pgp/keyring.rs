//! Verifies signatures. The `pgp` crate does the mathematics; whether a key may sign is decided here.

use std::collections::HashMap;
use std::io::{self, Read};
use std::time::{Duration, SystemTime};

use pgp::composed::{
    CleartextSignedMessage, Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey,
};
use pgp::crypto::hash::HashAlgorithm;
use pgp::crypto::public_key::PublicKeyAlgorithm;
use pgp::packet::{Signature, SignatureType, SubpacketData};
use pgp::types::{ExpirationDuration, KeyDetails, Tag, Timestamp};

use crate::util::error::{Error, Result};
use crate::util::wording::{excerpt, some_of};

/// The most signatures on one file that are looked at.
pub const MAX_SIGNATURES: usize = 32;
const NEW_KEY_HINT: &str = "get the repository's current key from its owner, and list it under `keys:`";

/// The public keys that are trusted to sign a repository.
#[derive(Clone, Debug, Default)]
pub struct Keyring(Vec<SignedPublicKey>);

/// Signatures that have not been checked yet.
pub struct Signatures(Vec<Signature>);

impl Signatures {
    /// Reads detached signatures, armored or not.
    pub fn detached(bytes: &[u8]) -> Result<Self> {
        let all: Vec<DetachedSignature> = parse(bytes, "an OpenPGP signature")?;
        Ok(Self(all.into_iter().map(|detached| detached.signature).collect()))
    }

    /// Reads several detached signatures, each in bytes of its own. One that is damaged or of an unknown
    /// algorithm, such as a post-quantum one, is passed over as long as another is left.
    pub fn several(all: &[Vec<u8>]) -> Result<Self> {
        let readable = all.iter().take(MAX_SIGNATURES).filter_map(|bytes| Self::detached(bytes).ok());
        let signatures =
            Vec::from_iter(readable.flat_map(|signatures| signatures.0).filter(has_known_algorithm));
        if signatures.is_empty() {
            return Err(Error::failed(
                "its signature is damaged, or uses an algorithm that stowage does not know",
            )
            .hint("ask the repository's owner for an RSA, ECDSA or EdDSA signature"));
        }
        Ok(Self(signatures))
    }
}

fn has_known_algorithm(signature: &Signature) -> bool {
    signature.config().is_some_and(|config| !matches!(config.pub_alg, PublicKeyAlgorithm::Unknown(_)))
}

/// The text of a clear-signed file, with its lines ending as they are signed, and its signatures.
pub fn clear_text(bytes: &[u8]) -> Result<(String, Signatures)> {
    let (message, _) = CleartextSignedMessage::from_armor(bytes).map_err(|cause| {
        Error::failed(format!("it is not a clear-signed file: {}", excerpt(&cause.to_string(), 100)))
    })?;
    Ok((message.signed_text(), Signatures(message.signatures().to_vec())))
}

/// Reads binary packets, or any number of armored blocks with any text between them.
fn parse<T: Deserializable>(bytes: &[u8], what: &str) -> Result<Vec<T>> {
    let mut found = Vec::new();
    // A binary packet starts with a byte whose top bit is set. So does text with a BOM.
    if bytes.first().is_some_and(|first| first & 0x80 != 0) && !bytes.starts_with("\u{feff}".as_bytes()) {
        found.extend(T::from_bytes_many(bytes).into_iter().flatten().take(10_000).flatten());
    }
    if found.is_empty() {
        let text = crate::util::text::decode(bytes, what).unwrap_or_default();
        for block in text.split("-----BEGIN PGP ").skip(1) {
            let block = format!("-----BEGIN PGP {block}\n");
            let items = T::from_armor_many(block.as_bytes()).into_iter().flat_map(|(items, _)| items);
            found.extend(items.take(10_000).flatten());
        }
    }
    if found.is_empty() { Err(Error::failed(format!("it is not {what}"))) } else { Ok(found) }
}

impl Keyring {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        parse(bytes, "an OpenPGP public key")
            .map(Self)
            .map_err(|error| error.hint("export one with `gpg --export --armor`"))
    }

    /// Takes in other keys. Copies of one key merge, so that an old copy cannot hide a revocation.
    pub fn extend(&mut self, other: Self) {
        let mut places: HashMap<String, usize> = self.0.iter().map(fingerprint_of).zip(0..).collect();
        for new in other.0 {
            let at = *places.entry(fingerprint_of(&new)).or_insert(self.0.len());
            let Some(key) = self.0.get_mut(at) else {
                self.0.push(new);
                continue;
            };
            key.details.revocation_signatures.extend(new.details.revocation_signatures);
            key.details.direct_signatures.extend(new.details.direct_signatures);
            key.details.users.extend(new.details.users);
            for subkey in new.public_subkeys {
                match key.public_subkeys.iter_mut().find(|known| known.key == subkey.key) {
                    Some(known) => known.signatures.extend(subkey.signatures),
                    None => key.public_subkeys.push(subkey),
                }
            }
        }
    }

    /// Each key's fingerprint and armored text.
    pub fn armored(&self) -> Result<Vec<(String, String)>> {
        let armor = |key: &SignedPublicKey| {
            let text = key.to_armored_string(Default::default());
            Ok((
                fingerprint_of(key),
                text.map_err(|cause| Error::failed(format!("cannot write a key: {cause}")))?,
            ))
        };
        self.0.iter().map(armor).collect()
    }

    /// Succeeds if at least one signature is good, and was made by a key that may sign today. `open` opens
    /// the signed data, once for each signature and key that are tried.
    pub fn verify<R: Read>(&self, signatures: &Signatures, open: impl Fn() -> io::Result<R>) -> Result<()> {
        let mut refusal = None;
        for signature in signatures.0.iter().take(MAX_SIGNATURES) {
            for key in &self.0 {
                let subkeys = key.public_subkeys.iter().filter(|subkey| is_issued_by(signature, &subkey.key));
                // Try each key that the signature names as its issuer. `None` stands for the primary key.
                for subkey in
                    is_issued_by(signature, key).then_some(None).into_iter().chain(subkeys.map(Some))
                {
                    let data = open().map_err(|cause| Error::failed(cause.to_string()))?;
                    match check(signature, key, subkey, data) {
                        Ok(()) => return Ok(()),
                        Err(error) => refusal = refusal.or(Some(error)),
                    }
                }
            }
        }
        Err(refusal.unwrap_or_else(|| {
            let signers: Vec<String> = signatures.0.iter().map(issuer).collect();
            let listed: Vec<String> = self.0.iter().map(fingerprint_of).collect();
            Error::failed(format!(
                "it is signed by {}, which is not a listed key (listed: {})",
                some_of(&signers, 4),
                some_of(&listed, 4)
            ))
            .hint(NEW_KEY_HINT)
        }))
    }
}

fn fingerprint_of(key: &impl KeyDetails) -> String {
    format!("{:X}", key.fingerprint())
}

fn issuer(signature: &Signature) -> String {
    let fingerprint = signature.issuer_fingerprint().first().map(hex::encode_upper);
    let id = || signature.issuer_key_id().first().map(hex::encode_upper);
    fingerprint.or_else(id).unwrap_or_else(|| "an unnamed key".into())
}

fn is_issued_by(signature: &Signature, key: &impl KeyDetails) -> bool {
    signature.issuer_fingerprint().contains(&&key.fingerprint())
        || signature.issuer_key_id().contains(&&key.legacy_key_id())
}

/// Checks one signature, its hash algorithm and its expiry, and then the key that made it.
fn check(
    signature: &Signature,
    key: &SignedPublicKey,
    subkey: Option<&SignedPublicSubKey>,
    data: impl Read,
) -> Result<()> {
    let signer = subkey.map_or_else(|| fingerprint_of(key), |subkey| fingerprint_of(&subkey.key));
    let verified = match subkey {
        Some(subkey) => signature.verify(&subkey.key, data),
        None => signature.verify(&key.primary_key, data),
    };
    if verified.is_err() {
        return Err(Error::failed(format!(
            "bad signature by key {signer}: the content is not what was signed"
        ))
        .hint(
            "the mirror is damaged or in mid-update, or someone changed the file; try again or try another",
        ));
    }
    if let Some(weak @ (HashAlgorithm::Md5 | HashAlgorithm::Sha1 | HashAlgorithm::Ripemd160)) =
        signature.hash_alg()
    {
        return Err(Error::failed(format!("the signature by key {signer} uses {weak}, which can be forged"))
            .hint("ask the repository's owner to sign with SHA-256, or set `trusted: true`"));
    }
    if let Some(day) = expired_on(signature.created(), signature.signature_expiration_time()) {
        return Err(Error::failed(format!("the signature by key {signer} expired on {day}"))
            .hint("the mirror is stale, or this machine's clock is wrong"));
    }
    let refused = |key: String, why: String| Error::failed(format!("key {key} {why}")).hint(NEW_KEY_HINT);
    check_primary_key(key, subkey.is_none()).map_err(|why| refused(fingerprint_of(key), why))?;
    subkey.map_or(Ok(()), |subkey| check_subkey(key, subkey)).map_err(|why| refused(signer, why))
}

/// The day on which a lifetime ended, if it has.
fn expired_on(start: Option<Timestamp>, lifetime: Option<ExpirationDuration>) -> Option<time::Date> {
    let end = SystemTime::from(start?) + Duration::from_secs(lifetime?.as_secs()?.into());
    (end <= SystemTime::now()).then(|| time::OffsetDateTime::from(end).date())
}

/// Whether a self-signature lets its key sign data; `None` if it does not say.
fn may_sign(binding: &Signature) -> Option<bool> {
    binding.config()?.hashed_subpackets().find_map(|subpacket| match &subpacket.data {
        SubpacketData::KeyFlags(flags) => Some(flags.sign()),
        _ => None,
    })
}

fn newest<'a>(signatures: impl Iterator<Item = &'a Signature>) -> Option<&'a Signature> {
    signatures.max_by_key(|signature| signature.created().map(Timestamp::as_secs))
}

/// Fails, with the reason, if the primary key is revoked, expired or not self-signed. `signs` says that it
/// signed the data itself, so it must also be meant for signing.
fn check_primary_key(key: &SignedPublicKey, signs: bool) -> Result<(), String> {
    let primary = &key.primary_key;
    let details = &key.details;
    if details.revocation_signatures.iter().any(|revocation| revocation.verify_key(primary).is_ok()) {
        return Err("is revoked".into());
    }
    // A key states its lifetime and uses in signatures that it makes on itself: on a user ID (a
    // certification), or directly on the key. The newest valid one counts.
    let certification = newest(details.users.iter().flat_map(|user| {
        user.signatures.iter().filter(|signature| {
            signature.typ() != Some(SignatureType::CertRevocation)
                && signature.verify_certification(primary, Tag::UserId, &user.id).is_ok()
        })
    }));
    let direct = newest(details.direct_signatures.iter().filter(|direct| direct.verify_key(primary).is_ok()));
    let bindings = || certification.into_iter().chain(direct);
    let latest = newest(bindings()).ok_or("has no valid self-signature")?;
    // A direct signature that only names a revoker says nothing of the lifetime.
    let lifetime = latest.key_expiration_time().or_else(|| certification?.key_expiration_time());
    if let Some(day) = expired_on(Some(primary.created_at()), lifetime) {
        return Err(format!("expired on {day}"));
    }
    if signs && bindings().find_map(may_sign) == Some(false) {
        return Err("is not meant for signing".into());
    }
    Ok(())
}

/// Fails, with the reason, if the subkey is revoked, expired, not meant for signing, or not bound to the
/// primary key in both directions.
fn check_subkey(key: &SignedPublicKey, subkey: &SignedPublicSubKey) -> Result<(), String> {
    let valid = |kind| {
        subkey.signatures.iter().filter(move |signature| {
            signature.typ() == Some(kind)
                && signature.verify_subkey_binding(&key.primary_key, &subkey.key).is_ok()
        })
    };
    if valid(SignatureType::SubkeyRevocation).next().is_some() {
        return Err("is revoked".into());
    }
    let unbound = || format!("is not bound to key {}", fingerprint_of(key));
    let binding = newest(valid(SignatureType::SubkeyBinding)).ok_or_else(unbound)?;
    if may_sign(binding) == Some(false) {
        return Err("is not meant for signing".into());
    }
    // The subkey must sign the primary key in return, or anyone could claim another's subkey as their own.
    let back_signature = binding.embedded_signature().ok_or_else(unbound)?;
    back_signature.verify_primary_key_binding(&subkey.key, &key.primary_key).map_err(|_| unbound())?;
    match expired_on(Some(subkey.key.created_at()), binding.key_expiration_time()) {
        Some(day) => Err(format!("expired on {day}")),
        None => Ok(()),
    }
}
