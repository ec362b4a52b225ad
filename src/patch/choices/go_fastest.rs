//! Predicts the tokens of Go's `compress/flate` at level 1, with which crane and ko compress layers.
//!
//! That compressor *probes* a place: it swaps the place into a table under the hash of four bytes, and takes
//! the match with the place that was there. The longer it finds no match, the more places it leaves out.

use std::ops::Range;

use super::token::{GO_HASH_FACTOR, GO_MIN_MATCH, Predictor, Token, bytes_at, common_length, length_of};
use crate::patch::deflate::WINDOW;

const HASH_BITS: u32 = 14;
/// The compressor cuts its input into blocks of this size.
const BLOCK: usize = 65_535;
/// This many bytes at the end of a block are not probed.
const MARGIN: usize = 15;
/// The step between probes grows by one for every so many bytes without a match.
const PATIENCE: usize = 32;

/// The state of Go's compressor at level 1.
pub struct GoFastest<'a> {
    text: &'a [u8],
    block: Range<usize>,
    /// For each hash, the latest probed place that has it, plus one. Zero means none.
    latest: Vec<u32>,
    next_probe: usize,
    /// Where the current run of probes began: at the block's start, or one byte after a match's end.
    run_start: usize,
}

impl<'a> GoFastest<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, block: 0..0, latest: vec![0; 1 << HASH_BITS], next_probe: 0, run_start: 0 }
    }

    fn enter_block(&mut self, block: Range<usize>) {
        self.next_probe = block.start;
        self.run_start = block.start;
        self.block = block;
    }

    /// Puts `at` into the table, and returns the place that it replaces.
    #[inline]
    fn swap_in(&mut self, at: usize) -> Option<usize> {
        let hash =
            u32::from_le_bytes(bytes_at(self.text, at)).wrapping_mul(GO_HASH_FACTOR) >> (32 - HASH_BITS);
        (std::mem::replace(&mut self.latest[hash as usize], at as u32 + 1) as usize).checked_sub(1)
    }
}

impl Predictor for GoFastest<'_> {
    fn start_block(&mut self, block: Range<usize>) {
        // The compressor has probed stored blocks too, before it chose to store them.
        while self.block.end < block.start {
            let start = self.block.end;
            self.enter_block(start..start + 1 + (block.start - start - 1) % BLOCK);
            self.skip_block();
        }
        self.enter_block(block);
    }

    /// The compressor drops a block's matches if they save little, but its table remembers them.
    fn skip_block(&mut self) {
        let mut at = self.block.start;
        while at < self.block.end {
            let token = self.predict(at);
            self.accept(at, token);
            at += length_of(token);
        }
    }

    #[inline]
    fn predict(&mut self, at: usize) -> Token {
        if at != self.next_probe {
            return None;
        }
        self.next_probe += 1 + at.saturating_sub(self.run_start) / PATIENCE;
        if self.next_probe + MARGIN > self.block.end {
            return None;
        }
        let from = self.swap_in(at).filter(|from| at - from <= WINDOW)?;
        let length = common_length(self.text, from, at, self.block.end);
        (length >= GO_MIN_MATCH).then_some((length, at - from))
    }

    #[inline]
    fn accept(&mut self, at: usize, token: Token) {
        let Some((length, _)) = token else { return };
        let end = at + length;
        self.next_probe = end;
        self.run_start = end + 1;
        if end + MARGIN < self.block.end {
            self.swap_in(end - 1);
        }
    }
}
