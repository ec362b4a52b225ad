//! Works out the header that Go's compressor gives a deflate block, from the block's tokens. A patch leaves
//! such a header out. It would cost about 80 bytes, which is much more than the block's choices.
//!
//! A header has the length of each symbol's Huffman code. Many sets of lengths are equally good, and they can
//! be written down in many ways, so every tie is broken here as Go breaks it. All of this is part of the
//! format.

use std::ops::Range;

use crate::patch::bits::{BitWriter, Malformed};
use crate::patch::deflate::{self, END, LENGTH_ORDER, Lengths, MAX_BITS};
use crate::patch::form::Match;
use crate::patch::walk::Step;

/// The most matches that Go's compressor puts into a block.
pub const MAX_MATCHES: usize = 1 << 14;
/// The longest code of the *inner* code, in which a header writes the lengths of the other two.
const MAX_INNER_BITS: usize = 7;

/// A header, and the codes that it describes.
struct GoHeader {
    literals: Vec<u8>,
    distances: Vec<u8>,
}

impl GoHeader {
    /// The header of the block at `block` in `text`, whose matches are `matches`.
    fn of(text: &[u8], block: Range<usize>, matches: &[Match]) -> Self {
        let mut literals = [0; 286];
        let mut distances = [0; 30];
        for (run, next) in runs(text, block, matches) {
            for byte in run {
                literals[usize::from(*byte)] += 1;
            }
            if let Some(next) = next {
                literals[deflate::length_symbol(next.length.into()).0] += 1;
                distances[deflate::distance_symbol(next.distance.into()).0] += 1;
            }
        }
        literals[END] = 1;
        // A header must describe at least one distance code.
        distances[0] += u32::from(matches.is_empty());
        Self {
            literals: code_lengths(without_last_zeros(&literals), MAX_BITS),
            distances: code_lengths(without_last_zeros(&distances), MAX_BITS),
        }
    }

    /// Writes the header, as that of a block which has codes of its own and is not its stream's last.
    fn write(&self, out: &mut BitWriter) -> Result<(), Malformed> {
        let symbols = inner_symbols(&[&self.literals[..], &self.distances].concat());
        let mut counts = [0; LENGTH_ORDER.len()];
        for inner in &symbols {
            counts[inner.symbol] += 1;
        }
        let lengths = code_lengths(&counts, MAX_INNER_BITS);
        let ordered = LENGTH_ORDER.map(|symbol| u32::from(lengths[symbol]));
        let listed = without_last_zeros(&ordered).len().max(4);
        out.put(0b100, 3);
        out.put(self.literals.len() as u64 - 257, 5);
        out.put(self.distances.len() as u64 - 1, 5);
        out.put(listed as u64 - 4, 4);
        for length in &ordered[..listed] {
            out.put(u64::from(*length), 3);
        }
        let mut codes = [0; LENGTH_ORDER.len()];
        deflate::each_code(&lengths, |symbol, code, _| codes[symbol] = code)?;
        for inner in symbols {
            out.put(codes[inner.symbol].into(), lengths[inner.symbol].into());
            out.put(inner.extra as u64, inner.extra_bits);
        }
        Ok(())
    }
}

/// Takes the header out of `step` if [`write_block`] gives the same one. The step must be the last of a walk
/// to the plain form, which gave `text` and `matches`.
pub fn drop_go_header(step: &mut Step, text: &[u8], matches: &[Match]) {
    let block = text.len() - step.length..text.len();
    let matches = &matches[matches.partition_point(|earlier| (earlier.at as usize) < block.start)..];
    if !step.is_coded || matches.len() > MAX_MATCHES {
        return;
    }
    let mut bits = BitWriter::default();
    // A header says where it ends, so two that are equal but for their padding are equal.
    if GoHeader::of(text, block, matches).write(&mut bits).is_ok() && bits.finish() == step.bits {
        step.bits.clear();
        step.bit_count = 0;
    }
}

