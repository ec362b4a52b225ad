//! Codes each token as a choice among the matches that a search like the compressor's finds, ranked by their
//! length. This suits any compressor fairly well, since the coder learns its habits.

use std::ops::Range;

use super::token::common_length;
use crate::patch::bits::Malformed;
use crate::patch::coder::{Coder, Probability};
use crate::patch::deflate::{MAX_MATCH, MIN_MATCH, WINDOW};
use crate::patch::form::Match;

/// A model of how the original compressor looked for matches.
#[derive(Clone, Copy, PartialEq)]
pub enum Finder {
    /// Tries up to `depth` earlier places whose first `bytes` bytes have the same hash.
    Chain { bytes: usize, depth: usize },
    /// Tries one place, from a table of only those places where a search began. Go's level 1 works like this.
    Table,
}

/// A match that the search did not predict is looked for among this many earlier places.
const NEAREST: usize = 255;

/// A match that the search predicts.
#[derive(Clone, Copy)]
struct Prediction {
    length: usize,
    distance: usize,
    /// How far into the search it was found, from 0 to 3.
    depth: usize,
}

/// Writes or reads the matches of one segment.
pub struct RankedChoices<'a> {
    pub coder: Coder<'a>,
    text: &'a [u8],
    search: Finder,
    /// For each hash, the latest place that has it, plus one. Zero means none.
    latest: Vec<u32>,
    /// For each place in the window, the previous place with the same hash, plus one.
    earlier: Vec<u32>,
    /// The places before this one have been entered into `latest` and `earlier`.
    hashed: usize,
    /// This and the following are what the coder has learned, one table for each question that it codes.
    is_literal: Vec<Probability>,
    is_taken: Vec<Probability>,
    ranks: Vec<Probability>,
    distances: Vec<Probability>,
    is_longest: [Probability; 2],
    lengths: Vec<Probability>,
}

impl<'a> RankedChoices<'a> {
    pub fn new(coder: Coder<'a>, text: &'a [u8], search: Finder) -> Self {
        let [is_literal, is_taken, ranks, distances, lengths] =
            [1 << 13, 1 << 10, NEAREST + 1, WINDOW, 256].map(|count| vec![Probability::EVEN; count]);
        let latest = vec![0; 1 << 17];
        let earlier = vec![0; WINDOW];
        let is_longest = [Probability::EVEN; 2];
        Self {
            coder,
            text,
            search,
            latest,
            earlier,
            hashed: 0,
            is_literal,
            is_taken,
            ranks,
            distances,
            is_longest,
            lengths,
        }
    }

    /// Codes the tokens of a block. When writing, `actual` has its matches. `take` gets each token's
    /// place, and a match's length and distance.
    pub fn block(
        &mut self,
        block: Range<usize>,
        actual: &mut &[Match],
        mut take: impl FnMut(usize, Option<(usize, usize)>),
    ) -> Result<(), Malformed> {
        let mut at = block.start;
        let mut found = Vec::new();
        let mut next = Vec::new();
        // The length of the match that the last token passed up, and whether `next` is of this place.
        let mut passed = 0;
        let mut is_known = false;
        // For `Finder::Table`: the next place to search, and 32 times the step to the place after it. Go's
        // level 1 takes ever longer steps while it finds no match, and does not search in a block's last 15
        // bytes.
        let mut look_at = at;
        let mut stride = 32;
        while at < block.end {
            if is_known {
                std::mem::swap(&mut found, &mut next);
            } else if self.search != Finder::Table {
                self.walk_chain(at, block.end, &mut found);
            } else if at == look_at && at + 15 < block.end {
                found = Vec::from_iter(self.swap_in_table(at, block.end));
                (look_at, stride) = (at + (stride >> 5).max(1), stride + (stride >> 5).max(1));
            } else {
                found.clear();
            }
            // A compressor may pass a match up for a longer one that starts a byte later, so search there
            // too.
            is_known = self.search != Finder::Table && !found.is_empty();
            match is_known {
                true => self.walk_chain(at + 1, block.end, &mut next),
                false => next.clear(),
            }
            let own = actual.first().filter(|first| first.at as usize == at);
            let own = own.map(|own| (usize::from(own.length), usize::from(own.distance)));
            let chosen = self.token(at..block.end, &found, &next, passed, own)?;
            take(at, chosen);
            let Some((length, _)) = chosen else {
                (at, passed) = (at + 1, found.last().map_or(0, |best| best.length));
                continue;
            };
            actual.split_off_first();
            (at, passed, is_known) = (at + length, 0, false);
            if self.search == Finder::Table && at + 15 < block.end {
                self.swap_in_table(at - 1, block.end);
                (look_at, stride) = (at, 31);
            }
        }
        Ok(())
    }

