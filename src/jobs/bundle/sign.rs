//! The private key with which `export --sign` signs a bundle's header.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pkcs8::{EncryptedPrivateKeyInfo, pkcs5};
use rustls::SignatureScheme;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer};

use crate::util::error::{Error, Origin, Result};

const SCHEMES: [SignatureScheme; 3] =
    [SignatureScheme::ED25519, SignatureScheme::ECDSA_NISTP256_SHA256, SignatureScheme::RSA_PKCS1_SHA256];

const BEGIN_ENCRYPTED: &str = "-----BEGIN ENCRYPTED PRIVATE KEY-----";
/// The PEM labels of cosign's private keys, which openssl cannot convert.
const COSIGN_LABELS: [&str; 2] = ["SIGSTORE PRIVATE KEY", "COSIGN PRIVATE KEY"];

/// A private key, with the signature scheme that suits its type.
pub struct SigningKey(Box<dyn rustls::sign::Signer>);

impl SigningKey {
    /// Reads an Ed25519, P-256 or RSA key in PEM form. Calls `passphrase` only for an encrypted one.
    pub fn read(path: &Path, passphrase: impl FnOnce() -> Result<String>) -> Result<Self> {
        let pem = crate::util::text::read(path, 1 << 20)?;
        let origin = Origin::new(path.display().to_string(), 0);
        let key = match pem.split_once(BEGIN_ENCRYPTED) {
            Some((_, body)) => Some(decrypt(body, &origin, passphrase)?),
            None if COSIGN_LABELS.iter().any(|label| pem.contains(label)) => {
                return Err(origin
                    .invalid("this key is in cosign's own format, which stowage does not read")
                    .hint("make one with `openssl genpkey -algorithm ed25519 -aes256 -out bundle.key`"));
            }
            None if pem.contains("ENCRYPTED") => return Err(unsupported(&origin)),
            None => PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok(),
        };
        let key = key.and_then(|key| rustls::crypto::ring::sign::any_supported_type(&key).ok());
        key.and_then(|key| key.choose_scheme(&SCHEMES)).map(Self).ok_or_else(|| {
            let why = if pem.contains("PUBLIC KEY") {
                "this is a public key, and signing needs the private one"
            } else {
                "not an Ed25519, P-256 or RSA private key in PEM form"
            };
            origin.invalid(why).hint("make one with `openssl genpkey -algorithm ed25519 -out bundle.key`")
        })
    }

    pub fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        self.0.sign(message).map_err(|cause| Error::failed(format!("cannot sign: {cause}")))
    }
}

/// Decrypts a PKCS#8 key. `body` is its PEM form, after the first line.
fn decrypt(
    body: &str,
    origin: &Origin,
    passphrase: impl FnOnce() -> Result<String>,
) -> Result<PrivateKeyDer<'static>> {
    let base64 = body.split_once("-----").map(|(lines, _)| String::from_iter(lines.split_whitespace()));
    let der = base64.and_then(|base64| STANDARD.decode(base64).ok());
    let der = der.ok_or_else(|| origin.invalid("the key is damaged").hint("copy it again"))?;
    let encrypted = EncryptedPrivateKeyInfo::try_from(der.as_slice()).map_err(|_| unsupported(origin))?;
    let passphrase = passphrase()?;
    // A file or a variable may have stray space around the passphrase, and a passphrase may have its own.
    let decrypted = match encrypted.decrypt(&passphrase) {
        Err(_) if passphrase.trim() != passphrase => encrypted.decrypt(passphrase.trim()),
        decrypted => decrypted,
    };
    match decrypted {
        Ok(key) => Ok(PrivatePkcs8KeyDer::from(key.as_bytes().to_vec()).into()),
        Err(pkcs8::Error::EncryptedPrivateKey(
            pkcs5::Error::UnsupportedAlgorithm { .. } | pkcs5::Error::NoPbes1CryptSupport,
        )) => Err(unsupported(origin)),
        Err(_) => Err(origin.invalid("the passphrase is wrong, or the key is damaged")),
    }
}

fn unsupported(origin: &Origin) -> Error {
    origin
        .invalid("the key is damaged, or is not encrypted as PKCS#8 with AES, and SHA-2 or scrypt")
        .hint("convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc -in OLD.key -out NEW.key`")
}
