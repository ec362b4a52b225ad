//! A blob on its way into the store. Parts may land in any order; it is hashed in order.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use tokio::sync::watch;

use super::arriving::{Follower, Progress};
use super::backend::folder::Folder;
use super::{BlobReader, Writer};
use crate::model::digest::{Checksum, Digest, Hasher};
use crate::util::error::{Error, IoContext, Result};
use crate::util::sync::Shared;

const CHUNK: usize = 256 << 10;
/// The kernel is told to start writing in steps of this size, so that the final sync is short.
const WRITE_BEHIND: u64 = 4 << 20;

/// Names an unfinished blob, so that a later run can resume it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IngestKey(pub Checksum);

/// The file of a blob that is being written, with the hash of its bytes so far.
pub struct Ingest {
    writer: Writer,
    file: File,
    path: PathBuf,
    resumable: bool,
    /// Ranges written beyond what is hashed: start to end.
    ahead: Shared<BTreeMap<u64, u64>>,
    /// Once parts have landed out of order, a file that notes up to which length the blob has no hole.
    mark: Shared<Option<File>>,
    hashed: Shared<Hashed>,
    progress: watch::Sender<Progress>,
}

/// The running hash of the blob's first `length` bytes.
#[derive(Default)]
struct Hashed {
    hasher: Hasher,
    length: u64,
    /// A thread is hashing, and will also take what lands meanwhile.
    busy: bool,
}

impl Writer {
    /// Starts a blob that is deleted unless it is committed.
    pub fn ingest(&self) -> Result<Ingest> {
        let (file, path) = self
            .folder
            .temporary()?
            .keep()
            .map_err(|failed| Error::io("write to", &self.folder.root, &failed.error))?;
        Ok(Ingest::new(self, file, path, false))
    }

    /// Starts or resumes a blob that outlives the process. `None`: another is writing it now.
    pub fn resume(&self, key: IngestKey) -> Result<Option<Ingest>> {
        let path = self.folder.ingest().join(key.0.to_string().replace(':', "-"));
        let file = self.folder.create(&path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(cause)) => return Err(Error::io("lock", &path, &cause)),
            Ok(()) => {}
        }
        let opened = file.metadata().doing("read", &path)?;
        // Its last holder may have renamed it to a blob between our open and our lock.
        if !std::fs::metadata(&path).is_ok_and(|now| now.ino() == opened.ino()) {
            return Ok(None);
        }
        let ingest = Ingest::new(self, file, path, true);
        let mut length = opened.len();
        // The earlier run wrote parts out of order, so the file may have holes. Keep only the start that its
        // mark vouches for.
        if let Ok(mark) = std::fs::read(ingest.mark_path()) {
            length = mark.try_into().map_or(0, u64::from_le_bytes).min(length);
            ingest.truncate(length)?;
            let _ = std::fs::remove_file(ingest.mark_path());
        }
        // Hash what is already there.
        ingest.landed(0, length, &[])?;
        Ok(Some(ingest))
    }

    /// Streams `reader` into the store. With `expected`, other bytes are refused and not kept.
    pub fn put(&self, mut reader: impl Read, expected: Option<Digest>) -> Result<(Digest, u64)> {
        let ingest = self.ingest()?;
        let mut buffer = vec![0; CHUNK];
        loop {
            match reader.read(&mut buffer) {
                Ok(0) => break,
                Ok(n) => ingest.write_at(ingest.length(), &[&buffer[..n]])?,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(Error::failed(cause.to_string())),
            }
        }
        match (expected, ingest.digest()) {
            (Some(expected), found) if expected != found => {
                Err(Error::failed(format!("blob {expected} is corrupt: its bytes hash to {found}")))
            }
            _ => ingest.commit(),
        }
    }
}

impl Ingest {
    pub(super) fn new(writer: &Writer, file: File, path: PathBuf, resumable: bool) -> Self {
        Self {
            writer: writer.clone(),
            file,
            path,
            resumable,
            ahead: Default::default(),
            mark: Default::default(),
            hashed: Default::default(),
            progress: Default::default(),
        }
    }

    fn mark_path(&self) -> PathBuf {
        self.path.with_extension("mark")
    }

