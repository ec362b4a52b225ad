//! Replaces several files, so that a failure leaves all of them as they were.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::error::{Error, IoContext, Result};
use super::fs;

/// One file to write.
pub struct Replacement {
    /// Its real path, which is no symbolic link.
    pub path: PathBuf,
    /// What it must still hold. `None` if it must not exist.
    pub before: Option<Vec<u8>>,
    pub after: Vec<u8>,
}

/// The bytes of a file, or `None` if it does not exist.
pub fn present(path: &Path) -> Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).doing("read", path),
    }
}

/// Writes the new and the old bytes of every file beside it, and only then renames the new ones into place.
/// So neither finishing nor undoing needs room on the disk. Fails if a file has changed since it was read.
pub fn replace_all(replacements: &[Replacement]) -> Result<()> {
    let folders = BTreeSet::from_iter(replacements.iter().map(|one| fs::real(fs::parent(&one.path))));
    let mut locked_folders = Vec::new();
    for folder in &folders {
        let opened = File::open(folder).doing("read", folder)?;
        // Whoever writes a lock file waits for its folder too. NFS cannot lock one.
        let _ = opened.lock();
        locked_folders.push(opened);
    }
    let mut prepared = Vec::new();
    for Replacement { path, before, after } in replacements {
        if present(path)? != *before {
            return Err(Error::failed(format!("{} was changed meanwhile", path.display())).hint("run again"));
        }
        let old = before.as_ref().map(|bytes| write_beside(path, bytes)).transpose()?;
        prepared.push((path.as_path(), write_beside(path, after)?, old));
    }
    let mut replaced = Vec::new();
    for (path, new, old) in prepared {
        if let Err(failed) = new.persist(path) {
            return Err(undo(replaced, Error::io("write", path, &failed.error)));
        }
        replaced.push((path, old));
    }
    let synced = folders.iter().try_for_each(|folder| fs::sync_dir(folder));
    synced.map_err(|error| undo(replaced, error))
}

/// A temporary file with `bytes`, and with the mode and, if that is allowed, the owner of the file at `path`.
fn write_beside(path: &Path, bytes: &[u8]) -> Result<NamedTempFile> {
    let existing = path.metadata().ok();
    let mut file = fs::temporary(fs::parent(path), if existing.is_some() { 0o600 } else { 0o666 })?;
    file.write_all(bytes).doing("write", path)?;
    if let Some(existing) = existing {
        let _ = std::os::unix::fs::fchown(file.as_file(), Some(existing.uid()), Some(existing.gid()));
        file.as_file().set_permissions(existing.permissions()).doing("set the mode of", path)?;
    }
    file.as_file().sync_all().doing("write", path)?;
    Ok(file)
}

/// Puts the old files back. Returns `error`, which then also names any that could not be.
fn undo(replaced: Vec<(&Path, Option<NamedTempFile>)>, mut error: Error) -> Error {
    for (path, old) in replaced {
        let undone = match old {
            Some(old) => old.persist(path).map(drop).map_err(|failed| failed.error),
            None => std::fs::remove_file(path),
        };
        if let Err(cause) = undone {
            error.message += &format!("; {} has changed, and cannot be put back: {cause}", path.display());
        }
    }
    error
}
