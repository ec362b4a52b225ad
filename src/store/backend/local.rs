//! A store in a folder. Files change by renaming, and the locks are the file system's.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::folder::Folder;
use super::{Backend, DAMAGED, Deadline, Deleted, INDEX, LAST_INDEX, Lock, Turn, blob_named, too_large};
use crate::model::digest::Digest;
use crate::store::blob::{BlobReader, Version};
use crate::util::error::{Error, IoContext, Result};
use crate::util::{fs, sync};

/// Above this many blobs, one sync of the file system is cheaper than one for each.
const SYNC_EACH_FILE_UP_TO: usize = 200;
/// The same for blobs from memory, which are all small.
const SYNC_EACH_SMALL_UP_TO: usize = 8;
/// Blobs from memory are written in batches of this many, by this many threads.
const BATCH: usize = 4000;
const WRITERS: usize = 3;

/// A file's lock is never taken away from a running process, so there is nothing to confirm.
impl Turn for File {
    fn confirm(&self) -> Result<()> {
        Ok(())
    }

    fn store_time(&self) -> Result<i64> {
        Ok(time::OffsetDateTime::now_utc().unix_timestamp())
    }
}

/// Turns "no such file" into `None`. Any other error gets `action` and `path` in its message.
fn if_there<T>(result: io::Result<T>, action: &str, path: &Path) -> Result<Option<T>> {
    match result {
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.doing(action, path).map(Some),
    }
}

/// Deletes files, several at once, since on NFS and on disks that discard, each waits for the device.
fn delete_files(mut paths: Vec<PathBuf>) -> Result<()> {
    const DELETERS: usize = 8;
    // Neighbouring inodes share their blocks of metadata, which the order of digests would scatter.
    paths.sort_by_cached_key(|path| path.symlink_metadata().map_or(0, |meta| meta.ino()));
    sync::try_map(&paths, DELETERS, |path| if_there(std::fs::remove_file(path), "delete", path)).map(drop)
}

impl Folder {
    /// The file of a lock, and whether the lock was free and so is held now.
    pub fn try_lock(&self, lock: Lock) -> Result<(File, bool)> {
        if matches!(lock, Lock::Adding | Lock::Deleting) {
            [self.blobs(), self.ingest()].iter().try_for_each(|dir| self.create_dir(dir))?;
        }
        let file = self.create(&self.lock_path(lock))?;
        let is_held = if lock == Lock::Adding { file.try_lock_shared() } else { file.try_lock() }.is_ok();
        Ok((file, is_held))
    }

    fn lock_path(&self, lock: Lock) -> PathBuf {
        self.work().join(match lock {
            Lock::Adding | Lock::Deleting => "writers.lock",
            Lock::Index => "index.lock",
            Lock::Import => "import.lock",
        })
    }

    /// Makes the files durable, and only then renames each to its blob's name, so that a crash cannot leave a
    /// blob with partial content. Many files get one sync of the whole file system, where the system has
    /// that.
    fn sync_and_name(&self, files: &[(Digest, PathBuf)], sync_each_up_to: usize) -> Result<()> {
        let sync_all = || File::open(&self.root).and_then(|root| crate::util::os::sync_disk(&root));
        if files.len() <= sync_each_up_to || !sync_all().doing("write to", &self.root)? {
            for (_, path) in files {
                File::open(path).and_then(|file| file.sync_data()).doing("write to", &self.root)?;
            }
        }
        files.iter().try_for_each(|(digest, path)| {
            let blob = self.blob(digest);
            std::fs::rename(path, &blob).doing("write", &blob)
        })
    }
}

impl Backend for Folder {
    fn shown(&self, name: &str) -> String {
        if name.is_empty() { self.root.clone() } else { self.root.join(name) }.display().to_string()
    }

    fn version(&self, name: &str) -> Result<Option<Version>> {
        let path = self.root.join(name);
        Ok(if_there(path.metadata(), "read", &path)?.map(|meta| Version::File(fs::stamp(&meta))))
    }

    fn blob_size(&self, digest: &Digest) -> Result<Option<u64>> {
        let path = self.blob(digest);
        Ok(if_there(path.metadata(), "read", &path)?.map(|meta| meta.len()))
    }

    fn open(&self, name: &str) -> Result<Option<BlobReader>> {
        let path = self.root.join(name);
        if_there(BlobReader::open(&path), "read", &path)
    }

    fn read(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let Some(mut file) = Backend::open(self, name)? else { return Ok(None) };
        if file.size() > limit {
            return Err(too_large(&self.shown(name), limit));
        }
        let mut bytes = vec![0; file.size() as usize];
        file.read_exact(&mut bytes).map_err(|cause| Error::io("read", &self.root.join(name), &cause))?;
        Ok(Some(bytes))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let path = self.root.join(folder);
        let entries = if_there(std::fs::read_dir(&path), "read", &path)?.into_iter().flatten();
        entries.map(|entry| Ok(entry.doing("read", &path)?.file_name().display().to_string())).collect()
    }

    fn readers(&self) -> usize {
        sync::cores()
    }

    fn has_blobs(&self) -> Result<bool> {
        Ok(std::fs::read_dir(self.blobs()).is_ok_and(|mut entries| entries.next().is_some()))
    }

