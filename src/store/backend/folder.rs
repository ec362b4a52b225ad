//! Where a store's files lie on a local disk, and whose they are. No path leaves the store.
//!
//! A store in a bucket has such a folder too, for its unfinished files alone.

use std::fs::{File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::{BLOBS, DAMAGED, INDEX, LAST_INDEX};
use crate::model::digest::Digest;
use crate::util::error::{IoContext, Result};
use crate::util::fs;

/// What a commit needs beyond the size of the index: room for a line of the history, and for the blocks that
/// files are rounded up to.
const SPARE: u64 = 128 << 10;
/// The reserve is several files, since a disk may also run out of inodes. A commit makes the index, the
/// needs, a segment of the history, and a folder to write those two in.
const RESERVE: [&str; 4] = ["reserve", "reserve.1", "reserve.2", "reserve.3"];

/// A store's local folder.
pub struct Folder {
    pub root: PathBuf,
    /// `None` in a new store, where the umask decides.
    access: OnceLock<Option<Access>>,
}

/// The owner and mode of `index.json`, which every new file gets too.
#[derive(Clone, Copy)]
struct Access {
    mode: u32,
    /// The user and group, unless they are this process's own.
    owner: Option<(u32, u32)>,
}

impl Folder {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), access: OnceLock::new() }
    }

    pub fn blobs(&self) -> PathBuf {
        self.root.join(BLOBS)
    }

    pub fn blob(&self, digest: &Digest) -> PathBuf {
        // One allocation, since a large store's commands spend much of their time here.
        let mut path = PathBuf::with_capacity(self.root.as_os_str().len() + 80);
        path.extend([&*self.root, Path::new(BLOBS), Path::new(digest.hex_in(&mut [0; 64]))]);
        path
    }

    /// Where working files live. A store is whole without this folder.
    pub fn work(&self) -> PathBuf {
        self.root.join(".stowage")
    }

    /// Where unfinished files lie. With an exclusive writer, none of them is in use.
    pub fn ingest(&self) -> PathBuf {
        self.work().join("ingest")
    }

    /// Where an import's blobs wait until all of it has proved good.
    pub fn import(&self) -> PathBuf {
        self.work().join("import")
    }

    /// What unfinished runs and repairs have left, with the sizes.
    pub(super) fn leftovers(&self) -> Result<Vec<(PathBuf, u64)>> {
        let mut files = Vec::new();
        for dir in [self.ingest(), self.import(), self.root.join(DAMAGED)] {
            files_below(&dir, &mut files)?;
        }
        Ok(files)
    }

    /// Sets room aside, as far as the disk allows, so that what frees a full disk can still write the index.
    pub fn reserve_room(&self, state_size: u64) {
        for path in RESERVE[1..].iter().map(|name| self.work().join(name)).filter(|path| !path.exists()) {
            let _ = self.create(&path);
        }
        if let Ok(file) = self.create(&self.work().join(RESERVE[0])) {
            let size = self.room_needed().saturating_add(state_size);
            let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, size);
        }
    }

    /// Deletes the files that [`Folder::reserve_room`] made, so that the next commit can use their space.
    pub fn release_room(&self) {
        for name in RESERVE {
            let _ = std::fs::remove_file(self.work().join(name));
        }
        // There may have been no room for the reserve. The next commit makes this copy anew.
        if fs::free_space(&self.root).is_some_and(|free| free < self.room_needed()) {
            let _ = std::fs::remove_file(self.root.join(LAST_INDEX));
        }
    }

    fn room_needed(&self) -> u64 {
        self.root.join(INDEX).metadata().map_or(0, |index| index.len()) + SPARE
    }

    fn access(&self) -> Option<Access> {
        *self.access.get_or_init(|| {
            let meta = [INDEX, LAST_INDEX].iter().find_map(|name| self.root.join(name).metadata().ok())?;
            let own = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
            let owner = Some((meta.uid(), meta.gid())).filter(|owner| *owner != own);
            Some(Access { mode: meta.mode() & 0o666 | 0o600, owner })
        })
    }

    /// Gives a new file the store's owner and mode, as far as this user and the disk allow.
    pub fn share(&self, file: &File) {
        self.access().inspect(|access| access.apply(file));
    }

    /// Makes a folder of the store, and those above it, with the mode of the store's own folder.
    pub fn create_dir(&self, dir: &Path) -> Result<()> {
        let lacking = Vec::from_iter(dir.ancestors().take_while(|dir| *dir != self.root && !dir.is_dir()));
        std::fs::create_dir_all(dir).doing("create", dir)?;
        for made in lacking {
            self.share_dir(made);
        }
        Ok(())
    }

    fn share_dir(&self, dir: &Path) {
        if let (Some(access), Ok(root), Ok(dir)) = (self.access(), self.root.metadata(), File::open(dir)) {
            Access { mode: root.mode() & 0o2777, ..access }.apply(&dir);
        }
    }

    /// Opens a file to read and write, making it if need be and keeping what it holds.
    pub fn create(&self, path: &Path) -> Result<File> {
        fs::open_or_create(path).inspect(|file| self.share(file))
    }

    /// A folder that is deleted with all that is still in it.
    pub fn temporary_dir(&self) -> Result<tempfile::TempDir> {
        let dir = tempfile::Builder::new()
            .prefix("batch-")
            .tempdir_in(self.ingest())
            .doing("write in", &self.ingest())?;
        self.share_dir(dir.path());
        Ok(dir)
    }

    /// A file that is deleted unless it is persisted.
    pub fn temporary(&self) -> Result<tempfile::NamedTempFile> {
        fs::temporary(&self.ingest(), 0o666).inspect(|file| self.share(file.as_file()))
    }
}

impl Access {
    fn apply(&self, file: &File) {
        if let Some((user, group)) = self.owner {
            // Only root may give a file away; a member of the group may still choose that.
            let _ = std::os::unix::fs::fchown(file, Some(user), Some(group))
                .or_else(|_| std::os::unix::fs::fchown(file, None, Some(group)));
        }
        // FAT and SMB mounts have no modes.
        let _ = file.set_permissions(Permissions::from_mode(self.mode));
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
