//! Finds the parts of the bases that a segment has most in common with.
//!
//! An anchor is a place where the hash of the last 32 bytes is small, so equal content has equal anchors wherever it lies.

use std::collections::BTreeMap;
use std::ops::Range;

/// Bases are taken in pieces of this size.
const PAGE: u64 = 256 << 10;
/// An anchor that occurs in more pages than this is too common to count.
const MAX_PAGES: usize = 4;
/// The votes that one anchor divides among the pages that have it.
const VOTE: usize = 12;

/// A fixed, random-looking number for each byte, which the rolling hash adds up.
static GEAR: [u64; 256] = {
    let mut table = [0; 256];
    let mut at = 0;
    while at < 256 {
        let mixed = (at as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        table[at] = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        at += 1;
    }
    table
};

/// Calls `found` for each anchor in `bytes`. `hash` carries the rolling hash from one piece of a form to the
/// next.
fn each_anchor(bytes: &[u8], hash: &mut u64, below: u64, mut found: impl FnMut(usize, u32)) {
    for (at, byte) in bytes.iter().enumerate() {
        // The shift by 2 pushes a byte out of the 64 bits after 32 steps. In a run of one byte the hash stops
        // changing, and must not make every place an anchor.
        let before = std::mem::replace(hash, (*hash << 2).wrapping_add(GEAR[usize::from(*byte)]));
        if *hash < below && *hash != before {
            found(at, (hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32);
        }
    }
}

/// One base's anchors.
pub struct Anchors {
    /// Each anchor with the number of its page.
    all: Vec<(u32, u32)>,
    /// A place is an anchor if its hash is less than this.
    below: u64,
    hash: u64,
    length: u64,
}

impl Anchors {
    /// The larger a blob, the sparser its anchors, so that they take a few megabytes.
    pub fn for_size(size: u64) -> Self {
        Self { all: Vec::new(), below: u64::MAX / (size >> 19).max(256), hash: 0, length: 0 }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        each_anchor(bytes, &mut self.hash, self.below, |at, anchor| {
            let new = (anchor, ((self.length + at as u64) / PAGE) as u32);
            if self.all.last() != Some(&new) {
                self.all.push(new);
            }
        });
        self.length += bytes.len() as u64;
    }

    #[must_use]
    pub fn sorted(mut self) -> Self {
        self.all.sort_unstable();
        self.all.dedup();
        self
    }

    fn pages(&self, anchor: u32) -> impl Iterator<Item = u32> {
        let from = self.all.partition_point(|(other, _)| *other < anchor);
        self.all[from..].iter().take_while(move |(other, _)| *other == anchor).map(|(_, page)| *page)
    }
}

/// Chooses the ranges of the bases' forms that `segment` has most in common with, up to `limit` bytes in all.
/// Each range comes with its base's position.
pub fn choose(bases: &[&Anchors], segment: &[u8], limit: u64) -> Vec<(usize, Range<u64>)> {
    let mut anchors = Vec::new();
    let below = bases.iter().map(|base| base.below).max().unwrap_or(0);
    each_anchor(segment, &mut 0, below, |_, anchor| anchors.push(anchor));
    anchors.sort_unstable();
    anchors.dedup();
    let mut votes = BTreeMap::<(usize, u32), usize>::new();
    for anchor in anchors {
        // The bases are in order of preference, so an anchor votes only in the first base that has it.
        let first = bases.iter().enumerate().find(|(_, base)| base.pages(anchor).next().is_some());
        let pages = first
            .map(|(at, base)| Vec::from_iter(base.pages(anchor).take(MAX_PAGES + 1).map(|page| (at, page))));
        for pages in pages.iter().filter(|pages| pages.len() <= MAX_PAGES) {
            for page in pages.iter() {
                *votes.entry(*page).or_default() += VOTE / pages.len();
            }
        }
    }
    // One anchor in common is chance, and no reason to depend on a base.
    let is_related =
        |base: usize| votes.range((base, 0)..(base + 1, 0)).map(|(_, count)| count).sum::<usize>() > VOTE;
    let related = Vec::from_iter((0..bases.len()).map(is_related));
    votes.retain(|(base, _), _| related[*base]);
    // A page between two matching pages is probably more of the same file, so it gets votes too.
    for ((base, page), count) in votes.clone() {
        for near in [page.saturating_sub(1), page + 1]
            .into_iter()
            .filter(|near| u64::from(*near) * PAGE < bases[base].length)
        {
            *votes.entry((base, near)).or_default() += count / 8;
        }
    }
    let mut best = Vec::from_iter(votes.into_iter().filter(|(_, count)| *count > 0));
    best.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    best.truncate((limit / PAGE) as usize);
    best.sort_unstable();
    // Join neighbouring pages of one base into one range.
    let runs = best.chunk_by(|((a, first), _), ((b, second), _)| a == b && first + 1 == *second);
    let range = |run: &[((usize, u32), usize)]| {
        let ((base, first), _) = run[0];
        (base, u64::from(first) * PAGE..bases[base].length.min((u64::from(first) + run.len() as u64) * PAGE))
    };
    runs.map(range).collect()
}
