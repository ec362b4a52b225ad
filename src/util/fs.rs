//! File operations: bounded reads, atomic replacement, free space and folder listings.

use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::error::{Class, Error, IoContext, Result};
use super::wording::size;

/// The folder that holds `path`; `.` for a bare name.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Reads a file that the user named, of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)).doing("read", path)?;
    if bytes.len() as u64 > limit {
        return Err(Error::failed(format!(
            "{} is larger than the limit of {}",
            path.display(),
            crate::util::wording::size(limit)
        )));
    }
    Ok(bytes)
}

/// Replaces `path` so that a reader, or a crash, sees either the old bytes or the new.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(temporary(parent(path), 0o666)?, path, bytes)
}

/// Like [`replace`], for a file that only its owner may read.
pub fn replace_secret(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(temporary(parent(path), 0o600)?, path, bytes)
}

/// Like [`replace`], but writes through the temporary `file`, which must be on the same disk as `path`.
pub fn replace_with(mut file: tempfile::NamedTempFile, path: &Path, bytes: &[u8]) -> Result<()> {
    file.as_file_mut().write_all(bytes).doing("write", path)?;
    file.as_file().sync_all().doing("write", path)?;
    file.persist(path).map_err(|failed| Error::io("write", path, &failed.error))?;
    sync_dir(parent(path))
}

/// A file in `dir` that is deleted unless it is persisted. The umask applies to `mode`.
pub fn temporary(dir: &Path, mode: u32) -> Result<tempfile::NamedTempFile> {
    tempfile::Builder::new()
        .prefix(".tmp-")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(dir)
        .doing("write in", dir)
}

/// Syncs a folder, so that files that were created or renamed in it survive a crash.
pub fn sync_dir(dir: &Path) -> Result<()> {
    match File::open(dir).and_then(|dir| dir.sync_all()) {
        // SMB and some FUSE mounts cannot sync a folder.
        Err(cause) if cause.kind() == std::io::ErrorKind::InvalidInput => Ok(()),
        other => other.doing("sync", dir),
    }
}

/// Opens a file to read and write, making it if need be and keeping what it holds.
pub fn open_or_create(path: &Path) -> Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path).doing("write", path)
}

/// The bytes that an ordinary user can still write on the disk that holds `path`.
/// Some network, FUSE and memory file systems state no size at all.
pub fn free_space(path: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(path).ok().filter(|disk| disk.f_blocks > 0);
    disk.map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Runs file or CPU work off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|cause| Error::failed(format!("a background task stopped: {cause}")))?
}

/// Fails unless the disk that holds `dir` can take `needed` more bytes.
pub fn need_space(dir: &Path, needed: u64) -> Result<()> {
    need_space_among(free_space(dir), dir, needed)
}

/// Like [`need_space`], for a disk on which `free` bytes are taken to be free.
pub fn need_space_among(free: Option<u64>, dir: &Path, needed: u64) -> Result<()> {
    match free.filter(|free| *free < needed) {
        Some(free) => Err(Error::failed(format!(
            "not enough space in {}: {} is needed, and {} is free",
            dir.display(),
            size(needed),
            size(free)
        ))
        .hint(format!("free {} on that disk and run again", size(needed - free)))),
        None => Ok(()),
    }
}

/// The canonical form of a path, or the path as it is if it cannot be resolved.
pub fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// A folder's entries, sorted, without the hidden ones.
pub fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(all_children(folder)?.into_iter().filter(|path| !is_hidden(path)).collect())
}

pub fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// A folder's entries, sorted, with the hidden ones.
pub fn all_children(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let entries = entries.doing("read", folder).map_err(|error| error.with_class(Class::Invalid))?;
    let mut paths: Vec<PathBuf> = entries.iter().map(std::fs::DirEntry::path).collect();
    paths.sort();
    Ok(paths)
}

/// A fingerprint of the metadata, which changes whenever the file is replaced or written to.
pub fn stamp(file: &std::fs::Metadata) -> [i64; 4] {
    [file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()]
}
