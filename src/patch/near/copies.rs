//! The list of a segment's copies, and how it is coded.

use std::ops::Range;

use super::mixer::{Mixer, asking, join};
use crate::patch::coder::Coder;
use crate::patch::{Budget, Failure};

/// The least distance. A field has four bytes, which must all be there before it is copied.
pub const MIN_DISTANCE: usize = 4;
pub const MIN_LENGTH: usize = 6;
/// How many of the latest distances a copy may name its own by.
pub const RECENT: usize = 32;
/// A distance is named by a recent one if it is within this of that.
const CLOSE: u32 = 1 << 16;
/// The most copies that a segment may have. A reader holds them all in memory.
const MAX_COPIES: usize = 1 << 21;
/// What a copy costs of a [`Budget`].
const COPY_COST: usize = 64;

/// Bytes of the text that are much like earlier bytes of the source.
#[derive(Clone, Copy, Default)]
pub struct NearCopy {
    /// Its place in the source.
    pub at: usize,
    pub length: usize,
    /// How far back the earlier bytes lie.
    pub distance: usize,
    /// It has no corrections.
    pub is_exact: bool,
}

impl NearCopy {
    pub fn end(&self) -> usize {
        self.at + self.length
    }

    pub fn from(&self) -> usize {
        self.at - self.distance
    }
}

/// Puts `value` first among the latest values, which stay distinct.
pub fn bring_to_front<T: PartialEq + Copy>(latest: &mut [T], value: T) {
    let place = latest.iter().position(|other| *other == value).unwrap_or(latest.len() - 1);
    latest.copy_within(..place, 1);
    latest[0] = value;
}

/// The literals before each copy, and those after the last.
pub fn gaps(copies: &[NearCopy], text: Range<usize>) -> Vec<Range<usize>> {
    let starts = [text.start].into_iter().chain(copies.iter().map(NearCopy::end));
    let ends = copies.iter().map(|copy| copy.at).chain([text.end]);
    starts.zip(ends).map(|(start, end)| start..end).collect()
}

pub fn write(coder: &mut Coder<'_>, copies: &[NearCopy], text: Range<usize>) {
    let mut model = CopyModel::new(text.start);
    model.numbers.number(coder, [0; 3], copies.len() as u32);
    for copy in copies {
        model.code(coder, copy);
    }
}

/// Reads the copies, which are in order and within the text.
pub fn read(coder: &mut Coder<'_>, text: Range<usize>, budget: &Budget) -> Result<Vec<NearCopy>, Failure> {
    let mut model = CopyModel::new(text.start);
    let count = model.numbers.number(coder, [0; 3], 0) as usize;
    if count > MAX_COPIES {
        return Err(Failure::Malformed);
    }
    budget.spend(count * COPY_COST)?;
    let mut copies = Vec::new();
    for _ in 0..count {
        let copy = model.code(coder, &NearCopy::default());
        if copy.end() > text.end || !(MIN_DISTANCE..=copy.at).contains(&copy.distance) {
            return Err(Failure::Malformed);
        }
        copies.push(copy);
    }
    Ok(copies)
}

/// What has been learned from the copies so far.
struct CopyModel {
    numbers: Mixer<3>,
    /// Where the last copy ended.
    end: usize,
    recent: [u32; RECENT],
    /// The ranks in `recent` of the last copies' distances, a byte for each.
    ranks: u32,
    length_class: u32,
}

impl CopyModel {
    fn new(start: usize) -> Self {
        Self { numbers: Mixer::new(18, 255), end: start, recent: [0; RECENT], ranks: 0, length_class: 0 }
    }

    /// Writes `own` or reads a copy, and returns it.
    fn code(&mut self, coder: &mut Coder<'_>, own: &NearCopy) -> NearCopy {
        let class = |number: u32| u32::BITS - number.leading_zeros();
        let last_rank = self.ranks & 255;
        let contexts = asking(1, [0, last_rank, self.length_class]);
        let gap = self.numbers.number(coder, contexts, own.at.wrapping_sub(self.end) as u32);

        let step_from = |rank: usize| (own.distance as u32).wrapping_sub(self.recent[rank]) as i32;
        let cost = |rank: &usize| 2 * class(step_from(*rank).unsigned_abs()) + class(*rank as u32);
        let close = (0..RECENT).filter(|rank| step_from(*rank).unsigned_abs() < CLOSE).min_by_key(cost);
        let own_step = close.map_or(0, step_from);
        let contexts = asking(2, [last_rank, self.ranks & 0xffff, join(class(gap), self.length_class)]);
        // The rank 0 stands for a distance that is given outright.
        let rank = self.numbers.number(coder, contexts, close.map_or(0, |rank| rank as u32 + 1));
        let mut step = 0;
        let distance = match self.recent.get((rank as usize).wrapping_sub(1)) {
            Some(recent) => {
                step = self.numbers.difference(coder, asking(3, [0, rank, join(gap, rank.min(2))]), own_step);
                recent.wrapping_add(step as u32)
            }
            None => self.numbers.number(coder, asking(4, [0, 1, last_rank]), own.distance as u32),
        };

        let manner = join(class(rank), class(step.unsigned_abs()).min(2));
        let contexts = asking(5, [manner, class(distance), self.length_class]);
        let length = self.numbers.number(coder, contexts, own.length.saturating_sub(MIN_LENGTH) as u32);
        let is_exact = self.numbers.bit(coder, asking(6, [0, class(length), manner]), 1023, own.is_exact);

        let at = self.end + gap as usize;
        let copy =
            NearCopy { at, length: length as usize + MIN_LENGTH, distance: distance as usize, is_exact };
        self.end = copy.end();
        self.ranks = self.ranks << 8 | rank & 255;
        self.length_class = class(length);
        bring_to_front(&mut self.recent, distance);
        copy
    }
}
