//! Finds the copies for a text. How it does so is no part of the format.
//!
//! It compares [skeletons](super::skeleton). It follows one distance for as long as no other does better, and looks for
//! another at each byte that differs. A stretch's *score* is its equal bytes less its others, which is about how many
//! literals a copy of it would save.

use std::ops::Range;

use super::copies::{MIN_DISTANCE, MIN_LENGTH, NearCopy, bring_to_front};
use super::skeleton;

/// What it costs to name a new distance, and a recent one, as a score.
const NEW_COST: i32 = 26;
const RECENT_COST: i32 = 12;
/// A stretch with a lower score is left to the literals. It is above [`MIN_LENGTH`].
const MIN_SCORE: i32 = 16;
/// How many bytes are compared to see whether the current distance still does well.
const AHEAD: usize = 64;
/// A stretch ends where its score has fallen this far below its best.
const DROP: i32 = 16;
/// How many bytes are compared to judge a distance.
const HORIZON: usize = 256;
/// A stretch of at least this many equal bytes is a copy of its own, which is quick to code.
const EXACT: usize = 4096;

/// Finds earlier places that start with the same `SEED` bytes.
struct Index<const SEED: usize> {
    /// For each hash, the number of the latest entry, plus one.
    latest: Vec<u32>,
    /// For each entry, the one before it that has the same hash.
    earlier: Vec<u32>,
    /// Only every so many places are entered.
    stride: usize,
    shift: u32,
}

impl<const SEED: usize> Index<SEED> {
    fn new(length: usize, stride: usize) -> Self {
        let bits = (length / stride).max(256).ilog2().min(23);
        Self {
            latest: vec![0; 1 << bits],
            earlier: Vec::with_capacity(length / stride + 1),
            stride,
            shift: 64 - bits,
        }
    }

    #[inline]
    fn hash(&self, bytes: &[u8], at: usize) -> Option<usize> {
        let (words, _) = bytes.get(at..at + SEED)?.as_chunks::<8>();
        let mix = |hash: u64, word: &[u8; 8]| {
            (hash.rotate_left(29) ^ u64::from_le_bytes(*word)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        Some((words.iter().fold(0, mix) >> self.shift) as usize)
    }

    /// Enters the places before `end`.
    fn extend(&mut self, bytes: &[u8], end: usize) {
        while self.earlier.len() * self.stride < end
            && let Some(hash) = self.hash(bytes, self.earlier.len() * self.stride)
        {
            let entry = self.earlier.len() as u32 + 1;
            self.earlier.push(std::mem::replace(&mut self.latest[hash], entry));
        }
    }

    /// The places that may start like `at`, the latest first.
    fn places(&self, bytes: &[u8], at: usize) -> impl Iterator<Item = usize> {
        let first = self.hash(bytes, at).and_then(|hash| self.latest[hash].checked_sub(1));
        let entries = std::iter::successors(first, |entry| self.earlier[*entry as usize].checked_sub(1));
        entries.map(|entry| entry as usize * self.stride)
    }
}

/// A distance that may take over from the current one.
#[derive(Clone, Copy, Default)]
struct Rival {
    distance: usize,
    gain: i32,
}

struct Matcher<'a> {
    skeleton: &'a [u8],
    short: Index<16>,
    long: Index<48>,
    depth: usize,
    /// The latest distances. The first is the one that is being followed, or 0.
    recent: [usize; 8],
    /// Where the current distance took over.
    since: usize,
    copies: Vec<NearCopy>,
}

/// How hard the matcher looks.
struct Diligence {
    /// The strides of the index of short seeds, and of that of long ones.
    short_stride: usize,
    long_stride: usize,
    /// How many places are tried from each index.
    depth: usize,
    /// No other distance is looked for while the current one has this many of the next [`AHEAD`] bytes right.
    good_enough: usize,
}

const QUICK: Diligence = Diligence { short_stride: 11, long_stride: 19, depth: 2, good_enough: 48 };
const THOROUGH: Diligence = Diligence { short_stride: 3, long_stride: 5, depth: 32, good_enough: 62 };

/// The copies for the text, which is `source` from `start` on.
pub fn find(source: &[u8], start: usize, is_thorough: bool) -> Vec<NearCopy> {
    let diligence = if is_thorough { THOROUGH } else { QUICK };
    let skeleton = skeleton::of(source);
    let mut matcher = Matcher {
        skeleton: &skeleton,
        short: Index::new(source.len(), diligence.short_stride),
        long: Index::new(source.len(), diligence.long_stride),
        depth: diligence.depth,
        recent: [0; 8],
        since: start,
        copies: Vec::new(),
    };
    let mut at = start;
    // How many searches have failed since anything last matched.
    let mut failures = 0;
    while at < source.len() {
        let current = matcher.recent[0];
        if current != 0 {
            let equal = skeleton[at..]
                .iter()
                .zip(&skeleton[at - current..])
                .take_while(|(new, old)| new == old)
                .count();
            if equal > 32 {
                failures = 0;
            }
            if equal > 0 || matcher.equal_bytes(at, current, AHEAD) >= diligence.good_enough {
                at += equal.max(1);
                continue;
            }
        }
        // Only some places are in an index, so where a copy may just have ended, the next few are looked up too.
        match matcher.best_rival(at, if failures == 0 { 4 } else { 1 }) {
            Some(distance) => {
                matcher.switch(at, distance);
                failures = 0;
            }
            None => failures += 1,
        }
        // Ever longer steps get through bytes that match nothing.
        at += 1 + (failures >> 10).min(60);
    }
    matcher.close(source.len());
    matcher.copies.iter().flat_map(|copy| split_exact(source, copy)).collect()
}

impl Matcher<'_> {
    /// The distance that gains most over the current one at `at`. The indexes are asked about `seeds` places from there on.
    fn best_rival(&mut self, at: usize, seeds: usize) -> Option<usize> {
        self.short.extend(self.skeleton, at);
        self.long.extend(self.skeleton, at);
        let mut best = Rival::default();
        for distance in &self.recent[1..] {
            self.consider(at, *distance, RECENT_COST, &mut best);
        }
        for seed in at..at + seeds {
            let long = self.long.places(self.skeleton, seed).take(self.depth);
            let short = self.short.places(self.skeleton, seed).take(self.depth);
            for from in long.chain(short) {
                self.consider(at, seed - from, NEW_COST, &mut best);
            }
        }
        (best.gain > 0).then_some(best.distance)
    }

