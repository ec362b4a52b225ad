//! Moves a blob's bytes, hashing on one core while another reads and writes.

use std::sync::mpsc;

use crate::model::digest::{Digest, Hasher};
use crate::util::error::{Error, Result};

const CHUNK: usize = 512 << 10;
const CHUNKS_IN_FLIGHT: usize = 8;

/// Has `step` fill buffers that add up to `length` bytes, and returns their digest.
pub fn hashing(length: u64, step: impl FnMut(&mut [u8]) -> Result<()>) -> Result<Digest> {
    feed(length, step).map(Hasher::finish)
}

/// Like [`hashing`], but returns the hasher unfinished, so that more bytes can follow.
pub(super) fn feed(length: u64, mut step: impl FnMut(&mut [u8]) -> Result<()>) -> Result<Hasher> {
    // One chunk is not worth a thread.
    if length <= CHUNK as u64 {
        let mut buffer = vec![0; length as usize];
        step(&mut buffer)?;
        let mut hasher = Hasher::default();
        hasher.update(&buffer);
        return Ok(hasher);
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
            hasher
        });
        // Make a few buffers, and then reuse those that come back hashed. That bounds the memory, and makes
        // this thread wait if hashing is the slower side.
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

#[cfg(test)]
mod tests {
    use super::*;
    use std::io;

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
