//! One Git pack in memory, with the id and offset of each of its objects. A pack is Git's compressed file of
//! objects, and is the form in which the store keeps a mirrored repository.
//!
//! A pack is stored as the server sent it. Beside it is an index in our own format, which [`Pack::verify`]
//! makes by hashing every object.

use std::cell::Cell;
use std::collections::HashMap;

use bytes::Bytes;
use gix_hash::{ObjectId, oid};
use gix_object::Kind;
use gix_pack::cache::lru::MemoryCappedHashmap;
use gix_pack::data::decode::entry::ResolvedBase;
use gix_pack::data::entry::Header;
use gix_pack::data::{Entry, File};

use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::store::Store;
use crate::util::error::{Error, Result};
use crate::util::wording::size;

pub const SHA1: gix_hash::Kind = gix_hash::Kind::Sha1;
pub const PACK_TYPE: &str = "application/x-git-packed-objects";
/// The media type of our index. For each object, in the pack's order, it has 20 bytes of id and 8 of
/// offset, high byte first.
pub const INDEX_TYPE: &str = "application/vnd.stowage.git.index.v1";
/// The most that a repository's packs may add up to.
pub const MAX_SIZE: u64 = 2 << 30;
const MAX_OBJECT: usize = 512 << 20;
/// Git's own limit on a chain of deltas.
const MAX_CHAIN: usize = 4095;
/// The most passes that `verify` makes over deltas whose base comes later in the pack.
const MAX_PASSES: usize = 100;
const HEADER_SIZE: u64 = 12;
/// The size of one row of an index.
const ROW: usize = 28;

/// The error for a pack that cannot be read.
pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("its pack is damaged: {cause}"))
}

/// A pack whose objects can be read by id.
pub struct Pack {
    /// The pack and its index, as a record's layers.
    pub layers: [Descriptor; 2],
    pub bytes: Bytes,
    file: File<Bytes>,
    /// The id and offset of each object, sorted by offset.
    rows: Vec<(ObjectId, u64)>,
    offsets: HashMap<ObjectId, u64>,
}

/// The buffers and the cache that are reused from one object to the next.
pub struct Decoder {
    inflate: gix_zlib::Inflate,
    cache: MemoryCappedHashmap,
    /// The content of the object that was decoded last.
    pub data: Vec<u8>,
}

impl Default for Decoder {
    fn default() -> Self {
        Self { inflate: Default::default(), cache: MemoryCappedHashmap::new(64 << 20), data: Vec::new() }
    }
}

/// The id and offset of each object in an index.
pub fn rows(index: &[u8]) -> impl Iterator<Item = (ObjectId, u64)> {
    index.as_chunks::<ROW>().0.iter().filter_map(|row| {
        let (id, offset) = row.split_first_chunk::<20>()?;
        Some((ObjectId::from(*id), u64::from_be_bytes(offset.try_into().ok()?)))
    })
}

impl Pack {
    fn new(layers: [Descriptor; 2], bytes: Bytes, rows: Vec<(ObjectId, u64)>) -> Result<Self> {
        // The name tells packs apart in a decoder's cache.
        let file = File::from_data(bytes.clone(), layers[0].digest.hex().into(), SHA1).map_err(damaged)?;
        let bounds = Vec::from_iter(rows.iter().map(|row| row.1).chain([file.pack_end() as u64]));
        if !bounds.is_sorted_by(|a, b| a < b) {
            return Err(damaged("its index does not fit it"));
        }
        let file = file.with_alloc_limit_bytes(Some(MAX_OBJECT));
        Ok(Self { layers, bytes, file, offsets: rows.iter().copied().collect(), rows })
    }

    /// Loads a stored pack and its index.
    pub fn open(store: &Store, layers: [Descriptor; 2]) -> Result<Self> {
        let bytes = store.read_blob(&layers[0].digest, MAX_SIZE)?;
        let index = store.read_blob(&layers[1].digest, MAX_SIZE)?;
        Self::new(layers, bytes, rows(&index).collect())
    }

