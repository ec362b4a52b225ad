//! The key that signs served metadata.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use pgp::composed::{
    CleartextSignedMessage, Deserializable, DetachedSignature, KeyType, SignedKeyDetails, SignedSecretKey,
};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{
    KeyFlags, PubKeyInner, PublicKey, SecretKey, SignatureConfig, SignatureType, Subpacket, SubpacketData,
    UserId,
};
use pgp::types::{KeyDetails, KeyVersion, Password, Tag, Timestamp};

use crate::util::error::{Error, IoContext, Result};
use crate::util::fs;

const FILE: &str = "signing-key.asc";
/// The date of the key and of every signature: 2000-01-01. A node whose clock is behind would refuse a key
/// or signature from its future.
const BIRTH: Timestamp = Timestamp::from_secs(946_684_800);
/// The rpm of EL 8 reads no elliptic-curve key.
const KEY_TYPE: KeyType = KeyType::Rsa(3072);

/// The secret key with which the server signs the package metadata that it generates.
pub struct Signer(SignedSecretKey);

fn cannot_sign(cause: pgp::errors::Error) -> Error {
    Error::failed(format!("cannot sign: {cause}"))
}

impl Signer {
    /// The key's file in a state folder.
    pub fn path(state: &Path) -> PathBuf {
        state.join(FILE)
    }

    /// Reads the key in `state`, if one has been made.
    pub fn existing(state: &Path) -> Result<Option<Self>> {
        let path = Self::path(state);
        path.try_exists().doing("read", &path)?.then(|| Self::open(state)).transpose()
    }

    /// Reads the key in `state`, or makes it. If several processes make one at once, all use the key that
    /// was saved first.
    pub fn open(state: &Path) -> Result<Self> {
        let path = Self::path(state);
        if !path.try_exists().doing("read", &path)? {
            std::fs::create_dir_all(state).doing("create", state)?;
            // Making a key takes seconds, so first check that the folder can be written.
            drop(fs::temporary(state, 0o600)?);
            let key =
                generate().and_then(|key| key.to_armored_bytes(Default::default())).map_err(cannot_sign)?;
            let mut file = fs::temporary(state, 0o600)?;
            // After `sudo stowage node-config`, the service's user must still be able to read it.
            let _ = state.metadata().and_then(|folder| fchown(&file, Some(folder.uid()), Some(folder.gid())));
            file.write_all(&key).and_then(|()| file.as_file().sync_all()).doing("write", &path)?;
            match file.persist_noclobber(&path) {
                Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => {
                    return Err(Error::io("write", &path, &failed.error));
                }
                _ => fs::sync_dir(state)?,
            }
        }
        let text = crate::util::text::read(&path, 1 << 20)?;
        let (key, _) = SignedSecretKey::from_string(&text).map_err(|_| {
            Error::failed(format!("{} is not an OpenPGP secret key", path.display()))
                .hint("restore it, or delete it and give every node the new key")
        })?;
        if key.primary_key.secret_params().is_encrypted() {
            return Err(Error::failed(format!("{} has a passphrase", path.display()))
                .hint("export the key without one, or delete it and give every node the new key"));
        }
        Ok(Self(key))
    }

    pub fn fingerprint(&self) -> String {
        self.0.primary_key.fingerprint().to_string()
    }

    pub fn public_key(&self) -> Result<String> {
        self.0.to_public_key().to_armored_string(Default::default()).map_err(cannot_sign)
    }

    pub fn detached(&self, data: &[u8]) -> Result<String> {
        let key = &self.0.primary_key;
        config(key, SignatureType::Binary, Vec::new())
            .and_then(|config| config.sign(key, &Password::empty(), data))
            .and_then(|signature| DetachedSignature::new(signature).to_armored_string(Default::default()))
            .map_err(cannot_sign)
    }

    pub fn clear_signed(&self, text: &str) -> Result<String> {
        let key = &self.0.primary_key;
        // The line break before the signature belongs to the armor.
        let text = text.strip_suffix('\n').unwrap_or(text);
        config(key, SignatureType::Text, Vec::new())
            .and_then(|config| CleartextSignedMessage::new(text, config, key, &Password::empty()))
            .and_then(|message| message.to_armored_string(Default::default()))
            .map_err(cannot_sign)
    }
}

/// A signature dated like its key, so that equal content is signed alike by every replica.
fn config(
    key: &SecretKey,
    kind: SignatureType,
    more: Vec<SubpacketData>,
) -> pgp::errors::Result<SignatureConfig> {
    let mut config = SignatureConfig::v4(kind, key.algorithm(), HashAlgorithm::Sha256);
    let always = [
        SubpacketData::SignatureCreationTime(key.created_at()),
        SubpacketData::IssuerFingerprint(key.fingerprint()),
    ];
    config.hashed_subpackets =
        always.into_iter().chain(more).map(Subpacket::regular).collect::<Result<_, _>>()?;
    config.unhashed_subpackets = vec![Subpacket::regular(SubpacketData::IssuerKeyId(key.legacy_key_id()))?];
    Ok(config)
}

/// Makes a key by hand, since the `pgp` crate's builder would date the self-signature today.
fn generate() -> pgp::errors::Result<SignedSecretKey> {
    let (public, secret) = KEY_TYPE.generate(rand::thread_rng())?;
    let public =
        PublicKey::from_inner(PubKeyInner::new(KeyVersion::V4, KEY_TYPE.to_alg(), BIRTH, None, public)?)?;
    let key = SecretKey::new(public.clone(), secret)?;
    let user = UserId::from_str(Default::default(), "stowage package repository")?;
    let mut flags = KeyFlags::default();
    flags.set_certify(true);
    flags.set_sign(true);
    let certification = config(&key, SignatureType::CertPositive, vec![SubpacketData::KeyFlags(flags)])?
        .sign_certification(&key, &public, &Password::empty(), Tag::UserId, &user)?;
    let details =
        SignedKeyDetails::new(Vec::new(), Vec::new(), vec![user.into_signed(certification)], Vec::new());
    Ok(SignedSecretKey::new(key, details, Vec::new(), Vec::new()))
}
