//! What all searches share: tokens, and the length of a match.

use std::ops::Range;

use crate::patch::deflate::MAX_MATCH;
use crate::patch::form::Match;

/// A match's length and distance, or `None` for a literal.
pub type Token = Option<(usize, usize)>;

/// The shortest match that Go's compressor writes, and the number of bytes that it hashes.
pub const GO_MIN_MATCH: usize = 4;
/// Go's compressor multiplies four bytes by this, and takes the product's top bits as their hash.
pub const GO_HASH_FACTOR: u32 = 0x1e35_a7bd;

/// Says which token a known compressor writes next. Its predictions depend only on the text and on the
/// earlier calls, so a patch's writer and its reader get the same ones.
pub trait Predictor {
    /// Announces the next block. Any bytes between two blocks were stored without compression.
    fn start_block(&mut self, block: Range<usize>);

    /// Passes over the announced block, which has only literals.
    fn skip_block(&mut self);

    /// The token at `at`, which is where the previous token ended. A match ends within the block.
    fn predict(&mut self, at: usize) -> Token;

    /// Tells which token the stream really has at `at`.
    fn accept(&mut self, at: usize, token: Token);
}

/// How many bytes of the text a token stands for.
#[inline]
pub fn length_of(token: Token) -> usize {
    token.map_or(1, |(length, _)| length)
}

/// The token at `at` as a match, unless it is a literal.
#[inline]
pub fn as_match(at: usize, token: Token) -> Option<Match> {
    token.map(|(length, distance)| Match { at: at as u32, length: length as u16, distance: distance as u16 })
}

/// The `N` bytes at `at`, or zeros if the text ends before them.
#[inline]
pub fn bytes_at<const N: usize>(text: &[u8], at: usize) -> [u8; N] {
    text.get(at..at + N).and_then(|bytes| bytes.try_into().ok()).unwrap_or([0; N])
}

/// The length of the match at `at` with the earlier place `from`, without passing `end`.
#[inline]
pub fn common_length(text: &[u8], from: usize, at: usize, end: usize) -> usize {
    let own = &text[at..end.min(at + MAX_MATCH)];
    let earlier = &text[from..from + own.len()];
    let mut length = 0;
    for (own_word, earlier_word) in own.as_chunks::<8>().0.iter().zip(earlier.as_chunks::<8>().0) {
        let difference = u64::from_le_bytes(*own_word) ^ u64::from_le_bytes(*earlier_word);
        if difference != 0 {
            return length + difference.trailing_zeros() as usize / 8;
        }
        length += 8;
    }
    length + own[length..].iter().zip(&earlier[length..]).take_while(|(a, b)| a == b).count()
}
