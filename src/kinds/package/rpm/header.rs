//! Reads the two headers at the start of an `.rpm`.
//!
//! An rpm is a lead of 96 bytes, a signature header, the main header, and the payload. A header is a table
//! of numbered tags, each of which points at a list of values in the data after the table.

use std::collections::HashMap;
use std::io::{self, Read};

use crate::util::error::{Error, Result};

const LEAD: usize = 96;
/// rpm's own limits on a header's entries and data, and on the values of one entry.
const MAX_ENTRIES: u64 = 0xffff;
const MAX_DATA: u64 = 256 << 20;
const MAX_VALUES: usize = 0xf_ffff;
/// The type of an entry whose count is of bytes.
const BINARY: u32 = 7;

pub const NAME: u32 = 1000;
const VERSION: u32 = 1001;
const RELEASE: u32 = 1002;
const EPOCH: u32 = 1003;
pub const ARCH: u32 = 1022;
pub const SOURCE_RPM: u32 = 1044;
const FILE_MODES: u32 = 1030;
const FILE_FLAGS: u32 = 1037;
const SOURCE_PACKAGE: u32 = 1106;
const DIR_INDEXES: u32 = 1116;
const BASE_NAMES: u32 = 1117;
const DIR_NAMES: u32 = 1118;

/// One header, whose values are read by their tags.
pub struct Header {
    /// The header as it is in the file, which is what a signature covers.
    pub raw: Vec<u8>,
    /// Each tag's type, place in `raw` and count.
    entries: HashMap<u32, (u32, usize, usize)>,
}

/// Both headers of a package.
pub struct Headers {
    pub signature: Header,
    pub main: Header,
    /// Where the main header starts in the file.
    pub start: u64,
}

/// One file that a package installs.
pub struct FileEntry {
    pub path: String,
    /// `dir` or `ghost`, for what is not a plain file.
    pub kind: Option<&'static str>,
}

impl Headers {
    /// Reads the lead and both headers, and stops before the payload.
    pub fn read(mut rpm: impl Read) -> Result<Self> {
        let mut read = || {
            let mut lead = [0; LEAD];
            rpm.read_exact(&mut lead)?;
            if !lead.starts_with(&[0xed, 0xab, 0xee, 0xdb]) {
                return Err(io::Error::other("it does not start as one"));
            }
            let signature = Header::read(&mut rpm)?;
            // The signature header is padded to a multiple of 8 bytes.
            let padded = signature.raw.len().next_multiple_of(8);
            rpm.read_exact(&mut lead[..padded - signature.raw.len()])?;
            Ok(Self { signature, main: Header::read(&mut rpm)?, start: (LEAD + padded) as u64 })
        };
        read().map_err(|cause| Error::failed(format!("it is not an rpm package: {cause}")))
    }
}

/// Reads a big-endian number.
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

impl Header {
    fn read(rpm: &mut impl Read) -> io::Result<Self> {
        // A header starts with 8 bytes of magic, the number of its entries and the length of its data. Each
        // entry then takes 16 bytes: a tag, a type, an offset into the data and a count.
        let mut raw = vec![0; 16];
        rpm.read_exact(&mut raw)?;
        let count = number(&raw[8..12]);
        let data = number(&raw[12..]);
        let size = count * 16 + data;
        let sane = raw.starts_with(&[0x8e, 0xad, 0xe8, 1]) && count <= MAX_ENTRIES && data <= MAX_DATA;
        if !sane || rpm.take(size).read_to_end(&mut raw)? as u64 != size {
            return Err(io::Error::other("a header is damaged"));
        }
        let base = 16 + count as usize * 16;
        let entries = raw[16..base].as_chunks::<16>().0.iter().map(|entry| {
            let [tag, kind, offset, count] =
                [0, 4, 8, 12].map(|position| number(&entry[position..position + 4]));
            (tag as u32, (kind as u32, base.saturating_add(offset as usize), count as usize))
        });
        let header = Self { entries: entries.collect(), raw };
        if header.entries.values().any(|(kind, _, count)| *kind != BINARY && *count > MAX_VALUES) {
            return Err(io::Error::other(format!(
                "a list in its header is longer than the limit of {MAX_VALUES}"
            )));
        }
        // A folder's name is stored once and stands in each of its paths, so a small header can spell out a huge list.
        let folders = header.texts(DIR_NAMES);
        let used =
            header.numbers(DIR_INDEXES).into_iter().filter_map(|position| folders.get(position as usize));
        if used.map(|folder| folder.len() as u64).sum::<u64>() > MAX_DATA {
            let limit = crate::util::wording::size(MAX_DATA);
            return Err(io::Error::other(format!("its list of files is larger than the limit of {limit}")));
        }
        Ok(header)
    }

