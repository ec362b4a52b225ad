//! Applies a Git *delta*, which makes an object from another, its *base*. It states the sizes of both, and then
//! has instructions that either copy a range of the base or insert new bytes.
//!
//! `gix-pack` applies deltas only within a pack that is wholly in memory.

use super::pack::damaged;
use crate::util::error::{Error, Result};
use crate::util::wording::size;

/// The largest object that is put together in memory.
const MAX_OBJECT: u64 = 512 << 20;

/// Fails if an object of this size may not be put together in memory.
pub fn check_size(object_size: u64) -> Result<usize> {
    if object_size > MAX_OBJECT {
        return Err(Error::failed(format!("it has an object larger than the limit of {}", size(MAX_OBJECT))));
    }
    Ok(object_size as usize)
}

/// The object that `delta` makes of `base`.
pub fn apply<'a>(base: &'a [u8], mut delta: &'a [u8]) -> Result<Vec<u8>> {
    let misfit = || damaged("a delta does not fit its base");
    take_size(&mut delta).filter(|stated| *stated == base.len() as u64).ok_or_else(misfit)?;
    let length = check_size(take_size(&mut delta).ok_or_else(misfit)?)?;
    let mut object = Vec::with_capacity(length);
    while !delta.is_empty() {
        let piece = take_instruction(&mut delta, base).filter(|piece| piece.len() <= length - object.len());
        object.extend_from_slice(piece.ok_or_else(misfit)?);
    }
    if object.len() == length { Ok(object) } else { Err(misfit()) }
}

/// Reads a size, which has seven bits in each byte, low bits first.
fn take_size(delta: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *delta.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// Reads one instruction, and returns the bytes that it adds to the object.
fn take_instruction<'a>(delta: &mut &'a [u8], base: &'a [u8]) -> Option<&'a [u8]> {
    match *delta.split_off_first()? {
        0 => None,
        length @ 1..0x80 => delta.split_off(..usize::from(length)),
        copy => {
            let start = take_sparse(delta, copy & 0x0f)?;
            let length = take_sparse(delta, (copy >> 4) & 0x07)?;
            base.get(start..)?.get(..if length == 0 { 0x10000 } else { length })
        }
    }
}

/// Reads a number of up to four bytes, low byte first. Each bit of `present` says whether that byte is given,
/// or is zero.
fn take_sparse(delta: &mut &[u8], present: u8) -> Option<usize> {
    let mut value = 0;
    for position in 0..4 {
        if present & (1 << position) != 0 {
            value |= usize::from(*delta.split_off_first()?) << (8 * position);
        }
    }
    Some(value)
}
