//! System calls that only Linux has. They are optimisations, and do nothing on other systems.

use std::fs::File;
use std::io;

/// Starts writing a range to disk, or everything from `start` on if there is no length. The kernel drops
/// the pages of the range that are already written from its cache.
pub fn write_behind(_file: &File, _start: u64, _length: Option<u64>) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(
        _file,
        _start,
        _length.and_then(std::num::NonZero::new),
        rustix::fs::Advice::DontNeed,
    );
}

/// Syncs the whole file system that holds the file. Returns `false` where that is not possible, and the
/// caller must then sync each file.
pub fn sync_disk(_file: &File) -> io::Result<bool> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(_file)?;
    Ok(cfg!(target_os = "linux"))
}

/// Reads what the page cache has, and never waits for the disk.
#[cfg(target_os = "linux")]
pub fn read_cached(file: &File, buffer: &mut [u8], at: u64) -> Option<usize> {
    let flags = rustix::io::ReadWriteFlags::NOWAIT;
    rustix::io::preadv2(file, &mut [io::IoSliceMut::new(buffer)], at, flags).ok().filter(|read| *read > 0)
}

#[cfg(not(target_os = "linux"))]
pub fn read_cached(_: &File, _: &mut [u8], _: u64) -> Option<usize> {
    None
}
