//! The state that `serve --allow-push` keeps between requests: unfinished uploads, and *loose* blobs, which
//! are uploaded but not yet named by a manifest. The HTTP side is in `registry::write`.
//!
//! Each of these holds the store's [`Writer`], which keeps `gc` from running. They expire when idle, so that
//! `gc` gets its turn.

pub mod borrow;
mod commit;
pub mod record;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use http::StatusCode;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::snapshot::Live;
use crate::model::digest::Digest;
use crate::routes::Refusal;
use crate::store::history::Request;
use crate::store::{Index, Ingest, Store, Writer};
use crate::util::error::{Error, Result};
use crate::util::fs::blocking;
use crate::util::progress::{Reporter, Silent};
use crate::util::sync::Shared;
use commit::Committer;

const IDLE: Duration = Duration::from_secs(10 * 60);
const MAX_UPLOADS: usize = 1024;
const MAX_LOOSE: usize = 100_000;

/// What an upload is found by. Only the user who began it can go on with it, and only in its repository.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct UploadKey {
    pub repo: String,
    pub user: Option<String>,
    pub id: String,
}

/// All the pushes that are under way on one server.
pub struct Pushes {
    store: Store,
    /// The largest blob that is taken.
    pub max_upload: u64,
    /// How long a client may take over each piece of a body.
    pub patience: Duration,
    writer: Mutex<Weak<Writer>>,
    /// Edits queue here rather than on the index's lock, where each would block a thread.
    editing: Arc<Mutex<Committer>>,
    uploads: Shared<HashMap<UploadKey, Arc<Mutex<Upload>>>>,
    loose: Shared<HashMap<(String, Digest), LooseBlob>>,
    /// The manifests that were pushed by digest and that no client has pulled yet, with the time of the push.
    ///
    /// If an index then names one, it was pushed as a part of that index, and goes when the index does. Any
    /// other manifest is in use by itself, and outlives an index that names it.
    unread: Shared<HashMap<Digest, Instant>>,
}

/// One blob that a client is uploading.
pub struct Upload {
    pub ingest: Ingest,
    pub touched: Instant,
    /// Set when the upload ends, for any request that was still waiting for its lock.
    closed: bool,
    writer: Arc<Writer>,
}

/// An uploaded or mounted blob that no manifest names yet.
struct LooseBlob {
    size: u64,
    since: Instant,
    _writer: Arc<Writer>,
}

/// An upload that one request has to itself.
pub type LockedUpload = OwnedMutexGuard<Upload>;

impl Pushes {
    /// Creates the store if needed, and fails at once if it cannot be written to.
    pub fn open(
        store: &Store,
        max_upload: Option<u64>,
        patience: Duration,
        log: &dyn Reporter,
    ) -> Result<Self> {
        Writer::open(store, log)
            .and_then(|writer| writer.fold())
            .map_err(|error| error.context("--allow-push"))?;
        Ok(Self {
            store: store.clone(),
            max_upload: max_upload.unwrap_or(u64::MAX),
            patience,
            writer: Mutex::default(),
            editing: Arc::default(),
            uploads: Shared::default(),
            loose: Shared::default(),
            unread: Shared::default(),
        })
    }

    /// The writer that all pushes under way share. Opening it waits while `gc` runs.
    pub async fn writer(&self) -> Result<Arc<Writer>> {
        let mut shared = self.writer.lock().await;
        if let Some(writer) = shared.upgrade() {
            return Ok(writer);
        }
        let store = self.store.clone();
        let writer = Arc::new(blocking(move || Writer::open(&store, &Silent)).await?);
        *shared = Arc::downgrade(&writer);
        Ok(writer)
    }

