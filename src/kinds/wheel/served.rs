//! Reads the metadata of a file on a server, and fetches only the ranges that this takes. For a wheel, those are
//! the zip's directory and one member.

use std::io::{self, Read, Seek, SeekFrom};

use bytes::Bytes;
use http::header::RANGE;

use super::entry::File;
use super::metadata::Metadata;
use crate::check::finding::{Problem, Reason};
use crate::check::remote::problem;
use crate::net::http::{Client, Request};
use crate::util::error::Result;

const BLOCK: u64 = 256 << 10;
const MAX_FETCHED: u64 = 256 << 20;

/// A file of which only some ranges are at hand. Reading anywhere else fails, and notes the place.
struct PartialFile {
    size: u64,
    /// Each range's start and bytes.
    ranges: Vec<(u64, Bytes)>,
    position: u64,
    /// Where the first read failed.
    missed: Option<u64>,
}

/// Fails if the server does not give the file, which has `size` bytes. The inner result is [`Metadata::read`]'s.
pub async fn metadata(
    client: &Client,
    request: &Request,
    file: &File,
    size: u64,
) -> Result<Result<Metadata>, Problem> {
    let mut partial = PartialFile { size, ranges: Vec::new(), position: 0, missed: None };
    let mut fetched = 0;
    loop {
        partial.position = 0;
        let read = Metadata::read(file, &mut partial);
        let Some(missed) = partial.missed.take() else { return Ok(read) };
        // Reading starts over after each range. Each is as long as all before it, so there are few.
        let start = missed - missed % BLOCK;
        let length = fetched.max(BLOCK).min(size - start);
        fetched += length;
        if fetched > MAX_FETCHED {
            let why =
                "what it needs is not known, since that is past the limit of 256 MiB to read from a server";
            return Err(Reason::Unresolved.because(why).hint("check it with --store"));
        }
        let ranged = request.clone().header(RANGE, &format!("bytes={start}-{}", start + length - 1));
        let (_, bytes) = client.read(&ranged, length).await.map_err(problem)?;
        if bytes.len() as u64 != length {
            return Err(Reason::NotServed.because("the server sent only a part of it"));
        }
        partial.ranges.push((start, bytes));
    }
}

impl Read for PartialFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.size {
            return Ok(0);
        }
        for (start, bytes) in &self.ranges {
            if (*start..*start + bytes.len() as u64).contains(&self.position) {
                let mut rest = &bytes[(self.position - start) as usize..];
                let count = rest.read(buffer)?;
                self.position += count as u64;
                return Ok(count);
            }
        }
        self.missed.get_or_insert(self.position);
        Err(io::Error::other("this range was not fetched"))
    }
}

impl Seek for PartialFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
