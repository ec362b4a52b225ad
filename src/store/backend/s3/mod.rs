//! A store in an S3 bucket. Blobs are verified in a folder on this machine, and uploaded under their names.

pub mod address;
mod delete;
mod lease;
mod object;
mod refusal;
mod service;
mod signed;
mod upload;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::signer::{Method, Signer};

use super::folder::Folder;
use super::{
    BLOBS, Backend, DAMAGED, Deadline, Deleted, INDEX, LAST_INDEX, Lock, Turn, blob_name, blob_named,
};
use crate::model::digest::Digest;
use crate::store::blob::{BlobReader, Version};
use crate::util::error::{Error, IoContext, Result};
use crate::util::sync::Shared;
use address::{Address, Machine, ThisMachine};
use lease::Lease;
use object::Object;
use service::{Service, wait};
use upload::Unfinished;

/// After asking for the size of this many blobs, a command lists them all.
const ASK_EACH_UP_TO: usize = 200;
/// How long a URL from [`Bucket::signed_url`] works.
const SIGNED_FOR: Duration = Duration::from_secs(20 * 60);

/// The backend for a store in S3.
pub struct Bucket {
    service: Arc<Service>,
    /// The local folder where blobs wait until they are verified.
    pub work: Arc<Folder>,
    /// Set once the service has been seen to honour conditional PUTs, on which commits depend.
    obeys_conditions: AtomicBool,
    sizes: Shared<Sizes>,
}

/// A cache of the blobs' sizes, which saves one request for each blob. It is dropped when the index changes.
#[derive(Default)]
struct Sizes {
    /// The ETag of the `index.json` that the cache belongs to.
    index: Option<String>,
    /// How many sizes have been asked for; see [`ASK_EACH_UP_TO`].
    asked: usize,
    /// Every blob's size, once the bucket has been listed.
    all: Option<BTreeMap<Digest, u64>>,
}

impl Bucket {
    /// `rest` is what follows `s3://`. Nothing is sent yet.
    pub fn at(rest: &str) -> Result<Self> {
        Ok(Self::new(Address::parse(rest)?, Arc::new(ThisMachine), false))
    }

    pub fn new(address: Address, machine: Arc<dyn Machine>, is_for_server: bool) -> Self {
        Self {
            work: Arc::new(Folder::new(&machine.work_folder(&address))),
            service: Arc::new(Service::new(address, machine, is_for_server)),
            obeys_conditions: AtomicBool::default(),
            sizes: Shared::default(),
        }
    }

    /// The same bucket for `serve`, whose requests give up quickly and are tried again after an outage.
    pub fn for_server(&self) -> Self {
        Self::new(self.service.address.clone(), self.service.machine.clone(), true)
    }

    pub fn sleep(&self, time: Duration) -> Result<()> {
        self.service.sleep(time)
    }

    pub fn keeps_versions(&self) -> bool {
        self.service.keeps_versions.load(Relaxed)
    }

    /// Fails unless the service refuses a delete whose deadline has passed. `now` is by its own clock.
    pub fn check_deadlines(&self, now: i64) -> Result<()> {
        wait(delete::check_deadlines(&self.service, now))
    }

    pub fn check(&self) -> Result<()> {
        wait(self.service.check())
    }

    pub fn outage(&self) -> Option<Error> {
        self.service.outage()
    }

    pub fn failures(&self) -> (u64, Option<Error>) {
        self.service.failures()
    }

    pub async fn signed_url(&self, digest: &Digest) -> Result<String> {
        let name = blob_name(digest);
        let s3 = &self.service.for_streaming()?.s3;
        let url = s3.signed_url(Method::GET, &self.service.path(&name)?, SIGNED_FOR).await;
        url.map(String::from).map_err(|cause| self.service.failed("sign a URL for", &name, &cause))
    }