    /// Commits a change to the index. Once this returns, the server answers with the change. See
    /// [`Committer::commit`] for `names` and `request`.
    pub async fn edit<T: Send + 'static>(
        &self,
        live: &Live,
        names: Option<Vec<String>>,
        request: Option<Request>,
        change: impl Fn(&Store, &mut Index) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let live = live.clone();
        let writer = self.writer().await?;
        let mut committer = self.editing.clone().lock_owned().await;
        let edit = move || {
            // `commit` takes only an `Error`, so a refusal from `change` is kept aside and returned in the
            // error's place. An error with a code, such as an outage of the bucket, is returned as it is.
            let mut refused = None;
            let edited = committer.commit((&writer, &live), names.as_deref(), request, |index| {
                change(&writer, index).map_err(|refusal| Error::failed(&refused.insert(refusal).message))
            });
            Ok(edited
                .map_err(|error| refused.filter(|_| error.code.is_none()).unwrap_or_else(|| error.into())))
        };
        let edited = blocking(edit).await?;
        // The writer may have lost its lock on the bucket, so the next push takes a new one.
        if edited.as_ref().is_err_and(|refusal| refusal.status == StatusCode::SERVICE_UNAVAILABLE) {
            *self.writer.lock().await = Weak::new();
        }
        edited
    }

    /// See [`Committer::fold`].
    pub async fn fold(&self, live: &Live, stopping: bool) -> Result<()> {
        let live = live.clone();
        let mut committer = self.editing.clone().lock_owned().await;
        blocking(move || committer.fold(&live, stopping)).await
    }

    /// Starts an upload, and returns its key.
    pub async fn begin(&self, repo: &str, user: Option<&str>) -> Result<UploadKey, Refusal> {
        if self.uploads.get().len() >= MAX_UPLOADS || self.loose.get().len() >= MAX_LOOSE {
            let message = format!("too many uploads are unfinished; the limit is {MAX_UPLOADS}");
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, "TOOMANYREQUESTS", message));
        }
        let writer = self.writer().await?;
        let start =
            move || Ok(Upload { ingest: writer.ingest()?, touched: Instant::now(), closed: false, writer });
        let id = format!("{:032x}", rand::random::<u128>());
        let upload = blocking(start).await?;
        let key = UploadKey { repo: repo.into(), user: user.map(str::to_owned), id };
        self.uploads.get().insert(key.clone(), Arc::new(Mutex::new(upload)));
        Ok(key)
    }

    /// Locks an upload, waiting until no other request is using it.
    pub async fn upload(&self, key: &UploadKey) -> Result<LockedUpload, Refusal> {
        let upload = self.uploads.get().get(key).cloned();
        if let Some(upload) = upload {
            let mut locked = upload.lock_owned().await;
            locked.touched = Instant::now();
            if !locked.closed {
                return Ok(locked);
            }
        }
        let message =
            "no such upload: it has ended or expired, or was begun by another user or on another replica";
        Err(Refusal::new(StatusCode::NOT_FOUND, "BLOB_UPLOAD_UNKNOWN", message))
    }

    /// Ends an upload. Its bytes are discarded with the last handle to it, unless that is passed to
    /// [`Self::commit`].
    pub fn close(&self, key: &UploadKey, locked: Option<&mut LockedUpload>) {
        self.uploads.get().remove(key);
        if let Some(locked) = locked {
            locked.closed = true;
        }
    }

    /// Puts a finished upload into the store, as a loose blob of `repo`.
    pub async fn commit(&self, repo: &str, locked: LockedUpload) -> Result<()> {
        let writer = locked.writer.clone();
        let (digest, size) = blocking(move || locked.ingest.commit()).await?;
        self.hold(repo, digest, size, writer);
        Ok(())
    }

    /// Makes a blob loose in `repo`, so that it is served there before a manifest names it.
    pub fn hold(&self, repo: &str, digest: Digest, size: u64, writer: Arc<Writer>) {
        self.loose
            .get()
            .insert((repo.into(), digest), LooseBlob { size, since: Instant::now(), _writer: writer });
    }

    /// The size of a loose blob of `repo`, if there is one with this digest.
    pub fn held(&self, repo: &str, digest: Digest) -> Option<u64> {
        self.loose.get().get(&(repo.into(), digest)).map(|loose| loose.size)
    }

    /// Forgets a loose blob, once a manifest names it or its client has deleted it.
    pub fn release(&self, repo: &str, digest: Digest) {
        self.loose.get().remove(&(repo.into(), digest));
    }

    pub fn note_unread(&self, manifest: Digest) {
        self.unread.get().insert(manifest, Instant::now());
    }

    pub fn note_read(&self, manifest: &Digest) {
        self.unread.get().remove(manifest);
    }

    pub fn is_unread(&self, manifest: &Digest) -> bool {
        self.unread.get().contains_key(manifest)
    }

    /// Drops what has been idle for too long at `now`. A repository's loose blobs stay while it has an
    /// upload.
    pub fn expire(&self, now: Instant) {
        let fresh = |since: Instant| now.saturating_duration_since(since) < IDLE;
        let mut uploads = self.uploads.get();
        // An upload that is locked is in use by a request.
        uploads.retain(|_, upload| upload.try_lock().map_or(true, |upload| fresh(upload.touched)));
        let busy: std::collections::HashSet<&String> = uploads.keys().map(|key| &key.repo).collect();
        self.loose.get().retain(|(repo, _), loose| fresh(loose.since) || busy.contains(repo));
        self.unread.get().retain(|_, since| fresh(*since) || !busy.is_empty());
    }

    /// Drops every unfinished push, with its files and its lock.
    pub fn abandon(&self) {
        self.uploads.get().clear();
        self.loose.get().clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_abandoned_push_gives_up_its_files_and_the_store() {
        let dir = tempfile::tempdir().unwrap();
        let pushes = Pushes::open(&Store::at(dir.path()), None, IDLE, &Silent).unwrap();
        let key = pushes.begin("app", None).await.unwrap();
        let writer = pushes.writer().await.unwrap();
        let ingest_dir = dir.path().join(".stowage/ingest");
        let watched = Arc::downgrade(&writer);
        pushes.hold("app", Digest::of(b""), 0, writer);

        pushes.expire(Instant::now());
        assert!(pushes.upload(&key).await.is_ok() && watched.upgrade().is_some());
        pushes.expire(Instant::now() + IDLE);
        assert!(pushes.upload(&key).await.is_err() && watched.upgrade().is_none());
        assert_eq!(std::fs::read_dir(ingest_dir).unwrap().count(), 0);
    }
}
