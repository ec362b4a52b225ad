//! Finds and judges the cosign signatures of a source as Flux does, which is not as a `verify:` rule does.
//!
//! Flux looks for Sigstore *bundles* among the source's referrers. If there is any, even an attestation by
//! someone else, only bundles count. Otherwise it reads the *payloads* under the source's `.sig` tag.

use std::collections::BTreeSet;

use semver::Version;
use serde_json::Value;

use crate::check::finding::{Problem, Reason};
use crate::check::signatures::found::{self, Signature};
use crate::crypto::cosign::BUNDLE_TYPE;
use crate::crypto::sigstore::{self, Identity, Rejection, Signer, TrustedRoot};
use crate::discover::gitops::SignerPatterns;
use crate::model::reference::Reference;
use crate::store::{Artifact, Store};
use crate::util::error::Result;
use crate::util::wording::some_of;

/// The major and minor version of the first source-controller that reads bundles. Flux 2.8 has it.
const FIRST_WITH_BUNDLES: (u64, u64) = (1, 8);
/// A bundle may hold a whole bill of materials.
const MAX_BUNDLE_SIZE: u64 = 128 << 20;
/// How the media types of the bundles end that are too old for Flux.
const OLD_BUNDLES: [&str; 2] = ["version=0.1", "version=0.2"];

/// The signatures of one source that Flux would try. They are all bundles, or all payloads.
pub struct FluxSignatures<'a> {
    source: &'a Reference,
    signatures: Vec<Signature>,
}

impl<'a> FluxSignatures<'a> {
    /// Fails if Flux would find none. `controller` is the version of source-controller, if that is known.
    pub fn find(
        store: &Store,
        source: &'a Reference,
        referrers: &[&Artifact],
        controller: Option<&Version>,
    ) -> Result<Self, Problem> {
        let mut signatures = Vec::new();
        if controller.is_none_or(|version| (version.major, version.minor) >= FIRST_WITH_BUNDLES) {
            for referrer in referrers {
                signatures.extend(bundle_in(store, referrer).map_err(|error| Reason::NeverReady.of(error))?);
            }
        }
        if signatures.is_empty() {
            let tagged = referrers.iter().copied().filter(|referrer| referrer.name.ends_with(".sig"));
            signatures = found::in_referrers(store, tagged);
            signatures.retain(|signature| !signature.is_bundle());
        }
        if !signatures.is_empty() {
            return Ok(Self { source, signatures });
        }
        if found::in_referrers(store, referrers.iter().copied()).is_empty() {
            return Err(unsigned("cosign", source));
        }
        Err(Reason::NeverReady
            .because(format!("no signature of {source} has a form that this Flux reads"))
            .hint("Flux reads a `.sig` tag, and from 2.8 on also a bundle as cosign 3 writes it"))
    }

    fn are_bundles(&self) -> bool {
        self.signatures.iter().any(Signature::is_bundle)
    }

    /// Fails if no key could pass, whichever the Secret has.
    pub fn check_keyed(&self) -> Result<(), Problem> {
        if !self.are_bundles() || self.signatures.iter().any(names_a_key) {
            return Ok(());
        }
        let message = format!(
            "its `secretRef` asks for a key, but {} has only keyless Sigstore bundles, and those hide a `.sig` tag from Flux",
            self.source
        );
        Err(Reason::NeverReady
            .because(message)
            .hint("have it signed with the key by cosign 3, or verify it keyless"))
    }

    /// Fails if Flux cannot apply this `matchOIDCIdentity` to the form that the signatures have.
    pub fn check_matchers(&self, matchers: &[SignerPatterns]) -> Result<(), Problem> {
        let is_single = matches!(matchers, [only] if !only.issuer.is_empty() && !only.subject.is_empty());
        if is_single || !self.are_bundles() {
            return Ok(());
        }
        let message = format!(
            "{} has a Sigstore bundle, for which Flux needs exactly one `matchOIDCIdentity`, with an `issuer` and a `subject`",
            self.source
        );
        Err(Reason::NeverReady
            .because(message)
            .hint("write one, and join several signers' patterns with `|`"))
    }

