//! Where blobs wait, inside the store's own disk, until a whole import has proved good.
//!
//! A refused import takes its blobs away again. A killed one leaves them for the next to take up.
//! Blobs for a bucket go there in batches, so those of a large import that is refused stay until `gc`.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::backend::{Lock, Turn};
use super::dry_run::{BlobOrigin, DryRun};
use super::{Ingest, Link, StateBlobs, Store, Writer, hashing};
use crate::model::digest::Digest;
use crate::model::manifest::{MAX_SIZE, Manifest};
use crate::util::error::{Code, Error, Result};
use crate::util::progress::Reporter;
use crate::util::sync;

/// For a bucket, no more than this waits on the local disk, besides the blob that is being written.
const UPLOAD_FROM: u64 = 256 << 20;

/// Blobs of up to this size wait in memory, as far as there is room. A killed import reads them again.
const TINY: u64 = 4 << 10;
const MAX_IN_MEMORY: u64 = 64 << 20;

/// The waiting blobs of one import.
pub struct Staging {
    pub writer: Writer,
    /// The folder of the waiting blobs, read as a store of its own.
    waiting: Store,
    /// The waiting blobs that this run has hashed, with their sizes.
    good: HashMap<Digest, u64>,
    /// The blobs in `good` that an earlier run left.
    resumed: HashSet<Digest>,
    /// The total size of all blobs that were resumed.
    resumed_size: u64,
    /// The total size of the blobs in `good`.
    size: u64,
    in_memory: u64,
    /// Whether an earlier run has left blobs.
    has_leftovers: bool,
    /// Whether the store is known to have any blob. A first import need not look for each.
    has_blobs: bool,
    settled: Settled,
    /// A store or layout that is being imported, to read from before its blobs are copied.
    pub source: Option<Store>,
    dry_run: Option<Arc<DryRun>>,
    /// Blobs that nothing reads again once they are hashed, so that a dry run need not keep them.
    pub never_read: HashSet<Digest>,
    _turn: Box<dyn Turn>,
}

/// What an import has moved into the store.
#[derive(Debug, Default, serde::Serialize)]
pub struct Settled {
    /// How many blobs were new to the store.
    pub blobs: usize,
    pub size: u64,
    /// The part of `size` that an interrupted run had brought already.
    pub resumed: u64,
}

impl Staging {
    /// Opens the store for an import, after waiting for any other import to end. In a dry run, `store` is
    /// the stand-in.
    pub fn open(store: &Store, dry_run: Option<Arc<DryRun>>, reporter: &dyn Reporter) -> Result<Self> {
        let writer = Writer::open(store, reporter)?;
        let turn = writer
            .backend
            .lock(Lock::Import, &|| reporter.note(&format!("waiting for another import into {store}")))?;
        let waiting = match &dry_run {
            Some(dry_run) => dry_run.waiting.clone(),
            None => Store::at(&writer.folder.import()),
        };
        writer.folder.create_dir(&waiting.folder.blobs())?;
        let has_leftovers = waiting.backend.has_blobs()?;
        let has_blobs = writer.backend.has_blobs()?;
        Ok(Self {
            writer,
            waiting,
            good: Default::default(),
            resumed: Default::default(),
            resumed_size: 0,
            size: Default::default(),
            in_memory: Default::default(),
            has_leftovers,
            has_blobs,
            settled: Default::default(),
            source: None,
            dry_run,
            never_read: HashSet::new(),
            _turn: turn,
        })
    }

    /// Whether the blob is in the store, or waiting and hashed.
    pub fn has(&self, digest: &Digest, size: u64) -> bool {
        self.good.get(digest) == Some(&size) || self.writer.blob_size(digest) == Some(size)
    }

    /// Whether the store's own copy will do. A small one is hashed, so that an import mends it.
    fn is_stored(&self, digest: &Digest, size: u64) -> bool {
        if !self.has_blobs {
            false
        } else if size > MAX_SIZE {
            self.writer.blob_size(digest) == Some(size)
        } else {
            self.writer.is_sound(digest, size)
        }
    }

    /// Whether a good copy from a bundle would be kept.
    pub fn wants(&self, digest: &Digest, size: u64) -> bool {
        !self.good.contains_key(digest) && !self.is_stored(digest, size)
    }

    /// Like [`Staging::has`], but `source` counts too.
    pub fn can_get(&self, digest: &Digest, size: u64) -> bool {
        self.has(digest, size) || self.in_source(digest).is_some_and(|f| f.blob_size(digest) == Some(size))
    }

    fn in_source(&self, digest: &Digest) -> Option<&Store> {
        self.source.as_ref().filter(|folder| folder.blob_size(digest).is_some())
    }

