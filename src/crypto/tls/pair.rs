//! The certificate and key that the server presents, and the switch to a new pair.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use super::certificate::read_pem;
use super::{Authority, Certificate, Wish};
use crate::util::error::{Error, Result};

/// Where the server's pair comes from.
pub enum Source {
    Files {
        certificate: PathBuf,
        key: PathBuf,
    },
    /// A state folder, which the server also renews.
    Auto(Authority, Wish),
}

/// A chain with the key that belongs to it.
pub struct Pair {
    pub certificate: Certificate,
    /// The CA's certificate, if it is ours.
    pub ca: Option<Certificate>,
    pub config: Arc<ServerConfig>,
    /// What it was read from, to tell when that changes.
    texts: (String, String),
}

impl Pair {
    /// The paths are for messages.
    pub(super) fn parse(texts: (String, String), certificate: &Path, key: &Path) -> Result<Self> {
        let mut chain = Certificate::chain(&texts.0, certificate)?;
        let private = PrivateKeyDer::from_pem_slice(texts.1.as_bytes()).map_err(|_| {
            Error::failed(format!("{} has no private key", key.display()))
                .hint("it must be PEM, without a passphrase: `openssl pkey -in OLD -out NEW` makes it so")
        })?;
        let ders = chain.iter().map(|link| link.der.clone()).collect();
        let config = ServerConfig::builder_with_provider(super::provider()?)
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(ders, private));
        let mut config = config.map_err(|cause| {
            Error::failed(format!("{} and {} are not a pair: {cause}", certificate.display(), key.display()))
                .hint("the server's certificate comes first in its file, and the key must be its own")
        })?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self { certificate: chain.swap_remove(0), ca: None, config: Arc::new(config), texts })
    }

    pub(super) fn signed_by(self, ca: Certificate) -> Self {
        Self { ca: Some(ca), ..self }
    }
}

impl Source {
    fn paths(&self) -> (PathBuf, PathBuf) {
        match self {
            Self::Files { certificate, key } => (certificate.clone(), key.clone()),
            Self::Auto(authority, _) => (authority.certificate_path(), authority.key_path()),
        }
    }

    fn texts(&self) -> Result<(String, String)> {
        let (certificate, key) = self.paths();
        Ok((read_pem(&certificate)?, read_pem(&key)?))
    }

    fn parse(&self, texts: (String, String)) -> Result<Pair> {
        match (self, self.paths()) {
            (Self::Files { .. }, (certificate, key)) => Pair::parse(texts, &certificate, &key),
            (Self::Auto(authority, _), _) => authority.check(texts),
        }
    }

    /// The pair to start with, and why it could not be brought up to date, if it could not.
    pub fn first(&self) -> Result<(Pair, Option<Error>)> {
        let trouble = match self {
            Self::Auto(authority, wish) => authority.init(wish).err(),
            Self::Files { .. } => None,
        };
        match self.texts().and_then(|texts| self.parse(texts)) {
            Ok(pair) => {
                let dates = pair.certificate.check_dates("the server's certificate", 0).err();
                Ok((pair, trouble.or(dates)))
            }
            Err(error) => Err(trouble.unwrap_or(error)),
        }
    }

    /// A pair to use in place of `old`, if the files hold a new one or `old` is due for renewal.
    pub fn next(&self, old: &Pair) -> Result<Option<Pair>> {
        let renewal = match self {
            Self::Auto(authority, wish) if Authority::is_due(&old.certificate) => {
                authority.init(wish).map(drop)
            }
            _ => Ok(()),
        };
        let texts = self.texts()?;
        if texts == old.texts {
            return renewal.map(|()| None);
        }
        let new = self.parse(texts)?;
        new.certificate.check_dates(&self.paths().0.display().to_string(), 0)?;
        Ok(Some(new))
    }
}
