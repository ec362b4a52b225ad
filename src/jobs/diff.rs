//! Compares two stores, bundles or locks by what each name stands for.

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
use crate::store::{Artifact, Graph, Index, Kind, Role, Store};
use crate::util::error::{Error, Result};

#[derive(Debug, Default, Serialize)]
pub struct Diff {
    pub added: Vec<Entry>,
    pub removed: Vec<Entry>,
    pub changed: Vec<Change>,
    pub unchanged: usize,
    /// The bytes that the second has and the first lacks. A lock has no sizes.
    pub new_size: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct Entry {
    pub kind: Kind,
    pub name: String,
    #[serde(flatten)]
    pub state: State,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub kind: Kind,
    pub name: String,
    pub from: State,
    pub to: State,
}

#[derive(Debug, Serialize)]
pub struct State {
    pub digest: String,
    pub size: Option<u64>,
    pub arches: BTreeSet<Arch>,
}

enum Content {
    Held(Box<Artifact>),
    Pinned(Pinned),
}

#[derive(Default)]
struct Side {
    names: BTreeMap<(Kind, String), Content>,
    store: Option<Store>,
    manifests: HashMap<Digest, Manifest>,
    /// `None` for a lock.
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
        Lock::load(path)
            .map(Self::of_lock)
            .map_err(|error| error.hint("`diff` takes stores, bundles and locks"))
    }

    fn of_index(index: Index) -> Self {
        let roots = Some(index.roots().cloned().collect());
        let current = index.artifacts.into_iter().filter(|artifact| !artifact.superseded);
        let names =
            current.map(|held| ((held.kind, held.name.clone()), Content::Held(Box::new(held)))).collect();
        Self { names, roots, ..Self::default() }
    }

    fn of_lock(lock: Lock) -> Self {
        let pins = kinds::ALL.into_iter().flat_map(|kind| kind.pinned(&lock));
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

pub fn diff(a: &Path, b: &Path) -> Result<Diff> {
    let a = Side::read(a)?;
    let b = Side::read(b)?;
    // What a delta leaves out may be on the other side.
    let read = |blob: &Descriptor| b.manifest(blob).or_else(|_| a.manifest(blob));
    let state = |content: &Content| content.state(&read);
    let with_lock = a.roots.is_none() || b.roots.is_none();
    let mut diff = Diff::default();
    for key in a.names.keys().chain(b.names.keys()).collect::<BTreeSet<_>>() {
        let (kind, name) = key.clone();
        match (a.names.get(key), b.names.get(key)) {
            // No lock pins these.
            _ if with_lock && matches!(kind.role(), Role::Referrer | Role::Companion) => {}
            (Some(from), Some(to)) if from.is(to) => diff.unchanged += 1,
            (Some(from), Some(to)) => {
                diff.changed.push(Change { kind, name, from: state(from), to: state(to) })
            }
            (Some(from), None) => diff.removed.push(Entry { kind, name, state: state(from) }),
            (None, to) => diff.added.extend(to.map(|to| Entry { kind, name, state: state(to) })),
        }
    }
    if let (Some(old), Some(new)) = (&a.roots, &b.roots) {
        let shared: HashSet<Digest> = old.iter().map(|root| root.digest).collect();
        let mut new = Graph::walk(new.iter().filter(|root| !shared.contains(&root.digest)), read);
        if !new.blobs.is_empty() {
            let old = Graph::walk(old, read).blobs;
            let old: HashSet<Digest> = old.iter().map(|blob| blob.descriptor.digest).collect();
            new.blobs.retain(|blob| !old.contains(&blob.descriptor.digest));
        }
        diff.new_size = Some(new.size());
    }
    [&a, &b].into_iter().find_map(|side| side.store.as_ref()?.outage()).map_or(Ok(diff), Err)
}

impl Content {
    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Held(a), Self::Held(b)) => {
                a.digest() == b.digest() && (a.payload.is_some() || a.root == b.root)
            }
            (Self::Pinned(a), Self::Pinned(b)) => {
                a.by_arch == b.by_arch && (a.checksum == b.checksum || !a.by_arch.is_empty())
            }
            (Self::Held(held), Self::Pinned(pin)) | (Self::Pinned(pin), Self::Held(held))
                if held.payload.is_some() =>
            {
                kinds::has_pinned_payload(held, pin)
            }
            // A lock pins upstream's index, of which a store may hold any part.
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

    fn state(&self, read: &impl Fn(&Descriptor) -> Result<Manifest>) -> State {
        match self {
            Self::Held(held) => {
                let whole =
                    || Some(Graph::walk(held.roots(), read)).filter(|graph| graph.unreadable.is_empty());
                let size =
                    held.payload.as_ref().map(|payload| payload.size).or_else(|| Some(whole()?.size()));
                State { digest: held.digest().to_string(), size, arches: held.arches.clone() }
            }
            Self::Pinned(pin) => State {
                digest: pin.checksum.map(|checksum| checksum.to_string()).unwrap_or_default(),
                size: None,
                arches: pin.arches.clone(),
            },
        }
    }
}
