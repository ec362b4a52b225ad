//! Codes a segment's text as *near matches*: copies of earlier bytes, each with corrections.
//!
//! A rebuilt program has the same instructions and tables as before, with other addresses in them every few dozen
//! bytes. Exact matches break at each of those. A copy goes on across them, and the new addresses are predicted from
//! how others have moved. No header of a program is read, so any bytes can be coded, and a wrong guess costs only size.
//!
//! The *source* is the segment's ranges of the bases, joined, and then the text itself. What no copy gives are
//! *literals*. All files here but `matcher` and `skeleton` are part of the format.

mod copies;
mod corrections;
mod field;
mod literals;
mod matcher;
mod mixer;
mod moves;
mod places;
mod skeleton;

use std::io;
use std::ops::Range;

use super::bits::{Malformed, put_number, take, take_number};
use super::coder::Coder;
use super::{Budget, Failure};
use copies::NearCopy;
use corrections::Corrections;
use places::Places;

/// What a byte with corrections costs of a [`Budget`], beside the bytes of the text.
const CORRECTED_COST: usize = 4;

/// Codes `text` against `prefix`, which is the `ranges` of the bases. With `is_thorough`, that takes several times as long.
pub fn pack(
    text: &[u8],
    prefix: Vec<u8>,
    ranges: &[(usize, Range<u64>)],
    is_thorough: bool,
) -> io::Result<Vec<u8>> {
    let start = prefix.len();
    let mut source = prefix;
    source.reserve_exact(text.len());
    source.extend_from_slice(text);
    let alignment = skeleton::alignment(text);
    let copies = matcher::find(&source, start, is_thorough);

    let mut listed = Coder::writing();
    copies::write(&mut listed, &copies, start..source.len());
    let places = Places::new(ranges, &copies, start + alignment);
    let mut corrections = Corrections::new(Coder::writing(), &places, text.len());
    for copy in copies.iter().filter(|copy| !copy.is_exact) {
        corrections.copy(&mut source, copy);
    }
    let gaps = copies::gaps(&copies, start..source.len());
    let literals = literals::pack(&source, &gaps, is_thorough)?;

    let mut out = Vec::new();
    put_number(&mut out, text.len() as u64);
    put_number(&mut out, alignment as u64);
    for part in [listed.finish(), corrections.finish(), literals] {
        put_number(&mut out, part.len() as u64);
        out.extend_from_slice(&part);
    }
    Ok(out)
}

/// The reverse of [`pack`]. The text may have up to `limit` bytes.
pub fn unpack(
    mut bytes: &[u8],
    prefix: Vec<u8>,
    ranges: &[(usize, Range<u64>)],
    limit: u64,
    budget: &Budget,
) -> Result<Vec<u8>, Failure> {
    let length = take_number(&mut bytes, limit)? as usize;
    let alignment = take_number(&mut bytes, 3)? as usize;
    let listed = take_part(&mut bytes)?;
    let corrected = take_part(&mut bytes)?;
    let literals = take_part(&mut bytes)?;

    let start = prefix.len();
    let text = start..start + length;
    let copies = copies::read(&mut Coder::reading(listed), text.clone(), budget)?;
    let inexact = copies.iter().filter(|copy| !copy.is_exact);
    budget.spend(inexact.map(|copy| copy.length).sum::<usize>() * CORRECTED_COST)?;
    let gaps = copies::gaps(&copies, text.clone());
    let mut literals = literals::Reader::new(literals, &gaps, budget)?;
    let places = Places::new(ranges, &copies, start + alignment);
    let mut corrections = Corrections::new(Coder::reading(corrected), &places, length);

    let mut source = prefix;
    source.reserve_exact(length);
    source.resize(text.end, 0);
    for (number, gap) in gaps.into_iter().enumerate() {
        literals.fill(&mut source, gap);
        match copies.get(number) {
            Some(copy) if copy.is_exact => copy_exactly(&mut source, copy),
            Some(copy) => corrections.copy(&mut source, copy),
            None => {}
        }
    }
    Ok(source.split_off(start))
}

fn take_part<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let length = take_number(bytes, u32::MAX.into())?;
    take(bytes, length as usize)
}

/// A copy may overlap the bytes that it gives, so it is made in pieces that do not.
fn copy_exactly(source: &mut [u8], copy: &NearCopy) {
    for at in (copy.at..copy.end()).step_by(copy.distance) {
        let from = at - copy.distance;
        source.copy_within(from..from + copy.distance.min(copy.end() - at), at);
    }
}
