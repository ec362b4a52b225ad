//! One segment of a patch: how it is written down, and how it becomes bytes of the blob again. A segment is
//! rebuilt on its own, so it bounds the memory in use.

use std::io::Read;
use std::ops::Range;

use zstd::zstd_safe::DCtx;

use super::bits::{BitReader, BitWriter, Malformed, put_number, take, take_number};
use super::choices::{Choices, RANKED_SEARCHES, SEARCHES};
use super::coder::Coder;
use super::deflate::{Header, WINDOW};
use super::form::{Form, encode_tokens};
use super::walk::Step;
use super::{Budget, Failure, near};

/// The size limit for a segment's part of the blob, for its form, for its steps and for each of its fields.
pub const MAX_SIZE: u64 = 40 << 20;
/// How many bytes of the bases' forms one segment may refer to.
pub const MAX_PREFIX: u64 = 64 << 20;
const MAX_RANGES: u64 = 4096;

/// The versions of the format. Only the last is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    First,
    Second,
}

/// How a segment's text is coded against its prefix. Version 1 has only zstd.
#[derive(Clone, Copy, Default)]
pub enum Coding {
    #[default]
    Zstd,
    NearMatches,
}

/// One segment, as a patch file holds it.
#[derive(Default)]
pub struct Segment {
    /// How many bytes of the blob it gives.
    pub size: u64,
    /// The ranges of the bases' forms that the segment refers to, each with its base's position. Joined, they
    /// are its *prefix*.
    pub ranges: Vec<(usize, Range<u64>)>,
    /// How many bytes at the start of the form belong to the previous segment. They are there only for
    /// matches to refer to.
    pub history: usize,
    /// A position in [`SEARCHES`].
    pub search: usize,
    pub coding: Coding,
    /// A zstd frame.
    pub steps: Vec<u8>,
    pub choices: Vec<u8>,
    pub form: Vec<u8>,
}

/// Appends a step: its count of bits with `is_coded` in the lowest place, those bits, and its length in the
/// form.
pub fn put_step(out: &mut Vec<u8>, step: &Step) {
    put_number(out, (step.bit_count as u64) << 1 | u64::from(step.is_coded));
    out.extend_from_slice(&step.bits);
    put_number(out, step.length as u64);
}

/// Decompresses a zstd frame, which must state a size of at most [`MAX_SIZE`].
fn unpack(frame: &[u8], prefix: &[u8]) -> Result<Vec<u8>, Malformed> {
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten().filter(|size| *size <= MAX_SIZE);
    let mut out = Vec::with_capacity(size.ok_or(Malformed)? as usize);
    let mut context = DCtx::try_create().ok_or(Malformed)?;
    context.ref_prefix(prefix).and_then(|_| context.decompress(&mut out, frame)).map_err(|_| Malformed)?;
    Ok(out)
}

