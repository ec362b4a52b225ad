//! Turns a blob into its form, one step at a time. The form is the blob with its gzip coding undone; see
//! `form`. From the first byte that is not valid gzip, the rest of the blob is its own form.

use std::io::{self, Read, Seek, SeekFrom};

use super::bits::{BitReader, BitWriter, Malformed, take};
use super::deflate::Header;
use super::form::{Form, MAX_BLOCK, Match, PlainSink, TokenSink};

const CHUNK: usize = 1 << 20;

/// The position of a walk. A walk can resume from this and, for a plain form, the previous 32 KiB of the
/// form.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub bit: u64,
    next: NextPart,
}

/// The part of a gzip stream that comes next.
#[derive(Clone, Copy, Default, PartialEq)]
enum NextPart {
    #[default]
    Member,
    Block,
    Trailer,
    Rest,
}

/// One step of a walk: some bits of the blob that the form leaves out, such as a header, followed by some
/// bytes of the form.
pub struct Step {
    pub bits: Vec<u8>,
    pub bit_count: usize,
    /// Set if the bits are a block's header, with the codes for the step's bytes. Otherwise the bytes are
    /// copied from the blob.
    pub is_coded: bool,
    pub length: usize,
}

impl Step {
    fn new(bytes: &[u8], bits: std::ops::Range<usize>, is_coded: bool, length: usize) -> Self {
        let mut copy = BitWriter::default();
        BitReader { bytes, at: bits.start }.pass(bits.len(), &mut copy);
        Self { bits: copy.finish(), bit_count: bits.len(), is_coded, length }
    }
}

/// Reads a blob from start to end and yields its form.
pub struct Walk<R> {
    blob: R,
    size: u64,
    form: Form,
    pub place: Place,
    buffer: Vec<u8>,
    /// The place of `buffer` in the blob.
    buffered: u64,
}

/// Why the buffered bytes did not give a step.
enum Stop {
    NeedsMore,
    NotGzip,
}

