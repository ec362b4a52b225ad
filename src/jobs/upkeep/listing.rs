//! What a store holds, one entry for each artifact.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use crate::model::digest::{Digest, Mismatch};
use crate::model::platform::Arch;
use crate::routes::description::{Address, Description};
use crate::store::history::Imported;
use crate::store::{Artifact, Kind, Store};
use crate::util::sync;

#[derive(Debug, Serialize)]
pub struct Listing {
    pub artifacts: Vec<Entry>,
    /// Each blob counts once, however many artifacts share it.
    pub size: u64,
}

#[derive(Debug, Serialize)]
pub struct Entry {
    pub kind: Kind,
    pub name: String,
    /// What a client gets under the name.
    pub digest: Digest,
    pub arches: BTreeSet<Arch>,
    pub platforms: Vec<PlatformEntry>,
    pub size: u64,
    pub components: BTreeSet<String>,
    pub aliases: BTreeSet<String>,
    pub source: Option<String>,
    pub subject: Option<Digest>,
    pub accepted: Vec<Mismatch>,
    pub superseded: bool,
    pub pushed: bool,
    /// The import that brought it, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub imported: Option<Imported>,
    /// Every blob is there with the right size.
    pub whole: bool,
    /// Its type and package URL in a bill of materials.
    #[serde(skip)]
    pub class: &'static str,
    #[serde(skip)]
    pub purl: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct PlatformEntry {
    pub platform: Option<String>,
    pub digest: Digest,
    /// The upstream index that it came from, or itself.
    pub upstream: Digest,
}

impl Listing {
    pub fn of(store: &Store, mut artifacts: Vec<Artifact>) -> Self {
        artifacts.sort_by(|a, b| (a.kind, &a.name, a.superseded).cmp(&(b.kind, &b.name, b.superseded)));
        let mut sizes = HashMap::new();
        let imports = if artifacts.is_empty() { Default::default() } else { store.imports() };
        let looked_at = sync::map(&artifacts, sync::cores(), |artifact| {
            let graph = store.walk(artifact.roots());
            let whole = graph.unreadable.is_empty() && graph.blobs.iter().all(|b| store.has(&b.descriptor));
            let blobs = Vec::from_iter(graph.blobs.iter().map(|b| (b.descriptor.digest, b.descriptor.size)));
            (blobs, graph.size(), whole)
        });
        let entry = |(artifact, (blobs, size, whole)): (Artifact, (Vec<_>, u64, bool))| {
            sizes.extend(blobs);
            let platforms = artifact.slots.iter().map(|slot| PlatformEntry {
                platform: slot.manifest.platform.as_ref().map(ToString::to_string),
                digest: slot.manifest.digest,
                upstream: slot.origin,
            });
            let Description { class, purl, .. } =
                crate::kinds::of(artifact.kind).describe(&artifact, &Address::default());
            Entry {
                class,
                purl,
                digest: artifact.digest(),
                imported: imports.of(&artifact).cloned(),
                platforms: platforms.collect(),
                size: artifact.payload.as_ref().map_or(size, |payload| payload.size),
                whole,
                kind: artifact.kind,
                name: artifact.name,
                arches: artifact.arches,
                components: artifact.components,
                aliases: artifact.aliases,
                source: artifact.source,
                subject: artifact.subject,
                accepted: artifact.accepted,
                superseded: artifact.superseded,
                pushed: artifact.pushed,
            }
        };
        let artifacts = artifacts.into_iter().zip(looked_at).map(entry).collect();
        Self { artifacts, size: sizes.into_values().fold(0, u64::saturating_add) }
    }
}