    /// Uploads blobs side by side. `upload` gives the digest and size of each.
    fn add<'a, T, F>(&self, items: &'a [T], upload: impl Fn(&'a T) -> F) -> Result<()>
    where
        F: Future<Output = Result<(Digest, u64)>>,
    {
        let uploads = stream::iter(items).map(upload).buffer_unordered(self.readers());
        let added: Vec<_> = wait(uploads.try_collect())?;
        if let Some(all) = &mut self.sizes.get().all {
            all.extend(added.iter().copied());
        }
        Ok(())
    }

    /// Writes a file that the store can do without, and returns whether that worked. A refused PUT is not
    /// counted among the service's failures, which would fail the whole command.
    fn try_to_put(&self, name: &str, bytes: &[u8]) -> bool {
        let put = wait(async {
            let s3 = &self.service.for_writing().await?.s3;
            Ok(s3.put(&self.service.path(name)?, bytes.to_vec().into()).await)
        });
        matches!(put, Ok(Ok(_)))
    }

    /// Whether the cached listing has this file. `None` if the file is not a blob, or there is no listing.
    fn is_listed(&self, name: &str) -> Option<bool> {
        let digest = blob_named(name.strip_prefix(BLOBS)?.strip_prefix('/')?)?;
        Some(self.sizes.get().all.as_ref()?.contains_key(&digest))
    }

    pub fn forget_sizes(&self) {
        *self.sizes.get() = Sizes::default();
    }

    /// Drops the cached sizes if `name` is the index and its ETag has changed, since another writer may then
    /// have added or deleted blobs.
    fn note_index(&self, name: &str, etag: Option<&String>) {
        let mut sizes = self.sizes.get();
        if name == INDEX && sizes.index.as_ref() != etag {
            *sizes = Sizes { index: etag.cloned(), ..Sizes::default() };
        }
    }
}

impl Backend for Bucket {
    fn shown(&self, name: &str) -> String {
        self.service.address.url(name)
    }

    fn version(&self, name: &str) -> Result<Option<Version>> {
        let found = wait(self.service.head(name)).inspect_err(|error| self.service.give_up(error));
        let etag = found?.map(|found| found.e_tag.unwrap_or_default());
        self.note_index(name, etag.as_ref());
        Ok(etag.map(|etag| Version::ETag(etag.into())))
    }

    fn blob_size(&self, digest: &Digest) -> Result<Option<u64>> {
        // A server runs for too long to trust a listing, and so asks for each blob.
        if !self.service.is_for_server {
            let mut sizes = self.sizes.get();
            sizes.asked += 1;
            if sizes.all.is_none() && sizes.asked > ASK_EACH_UP_TO {
                sizes.all = Some(self.list_blobs(&HashSet::new())?);
            }
            if let Some(all) = &sizes.all {
                return Ok(all.get(digest).copied());
            }
        }
        Ok(wait(self.service.head(&blob_name(digest)))?.map(|found| found.size))
    }

    fn open(&self, name: &str) -> Result<Option<BlobReader>> {
        let found = wait(self.service.head(name))?;
        // A blob that was listed is gone, so the listing is out of date.
        if found.is_none() && self.is_listed(name) == Some(true) {
            self.forget_sizes();
        }
        Ok(found.map(|found| {
            let object = Object::new(self.service.clone(), name.into(), found.size);
            BlobReader::of_remote(
                Box::new(object),
                found.size,
                Version::ETag(found.e_tag.unwrap_or_default().into()),
            )
        }))
    }

    fn read(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        if self.is_listed(name) == Some(false) {
            return Ok(None);
        }
        let found = wait(self.service.get(name, limit))?;
        self.note_index(name, found.as_ref().map(|(_, etag)| etag));
        Ok(found.map(|(bytes, _)| bytes))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let objects = wait(self.service.list(folder, usize::MAX))?;
        Ok(objects.iter().filter_map(|object| object.location.filename().map(str::to_owned)).collect())
    }

    fn readers(&self) -> usize {
        self.service.machine.requests_at_once()
    }

    fn has_blobs(&self) -> Result<bool> {
        Ok(!wait(self.service.list(BLOBS, 1))?.is_empty())
    }

    fn list_blobs(&self, except: &HashSet<Digest>) -> Result<BTreeMap<Digest, u64>> {
        let folder = self.service.path(BLOBS)?;
        let objects = wait(self.service.list(BLOBS, usize::MAX))?;
        let blobs = objects.iter().filter_map(|object| {
            let name = object.location.as_ref().strip_prefix(folder.as_ref())?.strip_prefix('/')?;
            Some((blob_named(name).filter(|digest| !except.contains(digest))?, object.size))
        });
        Ok(blobs.collect())
    }

