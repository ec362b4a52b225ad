//! A backend that reads another one, and keeps every change to itself. Dry runs write to it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::{BLOBS, Backend, Deadline, Deleted, INDEX, Lock, Turn, blob_name, blob_named, too_large};
use crate::model::digest::Digest;
use crate::store::blob::{BlobReader, Remote, Version};
use crate::util::error::{Error, IoContext, Result};
use crate::util::sync::Shared;

/// How much one read of a [`FileRange`] gives at most.
const CHUNK: u64 = 64 << 10;

/// Some bytes of a file on this machine.
#[derive(Clone)]
pub struct FileRange {
    pub path: PathBuf,
    pub range: Range<u64>,
}

/// What an overlay has under a name.
#[derive(Clone)]
pub enum OverlayFile {
    Memory(Bytes),
    /// The file of the same name in this backend.
    In(Arc<dyn Backend>),
    /// These ranges, one after another.
    Ranges(Vec<FileRange>),
    /// A file of this size, whose bytes were not kept.
    SizeOnly(u64),
    Deleted,
}

/// The changes that a dry run has made to the backend `below`.
pub struct Overlay {
    below: Arc<dyn Backend>,
    /// Where the blobs wait that [`Backend::admit`] is given.
    waiting: Arc<dyn Backend>,
    /// Each changed file, with how often it has been written.
    files: Shared<HashMap<String, (OverlayFile, i64)>>,
}

impl Overlay {
    pub fn new(below: Arc<dyn Backend>, waiting: Arc<dyn Backend>) -> Self {
        Self { below, waiting, files: Shared::default() }
    }

    pub fn set(&self, name: &str, file: OverlayFile) {
        let mut files = self.files.get();
        let writes = files.get(name).map_or(0, |(_, writes)| *writes);
        files.insert(name.into(), (file, writes + 1));
    }

    fn file(&self, name: &str) -> OverlayFile {
        let changed = self.files.get().get(name).map(|(file, _)| file.clone());
        changed.unwrap_or_else(|| OverlayFile::In(self.below.clone()))
    }

    /// The names of the changed files in a folder, each with whether the file is still there.
    fn changed_in(&self, folder: &str) -> Vec<(String, bool)> {
        let mut changed = Vec::new();
        for (path, (file, _)) in self.files.get().iter() {
            if let Some((_, name)) = path.rsplit_once('/').filter(|(parent, _)| *parent == folder) {
                changed.push((name.to_owned(), !matches!(file, OverlayFile::Deleted)));
            }
        }
        changed
    }

    fn unsupported<T>(&self, action: &str) -> Result<T> {
        Err(Error::failed(format!("a dry run cannot {action} in {}", self.shown(""))))
    }
}

/// Nobody else sees an overlay, so its locks are always free.
struct FreeTurn;

impl Turn for FreeTurn {
    fn confirm(&self) -> Result<()> {
        Ok(())
    }

    fn store_time(&self) -> Result<i64> {
        Ok(time::OffsetDateTime::now_utc().unix_timestamp())
    }
}

impl Backend for Overlay {
    fn shown(&self, name: &str) -> String {
        self.below.shown(name)
    }

    fn version(&self, name: &str) -> Result<Option<Version>> {
        let changed = self.files.get().get(name).cloned();
        match changed {
            None => self.below.version(name),
            Some((OverlayFile::Deleted, _)) => Ok(None),
            Some((_, writes)) => Ok(Some(Version::File([writes; 4]))),
        }
    }

    fn blob_size(&self, digest: &Digest) -> Result<Option<u64>> {
        Ok(match self.file(&blob_name(digest)) {
            OverlayFile::Memory(bytes) => Some(bytes.len() as u64),
            OverlayFile::In(backend) => backend.blob_size(digest)?,
            OverlayFile::Ranges(ranges) => Some(JoinedRanges(ranges).size()),
            OverlayFile::SizeOnly(size) => Some(size),
            OverlayFile::Deleted => None,
        })
    }

    fn open(&self, name: &str) -> Result<Option<BlobReader>> {
        match self.file(name) {
            OverlayFile::Memory(bytes) => Ok(Some(BlobReader::of_bytes(bytes))),
            OverlayFile::In(backend) => backend.open(name),
            OverlayFile::Ranges(ranges) => {
                let joined = JoinedRanges(ranges);
                let size = joined.size();
                Ok(Some(BlobReader::of_remote(Box::new(joined), size, Version::File([0; 4]))))
            }
            OverlayFile::SizeOnly(_) => self.unsupported(&format!("read {name} again")),
            OverlayFile::Deleted => Ok(None),
        }
    }

