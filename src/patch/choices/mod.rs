//! Records in few bits which matches a compressor chose, given the unpacked bytes.
//!
//! A deflate stream is a series of tokens. A token is a literal byte, or a match, which repeats `length`
//! bytes from `distance` bytes back. The same bytes can be written with many different tokens, and the blob
//! gets its digest back only with the original ones.
//!
//! The tokens are coded against a *search*, which is a model of the compressor. Go's compressor is *followed*:
//! its search predicts nearly every token. For any other, a search ranks the likely matches. A poor guess at
//! the search costs bits, and never exactness. All searches are part of the format.
//!
//! *Go's compressor* is that of Go up to 1.26. Go 1.27 has another one, whose streams get a ranked search.

mod followed;
mod go_default;
mod go_fastest;
mod go_header;
mod ranked;
#[cfg(test)]
mod tests;
mod token;

use std::io::{Read, Seek};
use std::ops::Range;

use super::bits::{BitWriter, Malformed};
use super::coder::Coder;
use super::form::{Form, Match};
use super::walk::Walk;
use followed::FollowedChoices;
use go_default::GoDefault;
use go_fastest::GoFastest;
use ranked::{Finder, RankedChoices};
use token::{Token, as_match};

pub use go_header::drop_go_header;

/// A model of how the original compressor looked for matches.
#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    Ranked(Finder),
    GoDefault,
    GoFastest,
}

/// The searches that a patch may use. It names one by its position here.
pub const SEARCHES: [Search; 7] = [
    Search::Ranked(Finder::Table),
    Search::Ranked(Finder::Chain { bytes: 4, depth: 128 }),
    Search::Ranked(Finder::Chain { bytes: 3, depth: 128 }),
    Search::Ranked(Finder::Chain { bytes: 4, depth: 1024 }),
    Search::Ranked(Finder::Chain { bytes: 3, depth: 1024 }),
    Search::GoDefault,
    Search::GoFastest,
];

/// How many of [`SEARCHES`] are ranked. They come first, and a patch of version 1 may name no other.
pub const RANKED_SEARCHES: usize = 5;

/// How many bytes of a text each ranked search is tried on.
const RANKED_SAMPLE: usize = 512 << 10;
/// [`is_followed`] reads a blob until it has seen this many matches, or this many unpacked bytes.
const SAMPLE_MATCHES: usize = 30_000;
const SAMPLE_BYTES: usize = 4 << 20;

/// Writes or reads the matches of one segment.
pub enum Choices<'a> {
    Ranked(RankedChoices<'a>),
    GoDefault(FollowedChoices<'a, GoDefault<'a>>),
    GoFastest(FollowedChoices<'a, GoFastest<'a>>),
}

impl<'a> Choices<'a> {
    pub fn new(coder: Coder<'a>, text: &'a [u8], search: Search) -> Self {
        match search {
            Search::Ranked(finder) => Self::Ranked(RankedChoices::new(coder, text, finder)),
            Search::GoDefault => Self::GoDefault(FollowedChoices::new(coder, text, GoDefault::new(text))),
            Search::GoFastest => Self::GoFastest(FollowedChoices::new(coder, text, GoFastest::new(text))),
        }
    }

    /// Codes the tokens of a block, which lies after all earlier ones. When writing, `actual` starts with its
    /// matches. `take` gets each token with its place.
    pub fn block(
        &mut self,
        block: Range<usize>,
        actual: &mut &[Match],
        take: impl FnMut(usize, Token),
    ) -> Result<(), Malformed> {
        match self {
            Self::Ranked(choices) => choices.block(block, actual, take),
            Self::GoDefault(choices) => choices.block(block, actual, take),
            Self::GoFastest(choices) => choices.block(block, actual, take),
        }
    }

