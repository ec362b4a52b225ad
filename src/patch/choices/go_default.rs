//! Predicts the tokens of Go's `compress/flate` at its default level, with which Docker and BuildKit compress
//! layers.
//!
//! That compressor links every place to the previous one whose first four bytes have the same hash. Those
//! links form a *chain*. It takes the longest match among the nearest places of the chain, unless a longer
//! match starts one byte later.

use std::ops::Range;

use super::token::{GO_HASH_FACTOR, GO_MIN_MATCH, Predictor, Token, bytes_at, common_length};
use crate::patch::deflate::{MAX_MATCH, WINDOW};

const HASH_BITS: u32 = 17;
/// How many places of a chain are tried.
const DEPTH: usize = 128;
/// A match of this length ends the search.
const LONG_ENOUGH: usize = 128;
/// A match of this length is taken without a search at the next byte.
const TAKEN_AT_ONCE: usize = 16;
/// The greatest distance at which a match of only four bytes is taken.
const SHORT_MATCH_REACH: usize = 4096;
/// How many places are linked at a time, which is quicker than linking them one by one.
const BATCH: usize = 4096;
/// How many places' links are kept. That covers the window and a batch.
const RING: usize = 2 * WINDOW;

/// The state of Go's compressor at its default level.
pub struct GoDefault<'a> {
    text: &'a [u8],
    block_end: usize,
    /// For each hash, the latest place that has it, plus [`RING`]. So zero is out of every place's reach.
    latest: Vec<u32>,
    /// For each place, the distance to the previous place of its chain.
    links: Box<[u16; RING]>,
    /// The places before this one have been linked.
    linked: usize,
    /// The longer match for which the last prediction passed one up.
    deferred: Token,
}

impl<'a> GoDefault<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let latest = vec![0; 1 << HASH_BITS];
        Self { text, block_end: 0, latest, links: Box::new([0; RING]), linked: 0, deferred: None }
    }

    /// Links the places before `end` into their chains.
    fn link_up_to(&mut self, end: usize) {
        for place in self.linked..end {
            let word = u32::from_be_bytes(bytes_at(self.text, place));
            let hash = word.wrapping_mul(GO_HASH_FACTOR) >> (32 - HASH_BITS);
            let own = (place + RING) as u32;
            let previous = std::mem::replace(&mut self.latest[hash as usize], own);
            self.links[place % RING] = u16::try_from(own - previous).unwrap_or(u16::MAX);
        }
        self.linked = end;
    }

    /// The nearest of the longest matches at `at`, if it has more than `to_beat` bytes.
    #[inline]
    fn search(&self, at: usize, mut to_beat: usize) -> Token {
        let room = (self.text.len() - at).min(MAX_MATCH);
        if room <= to_beat {
            return None;
        }
        let mut best = None;
        let mut distance = 0;
        // A longer match must also have the four bytes that end just past `to_beat`, which is quick to test.
        let mut tail = bytes_at::<4>(self.text, at + to_beat - 3);
        for _ in 0..DEPTH {
            distance += usize::from(self.links[(at - distance) % RING]);
            if distance > WINDOW {
                break;
            }
            let from = at - distance;
            if bytes_at(self.text, from + to_beat - 3) != tail {
                continue;
            }
            let length = common_length(self.text, from, at, self.text.len());
            if length > to_beat && (length > GO_MIN_MATCH || distance <= SHORT_MATCH_REACH) {
                best = Some((length, distance));
                if length >= room.min(LONG_ENOUGH) {
                    break;
                }
                to_beat = length;
                tail = bytes_at(self.text, at + to_beat - 3);
            }
        }
        best
    }
}

impl Predictor for GoDefault<'_> {
    fn start_block(&mut self, block: Range<usize>) {
        self.block_end = block.end;
        self.linked = self.linked.max(block.start.saturating_sub(WINDOW));
        self.deferred = None;
    }

    fn skip_block(&mut self) {}

    #[inline]
    fn predict(&mut self, at: usize) -> Token {
        if self.linked <= at + 1 {
            self.link_up_to(at + BATCH);
        }
        let (length, distance) = self.deferred.take().or_else(|| self.search(at, GO_MIN_MATCH - 1))?;
        if length < TAKEN_AT_ONCE {
            self.deferred = self.search(at + 1, length);
        }
        // The compressor looks past the end of a block, but not past the end of its input.
        let length = length.min(self.block_end - at);
        (self.deferred.is_none() && length >= GO_MIN_MATCH).then_some((length, distance))
    }

    #[inline]
    fn accept(&mut self, _: usize, token: Token) {
        if token.is_some() {
            self.deferred = None;
        }
    }
}
