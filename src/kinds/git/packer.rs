//! Writes a new pack of chosen objects, piece by piece, for a client or for a bundle.
//!
//! Entries are copied as they are stored, with each base ahead of its deltas. Only a delta whose base was not
//! chosen is compressed anew, as a whole object. `pack.rs` defines these words.
//!
//! Copied bytes are not checked here. A client works out each id from the bytes that it gets, so after any
//! damage it lacks an object that it needs, and fails.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use gix_object::Kind;
use gix_pack::data::entry::Header;
use gix_pack::data::{Entry, Version, header};

use super::decoder::{Decoder, Place};
use super::objects::{ObjectSet, Objects};
use super::pack::{Row, SHA1, damaged};
use crate::util::error::Result;

/// A piece ends once it has this many bytes.
const PIECE_SIZE: usize = 192 << 10;
/// It is small because each client has its own.
const CACHE_SIZE: usize = 2 << 20;

/// How a delta in the new pack names its base.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BaseNaming {
    /// This is shorter, and go-git cannot find a base by its id if that is a delta too.
    ByOffset,
    ById,
}

/// The part of an entry's data that is still to be written.
enum Unwritten {
    Stored { pack: usize, range: Range<u64> },
    Compressed(Bytes),
}

/// The progress of one new pack.
pub struct Packer {
    objects: Objects,
    chosen: Arc<ObjectSet>,
    naming: BaseNaming,
    decoder: Decoder,
    /// The offset in the new pack of each object, by its number. It is 0 until the object is written.
    offsets: Vec<u64>,
    /// Each chosen object with a lower number than this is written or queued.
    next_number: usize,
    /// The objects to write next, last first. Each is the base of the one before it.
    queue: Vec<usize>,
    /// The objects that are or were in the queue.
    queued: ObjectSet,
    unwritten: Option<Unwritten>,
    /// The size of the earlier pieces.
    length: u64,
    /// `None` once the checksum is written.
    hasher: Option<gix_hash::Hasher>,
}

impl Packer {
    pub fn new(objects: Objects, chosen: Arc<ObjectSet>, naming: BaseNaming) -> Self {
        Self {
            decoder: objects.decoder(CACHE_SIZE),
            offsets: vec![0; objects.count()],
            next_number: 0,
            queue: Vec::new(),
            queued: ObjectSet::default(),
            unwritten: None,
            length: 0,
            hasher: Some(gix_hash::hasher(SHA1)),
            objects,
            chosen,
            naming,
        }
    }

    /// The next bytes of the pack, or `None` at its end.
    pub fn next_piece(&mut self) -> Result<Option<Vec<u8>>> {
        let Some(mut hasher) = self.hasher.take() else { return Ok(None) };
        let mut piece = Vec::with_capacity(PIECE_SIZE + (32 << 10));
        if self.length == 0 {
            piece.extend(header::encode(Version::V2, self.chosen.count() as u32));
        }
        let mut has_more = true;
        while has_more && piece.len() < PIECE_SIZE {
            has_more = self.advance(&mut piece)?;
        }
        hasher.update(&piece);
        self.length += piece.len() as u64;
        if has_more {
            self.hasher = Some(hasher);
        } else {
            piece.extend_from_slice(hasher.try_finalize().map_err(damaged)?.as_slice());
        }
        Ok(Some(piece))
    }

    /// The rows of the new pack's index, once all of it is written.
    pub fn rows(&self) -> Vec<Row> {
        let row = |number| Row { id: self.objects.id(number), offset: self.offsets[number] };
        let mut rows = Vec::from_iter(self.chosen.numbers().map(row));
        rows.sort_unstable_by_key(|row| row.offset);
        rows
    }

