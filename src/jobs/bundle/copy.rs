//! Moves a blob's bytes, hashing on one core while another reads and writes.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc;

use crate::model::digest::{Digest, Hasher};
use crate::util::error::{Error, Result};
use crate::util::wording::size;

const CHUNK: usize = 512 << 10;
const CHUNKS_IN_FLIGHT: usize = 8;
const WRITE_BEHIND: u64 = 8 << 20;

/// Has `step` fill buffers that add up to `length` bytes, and returns their digest.
pub fn hashing(length: u64, mut step: impl FnMut(&mut [u8]) -> Result<()>) -> Result<Digest> {
    if length <= CHUNK as u64 {
        let mut buffer = vec![0; length as usize];
        return step(&mut buffer).map(|()| Digest::of(&buffer));
    }
    let stopped = || Error::failed("the hashing thread stopped");
    std::thread::scope(|scope| {
        let (filled, to_hash) = mpsc::channel::<Vec<u8>>();
        let (hashed, to_fill) = mpsc::channel();
        let hasher = scope.spawn(move || {
            let mut hasher = Hasher::default();
            for buffer in to_hash {
                hasher.update(&buffer);
                let _ = hashed.send(buffer);
            }
            hasher.finish()
        });
        let mut buffers = std::iter::repeat_with(Vec::new).take(CHUNKS_IN_FLIGHT).chain(&to_fill);
        let mut left = length;
        while left > 0 {
            let mut buffer = buffers.next().ok_or_else(stopped)?;
            buffer.resize(left.min(CHUNK as u64) as usize, 0);
            step(&mut buffer)?;
            left -= buffer.len() as u64;
            filled.send(buffer).map_err(|_| stopped())?;
        }
        drop(filled);
        hasher.join().map_err(|_| stopped())
    })
}

/// A file that the kernel is told to write out as it grows, so that the final sync is short.
pub struct Spool {
    pub file: File,
    pub length: u64,
}

impl Spool {
    pub fn new(file: File) -> Self {
        Self { file, length: 0 }
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        let before = self.length / WRITE_BEHIND;
        self.length += bytes.len() as u64;
        if self.length / WRITE_BEHIND != before {
            // This starts the newest step on its way, and frees the cache of those that have landed.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fadvise(&self.file, 0, None, rustix::fs::Advice::DontNeed);
        }
        Ok(())
    }
}

/// Fails unless the disk that holds `dir` can take `needed` more bytes.
pub fn need_space(dir: &Path, needed: u64) -> Result<()> {
    // Some network and FUSE mounts state no size at all.
    let sized = rustix::fs::statvfs(dir).is_ok_and(|disk| disk.f_blocks > 0);
    match crate::util::fs::free_space(dir).filter(|free| sized && *free < needed) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_hashes_as_one_piece() {
        for length in [0, 1, CHUNK, CHUNK + 1, CHUNK * (CHUNKS_IN_FLIGHT + 2) + 7] {
            let mut bytes = vec![0; length];
            fastrand::Rng::with_seed(1).fill(&mut bytes);
            let mut rest = &bytes[..];
            let read =
                |buffer: &mut [u8]| io::Read::read_exact(&mut rest, buffer).map_err(|_| Error::failed(""));
            assert_eq!(hashing(length as u64, read).unwrap(), Digest::of(&bytes));
        }
    }

    #[test]
    fn a_failing_step_ends_the_copy() {
        assert_eq!(hashing(1 << 40, |_| Err(Error::failed("gone"))).unwrap_err().message, "gone");
    }
}
