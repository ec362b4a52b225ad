//! The *form* of a deflate block, which is patched in place of its bits: its tokens, or the bytes that it
//! unpacks to.

use super::bits::{BitWriter, Malformed, put_number, take, take_number};
use super::deflate::{Encoder, MAX_MATCH, MIN_MATCH, Sink, WINDOW};

/// The size limit for the form of one block.
pub const MAX_BLOCK: usize = 16 << 20;

/// Which of the two forms a patch works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Tokens,
    Plain,
}

/// Writes runs of literals, each with the match that ends it.
///
/// A run's first byte has the number of its literals in the high four bits, and its match's length less 3 in
/// the low four. The value 15 says that the rest of that number follows. `docs/patch-format.md` has the
/// details.
pub struct TokenSink<'a> {
    out: &'a mut Vec<u8>,
    /// The position in the output that is reserved for the first byte of the current run.
    run: usize,
}

impl<'a> TokenSink<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        out.push(0);
        Self { run: out.len() - 1, out }
    }

    #[inline]
    fn close_run(&mut self, length: usize) {
        let literals = self.out.len() - self.run - 1;
        self.out[self.run] = (literals.min(15) << 4 | length.min(15)) as u8;
        if literals >= 15 {
            let mut more = Vec::new();
            put_number(&mut more, literals as u64 - 15);
            self.out.splice(self.run + 1..self.run + 1, more);
        }
    }

    pub fn finish(mut self) {
        self.close_run(0);
    }
}

impl Sink for TokenSink<'_> {
    #[inline]
    fn literal(&mut self, byte: u8) {
        self.out.push(byte);
    }

    #[inline]
    fn repeat(&mut self, length: usize, distance: usize) -> Result<(), Malformed> {
        let length = length - MIN_MATCH;
        let [low, high] = (distance as u16 - 1).to_le_bytes();
        self.close_run(length);
        if length >= 15 {
            self.out.push((length - 15) as u8);
        }
        // The 0 holds the place of the next run's first byte.
        self.out.extend_from_slice(&[low, high, 0]);
        self.run = self.out.len() - 1;
        Ok(())
    }
}

/// The reverse of [`TokenSink`].
pub fn encode_tokens(mut tokens: &[u8], encoder: &mut Encoder, out: &mut BitWriter) -> Result<(), Malformed> {
    loop {
        let first = usize::from(take(&mut tokens, 1)?[0]);
        let mut literals = first >> 4;
        let mut length = MIN_MATCH + (first & 15);
        if literals == 15 {
            literals += take_number(&mut tokens, MAX_BLOCK as u64)? as usize;
        }
        encoder.literals(out, take(&mut tokens, literals)?);
        if tokens.is_empty() {
            return Ok(());
        }
        if first & 15 == 15 {
            length += usize::from(take(&mut tokens, 1)?[0]);
        }
        let distance =
            take(&mut tokens, 2).map(|bytes| 1 + usize::from(bytes[0]) + (usize::from(bytes[1]) << 8))?;
        if length > MAX_MATCH || distance > WINDOW {
            return Err(Malformed);
        }
        encoder.repeat(out, length, distance);
    }
}

/// A match that a compressor chose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Match {
    /// Its place in the unpacked bytes.
    pub at: u32,
    pub length: u16,
    pub distance: u16,
}

/// Unpacks a block's tokens into plain bytes, and notes the matches if asked to.
pub struct PlainSink<'a> {
    pub out: &'a mut Vec<u8>,
    pub matches: Option<&'a mut Vec<Match>>,
    /// Where the block began in `out`.
    pub start: usize,
}

impl Sink for PlainSink<'_> {
    #[inline]
    fn literal(&mut self, byte: u8) {
        self.out.push(byte);
    }

    #[inline]
    fn repeat(&mut self, length: usize, distance: usize) -> Result<(), Malformed> {
        let at = self.out.len();
        let from = at.checked_sub(distance).filter(|_| at - self.start <= MAX_BLOCK).ok_or(Malformed)?;
        if let Some(matches) = &mut self.matches {
            matches.push(Match { at: at as u32, length: length as u16, distance: distance as u16 });
        }
        // A match may overlap the bytes that it produces.
        while self.out.len() < at + length {
            self.out.extend_from_within(from..self.out.len().min(from + at + length - self.out.len()));
        }
        Ok(())
    }
}
