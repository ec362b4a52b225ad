//! TLS for requests: which servers are trusted, and which certificate is shown to them.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::Certificate;
use super::pair::private_key;
use crate::util::error::{Class, Error, Origin, Result};

const MAX_SIZE: u64 = 16 << 20;

/// CA certificates that a client trusts.
pub type Roots = Vec<CertificateDer<'static>>;

/// A client certificate and its key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Identity {
    /// Without a `key`, the certificate's file has it too.
    pub fn new(certificate: PathBuf, key: Option<PathBuf>) -> Self {
        Self { key: key.unwrap_or_else(|| certificate.clone()), certificate }
    }
}

/// Reads every certificate in these PEM files. A file without any is an error.
pub fn read(files: &[PathBuf]) -> Result<Roots> {
    let mut roots = Roots::new();
    for file in files {
        let text = crate::util::text::read(file, MAX_SIZE)?;
        match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Roots, _>>() {
            Ok(found) if !found.is_empty() => roots.extend(found),
            _ => {
                return Err(Origin::new(file.display().to_string(), 0)
                    .invalid("there is no certificate in it")
                    .hint("it must be PEM, which starts with -----BEGIN CERTIFICATE-----"));
            }
        }
    }
    Ok(roots)
}

/// Whose certificates a client takes.
pub enum Trust {
    /// Those of the system's roots, or of `SSL_CERT_FILE`.
    System,
    /// Those of these CAs, and of no other.
    Only(Vec<Certificate>),
    /// Any. Nothing secret may be sent, and the answer must be checked in another way.
    Anyone,
}

/// Trusts `extra` beside the system's roots (or `SSL_CERT_FILE`).
pub fn config(extra: Roots, identity: Option<&Identity>) -> Result<rustls::ClientConfig> {
    build(extra, Others::System, identity)
}

/// The settings of a client that shows no certificate.
pub fn config_for(trust: Trust) -> Result<rustls::ClientConfig> {
    match trust {
        Trust::System => build(Roots::new(), Others::System, None),
        Trust::Only(cas) => build(cas.into_iter().map(|ca| ca.der).collect(), Others::Nobody, None),
        Trust::Anyone => build(Roots::new(), Others::Anyone, None),
    }
}

/// Who is trusted beside the roots that were named.
#[derive(Debug)]
enum Others {
    Nobody,
    System,
    Anyone,
}

fn build(extra: Roots, others: Others, identity: Option<&Identity>) -> Result<rustls::ClientConfig> {
    let provider = super::provider()?;
    let algorithms = provider.signature_verification_algorithms;
    let verifier = Verifier { extra, others, roots: Default::default(), algorithms };
    let builder = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|cause| Error::failed(format!("cannot set up TLS: {cause}")))?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let Some(Identity { certificate, key }) = identity else { return Ok(builder.with_no_client_auth()) };
    let private = private_key(&crate::util::text::read(key, MAX_SIZE)?, key)
        .map_err(|error| error.with_class(Class::Invalid))?;
    builder.with_client_auth_cert(read(std::slice::from_ref(certificate))?, private).map_err(|cause| {
        Error::invalid(format!("{} and {} are not a pair: {cause}", certificate.display(), key.display()))
            .hint("the client's certificate comes first in its file, and the key must be its own")
    })
}

/// The usual checks, and one case more: `openssl req -x509` marks a server's self-signed
/// certificate as a CA, which webpki refuses even when that very certificate is trusted.
#[derive(Debug)]
struct Verifier {
    extra: Roots,
    others: Others,
    /// Loaded at the first handshake.
    roots: std::sync::OnceLock<(Roots, RootCertStore)>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let others: fn() -> Roots = match self.others {
            Others::Nobody => Roots::new,
            Others::System => || rustls_native_certs::load_native_certs().certs,
            Others::Anyone => return Ok(ServerCertVerified::assertion()),
        };
        let (trusted, anchors) = self.roots.get_or_init(|| {
            let trusted = [others(), self.extra.clone()].concat();
            let mut anchors = RootCertStore::empty();
            anchors.add_parsable_certificates(trusted.iter().cloned());
            (trusted, anchors)
        });
        let parsed = ParsedCertificate::try_from(certificate)?;
        let trusted_itself = || {
            let now = x509_parser::time::ASN1Time::from_timestamp(now.as_secs() as i64);
            let current = x509_parser::parse_x509_certificate(certificate)
                .is_ok_and(|(_, read)| now.is_ok_and(|now| read.validity().is_valid_at(now)));
            current && trusted.contains(certificate)
        };
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            anchors,
            intermediates,
            now,
            self.algorithms.all,
        ) {
            Err(refusal) if !trusted_itself() => Err(refusal),
            _ => verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
