//! Which artifacts reach which blobs.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, Manifest};
use crate::store::{Artifact, Graph, Index, REF_NAME, Store};
use crate::util::error::Result;

/// An artifact's name for people. One that has been superseded also shows its digest.
pub fn label(artifact: &Artifact) -> String {
    if artifact.superseded {
        format!("{} (superseded, {})", artifact.name, artifact.digest().short())
    } else {
        artifact.name.clone()
    }
}

/// The names of the artifacts that need each of `blobs`.
pub fn users(
    index: &Index,
    blobs: &HashSet<Digest>,
    read: impl Fn(&Descriptor) -> Result<Manifest>,
) -> HashMap<Digest, BTreeSet<String>> {
    let mut users: HashMap<Digest, BTreeSet<String>> = HashMap::new();
    if blobs.is_empty() {
        return users;
    }
    let own = index
        .artifacts
        .iter()
        .map(|artifact| (label(artifact), Graph::walk(artifact.roots_with_sboms(), &read)));
    let foreign = index.foreign.iter().map(|entry| {
        let name = entry.annotations.get(REF_NAME).map(|name| crate::util::wording::excerpt(name, 300));
        (name.unwrap_or_else(|| entry.digest.to_string()), Graph::walk([entry], &read))
    });
    for (name, graph) in own.chain(foreign) {
        for blob in graph.blobs.iter().filter(|blob| blobs.contains(&blob.descriptor.digest)) {
            users.entry(blob.descriptor.digest).or_default().insert(name.clone());
        }
    }
    users
}

/// Splits `candidates` into the referrers that are about something in `artifacts`, or about
/// another such referrer, and the rest.
///
/// A referrer is a signature, an attestation or an SBOM, and its subject is the manifest that it is about.
pub fn referrers_of<'a>(
    store: &Store,
    artifacts: impl IntoIterator<Item = &'a Artifact>,
    candidates: Vec<Artifact>,
) -> (Vec<Artifact>, Vec<Artifact>) {
    let mut about = Vec::new();
    let mut rest = Vec::new();
    let mut waiting: BTreeMap<Digest, Vec<Artifact>> = BTreeMap::new();
    for candidate in candidates {
        match candidate.subject.filter(|_| candidate.kind.follows_subject()) {
            Some(subject) => waiting.entry(subject).or_default().push(candidate),
            None => rest.push(candidate),
        }
    }
    let mut held = Vec::new();
    if !waiting.is_empty() {
        let served = artifacts.into_iter().filter(|artifact| artifact.kind.in_registry());
        held.extend(store.walk(served.flat_map(Artifact::roots)).blobs.iter().map(|b| b.descriptor.digest));
    }
    while let Some(subject) = held.pop() {
        for referrer in waiting.remove(&subject).unwrap_or_default() {
            held.push(referrer.root.digest);
            about.push(referrer);
        }
    }
    rest.extend(waiting.into_values().flatten());
    (about, rest)
}
