//! Requests to the S3 service, and what is known of its health.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload, UpdateVersion};
use tokio::runtime::Runtime;

use super::address::{Address, Connection, Machine, Patience};
use super::refusal;
use crate::store::backend::{LAYOUT, too_large};
use crate::util::error::{Error, Result};
use crate::util::sync::Shared;

/// It drives the connections of blocking calls, so that these may be made from any thread.
fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build());
    RUNTIME.as_ref().map_err(|cause| Error::failed(format!("cannot start: {cause}")))
}

/// Blocks the calling thread until `work` is done. The store's interface is blocking, and S3's client is not.
pub fn wait<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let _entered = runtime()?.enter();
    // The caller may be a task, whose budget would run out with nobody to renew it.
    futures_executor::block_on(tokio::task::unconstrained(work))
}

/// The recent failures of the service.
#[derive(Default)]
struct Health {
    failures: u64,
    last: Option<Error>,
    /// While this is set, requests fail with it and are not sent.
    down: Option<Error>,
}

/// The connections to one S3 service, and what has been learned about its behaviour.
pub struct Service {
    pub address: Address,
    pub machine: Arc<dyn Machine>,
    /// A command waits for the service, and then gives up for good. A server answers at once, and recovers.
    pub is_for_server: bool,
    /// Three clients, each made on first use: for [`Service::direct`], [`Service::for_writing`] and
    /// [`Service::for_streaming`].
    connections: [OnceLock<Result<Connection>>; 3],
    /// Whether the bucket was found. Until then, a failure is most likely a wrong setting.
    found: AtomicBool,
    /// Some versions of Ceph take an ETag in a condition only without its quotes.
    pub bare_etags: AtomicBool,
    /// Set once an answer has shown that the bucket keeps older versions of its objects.
    pub keeps_versions: AtomicBool,
    health: Shared<Health>,
}

/// Paces the attempts of one request.
pub struct Attempts<'a> {
    machine: &'a dyn Machine,
    give_up_at: Duration,
    pause: Duration,
}

impl Attempts<'_> {
    /// Waits for the next attempt, and returns false if it is time to give up.
    pub async fn wait_for_next(&mut self) -> bool {
        if self.machine.elapsed() >= self.give_up_at {
            return false;
        }
        self.machine.sleep(self.pause).await;
        self.pause = (self.pause * 3).min(Duration::from_secs(5));
        true
    }
}

impl Service {
    pub fn new(address: Address, machine: Arc<dyn Machine>, is_for_server: bool) -> Self {
        Self {
            address,
            machine,
            is_for_server,
            connections: Default::default(),
            found: AtomicBool::default(),
            bare_etags: AtomicBool::default(),
            keeps_versions: AtomicBool::default(),
            health: Shared::default(),
        }
    }

