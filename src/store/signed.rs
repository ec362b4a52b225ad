//! The notes in a record that say whose signatures `download` has verified.
//!
//! A note has the signer and all that was demanded, so a site with no lists can verify the signatures again.
//! It is about one *build*: the manifest of one platform, together with the index that it came from. So a
//! note no longer counts once the name has moved on to other content.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Artifact, Key};
use crate::crypto::sigstore::Signer;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::util::error::{Error, Result};
use crate::util::wording::join;

/// The media type under which a record's keeper holds the trusted root that its signatures were checked with.
pub const TRUSTED_ROOT_TYPE: &str = "application/vnd.dev.sigstore.trustedroot+json";

/// One manifest that a client may pull, with the index that its tag stood for upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Build {
    /// The index, or the manifest itself if there was none.
    pub origin: Digest,
    pub manifest: Digest,
}

impl Build {
    /// A manifest that came from no index.
    pub fn alone(manifest: Digest) -> Self {
        Self { origin: manifest, manifest }
    }

    /// The manifests whose referrers a client looks for.
    pub fn subjects(self) -> BTreeSet<Digest> {
        [self.origin, self.manifest].into()
    }

    /// The manifests of which a signature covers all that a client may pull. `choices` is how many manifests
    /// the index has for the client's architecture: if it has several, only the index covers them all.
    pub fn signable(self, choices: usize) -> BTreeSet<Digest> {
        if choices > 1 { [self.origin].into() } else { self.subjects() }
    }

    fn key(self) -> Key<String> {
        Key::new("verified").about(self.origin.hex()).about(self.manifest.short())
    }
}

/// A signature that met a demand.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Verified {
    Key {
        /// The key's URL, or the name of its file.
        key: String,
        /// The SHA-256 of the key's DER form.
        fingerprint: Digest,
        pem: String,
    },
    Keyless {
        #[serde(flatten)]
        signer: Signer,
        demanded_issuer: DemandedText,
        demanded_identity: DemandedText,
        trusted_root: Digest,
    },
}

/// What an issuer or an identity had to be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DemandedText {
    Exact(String),
    Regexp(String),
}

/// Names the signer.
impl fmt::Display for Verified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key { key, fingerprint, .. } => write!(f, "the key {key} ({})", fingerprint.short()),
            Self::Keyless { signer, .. } => write!(f, "{} (issuer {})", signer.identity, signer.issuer),
        }
    }
}

/// One signer of an artifact, as listings show it.
#[derive(Debug, Serialize)]
pub struct SignedBy {
    #[serde(flatten)]
    pub verified: Verified,
    /// The architectures that it was verified for, if the artifact has others too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only: Option<BTreeSet<Arch>>,
}

impl fmt::Display for SignedBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.verified.fmt(f)?;
        self.only.iter().try_for_each(|arches| write!(f, " for {} only", join(arches)))
    }
}

impl Artifact {
    /// Each build of the record, with its architecture if it has one.
    pub fn builds(&self) -> Vec<(Build, Option<Arch>)> {
        if self.slots.is_empty() {
            return vec![(Build::alone(self.root.digest), None)];
        }
        let mut builds = Vec::new();
        for slot in &self.slots {
            builds
                .push((Build { origin: slot.origin, manifest: slot.manifest.digest }, slot.manifest.arch()));
        }
        builds
    }

    /// The signatures that were verified for one build.
    pub fn verified(&self, build: Build) -> Result<Vec<Verified>> {
        let Some(note) = self.meta.text(&build.key()) else { return Ok(Vec::new()) };
        serde_json::from_str(note)
            .map_err(|cause| Error::failed(format!("the note of who signed it cannot be read: {cause}")))
    }

    /// Replaces the note about one build.
    pub fn note_verified(&mut self, build: Build, verified: &[Verified]) {
        self.meta.set(&build.key(), serde_json::json!(verified).to_string());
    }

    /// Who signed it, as far as the notes can be read. This verifies nothing.
    pub fn signed_by(&self) -> Vec<SignedBy> {
        let mut arches_of = BTreeMap::<Verified, BTreeSet<Arch>>::new();
        for (build, arch) in self.builds() {
            for verified in self.verified(build).unwrap_or_default() {
                arches_of.entry(verified).or_default().extend(arch);
            }
        }
        let mut signers = Vec::new();
        for (verified, arches) in arches_of {
            let is_partial = !arches.is_empty() && arches != self.arches;
            signers.push(SignedBy { verified, only: is_partial.then_some(arches) });
        }
        signers
    }
}