    /// Does one small step of the work. Returns false if there was none left.
    fn advance(&mut self, piece: &mut Vec<u8>) -> Result<bool> {
        if let Some(unwritten) = self.unwritten.take() {
            self.unwritten = self.write_data(unwritten, piece)?;
        } else if let Some(number) = self.queue.pop() {
            self.start_entry(number, piece)?;
        } else if self.next_number < self.offsets.len() {
            self.enqueue(self.next_number);
            self.next_number += 1;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn enqueue(&mut self, number: usize) {
        if self.chosen.contains(number) && self.queued.insert(number) {
            self.queue.push(number);
        }
    }

    /// Writes the header of an object's entry, or queues the object again behind its base.
    fn start_entry(&mut self, number: usize, piece: &mut Vec<u8>) -> Result<()> {
        let place = self.objects.place_of(number);
        let entry = self.decoder.entry(place)?;
        let base = self.base_of(place, &entry)?.filter(|base| self.chosen.contains(*base));
        if let Some(base) = base.filter(|base| !self.queued.contains(*base)) {
            self.queue.push(number);
            self.enqueue(base);
            return Ok(());
        }
        let here = self.length + piece.len() as u64;
        let written_base = base.filter(|base| self.offsets[*base] != 0);
        self.offsets[number] = here;
        let header = match (written_base, self.naming) {
            (Some(base), BaseNaming::ByOffset) => {
                Header::OfsDelta { base_distance: here - self.offsets[base] }
            }
            (Some(base), BaseNaming::ById) => Header::RefDelta { base_id: self.objects.id(base) },
            (None, _) if entry.header.is_delta() => return self.start_whole(number, piece),
            (None, _) => entry.header,
        };
        header.write_to(entry.decompressed_size, piece).map_err(damaged)?;
        let end = self.objects.packs()[place.pack].entry_end(place.offset);
        self.unwritten = Some(Unwritten::Stored { pack: place.pack, range: entry.data_offset..end });
        Ok(())
    }

    /// The number of an entry's base, if the entry is a delta.
    fn base_of(&self, place: Place, entry: &Entry) -> Result<Option<usize>> {
        let pack = &self.objects.packs()[place.pack];
        let id = match entry.header {
            Header::OfsDelta { base_distance } => {
                place.offset.checked_sub(base_distance).and_then(|offset| pack.id_at(offset))
            }
            Header::RefDelta { base_id } => Some(base_id),
            _ => return Ok(None),
        };
        self.objects.place(&id.ok_or_else(|| damaged("a delta has no base"))?).map(Some)
    }

    /// Starts an entry with the whole of an object that is stored as a delta.
    fn start_whole(&mut self, number: usize, piece: &mut Vec<u8>) -> Result<()> {
        let (kind, content) = self.objects.decode(number, &mut self.decoder)?;
        let header = match kind {
            Kind::Commit => Header::Commit,
            Kind::Tree => Header::Tree,
            Kind::Blob => Header::Blob,
            Kind::Tag => Header::Tag,
        };
        header.write_to(content.len() as u64, piece).map_err(damaged)?;
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&content).map_err(damaged)?;
        self.unwritten = Some(Unwritten::Compressed(encoder.finish().map_err(damaged)?.into()));
        Ok(())
    }

    /// Writes some of an entry's data, and returns the rest.
    fn write_data(&mut self, unwritten: Unwritten, piece: &mut Vec<u8>) -> Result<Option<Unwritten>> {
        match unwritten {
            Unwritten::Stored { pack, range } => {
                let bytes = self.decoder.bytes_at(pack, range.start)?;
                let length = range.end.saturating_sub(range.start).min(bytes.len() as u64);
                piece.extend_from_slice(&bytes[..length as usize]);
                let range = range.start + length..range.end;
                Ok((!range.is_empty()).then_some(Unwritten::Stored { pack, range }))
            }
            Unwritten::Compressed(mut bytes) => {
                piece.extend_from_slice(&bytes.split_to(bytes.len().min(PIECE_SIZE - piece.len())));
                Ok((!bytes.is_empty()).then_some(Unwritten::Compressed(bytes)))
            }
        }
    }
}
