//! Where a server gets its certificate and key from.

use std::path::PathBuf;

use super::certificate::read_pem;
use super::{Authority, CertificateOptions, Pair};
use crate::util::error::{Error, Result};

/// Where the server's pair comes from.
pub enum PairSource {
    Files {
        certificate: PathBuf,
        key: PathBuf,
    },
    /// A state folder, which the server also renews.
    Auto(Authority, CertificateOptions),
}

impl PairSource {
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

    /// The pair to start with. The error beside it, if any, says why the pair could not be renewed or is
    /// out of date.
    pub fn first(&self) -> Result<(Pair, Option<Error>)> {
        let trouble = match self {
            Self::Auto(authority, options) => authority.init(options).err(),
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
            Self::Auto(authority, options) if Authority::is_due(&old.certificate) => {
                authority.init(options).map(drop)
            }
            _ => Ok(()),
        };
        let texts = self.texts()?;
        // A failed renewal is reported only if the files are unchanged. Someone else may have renewed them.
        if texts == old.texts {
            return renewal.map(|()| None);
        }
        let new = self.parse(texts)?;
        new.certificate.check_dates(&self.paths().0.display().to_string(), 0)?;
        Ok(Some(new))
    }
}
