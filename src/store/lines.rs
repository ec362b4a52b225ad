//! Files that only grow, a line at a time. A line with no end was being written, and does not count.

use std::io::{self, BufRead, Read, Seek, SeekFrom};

use super::{BlobReader, Store};
use crate::model::digest::Digest;
use crate::util::error::Result;

impl Store {
    pub(super) fn each_line(&self, name: &str, mut take: impl FnMut(&[u8])) -> Result<()> {
        let Some(file) = self.backend.open(name)? else { return Ok(()) };
        let (mut lines, mut line) = (io::BufReader::new(file), Vec::new());
        loop {
            line.clear();
            lines.read_until(b'\n', &mut line).map_err(|cause| self.unreadable_file(name, cause))?;
            let Some(line) = line.strip_suffix(b"\n") else { return Ok(()) };
            take(line);
        }
    }

    /// `line` gets the digest of the line before. The caller holds the index's lock.
    pub(super) fn add_line(
        &self,
        name: &str,
        line: impl FnOnce(Option<Digest>) -> Result<Vec<u8>>,
    ) -> Result<()> {
        let last = self.backend.open(name)?.map(last_line).transpose();
        let (end, previous) = last.map_err(|cause| self.unreadable_file(name, cause))?.unwrap_or_default();
        let mut line = line(previous)?;
        line.push(b'\n');
        self.backend.append(name, end, &line)
    }
}

/// Where the last whole line ends, and its digest.
fn last_line(mut file: BlobReader) -> io::Result<(u64, Option<Digest>)> {
    let (size, mut length) = (file.size(), 4096);
    loop {
        let (start, mut tail) = (size.saturating_sub(length), vec![0; length.min(size) as usize]);
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut tail)?;
        let mut parts = tail.rsplitn(3, |byte| *byte == b'\n');
        let (torn, line) = (parts.next().unwrap_or_default(), parts.next());
        if start == 0 || parts.next().is_some() {
            return Ok((size - torn.len() as u64, line.map(Digest::of)));
        }
        length *= 4;
    }
}