    /// A tag's type, the data from its start on, and its count.
    fn entry(&self, tag: u32) -> Option<(u32, &[u8], usize)> {
        let (kind, start, count) = *self.entries.get(&tag)?;
        Some((kind, self.raw.get(start..)?, count))
    }

    /// A binary tag's bytes.
    pub fn bytes(&self, tag: u32) -> Option<&[u8]> {
        self.entry(tag).and_then(|(_, data, count)| data.get(..count))
    }

    /// A tag's strings. Empty unless its type is a string (6), a list of strings (8) or a translated string
    /// (9).
    pub fn texts(&self, tag: u32) -> Vec<String> {
        let Some((6 | 8 | 9, data, count)) = self.entry(tag) else { return Vec::new() };
        data.split(|byte| *byte == 0).take(count).map(|text| String::from_utf8_lossy(text).into()).collect()
    }

    /// A tag's first text; empty if it has none.
    pub fn text(&self, tag: u32) -> String {
        self.texts(tag).into_iter().next().unwrap_or_default()
    }

    /// A tag's numbers. Empty unless its type is an integer of 1, 2, 4 or 8 bytes (2 to 5).
    pub fn numbers(&self, tag: u32) -> Vec<u64> {
        let Some((kind @ 2..=5, data, count)) = self.entry(tag) else { return Vec::new() };
        data.chunks_exact(1 << (kind - 2)).take(count).map(number).collect()
    }

    /// `[epoch:]version-release`
    pub fn version(&self) -> String {
        let epoch = self.numbers(EPOCH).first().map(u64::to_string).unwrap_or_default();
        super::version::join(&epoch, &self.text(VERSION), &self.text(RELEASE))
    }

    /// Whether it is a source package, by rpm's own rule. A missing `SOURCERPM` is not enough, since some
    /// tools leave that out of binary packages too.
    pub fn is_source(&self) -> bool {
        let has = |tag| self.entries.contains_key(&tag);
        !has(SOURCE_RPM) && (has(SOURCE_PACKAGE) || self.texts(DIR_NAMES) == [""])
    }

    /// The files that the package installs.
    pub fn files(&self) -> Vec<FileEntry> {
        let folders = self.texts(DIR_NAMES);
        let modes = self.numbers(FILE_MODES);
        let flags = self.numbers(FILE_FLAGS);
        let names = self.texts(BASE_NAMES).into_iter().zip(self.numbers(DIR_INDEXES)).enumerate();
        let files = names.filter_map(|(position, (name, folder))| {
            // The mode's type bits mark a folder. The flag 0x40 marks a ghost: a file that the package owns
            // but does not contain, such as a log.
            let kind = match (modes.get(position), flags.get(position)) {
                (Some(mode), _) if mode & 0o170_000 == 0o040_000 => Some("dir"),
                (_, Some(flags)) if flags & 0x40 != 0 => Some("ghost"),
                _ => None,
            };
            let folder = folders.get(folder as usize)?;
            Some(FileEntry { path: format!("{folder}{name}"), kind })
        });
        files.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads a header of these tags, each with its type, count and data.
    fn read(tags: &[(u32, u32, usize, &[u8])]) -> io::Result<Header> {
        let mut index = Vec::new();
        let mut data = Vec::new();
        for (tag, kind, count, bytes) in tags {
            index.extend([*tag, *kind, data.len() as u32, *count as u32].map(u32::to_be_bytes).concat());
            data.extend_from_slice(bytes);
        }
        let start = [0x8ead_e801, 0, tags.len() as u32, data.len() as u32].map(u32::to_be_bytes).concat();
        Header::read(&mut &[start, index, data].concat()[..])
    }

    #[test]
    fn a_header_that_would_swell_in_memory_is_refused() {
        let refusal = |tags: &[_]| read(tags).err().unwrap().to_string();
        let zeros = vec![0; MAX_VALUES + 1];
        assert!(refusal(&[(NAME, 8, zeros.len(), &zeros[..])]).contains("longer than the limit"));
        assert!(read(&[(NAME, BINARY, zeros.len(), &zeros)]).is_ok());
        let files = [(DIR_NAMES, 8, 1, &[b'a'; 4000][..]), (DIR_INDEXES, 4, 100_000, &zeros)];
        assert!(refusal(&files).contains("limit of 256 MiB"));
    }

    #[test]
    fn a_source_package_is_told_by_its_mark_or_by_files_without_a_folder() {
        assert!(read(&[(SOURCE_PACKAGE, 4, 1, &[0, 0, 0, 1])]).unwrap().is_source());
        assert!(read(&[(DIR_NAMES, 8, 1, b"\0")]).unwrap().is_source());
        assert!(!read(&[(DIR_NAMES, 8, 1, b"/opt/\0")]).unwrap().is_source());
    }
}
