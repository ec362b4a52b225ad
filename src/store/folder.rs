//! Where a store's files lie on a local disk, and whose they are. No path leaves the store.

use std::fs::{File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::model::digest::Digest;
use crate::util::error::{Error, IoContext, Result};
use crate::util::fs;

const BLOB_DIR: &str = "blobs/sha256";

pub struct Folder {
    pub root: PathBuf,
    /// `None` in a new store, where the umask decides.
    access: OnceLock<Option<Access>>,
}

/// The owner and mode of `index.json`, which every new file gets too.
#[derive(Clone, Copy)]
struct Access {
    mode: u32,
    /// Unless they are this process's own.
    owner: Option<(u32, u32)>,
}

impl Folder {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), access: OnceLock::new() }
    }

    /// A URL would otherwise be taken for a folder that is named after its scheme.
    pub fn refuse_url(&self) -> Result<()> {
        match self.root.to_string_lossy().split_once("://") {
            Some((scheme, _)) if !scheme.contains('/') => Err(Error::invalid(format!(
                "a store is a folder, and cannot be a {scheme}:// URL"
            ))
            .hint("name a folder on a local or network disk; `stowage push` copies images to a registry")),
            _ => Ok(()),
        }
    }

    pub fn index(&self) -> PathBuf {
        self.root.join("index.json")
    }

    pub fn blobs(&self) -> PathBuf {
        self.root.join(BLOB_DIR)
    }

    pub fn blob(&self, digest: &Digest) -> PathBuf {
        // One allocation, since a large store's commands spend much of their time here.
        let mut path = PathBuf::with_capacity(self.root.as_os_str().len() + 80);
        path.extend([&*self.root, Path::new(BLOB_DIR), Path::new(digest.hex_in(&mut [0; 64]))]);
        path
    }

    /// Where working files live. A store is whole without this folder.
    pub fn work(&self) -> PathBuf {
        self.root.join(".stowage")
    }

    /// A copy of the index as the last writer left it.
    pub fn last_index(&self) -> PathBuf {
        self.work().join("index.last.json")
    }

    pub fn reserve(&self) -> PathBuf {
        self.work().join("reserve")
    }

    pub fn history(&self) -> PathBuf {
        self.work().join("history.jsonl")
    }

    /// What the bundles that were imported say that the site needs.
    pub fn needs(&self) -> PathBuf {
        self.work().join("needs.json")
    }

    /// Where unfinished files lie. With an exclusive writer, none of them is in use.
    pub fn ingest(&self) -> PathBuf {
        self.work().join("ingest")
    }

    /// Where an import's blobs wait until all of it has proved good.
    pub fn import(&self) -> PathBuf {
        self.work().join("import")
    }

    /// Where a repair puts what is bad.
    pub fn damaged(&self) -> PathBuf {
        self.work().join("damaged")
    }

    pub fn has_blobs(&self) -> bool {
        std::fs::read_dir(self.blobs()).is_ok_and(|mut entries| entries.next().is_some())
    }

    fn access(&self) -> Option<Access> {
        *self.access.get_or_init(|| {
            let meta = self.index().metadata().or_else(|_| self.last_index().metadata()).ok()?;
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
        for made in lacking.into_iter().filter_map(|dir| File::open(dir).ok()) {
            if let (Some(access), Ok(root)) = (self.access(), self.root.metadata()) {
                Access { mode: root.mode() & 0o2777, ..access }.apply(&made);
            }
        }
        Ok(())
    }

    /// Opens a file to read and write, making it if need be and keeping what it holds.
    pub fn open(&self, path: &Path) -> Result<File> {
        fs::open_or_create(path).inspect(|file| self.share(file))
    }

    /// A file that is deleted unless it is persisted.
    pub fn temporary(&self) -> Result<tempfile::NamedTempFile> {
        fs::temporary(&self.ingest(), 0o666).inspect(|file| self.share(file.as_file()))
    }

    /// Replaces a file in one step.
    pub fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        fs::replace_with(self.temporary()?, path, bytes)
    }

    /// Makes all that was written to this disk durable. `false`: each file needs a sync of its own.
    pub fn sync_all(&self) -> Result<bool> {
        File::open(&self.root)
            .and_then(|root| crate::util::os::sync_disk(&root))
            .doing("write to", &self.root)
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