    /// The place to read a blob from, if any has it.
    pub fn place_of(&self, digest: &Digest) -> Option<&Store> {
        let waiting = self.good.contains_key(digest).then_some(&self.waiting);
        waiting
            .or_else(|| self.writer.blob_size(digest).map(|_| &*self.writer))
            .or_else(|| self.in_source(digest))
    }

    pub fn read(&self, digest: &Digest, limit: u64) -> Result<Bytes> {
        self.place_of(digest)
            .ok_or_else(|| Error::failed(format!("blob {digest} is missing")))?
            .read_blob(digest, limit)
    }

    pub fn manifest(&self, digest: &Digest) -> Result<Manifest> {
        Manifest::parse_verified(*digest, self.read(digest, MAX_SIZE)?).map_err(|error| error.context(digest))
    }

    /// Fails unless there is room for those of `blobs` that are not here yet.
    pub fn reserve(&self, blobs: impl Iterator<Item = (Digest, u64)>) -> Result<()> {
        let lacking = blobs.filter(|(digest, size)| {
            !(self.good.contains_key(digest) || (self.has_blobs && self.has(digest, *size)))
        });
        let needed = lacking.map(|(digest, size)| size.saturating_sub(self.leftover(&digest).unwrap_or(0)));
        let (all, largest) =
            needed.fold((0u64, 0), |(all, largest), size| (all.saturating_add(size), size.max(largest)));
        // For a bucket, the local disk holds only one batch and the blob that is being written.
        let most = if self.is_for_bucket() { largest.saturating_add(UPLOAD_FROM) } else { all };
        self.need_space(all.min(most))
    }

    fn is_for_bucket(&self) -> bool {
        self.dry_run.as_ref().map_or(self.writer.is_remote(), |dry_run| dry_run.is_remote())
    }

    /// The folder on whose disk a real import's blobs wait.
    fn root(&self) -> &Path {
        self.dry_run.as_ref().map_or(self.writer.folder.root.as_path(), |dry_run| dry_run.root())
    }

    /// Fails unless that disk can take `needed` more bytes. A dry run counts what it would have written.
    fn need_space(&self, needed: u64) -> Result<()> {
        let Some(dry_run) = &self.dry_run else { return crate::util::fs::need_space(self.root(), needed) };
        let written = self.size.saturating_sub(self.resumed_size);
        let on_disk = if dry_run.is_remote() { written.min(UPLOAD_FROM) } else { written };
        let free = dry_run.free_space.map(|free| free.saturating_sub(on_disk));
        crate::util::fs::need_space_among(free, self.root(), needed)
    }

    /// The size of a blob that an interrupted import left waiting, if there is one.
    fn leftover(&self, digest: &Digest) -> Option<u64> {
        self.has_leftovers.then(|| self.waiting.blob_size(digest))?
    }

    /// Takes up a blob that an interrupted run left. It was never synced, so it is hashed again.
    pub fn resume(&mut self, digest: &Digest, size: u64) -> bool {
        let whole = !self.good.contains_key(digest)
            && self.leftover(digest) == Some(size)
            && self
                .waiting
                .open_blob(digest)
                .is_ok_and(|blob| blob.hash(drop).is_ok_and(|found| found == *digest));
        if whole {
            self.accept(*digest, size);
            self.resumed.insert(*digest);
            self.resumed_size += size;
        }
        whole
    }

    /// Uploads the waiting blobs to a bucket, if they are a batch. Returns how many more bytes may wait before
    /// the next call, besides one blob.
    pub fn make_room(&mut self) -> Result<u64> {
        if !self.writer.is_remote() {
            return Ok(u64::MAX);
        }
        if self.size > UPLOAD_FROM {
            self.admit(&Vec::from_iter(self.good.keys().copied()))?;
            self.discard();
        }
        Ok(UPLOAD_FROM.saturating_sub(self.size))
    }

