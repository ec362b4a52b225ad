//! Describes a store's artifacts for output, as `list` and `gc` show them.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use crate::model::digest::{Digest, Mismatch};
use crate::model::platform::Arch;
use crate::routes::description::{Address, Description};
use crate::store::history::Imported;
use crate::store::signed::SignedBy;
use crate::store::{Artifact, Kind, NEEDS_LOGIN, Store};
use crate::util::sync;

/// Artifacts sorted by kind and name, with their total size.
#[derive(Debug, Serialize)]
pub struct Listing {
    pub artifacts: Vec<ListedArtifact>,
    /// Each blob counts once, however many artifacts share it.
    pub size: u64,
}

/// One artifact in a listing. The fields are its keys in `--json` output.
#[derive(Debug, Serialize)]
pub struct ListedArtifact {
    pub kind: Kind,
    pub name: String,
    /// The digest that a client gets under this name.
    pub digest: Digest,
    pub arches: BTreeSet<Arch>,
    pub platforms: Vec<PlatformEntry>,
    pub size: u64,
    pub components: BTreeSet<String>,
    pub aliases: BTreeSet<String>,
    pub source: Option<String>,
    pub subject: Option<Digest>,
    /// The differences from pinned digests that the user has accepted.
    pub accepted: Vec<Mismatch>,
    /// Whether the name has since moved on to other content.
    pub superseded: bool,
    pub pushed: bool,
    /// Whose signatures `download` has verified.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signed_by: Vec<SignedBy>,
    /// Upstream gave it only to a login or a token.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_login: bool,
    /// The import that brought it, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub imported: Option<Imported>,
    /// Every blob is there with the right size.
    pub whole: bool,
    /// The artifact's component type in a bill of materials.
    #[serde(skip)]
    pub class: &'static str,
    #[serde(skip)]
    pub purl: Option<String>,
}

/// One platform of a listed image.
#[derive(Debug, Serialize)]
pub struct PlatformEntry {
    pub platform: Option<String>,
    pub digest: Digest,
    /// The digest of the upstream index that the manifest came from, or else of the manifest itself.
    pub upstream: Digest,
}

impl Listing {
    /// Puts artifacts in the order that a listing has.
    pub fn sort(artifacts: &mut [Artifact]) {
        artifacts.sort_by(|left, right| {
            (left.kind, &left.name, left.superseded).cmp(&(right.kind, &right.name, right.superseded))
        });
    }

    /// Describes `artifacts`, and checks that the store has their blobs.
    pub fn of(store: &Store, mut artifacts: Vec<Artifact>) -> Self {
        Self::sort(&mut artifacts);
        let mut sizes = HashMap::new();
        let imports = if artifacts.is_empty() { Default::default() } else { store.imports() };
        let looked_at = sync::map(&artifacts, sync::cores(), |artifact| {
            let graph = store.walk(artifact.roots());
            let whole =
                graph.unreadable.is_empty() && graph.blobs.iter().all(|blob| store.has(&blob.descriptor));
            let blobs =
                Vec::from_iter(graph.blobs.iter().map(|blob| (blob.descriptor.digest, blob.descriptor.size)));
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
            ListedArtifact {
                class,
                purl,
                digest: artifact.digest(),
                signed_by: artifact.signed_by(),
                needs_login: artifact.meta.has(&NEEDS_LOGIN),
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