    /// `found` and `next` are the matches here and one byte on, each longer than the one before.
    fn token(
        &mut self,
        rest: Range<usize>,
        found: &[Prediction],
        next: &[Prediction],
        passed: usize,
        own: Option<(usize, usize)>,
    ) -> Result<Option<(usize, usize)>, Malformed> {
        // Whether a token is a literal is coded with a probability that is learned separately for each
        // context. A context packs into one number what sways a compressor: how long, how far and how deep in
        // the search the best match is, how much better the next byte's is, and how long a match was just
        // passed up.
        let class = |length: usize| [1, 4, 5, 6, 8, 16, 32].iter().filter(|from| length >= **from).count();
        let lazy = usize::from(passed > 0) + usize::from(passed >= 8) + usize::from(passed >= 16);
        let context = found.last().map_or(lazy, |best| {
            let better = next.iter().find(|next| next.length > best.length);
            let gain = next.last().map_or(0, |next| (next.length + 1).saturating_sub(best.length).min(3));
            let far = usize::from(best.distance > 4096)
                + 2 * usize::from(better.is_some_and(|next| next.distance > 4096));
            [
                (class(best.length), 8),
                (far, 4),
                (best.depth, 4),
                (gain, 4),
                (better.map_or(0, |next| next.depth), 4),
                (lazy, 4),
            ]
            .into_iter()
            .fold(0, |context, (value, count)| context * count + value)
        });
        if self.coder.bit(&mut self.is_literal[context], own.is_none()) {
            return Ok(None);
        }
        // The token is a match. Ask of each predicted one, the longest first, whether it is that one.
        for (rank, one) in found.iter().enumerate().rev() {
            let shorter = rank.checked_sub(1).map_or(0, |rank| 1 + usize::from(found[rank].length >= 128));
            let context = (((class(one.length) * 4 + one.depth) * 4 + lazy) * 3 + shorter) * 2
                + usize::from(rank + 1 == found.len());
            if self.coder.bit(&mut self.is_taken[context], own == Some((one.length, one.distance))) {
                return Ok(Some((one.length, one.distance)));
            }
        }
        self.unforeseen(rest, own.unwrap_or((MIN_MATCH, 1))).map(Some)
    }

    /// Codes a match that the search did not predict: by its rank among the nearest places that start alike,
    /// or else by its distance.
    fn unforeseen(
        &mut self,
        rest: Range<usize>,
        (length, distance): (usize, usize),
    ) -> Result<(usize, usize), Malformed> {
        let at = rest.start;
        let alike = match self.search {
            Finder::Chain { bytes, .. } => {
                let places = self
                    .chain(at)
                    .take(NEAREST)
                    .filter(|from| self.common(*from, at, rest.end.min(at + bytes)) == bytes);
                Vec::from_iter(places.map(|from| at - from))
            }
            Finder::Table => Vec::new(),
        };
        let rank = self
            .coder
            .number(&mut self.ranks, alike.iter().position(|other| *other == distance).unwrap_or(NEAREST));
        let distance = match alike.get(rank) {
            Some(distance) => *distance,
            None => 1 + self.coder.number(&mut self.distances, distance - 1),
        };
        // A compressor nearly always takes as many bytes as match, so one yes or no usually settles the
        // length.
        let longest = self.common(at.checked_sub(distance).ok_or(Malformed)?, at, rest.end);
        let length = match self
            .coder
            .bit(&mut self.is_longest[usize::from(longest == MAX_MATCH)], length == longest)
        {
            true => longest,
            false => MIN_MATCH + self.coder.number(&mut self.lengths, length - MIN_MATCH),
        };
        if (MIN_MATCH..=longest).contains(&length) { Ok((length, distance)) } else { Err(Malformed) }
    }

    /// How many bytes are equal at `from` and at `at`, without passing `end`.
    fn common(&self, from: usize, at: usize, end: usize) -> usize {
        common_length(self.text, from, at, end)
    }

    /// The hash of the bytes at `at`: zlib's hash for three bytes, and Go's for four.
    fn hash(&self, at: usize) -> Option<usize> {
        let bytes = *self.text.get(at..)?.first_chunk::<4>()?;
        Some(match self.search {
            Finder::Chain { bytes: 3, .. } => {
                (u32::from(bytes[0]) << 10 ^ u32::from(bytes[1]) << 5 ^ u32::from(bytes[2])) & 0x7fff
            }
            Finder::Chain { .. } => u32::from_be_bytes(bytes).wrapping_mul(0x1e35_a7bd) >> 15,
            Finder::Table => u32::from_le_bytes(bytes).wrapping_mul(0x1e35_a7bd) >> 18,
        } as usize)
    }

    /// The earlier places within the window that have the hash of `at`, which has been entered, the nearest first.
    fn chain(&self, at: usize) -> impl Iterator<Item = usize> {
        let before = move |place: &usize| {
            (self.earlier[place % WINDOW] as usize).checked_sub(1).filter(|from| from < place)
        };
        std::iter::successors(before(&at), before).take_while(move |from| at - from <= WINDOW)
    }

    /// Searches as zlib does, and fills `found` with the matches at `at`, each longer than the one before.
    fn walk_chain(&mut self, at: usize, end: usize, found: &mut Vec<Prediction>) {
        found.clear();
        let Finder::Chain { bytes, depth } = self.search else { return };
        for place in self.hashed..=at {
            let before = self
                .hash(place)
                .map_or(0, |hash| std::mem::replace(&mut self.latest[hash], place as u32 + 1));
            self.earlier[place % WINDOW] = before;
        }
        self.hashed = self.hashed.max(at + 1);
        let mut best = bytes - 1;
        let most = (end - at).min(MAX_MATCH);
        for (step, from) in self.chain(at).take(depth).enumerate() {
            if best >= most {
                break;
            }
            // Only a place that also matches at byte `best` can give a longer match, and that is quick to
            // test.
            if self.text[from + best] == self.text[at + best]
                && let length = self.common(from, at, end)
                && length > best
            {
                let depth = [1, 32, 128].iter().filter(|from| step >= **from).count();
                found.push(Prediction { length, distance: at - from, depth });
                best = length;
            }
        }
    }

    /// Enters `at` into the table, and returns the match with the place that it replaces, if there is one.
    fn swap_in_table(&mut self, at: usize, end: usize) -> Option<Prediction> {
        let hash = self.hash(at)?;
        let from = (std::mem::replace(&mut self.latest[hash], at as u32 + 1) as usize).checked_sub(1)?;
        let found = Prediction { length: self.common(from, at, end), distance: at - from, depth: 0 };
        (found.length >= 4 && found.distance <= WINDOW).then_some(found)
    }
}