    /// For a request that the library does not send again by itself.
    pub fn attempts(&self, connection: &Connection) -> Attempts<'_> {
        let give_up_at = self.machine.elapsed() + connection.retry;
        Attempts { machine: &*self.machine, give_up_at, pause: Duration::from_millis(10) }
    }

    /// Blocks for a while.
    pub fn sleep(&self, time: Duration) -> Result<()> {
        wait(async {
            self.machine.sleep(time).await;
            Ok(())
        })
    }

    pub fn path(&self, name: &str) -> Result<Path> {
        Path::parse(format!("{}{name}", self.address.prefix))
            .map_err(|cause| Error::failed(cause.to_string()))
    }

    fn connection(&self, at: usize, patience: Patience) -> Result<&Connection> {
        let connection = self.connections[at].get_or_init(|| self.machine.connect(&self.address, patience));
        connection.as_ref().map_err(|error| self.count(error.clone()))
    }

    /// For what is tried whatever the service's health.
    pub fn direct(&self) -> Result<&Connection> {
        self.connection(0, Patience::SHORT)
    }

    /// The client that retries for a long time. The first use checks briefly that the bucket is there, so
    /// that a wrong setting is reported at once.
    pub async fn for_writing(&self) -> Result<&Connection> {
        self.unless_down()?;
        if !self.found.load(Relaxed) {
            self.check().await?;
        }
        self.connection(1, Patience::LONG)
    }

    /// Like [`Service::for_writing`], except that a server's reads give up soon, since a client is waiting.
    pub async fn for_reading(&self) -> Result<&Connection> {
        let patient = self.for_writing().await?;
        if self.is_for_server { self.direct() } else { Ok(patient) }
    }

    /// Only for a caller that does not go through [`wait`].
    pub fn for_streaming(&self) -> Result<&Connection> {
        self.unless_down()?;
        self.connection(2, if self.is_for_server { Patience::SHORT } else { Patience::LONG })
    }

    pub fn outage(&self) -> Option<Error> {
        self.health.get().down.clone()
    }

    /// A request that is not sent counts as failed too.
    fn unless_down(&self) -> Result<()> {
        self.outage().map_or(Ok(()), |error| Err(self.count(error)))
    }

    /// How many requests have failed, and the last one's error.
    pub fn failures(&self) -> (u64, Option<Error>) {
        let health = self.health.get();
        (health.failures, health.last.clone())
    }

    /// Finds out whether the bucket can be read. Until it can, all other requests fail at once.
    pub async fn check(&self) -> Result<()> {
        // A GET, since the answer to a HEAD has no body, and so does not say what is wrong.
        let found = self.get_from(self.direct()?, LAYOUT, u64::MAX).await.map(drop);
        self.found.fetch_or(found.is_ok(), Relaxed);
        self.health.get().down = found.clone().err();
        found
    }

    /// Lets all requests fail at once, until a [`Service::check`] succeeds.
    pub fn give_up(&self, error: &Error) {
        self.health.get().down = Some(error.clone());
    }

    /// Notes a failed request, and returns its error. In a command, all later requests then fail at once.
    pub fn count(&self, error: Error) -> Error {
        let mut health = self.health.get();
        (health.failures, health.last) = (health.failures + 1, Some(error.clone()));
        if !self.is_for_server {
            health.down.get_or_insert_with(|| error.clone());
        }
        error
    }

    pub fn failed(&self, action: &str, name: &str, cause: &(dyn std::error::Error + 'static)) -> Error {
        self.count(refusal::of_error(&format!("{action} {}", self.address.url(name)), cause))
    }

    /// Turns "no such object" into `None`. Any other failure is counted, and gets `action` and `name` in its
    /// message.
    pub fn optional<T>(
        &self,
        action: &str,
        name: &str,
        result: object_store::Result<T>,
    ) -> Result<Option<T>> {
        match result {
            Err(cause) if refusal::is_absent(&cause) => Ok(None),
            result => result.map(Some).map_err(|cause| self.failed(action, name, &cause)),
        }
    }

    pub async fn head(&self, name: &str) -> Result<Option<ObjectMeta>> {
        let found =
            self.optional("read", name, self.for_reading().await?.s3.head(&self.path(name)?).await)?;
        if found.as_ref().and_then(|found| found.version.as_deref()).is_some_and(|id| id != "null") {
            self.keeps_versions.store(true, Relaxed);
        }
        Ok(found)
    }

    /// An object's bytes and ETag.
    pub async fn get(&self, name: &str, limit: u64) -> Result<Option<(Vec<u8>, String)>> {
        self.get_from(self.for_reading().await?, name, limit).await
    }

    async fn get_from(
        &self,
        connection: &Connection,
        name: &str,
        limit: u64,
    ) -> Result<Option<(Vec<u8>, String)>> {
        let found = connection.s3.get(&self.path(name)?).await;
        let Some(found) = self.optional("read", name, found)? else { return Ok(None) };
        if found.meta.size > limit {
            return Err(too_large(&self.address.url(name), limit));
        }
        let etag = found.meta.e_tag.clone().unwrap_or_default();
        let bytes = found.into_stream().try_fold(Vec::new(), async |mut all, chunk| {
            all.extend_from_slice(&chunk);
            Ok(all)
        });
        Ok(Some((bytes.await.map_err(|cause| self.failed("read", name, &cause))?, etag)))
    }

    /// The first `limit` objects below a folder.
    pub async fn list(&self, folder: &str, limit: usize) -> Result<Vec<ObjectMeta>> {
        let listing = self.for_reading().await?.s3.list(Some(&self.path(folder)?));
        listing.take(limit).try_collect().await.map_err(|cause| self.failed("list", folder, &cause))
    }

    pub async fn put(&self, name: &str, bytes: impl Into<PutPayload>) -> Result<()> {
        let put = self.for_writing().await?.s3.put(&self.path(name)?, bytes.into()).await;
        put.map(drop).map_err(|cause| self.failed("write", name, &cause))
    }

    /// The condition that an object has this ETag, or with `None` that there is none.
    pub fn condition(&self, etag: Option<&str>) -> PutMode {
        let Some(etag) = etag else { return PutMode::Create };
        let etag = if self.bare_etags.load(Relaxed) { etag.trim_matches('"') } else { etag };
        PutMode::Update(UpdateVersion { e_tag: Some(etag.into()), version: None })
    }

    /// Returns whether the [`Service::condition`] held. After a lost answer, `false` may also mean that
    /// this very request has changed the object.
    pub async fn put_if(&self, name: &str, bytes: impl Into<PutPayload>, etag: Option<&str>) -> Result<bool> {
        use object_store::Error::{AlreadyExists, Precondition};
        let connection = self.for_writing().await?;
        let path = self.path(name)?;
        let payload = bytes.into();
        let mut attempts = self.attempts(connection);
        loop {
            let cause =
                match connection.s3.put_opts(&path, payload.clone(), self.condition(etag).into()).await {
                    Ok(_) => return Ok(true),
                    Err(Precondition { .. } | AlreadyExists { .. }) => return Ok(false),
                    Err(cause) => cause,
                };
            if refusal::status(&cause) == Some(http::StatusCode::NOT_IMPLEMENTED) {
                return Err(
                    self.unfit("it has no conditional PUT, so two writers could undo each other's work")
                );
            }
            if !refusal::is_unanswered(&cause) || !attempts.wait_for_next().await {
                return Err(self.failed("write", name, &cause));
            }
            // MinIO hangs up as it refuses, perhaps before it has read the body. So the answer may never come.
            if self.head(name).await?.and_then(|found| found.e_tag).as_deref() != etag {
                return Ok(false);
            }
        }
    }

    /// The error for a service that lacks a guarantee on which safe writing depends.
    pub fn unfit(&self, why: &str) -> Error {
        Error::failed(format!("the service of {} is not fit for writing: {why}", self.address.url(""))).hint(
            "upgrade it; or keep the store in a folder, copy that to the bucket, and only read from there",
        )
    }
}