    fn read(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        if let OverlayFile::In(backend) = self.file(name) {
            return backend.read(name, limit);
        }
        let Some(mut file) = self.open(name)? else { return Ok(None) };
        if file.size() > limit {
            return Err(too_large(&self.shown(name), limit));
        }
        let mut bytes = vec![0; file.size() as usize];
        file.read_exact(&mut bytes).doing("read", Path::new(name))?;
        Ok(Some(bytes))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let mut names = self.below.list(folder)?;
        for (name, is_there) in self.changed_in(folder) {
            names.retain(|other| *other != name);
            names.extend(is_there.then_some(name));
        }
        Ok(names)
    }

    fn readers(&self) -> usize {
        self.below.readers()
    }

    fn has_blobs(&self) -> Result<bool> {
        Ok(self.below.has_blobs()? || !self.changed_in(BLOBS).is_empty())
    }

    fn list_blobs(&self, except: &HashSet<Digest>) -> Result<BTreeMap<Digest, u64>> {
        let mut blobs = self.below.list_blobs(except)?;
        for (name, _) in self.changed_in(BLOBS) {
            if let Some(digest) = blob_named(&name).filter(|digest| !except.contains(digest)) {
                blobs.extend(self.blob_size(&digest)?.map(|size| (digest, size)));
            }
        }
        Ok(blobs)
    }

    fn leftover_size(&self) -> Result<u64> {
        self.below.leftover_size()
    }

    fn lock(&self, _: Lock, _: &dyn Fn()) -> Result<Box<dyn Turn>> {
        Ok(Box::new(FreeTurn))
    }

    fn admit(&self, files: &[(Digest, PathBuf)]) -> Result<()> {
        for (digest, _) in files {
            self.set(&blob_name(digest), OverlayFile::In(self.waiting.clone()));
        }
        Ok(())
    }

    fn put(&self, blobs: &[(Digest, Bytes)]) -> Result<()> {
        for (digest, bytes) in blobs {
            self.set(&blob_name(digest), OverlayFile::Memory(bytes.clone()));
        }
        Ok(())
    }

    fn sync_blobs(&self) -> Result<()> {
        Ok(())
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.set(name, OverlayFile::Memory(Bytes::copy_from_slice(bytes)));
        Ok(())
    }

    fn commit(&self, index: &[u8], version: Option<&Version>) -> Result<bool> {
        if self.version(INDEX)?.as_ref() != version {
            return Ok(false);
        }
        self.replace(INDEX, index).map(|()| true)
    }

    /// The index in memory cannot get lost, so it needs no copy.
    fn back_up(&self, _: &[u8]) {}

    fn move_mark(&self, new: &str, old: &[String]) {
        for name in old {
            self.discard(name);
        }
        self.set(new, OverlayFile::Memory(Bytes::new()));
    }

    fn append(&self, _: &str, _: u64, _: &[u8]) -> Result<()> {
        self.unsupported("add to a file")
    }

    fn keep_damaged(&self, _: &Digest) -> Result<()> {
        self.unsupported("set a blob aside")
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.discard(name);
        Ok(())
    }

    fn discard(&self, name: &str) {
        self.set(name, OverlayFile::Deleted);
    }

    fn delete_blobs(&self, _: &[Digest], _: Deadline) -> Result<Deleted> {
        self.unsupported("delete blobs")
    }

    fn clear_leftovers(&self, _: &dyn Turn) -> Result<()> {
        self.unsupported("delete leftovers")
    }
}

/// Ranges of files, read as one file. No file stays open, since a bundle may have very many parts.
#[derive(Clone)]
struct JoinedRanges(Vec<FileRange>);

impl JoinedRanges {
    fn size(&self) -> u64 {
        self.0.iter().map(|piece| piece.range.end - piece.range.start).sum()
    }
}

impl Remote for JoinedRanges {
    fn another(&self) -> Box<dyn Remote> {
        Box::new(self.clone())
    }

    fn read_from(&self, mut start: u64) -> Result<Bytes> {
        for FileRange { path, range } in &self.0 {
            let length = range.end - range.start;
            if start < length {
                let mut bytes = vec![0; CHUNK.min(length - start) as usize];
                let file = File::open(path).doing("read", path)?;
                file.read_exact_at(&mut bytes, range.start + start).doing("read", path)?;
                return Ok(bytes.into());
            }
            start -= length;
        }
        Err(Error::failed("cannot read past the end of a blob"))
    }

    fn read_range(&self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        Box::pin(std::future::ready(self.read_from(range.start)))
    }
}
