//! The store as it was at one moment, and the switch to the next such moment.

use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;

use crate::store::{Stamp, Store, View};
use crate::util::error::{Error, Result};
use crate::util::sync::Shared;

/// What one `index.json` says.
pub struct Snapshot {
    view: View,
    /// `None` while there is no store yet.
    pub stamp: Option<Stamp>,
    size: OnceLock<u64>,
}

impl std::ops::Deref for Snapshot {
    type Target = View;

    fn deref(&self) -> &View {
        &self.view
    }
}

impl Snapshot {
    fn read(store: &Store) -> Result<Self> {
        // Taken first: if the index changes meanwhile, the next look finds this one stale.
        let stamp = store.stamp();
        // Blobs may be copied into place ahead of their index.
        let artifacts = if stamp.is_some() { store.index()?.artifacts } else { Vec::new() };
        let view = View::new(store.clone(), artifacts);
        // Made now, since requests that need them run on the async threads.
        view.names();
        Ok(Self { view, stamp, size: OnceLock::new() })
    }

    /// The bytes of all blobs on disk. It may block.
    pub fn size(&self) -> u64 {
        *self.size.get_or_init(|| self.store.list_blobs(&[].into()).unwrap_or_default().into_values().sum())
    }
}

/// The newest snapshot that could be read.
#[derive(Clone)]
pub struct Live {
    snapshot: Arc<ArcSwap<Snapshot>>,
    reading: Arc<Shared<()>>,
}

impl Live {
    pub fn open(store: &Store) -> Result<Self> {
        Ok(Self {
            snapshot: Arc::new(ArcSwap::from_pointee(Snapshot::read(store)?)),
            reading: Arc::default(),
        })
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
            return Err(Error::failed(format!("the index.json of {} is gone", old.store)));
        }
        self.snapshot.store(Arc::new(new));
        Ok(true)
    }
}