    /// Passes if the root vouches for one of the signatures, and one of `identities` has made it.
    pub fn check_keyless(&self, root: &TrustedRoot, identities: &[Identity]) -> Result<(), Problem> {
        check_root(root)?;
        let mut refusals = BTreeSet::new();
        let mut has_other_signer = false;
        for signature in &self.signatures {
            for identity in identities {
                let Err(rejection) = signer(signature, root, identity) else { return Ok(()) };
                has_other_signer |=
                    matches!(rejection, Rejection::OtherIdentity(_) | Rejection::OtherIssuer(_));
                refusals.insert(rejection.to_string());
            }
        }
        let hint = if has_other_signer {
            "if that signer is the right one, change `matchOIDCIdentity`"
        } else {
            "if it was signed under another or a newer root, name that with `trusted_root:` in a list"
        };
        let refusals = some_of(&Vec::from_iter(refusals), 3);
        Err(Reason::NeverReady
            .because(format!("no keyless signature of {} passes: {refusals}", self.source))
            .hint(hint))
    }
}

/// The problem of a source that `tool` has not signed.
pub fn unsigned(tool: &str, source: &Reference) -> Problem {
    Reason::NeverReady
        .because(format!("the store has no {tool} signature of {source}, which Flux demands"))
        .hint("have it signed and run `stowage download --update`, or take `verify` out")
}

/// The bundle that Flux reads from a referrer. It must be the only layer, and of version 0.3 or later.
fn bundle_in(store: &Store, referrer: &Artifact) -> Result<Option<Signature>> {
    let manifest = store.manifest(&referrer.root.digest)?;
    let (Some(subject), [layer]) = (&manifest.subject, &manifest.layers[..]) else { return Ok(None) };
    if !layer.media_type.starts_with(BUNDLE_TYPE) {
        return Ok(None);
    }
    let bytes = store.read_blob(&layer.digest, MAX_BUNDLE_SIZE)?;
    let bundle: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let is_current = |media_type: &str| !OLD_BUNDLES.iter().any(|old| media_type.ends_with(old));
    let is_read = bundle["mediaType"].as_str().is_some_and(is_current);
    Ok(is_read.then(|| Signature { subject: subject.digest, layer: layer.clone(), bytes }))
}

/// Whether a bundle was made with a key, as opposed to a certificate.
fn names_a_key(bundle: &Signature) -> bool {
    let bundle: Value = serde_json::from_slice(&bundle.bytes).unwrap_or_default();
    bundle["verificationMaterial"]["publicKey"].is_object()
}

/// Who made a signature. To Flux, an attestation in a bundle is as good as a signature.
fn signer(signature: &Signature, root: &TrustedRoot, identity: &Identity) -> Result<Signer, Rejection> {
    if signature.is_bundle() {
        return sigstore::verify_any_statement(root, identity, &signature.bytes, &signature.subject);
    }
    signature.signer(root, identity)
}

/// Fails for a root that stowage can use and Flux cannot.
fn check_root(root: &TrustedRoot) -> Result<(), Problem> {
    const MEDIA_TYPE: &str = "application/vnd.dev.sigstore.trustedroot+json;version=0.1";
    let root: Value = serde_json::from_slice(root.bytes()).unwrap_or_default();
    let has_url = |log: &Value| log["baseUrl"].as_str().is_some_and(|url| !url.is_empty());
    let why = if root["mediaType"] != MEDIA_TYPE {
        format!("its `mediaType` is not {MEDIA_TYPE}")
    } else if !root["tlogs"].as_array().is_some_and(|logs| logs.iter().any(has_url)) {
        "none of its `tlogs` has a `baseUrl`".to_owned()
    } else {
        return Ok(());
    };
    Err(Reason::NeverReady
        .because(format!("Flux cannot use the trusted root: {why}"))
        .hint("make the root with `cosign trusted-root create`"))
}
