//! Codes the *literals*, which are the bytes in the gaps between copies.
//!
//! The distances in amd64's instructions are first turned into their targets, since those repeat. The bytes are then a zstd
//! frame, or are *modelled*: each is predicted from the bytes before it, which is smaller and much slower.

use std::io;
use std::ops::Range;

use super::field::{self, word_at, word_before};
use super::mixer::{Mixer, join};
use crate::patch::bits::Malformed;
use crate::patch::coder::Coder;
use crate::patch::{Budget, Failure};

const COMPRESSED: u8 = 0;
const MODELLED: u8 = 1;
/// What a modelled byte costs of a [`Budget`].
const MODELLED_COST: usize = 16;

/// Codes the bytes of the gaps. Only with `is_thorough` are they modelled.
pub fn pack(source: &[u8], gaps: &[Range<usize>], is_thorough: bool) -> io::Result<Vec<u8>> {
    let mut literals = Vec::new();
    for gap in gaps {
        let start = literals.len();
        literals.extend_from_slice(&source[gap.clone()]);
        let mut at = gap.start;
        while at < gap.end {
            if has_distance(source, at, gap.end) {
                let target = field::wrap_within_reach(word_at(source, at).wrapping_add(at as u32));
                literals[start + at - gap.start..][..4].copy_from_slice(&target.to_le_bytes());
            }
            at += step(source, at, gap.end);
        }
    }
    let compressed = zstd::bulk::compress(&literals, 12)?;
    // Modelling would only waste time on bytes that are compressed or encrypted.
    if !is_thorough || compressed.len() > literals.len() / 100 * 97 {
        return Ok([&[COMPRESSED], &compressed[..]].concat());
    }
    let mut model = LiteralModel::new(Coder::writing(), literals.len());
    let mut literals = literals.into_iter();
    for gap in gaps {
        model.start(source, gap.start);
        for byte in literals.by_ref().take(gap.len()) {
            model.byte(byte);
        }
    }
    let modelled = model.coder.finish();
    Ok(match modelled.len() < compressed.len() {
        true => [&[MODELLED], &modelled[..]].concat(),
        false => [&[COMPRESSED], &compressed[..]].concat(),
    })
}

/// How many bytes are taken together at `at`: four after an opcode that may have a distance.
#[inline]
fn step(source: &[u8], at: usize, end: usize) -> usize {
    if at + 4 <= end && field::after_opcode(word_before(source, at)).is_some() { 4 } else { 1 }
}

/// A distance and its target are both within reach, so the answer is the same for a writer and a reader.
#[inline]
fn has_distance(source: &[u8], at: usize, end: usize) -> bool {
    step(source, at, end) == 4 && field::is_within_reach(word_at(source, at))
}

/// Gives the literals of one gap after another.
pub enum Reader<'a> {
    Unpacked(std::vec::IntoIter<u8>),
    Modelled(LiteralModel<'a>),
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], gaps: &[Range<usize>], budget: &Budget) -> Result<Self, Failure> {
        let length = gaps.iter().map(Range::len).sum();
        match bytes {
            [COMPRESSED, frame @ ..] => {
                let literals = zstd::bulk::decompress(frame, length).ok();
                let literals = literals.filter(|literals| literals.len() == length).ok_or(Malformed)?;
                Ok(Self::Unpacked(literals.into_iter()))
            }
            [MODELLED, coded @ ..] => {
                budget.spend(length * MODELLED_COST)?;
                Ok(Self::Modelled(LiteralModel::new(Coder::reading(coded), length)))
            }
            _ => Err(Failure::Malformed),
        }
    }

    /// Fills the next gap. All bytes before it must be there.
    pub fn fill(&mut self, source: &mut [u8], gap: Range<usize>) {
        match self {
            Self::Unpacked(literals) => source[gap.clone()].fill_with(|| literals.next().unwrap_or(0)),
            Self::Modelled(model) => {
                model.start(source, gap.start);
                source[gap.clone()].fill_with(|| model.byte(0));
            }
        }
        let mut at = gap.start;
        while at < gap.end {
            if has_distance(source, at, gap.end) {
                let distance = field::wrap_within_reach(word_at(source, at).wrapping_sub(at as u32));
                source[at..at + 4].copy_from_slice(&distance.to_le_bytes());
            }
            at += step(source, at, gap.end);
        }
    }
}

/// Predicts each literal from the bytes before it.
pub struct LiteralModel<'a> {
    coder: Coder<'a>,
    mixer: Mixer<7>,
    /// The last eight bytes, with the last in the highest place.
    before: u64,
    /// The place of the next byte in the source, and in its gap.
    at: usize,
    in_gap: u32,
}

impl<'a> LiteralModel<'a> {
    fn new(coder: Coder<'a>, length: usize) -> Self {
        let bits = (length.max(1 << 9).ilog2() + 7).min(24);
        Self { coder, mixer: Mixer::new(bits, 60), before: 0, at: 0, in_gap: 0 }
    }

    fn start(&mut self, source: &[u8], at: usize) {
        let earlier = word_before(source, at.saturating_sub(4));
        self.before = u64::from(word_before(source, at)) << 32 | u64::from(earlier);
        self.at = at;
        self.in_gap = 0;
    }

    fn byte(&mut self, own: u8) -> u8 {
        let last = (self.before >> 32) as u32;
        let earlier = self.before as u32;
        let column = self.at as u32 % 4;
        let contexts = [
            last >> 24 | self.in_gap.min(1) << 8,
            last >> 16,
            last >> 8,
            last,
            join(last, earlier >> 16),
            column | (last & 0xff) << 8 | (earlier & 0xff) << 16,
            last & 0x00ff_ff00,
        ];
        let set = self.in_gap.min(3) << 4 | last >> 28;
        let byte = self.mixer.byte(&mut self.coder, contexts, set as usize, own);
        self.before = self.before >> 8 | u64::from(byte) << 56;
        self.at += 1;
        self.in_gap += 1;
        byte
    }
}