    /// Takes `size` bytes from `read`, and returns their digest. Unexpected ones are not kept.
    pub fn receive(
        &mut self,
        expected: Option<Digest>,
        size: u64,
        origin: BlobOrigin<'_>,
        mut read: impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<Digest> {
        self.make_room()?;
        if size <= TINY && self.in_memory < MAX_IN_MEMORY {
            let mut bytes = vec![0; size as usize];
            read(&mut bytes)?;
            let found = Digest::of(&bytes);
            if expected.is_none_or(|expected| expected == found) && !self.good.contains_key(&found) {
                self.waiting.staged.get().insert(found, bytes.into());
                self.in_memory += size;
                self.accept(found, size);
            }
            return Ok(found);
        }
        let root = self.root();
        self.need_space(size).map_err(|_| {
            let needed = crate::util::wording::size(self.size.saturating_add(size));
            Error::failed(format!("not enough space in {}: at least {needed} is needed", root.display()))
                .hint("free as much as the whole archive unpacks to, and run again; the store is unchanged")
        })?;
        if let Some(dry_run) = self.dry_run.clone() {
            let is_never_read = expected.is_some_and(|digest| self.never_read.contains(&digest));
            if is_never_read || !matches!(origin, BlobOrigin::Stream) {
                let found = hashing(size, read)?;
                if expected.is_none_or(|expected| expected == found) {
                    dry_run.leave_at(origin, &found, size);
                    self.accept(found, size);
                }
                return Ok(found);
            }
            dry_run.need_scratch(size)?;
        }
        let ingest = self.start(&expected.unwrap_or(Digest::ZERO))?;
        ingest.fill(size, read)?;
        let found = ingest.digest();
        if self.park(ingest, &expected.unwrap_or(found))? {
            self.accept(found, size);
        }
        Ok(found)
    }

    /// A blob to write, which the next run for the same digest takes over if this one is killed.
    pub fn start(&self, digest: &Digest) -> Result<Ingest> {
        let path = self.waiting.folder.root.join(format!("partial-{}", digest.hex()));
        let ingest = Ingest::new(&self.writer, self.writer.folder.create(&path)?, path, false);
        ingest.rewind(true).map(|()| ingest)
    }

    /// Puts a written blob among the waiting ones, if it has this digest. It counts only after
    /// [`Staging::accept`].
    pub fn park(&self, blob: Ingest, digest: &Digest) -> Result<bool> {
        if blob.digest() != *digest {
            return Ok(false);
        }
        match &self.dry_run {
            None => blob.park(&self.waiting.folder)?,
            Some(dry_run) if self.never_read.contains(digest) => {
                dry_run.leave_at(BlobOrigin::Stream, digest, blob.length());
            }
            Some(dry_run) => {
                blob.park(&self.waiting.folder)?;
                dry_run.keep_parked(digest);
            }
        }
        Ok(true)
    }

    pub fn accept(&mut self, digest: Digest, size: u64) {
        if self.good.insert(digest, size).is_none() {
            self.size = self.size.saturating_add(size);
        }
    }

    /// Syncs the waiting blobs that are `needed`, and moves them into the store.
    pub fn settle(&mut self, needed: &[Digest]) -> Result<Settled> {
        self.admit(needed)?;
        Ok(std::mem::take(&mut self.settled))
    }

    /// Moves those of `needed` that are waiting into the store, unless the store has a good copy.
    fn admit(&mut self, needed: &[Digest]) -> Result<()> {
        let new = |digest: &Digest| {
            let size = *self.good.get(digest)?;
            (!self.is_stored(digest, size)).then_some((*digest, size))
        };
        let blobs: HashMap<Digest, u64> =
            sync::map(needed, self.writer.readers(), new).into_iter().flatten().collect();
        let mut tiny = Vec::new();
        let mut files = Vec::new();
        for digest in blobs.keys() {
            match self.waiting.staged.get().remove(digest) {
                Some(bytes) => tiny.push((*digest, bytes)),
                None => files.push((*digest, self.waiting.folder.blob(digest))),
            }
        }
        self.has_blobs = true;
        self.writer.backend.put(&tiny)?;
        self.writer.backend.admit(&files)?;
        for (digest, size) in blobs {
            self.good.remove(&digest);
            self.settled.blobs += 1;
            self.settled.size += size;
            self.settled.resumed += if self.resumed.contains(&digest) { size } else { 0 };
        }
        self.resumed.clear();
        Ok(())
    }

    /// Deletes this run's waiting blobs. Those of another interrupted import stay, for its second run or for
    /// `gc`.
    fn discard(&mut self) {
        let tiny = std::mem::take(&mut *self.waiting.staged.get());
        for (digest, _) in self.good.drain() {
            if !self.resumed.contains(&digest) && !tiny.contains_key(&digest) {
                let _ = std::fs::remove_file(self.waiting.folder.blob(&digest));
            }
        }
        (self.size, self.in_memory) = (0, 0);
    }
}

impl StateBlobs for Staging {
    /// Tries each place, since the store's own copy may be damaged.
    fn read_linked(&self, link: &Link) -> Result<Bytes> {
        for place in [&self.waiting].into_iter().chain(&self.source) {
            match place.read_linked(link) {
                Err(error) if error.code != Some(Code::Unavailable) => {}
                found_or_unavailable => return found_or_unavailable,
            }
        }
        self.writer.read_linked(link)
    }

    fn stage_linked(&self, bytes: Vec<u8>) -> Link {
        self.writer.stage_linked(bytes)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.discard();
        for dir in self.waiting.folder.blobs().ancestors().take(3) {
            let _ = std::fs::remove_dir(dir);
        }
    }
}

pub const COPY_AGAIN: &str = "copy it again from where it was made; the store is unchanged";