    #[inline]
    fn points(&self, at: usize, distance: usize) -> i32 {
        if distance != 0 && self.skeleton[at] == self.skeleton[at - distance] { 1 } else { -1 }
    }

    /// How many of the `length` bytes from `at` on are equal at this distance.
    #[inline]
    fn equal_bytes(&self, at: usize, distance: usize, length: usize) -> usize {
        let own = &self.skeleton[at..self.skeleton.len().min(at + length)];
        own.iter()
            .zip(&self.skeleton[at - distance..])
            .map(|(new, old)| u16::from(new == old))
            .sum::<u16>()
            .into()
    }

    /// The best score of a stretch that starts at `at`, and its length.
    #[inline]
    fn stretch(&self, at: usize, distance: usize) -> (i32, usize) {
        let own = &self.skeleton[at..self.skeleton.len().min(at + HORIZON)];
        let mut best = (0, 0);
        let mut score = 0;
        for (offset, (new, old)) in own.iter().zip(&self.skeleton[at - distance..]).enumerate() {
            score += if new == old { 1 } else { -1 };
            if score > best.0 {
                best = (score, offset + 1);
            } else if score < best.0 - DROP || score < -6 {
                break;
            }
        }
        best
    }

    /// Makes `distance` the best rival if it gains more at `at`, after the `cost` of naming it.
    #[inline]
    fn consider(&self, at: usize, distance: usize, cost: i32, best: &mut Rival) {
        if !(MIN_DISTANCE..=at).contains(&distance) || distance == self.recent[0] || distance == best.distance
        {
            return;
        }
        if self.equal_bytes(at, distance, 16) < 8 {
            return;
        }
        let (score, length) = self.stretch(at, distance);
        if score - cost <= best.gain {
            return;
        }
        let mut current = 0;
        if self.recent[0] != 0 {
            let equal = self.equal_bytes(at, self.recent[0], length) as i32;
            current = 2 * equal - length as i32;
        }
        // To leave a distance that still does well costs a second copy, on the way back.
        let gain = score - cost - if current > 0 { current + RECENT_COST } else { 0 };
        if gain > best.gain {
            *best = Rival { distance, gain };
        }
    }

    /// Lets `distance` take over, at `at` or at the earlier place that gains most.
    fn switch(&mut self, at: usize, distance: usize) {
        let mut cut = at;
        let mut own = 0;
        let mut current = 0;
        let mut best_own = 0;
        let mut best_gain = 0;
        for place in (self.since.max(distance).max(at.saturating_sub(EXACT))..at).rev() {
            own += self.points(place, distance);
            current += self.points(place, self.recent[0]);
            best_own = best_own.max(own);
            if own < best_own - DROP {
                break;
            }
            if own - current > best_gain {
                best_gain = own - current;
                cut = place;
            }
        }
        self.close(cut);
        self.since = cut;
        bring_to_front(&mut self.recent, distance);
    }

    /// Makes copies of the stretches up to `end` on which the current distance does well.
    fn close(&mut self, end: usize) {
        let distance = self.recent[0];
        let mut stretch = self.since..self.since;
        let mut score = 0;
        let mut best = 0;
        for at in self.since..end {
            score += self.points(at, distance);
            if score > best {
                best = score;
                stretch.end = at + 1;
            } else if score < 0 || score < best - DROP {
                self.keep(stretch, best);
                stretch = at + 1..at + 1;
                score = 0;
                best = 0;
            }
        }
        self.keep(stretch, best);
    }

    fn keep(&mut self, stretch: Range<usize>, score: i32) {
        if score >= MIN_SCORE {
            self.copies.push(NearCopy {
                at: stretch.start,
                length: stretch.len(),
                distance: self.recent[0],
                is_exact: false,
            });
        }
    }
}

/// Cuts the long stretches without a correction out of a copy.
fn split_exact(source: &[u8], copy: &NearCopy) -> Vec<NearCopy> {
    let part =
        |range: Range<usize>, is_exact| NearCopy { at: range.start, length: range.len(), is_exact, ..*copy };
    let changed = (copy.at..copy.end()).filter(|at| source[*at] != source[*at - copy.distance]);
    let mut parts = Vec::new();
    let mut done = copy.at;
    let mut equal_from = copy.at;
    for at in changed.chain([copy.end()]) {
        let is_whole = at - equal_from == copy.length;
        if is_whole || at - equal_from >= EXACT {
            // A changed byte keeps some bytes around it, so that its field is whole and its copy is long enough.
            let start = if equal_from == copy.at { copy.at } else { equal_from + MIN_LENGTH };
            let end = if at == copy.end() { at } else { at - MIN_LENGTH };
            parts.extend((done < start).then(|| part(done..start, false)));
            parts.push(part(start..end, true));
            done = end;
        }
        equal_from = at + 1;
    }
    parts.extend((done < copy.end()).then(|| part(done..copy.end(), false)));
    parts
}
