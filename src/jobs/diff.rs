//! Compares two stores, bundles or locks by what each name stands for.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use serde::Serialize;

use super::bundle::peek;
use crate::kinds::common::lock::Lock;
use crate::kinds::image::pin::ImagePin;
use crate::model::digest::{Checksum, Digest};
use crate::model::manifest::{Descriptor, Manifest};
use crate::model::platform::Arch;
use crate::store::{Artifact, Graph, Index, Kind, Store};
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
    Image(ImagePin),
    Bytes(Checksum, BTreeSet<Arch>),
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
        if path.is_dir() {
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
        let mut names = BTreeMap::new();
        names.extend(lock.images.into_iter().map(|(name, pin)| ((Kind::Image, name), Content::Image(pin))));
        names.extend(
            lock.files
                .into_iter()
                .map(|(url, pin)| ((Kind::File, url), Content::Bytes(pin.digest, [].into()))),
        );
        for (label, pin) in lock.charts {
            // A chart that is listed by its URL is labelled by its file, which is `<name>-<version>`.
            let name = label.split(':').next().unwrap_or_default();
            let name = name.strip_suffix(&format!("-{}", pin.version)).unwrap_or(name);
            let name = crate::kinds::chart::helm::store_name(name, &pin.version);
            names.insert((Kind::Chart, name), Content::Bytes(Checksum::Sha256(pin.digest), [].into()));
        }
        for (distro, arch, pinned) in lock.packages.all() {
            for (file, build) in &pinned.builds {
                let key =
                    (if file.ends_with(".rpm") { Kind::Rpm } else { Kind::Deb }, format!("{distro}/{file}"));
                if let Content::Bytes(_, arches) =
                    names.entry(key).or_insert(Content::Bytes(build.digest, [].into()))
                {
                    arches.insert(arch);
                }
            }
        }
        Self { names, ..Self::default() }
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
    let (a, b) = (Side::read(a)?, Side::read(b)?);
    // What a delta leaves out may be on the other side.
    let read = |blob: &Descriptor| b.manifest(blob).or_else(|_| a.manifest(blob));
    let state = |content: &Content| content.state(&read);
    let with_lock = a.roots.is_none() || b.roots.is_none();
    let mut diff = Diff::default();
    for key in a.names.keys().chain(b.names.keys()).collect::<BTreeSet<_>>() {
        let (kind, name) = key.clone();
        match (a.names.get(key), b.names.get(key)) {
            // No lock pins these.
            _ if with_lock && matches!(kind, Kind::Referrer | Kind::Metadata) => {}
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
    Ok(diff)
}

impl Content {
    fn is(&self, other: &Self) -> bool {
        let pinned = |pin: &ImagePin, arch| pin.get(arch).map(|pin| pin.digest);
        match (self, other) {
            (Self::Held(a), Self::Held(b)) => {
                a.digest() == b.digest() && (a.payload.is_some() || a.root == b.root)
            }
            (Self::Image(a), Self::Image(b)) => {
                Arch::ALL.into_iter().all(|arch| pinned(a, arch) == pinned(b, arch))
            }
            (Self::Bytes(a, _), Self::Bytes(b, _)) => a == b,
            (Self::Held(held), Self::Bytes(pin, _)) | (Self::Bytes(pin, _), Self::Held(held)) => {
                crate::kinds::file::inspect::meets(held, *pin)
                    || held.meta.get(crate::kinds::package::held::CHECKSUM) == Some(&pin.to_string())
            }
            // A lock pins upstream's index, of which a store may hold any part.
            (Self::Held(held), Self::Image(pin)) | (Self::Image(pin), Self::Held(held)) => {
                let compared =
                    Arch::ALL.into_iter().filter_map(|arch| Some((held.slot_for(arch)?, pinned(pin, arch)?)));
                let agreeing: Vec<bool> = compared
                    .map(|(slot, digest)| [slot.origin, slot.manifest.digest].contains(&digest))
                    .collect();
                !agreeing.is_empty() && !agreeing.contains(&false)
            }
            _ => false,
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
            Self::Image(pin) => {
                let digest = pin.digest.or_else(|| pin.arch.values().next().map(|pin| pin.digest));
                let arches = Arch::ALL.into_iter().filter(|arch| pin.covers(*arch)).collect();
                State {
                    digest: digest.map(|digest| digest.to_string()).unwrap_or_default(),
                    size: None,
                    arches,
                }
            }
            Self::Bytes(checksum, arches) => {
                State { digest: checksum.to_string(), size: None, arches: arches.clone() }
            }
        }
    }
}
