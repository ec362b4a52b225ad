//! The plan of the tar that `export` writes: its entries, and the offset of each.
//!
//! Any range of the bundle can be read before it is written, which `parts` needs for its fingerprints.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use super::archive::{BLOCK, padding};
use crate::model::digest::Digest;
use crate::store::{Store, hashing};
use crate::util::error::{Error, Result};

/// Two empty blocks end a tar.
const END: u64 = 2 * BLOCK;

/// Fills a buffer with an entry's content from an offset on.
type ReadAt<'a> = Box<dyn FnMut(u64, &mut [u8]) -> Result<()> + 'a>;

/// One file in a bundle's tar, and where its content comes from.
pub enum LayoutEntry {
    /// A header file, with its name and content.
    File(&'static str, Vec<u8>),
    /// A blob of the store, with its size.
    Blob(Digest, u64),
    /// A patch: its digest, its size, the temporary file that holds it, and its offset in that file.
    Patch(Digest, u64, Rc<File>, u64),
}

impl LayoutEntry {
    fn size(&self) -> u64 {
        match self {
            Self::File(_, bytes) => bytes.len() as u64,
            Self::Blob(_, size) | Self::Patch(_, size, ..) => *size,
        }
    }

    /// The bytes that the entry takes in the tar, with its header and padding.
    pub fn span(&self) -> u64 {
        BLOCK + self.size() + padding(self.size())
    }

    fn header(&self) -> Result<tar::Header> {
        let name = match self {
            Self::File(name, _) => (*name).to_owned(),
            Self::Blob(digest, _) | Self::Patch(digest, ..) => format!("blobs/sha256/{}", digest.hex()),
        };
        tar_header(&name, self.size())
    }
}

/// A file's header in a bundle. It has no time and no owner, so that equal content gives equal bundles.
pub fn tar_header(name: &str, size: u64) -> Result<tar::Header> {
    let mut header = tar::Header::new_gnu();
    header.set_path(name).map_err(|cause| Error::failed(format!("cannot name {name}: {cause}")))?;
    header.set_entry_type(tar::EntryType::Regular);
    header.set_size(size);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_cksum();
    Ok(header)
}

/// A bundle that is laid out but not yet written.
pub struct Layout<'a> {
    store: &'a Store,
    entries: Vec<LayoutEntry>,
    /// Where each entry starts, and then where the last one ends.
    offsets: Vec<u64>,
}

/// Why a bundle could not be written.
pub enum WriteError {
    Corrupt(Digest),
    Other(Error),
}

impl From<Error> for WriteError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl<'a> Layout<'a> {
    pub fn new(store: &'a Store, entries: Vec<LayoutEntry>) -> Self {
        let mut layout = Self { store, entries, offsets: Vec::new() };
        layout.place();
        layout
    }

    /// Recomputes `offsets` from the entries.
    fn place(&mut self) {
        let mut offset = 0;
        self.offsets = vec![0];
        for entry in &self.entries {
            offset += entry.span();
            self.offsets.push(offset);
        }
    }

    /// Inserts a header file as the second entry, replacing any of that name. Returns the offset of its end.
    pub fn set_second(&mut self, name: &'static str, bytes: Vec<u8>) -> u64 {
        self.entries.retain(|entry| !matches!(entry, LayoutEntry::File(other, _) if *other == name));
        self.entries.insert(1, LayoutEntry::File(name, bytes));
        self.place();
        self.offsets[2]
    }

    pub fn size(&self) -> u64 {
        self.offsets[self.entries.len()] + END
    }

    /// Fills `buffer` with the bytes that the bundle will have at `offset`.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.fill(0);
        let end = offset + buffer.len() as u64;
        let first = self.offsets.partition_point(|start| *start <= offset) - 1;
        for (entry, &start) in self.entries[first..].iter().zip(&self.offsets[first..]) {
            if start >= end {
                break;
            }
            // For `length` bytes at `start`: the range of the buffer that they cover, and how many of them to
            // skip.
            let overlap = |start: u64, length: u64| {
                let from = start.max(offset);
                let to = (start + length).min(end);
                (from < to).then(|| ((from - offset) as usize..(to - offset) as usize, from - start))
            };
            if let Some((range, skip)) = overlap(start, BLOCK) {
                buffer[range.clone()]
                    .copy_from_slice(&entry.header()?.as_bytes()[skip as usize..][..range.len()]);
            }
            if let Some((range, skip)) = overlap(start + BLOCK, entry.size()) {
                self.open(entry)?(skip, &mut buffer[range])?;
            }
        }
        Ok(())
    }

    fn open<'e>(&'e self, entry: &'e LayoutEntry) -> Result<ReadAt<'e>> {
        Ok(match entry {
            LayoutEntry::File(_, bytes) => Box::new(|skip, buffer| {
                buffer.copy_from_slice(&bytes[skip as usize..][..buffer.len()]);
                Ok(())
            }),
            LayoutEntry::Patch(digest, _, file, start) => Box::new(move |skip, buffer| {
                file.read_exact_at(buffer, start + skip)
                    .map_err(|cause| Error::failed(format!("cannot read the patch {digest} back: {cause}")))
            }),
            LayoutEntry::Blob(digest, _) => {
                let mut blob = self.store.open_blob(digest)?;
                Box::new(move |skip, buffer| {
                    let read =
                        blob.seek(std::io::SeekFrom::Start(skip)).and_then(|_| blob.read_exact(buffer));
                    read.map_err(|cause| self.store.unreadable(digest, cause))
                })
            }
        })
    }

    /// Hands all the bytes to `write` in order, checking each blob on the way.
    pub fn write(&self, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<(), WriteError> {
        let zeros = [0; END as usize];
        for entry in &self.entries {
            write(entry.header()?.as_bytes())?;
            match entry {
                LayoutEntry::File(_, bytes) => write(bytes)?,
                LayoutEntry::Blob(digest, size) | LayoutEntry::Patch(digest, size, ..) => {
                    let mut read = self.open(entry)?;
                    let mut done = 0;
                    let found = hashing(*size, |buffer| {
                        read(done, buffer)?;
                        done += buffer.len() as u64;
                        write(buffer)
                    })?;
                    if found != *digest {
                        return Err(WriteError::Corrupt(*digest));
                    }
                }
            }
            write(&zeros[..padding(entry.size()) as usize])?;
        }
        Ok(write(&zeros)?)
    }
}
