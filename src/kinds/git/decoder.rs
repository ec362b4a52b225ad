//! Reads the entries of packs, and makes objects of them, in a bounded amount of memory.
//!
//! `pack.rs` defines *entry*, *delta* and *base*. A base may itself be a delta, before or after it in the pack,
//! and such a chain may have any length.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use bytes::Bytes;
use flate2::{Decompress, FlushDecompress, Status};
use gix_hash::oid;
use gix_object::Kind;
use gix_pack::data::Entry;
use gix_pack::data::entry::Header;

use super::delta::{self, check_size};
use super::pack::{PackFile, SHA1, damaged};
use crate::util::error::Result;

/// No entry's header is longer: ten bytes of size, and the id of a base.
const MAX_HEADER: usize = 30;
/// What a cache counts for one value, beside the value's bytes.
const CACHE_OVERHEAD: usize = 128;

/// Where an entry starts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    /// The position of its pack among the decoder's packs.
    pub pack: usize,
    pub offset: u64,
}

/// Keeps the values that were used last. It has two halves, and drops the older when the newer is full. So it
/// always has the very last value, however large that is.
struct Cache<K, V> {
    newer: HashMap<K, (V, usize)>,
    older: HashMap<K, (V, usize)>,
    newer_size: usize,
    half_size: usize,
}

impl<K: Copy + Eq + Hash, V: Clone> Cache<K, V> {
    fn new(size: usize) -> Self {
        Self { newer: HashMap::new(), older: HashMap::new(), newer_size: 0, half_size: size / 2 }
    }

    fn get(&mut self, key: K) -> Option<V> {
        if let Some((value, _)) = self.newer.get(&key) {
            return Some(value.clone());
        }
        let (value, size) = self.older.remove(&key)?;
        self.put(key, value.clone(), size);
        Some(value)
    }

    fn put(&mut self, key: K, value: V, size: usize) {
        self.newer.insert(key, (value, size));
        self.newer_size += size + CACHE_OVERHEAD;
        if self.newer_size > self.half_size {
            self.older = std::mem::take(&mut self.newer);
            self.newer_size = 0;
        }
    }
}

/// Reads from some packs, and keeps the blocks and objects that it has read last.
pub struct Decoder {
    files: Vec<PackFile>,
    blocks: Cache<(usize, u64), Bytes>,
    objects: Cache<Place, (Kind, Bytes)>,
    inflater: Decompress,
    inflated: Vec<u8>,
}

impl Decoder {
    /// `cache_size` is the memory for objects. Blocks get half as much again.
    pub fn new(files: Vec<PackFile>, cache_size: usize) -> Self {
        Self {
            files,
            blocks: Cache::new(cache_size / 2),
            objects: Cache::new(cache_size),
            inflater: Decompress::new(true),
            inflated: vec![0; 32 << 10],
        }
    }

    /// At least one byte of a pack, from `offset` on.
    pub fn bytes_at(&mut self, pack: usize, offset: u64) -> Result<Bytes> {
        let file = &mut self.files[pack];
        let number = offset / file.block_size;
        let start = (offset % file.block_size) as usize;
        let block = match self.blocks.get((pack, number)) {
            Some(block) => block,
            None => {
                let block = file.read_block(number)?;
                self.blocks.put((pack, number), block.clone(), block.len());
                block
            }
        };
        if start < block.len() { Ok(block.slice(start..)) } else { Err(damaged("it is cut short")) }
    }

    /// Reads an entry's header.
    pub fn entry(&mut self, place: Place) -> Result<Entry> {
        let mut bytes = self.bytes_at(place.pack, place.offset)?;
        let next = place.offset + bytes.len() as u64;
        // The header may go on in the next block.
        if bytes.len() < MAX_HEADER && next < self.files[place.pack].entries_end() {
            let more = self.bytes_at(place.pack, next)?;
            bytes = [&bytes[..], &more[..more.len().min(MAX_HEADER)]].concat().into();
        }
        Entry::from_bytes(&bytes, place.offset, SHA1).map_err(damaged)
    }

    /// Gives an entry's data to `take`, piece by piece. Returns the offset at which the entry ends.
    pub fn inflate(&mut self, pack: usize, entry: &Entry, mut take: impl FnMut(&[u8])) -> Result<u64> {
        self.inflater.reset(true);
        loop {
            let read_before = self.inflater.total_in();
            let written_before = self.inflater.total_out();
            let input = self.bytes_at(pack, entry.data_offset + read_before)?;
            let status = self.inflater.decompress(&input, &mut self.inflated, FlushDecompress::None);
            let is_done = status.map_err(damaged)? == Status::StreamEnd;
            let read = self.inflater.total_in();
            let written = self.inflater.total_out();
            if written > entry.decompressed_size || (is_done && written < entry.decompressed_size) {
                return Err(damaged("an object has the wrong length"));
            }
            take(&self.inflated[..(written - written_before) as usize]);
            if is_done {
                return Ok(entry.data_offset + read);
            }
            if read == read_before && written == written_before {
                return Err(damaged("an object cannot be decompressed"));
            }
        }
    }

    /// An entry's data, in memory.
    fn data(&mut self, pack: usize, entry: &Entry) -> Result<Vec<u8>> {
        let mut data = Vec::with_capacity(check_size(entry.decompressed_size)?);
        self.inflate(pack, entry, |piece| data.extend_from_slice(piece))?;
        Ok(data)
    }

    /// The kind and content of the object at `place`, with its deltas applied. `find` says where a base is
    /// that a delta names by its id.
    pub fn object(
        &mut self,
        mut place: Place,
        find: impl Fn(&oid) -> Option<Place>,
    ) -> Result<(Kind, Bytes)> {
        let mut deltas = Vec::new();
        let mut visited = HashSet::new();
        let (kind, mut content) = loop {
            if let Some(object) = self.objects.get(place) {
                break object;
            }
            let entry = self.entry(place)?;
            if let Some(kind) = entry.header.as_kind() {
                let content = Bytes::from(self.data(place.pack, &entry)?);
                self.objects.put(place, (kind, content.clone()), content.len());
                break (kind, content);
            }
            let base = match entry.header {
                Header::OfsDelta { base_distance } => {
                    place.offset.checked_sub(base_distance).map(|offset| Place { offset, ..place })
                }
                Header::RefDelta { base_id } => find(&base_id),
                _ => None,
            };
            if !visited.insert(place) {
                return Err(damaged("a delta is its own base"));
            }
            deltas.push((place, entry));
            place = base.ok_or_else(|| damaged("a delta has no base"))?;
        };
        for (place, entry) in deltas.into_iter().rev() {
            content = delta::apply(&content, &self.data(place.pack, &entry)?)?.into();
            self.objects.put(place, (kind, content.clone()), content.len());
        }
        Ok((kind, content))
    }
}