    /// Checks a pack that a server sent, and hashes every object in it. Returns the pack and the bytes of
    /// its new index.
    pub fn verify(bytes: Bytes) -> Result<(Self, Vec<u8>)> {
        let layers = [Descriptor::of(PACK_TYPE, &bytes), Descriptor::new(INDEX_TYPE, Digest::ZERO, 0)];
        let mut pack = Self::new(layers, bytes, Vec::new())?;
        let (body, stated) = pack.bytes.split_at(pack.file.pack_end());
        if checksum(body)?.as_slice() != stated {
            return Err(damaged("its checksum is wrong"));
        }
        let mut decoder = Decoder::default();
        let mut undecoded = pack.entries(&mut decoder)?;
        for _ in 0..MAX_PASSES {
            let before = undecoded.len();
            for offset in std::mem::take(&mut undecoded) {
                match pack.decode(offset, &mut decoder) {
                    Ok(kind) => {
                        let id = gix_object::compute_hash(SHA1, kind, &decoder.data).map_err(damaged)?;
                        pack.offsets.entry(id).or_insert(offset);
                        pack.rows.push((id, offset));
                    }
                    // Its base may come later.
                    Err(_) => undecoded.push(offset),
                }
            }
            if undecoded.len() == before {
                break;
            }
        }
        if let Some(offset) = undecoded.first() {
            return Err(pack
                .decode(*offset, &mut decoder)
                .err()
                .unwrap_or_else(|| damaged("its deltas are out of order")));
        }
        pack.rows.sort_by_key(|row| row.1);
        let index: Vec<u8> = pack
            .rows
            .iter()
            .flat_map(|(id, offset)| [id.as_slice(), &offset.to_be_bytes()].concat())
            .collect();
        pack.layers[1] = Descriptor::of(INDEX_TYPE, &index);
        Ok((pack, index))
    }

    /// The offset of each entry. A pack does not state them, so each entry is inflated to find where the
    /// next starts.
    fn entries(&self, decoder: &mut Decoder) -> Result<Vec<u64>> {
        let mut offsets = Vec::new();
        let mut next = HEADER_SIZE;
        for _ in 0..self.file.num_objects() {
            let entry = self.file.entry(next).map_err(damaged)?;
            if entry.decompressed_size > MAX_OBJECT as u64 {
                return Err(Error::failed(format!(
                    "it has an object larger than the limit of {}",
                    size(MAX_OBJECT as u64)
                )));
            }
            decoder.data.resize(entry.decompressed_size as usize, 0);
            let length = self
                .file
                .decompress_entry(&entry, &mut decoder.inflate, &mut decoder.data)
                .map_err(damaged)?;
            offsets.push(std::mem::replace(&mut next, entry.data_offset + length as u64));
        }
        if next == self.file.pack_end() as u64 {
            Ok(offsets)
        } else {
            Err(damaged("it has the wrong length"))
        }
    }

    /// The offset of an object, if this pack has it.
    pub fn find(&self, id: &oid) -> Option<u64> {
        self.offsets.get(id).copied()
    }

    /// Decodes the object at `offset` into `decoder.data`, with its deltas applied, and returns its kind.
    pub fn decode(&self, offset: u64, decoder: &mut Decoder) -> Result<Kind> {
        let steps = Cell::new(0);
        let base = |id: &oid, _: &mut Vec<u8>| {
            let offset = self.find(id).filter(|_| steps.replace(steps.get() + 1) < MAX_CHAIN);
            offset.map(|offset| self.file.entry(offset).map(ResolvedBase::InPack)).transpose()
        };
        let Decoder { inflate, cache, data } = decoder;
        let entry = self.file.entry(offset).map_err(damaged)?;
        Ok(self.file.decode_entry(entry, data, inflate, &base, cache).map_err(damaged)?.kind)
    }

    /// An entry's header and its data, still compressed, for copying into another pack. A delta's header is
    /// changed to name its base by id, since offsets differ there.
    pub fn stored(&self, offset: u64) -> Result<(Entry, &[u8])> {
        let row = |offset: u64| self.rows.binary_search_by_key(&offset, |row| row.1).ok();
        let mut entry = self.file.entry(offset).map_err(damaged)?;
        if let Header::OfsDelta { base_distance } = entry.header {
            let base = offset
                .checked_sub(base_distance)
                .and_then(row)
                .ok_or_else(|| damaged("a delta has no base"))?;
            entry.header = Header::RefDelta { base_id: self.rows[base].0 };
        }
        let next = row(offset).and_then(|at| self.rows.get(at + 1));
        let end = next.map_or(self.file.pack_end(), |row| row.1 as usize);
        let data = self
            .bytes
            .get(entry.data_offset as usize..end)
            .ok_or_else(|| damaged("an entry is cut short"))?;
        Ok((entry, data))
    }
}

/// The SHA-1 that a pack with this body ends with.
pub fn checksum(body: &[u8]) -> Result<ObjectId> {
    let mut hasher = gix_hash::hasher(SHA1);
    hasher.update(body);
    hasher.try_finalize().map_err(damaged)
}
