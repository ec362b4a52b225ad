//! Locks in a bucket: objects that their holders write again every few seconds.
//!
//! Whoever wants a lock writes its own object and then lists them all, so of two rivals at least one
//! sees the other, and steps back. Ages are by the service's clock alone.
//!
//! A lease only keeps writers from spoiling each other's runs. No data depends on it, since a holder can be
//! paused for any time: see `store::sweep`.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::FutureExt;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutResult};

use super::address::Chore;
use super::delete;
use super::service::{Service, wait};
use crate::store::backend::folder::Folder;
use crate::store::backend::{Lock, Turn, lost_lock};
use crate::util::error::{IoContext, Result};
use crate::util::fs;

const LOCKS: &str = ".stowage/locks";
const RENEW_EVERY: Duration = Duration::from_secs(5);
/// A lease that has not been renewed for this many seconds is taken away.
const EXPIRY: i64 = 30;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const CONTENT: &str = "A running stowage holds this lock.\n";

/// A lock on a store in a bucket. It is an object that its holder renews, and it lapses when the renewals
/// stop.
pub struct Lease {
    service: Arc<Service>,
    name: String,
    /// A locked file of the same name. It lets this machine see at once that the holder was killed.
    marker: (PathBuf, File),
    /// Writes the lease again. Set once it is held.
    renewal: Option<Arc<Chore>>,
    renewing: Option<tokio::task::JoinHandle<()>>,
}