    /// How many bytes from the start are there and hashed.
    pub fn length(&self) -> u64 {
        self.hashed.get().length
    }

    /// The digest of the first [`Ingest::length`] bytes.
    pub fn digest(&self) -> Digest {
        self.hashed.get().hasher.clone().finish()
    }

    /// Reads what has been written, from the start.
    pub fn reader(&self) -> Result<BlobReader> {
        BlobReader::open(&self.path).doing("read", &self.path)
    }

    pub fn follower(&self) -> Follower {
        Follower { path: self.path.clone(), progress: self.progress.subscribe() }
    }

    /// Tells followers how many bytes there will be.
    pub fn expect(&self, size: Option<u64>) {
        self.progress.send_modify(|now| now.size = size);
    }

    /// Writes the chunks one after another from `offset`. Calls may overlap in time, not in place.
    pub fn write_at(&self, offset: u64, chunks: &[&[u8]]) -> Result<()> {
        // This write leaves a hole. The mark must exist first, or a later run would take the hole for data.
        if self.resumable && offset > self.length() {
            self.set_mark(true)?;
        }
        let end = self.write(offset, chunks).doing("write to", &self.writer.folder.root)?;
        if offset / WRITE_BEHIND != end / WRITE_BEHIND {
            self.write_behind((end / WRITE_BEHIND - 1) * WRITE_BEHIND, WRITE_BEHIND);
        }
        self.landed(offset, end, chunks)
    }

    /// Takes a whole blob of `size` bytes from `read`, with another core doing the hashing.
    pub(super) fn fill(&self, size: u64, mut read: impl FnMut(&mut [u8]) -> Result<()>) -> Result<()> {
        let mut length = 0;
        let hasher = super::hashing::feed(size, |buffer| {
            read(buffer)?;
            let start = length;
            length = self.write(start, &[buffer]).map_err(|cause| {
                let action = format!("write a blob of {} to", crate::util::wording::size(size));
                Error::io(&action, &self.writer.folder.root, &cause)
            })?;
            // Nothing is read back, so the cache of all that has landed is freed for the next bytes.
            if start / WRITE_BEHIND != length / WRITE_BEHIND {
                self.write_behind(0, length);
            }
            Ok(())
        })?;
        *self.hashed.get() = Hashed { hasher, length, busy: false };
        Ok(())
    }

    /// Returns where the chunks end.
    fn write(&self, offset: u64, chunks: &[&[u8]]) -> io::Result<u64> {
        let mut end = offset;
        for chunk in chunks {
            self.file.write_all_at(chunk, end)?;
            end += chunk.len() as u64;
        }
        Ok(end)
    }

    fn write_behind(&self, start: u64, length: u64) {
        crate::util::os::write_behind(&self.file, start, Some(length));
    }

    /// Extends the hash after a write: from `chunks` if they come next, and then from the file.
    fn landed(&self, start: u64, end: u64, chunks: &[&[u8]]) -> Result<()> {
        let (mut hasher, mut length) = {
            let mut hashed = self.hashed.get();
            // These bytes cannot be hashed yet. The thread whose hashing reaches them reads them back.
            if hashed.busy || hashed.length != start {
                self.ahead.get().insert(start, end);
                return Ok(());
            }
            hashed.busy = true;
            (hashed.hasher.clone(), start)
        };
        for chunk in chunks {
            hasher.update(chunk);
            length += chunk.len() as u64;
        }
        let mut goal = end;
        let mut buffer = Vec::new();
        loop {
            while length < goal {
                buffer.resize(CHUNK.min((goal - length) as usize), 0);
                if let Err(cause) = self.file.read_exact_at(&mut buffer, length) {
                    self.hashed.get().busy = false;
                    return Err(Error::io("read", &self.path, &cause));
                }
                hasher.update(&buffer);
                length += buffer.len() as u64;
            }
            let mut hashed = self.hashed.get();
            let next = self.ahead.get().remove(&length);
            *hashed = Hashed { hasher: hasher.clone(), length, busy: next.is_some() };
            self.progress.send_modify(|now| now.length = length);
            match next {
                Some(end) => goal = end,
                None => break,
            }
        }
        self.set_mark(false)
    }

