//! Checks a pack that a server has sent, and works out the id of each of its objects.
//!
//! One pass in the pack's order finds the entries and hashes the whole objects. A second goes from each base to
//! its deltas, so their order in the pack does not matter. `pack.rs` defines these words.

use std::collections::HashMap;

use gix_hash::{ObjectId, oid};
use gix_pack::data::entry::Header;

use super::decoder::{Decoder, Place};
use super::pack::{CHECKSUM_SIZE, HEADER_SIZE, MAX_OBJECTS, PackFile, Row, SHA1, damaged};
use crate::util::error::{Error, Result};
use crate::util::sync;

const CACHE_SIZE: usize = 32 << 20;

/// How a delta names its base.
#[derive(PartialEq, Eq, Hash)]
enum Base {
    Offset(u64),
    Id(ObjectId),
}

/// The work on one pack.
struct Indexer {
    decoder: Decoder,
    /// The objects whose ids are known so far.
    rows: Vec<Row>,
    /// The offsets of the other entries, by their base.
    waiting: HashMap<Base, Vec<u64>>,
}

/// The rows of a pack's index. Fails unless the pack is sound, and has the base of each of its deltas.
pub fn index(file: &PackFile) -> Result<Vec<Row>> {
    let (rows, checksum) = sync::join(|| find_rows(file), || check_checksum(file.clone()));
    checksum.and(rows)
}

fn find_rows(file: &PackFile) -> Result<Vec<Row>> {
    let decoder = Decoder::new(vec![file.clone()], CACHE_SIZE);
    let mut indexer = Indexer { decoder, rows: Vec::new(), waiting: HashMap::new() };
    let mut offset = HEADER_SIZE;
    for _ in 0..indexer.count()? {
        offset = indexer.scan_entry(offset)?;
    }
    if offset != file.entries_end() {
        return Err(damaged("it has the wrong length"));
    }
    indexer.resolve_deltas()?;
    indexer.rows.sort_unstable_by_key(|row| row.offset);
    Ok(indexer.rows)
}

/// Fails unless the pack ends with the SHA-1 of all that comes before.
fn check_checksum(mut file: PackFile) -> Result<()> {
    let mut hasher = gix_hash::hasher(SHA1);
    let mut stated = Vec::new();
    let end = file.entries_end();
    for number in 0..(end + CHECKSUM_SIZE).div_ceil(file.block_size) {
        let block = file.read_block(number)?;
        let length = end.saturating_sub(number * file.block_size).min(block.len() as u64);
        let (entries, checksum) = block.split_at(length as usize);
        hasher.update(entries);
        stated.extend_from_slice(checksum);
    }
    let found = hasher.try_finalize().map_err(damaged)?;
    if found.as_slice() == stated.as_slice() { Ok(()) } else { Err(damaged("its checksum is wrong")) }
}

impl Indexer {
    /// The number of entries that the pack's header states.
    fn count(&mut self) -> Result<u32> {
        let start = self.decoder.bytes_at(0, 0)?;
        let header = start.first_chunk().ok_or_else(|| damaged("it is cut short"))?;
        let (_, count) = gix_pack::data::header::decode(header).map_err(damaged)?;
        if count > MAX_OBJECTS {
            return Err(Error::failed(format!("it has more than the limit of {MAX_OBJECTS} objects"))
                .hint("list fewer of its refs, or an archive of the one that you need under `files:`"));
        }
        Ok(count)
    }

    /// Hashes the entry at `offset`, or notes it as waiting for its base. Returns where the next one starts.
    fn scan_entry(&mut self, offset: u64) -> Result<u64> {
        let entry = self.decoder.entry(Place { pack: 0, offset })?;
        if let Some(kind) = entry.header.as_kind() {
            let mut hasher = gix_hash::hasher(SHA1);
            hasher.update(&gix_object::encode::loose_header(kind, entry.decompressed_size));
            let end = self.decoder.inflate(0, &entry, |piece| hasher.update(piece))?;
            self.rows.push(Row { id: hasher.try_finalize().map_err(damaged)?, offset });
            return Ok(end);
        }
        let base = match entry.header {
            Header::OfsDelta { base_distance } => offset.checked_sub(base_distance).map(Base::Offset),
            Header::RefDelta { base_id } => Some(Base::Id(base_id)),
            _ => None,
        };
        self.waiting.entry(base.ok_or_else(|| damaged("a delta has no base"))?).or_default().push(offset);
        self.decoder.inflate(0, &entry, |_| ())
    }

    /// Hashes the waiting entries. It goes depth first, so a delta's base is nearly always in the cache.
    fn resolve_deltas(&mut self) -> Result<()> {
        let mut named_bases = HashMap::<ObjectId, u64>::new();
        let mut ready = Vec::new();
        for position in 0..self.rows.len() {
            self.release(self.rows[position], &mut named_bases, &mut ready);
            while let Some(offset) = ready.pop() {
                let find = |id: &oid| named_bases.get(id).map(|offset| Place { pack: 0, offset: *offset });
                let (kind, content) = self.decoder.object(Place { pack: 0, offset }, find)?;
                let id = gix_object::compute_hash(SHA1, kind, &content).map_err(damaged)?;
                // Readers take an object's first entry, which could then depend on itself.
                if named_bases.get(&id).is_some_and(|other| offset < *other) {
                    return Err(damaged(format!("it has the base {id} twice")));
                }
                self.rows.push(Row { id, offset });
                self.release(Row { id, offset }, &mut named_bases, &mut ready);
            }
        }
        if self.waiting.is_empty() { Ok(()) } else { Err(damaged("a delta has no base")) }
    }

    /// Moves the deltas that wait for `base` to `ready`.
    fn release(&mut self, base: Row, named_bases: &mut HashMap<ObjectId, u64>, ready: &mut Vec<u64>) {
        ready.extend(self.waiting.remove(&Base::Offset(base.offset)).unwrap_or_default());
        if let Some(deltas) = self.waiting.remove(&Base::Id(base.id)) {
            named_bases.insert(base.id, base.offset);
            ready.extend(deltas);
        }
    }
}
