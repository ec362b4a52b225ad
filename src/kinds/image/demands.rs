//! Works out which signatures an image must have, and checks them for `preflight`.
//!
//! A *demand* is a list's statement of who must have signed. OCI charts use the checks in this file too,
//! since their signatures have the same form.

use std::collections::BTreeSet;

use super::entry::Image;
use crate::check::finding::{Problem, Reason};
use crate::check::remote::{Name, Registry, problem};
use crate::check::report::Report;
use crate::check::signatures::found::{self, Signature};
use crate::check::signatures::{LoadedDemand, Verifier, key_name, meet_all, noted};
use crate::crypto::sigstore::TrustedRoot;
use crate::lock::document::Lock;
use crate::model::digest::Digest;
use crate::model::reference::Reference;
use crate::plan::signatures::{Publisher, SignatureDemand, SignatureRules};
use crate::plan::trusted_root::{RootContent, RootSource};
use crate::plan::want::{Location, Want};
use crate::recording::is_by_hand;
use crate::store::signed::Verified;
use crate::store::{Artifact, View};
use crate::util::error::{Error, Result};
use crate::util::text;

const MAX_KEY_SIZE: u64 = 1 << 20;

impl Image {
    /// Its own name and its alternates, under all of which it is served.
    pub fn names(&self) -> Vec<&Reference> {
        std::iter::once(&self.reference).chain(&self.alternates).collect()
    }
}

impl Want<Image> {
    /// All the signatures that it must have.
    pub fn demands(&self, rules: &SignatureRules) -> Vec<SignatureDemand> {
        let names = self.names();
        // Nobody has decided anything about an image that was derived or recorded, so it must be signed as
        // the listed tags of its repository are.
        let is_decided = !self.verify.is_empty() || (self.is_listed && is_by_hand(self));
        let own = if is_decided { self.verify.clone() } else { rules.of_entries(&names) };
        rules.demands(&names, own)
    }
}

/// Checks that the store has a signature of one of `subjects` for each demand. `record` is what is signed.
pub fn check_stored(
    view: &View,
    lock: &Lock,
    record: &Artifact,
    subjects: &BTreeSet<Digest>,
    demands: &[SignatureDemand],
) -> Result<(), Problem> {
    let mut loaded = Vec::new();
    for demand in demands {
        let verifier = match at_hand(demand, lock) {
            Ok(Some(verifier)) => Ok(verifier),
            Ok(None) => from_store(view, lock, record, demand),
            Err(error) => Err(error),
        };
        loaded.push(LoadedDemand { verifier: verifier.map_err(not_signed)?, origin: demand.origin.clone() });
    }
    judge(&loaded, &found::in_store(view, subjects))
}

/// Whether the same run has checked a store, which has the keys and trusted roots that lists name by URL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StoreWas {
    Checked,
    NotChecked,
}

impl StoreWas {
    pub fn in_run_of(report: &Report) -> Self {
        if report.checked.against.contains(&"store") { Self::Checked } else { Self::NotChecked }
    }
}

/// Checks that the registry's repository `name` serves a signature of one of `subjects` for each demand.
pub async fn check_served(
    registry: &Registry<'_>,
    lock: &Lock,
    name: &Name,
    subjects: &BTreeSet<Digest>,
    demands: &[SignatureDemand],
    store: StoreWas,
) -> Result<(), Problem> {
    let signatures = found::in_registry(&registry.repository(name), subjects).await.map_err(problem)?;
    let mut loaded = Vec::new();
    for demand in demands {
        let origin = demand.origin.clone();
        match at_hand(demand, lock).map_err(not_signed)? {
            Some(verifier) => loaded.push(LoadedDemand { verifier, origin }),
            None if signatures.is_empty() => {
                return Err(not_signed(Error::failed("the registry has no signature of it")));
            }
            None if store == StoreWas::Checked => {}
            None => {
                let message = format!("the key or trusted root for the `verify:` at {origin} is not here");
                return Err(Reason::Unresolved.because(message).hint(
                    "add --store, which has a copy of it, or name it in the list by the path of a file",
                ));
            }
        }
    }
    judge(&loaded, &signatures)
}

fn judge(demands: &[LoadedDemand], signatures: &[Signature]) -> Result<(), Problem> {
    meet_all(demands, signatures).map(drop).map_err(|mut error| {
        error.hint = error.hint.map(|hint| format!("run `stowage download`; if that refuses it, {hint}"));
        not_signed(error)
    })
}

fn not_signed(error: Error) -> Problem {
    Reason::NotSigned.of(error).hint("run `stowage download`, which fetches and checks its signatures")
}

/// The verifier for a demand, if this machine has its key or trusted root outside a store.
fn at_hand(demand: &SignatureDemand, lock: &Lock) -> Result<Option<Verifier>> {
    match &demand.publisher {
        Publisher::Key(location @ Location::Path(path)) if path.exists() => {
            let verifier = Verifier::of_key(key_name(location), &text::read(path, MAX_KEY_SIZE)?);
            verifier.map(Some).map_err(|error| error.context(location))
        }
        Publisher::Key(_) => Ok(None),
        Publisher::Keyless { identity, root } => {
            let root = root_at_hand(&root.clone().unwrap_or_default(), lock);
            Ok(root.map(|root| Verifier::Keyless { identity: identity.clone(), root }))
        }
    }
}

fn root_at_hand(source: &RootSource, lock: &Lock) -> Option<TrustedRoot> {
    match &source.content {
        RootContent::Read(root) => Some(root.clone()),
        // The lock may pin the root that another release had built in.
        RootContent::BuiltIn => Some(TrustedRoot::public())
            .filter(|root| source.pinned(lock).is_none_or(|pin| pin == root.digest())),
        RootContent::AtUrl => None,
    }
}

/// The verifier for a demand, with the store's copy of its key or trusted root.
fn from_store(view: &View, lock: &Lock, record: &Artifact, demand: &SignatureDemand) -> Result<Verifier> {
    match &demand.publisher {
        Publisher::Key(location) => {
            let name = key_name(location);
            let mut notes = record.signed_by().into_iter().map(|signer| signer.verified);
            let note = notes.find(|note| matches!(note, Verified::Key { key, .. } if *key == name));
            let unknown = || Error::failed(format!("no download has checked it against the key {location}"));
            noted::verifier(view, &note.ok_or_else(unknown)?)
        }
        Publisher::Keyless { identity, root } => {
            let source = root.clone().unwrap_or_default();
            let root = match source.pinned(lock) {
                Some(digest) => noted::stored_root(view, &digest)?,
                None => source.stored(view, lock)?,
            };
            Ok(Verifier::Keyless { identity: identity.clone(), root })
        }
    }
}
