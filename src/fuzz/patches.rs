//! The entry point for patches. An input has a head of five bytes, then a base, and then a patch or a blob.
//!
//! The head's first byte is a set of flags, the next two are a number, and the last two are the base's length. The
//! number is the size of the blob that the patch should give, or else the place and value of a byte to damage.

use std::io::{Cursor, Write};
use std::sync::LazyLock;

use crate::patch::{self, Effort, Form, Known};

const IS_PLAIN: u8 = 1;
const IS_BLOB: u8 = 2;
/// A blob gets no gzip header put before it.
const IS_BARE: u8 = 4;
const IS_BEST: u8 = 8;

/// A second base, since few inputs are valid gzip streams.
static GZIP_BASE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let text = Vec::from_iter((0..2000u32).flat_map(|at| (at * at / 50).to_string().into_bytes()));
    crate::util::compress::gzip(&text).unwrap_or_default()
});

/// A patch from outside, and any blob on its way through one.
pub fn patches(bytes: &[u8]) {
    let Some((&[flags, high, low, length @ ..], rest)) = bytes.split_first_chunk::<5>() else { return };
    let (base, rest) = rest.split_at(usize::from(u16::from_be_bytes(length)).min(rest.len()));
    let bases = Vec::from_iter([base, &GZIP_BASE].into_iter().filter(|base| !base.is_empty()));
    if flags & IS_BLOB == 0 {
        apply(rest, &bases, u16::from_be_bytes([high, low]).into());
        return;
    }
    let header = &GZIP_BASE[..if flags & IS_BARE == 0 { 10 } else { 0 }];
    let blob = [header, rest].concat();
    let Some((mut made, used)) = make(&blob, &bases, flags) else { return };
    assert!(apply(&made, &used, blob.len()).is_some_and(|again| again == blob), "a blob did not come back");
    // One changed byte of a real patch reaches further than bytes made up from nothing.
    let at = usize::from(high) * made.len() / 256;
    made[at] = low;
    apply(&made, &used, blob.len());
}

fn open(bytes: &[u8]) -> (Cursor<&[u8]>, u64) {
    (Cursor::new(bytes), bytes.len() as u64)
}

/// The patch and the bases that it uses, unless a base takes too much work to read.
fn make<'a>(blob: &[u8], bases: &[&'a [u8]], flags: u8) -> Option<(Vec<u8>, Vec<&'a [u8]>)> {
    let form = if flags & IS_PLAIN == 0 { Form::Tokens } else { Form::Plain };
    let effort = if flags & IS_BEST == 0 { Effort::Quick } else { Effort::Best };
    let mut known = Vec::new();
    for base in bases {
        known.push(Known::read(Cursor::new(*base), base.len() as u64, form).ok()?);
    }
    let mut made = Vec::new();
    let used = patch::make(open(blob), &Vec::from_iter(&known), (form, effort), 1, &mut made, &|_| {});
    assert!(used.is_ok(), "a blob got no patch");
    Some((made, used.ok()?.into_iter().map(|at| bases[at]).collect()))
}

fn apply(patch: &[u8], bases: &[&[u8]], size: usize) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    let bases = bases.iter().map(|base| open(base)).collect();
    let applied = patch::apply(patch, bases, size as u64, 1, |bytes| out.write_all(bytes));
    assert!(out.len() <= size, "a patch gave more than its size");
    applied.map(|()| out).ok()
}
