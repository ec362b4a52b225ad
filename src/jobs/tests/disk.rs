//! A real folder, reached through the simulation.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::world::{Fate, Process};
use crate::model::digest::Digest;
use crate::store::tests::{Backend, Deadline, Deleted, Folder, Lock, Turn};
use crate::store::{BlobReader, Version};
use crate::util::error::{Code, Error, Result};

/// One process's access to a store in a folder. Any call may pause, fail or kill the process.
pub struct Disk {
    pub process: Arc<Process>,
    pub folder: Arc<Folder>,
}

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Reads,
    Writes,
    /// It changes what the store holds, or deletes.
    Delicate,
}

impl Disk {
    fn call<T>(&self, call: Call, work: impl FnOnce(&Folder) -> Result<T>) -> Result<T> {
        let failure = || Err(Error::failed("a simulated fault").with_code(Code::Unavailable));
        let _alone = self.process.calling.lock().unwrap();
        let fate = self.process.before_call(call == Call::Delicate);
        if fate == Fate::RequestLost {
            return failure();
        }
        let result = work(&self.folder);
        if call != Call::Reads {
            self.process.world.judge(self.process.run.load(Relaxed));
        }
        if fate == Fate::KilledAfter {
            self.process.kill();
        }
        if fate == Fate::Works { result } else { failure() }
    }

    /// For a call that reports no failure.
    fn attempt(&self, work: impl FnOnce(&Folder)) {
        let _ = self.call(Call::Writes, |folder| {
            work(folder);
            Ok(())
        });
    }
}

impl Backend for Disk {
    fn shown(&self, name: &str) -> String {
        self.folder.shown(name)
    }

    fn readers(&self) -> usize {
        1
    }

    fn version(&self, name: &str) -> Result<Option<Version>> {
        self.call(Call::Reads, |folder| folder.version(name))
    }

    fn blob_size(&self, digest: &Digest) -> Result<Option<u64>> {
        self.call(Call::Reads, |folder| {
            // A download asks for a blob again and again while a paused host is writing it, with real sleeps in
            // between. So each question takes long enough for that pause to end soon.
            if folder.ingest().join(format!("sha256-{}", digest.hex())).exists() {
                self.process.wait(5_000);
            }
            folder.blob_size(digest)
        })
    }

    fn open(&self, name: &str) -> Result<Option<BlobReader>> {
        self.call(Call::Reads, |folder| folder.open(name))
    }

    fn read(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        self.call(Call::Reads, |folder| folder.read(name, limit))
    }

    fn list(&self, name: &str) -> Result<Vec<String>> {
        self.call(Call::Reads, |folder| folder.list(name))
    }

    fn has_blobs(&self) -> Result<bool> {
        self.call(Call::Reads, Folder::has_blobs)
    }

    fn list_blobs(&self, except: &HashSet<Digest>) -> Result<BTreeMap<Digest, u64>> {
        self.call(Call::Reads, |folder| folder.list_blobs(except))
    }

    fn leftover_size(&self) -> Result<u64> {
        self.call(Call::Reads, Folder::leftover_size)
    }

    /// The real lock, tried again and again, since a thread that blocks would stop the clock.
    fn lock(&self, lock: Lock, _: &dyn Fn()) -> Result<Box<dyn Turn>> {
        let mut pause = 20;
        loop {
            if let (file, true) = self.call(Call::Reads, |folder| folder.try_lock(lock))? {
                return Ok(Box::new(file));
            }
            self.process.wait(pause);
            pause = (pause * 2).min(20_000);
        }
    }

    fn admit(&self, files: &[(Digest, PathBuf)]) -> Result<()> {
        files.chunks(1).try_for_each(|file| self.call(Call::Writes, |folder| folder.admit(file)))
    }

    fn put(&self, blobs: &[(Digest, Bytes)]) -> Result<()> {
        blobs.chunks(1).try_for_each(|blob| self.call(Call::Writes, |folder| folder.put(blob)))
    }

    fn sync_blobs(&self) -> Result<()> {
        self.call(Call::Reads, Folder::sync_blobs)
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.call(Call::Writes, |folder| folder.replace(name, bytes))
    }

    fn commit(&self, index: &[u8], version: Option<&Version>) -> Result<bool> {
        self.call(Call::Delicate, |folder| folder.commit(index, version))
    }

    fn back_up(&self, index: &[u8]) {
        self.attempt(|folder| folder.back_up(index));
    }

    fn move_mark(&self, new: &str, old: &[String]) {
        self.attempt(|folder| folder.move_mark(new, old));
    }

    /// It takes two calls, so that a line can be cut short.
    fn append(&self, name: &str, length: u64, bytes: &[u8]) -> Result<()> {
        self.call(Call::Writes, |folder| folder.append(name, length, &bytes[..bytes.len() / 2]))?;
        self.call(Call::Delicate, |folder| folder.append(name, length, bytes))
    }

    fn keep_damaged(&self, digest: &Digest) -> Result<()> {
        self.call(Call::Delicate, |folder| folder.keep_damaged(digest))
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.call(Call::Delicate, |folder| folder.delete(name))
    }

    fn discard(&self, name: &str) {
        self.attempt(|folder| folder.discard(name));
    }

    fn delete_blobs(&self, blobs: &[Digest], deadline: Deadline) -> Result<Deleted> {
        for blob in blobs.chunks(1) {
            self.call(Call::Delicate, |folder| folder.delete_blobs(blob, deadline))?;
        }
        Ok(Deleted { count: blobs.len(), ..Deleted::default() })
    }

    fn clear_leftovers(&self, turn: &dyn Turn) -> Result<()> {
        self.call(Call::Writes, |folder| folder.clear_leftovers(turn))
    }
}
