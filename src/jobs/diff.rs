//! The `diff` job: compares two stores, bundles or locks, by the content that each name stands for. The two
//! sides need not be of the same sort.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use serde::Serialize;

use super::bundle::peek;
use crate::kinds;
use crate::lock::document::Lock;
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, Manifest};
use crate::model::platform::Arch;
use crate::routes::description::Pinned;
use crate::store::{Artifact, Graph, Index, Kind, Store};
use crate::util::error::{Error, Result};

/// What has changed from the first side to the second.
#[derive(Debug, Default, Serialize)]
pub struct Diff {
    pub added: Vec<DiffEntry>,
    pub removed: Vec<DiffEntry>,
    pub changed: Vec<Change>,
    pub unchanged: usize,
    /// The bytes that the second side has and the first lacks. `None` if either is a lock, which has no
    /// sizes.
    pub new_size: Option<u64>,
}

/// A name that only one side has.
#[derive(Debug, Serialize)]
pub struct DiffEntry {
    pub kind: Kind,
    pub name: String,
    #[serde(flatten)]
    pub state: ContentSummary,
}

/// A name that stands for different content on the two sides.
#[derive(Debug, Serialize)]
pub struct Change {
    pub kind: Kind,
    pub name: String,
    pub from: ContentSummary,
    pub to: ContentSummary,
}

/// What one side has under a name.
#[derive(Debug, Serialize)]
pub struct ContentSummary {
    pub digest: String,
    pub size: Option<u64>,
    pub arches: BTreeSet<Arch>,
}

/// What a name stands for: an artifact of a store or bundle, or a pin of a lock.
enum Content {
    Held(Box<Artifact>),
    Pinned(Pinned),
}

/// One of the two things that are compared.
#[derive(Default)]
struct Side {
    names: BTreeMap<(Kind, String), Content>,
    store: Option<Store>,
    /// The manifests that a bundle carries.
    manifests: HashMap<Digest, Manifest>,
    /// The root manifests of all artifacts, for working out sizes. `None` for a lock.
    roots: Option<Vec<Descriptor>>,
}

impl Side {
    fn read(path: &Path) -> Result<Self> {
        if Store::is_meant(path) {
            let store = Store::open(path)?;
            return Ok(Self { store: Some(store.clone()), ..Self::of_index(store.index()?) });
        }
        if peek::is_bundle(path) {
            let bundle = peek::peek(path, true)?;
            return Ok(Self { manifests: bundle.manifests, ..Self::of_index(bundle.index) });
        }
        if !path.exists() {
            return Err(Error::invalid(format!("there is no store, bundle or lock at {}", path.display())));
        }
        Lock::load_to_show(path)
            .map(|lock| Self::of_lock(&lock))
            .map_err(|error| error.hint("`diff` takes stores, bundles and locks"))
    }

    fn of_index(index: Index) -> Self {
        let roots = Some(index.roots().cloned().collect());
        let current = index.artifacts.into_iter().filter(|artifact| !artifact.superseded);
        let names =
            current.map(|held| ((held.kind, held.name.clone()), Content::Held(Box::new(held)))).collect();
        Self { names, roots, ..Self::default() }
    }

    fn of_lock(lock: &Lock) -> Self {
        let pins = kinds::ALL.into_iter().flat_map(|kind| kind.pinned(lock));
        Self {
            names: pins.map(|pin| ((pin.kind, pin.name.clone()), Content::Pinned(pin))).collect(),
            ..Self::default()
        }
    }

    fn manifest(&self, blob: &Descriptor) -> Result<Manifest> {
        match (&self.store, self.manifests.get(&blob.digest)) {
            (_, Some(manifest)) => Ok(manifest.clone()),
            (Some(store), _) => store.manifest(&blob.digest),
            _ => Err(Error::failed("it is not there")),
        }
    }
}

/// Compares the store, bundle or lock at `before` with the one at `after`.
pub fn diff(before: &Path, after: &Path) -> Result<Diff> {
    compare(Side::read(before)?, Side::read(after)?)
}

/// Compares two locks that are in memory.
pub fn diff_locks(before: &Lock, after: &Lock) -> Result<Diff> {
    compare(Side::of_lock(before), Side::of_lock(after))
}

