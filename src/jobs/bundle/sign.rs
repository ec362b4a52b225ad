//! The private key with which `export --sign` signs a bundle's header.

use std::path::Path;

use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use crate::util::error::{Error, Origin, Result};

const SCHEMES: [SignatureScheme; 3] =
    [SignatureScheme::ED25519, SignatureScheme::ECDSA_NISTP256_SHA256, SignatureScheme::RSA_PKCS1_SHA256];

/// A private key, with the signature scheme that suits its type.
pub struct SigningKey(Box<dyn rustls::sign::Signer>);

impl SigningKey {
    /// Reads an Ed25519, P-256 or RSA key in any PEM form that openssl writes without a password.
    pub fn read(path: &Path) -> Result<Self> {
        let pem = crate::util::text::read(path, 1 << 20)?;
        let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok();
        let key = key.and_then(|key| rustls::crypto::ring::sign::any_supported_type(&key).ok());
        key.and_then(|key| key.choose_scheme(&SCHEMES)).map(Self).ok_or_else(|| {
            let why = if pem.contains("ENCRYPTED") {
                "the key is encrypted, and stowage asks for no password"
            } else if pem.contains("PUBLIC KEY") {
                "this is a public key, and signing needs the private one"
            } else {
                "not an Ed25519, P-256 or RSA private key in PEM form"
            };
            Origin::new(path.display().to_string(), 0)
                .invalid(why)
                .hint("make one with `openssl genpkey -algorithm ed25519 -out bundle.key`")
        })
    }

    pub fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        self.0.sign(message).map_err(|cause| Error::failed(format!("cannot sign: {cause}")))
    }
}