    fn leftover_size(&self) -> Result<u64> {
        wait(async {
            let damaged = self.service.list(DAMAGED, usize::MAX).await?;
            let mut size = self.work.leftover_size()? + damaged.iter().map(|object| object.size).sum::<u64>();
            for upload in Unfinished::all(&self.service).await? {
                size += upload.size(&self.service).await?;
            }
            Ok(size)
        })
    }

    fn lock(&self, lock: Lock, waiting: &dyn Fn()) -> Result<Box<dyn Turn>> {
        let lease = Lease::take(&self.service, &self.work, lock, waiting)?;
        if !self.obeys_conditions.load(Relaxed) {
            wait(lease.check_conditions())?;
            self.obeys_conditions.store(true, Relaxed);
        }
        // Others may have added or deleted blobs while this waited.
        if lock != Lock::Index {
            self.forget_sizes();
        }
        Ok(Box::new(lease))
    }

    fn admit(&self, files: &[(Digest, PathBuf)]) -> Result<()> {
        self.add(files, async |(digest, path)| {
            let size = upload::upload(&self.service, &blob_name(digest), path).await?;
            std::fs::remove_file(path).doing("delete", path).map(|()| (*digest, size))
        })
    }

    fn put(&self, blobs: &[(Digest, Bytes)]) -> Result<()> {
        self.add(blobs, async |(digest, bytes)| {
            self.service.put(&blob_name(digest), bytes.clone()).await.map(|()| (*digest, bytes.len() as u64))
        })
    }

    /// An object is durable as soon as its upload has succeeded.
    fn sync_blobs(&self) -> Result<()> {
        Ok(())
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        wait(self.service.put(name, bytes.to_vec()))
    }

    fn commit(&self, index: &[u8], version: Option<&Version>) -> Result<bool> {
        let etag = match version {
            Some(Version::ETag(etag)) => Some(&**etag),
            _ => None,
        };
        wait(self.service.put_if(INDEX, index.to_vec(), etag))
    }

    fn back_up(&self, index: &[u8]) {
        self.try_to_put(LAST_INDEX, index);
    }

    fn move_mark(&self, new: &str, old: &[String]) {
        if self.try_to_put(new, b"") {
            for name in old {
                self.discard(name);
            }
        }
    }

    fn append(&self, name: &str, _: u64, _: &[u8]) -> Result<()> {
        Err(Error::failed(format!("cannot add to {}: it is in a bucket", self.shown(name))))
    }

    /// S3 copies no more than 5 GiB at once. The bytes are wrong anyway, so a blob that it refuses is not kept.
    fn keep_damaged(&self, digest: &Digest) -> Result<()> {
        let from = self.service.path(&blob_name(digest))?;
        let to = self.service.path(&format!("{DAMAGED}/{}", digest.hex()))?;
        wait(async {
            let _ = self.service.for_writing().await?.s3.copy(&from, &to).await;
            Ok(())
        })
    }

    fn delete(&self, name: &str) -> Result<()> {
        wait(delete::delete(&self.service, name))
    }

    fn discard(&self, name: &str) {
        let _ = wait(async { Ok(delete::discard(&self.service, name).await) });
    }

    fn delete_blobs(&self, blobs: &[Digest], deadline: Deadline) -> Result<Deleted> {
        if blobs.is_empty() {
            return Ok(Deleted::default());
        }
        self.forget_sizes();
        wait(delete::delete_blobs(&self.service, blobs, deadline))
    }

    fn clear_leftovers(&self, turn: &dyn Turn) -> Result<()> {
        let damaged = self.list(DAMAGED)?;
        let uploads = wait(Unfinished::all(&self.service))?;
        // With the lock still held, none of what was listed is a living writer's.
        turn.confirm()?;
        for name in damaged {
            self.delete(&format!("{DAMAGED}/{name}"))?;
        }
        for upload in uploads {
            wait(upload.abort(&self.service))?;
        }
        self.work.clear_leftovers(turn)
    }
}
