//! What `gc` and `verify` do to a store's files: list, delete, set aside, and bring the index back.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Index, Store, Writer};
use crate::model::digest::Digest;
use crate::util::error::{Code, IoContext, Result};
use crate::util::progress::Reporter;
use crate::util::sync;
use crate::util::wording::count;

/// Several at once, since on NFS and on disks that discard, each waits for the device.
const DELETERS: usize = 8;

impl Store {
    /// Each blob that is not among `except`, with its size.
    pub fn list_blobs(&self, except: &HashSet<Digest>) -> Result<BTreeMap<Digest, u64>> {
        let dir = self.folder.blobs();
        let entries = match std::fs::read_dir(&dir) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
            entries => entries.doing("read", &dir)?,
        };
        let mut digests = Vec::new();
        for entry in entries {
            let name = entry.doing("read", &dir)?.file_name();
            let digest =
                name.to_str().and_then(|name| Digest::from_hex(name).ok().filter(|d| d.hex() == name));
            digests.extend(digest.filter(|digest| !except.contains(digest)));
        }
        let blobs = sync::map(&digests, sync::cores(), |digest| Some((*digest, self.blob_size(digest)?)));
        Ok(blobs.into_iter().flatten().collect())
    }

    /// The bytes that unfinished runs and repairs have left.
    pub fn leftover_size(&self) -> Result<u64> {
        Ok(self.leftovers()?.iter().map(|(_, size)| size).sum())
    }

    fn leftovers(&self) -> Result<Vec<(PathBuf, u64)>> {
        let mut files = Vec::new();
        for dir in [self.folder.ingest(), self.folder.import(), self.folder.damaged()] {
            files_below(&dir, &mut files)?;
        }
        Ok(files)
    }

    /// Replaces an index that is lost or unreadable with the last good one, or else with an empty one.
    pub fn repair_index(&self, reporter: &dyn Reporter) -> Result<()> {
        let is_damaged = || self.index().is_err_and(|error| error.code != Some(Code::NewerFormat));
        if !is_damaged() {
            return Ok(());
        }
        let writer = Writer::take_turn(self, reporter, File::try_lock, File::lock)?;
        let (_alone, index) = (writer.lock_index()?, self.folder.index());
        // The writer that we waited for may have mended it.
        if !is_damaged() {
            return Ok(());
        }
        if index.exists() {
            // One that this user may not read is not damaged.
            let bytes = std::fs::read(&index).doing("read", &index)?;
            writer.folder.create_dir(&self.folder.damaged())?;
            writer.folder.replace(&self.folder.damaged().join("index.json"), &bytes)?;
        }
        if !writer.restore_index(reporter)? {
            writer.write_index(&Index::default().to_bytes()?)?;
            reporter.warn(&format!(
                "{self} has no good copy of index.json, so its index is now empty; download or import \
                 again before any `gc`, and its blobs are used again"
            ));
        }
        Ok(())
    }
}

impl Writer {
    /// Whether there was a good copy of the index. The caller holds the index's lock.
    pub(super) fn restore_index(&self, reporter: &dyn Reporter) -> Result<bool> {
        let bytes = std::fs::read(self.folder.last_index()).unwrap_or_default();
        let Ok(index) = Index::parse(&bytes) else { return Ok(false) };
        self.folder.replace(&self.folder.index(), &bytes)?;
        let (path, held) = (self.folder.index(), count(index.artifacts.len(), "artifact"));
        reporter
            .warn(&format!("{} was lost or damaged; the last good one is back, with {held}", path.display()));
        Ok(true)
    }

    /// Deletes blobs, and what unfinished runs and repairs have left. Only for an exclusive writer.
    pub fn delete_blobs(&self, blobs: impl Iterator<Item = Digest>) -> Result<()> {
        let leftovers = self.leftovers()?.into_iter().map(|(path, _)| path);
        let mut paths = Vec::from_iter(blobs.map(|digest| self.folder.blob(&digest)).chain(leftovers));
        // Neighbouring inodes share their blocks of metadata, which the order of digests would scatter.
        paths.sort_by_cached_key(|path| path.symlink_metadata().map_or(0, |meta| meta.ino()));
        sync::try_map(&paths, DELETERS, |path| std::fs::remove_file(path).doing("delete", path)).map(drop)
    }

    /// Moves a bad blob out of the way. Only for an exclusive writer.
    pub fn set_aside(&self, digest: &Digest) -> Result<()> {
        let (path, dir) = (self.folder.blob(digest), self.folder.damaged());
        self.folder.create_dir(&dir)?;
        std::fs::rename(&path, dir.join(digest.hex())).doing("move", &path)
    }
}

/// Links are not followed.
fn files_below(dir: &Path, files: &mut Vec<(PathBuf, u64)>) -> Result<()> {
    if !std::fs::symlink_metadata(dir).is_ok_and(|meta| meta.is_dir()) {
        return Ok(());
    }
    for entry in std::fs::read_dir(dir).doing("read", dir)?.flatten() {
        match entry.metadata() {
            Ok(meta) if meta.is_dir() => files_below(&entry.path(), files)?,
            Ok(meta) => files.push((entry.path(), meta.len())),
            // Only a dry run can meet a file that a writer has just taken away.
            Err(_) => {}
        }
    }
    Ok(())
}
