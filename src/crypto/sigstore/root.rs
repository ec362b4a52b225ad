//! The trusted root: a JSON file of the certificate authorities, logs and timestamp authorities to believe.
//!
//! The file does not expire. Each key in it has a period, which is compared with the time of signing.

use std::fmt;
use std::sync::{Arc, LazyLock};

use sigstore_trust_root::SIGSTORE_PRODUCTION_TRUSTED_ROOT;
use sigstore_types::{Bundle, Sha256Hash};
use sigstore_verify::{TimestampError, VerificationPolicy, VerificationResult, Verifier};
use x509_parser::asn1_rs::{Any, FromDer, Utf8String};
use x509_parser::extensions::GeneralName;

use super::{Rejection, Signer, provider};
use crate::model::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::text;

const MEDIA_TYPE: &str = "application/vnd.dev.sigstore.trustedroot";
/// The object identifier of a user's name among a certificate's alternative names.
const USER_NAME: &str = "1.3.6.1.4.1.57264.1.7";

/// A `trusted_root.json`, read and ready to check signatures. It is cheap to clone.
#[derive(Clone)]
pub struct TrustedRoot {
    bytes: Arc<[u8]>,
    digest: Digest,
    verifier: Arc<Verifier>,
}

impl TrustedRoot {
    /// The root of the public Sigstore service, as it was when this program was built.
    pub fn public() -> Self {
        static PUBLIC: LazyLock<TrustedRoot> = LazyLock::new(|| {
            TrustedRoot::parse(SIGSTORE_PRODUCTION_TRUSTED_ROOT.as_bytes())
                .expect("the built-in root is valid")
        });
        PUBLIC.clone()
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        provider::install();
        let json = text::borrow(bytes, "the trusted root")?;
        let root = sigstore_trust_root::TrustedRoot::from_json(&json).map_err(unusable)?;
        if !root.media_type.starts_with(MEDIA_TYPE) {
            return Err(unusable(format!("its mediaType is {}", root.media_type)));
        }
        if root.certificate_authorities.is_empty() {
            return Err(unusable("it names no certificate authority"));
        }
        if root.tlogs.is_empty() {
            return Err(unusable("it names no transparency log"));
        }
        let verifier = Verifier::new(&root).map_err(unusable)?;
        let bytes = json.as_bytes();
        Ok(Self { bytes: bytes.into(), digest: Digest::of(bytes), verifier: Arc::new(verifier) })
    }

    /// The file in UTF-8 with no byte order mark, which is how other programs need it.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The digest of [`Self::bytes`].
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Checks the bundle's certificate, log entry, times and signature, and that it is about the content with
    /// the digest `signed`. Returns who made it, whoever that is and whatever it states.
    pub fn signer_of(&self, mut bundle: Bundle, signed: &Digest) -> Result<Signer, Rejection> {
        let signed = Sha256Hash::from_hex(&signed.hex()).map_err(Rejection::unreadable)?;
        let policy = VerificationPolicy::any_identity();
        let mut outcome = self.verifier.verify(signed, &bundle, &policy);
        // cosign adds a timestamp even where the log signs the time. It then does without one that it cannot check.
        let has_unknown_timestamp =
            matches!(outcome, Err(sigstore_verify::Error::Timestamp(TimestampError::Invalid(_))));
        if has_unknown_timestamp && bundle.has_inclusion_promise() {
            bundle.verification_material.timestamp_verification_data.rfc3161_timestamps.clear();
            outcome = self.verifier.verify(signed, &bundle, &policy);
        }
        signer(&outcome?, &bundle)
            .ok_or_else(|| Rejection::unreadable("its certificate lacks an issuer or an identity"))
    }
}

fn signer(result: &VerificationResult, bundle: &Bundle) -> Option<Signer> {
    let time = result.integrated_time().or_else(|| result.verified_timestamps().iter().min().copied())?;
    let identity = match result.identity() {
        Some(address) => address.as_str().to_owned(),
        None => user_name(bundle.signing_certificate()?.as_bytes())?,
    };
    Some(Signer {
        issuer: result.issuer()?.to_owned(),
        identity,
        logged_at: time.as_second().try_into().ok()?,
    })
}

/// The identity that a private authority gives to a user who has neither an email address nor a URL.
fn user_name(certificate: &[u8]) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let names = certificate.subject_alternative_name().ok()??;
    let wrapped = names.value.general_names.iter().find_map(|name| match name {
        GeneralName::OtherName(kind, value) if kind.to_id_string() == USER_NAME => Some(*value),
        _ => None,
    })?;
    let (_, wrapper) = Any::from_der(wrapped).ok()?;
    let (_, name) = Utf8String::from_der(wrapper.data).ok()?;
    Some(name.string())
}

fn unusable(why: impl fmt::Display) -> Error {
    Error::invalid(format!("not a usable Sigstore trusted root: {why}"))
        .hint("it is a trusted_root.json, such as `cosign trusted-root create` writes")
}

impl fmt::Debug for TrustedRoot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TrustedRoot({})", self.digest)
    }
}

impl PartialEq for TrustedRoot {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for TrustedRoot {}
