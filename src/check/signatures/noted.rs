//! Verifies again the signatures that a record's notes speak of, with no lists and no network.
//!
//! A note says who was demanded, with which key or trusted root, and who had signed. Only the demand is
//! believed: the store must still have a signature that meets it, by the signer that the note names.

use std::collections::BTreeSet;

use super::{Verifier, found};
use crate::crypto::sigstore::{Identity, Pattern, TrustedRoot};
use crate::model::digest::Digest;
use crate::model::manifest::{MAX_DEPTH, MAX_SIZE};
use crate::model::platform::Arch;
use crate::store::signed::{Build, DemandedText, Verified};
use crate::store::{Artifact, Store, View};
use crate::util::error::{Error, Result};
use crate::util::sync::Keyed;

/// The trusted roots that were read from one store, by digest.
#[derive(Default)]
struct StoredRoots(Keyed<Digest, Result<TrustedRoot>>);

/// Verifies the noted signatures of `record` against what the store has, and returns how many there are.
/// With `arch`, the builds for other architectures are left out.
pub fn verify_again(view: &View, record: &Artifact, arch: Option<Arch>) -> Result<usize> {
    let mut count = 0;
    for (build, built_for) in record.builds() {
        if arch.zip(built_for).is_none_or(|(asked, built_for)| asked == built_for) {
            count += verify_build(view, build, &record.verified(build)?)?;
        }
    }
    Ok(count)
}

fn verify_build(view: &View, build: Build, notes: &[Verified]) -> Result<usize> {
    if notes.is_empty() {
        return Ok(0);
    }
    // The signature of an index counts only for the manifests that the index really has.
    let subjects = match leads_to(&view.store, build) {
        true => build.subjects(),
        false => [build.manifest].into(),
    };
    let signatures = found::in_store(view, &subjects);
    for noted in notes {
        if !verifier(view, noted)?.accept(&signatures)?.contains(noted) {
            return Err(Error::failed(format!(
                "its record names {noted} as its signer, and no signature does"
            )));
        }
    }
    Ok(notes.len())
}

/// Whether the build's manifest is its origin, or is below that.
fn leads_to(store: &Store, build: Build) -> bool {
    let mut level = BTreeSet::from([build.origin]);
    for _ in 0..=MAX_DEPTH {
        if level.contains(&build.manifest) {
            return true;
        }
        let indexes = Vec::from_iter(level.iter().filter_map(|digest| store.manifest(digest).ok()));
        level = indexes.iter().flat_map(|index| &index.manifests).map(|child| child.digest).collect();
    }
    false
}

/// The verifier for the demand in a note.
pub fn verifier(view: &View, noted: &Verified) -> Result<Verifier> {
    match noted {
        Verified::Key { key, pem, .. } => Verifier::of_key(key.clone(), pem),
        Verified::Keyless { demanded_issuer, demanded_identity, trusted_root, .. } => {
            let identity =
                Identity { issuer: pattern(demanded_issuer)?, identity: pattern(demanded_identity)? };
            Ok(Verifier::Keyless { identity, root: stored_root(view, trusted_root)? })
        }
    }
}

/// The trusted root that the store has under this digest. It is read once for each view.
pub fn stored_root(view: &View, digest: &Digest) -> Result<TrustedRoot> {
    let read = || TrustedRoot::parse(&view.store.read_blob(digest, MAX_SIZE)?);
    let root = view.derived(StoredRoots::default).0.get_or(*digest, read);
    Result::clone(&root).map_err(|error| error.context("its trusted root"))
}

fn pattern(demanded: &DemandedText) -> Result<Pattern> {
    match demanded {
        DemandedText::Exact(text) => Ok(Pattern::exact(text)),
        DemandedText::Regexp(text) => Pattern::regexp(text),
    }
}
