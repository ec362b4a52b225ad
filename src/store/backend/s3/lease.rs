//! Locks in a bucket: objects that their holders write again every few seconds.
//!
//! Whoever wants a lock writes its own object and then lists them all, so of two rivals at least one
//! sees the other, and steps back. Ages are by the service's clock alone.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::service::{Service, runtime, wait};
use crate::store::backend::folder::Folder;
use crate::store::backend::{INDEX, Lock, Turn};
use crate::util::error::{Code, Error, IoContext, Result};
use crate::util::fs;

const LOCKS: &str = ".stowage/locks";
const RENEW_EVERY: Duration = Duration::from_secs(5);
/// A lease that has not been renewed for this many seconds is taken away.
const EXPIRY: i64 = 30;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const CONTENT: &str = "A running stowage holds this lock.\n";

pub struct Lease {
    service: Arc<Service>,
    name: String,
    /// A locked file of the same name. It lets this machine see at once that the holder was killed.
    marker: (PathBuf, File),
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
    pub fn take(service: &Arc<Service>, work: &Folder, lock: Lock, waiting: &dyn Fn()) -> Result<Self> {
        wait(service.for_writing())?;
        let (markers, mut pause) = (work.root.join(LOCKS), Duration::from_millis(20));
        let made = [&markers, &work.ingest()].into_iter().try_for_each(|dir| work.create_dir(dir));
        made.map_err(|error| {
            error.hint("blobs wait there on their way to S3; XDG_CACHE_HOME names another place")
        })?;
        let mut waiting = Some(waiting);
        loop {
            let name = format!("{LOCKS}/{}-{:032x}", words(lock).0, rand::random::<u128>());
            let (path, file) = (work.root.join(&name), work.create(&work.root.join(&name))?);
            file.lock().doing("lock", &path)?;
            let mut lease = Self { service: service.clone(), name, marker: (path, file), renewing: None };
            if wait(lease.claim(lock, &markers))? {
                let (service, name) = (service.clone(), lease.name.clone());
                lease.renewing = Some(runtime()?.spawn(keep_renewing(service, name)));
                return Ok(lease);
            }
            drop(lease);
            waiting.take().inspect(|waiting| waiting());
            std::thread::sleep(pause.mul_f64(0.5 + fastrand::f64()));
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Returns whether it has no living rival.
    async fn claim(&self, lock: Lock, markers: &std::path::Path) -> Result<bool> {
        self.service.put(&self.name, CONTENT).await?;
        let (own, leases) = (self.service.path(&self.name)?, self.service.list(LOCKS, usize::MAX).await?);
        let Some(now) = leases.iter().find(|lease| lease.location == own).map(|own| own.last_modified) else {
            return Err(self.unfit("its listings lack what has just been written"));
        };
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
        if !dead.is_empty() {
            self.service.delete(dead.into_iter().map(|lease| lease.location).collect()).await?;
            self.fence().await?;
        }
        killed.iter().for_each(|(path, _)| drop(std::fs::remove_file(path)));
        Ok(!living.iter().any(|lease| words(lock).1.iter().any(|rival| name(lease).starts_with(rival))))
    }

    /// Gives the index another ETag, so that a commit which a holder had begun cannot land later.
    async fn fence(&self) -> Result<()> {
        let Some((mut index, etag)) = self.service.get(INDEX, u64::MAX).await? else { return Ok(()) };
        index.push(b'\n');
        // If it has changed meanwhile, that does as well.
        self.service.put_if(INDEX, index, Some(&etag)).await.map(drop)
    }

    /// Tries on this lease's own object whether the service obeys the conditions of a PUT.
    pub async fn check_conditions(&self) -> Result<()> {
        let put_if = async |etag| self.service.put_if(&self.name, CONTENT, etag).await;
        if put_if(None).await? || put_if(Some("\"00000000000000000000000000000000\"")).await? {
            return Err(
                self.unfit("it ignores the conditions of a PUT, so two writers could undo each other's work")
            );
        }
        let etag = self.service.head(&self.name).await?.and_then(|own| own.e_tag).unwrap_or_default();
        if !put_if(Some(&etag)).await? {
            self.service.bare_etags.store(true, Relaxed);
            if !put_if(Some(&etag)).await? {
                return Err(self.unfit("it refuses a PUT whose condition holds"));
            }
        }
        Ok(())
    }

    fn unfit(&self, why: &str) -> Error {
        Error::failed(format!(
            "the service of {} is not fit for writing: {why}",
            self.service.address.url("")
        ))
        .hint("upgrade it; or keep the store in a folder, copy that to the bucket, and only read from there")
    }
}

/// A failure here is not counted, since the next try or [`Turn::confirm`] settles it.
async fn keep_renewing(service: Arc<Service>, name: String) {
    let renew = async || {
        let (s3, path) = (&service.direct().ok()?.s3, service.path(&name).ok()?);
        let etag = s3.head(&path).await.ok()?.e_tag?;
        s3.put_opts(&path, CONTENT.into(), service.condition(Some(&etag)).into()).await.ok()
    };
    loop {
        tokio::time::sleep(RENEW_EVERY).await;
        renew().await;
    }
}

impl Turn for Lease {
    fn confirm(&self) -> Result<()> {
        wait(async {
            // A conflict with the lease still there is with its own renewal.
            while let Some(own) = self.service.head(&self.name).await? {
                if self.service.put_if(&self.name, CONTENT, own.e_tag.as_deref()).await? {
                    return Ok(());
                }
            }
            let store = self.service.address.url("");
            let lost =
                Error::failed(format!("this run lost its lock on {store}, after {EXPIRY} s out of touch"));
            Err(self
                .service
                .count(lost.hint("run it again; the store is whole").with_code(Code::Unavailable)))
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let renewing = self.renewing.take().inspect(tokio::task::JoinHandle::abort);
        let released = wait(async {
            if let Some(renewing) = renewing {
                let _ = renewing.await;
            }
            Ok(self.service.direct()?.s3.delete(&self.service.path(&self.name)?).await)
        });
        if matches!(released, Ok(Ok(()))) {
            let _ = std::fs::remove_file(&self.marker.0);
        }
    }
}
