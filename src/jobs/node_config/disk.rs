//! Changes a node's files so that nothing is lost.
//!
//! The *ledger* has the SHA-256 of each file as stowage last wrote it. Any other content is the user's, and gets a
//! *backup* before it changes. Backups have a folder of their own, since some programs load every file of theirs.
//! `apply.sh` keeps the same ledger and backups.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::hook::{self, below};
use crate::model::digest::Digest;
use crate::util::error::{Error, IoContext, Result};
use crate::util::fs;

/// Each line has a SHA-256, `whole` or `merged`, and a path.
const LEDGER: &str = "/etc/stowage/written";
const BACKUPS: &str = "/etc/stowage/backups";

/// How much of a file is stowage's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Share {
    Whole,
    /// It has settings of the node's own too.
    Merged,
}

/// What stowage has written on a node.
#[derive(Default)]
pub struct Ledger(BTreeMap<String, (Digest, Share)>);

impl Ledger {
    /// Without a ledger that can be read, every file counts as the user's, which loses nothing.
    pub fn read(root: &Path) -> Self {
        let entry = |line: &str| {
            let (digest, rest) = line.split_once(' ')?;
            let (share, path) = rest.split_once(' ')?;
            let share = if share == "whole" { Share::Whole } else { Share::Merged };
            Some((path.to_owned(), (Digest::from_hex(digest).ok()?, share)))
        };
        Self(hook::read(root, LEDGER).ok().flatten().unwrap_or_default().lines().filter_map(entry).collect())
    }

    /// Stowage's share of the node's file at `path`, if nobody has changed the file since.
    pub fn share(&self, root: &Path, path: &str) -> Option<Share> {
        let (digest, share) = self.0.get(path)?;
        (Digest::of(&std::fs::read(below(root, path)).ok()?) == *digest).then_some(*share)
    }

    pub fn enter(&mut self, path: &str, text: &str, share: Share) {
        self.0.insert(path.into(), (Digest::of(text.as_bytes()), share));
    }

    /// Only root may read it, since the hash of a file with a password helps to guess that.
    pub fn save(&self, root: &Path) -> Result<()> {
        let mut text = String::new();
        for (path, (digest, share)) in self.0.iter().filter(|(path, _)| below(root, path).exists()) {
            let share = if *share == Share::Whole { "whole" } else { "merged" };
            text += &format!("{} {share} {path}\n", digest.hex());
        }
        if hook::read(root, LEDGER)?.as_ref() == Some(&text) {
            return Ok(());
        }
        Staged::new(root, LEDGER, &text, true)?.commit()
    }
}

/// Copies the file at `path`, and returns where the copy is. No earlier backup is replaced.
///
/// A relative path is in an inventory or a Git repository, and its backup lies beside it.
pub fn back_up(root: &Path, path: &str) -> Result<PathBuf> {
    let original = below(root, path);
    let mut first = original.with_added_extension("before-stowage");
    if path.starts_with('/') {
        let folder = below(root, BACKUPS);
        make_folder(root, &folder)?;
        set_mode(&folder, 0o700)?;
        first = below(root, &format!("{BACKUPS}{path}"));
        make_folder(root, fs::parent(&first))?;
    }
    let bytes = std::fs::read(&original).doing("read", &original)?;
    let mut backup = first.clone();
    for number in 2.. {
        if !backup.exists() {
            break;
        }
        if std::fs::read(&backup).is_ok_and(|kept| kept == bytes) {
            return Ok(backup);
        }
        backup = first.with_added_extension(number.to_string());
    }
    Staged::like(&original, backup.clone(), &bytes, false)?.commit()?;
    Ok(backup)
}

/// A file's new content, on the disk but not yet in its place.
pub struct Staged {
    file: NamedTempFile,
    place: PathBuf,
}

impl Staged {
    /// Prepares the node's file at `path`. If that is a symbolic link, it stays, and its target changes.
    pub fn new(root: &Path, path: &str, text: &str, secret: bool) -> Result<Self> {
        let place = below(root, path);
        make_folder(root, fs::parent(&place))?;
        Self::like(&place, place.clone(), text.as_bytes(), secret)
    }

    /// The file gets the owner of `model` if that exists, and its mode too unless the file is secret.
    fn like(model: &Path, place: PathBuf, bytes: &[u8], secret: bool) -> Result<Self> {
        let mut file = fs::temporary(fs::parent(&place), 0o600)?;
        let mut mode = 0o644;
        if let Ok(old) = std::fs::metadata(model) {
            // Only root may give a file away. Another user keeps it, as with any editor.
            let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
            mode = old.mode() & 0o777;
        }
        file.write_all(bytes).and_then(|()| file.as_file().sync_all()).doing("write", &place)?;
        set_mode(file.path(), if secret { 0o600 } else { mode })?;
        Ok(Self { file, place })
    }

    pub fn commit(self) -> Result<()> {
        let Self { file, place } = self;
        file.persist(&place).map_err(|failed| Error::io("write", &place, &failed.error))?;
        fs::sync_dir(fs::parent(&place))
    }
}

/// Modes are set regardless of the umask, since apt and rootless Podman read as other users.
fn make_folder(root: &Path, folder: &Path) -> Result<()> {
    let is_new = |above: &&Path| *above != root && !above.as_os_str().is_empty() && !above.exists();
    let new = Vec::from_iter(folder.ancestors().take_while(is_new));
    std::fs::create_dir_all(folder).doing("create", folder)?;
    for folder in new {
        set_mode(folder, 0o755)?;
    }
    Ok(())
}

fn set_mode(path: &Path, mode: u32) -> Result<()> {
    std::fs::set_permissions(path, Permissions::from_mode(mode)).doing("write", path)
}
