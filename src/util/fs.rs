//! Files that change in one step, and locks between processes.

use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::error::{Error, IoContext, Result};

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
    replace_via(parent(path), path, bytes, 0o666)
}

/// Like [`replace`], for a file that only its owner may read.
pub fn replace_secret(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_via(parent(path), path, bytes, 0o600)
}

/// Like [`replace`], with the temporary file in `staging`. The umask applies to `mode`.
pub fn replace_via(staging: &Path, path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let mut file = temporary(staging, mode)?;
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

/// Makes the names in a folder durable.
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
pub fn free_space(path: &Path) -> Option<u64> {
    rustix::fs::statvfs(path).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Runs file or CPU work off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|cause| Error::failed(format!("a background task stopped: {cause}")))?
}
