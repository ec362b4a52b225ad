//! The store as it was at one moment, and the switch to the next such moment.

use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use crate::store::{Amendment, Artifact, Stamp, Store, View};
use crate::util::error::{Code, Error, Result};
use crate::util::sync::Shared;

/// What one `index.json` says.
#[derive(Clone)]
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
        let stamp = store.stamp()?;
        // Blobs may be copied into place ahead of their index.
        let artifacts = if stamp.is_some() { store.index()?.artifacts } else { Vec::new() };
        Ok(Self::new(store, artifacts, stamp))
    }

    fn new(store: &Store, artifacts: Vec<Artifact>, stamp: Option<Stamp>) -> Self {
        let view = View::new(store.clone(), artifacts);
        // Made now, since requests that need them run on the async threads.
        view.names();
        Self { view, stamp, size: OnceLock::new() }
    }

    /// The bytes of all blobs, if they can be listed. It may block.
    pub fn size(&self) -> Option<u64> {
        let measure = || Some(self.store.list_blobs(&[].into()).ok()?.into_values().sum());
        self.size.get().copied().or_else(|| measure().inspect(|size| _ = self.size.set(*size)))
    }
}

/// The newest snapshot that could be read.
#[derive(Clone)]
pub struct Live {
    snapshot: Arc<RwLock<Arc<Snapshot>>>,
    reading: Arc<Shared<()>>,
}

impl Live {
    /// With `wait`, a bucket that cannot be reached is as one with no store yet.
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

    /// Takes up a changed index, and says whether there was one. On failure the old one stays.
    pub fn refresh(&self) -> Result<bool> {
        let _alone = self.reading.get();
        let old = self.get();
        if old.store.outage().is_some() {
            old.store.check_service()?;
        }
        if old.store.stamp()? == old.stamp {
            return Ok(false);
        }
        let new = Snapshot::read(&old.store)?;
        if new.stamp.is_none() || old.store.stamp()?.is_none() {
            old.store.check_service()?;
            return Err(Error::failed(format!("the index.json of {} is gone", old.store)));
        }
        *self.snapshot.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(new);
        Ok(true)
    }

    /// Takes up what `write` has added to the journal, and says whether it could write.
    pub fn amend(&self, write: impl FnOnce((&View, &Stamp)) -> Result<Option<Amendment>>) -> Result<bool> {
        let _alone = self.reading.get();
        let old = self.get();
        let written = old.stamp.as_ref().map(|stamp| write((&old, stamp))).transpose()?;
        let Some(Amendment { records, stamp }) = written.flatten() else { return Ok(false) };
        drop(old);
        let mut held = self.snapshot.write().unwrap_or_else(PoisonError::into_inner);
        // It is copied only if a request is using it just now.
        let snapshot = Arc::make_mut(&mut held);
        snapshot.view.amend(records);
        (snapshot.stamp, snapshot.size) = (Some(stamp), OnceLock::new());
        Ok(true)
    }
}
