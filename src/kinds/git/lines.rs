//! Reads and writes pkt-lines, the framing of Git's protocol: four hex digits of length, and then the data.

use std::borrow::Cow;

use gix_packetline::blocking_io::encode;
use gix_packetline::decode::{Stream, streaming};
use gix_packetline::{Channel, PacketLineRef};

use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// The most that fits in one line of a side band.
const BAND_SIZE: usize = 65515;

/// The line that ends a section.
pub const FLUSH: &[u8] = b"0000";

/// One pkt-line that was read.
pub enum Line<'a> {
    Data(&'a [u8]),
    /// `0000`, which ends a section. The other lines without data are read as this too.
    Flush,
    /// All that is left, which is a pack that came with no side band.
    Pack(&'a [u8]),
}

impl Line<'_> {
    /// The data as text, without its final newline. Empty for the other variants.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Data(bytes) => String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(bytes)),
            _ => "".into(),
        }
    }
}

/// Splits a message into lines. A malformed line, or one in which the other side reports an error, becomes
/// an `Err` and ends the iteration.
pub fn read(mut rest: &[u8]) -> impl Iterator<Item = Result<Line<'_>>> {
    std::iter::from_fn(move || {
        let all = Some(std::mem::take(&mut rest)).filter(|all| !all.is_empty())?;
        if all.starts_with(b"PACK") {
            return Some(Ok(Line::Pack(all)));
        }
        let Ok(Stream::Complete { line, bytes_consumed }) = streaming(all) else {
            return Some(Err(Error::failed("it is cut short, or not in Git's protocol")));
        };
        let line = match line {
            PacketLineRef::Data([3, said @ ..] | [b'E', b'R', b'R', b' ', said @ ..]) => {
                let said = excerpt(String::from_utf8_lossy(said).trim(), 300);
                return Some(Err(Error::failed(format!("it says: {said}"))));
            }
            PacketLineRef::Data(bytes) => Line::Data(bytes),
            _ => Line::Flush,
        };
        rest = &all[bytes_consumed..];
        Some(Ok(line))
    })
}

/// How many bytes at the start of `bytes` [`read`] can judge. The rest is a line that has not fully arrived.
pub fn complete_length(bytes: &[u8]) -> usize {
    let mut length = 0;
    while !bytes[length..].starts_with(b"PACK") {
        match streaming(&bytes[length..]) {
            Ok(Stream::Complete { bytes_consumed, .. }) => length += bytes_consumed,
            Ok(Stream::Incomplete { .. }) => return length,
            Err(_) => break,
        }
    }
    bytes.len()
}

/// Builds a message in memory.
///
/// Write errors are ignored: only a line of more than 64 KiB causes one, and no ref that was read from a
/// pkt-line is that long.
#[derive(Default)]
pub struct Writer(pub Vec<u8>);

impl Writer {
    pub fn text(&mut self, text: &str) {
        let _ = encode::text_to_write(text.as_bytes(), &mut self.0);
    }

    pub fn flush(&mut self) {
        let _ = encode::flush_to_write(&mut self.0);
    }

    /// Writes a message on the side band's channel for errors, which the client shows before it gives up.
    pub fn band_error(&mut self, message: &str) {
        let _ = encode::band_to_write(Channel::Error, excerpt(message, 1000).as_bytes(), &mut self.0);
    }

    /// Writes pack data on the side band's data channel, in as many lines as it takes.
    pub fn band(&mut self, bytes: &[u8]) {
        self.0.reserve(bytes.len() + 5 * bytes.len().div_ceil(BAND_SIZE));
        for chunk in bytes.chunks(BAND_SIZE) {
            let _ = encode::band_to_write(Channel::Data, chunk, &mut self.0);
        }
    }
}
