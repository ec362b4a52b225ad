//! How a cluster checks the signature of a *source*, such as a chart or an OCI artifact, before it uses it.
//!
//! The lock file keeps this with the source, so that `preflight` can tell whether the check can pass behind
//! the gap. A *keyless* check needs Sigstore's *trusted root*, which the cluster would otherwise fetch from
//! the internet.

use serde::{Deserialize, Serialize};

/// The name of the Secret in which `node-config` puts the trusted root.
pub const ROOT_SECRET: &str = "stowage-trusted-root";

/// One resource's demand for a signature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Verification {
    /// The kind, namespace and name of the resource.
    pub resource: String,
    pub method: VerifyMethod,
    /// For a keyless check, the signers of which one must have signed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub signers: Vec<SignerPatterns>,
}

/// Regular expressions, in Go's syntax, for who has made a keyless signature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignerPatterns {
    pub issuer: String,
    pub subject: String,
}

/// What a signature is checked against and, for a keyless one, how the resource gets the trusted root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VerifyMethod {
    /// cosign, with public keys from a Secret.
    Key,
    /// Notation, with a trust policy from a Secret.
    Notation,
    /// The resource names no root, and the patch of `node-config` gives it one.
    KeylessByPatch,
    /// The resource names [`ROOT_SECRET`] itself.
    KeylessWithOurSecret,
    /// The resource names a Secret of the user's own.
    KeylessWithOwnSecret,
    /// The resource names no root, and no patch reaches it.
    KeylessOutOfReach,
    /// The resource is a chart's, and those have no field for a root.
    KeylessOfChart,
    /// The resource has a version of the API that has no field for a root.
    KeylessInOldApi,
    /// The chart is in an HTTP repository, where the cluster cannot look for a signature.
    NotInRegistry,
    /// The provider is unknown, or is Notation without a Secret.
    Unusable,
}

impl VerifyMethod {
    /// Whether the check is keyless, and can pass behind the gap if the resource gets the right root.
    pub fn needs_root(self) -> bool {
        self.uses_our_secret() || self == Self::KeylessWithOwnSecret
    }

    /// Whether `node-config` must write a Secret with the root for it.
    pub fn uses_our_secret(self) -> bool {
        matches!(self, Self::KeylessByPatch | Self::KeylessWithOurSecret | Self::KeylessOutOfReach)
    }
}