impl<R: Read + Seek> Walk<R> {
    pub fn new(blob: R, size: u64, form: Form) -> Self {
        Self { blob, size, form, place: Place::default(), buffer: Vec::new(), buffered: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.place.bit >= self.size * 8
    }

    /// The bits of the current byte that lie before the walk's place.
    pub fn started_byte(&mut self) -> io::Result<Step> {
        self.fill(1)?;
        let at = self.bit_in_buffer();
        Ok(Step::new(&self.buffer, at - at % 8..at, false, 0))
    }

    fn bit_in_buffer(&self) -> usize {
        (self.place.bit - self.buffered * 8) as usize
    }

    /// Buffers at least `wanted` bytes from the walk's place on, if the blob has them.
    fn fill(&mut self, wanted: usize) -> io::Result<()> {
        let start = self.place.bit / 8;
        let end = self.buffered + self.buffer.len() as u64;
        if start < self.buffered || end < self.size.min(start + wanted as u64) || end < start {
            self.buffer.resize((self.size - start).min(wanted.max(CHUNK) as u64) as usize, 0);
            self.buffered = start;
            self.blob.seek(SeekFrom::Start(start))?;
            self.blob.read_exact(&mut self.buffer)?;
        }
        Ok(())
    }

    /// Appends the next bytes of the form to `out`. For a plain form, `out` must end with the preceding
    /// bytes, since matches refer to them.
    pub fn step(&mut self, out: &mut Vec<u8>, mut matches: Option<&mut Vec<Match>>) -> io::Result<Step> {
        let before = (out.len(), matches.as_ref().map_or(0, |all| all.len()));
        let mut wanted = CHUNK / 8;
        loop {
            self.fill(wanted)?;
            let stop = match self.try_step(out, matches.as_deref_mut()) {
                Ok(step) => return Ok(step),
                Err(stop) => stop,
            };
            // Undo the attempt. Then try again with more bytes buffered, or else copy the rest of the blob as
            // it is.
            out.truncate(before.0);
            if let Some(all) = &mut matches {
                all.truncate(before.1);
            }
            let had = self.buffer.len() - self.bit_in_buffer() / 8;
            match stop {
                Stop::NeedsMore if had < MAX_BLOCK && self.place.bit / 8 + (had as u64) < self.size => {
                    wanted = (had * 2).min(MAX_BLOCK)
                }
                _ => self.place.next = NextPart::Rest,
            }
        }
    }

    fn try_step(&mut self, out: &mut Vec<u8>, matches: Option<&mut Vec<Match>>) -> Result<Step, Stop> {
        let bytes = &self.buffer[..];
        let start = self.bit_in_buffer();
        let before = out.len();
        let mut bits = BitReader { bytes, at: start };
        // An error in the last few bytes may only mean that more must be buffered.
        let stop = |bits: &BitReader<'_>| {
            if bits.at + 64 > bytes.len() * 8 { Stop::NeedsMore } else { Stop::NotGzip }
        };
        // `own` is how many bytes go into the form unchanged. A compressed block is decoded instead, and
        // returns early.
        let (own, next) = match self.place.next {
            NextPart::Member => (gzip_header(&bytes[start / 8..])?, NextPart::Block),
            NextPart::Trailer => (8, NextPart::Member),
            NextPart::Rest => (bytes.len() - start.div_ceil(8), NextPart::Rest),
            NextPart::Block => {
                let (header, is_last) = Header::read(&mut bits).map_err(|Malformed| stop(&bits))?;
                let next = if is_last { NextPart::Trailer } else { NextPart::Block };
                match header {
                    Header::Stored(length) => (length, next),
                    Header::Coded(lengths) => {
                        let header = start..bits.at;
                        let decoded = match self.form {
                            Form::Plain => {
                                lengths.decode(&mut bits, &mut PlainSink { out, matches, start: before })
                            }
                            Form::Tokens => {
                                let mut sink = TokenSink::new(out);
                                lengths.decode(&mut bits, &mut sink).map(|()| sink.finish())
                            }
                        };
                        decoded.map_err(|Malformed| stop(&bits))?;
                        if (out.len() - before).max((bits.at - start / 8 * 8).div_ceil(8)) > MAX_BLOCK {
                            return Err(Stop::NotGzip);
                        }
                        self.place = Place { bit: self.buffered * 8 + bits.at as u64, next };
                        return Ok(Step::new(bytes, header, true, out.len() - before));
                    }
                }
            }
        };
        let from = bits.at.div_ceil(8);
        let own = if next == NextPart::Rest { own.min(CHUNK) } else { own };
        out.extend_from_slice(bytes.get(from..from + own).ok_or(Stop::NeedsMore)?);
        self.place = Place { bit: (self.buffered + (from + own) as u64) * 8, next };
        Ok(Step::new(bytes, start..from * 8, false, own))
    }
}

/// The length of a gzip member's header (RFC 1952).
fn gzip_header(bytes: &[u8]) -> Result<usize, Stop> {
    let [0x1f, 0x8b, 8, flags @ ..0x20, ..] = *bytes else { return Err(Stop::NotGzip) };
    let mut rest = bytes;
    // After 10 fixed bytes come optional fields, each with a flag: extra data (4), a name (8) and a comment
    // (16) that end in a zero byte, and a checksum (2), which is two bytes long.
    let mut skip = || {
        take(&mut rest, 10)?;
        if flags & 4 != 0 {
            let length = take(&mut rest, 2)?;
            take(&mut rest, usize::from(u16::from_le_bytes([length[0], length[1]])))?;
        }
        for _ in [8, 16].into_iter().filter(|text| flags & text != 0) {
            rest = &rest[rest.iter().position(|byte| *byte == 0).ok_or(Malformed)? + 1..];
        }
        take(&mut rest, usize::from(flags & 2)).map(drop)
    };
    skip().map_err(|Malformed| Stop::NeedsMore)?;
    Ok(bytes.len() - rest.len())
}

pub fn is_gzip(mut blob: impl Read) -> bool {
    let mut start = [0; 3];
    blob.read_exact(&mut start).is_ok() && start == [0x1f, 0x8b, 8]
}
