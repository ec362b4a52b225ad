//! A store in an S3 bucket. Blobs are verified in a folder on this machine, and uploaded under their names.

mod address;
mod lease;
mod object;
mod refusal;
mod service;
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
use super::{BLOBS, Backend, DAMAGED, INDEX, LAST_INDEX, Lock, Turn, blob_name, blob_named};
use crate::model::digest::Digest;
use crate::store::blob::{BlobReader, Version};
use crate::util::error::{Error, IoContext, Result};
use crate::util::sync::Shared;
use address::Address;
use lease::Lease;
use object::Object;
use service::{Service, wait};
use upload::Unfinished;

pub const REQUESTS_AT_ONCE: usize = 16;
/// After asking for the size of this many blobs, a command lists them all.
const ASK_EACH_UP_TO: usize = 200;
/// The lock is confirmed before each batch, which must be done well before that would expire.
const DELETES_AT_ONCE: usize = 200;
const SIGNED_FOR: Duration = Duration::from_secs(20 * 60);

pub struct Bucket {
    service: Arc<Service>,
    pub work: Arc<Folder>,
    obeys_conditions: AtomicBool,
    sizes: Shared<Sizes>,
}

/// What a command knows of the blobs, for as long as the index stays the same.
#[derive(Default)]
struct Sizes {
    index: Option<String>,
    asked: usize,
    all: Option<BTreeMap<Digest, u64>>,
}

impl Bucket {
    /// `rest` is what follows `s3://`. Nothing is sent yet.
    pub fn at(rest: &str) -> Result<Self> {
        Ok(Self::new(Address::parse(rest)?, false))
    }

    fn new(address: Address, is_for_server: bool) -> Self {
        let work = Arc::new(Folder::new(&address.work_folder()));
        let (obeys_conditions, sizes) = Default::default();
        Self { service: Arc::new(Service::new(address, is_for_server)), work, obeys_conditions, sizes }
    }

    pub fn for_server(&self) -> Self {
        Self::new(self.service.address.clone(), true)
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
        let (name, s3) = (blob_name(digest), &self.service.for_streaming()?.s3);
        let url = s3.signed_url(Method::GET, &self.service.path(&name)?, SIGNED_FOR).await;
        url.map(String::from).map_err(|cause| self.service.failed("sign a URL for", &name, &cause))
    }

    /// Uploads blobs side by side. `upload` gives the digest and size of each.
    fn add<'a, T, F>(&self, items: &'a [T], upload: impl Fn(&'a T) -> F) -> Result<()>
    where
        F: Future<Output = Result<(Digest, u64)>>,
    {
        let uploads = stream::iter(items).map(upload).buffer_unordered(REQUESTS_AT_ONCE);
        let added: Vec<_> = wait(uploads.try_collect())?;
        self.sizes.get().all.iter_mut().for_each(|all| all.extend(added.iter().copied()));
        Ok(())
    }

    /// `None`: it is not a blob, or there is no listing.
    fn is_listed(&self, name: &str) -> Option<bool> {
        let digest = blob_named(name.strip_prefix(BLOBS)?.strip_prefix('/')?)?;
        Some(self.sizes.get().all.as_ref()?.contains_key(&digest))
    }

    fn forget_sizes(&self) {
        *self.sizes.get() = Sizes::default();
    }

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

    fn has_blobs(&self) -> Result<bool> {
        Ok(!wait(self.service.list(BLOBS, 1))?.is_empty())
    }

    fn list_blobs(&self, except: &HashSet<Digest>) -> Result<BTreeMap<Digest, u64>> {
        let (folder, objects) = (self.service.path(BLOBS)?, wait(self.service.list(BLOBS, usize::MAX))?);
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
        wait(async {
            // A PUT whose answer was lost is sent again, and then conflicts with itself.
            Ok(self.service.put_if(INDEX, index.to_vec(), etag).await?
                || self
                    .service
                    .get(INDEX, u64::MAX)
                    .await?
                    .is_some_and(|(now, _)| now.trim_ascii_end() == index))
        })
    }

    fn back_up(&self, index: &[u8]) {
        let _ = wait(async {
            Ok(self
                .service
                .for_writing()
                .await?
                .s3
                .put(&self.service.path(LAST_INDEX)?, index.to_vec().into())
                .await)
        });
    }

    fn append(&self, name: &str, length: u64, bytes: &[u8]) -> Result<()> {
        let mut all = self.read(name, u64::MAX)?.unwrap_or_default();
        all.truncate(length as usize);
        all.extend_from_slice(bytes);
        wait(self.service.put(name, all))
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.forget_sizes();
        wait(async {
            let s3 = &self.service.for_writing().await?.s3;
            let copied = s3.copy(&self.service.path(from)?, &self.service.path(to)?).await;
            copied.map_err(|cause| self.service.failed("move", from, &cause))
        })?;
        self.delete(from)
    }

    fn delete(&self, name: &str) -> Result<()> {
        wait(self.service.delete(vec![self.service.path(name)?]))
    }

    fn sweep(&self, blobs: &[Digest], turn: &dyn Turn) -> Result<()> {
        self.forget_sizes();
        let mut paths =
            blobs.iter().map(|digest| self.service.path(&blob_name(digest))).collect::<Result<Vec<_>>>()?;
        paths.extend(wait(self.service.list(DAMAGED, usize::MAX))?.into_iter().map(|object| object.location));
        for batch in paths.chunks(DELETES_AT_ONCE) {
            turn.confirm()?;
            wait(self.service.delete(batch.into()))?;
        }
        for upload in wait(Unfinished::all(&self.service))? {
            turn.confirm()?;
            wait(upload.abort(&self.service))?;
        }
        self.work.sweep(&[], turn)
    }
}
