//! The store as it was at one moment, and the switch to the next such moment.

use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;

use super::digest_cache::RepoDigests;
use super::page;
use crate::compat::epiphany::epirepo;
use crate::store::names::Names;
use crate::store::{Artifact, Stamp, Store};
use crate::util::error::{Error, Result};
use crate::util::sync::{Keyed, Shared};

/// What one `index.json` says. Each route keeps here what it derives from that, made on first use.
pub struct Snapshot {
    pub store: Store,
    pub artifacts: Vec<Artifact>,
    pub names: Names,
    /// `None` while there is no store yet.
    pub stamp: Option<Stamp>,
    size: OnceLock<u64>,
    pub digests: Keyed<String, RepoDigests>,
    pub files: OnceLock<crate::kinds::file::routes::Paths>,
    pub grid: OnceLock<page::Grid>,
    pub charts: crate::kinds::chart::routes::Cache,
    pub packages: crate::kinds::package::routes::Cache,
    pub epirepo: epirepo::Cache,
}

impl Snapshot {
    fn read(store: &Store) -> Result<Self> {
        // Taken first: if the index changes meanwhile, the next look finds this one stale.
        let stamp = store.stamp();
        let artifacts = store.index()?.artifacts;
        Ok(Self {
            store: store.clone(),
            names: Names::new(&artifacts),
            artifacts,
            stamp,
            size: OnceLock::new(),
            digests: Keyed::default(),
            files: OnceLock::new(),
            grid: OnceLock::new(),
            charts: Default::default(),
            packages: Default::default(),
            epirepo: Default::default(),
        })
    }

    /// The bytes of all blobs on disk. It may block.
    pub fn size(&self) -> u64 {
        *self.size.get_or_init(|| {
            let blobs = std::fs::read_dir(self.store.blob_dir()).into_iter().flatten().flatten();
            blobs.filter_map(|blob| blob.metadata().ok()).map(|meta| meta.len()).sum()
        })
    }

    /// What each name stands for now.
    pub fn current(&self) -> impl Iterator<Item = &Artifact> {
        self.artifacts.iter().filter(|artifact| !artifact.superseded)
    }
}

/// A value made on first use, by one caller while the others wait. A failure is not kept.
pub struct Lazy<T>(Shared<Option<Arc<T>>>);

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(Shared::default())
    }
}

impl<T> Lazy<T> {
    /// It blocks, so it is not for the async threads.
    pub fn get_or_try<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<Arc<T>, E> {
        let mut held = self.0.get();
        match &*held {
            Some(value) => Ok(value.clone()),
            None => Ok(held.insert(Arc::new(make()?)).clone()),
        }
    }
}

/// The newest snapshot that could be read.
pub struct Live {
    snapshot: ArcSwap<Snapshot>,
    reading: Shared<()>,
}

impl Live {
    pub fn open(store: &Store) -> Result<Self> {
        Ok(Self { snapshot: ArcSwap::from_pointee(Snapshot::read(store)?), reading: Shared::default() })
    }

    pub fn get(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// Takes up a changed index, and says whether there was one. On failure the old one stays.
    pub fn refresh(&self) -> Result<bool> {
        let _alone = self.reading.get();
        let old = self.get();
        if old.store.stamp() == old.stamp {
            return Ok(false);
        }
        let new = Snapshot::read(&old.store)?;
        if new.stamp.is_none() || old.store.stamp().is_none() {
            return Err(Error::failed(format!("{} is gone", old.store.index_path().display())));
        }
        self.snapshot.store(Arc::new(new));
        Ok(true)
    }
}
