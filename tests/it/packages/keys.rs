//! OpenPGP keys, good and bad.

use pgp::composed::{
    CleartextSignedMessage, DetachedSignature, KeyType, SignedKeyDetails, SignedPublicKey,
    SignedPublicSubKey, SignedSecretKey,
};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{
    KeyFlags, PubKeyInner, PublicKey, PublicSubkey, SecretKey, SecretSubkey, Signature, SignatureConfig,
    SignatureType, Subpacket, SubpacketData, UserId,
};
use pgp::ser::Serialize;
use pgp::types::{ExpirationDuration, KeyDetails, KeyVersion, Password, SigningKey, Tag, Timestamp};
use rand::SeedableRng;

const BIRTH: Timestamp = Timestamp::from_secs(1_600_000_000);

/// What may be wrong with a key or a subkey.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Flaw {
    #[default]
    None,
    Expired,
    Revoked,
    NotForSigning,
    /// A subkey that has not signed its primary key in turn.
    Unbound,
    ExpiredSignature,
    WeakHash,
}

#[derive(Clone)]
pub struct Key {
    primary: SecretKey,
    /// It signs, if there is one.
    subkey: Option<SecretSubkey>,
    pub flaw: Flaw,
    pub subkey_flaw: Flaw,
}

fn material(kind: KeyType, seed: u64) -> (PubKeyInner, pgp::types::SecretParams) {
    let (public, secret) = kind.generate(rand::rngs::StdRng::seed_from_u64(seed)).unwrap();
    (PubKeyInner::new(KeyVersion::V4, kind.to_alg(), BIRTH, None, public).unwrap(), secret)
}

fn config(
    key: &(impl KeyDetails + ?Sized),
    kind: SignatureType,
    more: Vec<SubpacketData>,
) -> SignatureConfig {
    let mut config = SignatureConfig::v4(kind, key.algorithm(), HashAlgorithm::Sha256);
    let always =
        [SubpacketData::SignatureCreationTime(BIRTH), SubpacketData::IssuerFingerprint(key.fingerprint())];
    config.hashed_subpackets =
        always.into_iter().chain(more).map(|data| Subpacket::regular(data).unwrap()).collect();
    config
}

fn one_day() -> ExpirationDuration {
    ExpirationDuration::from_secs(86_400.try_into().unwrap())
}

fn terms(flaw: Flaw) -> Vec<SubpacketData> {
    let mut flags = KeyFlags::default();
    flags.set_certify(true);
    flags.set_sign(flaw != Flaw::NotForSigning);
    let expiry = (flaw == Flaw::Expired).then(|| SubpacketData::KeyExpirationTime(one_day()));
    expiry.into_iter().chain([SubpacketData::KeyFlags(flags)]).collect()
}

impl Key {
    pub fn new(seed: u64) -> Self {
        Self::of(KeyType::Ed25519Legacy, seed)
    }

    pub fn of(kind: KeyType, seed: u64) -> Self {
        let (public, secret) = material(kind, seed);
        let primary = SecretKey::new(PublicKey::from_inner(public).unwrap(), secret).unwrap();
        Self { primary, subkey: None, flaw: Flaw::None, subkey_flaw: Flaw::None }
    }

    pub fn with_subkey(self, seed: u64) -> Self {
        let (public, secret) = material(KeyType::Ed25519Legacy, seed);
        Self {
            subkey: Some(SecretSubkey::new(PublicSubkey::from_inner(public).unwrap(), secret).unwrap()),
            ..self
        }
    }

    pub fn fingerprint(&self) -> String {
        format!("{:X}", self.primary.fingerprint())
    }

    fn certificate(&self) -> SignedPublicKey {
        let key = &self.primary;
        let public = self.primary.public_key();
        let none = &Password::empty();
        let user = UserId::from_str(Default::default(), "upstream").unwrap();
        let certification = config(key, SignatureType::CertPositive, terms(self.flaw));
        let certification = certification.sign_certification(key, public, none, Tag::UserId, &user).unwrap();
        let revoke =
            || config(key, SignatureType::KeyRevocation, vec![]).sign_key(key, none, public).unwrap();
        let revocations = Vec::from_iter((self.flaw == Flaw::Revoked).then(revoke));
        let subkeys = self.subkey.iter().map(|subkey| {
            let consent = config(subkey, SignatureType::KeyBinding, vec![]);
            let consent =
                consent.sign_primary_key_binding(subkey, subkey.public_key(), none, public).unwrap();
            let mut terms = terms(self.subkey_flaw);
            terms.extend(
                (self.subkey_flaw != Flaw::Unbound).then(|| SubpacketData::EmbeddedSignature(consent.into())),
            );
            let sign = |kind, terms| {
                config(key, kind, terms).sign_subkey_binding(key, public, none, subkey.public_key()).unwrap()
            };
            let mut signatures = vec![sign(SignatureType::SubkeyBinding, terms)];
            signatures.extend(
                (self.subkey_flaw == Flaw::Revoked).then(|| sign(SignatureType::SubkeyRevocation, vec![])),
            );
            SignedPublicSubKey::new(subkey.public_key().clone(), signatures)
        });
        let details =
            SignedKeyDetails::new(revocations, vec![], vec![user.into_signed(certification)], vec![]);
        SignedPublicKey::new(public.clone(), details, subkeys.collect())
    }

    pub fn public(&self) -> String {
        self.certificate().to_armored_string(Default::default()).unwrap()
    }

    pub fn public_binary(&self) -> Vec<u8> {
        self.certificate().to_bytes().unwrap()
    }

    pub fn secret(&self) -> String {
        let key = SignedSecretKey::new(self.primary.clone(), self.certificate().details, vec![], vec![]);
        key.to_armored_string(Default::default()).unwrap()
    }

    fn signature(&self, kind: SignatureType, data: &[u8]) -> Signature {
        fn sign(key: &impl SigningKey, flaw: Flaw, kind: SignatureType, data: &[u8]) -> Signature {
            let expiry =
                (flaw == Flaw::ExpiredSignature).then(|| SubpacketData::SignatureExpirationTime(one_day()));
            let mut config = config(key, kind, Vec::from_iter(expiry));
            if flaw == Flaw::WeakHash {
                config.hash_alg = HashAlgorithm::Sha1;
            }
            config.sign(key, &Password::empty(), data).unwrap()
        }
        match &self.subkey {
            Some(subkey) => sign(subkey, self.flaw, kind, data),
            None => sign(&self.primary, self.flaw, kind, data),
        }
    }

    /// A detached signature, not armored.
    pub fn sign(&self, data: &[u8]) -> Vec<u8> {
        DetachedSignature::new(self.signature(SignatureType::Binary, data)).to_bytes().unwrap()
    }
}

pub fn clear_sign(text: &str, keys: &[&Key]) -> String {
    let sign =
        |text: &str| Ok(keys.iter().map(|key| key.signature(SignatureType::Text, text.as_bytes())).collect());
    CleartextSignedMessage::new_many(text, sign).unwrap().to_armored_string(Default::default()).unwrap()
}