    /// Reads the tokens of a block of `text` whose header the patch leaves out, and writes that whole block.
    pub fn rebuild_go_block(
        &mut self,
        text: &[u8],
        block: Range<usize>,
        out: &mut BitWriter,
    ) -> Result<(), Malformed> {
        let mut matches = Vec::new();
        self.block(block.clone(), &mut &[][..], |at, token| {
            if matches.len() <= go_header::MAX_MATCHES {
                matches.extend(as_match(at, token));
            }
        })?;
        if matches.len() > go_header::MAX_MATCHES {
            return Err(Malformed);
        }
        go_header::write_block(text, block, &matches, out)
    }

    fn finish(self) -> Vec<u8> {
        match self {
            Self::Ranked(choices) => choices.coder.finish(),
            Self::GoDefault(choices) => choices.coder.finish(),
            Self::GoFastest(choices) => choices.coder.finish(),
        }
    }
}

/// A part of a plain form, with the tokens that its compressor chose.
#[derive(Clone, Copy)]
pub struct Unpacked<'a> {
    pub text: &'a [u8],
    /// Where each coded deflate block lies in the text.
    pub blocks: &'a [Range<usize>],
    pub matches: &'a [Match],
}

impl Unpacked<'_> {
    /// Codes the tokens with the search that suits them. Returns its position in [`SEARCHES`], and the bytes.
    pub fn write_choices(self) -> Result<(usize, Vec<u8>), Malformed> {
        let Some(first) = self.blocks.first() else { return Ok((0, Vec::new())) };
        if let Some(followed) = self.follow() {
            return Ok(followed);
        }
        // The compressor is not known. Try each ranked search on a sample, and use the cheapest.
        let sampled = self.blocks.partition_point(|block| block.start < first.start + RANKED_SAMPLE);
        let sample = Self { blocks: &self.blocks[..sampled], ..self };
        let cost =
            |search: &usize| sample.write_with(SEARCHES[*search]).map_or(usize::MAX, |bytes| bytes.len());
        let search = (0..RANKED_SEARCHES).min_by_key(cost).unwrap_or(0);
        Ok((search, self.write_with(SEARCHES[search])?))
    }

    fn write_with(self, search: Search) -> Result<Vec<u8>, Malformed> {
        let mut choices = Choices::new(Coder::writing(), self.text, search);
        let mut matches = self.matches;
        for block in self.blocks {
            choices.block(block.clone(), &mut matches, |_, _| {})?;
        }
        Ok(choices.finish())
    }

    /// Like [`Self::write_choices`], but only with a search that follows the compressor.
    fn follow(self) -> Option<(usize, Vec<u8>)> {
        (RANKED_SEARCHES..SEARCHES.len())
            .find_map(|search| Some((search, self.follow_with(SEARCHES[search])?)))
    }

    fn follow_with(self, search: Search) -> Option<Vec<u8>> {
        match Choices::new(Coder::writing(), self.text, search) {
            Choices::Ranked(_) => None,
            Choices::GoDefault(choices) => choices.write_if_followed(self.blocks, self.matches),
            Choices::GoFastest(choices) => choices.write_if_followed(self.blocks, self.matches),
        }
    }
}

/// Whether a blob is gzip from a compressor that is followed, so that its plain form costs little time and its
/// choices almost no space. This is judged from the blob's start. A blob that cannot be read is not followed.
pub fn is_followed(blob: impl Read + Seek, size: u64) -> bool {
    let mut walk = Walk::new(blob, size, Form::Plain);
    let mut text = Vec::new();
    let mut blocks = Vec::new();
    let mut matches = Vec::new();
    // Empty blocks add nothing to the text, so the bytes that are read have a limit too.
    while !walk.is_done()
        && matches.len() < SAMPLE_MATCHES
        && text.len().max((walk.place.bit / 8) as usize) < SAMPLE_BYTES
    {
        let Ok(step) = walk.step(&mut text, Some(&mut matches)) else { return false };
        if step.is_coded {
            blocks.push(text.len() - step.length..text.len());
        }
    }
    !matches.is_empty() && Unpacked { text: &text, blocks: &blocks, matches: &matches }.follow().is_some()
}