    fn list_blobs(&self, except: &HashSet<Digest>) -> Result<BTreeMap<Digest, u64>> {
        let dir = self.blobs();
        let mut digests = Vec::new();
        for entry in if_there(std::fs::read_dir(&dir), "read", &dir)?.into_iter().flatten() {
            let name = entry.doing("read", &dir)?.file_name();
            digests.extend(name.to_str().and_then(blob_named).filter(|digest| !except.contains(digest)));
        }
        let blobs =
            sync::map(&digests, sync::cores(), |digest| Some((*digest, self.blob_size(digest).ok()??)));
        Ok(blobs.into_iter().flatten().collect())
    }

    fn leftover_size(&self) -> Result<u64> {
        Ok(self.leftovers()?.iter().map(|(_, size)| size).sum())
    }

    fn lock(&self, lock: Lock, waiting: &dyn Fn()) -> Result<Box<dyn Turn>> {
        let (file, is_held) = self.try_lock(lock)?;
        if !is_held {
            waiting();
            let locked = if lock == Lock::Adding { file.lock_shared() } else { file.lock() };
            locked.doing("lock", &self.lock_path(lock))?;
        }
        Ok(Box::new(file))
    }

    fn admit(&self, files: &[(Digest, PathBuf)]) -> Result<()> {
        self.sync_and_name(files, SYNC_EACH_FILE_UP_TO)
    }

    fn put(&self, blobs: &[(Digest, Bytes)]) -> Result<()> {
        // One batch is written while another is synced. Each has a folder of its own, since making a file locks that.
        let put = |batch: &&[(Digest, Bytes)]| {
            let folder = self.temporary_dir()?;
            let write = |(at, (digest, bytes)): (usize, &(Digest, Bytes))| {
                let path = folder.path().join(at.to_string());
                self.create(&path)?.write_all(bytes).doing("write to", &self.root).map(|()| (*digest, path))
            };
            let files = batch.iter().enumerate().map(write).collect::<Result<Vec<_>>>()?;
            self.sync_and_name(&files, SYNC_EACH_SMALL_UP_TO)
        };
        sync::try_map(&Vec::from_iter(blobs.chunks(BATCH)), WRITERS, put).map(drop)
    }

    fn sync_blobs(&self) -> Result<()> {
        fs::sync_dir(&self.blobs())
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.root.join(name);
        self.create_dir(fs::parent(&path))?;
        fs::replace_with(self.temporary()?, &path, bytes)
    }

    fn commit(&self, index: &[u8], version: Option<&Version>) -> Result<bool> {
        // The caller holds the index's lock, so no other stowage can come between this check and the rename.
        if self.version(INDEX)?.as_ref() != version {
            return Ok(false);
        }
        self.replace(INDEX, index).map(|()| true)
    }

    fn back_up(&self, index: &[u8]) {
        if let Ok(mut file) = self.temporary()
            && file.as_file_mut().write_all(index).is_ok()
        {
            let _ = file.persist(self.root.join(LAST_INDEX));
        }
    }

    fn move_mark(&self, new: &str, old: &[String]) {
        let new = self.root.join(new);
        // Renaming works on a disk that has no room for another file.
        let renamed = old.iter().filter(|old| std::fs::rename(self.root.join(old), &new).is_ok());
        if renamed.count() == 0 {
            let _ = self.create_dir(fs::parent(&new)).and_then(|()| self.create(&new));
        }
    }

    fn append(&self, name: &str, length: u64, bytes: &[u8]) -> Result<()> {
        let path = self.root.join(name);
        let file = self.create(&path)?;
        file.set_len(length)
            .and_then(|()| file.write_all_at(bytes, length))
            .and_then(|()| file.sync_data())
            .doing("write", &path)?;
        // A new file's name is durable only once its folder is synced.
        if length == 0 { fs::sync_dir(fs::parent(&path)) } else { Ok(()) }
    }

    fn keep_damaged(&self, digest: &Digest) -> Result<()> {
        let folder = self.root.join(DAMAGED);
        let blob = self.blob(digest);
        self.create_dir(&folder)?;
        std::fs::rename(&blob, folder.join(digest.hex())).doing("move", &blob)?;
        fs::sync_dir(&folder)
    }

    fn delete(&self, name: &str) -> Result<()> {
        let path = self.root.join(name);
        if_there(std::fs::remove_file(&path), "delete", &path)?
            .map_or(Ok(()), |()| fs::sync_dir(fs::parent(&path)))
    }

    fn discard(&self, name: &str) {
        let _ = std::fs::remove_file(self.root.join(name));
    }

    /// The deadline is of no concern: the lock is never taken away, and a call is over when it returns.
    fn delete_blobs(&self, blobs: &[Digest], _: Deadline) -> Result<Deleted> {
        delete_files(blobs.iter().map(|digest| self.blob(digest)).collect())?;
        Ok(Deleted { count: blobs.len(), ..Deleted::default() })
    }

    fn clear_leftovers(&self, _: &dyn Turn) -> Result<()> {
        delete_files(self.leftovers()?.into_iter().map(|(path, _)| path).collect())?;
        for folder in fs::children(&self.ingest()).into_iter().flatten() {
            let _ = std::fs::remove_dir(folder);
        }
        Ok(())
    }
}
