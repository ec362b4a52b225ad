//! Writes a blob as a patch against other blobs, its *bases*, and rebuilds it byte for byte.
//! `docs/patch-format.md` has the format. This module knows nothing of bundles or stores.
//!
//! A gzip stream is not patched as it is, since one changed byte changes all bits after it. Its *form* is
//! patched instead: either the tokens of its blocks, or the bytes that they unpack to. The form is cut into
//! segments, so that memory does not grow with a blob. Each segment refers to ranges of the bases' forms,
//! as a zstd frame or as near matches (see `near`).

mod anchors;
mod base;
mod bits;
mod choices;
mod coder;
mod deflate;
mod form;
mod make;
mod near;
mod segment;
mod sketch;
#[cfg(test)]
mod tests;
mod walk;

use std::io::{self, Read, Seek};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::util::sync::{self, Shared};
use base::Base;
use bits::Malformed;
use segment::{Segment, Version};

pub use choices::is_followed;
pub use form::Form;
pub use make::{Effort, Known, make};
pub use sketch::{Sketch, Uncovered};
pub use walk::is_gzip;

const MAGIC: &[u8] = b"stowage-patch-2\n";
const FIRST_MAGIC: &[u8] = b"stowage-patch-1\n";
pub const MAX_BASES: usize = 8;
/// The most threads that work on patches. Each holds one segment in memory.
const MAX_THREADS: usize = 4;

/// Why a patch could not be made or applied.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it is malformed")]
    Malformed,
    #[error("it takes more work than the limit for a blob of its size")]
    TooMuchWork,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<Malformed> for Failure {
    fn from(Malformed: Malformed) -> Self {
        Self::Malformed
    }
}

/// How many more bytes may be unpacked for one blob. It bounds the time that a patch from outside can take.
pub struct Budget(AtomicU64);

impl Budget {
    /// The fixed cost of a step, which stands for setting up its Huffman codes.
    const STEP: usize = 1024;

    fn for_size(size: u64) -> Self {
        Self(size.saturating_mul(128).saturating_add(32 << 20).into())
    }

    fn unlimited() -> Self {
        Self(u64::MAX.into())
    }

    fn spend(&self, bytes: usize) -> Result<(), Failure> {
        self.0
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes as u64))
            .map(drop)
            .map_err(|_| Failure::TooMuchWork)
    }

    fn spend_step(&self, bytes: usize) -> Result<(), Failure> {
        self.spend(bytes + Self::STEP)
    }
}

/// Works on blobs with all the threads that memory allows: the small ones side by side, and the large ones
/// one after another. `work` is told how many threads it may use. The results are in the order of `items`.
pub fn each<T: Sync, R: Send>(
    items: &[T],
    size: impl Fn(&T) -> u64,
    work: impl Fn(&T, usize) -> R + Sync,
) -> Vec<R> {
    let threads = sync::cores().min(MAX_THREADS);
    let (large, small): (Vec<_>, Vec<_>) =
        items.iter().enumerate().partition(|(_, item)| size(item) > 8 << 20);
    let mut results = sync::map(&small, threads, |(at, item)| (*at, work(item, 1)));
    results.extend(large.into_iter().map(|(at, item)| (at, work(item, threads))));
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Joins the given ranges of the bases' forms into one segment's prefix.
fn prefix<R: Read + Seek>(
    bases: &[&Shared<Base<R>>],
    ranges: &[(usize, Range<u64>)],
    budget: &Budget,
) -> Result<Vec<u8>, Failure> {
    let length = ranges.iter().map(|(_, range)| (range.end - range.start) as usize).sum();
    let mut prefix = Vec::with_capacity(length);
    for (base, range) in ranges {
        bases[*base].get().read(range.clone(), budget, |bytes| prefix.extend_from_slice(bytes))?;
    }
    if prefix.len() == length { Ok(prefix) } else { Err(Failure::Malformed) }
}

/// Rebuilds a blob of `size` bytes from a patch, and passes them on in order. The caller must check their
/// digest.
pub fn apply<R: Read + Seek + Send>(
    patch: impl Read + Send,
    bases: Vec<(R, u64)>,
    size: u64,
    threads: usize,
    take: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<(), Failure> {
    apply_within(&Budget::for_size(size), patch, bases, size, threads, take)
}

/// Like [`apply`], for a writer's check. It allows less work, since a reader's threads may take the segments
/// in another order, and then read more of the bases.
pub fn rehearse<R: Read + Seek + Send>(
    patch: impl Read + Send,
    bases: Vec<(R, u64)>,
    size: u64,
    threads: usize,
    take: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<(), Failure> {
    let budget = Budget(AtomicU64::new(Budget::for_size(size).0.into_inner() / 8 * 7));
    apply_within(&budget, patch, bases, size, threads, take)
}

fn apply_within<R: Read + Seek + Send>(
    budget: &Budget,
    patch: impl Read + Send,
    bases: Vec<(R, u64)>,
    size: u64,
    threads: usize,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<(), Failure> {
    let mut patch = io::BufReader::new(patch);
    let mut start = [0; MAGIC.len() + 1];
    patch.read_exact(&mut start).map_err(|_| Malformed)?;
    let [magic @ .., form] = start;
    let version = match &magic[..] {
        MAGIC => Version::Second,
        FIRST_MAGIC => Version::First,
        _ => return Err(Failure::Malformed),
    };
    let form = match form {
        0 if bases.len() <= MAX_BASES => Form::Tokens,
        1 if bases.len() <= MAX_BASES => Form::Plain,
        _ => return Err(Failure::Malformed),
    };
    let bases =
        Vec::from_iter(bases.into_iter().map(|(blob, size)| Shared::new(Base::new(blob, size, form))));
    let bases = Vec::from_iter(&bases);
    let mut left = size;
    let segments = std::iter::from_fn(|| {
        let segment = (left > 0).then(|| Segment::read(&mut patch, version, bases.len(), left))?;
        left = segment.as_ref().map_or(0, |segment| left - segment.size);
        Some(segment)
    });
    let rebuild = |segment: Result<Segment, Malformed>| {
        let segment = segment?;
        // Each segment has tables of about this size to set up.
        budget.spend(1 << 20)?;
        segment.rebuild(form, prefix(&bases, &segment.ranges, budget)?, budget)
    };
    sync::in_order(segments, threads, rebuild, |bytes: Vec<u8>| Ok(take(&bytes)?))?;
    if patch.read(&mut [0])? == 0 { Ok(()) } else { Err(Failure::Malformed) }
}
