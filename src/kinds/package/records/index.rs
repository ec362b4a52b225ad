//! The text of a package index, which its records share.

use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::sync::Arc;

use crate::util::compress;
use crate::util::error::{Error, Result};

/// The most that a package index may unpack to.
pub const MAX_INDEX: u64 = 2 << 30;
/// An index that is larger than this is measured before it is held in memory.
const HOLD_UNMEASURED: u64 = 128 << 20;

/// A part of an index, which it shares with the other records.
#[derive(Clone, Debug, Default)]
pub struct Span(Arc<String>, Range<usize>);

impl Span {
    pub fn part(&self, range: Range<usize>) -> Self {
        Self(self.0.clone(), self.1.start + range.start..self.1.start + range.end)
    }
}

impl From<String> for Span {
    fn from(text: String) -> Self {
        let length = text.len();
        Self(Arc::new(text), 0..length)
    }
}

impl Deref for Span {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.get(self.1.clone()).unwrap_or_default()
    }
}

/// Unpacks an index. One that has no end is refused without being held.
pub fn unpack(packed: &[u8]) -> Result<Span> {
    let read = || -> io::Result<Vec<u8>> {
        let mut reader = compress::limited_reader(packed, MAX_INDEX)?;
        let mut bytes = Vec::new();
        if reader.by_ref().take(HOLD_UNMEASURED).read_to_end(&mut bytes)? as u64 == HOLD_UNMEASURED {
            drop(bytes);
            let rest = io::copy(&mut io::BufReader::with_capacity(1 << 20, reader), &mut io::sink())?;
            bytes = Vec::with_capacity((HOLD_UNMEASURED + rest) as usize);
            compress::reader(packed)?.read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    };
    Ok(lossy(read().map_err(|cause| Error::failed(format!("cannot unpack it: {cause}")))?).into())
}

/// Old packages have Latin-1 in their maintainers' names.
pub fn lossy(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
