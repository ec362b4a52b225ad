//! Why a keyless signature does not count.

use std::fmt::Display;

use sigstore_verify::{ArtifactBinding, CertificateError, Error, TransparencyLogError};

use super::Signer;

/// Why a keyless signature does not count. Each message is a clause about that signature.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("it cannot be read: {0}")]
    Unreadable(String),
    #[error("it is an attestation or another statement, not a signature of an image")]
    NotASignature,
    #[error("it was made with a key, and has no certificate")]
    NotKeyless,
    #[error("it signs another digest")]
    OtherSubject,
    #[error("it has no proof from a transparency log")]
    NotLogged,
    /// The signature is sound, but someone else made it.
    #[error("it was made by another identity, {} (issuer {})", .0.identity, .0.issuer)]
    OtherIdentity(Signer),
    /// The signature is sound, but its maker signed in somewhere else.
    #[error("it was made by {} of another issuer, {}", .0.identity, .0.issuer)]
    OtherIssuer(Signer),
    #[error("its certificate had expired, or was not yet valid, when the signature was logged")]
    Expired,
    #[error("the trusted root does not vouch for it: {0}")]
    Untrusted(String),
    #[error("it was logged at {0}, which is later than this machine's clock says it is now")]
    ClockBehind(String),
    #[error("it was altered or is not valid: {0}")]
    Invalid(String),
}

impl Rejection {
    pub(super) fn unreadable(cause: impl Display) -> Self {
        Self::Unreadable(cause.to_string())
    }
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        use CertificateError::{ChainInvalid, Expired, NoValidAuthority, NotYetValid, Sct, SctMissing};
        use TransparencyLogError::{
            IntegratedTimeInFuture, IntegratedTimeOutsideCertificate, LogKeyNotValidAt, UnknownLog,
        };
        match &error {
            Error::ArtifactMismatch { binding: ArtifactBinding::StatementSubject } => Self::OtherSubject,
            Error::Certificate(Expired { .. } | NotYetValid { .. })
            | Error::TransparencyLog(IntegratedTimeOutsideCertificate { .. }) => Self::Expired,
            Error::Certificate(ChainInvalid(_) | NoValidAuthority { .. } | Sct(_) | SctMissing)
            | Error::TransparencyLog(UnknownLog { .. } | LogKeyNotValidAt { .. })
            | Error::InvalidTrustRoot(_) => Self::Untrusted(error.to_string()),
            Error::TransparencyLog(IntegratedTimeInFuture { time, .. }) => {
                Self::ClockBehind(time.to_string())
            }
            _ => Self::Invalid(error.to_string()),
        }
    }
}
