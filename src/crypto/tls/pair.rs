//! The certificate and key that the server presents, and the switch to a new pair.

use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use super::Certificate;
use crate::util::error::{Error, Result};

/// The server's certificate chain and its private key, ready for TLS.
pub struct Pair {
    pub certificate: Certificate,
    /// The CA's certificate, if it is ours.
    pub ca: Option<Certificate>,
    /// The last certificate of the chain.
    top: Certificate,
    pub config: Arc<ServerConfig>,
    /// The PEM texts of the certificate and the key, kept to detect when the files change.
    pub(super) texts: (String, String),
}

impl Pair {
    /// Parses the PEM texts of a certificate chain and its key. The paths are for messages.
    pub(super) fn parse(texts: (String, String), certificate: &Path, key: &Path) -> Result<Self> {
        let mut chain = Certificate::chain(&texts.0, certificate)?;
        let private = private_key(&texts.1, key)?;
        let ders = chain.iter().map(|link| link.der.clone()).collect();
        let config = ServerConfig::builder_with_provider(super::provider()?)
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(ders, private));
        let mut config = config.map_err(|cause| {
            Error::failed(format!("{} and {} are not a pair: {cause}", certificate.display(), key.display()))
                .hint("the server's certificate comes first in its file, and the key must be its own")
        })?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let top = chain[chain.len() - 1].clone();
        Ok(Self { certificate: chain.swap_remove(0), ca: None, top, config: Arc::new(config), texts })
    }

    /// The CA that nodes are to trust: ours, or the root that ends a chain from elsewhere.
    pub fn root(&self) -> Option<&Certificate> {
        self.ca.as_ref().or(self.top.is_root.then_some(&self.top))
    }

    pub(super) fn signed_by(self, ca: Certificate) -> Self {
        Self { ca: Some(ca), ..self }
    }
}

/// Parses the first private key in `pem`. `path` is for messages.
pub fn private_key(pem: &str, path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| {
        Error::failed(format!("{} has no private key", path.display()))
            .hint("it must be PEM, without a passphrase: `openssl pkey -in OLD -out NEW` makes it so")
    })
}
