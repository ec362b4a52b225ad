//! Presents an archive to the tar reader as one stream of bytes, whether it is a file, several parts or a
//! pipe.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::store::dry_run::{BlobOrigin, FileRange};
use crate::util::wording::some_of;

/// A regular file: a whole archive, or a part of one.
#[derive(Clone, Debug)]
pub struct Piece {
    pub path: PathBuf,
    pub length: u64,
    /// Only half of this part's fingerprint matched, so it is the likely place of any damage.
    pub doubted: bool,
}

/// A reader over an archive's bytes, which knows its position and which part each byte came from.
pub struct Input {
    bytes: Bytes,
    pub position: u64,
    /// Set for a block device, where the bytes after the archive's end are ignored.
    pub endless: bool,
}

impl Input {
    pub fn of_stream(stream: Box<dyn Read>, endless: bool) -> Self {
        Self { bytes: Bytes::Stream(stream), position: 0, endless }
    }

    pub fn of_pieces(pieces: Vec<Piece>) -> Self {
        let mut end = 0;
        let ends = pieces.iter().map(|piece| {
            end += piece.length;
            end
        });
        let ends = ends.collect();
        Self { bytes: Bytes::Pieces(pieces, ends, None), position: 0, endless: false }
    }

    /// Its length, if that is known.
    pub fn size(&self) -> Option<u64> {
        match &self.bytes {
            Bytes::Pieces(_, ends, _) => ends.last().copied(),
            Bytes::Stream(_) => None,
        }
    }

    /// Where the next `length` bytes can be read again.
    pub fn origin(&self, length: u64) -> BlobOrigin<'static> {
        let Bytes::Pieces(pieces, ends, _) = &self.bytes else { return BlobOrigin::Stream };
        let last = self.position.saturating_add(length);
        let first = ends.partition_point(|end| *end <= self.position);
        let mut ranges = Vec::new();
        for (piece, end) in pieces[first..].iter().zip(&ends[first..]) {
            let start = end - piece.length;
            if start >= last {
                break;
            }
            let range = self.position.saturating_sub(start)..last.min(*end) - start;
            ranges.push(FileRange { path: piece.path.clone(), range });
        }
        BlobOrigin::Files(ranges)
    }

    /// Passes over bytes, without reading them if it can.
    pub fn skip(&mut self, length: u64) -> io::Result<()> {
        match self.size() {
            Some(size) if length <= size - self.position => self.position += length,
            None if io::copy(&mut self.take(length), &mut io::sink())? == length => {}
            _ => return Err(io::ErrorKind::UnexpectedEof.into()),
        }
        Ok(())
    }

    /// Names the parts that the last `length` bytes came from, as in ` in FILE.003`, for a message. Empty
    /// unless the archive is split.
    pub fn whence(&self, length: u64) -> String {
        let Bytes::Pieces(pieces, ends, _) = &self.bytes else { return String::new() };
        let start = self.position.saturating_sub(length);
        let touched = pieces
            .iter()
            .zip(ends)
            .filter(|(piece, end)| **end > start && **end - piece.length < self.position);
        let mut touched: Vec<&Piece> = touched.map(|(piece, _)| piece).collect();
        if touched.iter().any(|piece| piece.doubted) {
            touched.retain(|piece| piece.doubted);
        }
        let names: Vec<_> = touched.iter().map(|piece| piece.path.display()).collect();
        if pieces.len() < 2 || names.is_empty() {
            String::new()
        } else {
            format!(" in {}", some_of(&names, 10))
        }
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = match &mut self.bytes {
            Bytes::Stream(stream) => stream.read(buffer)?,
            Bytes::Pieces(pieces, ends, open) => {
                let at = ends.partition_point(|end| *end <= self.position);
                let Some(piece) = pieces.get(at) else { return Ok(0) };
                let named = |cause: io::Error| io::Error::other(format!("{}: {cause}", piece.path.display()));
                let (_, file) = match open.take().filter(|(was, _)| *was == at) {
                    Some(same) => open.insert(same),
                    None => open.insert((at, File::open(&piece.path).map_err(named)?)),
                };
                let left = ends[at] - self.position;
                let most = left.min(buffer.len() as u64) as usize;
                file.read_at(&mut buffer[..most], piece.length - left).map_err(named)?
            }
        };
        self.position += length as u64;
        Ok(length)
    }
}

enum Bytes {
    /// The pieces, the offset at which each ends, and the open file with its piece's position.
    Pieces(Vec<Piece>, Vec<u64>, Option<(usize, File)>),
    Stream(Box<dyn Read>),
}