impl Segment {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let ranges =
            self.ranges.iter().flat_map(|(base, range)| [*base as u64, range.start, range.end - range.start]);
        let head = [
            self.size,
            self.history as u64,
            self.search as u64,
            self.coding as u64,
            self.ranges.len() as u64,
        ];
        for number in head.into_iter().chain(ranges) {
            put_number(&mut out, number);
        }
        for field in [&self.steps, &self.choices, &self.form] {
            put_number(&mut out, field.len() as u64);
            out.extend_from_slice(field);
        }
        out
    }

    /// Reads one segment. `left` is how many bytes the blob still lacks.
    pub fn read(input: &mut impl Read, version: Version, bases: usize, left: u64) -> Result<Self, Malformed> {
        let size = take_number(input, left.min(MAX_SIZE))?;
        let history = take_number(input, WINDOW as u64)?;
        let searches = if version == Version::First { RANKED_SEARCHES } else { SEARCHES.len() };
        let search = take_number(input, searches as u64 - 1)?;
        let is_near = version == Version::Second && take_number(input, 1)? == 1;
        let coding = if is_near { Coding::NearMatches } else { Coding::Zstd };
        let mut ranges = Vec::new();
        let mut room = MAX_PREFIX;
        for _ in 0..take_number(input, MAX_RANGES)? {
            let base = take_number(input, (bases as u64).checked_sub(1).ok_or(Malformed)?)?;
            let start = take_number(input, 1 << 60)?;
            let length = take_number(input, room)?;
            room -= length;
            ranges.push((base as usize, start..start + length));
        }
        let mut fields = <[Vec<u8>; 3]>::default();
        let mut room = 2 * MAX_SIZE;
        for field in &mut fields {
            let length = take_number(input, room)?;
            room -= length;
            input
                .take(length)
                .read_to_end(field)
                .ok()
                .filter(|read| *read as u64 == length)
                .ok_or(Malformed)?;
        }
        let [steps, choices, form] = fields;
        Ok(Self {
            size,
            ranges,
            history: history as usize,
            search: search as usize,
            coding,
            steps,
            choices,
            form,
        })
    }

    /// Returns this segment's bytes of the blob. `prefix` is its `ranges` of the bases, joined.
    pub fn rebuild(&self, form: Form, prefix: Vec<u8>, budget: &Budget) -> Result<Vec<u8>, Failure> {
        let steps = unpack(&self.steps, &[])?;
        let text = match self.coding {
            Coding::Zstd => unpack(&self.form, &prefix)?,
            Coding::NearMatches => near::unpack(&self.form, prefix, &self.ranges, MAX_SIZE, budget)?,
        };
        budget.spend(text.len() + steps.len())?;
        let mut choices = (form == Form::Plain)
            .then(|| Choices::new(Coder::reading(&self.choices), &text, SEARCHES[self.search]));
        let mut steps = &steps[..];
        let mut at = self.history;
        let mut out = BitWriter::with_capacity(self.size as usize + 8);
        while !steps.is_empty() {
            let first = take_number(&mut steps, 8 * MAX_SIZE)? as usize;
            let count = first >> 1;
            let is_coded = first & 1 == 1;
            let bits = take(&mut steps, count.div_ceil(8))?;
            let end = at + take_number(&mut steps, MAX_SIZE)? as usize;
            let own = text.get(at..end).ok_or(Malformed)?;
            BitReader { bytes: bits, at: 0 }.pass(count, &mut out);
            budget.spend_step(0)?;
            // The step's bits were a deflate block's header, whose Huffman codes now write the block. A token
            // form has the tokens itself. A plain form has only the bytes, and `choices` says which tokens
            // they were. Without bits, the header is the one that Go's compressor gives those tokens.
            if is_coded && count == 0 {
                choices.as_mut().ok_or(Malformed)?.rebuild_go_block(&text, at..end, &mut out)?;
            } else if is_coded {
                let (Header::Coded(lengths), _) = Header::read(&mut BitReader { bytes: bits, at: 0 })? else {
                    return Err(Failure::Malformed);
                };
                let mut encoder = lengths.encoder()?;
                match &mut choices {
                    None => encode_tokens(own, &mut encoder, &mut out)?,
                    Some(choices) => choices.block(at..end, &mut &[][..], |at, chosen| match chosen {
                        Some((length, distance)) => encoder.repeat(&mut out, length, distance),
                        None => encoder.literals(&mut out, &text[at..=at]),
                    })?,
                }
                encoder.finish(&mut out)?;
            } else {
                out.put_bytes(own)?;
            }
            if out.length() as u64 > self.size {
                return Err(Failure::Malformed);
            }
            at = end;
        }
        // A partly written last byte belongs to the next segment.
        let mut bytes = out.finish();
        bytes.truncate(self.size as usize);
        if bytes.len() as u64 == self.size { Ok(bytes) } else { Err(Failure::Malformed) }
    }
}