/// How the names of a lock's leases start, and those of its rivals.
fn words(lock: Lock) -> (&'static str, &'static [&'static str]) {
    match lock {
        Lock::Adding => ("adding", &["deleting"]),
        Lock::Deleting => ("deleting", &["adding", "deleting"]),
        Lock::Index => ("index", &["index"]),
        Lock::Import => ("import", &["import"]),
    }
}

impl Lease {
    /// Waits until the lock is free, and takes it. `waiting` is called once if it was not free at first.
    pub fn take(service: &Arc<Service>, work: &Folder, lock: Lock, waiting: &dyn Fn()) -> Result<Self> {
        wait(service.for_writing())?;
        let markers = work.root.join(LOCKS);
        let mut pause = Duration::from_millis(20);
        let made = [&markers, &work.ingest()].into_iter().try_for_each(|dir| work.create_dir(dir));
        made.map_err(|error| {
            error.hint("blobs wait there on their way to S3; XDG_CACHE_HOME names another place")
        })?;
        let mut waiting = Some(waiting);
        loop {
            let name = format!("{LOCKS}/{}-{:032x}", words(lock).0, rand::random::<u128>());
            let path = work.root.join(&name);
            let file = work.create(&work.root.join(&name))?;
            file.lock().doing("lock", &path)?;
            let mut lease =
                Self { service: service.clone(), name, marker: (path, file), renewal: None, renewing: None };
            if wait(lease.claim(lock, &markers))? {
                lease.keep_renewing()?;
                return Ok(lease);
            }
            // A rival holds the lock or wants it too. Step back for a random time, so that two rivals do not
            // keep meeting.
            drop(lease);
            waiting.take().inspect(|waiting| waiting());
            service.sleep(pause.mul_f64(0.5 + fastrand::f64()))?;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn keep_renewing(&mut self) -> Result<()> {
        let service = self.service.clone();
        let name = self.name.clone();
        let renewal: Arc<Chore> = Arc::new(move || Box::pin(renew(service.clone(), name.clone()).map(drop)));
        self.renewing =
            wait(async { Ok(self.service.machine.repeat(RENEW_EVERY, Arc::downgrade(&renewal))) })?;
        self.renewal = Some(renewal);
        Ok(())
    }

    /// Writes this lease's object, deletes the leases of dead holders, and returns whether no rival is left.
    async fn claim(&self, lock: Lock, markers: &std::path::Path) -> Result<bool> {
        self.service.put(&self.name, CONTENT).await?;
        let own = self.service.path(&self.name)?;
        let leases = self.service.list(LOCKS, usize::MAX).await?;
        let Some(now) = leases.iter().find(|lease| lease.location == own).map(|own| own.last_modified) else {
            return Err(self.service.unfit("its listings lack what has just been written"));
        };
        // A local marker file that can be locked belongs to a process on this machine that has ended.
        let abandoned = |path: PathBuf| {
            let file = File::options().write(true).open(&path).ok().filter(|file| file.try_lock().is_ok())?;
            Some((path, file))
        };
        let killed = Vec::from_iter(fs::children(markers)?.into_iter().filter_map(abandoned));
        let name = |lease: &ObjectMeta| lease.location.filename().unwrap_or_default().to_owned();
        let (dead, living): (Vec<_>, Vec<_>) =
            leases.into_iter().filter(|lease| lease.location != own).partition(|lease| {
                (now - lease.last_modified).num_seconds() > EXPIRY
                    || killed.iter().any(|(path, _)| path.ends_with(name(lease)))
            });
        for lease in &dead {
            delete::delete(&self.service, &format!("{LOCKS}/{}", name(lease))).await?;
        }
        for (path, _) in killed.iter() {
            let _ = std::fs::remove_file(path);
        }
        Ok(!living.iter().any(|lease| words(lock).1.iter().any(|rival| name(lease).starts_with(rival))))
    }

    /// Tries on this lease's own object whether the service obeys the conditions of a PUT.
    pub async fn check_conditions(&self) -> Result<()> {
        let put_if = async |etag| self.service.put_if(&self.name, CONTENT, etag).await;
        // Both must be refused: the object exists, and does not have this ETag.
        if put_if(None).await? || put_if(Some("\"00000000000000000000000000000000\"")).await? {
            return Err(self
                .service
                .unfit("it ignores the conditions of a PUT, so two writers could undo each other's work"));
        }
        let etag = self.object().await?.e_tag.unwrap_or_default();
        // The true ETag must be accepted. If it is not, try it without quotes, as some versions of Ceph want.
        if !put_if(Some(&etag)).await? {
            self.service.bare_etags.store(true, Relaxed);
            if !put_if(Some(&etag)).await? {
                self.object().await?;
                return Err(self.service.unfit("it refuses a PUT whose condition holds"));
            }
        }
        Ok(())
    }

    /// The lease's own object, unless it has been taken away.
    async fn object(&self) -> Result<ObjectMeta> {
        let lost = || self.service.count(lost_lock(&self.service.address.url("")));
        self.service.head(&self.name).await?.ok_or_else(lost)
    }
}

/// A failure here is not counted, since the next try or [`Turn::confirm`] settles it.
async fn renew(service: Arc<Service>, name: String) -> Option<PutResult> {
    let s3 = &service.direct().ok()?.s3;
    let path = service.path(&name).ok()?;
    let etag = s3.head(&path).await.ok()?.e_tag?;
    s3.put_opts(&path, CONTENT.into(), service.condition(Some(&etag)).into()).await.ok()
}

impl Turn for Lease {
    fn confirm(&self) -> Result<()> {
        wait(async {
            // A conflict while the lease is still there is with its own renewal.
            while !self.service.put_if(&self.name, CONTENT, self.object().await?.e_tag.as_deref()).await? {}
            Ok(())
        })
    }

    fn store_time(&self) -> Result<i64> {
        self.confirm()?;
        Ok(wait(self.object())?.last_modified.timestamp())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let renewing = self.renewing.take().inspect(tokio::task::JoinHandle::abort);
        let released = wait(async {
            if let Some(renewing) = renewing {
                let _ = renewing.await;
            }
            Ok(delete::discard(&self.service, &self.name).await)
        });
        if matches!(released, Ok(true)) {
            let _ = std::fs::remove_file(&self.marker.0);
        }
    }
}
