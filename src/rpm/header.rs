//! Reads the two headers at the start of an `.rpm`.

use std::collections::HashMap;
use std::io::{self, Read};

use crate::error::{Error, Result};

const LEAD: usize = 96;
/// rpm's own limits on a header's entries and data.
const MAX_ENTRIES: u64 = 0xffff;
const MAX_DATA: u64 = 256 << 20;

pub const NAME: u32 = 1000;
pub const VERSION: u32 = 1001;
pub const RELEASE: u32 = 1002;
pub const EPOCH: u32 = 1003;
pub const ARCH: u32 = 1022;
pub const SOURCE_RPM: u32 = 1044;
const FILE_MODES: u32 = 1030;
const FILE_FLAGS: u32 = 1037;
const DIR_INDEXES: u32 = 1116;
const BASE_NAMES: u32 = 1117;
const DIR_NAMES: u32 = 1118;

pub struct Header {
    pub raw: Vec<u8>,
    /// Each tag's type, place in `raw` and count.
    entries: HashMap<u32, (u32, usize, usize)>,
}

pub struct Headers {
    pub signature: Header,
    pub main: Header,
    /// Where the main header starts in the file.
    pub start: u64,
}

pub struct FileEntry {
    pub path: String,
    /// `dir` or `ghost`, for what is not a plain file.
    pub kind: Option<&'static str>,
}

impl Headers {
    pub fn read(mut rpm: impl Read) -> Result<Self> {
        let mut read = || {
            let mut lead = [0; LEAD];
            rpm.read_exact(&mut lead)?;
            if !lead.starts_with(&[0xed, 0xab, 0xee, 0xdb]) {
                return Err(io::Error::other("it does not start as one"));
            }
            let signature = Header::read(&mut rpm)?;
            let padded = signature.raw.len().next_multiple_of(8);
            rpm.read_exact(&mut lead[..padded - signature.raw.len()])?;
            Ok(Self { signature, main: Header::read(&mut rpm)?, start: (LEAD + padded) as u64 })
        };
        read().map_err(|cause| Error::failed(format!("it is not an rpm package: {cause}")))
    }
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

impl Header {
    fn read(rpm: &mut impl Read) -> io::Result<Self> {
        let mut raw = vec![0; 16];
        rpm.read_exact(&mut raw)?;
        let (count, data) = (number(&raw[8..12]), number(&raw[12..]));
        let size = count * 16 + data;
        let sane = raw.starts_with(&[0x8e, 0xad, 0xe8, 1]) && count <= MAX_ENTRIES && data <= MAX_DATA;
        if !sane || rpm.take(size).read_to_end(&mut raw)? as u64 != size {
            return Err(io::Error::other("a header is damaged"));
        }
        let base = 16 + count as usize * 16;
        let entries = raw[16..base].as_chunks::<16>().0.iter().map(|entry| {
            let [tag, kind, offset, count] = [0, 4, 8, 12].map(|at| number(&entry[at..at + 4]));
            (tag as u32, (kind as u32, base.saturating_add(offset as usize), count as usize))
        });
        Ok(Self { entries: entries.collect(), raw })
    }

    /// A tag's type, the data from its start on, and its count.
    fn entry(&self, tag: u32) -> Option<(u32, &[u8], usize)> {
        let (kind, start, count) = *self.entries.get(&tag)?;
        Some((kind, self.raw.get(start..)?, count))
    }

    pub fn bytes(&self, tag: u32) -> Option<&[u8]> {
        self.entry(tag).and_then(|(_, data, count)| data.get(..count))
    }

    pub fn texts(&self, tag: u32) -> Vec<String> {
        let Some((6 | 8 | 9, data, count)) = self.entry(tag) else { return Vec::new() };
        data.split(|byte| *byte == 0).take(count).map(|text| String::from_utf8_lossy(text).into()).collect()
    }

    /// A tag's first text; empty if it has none.
    pub fn text(&self, tag: u32) -> String {
        self.texts(tag).into_iter().next().unwrap_or_default()
    }

    pub fn numbers(&self, tag: u32) -> Vec<u64> {
        let Some((kind @ 2..=5, data, count)) = self.entry(tag) else { return Vec::new() };
        data.chunks_exact(1 << (kind - 2)).take(count).map(number).collect()
    }

    /// `[epoch:]version-release`
    pub fn version(&self) -> String {
        let epoch = self.numbers(EPOCH).first().map(u64::to_string).unwrap_or_default();
        super::version::join(&epoch, &self.text(VERSION), &self.text(RELEASE))
    }

    pub fn files(&self) -> Vec<FileEntry> {
        let (folders, modes, flags) =
            (self.texts(DIR_NAMES), self.numbers(FILE_MODES), self.numbers(FILE_FLAGS));
        let names = self.texts(BASE_NAMES).into_iter().zip(self.numbers(DIR_INDEXES)).enumerate();
        let files = names.filter_map(|(at, (name, folder))| {
            let kind = match (modes.get(at), flags.get(at)) {
                (Some(mode), _) if mode & 0o170_000 == 0o040_000 => Some("dir"),
                (_, Some(flags)) if flags & 0x40 != 0 => Some("ghost"),
                _ => None,
            };
            let folder = folders.get(folder as usize).filter(|folder| folder.len() <= 4096)?;
            Some(FileEntry { path: format!("{folder}{name}"), kind })
        });
        files.collect()
    }
}