    /// Writes the hashed length into the mark's file. With `create`, it does so only if there is no mark yet,
    /// and without, only if there is one.
    fn set_mark(&self, create: bool) -> Result<()> {
        let mut mark = self.mark.get();
        match (&*mark, create) {
            (None, true) => *mark = Some(self.writer.folder.create(&self.mark_path())?),
            (Some(_), false) => {}
            _ => return Ok(()),
        }
        let written = mark.as_ref().map_or(Ok(()), |file| file.write_all_at(&self.length().to_le_bytes(), 0));
        written.doing("write to", &self.writer.folder.root)
    }

    /// Drops what was written beyond a hole, or with `restart` everything. No write may be running.
    pub fn rewind(&self, restart: bool) -> Result<()> {
        if restart {
            *self.hashed.get() = Hashed::default();
            self.progress.send_modify(|now| {
                (now.restarts, now.length) = (now.restarts + u32::from(now.length > 0), 0)
            });
        }
        self.truncate(self.length())
    }

    fn truncate(&self, length: u64) -> Result<()> {
        self.ahead.get().clear();
        // ext4 flushes a file that was cut to nothing when it is closed, which is slow for many small ones.
        if !self.file.metadata().is_ok_and(|now| now.len() == length) {
            self.file.set_len(length).doing("write to", &self.writer.folder.root)?;
        }
        if self.mark.get().take().is_some() {
            let _ = std::fs::remove_file(self.mark_path());
        }
        Ok(())
    }

    /// Names the bytes by their digest in `folder`, without a sync.
    pub(super) fn park(self, folder: &Folder) -> Result<()> {
        std::fs::rename(&self.path, folder.blob(&self.digest())).doing("write to", &self.writer.folder.root)
    }

    /// Syncs the bytes and names them by their digest. Nothing may be written afterwards.
    pub fn commit(&self) -> Result<(Digest, u64)> {
        let digest = self.digest();
        let length = self.length();
        if self.mark.get().is_some() || !self.ahead.get().is_empty() {
            self.truncate(length)?;
        }
        self.writer.backend.admit(&[(digest, self.path.clone())])?;
        self.progress.send_modify(|now| now.committed = true);
        Ok((digest, length))
    }
}

impl Drop for Ingest {
    fn drop(&mut self) {
        // After a commit, the name may already be that of another process's new file.
        let ours = || Some(self.file.metadata().ok()?.ino() == std::fs::metadata(&self.path).ok()?.ino());
        if (!self.resumable || self.length() == 0) && ours() == Some(true) {
            let _ = std::fs::remove_file(self.mark_path());
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Store;
    use crate::util::progress::Silent;

    #[test]
    fn parts_out_of_order_hash_as_one_and_resume_before_the_first_hole() {
        let dir = tempfile::tempdir().unwrap();
        let writer = Writer::open(&Store::at(dir.path()), &Silent).unwrap();
        let digest = Digest::of(b"aaabbbcccddd");
        let key = IngestKey(Checksum::Sha256(digest));

        let first = writer.resume(key).unwrap().unwrap();
        assert!(writer.resume(key).unwrap().is_none());
        for (offset, part) in [(3, b"bbb"), (9, b"ddd"), (0, b"aaa")] {
            first.write_at(offset, &[part]).unwrap();
        }
        drop(first);

        let second = writer.resume(key).unwrap().unwrap();
        assert_eq!(second.length(), 6);
        second.write_at(9, &[b"ddd"]).unwrap();
        second.write_at(6, &[b"c", b"cc"]).unwrap();
        assert_eq!(second.commit().unwrap(), (digest, 12));
        assert_eq!(writer.read_blob(&digest, 12).unwrap(), "aaabbbcccddd");
        assert_eq!(std::fs::read_dir(writer.folder.ingest()).unwrap().count(), 0);
    }

    #[test]
    fn wrong_bytes_get_no_name() {
        let dir = tempfile::tempdir().unwrap();
        let writer = Writer::open(&Store::at(dir.path()), &Silent).unwrap();
        assert!(writer.put(&b"wrong"[..], Some(Digest::of(b"right"))).is_err());
        for dir in [writer.folder.blobs(), writer.folder.ingest()] {
            assert_eq!(std::fs::read_dir(dir).unwrap().count(), 0);
        }
    }
}
