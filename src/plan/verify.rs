//! `verify:` as a list writes it, for one image or as a rule. `signatures` says what it means.

use super::forms::{HasPaths, PathChange, keys};
use crate::util::error::Result;

keys! {
    /// Who must have signed the image with cosign: a `key`, or an issuer and an identity.
    Verify {
        /// The path or URL of the public key.
        key: Option<String>,
        /// Where a keyless signer signed in, such as `https://token.actions.githubusercontent.com`.
        issuer: Option<String>,
        /// A regular expression, in place of `issuer`.
        issuer_regexp: Option<String>,
        /// The email address or URL in a keyless signer's certificate.
        identity: Option<String>,
        /// A regular expression, in place of `identity`.
        identity_regexp: Option<String>,
        /// The path or URL of a `trusted_root.json`, in place of the lists' own.
        trusted_root: Option<String>,
    }
}

keys! {
    /// Who must have signed every image and OCI chart that matches, listed or derived.
    VerifyRule {
        /// A glob over the repository, or over the repository and tag.
        #[serde(rename = "match")]
        pattern: String,
        /// The path or URL of the public key.
        key: Option<String>,
        /// Where a keyless signer signed in, such as `https://token.actions.githubusercontent.com`.
        issuer: Option<String>,
        /// A regular expression, in place of `issuer`.
        issuer_regexp: Option<String>,
        /// The email address or URL in a keyless signer's certificate.
        identity: Option<String>,
        /// A regular expression, in place of `identity`.
        identity_regexp: Option<String>,
        /// The path or URL of a `trusted_root.json`, in place of the lists' own.
        trusted_root: Option<String>,
    }
}

impl HasPaths for Verify {
    fn each_path(&mut self, line: u32, change: PathChange<'_>) -> Result<()> {
        self.key.iter_mut().chain(&mut self.trusted_root).try_for_each(|path| change(path, line))
    }
}

impl HasPaths for VerifyRule {
    fn each_path(&mut self, line: u32, change: PathChange<'_>) -> Result<()> {
        self.key.iter_mut().chain(&mut self.trusted_root).try_for_each(|path| change(path, line))
    }
}
