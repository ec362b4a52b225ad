//! Reads X.509 certificates from PEM files, and checks their names and dates.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Serialize;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

use super::{DAY, now};
use crate::model::digest::Digest;
use crate::util::error::{Error, Result};

const MAX_FILE: u64 = 1 << 20;

/// Reads a PEM file. A bad one is a failure of the job, and not wrong usage.
pub(super) fn read_pem(path: &Path) -> Result<String> {
    crate::util::text::read(path, MAX_FILE)
        .map_err(|error| error.with_class(crate::util::error::Class::Failed))
}

/// The fields of an X.509 certificate that stowage checks and shows.
#[derive(Clone, Debug, Serialize)]
pub struct Certificate {
    pub subject: String,
    pub names: BTreeSet<String>,
    #[serde(serialize_with = "rfc3339")]
    pub not_before: OffsetDateTime,
    #[serde(serialize_with = "rfc3339")]
    pub not_after: OffsetDateTime,
    pub days_left: i64,
    pub fingerprint: Digest,
    #[serde(rename = "sha256")]
    public_key_hash: Digest,
    /// It names itself as its issuer, as a root CA does.
    #[serde(skip)]
    pub(super) is_root: bool,
    #[serde(skip)]
    pub(super) der: CertificateDer<'static>,
}

fn rfc3339<S: serde::Serializer>(time: &OffsetDateTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&time.format(&Rfc3339).map_err(serde::ser::Error::custom)?)
}

impl Certificate {
    /// The first certificate of a PEM file.
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self::chain(&read_pem(path)?, path)?.swap_remove(0))
    }

    /// Every certificate in `pem`, and at least one. `path` is for messages.
    pub fn chain(pem: &str, path: &Path) -> Result<Vec<Self>> {
        let bad = |why: &str| {
            Error::failed(format!("{} {why}", path.display()))
                .hint("it must be PEM, with whole BEGIN CERTIFICATE to END CERTIFICATE blocks")
        };
        let blocks = CertificateDer::pem_slice_iter(pem.as_bytes()).map(|der| Self::parse(der.ok()?));
        let chain: Vec<Self> =
            blocks.collect::<Option<_>>().ok_or_else(|| bad("has a damaged certificate"))?;
        if chain.is_empty() { Err(bad("has no certificate")) } else { Ok(chain) }
    }

    fn parse(der: CertificateDer<'static>) -> Option<Self> {
        let (_, parsed) = X509Certificate::from_der(&der).ok()?;
        let alternatives = parsed.subject_alternative_name().ok()?;
        let names =
            alternatives.iter().flat_map(|found| &found.value.general_names).filter_map(|name| match name {
                GeneralName::DNSName(name) => Some(name.to_ascii_lowercase()),
                GeneralName::IPAddress(bytes) => {
                    let v4 = <[u8; 4]>::try_from(*bytes).map(IpAddr::from);
                    Some(v4.or_else(|_| <[u8; 16]>::try_from(*bytes).map(IpAddr::from)).ok()?.to_string())
                }
                _ => None,
            });
        let not_after = parsed.validity().not_after.to_datetime();
        Some(Self {
            subject: parsed.subject().to_string(),
            names: names.collect(),
            not_before: parsed.validity().not_before.to_datetime(),
            not_after,
            days_left: (not_after.unix_timestamp() - now()).div_euclid(DAY),
            fingerprint: Digest::of(&der),
            public_key_hash: Digest::of(parsed.public_key().raw),
            is_root: parsed.subject() == parsed.issuer(),
            der: der.clone(),
        })
    }

    /// The hash by which a node trusts a CA. As with kubeadm, it is that of the Subject Public Key Info.
    pub fn public_key_hash(&self) -> Digest {
        self.public_key_hash
    }

    /// Only the certificate, whatever else stood in its file.
    pub fn pem(&self) -> String {
        use base64::Engine;
        let lines =
            self.der.chunks(48).map(|line| base64::engine::general_purpose::STANDARD.encode(line) + "\n");
        format!("-----BEGIN CERTIFICATE-----\n{}-----END CERTIFICATE-----\n", lines.collect::<String>())
    }

    pub fn expiry(&self) -> i64 {
        self.not_after.unix_timestamp()
    }

    /// The seconds from its first moment to its last.
    pub fn lifetime(&self) -> i64 {
        self.expiry() - self.not_before.unix_timestamp()
    }

    /// Whether a client takes it for `host`, a name or an address.
    pub fn covers(&self, host: &str) -> bool {
        let host = host.trim_matches(['[', ']']);
        let wildcard = host.split_once('.').map(|(_, parent)| format!("*.{parent}"));
        self.names.contains(host) || wildcard.is_some_and(|wildcard| self.names.contains(&wildcard))
    }

    /// Fails unless it is valid now, and for `days` more.
    pub fn check_dates(&self, what: &str, days: u32) -> Result<()> {
        let first = self.not_before.date();
        let last = self.not_after.date();
        let why = match self.expiry() - now() {
            _ if self.not_before.unix_timestamp() > now() => {
                let early = Error::failed(format!("{what} is not valid before {first}"));
                return Err(early.hint("check this machine's clock"));
            }
            ..0 => format!("expired on {last}"),
            left if left < i64::from(days) * DAY => format!("expires on {last}, in less than {days} days"),
            _ => return Ok(()),
        };
        Err(Error::failed(format!("{what} {why}")))
    }
}
