//! Says where in its base a byte of the source lies, and where the copies have put a byte of a base.

use std::ops::Range;

use super::copies::NearCopy;

/// Stands for the text itself, where a base is expected. It is above any number of ranges.
const TEXT: u32 = 1 << 16;
/// A shorter copy is often from some other function that is only alike.
const MIN_TELLING: usize = 48;

/// A place in a base's form, or in the text. Offsets wrap round at 4 GiB.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BasePlace {
    pub base: u32,
    pub offset: u32,
}

/// The layout of one segment's source.
pub struct Places {
    /// Where each range starts in the source, and in its base. The text is the last.
    starts: Vec<(usize, BasePlace)>,
    /// The start of each long copy in its base, with its length and its place in the text, in the order of the bases.
    copied: Vec<(BasePlace, u32, u32)>,
    /// A place in the source at which an aligned word of the text starts.
    pub aligned: usize,
}

impl Places {
    pub fn new(ranges: &[(usize, Range<u64>)], copies: &[NearCopy], aligned: usize) -> Self {
        let mut starts = Vec::new();
        let mut at = 0;
        for (base, range) in ranges {
            // A base is known by its first range, since a writer gives the bases their positions only afterwards.
            let base = ranges.iter().take_while(|(other, _)| other != base).count();
            starts.push((at, BasePlace { base: base as u32, offset: range.start as u32 }));
            at += (range.end - range.start) as usize;
        }
        starts.push((at, BasePlace { base: TEXT, offset: at as u32 }));
        let mut places = Self { starts, copied: Vec::new(), aligned };
        for copy in copies.iter().filter(|copy| copy.length >= MIN_TELLING) {
            places.copied.push((places.in_base(copy.from()), copy.length as u32, copy.at as u32));
        }
        places.copied.sort_unstable();
        places
    }

    pub fn in_base(&self, at: usize) -> BasePlace {
        let (start, place) = self.starts[self.starts.partition_point(|(start, _)| *start <= at) - 1];
        BasePlace { offset: place.offset.wrapping_add((at - start) as u32), ..place }
    }

    /// The place in the text that a copy has put this byte in.
    pub fn in_text(&self, place: BasePlace) -> Option<u32> {
        if place.base == TEXT {
            return Some(place.offset);
        }
        let before = self.copied.partition_point(|(start, ..)| *start <= place);
        // Copies overlap in the bases, and the longest is the likeliest to be the same function.
        let near = self.copied[before.saturating_sub(4)..before].iter();
        let covering = near.filter(|(start, length, _)| {
            start.base == place.base && place.offset - start.offset < length + 32
        });
        let (start, _, at) = covering.max_by_key(|(_, length, _)| *length)?;
        Some(at.wrapping_add(place.offset - start.offset))
    }
}