/// Writes a whole block as Go's compressor does: its header, its tokens and its end.
pub fn write_block(
    text: &[u8],
    block: Range<usize>,
    matches: &[Match],
    out: &mut BitWriter,
) -> Result<(), Malformed> {
    let header = GoHeader::of(text, block.clone(), matches);
    header.write(out)?;
    let mut encoder = Lengths { literals: header.literals, distances: header.distances }.encoder()?;
    for (run, next) in runs(text, block, matches) {
        encoder.literals(out, run);
        if let Some(next) = next {
            encoder.repeat(out, next.length.into(), next.distance.into());
        }
    }
    encoder.finish(out)
}

/// Each run of literals in a block, with the match that ends it. The last run has no match.
fn runs<'a>(
    text: &'a [u8],
    block: Range<usize>,
    matches: &'a [Match],
) -> impl Iterator<Item = (&'a [u8], Option<&'a Match>)> {
    let mut start = block.start;
    matches.iter().map(Some).chain([None]).map(move |next| {
        let end = next.map_or(block.end, |next| next.at as usize);
        let run = &text[start..end];
        start = end + next.map_or(0, |next| usize::from(next.length));
        (run, next)
    })
}

fn without_last_zeros(numbers: &[u32]) -> &[u32] {
    &numbers[..numbers.iter().rposition(|number| *number > 0).map_or(0, |last| last + 1)]
}

/// The best code lengths of at most `max_bits` for symbols that occur `counts` times, by the package-merge
/// algorithm.
fn code_lengths(counts: &[u32], max_bits: usize) -> Vec<u8> {
    let mut symbols = Vec::from_iter((0..counts.len()).filter(|symbol| counts[*symbol] > 0));
    symbols.sort_by_key(|symbol| counts[*symbol]);
    let leaves =
        Vec::from_iter(symbols.iter().map(|symbol| Item { weight: counts[*symbol].into(), is_leaf: true }));
    let mut levels = vec![leaves.clone()];
    for below in 0..max_bits.min(symbols.len().saturating_sub(1)).saturating_sub(1) {
        let pairs = levels[below].as_chunks().0.iter();
        let mut level =
            Vec::from_iter(pairs.map(|[a, b]| Item { weight: a.weight + b.weight, is_leaf: false }));
        level.extend(&leaves);
        // The sort is stable, so a pair comes before a leaf of the same weight.
        level.sort_by_key(|item| item.weight);
        levels.push(level);
    }
    // A symbol's code has one bit for each level on which its leaf is among the items taken. Taking a pair
    // takes two items of the level below.
    let mut lengths = vec![0; counts.len()];
    let mut taken = (2 * symbols.len()).saturating_sub(2).max(symbols.len());
    for level in levels.iter().rev() {
        let taken_leaves = level.iter().take(taken).filter(|item| item.is_leaf).count();
        for symbol in &symbols[..taken_leaves] {
            lengths[*symbol] += 1;
        }
        taken = 2 * (taken - taken_leaves);
    }
    lengths
}

/// An item of the package-merge algorithm: a symbol, which is a *leaf*, or a pair of items of the level below.
#[derive(Clone, Copy)]
struct Item {
    weight: u64,
    is_leaf: bool,
}

/// A symbol of the inner code, and the bits that follow it.
struct InnerSymbol {
    symbol: usize,
    extra: usize,
    extra_bits: u32,
}

/// Spells code lengths in the inner code. Its symbol 16 repeats the last length, and 17 and 18 are runs of
/// zeros. Each takes as much of a run as it can.
fn inner_symbols(lengths: &[u8]) -> Vec<InnerSymbol> {
    let mut symbols = Vec::new();
    for run in lengths.chunk_by(|a, b| a == b) {
        let mut left = run.len();
        while left > 0 {
            let (symbol, fewest, extra_bits) = match (run[0], left) {
                (0, 11..) => (18, 11, 7),
                (0, 3..) => (17, 3, 3),
                (_, 3..) if left < run.len() => (16, 3, 2),
                (length, _) => (length.into(), 1, 0),
            };
            let extra = (left - fewest).min((1 << extra_bits) - 1);
            symbols.push(InnerSymbol { symbol, extra, extra_bits });
            left -= fewest + extra;
        }
    }
    symbols
}