fn compare(before: Side, after: Side) -> Result<Diff> {
    // A manifest that a delta leaves out may be on the other side.
    let read = |blob: &Descriptor| after.manifest(blob).or_else(|_| before.manifest(blob));
    let state = |content: &Content| content.state(&read);
    let with_lock = before.roots.is_none() || after.roots.is_none();
    let mut diff = Diff::default();
    for key in before.names.keys().chain(after.names.keys()).collect::<BTreeSet<_>>() {
        let (kind, name) = key.clone();
        match (before.names.get(key), after.names.get(key)) {
            // A lock pins only the kinds that lists name, and not others such as referrers. Those are left
            // out of a comparison with a lock.
            _ if with_lock && !kinds::rules(kind).is_listed => {}
            (Some(from), Some(to)) if from.is_same_as(to) => diff.unchanged += 1,
            (Some(from), Some(to)) => {
                diff.changed.push(Change { kind, name, from: state(from), to: state(to) })
            }
            (Some(from), None) => diff.removed.push(DiffEntry { kind, name, state: state(from) }),
            (None, to) => diff.added.extend(to.map(|to| DiffEntry { kind, name, state: state(to) })),
        }
    }
    if let (Some(old), Some(new)) = (&before.roots, &after.roots) {
        // Walk only the roots that are new, and then take out the blobs that the first side has too.
        let shared: HashSet<Digest> = old.iter().map(|root| root.digest).collect();
        let mut new = Graph::walk(new.iter().filter(|root| !shared.contains(&root.digest)), read);
        if !new.blobs.is_empty() {
            let old = Graph::walk(old, read).blobs;
            let old: HashSet<Digest> = old.iter().map(|blob| blob.descriptor.digest).collect();
            new.blobs.retain(|blob| !old.contains(&blob.descriptor.digest));
        }
        diff.new_size = Some(new.size());
    }
    // If a bucket was unreachable, what was read from it may be incomplete.
    [&before, &after].into_iter().find_map(|side| side.store.as_ref()?.outage()).map_or(Ok(diff), Err)
}

impl Content {
    fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            // Two images may answer with the same upstream index and hold different platforms of it, which
            // shows in their roots.
            (Self::Held(left), Self::Held(right)) => {
                left.digest() == right.digest() && (left.payload.is_some() || left.root == right.root)
            }
            // Pins with a digest for each architecture are compared by those alone.
            (Self::Pinned(left), Self::Pinned(right)) => {
                left.by_arch == right.by_arch && (left.checksum == right.checksum || !left.by_arch.is_empty())
            }
            (Self::Held(held), Self::Pinned(pin)) | (Self::Pinned(pin), Self::Held(held))
                if held.payload.is_some() =>
            {
                kinds::has_pinned_payload(held, pin)
            }
            // A lock pins upstream's index, and a store may hold only some of its platforms. Compare those
            // that both have.
            (Self::Held(held), Self::Pinned(pin)) | (Self::Pinned(pin), Self::Held(held)) => {
                let compared =
                    pin.by_arch.iter().filter_map(|(arch, digest)| Some((held.slot_for(*arch)?, digest)));
                let agreeing = Vec::from_iter(
                    compared.map(|(slot, digest)| [slot.origin, slot.manifest.digest].contains(digest)),
                );
                !agreeing.is_empty() && !agreeing.contains(&false)
            }
        }
    }

    fn state(&self, read: &impl Fn(&Descriptor) -> Result<Manifest>) -> ContentSummary {
        match self {
            Self::Held(held) => {
                let whole =
                    || Some(Graph::walk(held.roots(), read)).filter(|graph| graph.unreadable.is_empty());
                let size =
                    held.payload.as_ref().map(|payload| payload.size).or_else(|| Some(whole()?.size()));
                ContentSummary { digest: held.digest().to_string(), size, arches: held.arches.clone() }
            }
            Self::Pinned(pin) => ContentSummary {
                digest: pin.checksum.map(|checksum| checksum.to_string()).unwrap_or_default(),
                size: None,
                arches: pin.arches.clone(),
            },
        }
    }
}
