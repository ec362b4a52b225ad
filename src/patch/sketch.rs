//! Estimates how much content blobs share, without comparing them.
//!
//! Every run of 32 bytes in a blob's plain form has a hash. The blob's *sketch* is the smallest of those
//! hashes. They are a fair sample of its content, and equal content gives equal hashes wherever it lies.

use std::collections::BTreeSet;
use std::io::{Read, Seek};

use super::Budget;
use super::base::Base;
use super::form::Form;

/// The most hashes in a sketch.
const HASHES: usize = 2048;
/// Even a small blob's sketch has only one hash for about this many bytes.
const MIN_SPACING: u64 = 128;
/// To see whether a form compresses, this many bytes are tried in each `PROBE_SPACING`.
const PROBE: usize = 16 << 10;
const PROBE_SPACING: u64 = 256 << 10;

/// A sample of one blob's content.
#[derive(Clone, Default)]
pub struct Sketch {
    /// All of the form's hashes up to `ceiling`, in rising order.
    hashes: Vec<u64>,
    ceiling: u64,
    /// The size of the plain form.
    pub length: u64,
    /// Whether the form is likely to shrink even with no base.
    pub is_compressible: bool,
}

/// A sketch that is being made.
struct Sketcher {
    /// A fixed, random-looking number for each byte, which the rolling hash adds up.
    numbers: [u64; 256],
    hash: u64,
    hashes: BTreeSet<u64>,
    ceiling: u64,
    length: u64,
    next_probe: u64,
    probed: usize,
    probed_packed: usize,
}

impl Sketcher {
    fn new() -> Self {
        let number = |byte: usize| {
            let mixed = (byte as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let mixed = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            mixed ^ mixed >> 32
        };
        Self {
            numbers: std::array::from_fn(number),
            hash: 0,
            hashes: BTreeSet::new(),
            ceiling: u64::MAX / MIN_SPACING,
            length: 0,
            next_probe: 0,
            probed: 0,
            probed_packed: 0,
        }
    }

    fn add(&mut self, bytes: &[u8]) {
        let mut hash = self.hash;
        for byte in bytes {
            // The shift by 2 pushes a byte out of the 64 bits after 32 steps.
            hash = (hash << 2).wrapping_add(self.numbers[usize::from(*byte)]);
            if hash <= self.ceiling && self.hashes.insert(hash) && self.hashes.len() > HASHES {
                self.ceiling = self.hashes.pop_last().map_or(0, |dropped| dropped - 1);
            }
        }
        self.hash = hash;
        self.probe(bytes);
        self.length += bytes.len() as u64;
    }

    /// Compresses the parts of `bytes` that are due for it. `bytes` follow the first `length` of the form.
    fn probe(&mut self, bytes: &[u8]) {
        while self.next_probe < self.length + bytes.len() as u64 {
            let rest = &bytes[(self.next_probe - self.length) as usize..];
            let probe = &rest[..rest.len().min(PROBE)];
            self.probed += probe.len();
            self.probed_packed += zstd::bulk::compress(probe, 1).map_or(probe.len(), |packed| packed.len());
            // A short piece, such as a gzip header, says too little, so the next piece is tried too.
            self.next_probe += if probe.len() < PROBE { probe.len() as u64 } else { PROBE_SPACING };
        }
    }
}

impl Sketch {
    /// Reads all of a blob. One that cannot be read, or unpacks to far too much, gets an empty sketch.
    pub fn read(blob: impl Read + Seek, size: u64) -> Self {
        let mut sketcher = Sketcher::new();
        let mut base = Base::new(blob, size, Form::Plain);
        if base.read(0..u64::MAX, &Budget::for_size(size), |bytes| sketcher.add(bytes)).is_err() {
            return Self::default();
        }
        Self {
            hashes: Vec::from_iter(sketcher.hashes),
            ceiling: sketcher.ceiling,
            length: sketcher.length,
            is_compressible: sketcher.probed_packed < sketcher.probed / 20 * 19,
        }
    }

    pub fn hashes(&self) -> &[u64] {
        &self.hashes
    }

    fn has(&self, hash: u64) -> bool {
        self.hashes.binary_search(&hash).is_ok()
    }
}

/// The part of a blob's content that the bases which are chosen so far do not have.
pub struct Uncovered<'a> {
    whole: &'a Sketch,
    /// The hashes of `whole` that no base has.
    hashes: Vec<u64>,
    /// The lowest ceiling among the sketches. Whether a base has a higher hash is not known.
    ceiling: u64,
}

impl<'a> Uncovered<'a> {
    /// Fewer hashes in common than this may be chance, or a file format's fixed words.
    const MIN_SHARED: usize = 4;

    pub fn all_of(whole: &'a Sketch) -> Self {
        Self { whole, hashes: whole.hashes.clone(), ceiling: whole.ceiling }
    }

    pub fn hashes(&self) -> &[u64] {
        &self.hashes
    }

    /// How many thousandths of the blob are uncovered.
    pub fn thousandths(&self) -> usize {
        self.share(self.hashes.len(), self.ceiling)
    }

    /// How many thousandths of the blob `base` would newly cover.
    pub fn gain(&self, base: &Sketch) -> usize {
        let shared = self.hashes.iter().filter(|hash| base.has(**hash)).count();
        if shared < Self::MIN_SHARED { 0 } else { self.share(shared, self.ceiling.min(base.ceiling)) }
    }

    pub fn cover_with(&mut self, base: &Sketch) {
        if self.gain(base) > 0 {
            self.ceiling = self.ceiling.min(base.ceiling);
            self.hashes.retain(|hash| *hash <= self.ceiling && !base.has(*hash));
        }
    }

    /// `count` in thousandths of the blob's hashes up to `ceiling`.
    fn share(&self, count: usize, ceiling: u64) -> usize {
        count * 1000 / self.whole.hashes.partition_point(|hash| *hash <= ceiling).max(1)
    }
}
