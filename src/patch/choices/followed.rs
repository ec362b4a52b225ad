//! Codes the tokens of a compressor that is *followed*, which means that a [`Predictor`] says what it writes.
//! A token that was predicted costs about a thousandth of a bit. Any other is a *miss*, and is spelled out.

use std::ops::Range;

use super::token::{Predictor, Token, common_length, length_of};
use crate::patch::bits::Malformed;
use crate::patch::coder::{Coder, Probability};
use crate::patch::deflate::{MIN_MATCH, WINDOW};
use crate::patch::form::Match;

/// A stream counts as followed if it has this many tokens for each miss. With more misses, a ranked search may
/// be cheaper.
const TOKENS_FOR_A_MISS: usize = 2048;
/// A writer puts up with this many more misses at first. At a segment's start, a predictor does not know all
/// that the compressor knew.
const EARLY_MISSES: usize = 2000;

/// Writes or reads the matches of one segment.
pub struct FollowedChoices<'a, P> {
    pub coder: Coder<'a>,
    text: &'a [u8],
    predictor: P,
    tokens: usize,
    misses: usize,
    /// This and the following are what the coder has learned, one for each question that it codes.
    has_matches: Probability,
    is_predicted: Probability,
    /// Indexed by whether a literal was predicted.
    is_literal: [Probability; 2],
    distances: Vec<Probability>,
    is_longest: Probability,
    lengths: Vec<Probability>,
}

impl<'a, P: Predictor> FollowedChoices<'a, P> {
    pub fn new(coder: Coder<'a>, text: &'a [u8], predictor: P) -> Self {
        Self {
            coder,
            text,
            predictor,
            tokens: 0,
            misses: 0,
            has_matches: Probability::EVEN,
            is_predicted: Probability::EVEN,
            is_literal: [Probability::EVEN; 2],
            distances: vec![Probability::EVEN; WINDOW],
            is_longest: Probability::EVEN,
            lengths: vec![Probability::EVEN; 256],
        }
    }

    /// Writes the tokens of all `blocks`. Returns `None`, and soon, if the predictor does not follow them.
    pub fn write_if_followed(mut self, blocks: &[Range<usize>], mut matches: &[Match]) -> Option<Vec<u8>> {
        for block in blocks {
            self.block(block.clone(), &mut matches, |_, _| {}).ok()?;
            if self.misses > EARLY_MISSES + self.tokens / TOKENS_FOR_A_MISS {
                return None;
            }
        }
        (self.misses <= self.tokens / TOKENS_FOR_A_MISS).then(|| self.coder.finish())
    }

    /// Codes the tokens of a block. When writing, `actual` starts with its matches. `take` gets each token
    /// with its place.
    pub fn block(
        &mut self,
        block: Range<usize>,
        actual: &mut &[Match],
        mut take: impl FnMut(usize, Token),
    ) -> Result<(), Malformed> {
        self.predictor.start_block(block.clone());
        let has_matches = actual.first().is_some_and(|first| (first.at as usize) < block.end);
        if !self.coder.bit(&mut self.has_matches, has_matches) {
            self.predictor.skip_block();
            for at in block {
                take(at, None);
            }
            return Ok(());
        }
        let mut at = block.start;
        while at < block.end {
            let own = take_token(actual, at);
            let mut token = self.predictor.predict(at);
            if !self.coder.bit(&mut self.is_predicted, own == token) {
                token = self.miss(at..block.end, token, own)?;
            }
            self.predictor.accept(at, token);
            self.tokens += 1;
            take(at, token);
            at += length_of(token);
        }
        Ok(())
    }

    /// Spells out the token at the start of `rest`, which is `own` when writing.
    #[cold]
    fn miss(&mut self, rest: Range<usize>, predicted: Token, own: Token) -> Result<Token, Malformed> {
        self.misses += 1;
        if self.coder.bit(&mut self.is_literal[usize::from(predicted.is_none())], own.is_none()) {
            return Ok(None);
        }
        let (length, distance) = own.unwrap_or((MIN_MATCH, 1));
        let distance = 1 + self.coder.number(&mut self.distances, distance - 1);
        let from = rest.start.checked_sub(distance).ok_or(Malformed)?;
        let longest = common_length(self.text, from, rest.start, rest.end);
        let length = match self.coder.bit(&mut self.is_longest, length == longest) {
            true => longest,
            false => MIN_MATCH + self.coder.number(&mut self.lengths, length - MIN_MATCH),
        };
        if (MIN_MATCH..=longest).contains(&length) { Ok(Some((length, distance))) } else { Err(Malformed) }
    }
}

/// The token at `at`. If that is the first of `matches`, it is taken off them.
#[inline]
fn take_token(matches: &mut &[Match], at: usize) -> Token {
    let (first, rest) = matches.split_first().filter(|(first, _)| first.at as usize == at)?;
    *matches = rest;
    Some((first.length.into(), first.distance.into()))
}
