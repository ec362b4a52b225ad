//! The index as the server sees it. A request reads one [`Snapshot`], and [`Live`] swaps in a new one when
//! the store changes.

use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use crate::store::{Amendment, Artifact, Stamp, Store, View};
use crate::util::error::{Code, Error, Result};
use crate::util::sync::Shared;

/// The store's artifacts at one moment.
#[derive(Clone)]
pub struct Snapshot {
    view: View,
    /// Identifies the version of the store that was read. `None` while there is no store yet.
    pub stamp: Option<Stamp>,
    size: OnceLock<u64>,
    extent: Extent,
}

/// How much of the store a snapshot holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// All but what upstream gave only to a login.
    Public,
    /// What some users' patterns match. The size of the store is not theirs to know.
    Matched,
}

impl std::ops::Deref for Snapshot {
    type Target = View;

    fn deref(&self) -> &View {
        &self.view
    }
}

impl Snapshot {
    fn read(store: &Store) -> Result<Self> {
        // The stamp is taken first: if the index changes meanwhile, the next refresh sees that this snapshot
        // is stale.
        let stamp = store.stamp()?;
        // A store that is being copied into place may have blobs and no index yet.
        let artifacts = if stamp.is_some() { store.index()?.artifacts } else { Vec::new() };
        Ok(Self::new(store, artifacts, stamp))
    }

    fn new(store: &Store, artifacts: Vec<Artifact>, stamp: Option<Stamp>) -> Self {
        let view = View::new(store.clone(), artifacts);
        // Build the name table now. Requests that use it run on the async threads, which must not block.
        view.names();
        Self { view, stamp, size: OnceLock::new(), extent: Extent::Whole }
    }

    /// A snapshot of the same moment that holds only `artifacts`. It may block.
    pub fn part(&self, artifacts: Vec<Artifact>, extent: Extent) -> Self {
        Self { view: self.view.part(artifacts), stamp: self.stamp.clone(), size: OnceLock::new(), extent }
    }

    pub fn is_whole(&self) -> bool {
        self.extent == Extent::Whole
    }

    /// The total size of all blobs, if they can be listed. It may block.
    pub fn size(&self) -> Option<u64> {
        if self.extent == Extent::Matched {
            return None;
        }
        let measure = || Some(self.store.list_blobs(&[].into()).ok()?.into_values().sum());
        self.size.get().copied().or_else(|| measure().inspect(|size| _ = self.size.set(*size)))
    }
}

/// A shared handle to the newest snapshot that could be read.
#[derive(Clone)]
pub struct Live {
    snapshot: Arc<RwLock<Arc<Snapshot>>>,
    /// Held while the snapshot is being replaced or amended.
    reading: Arc<Shared<()>>,
}

impl Live {
    /// Reads the first snapshot. With `wait`, an unreachable bucket is treated as having no store yet.
    pub fn open(store: &Store, wait: bool) -> Result<Self> {
        let first = match Snapshot::read(store) {
            Err(error) if wait && error.code == Some(Code::Unavailable) => {
                Snapshot::new(store, Vec::new(), None)
            }
            first => first?,
        };
        Ok(Self { snapshot: Arc::new(RwLock::new(Arc::new(first))), reading: Arc::default() })
    }

    pub fn get(&self) -> Arc<Snapshot> {
        self.snapshot.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Reads the index again if it has changed, and returns whether it had. On failure the old snapshot
    /// stays.
    pub fn refresh(&self) -> Result<bool> {
        let _alone = self.reading.get();
        let old = self.get();
        // An outage of the bucket ends only when a check finds it reachable again.
        if old.store.outage().is_some() {
            old.store.check_service()?;
        }
        if old.store.stamp()? == old.stamp {
            return Ok(false);
        }
        let new = Snapshot::read(&old.store)?;
        // An index that has vanished must not make the server answer as if the store were empty.
        if new.stamp.is_none() || old.store.stamp()?.is_none() {
            old.store.check_service()?;
            return Err(Error::failed(format!("the index.json of {} is gone", old.store)));
        }
        *self.snapshot.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(new);
        Ok(true)
    }

    /// Lets `write` append to the store's journal, and applies the same records to the snapshot. Returns
    /// false if nothing was written.
    pub fn amend(&self, write: impl FnOnce((&View, &Stamp)) -> Result<Option<Amendment>>) -> Result<bool> {
        let _alone = self.reading.get();
        let old = self.get();
        let written = old.stamp.as_ref().map(|stamp| write((&old, stamp))).transpose()?;
        let Some(Amendment { records, stamp }) = written.flatten() else { return Ok(false) };
        drop(old);
        let mut held = self.snapshot.write().unwrap_or_else(PoisonError::into_inner);
        // This copies the snapshot only if a request is using it right now.
        let snapshot = Arc::make_mut(&mut held);
        snapshot.view.amend(records);
        snapshot.stamp = Some(stamp);
        snapshot.size = OnceLock::new();
        Ok(true)
    }
}
