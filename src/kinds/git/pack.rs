//! One Git pack, read by range. A pack is Git's compressed file of objects, and is the form in which the store
//! keeps a mirrored repository.
//!
//! A pack is stored as the server sent it. Beside it is an index in our own format, which `indexer.rs` makes.
//! Only the index is kept in memory. An *entry* is one object's place in the pack: a header, and then either
//! the whole object or a *delta*, which says how to make the object from another, its *base*.

use std::io::{Read, Seek, SeekFrom};

use bytes::Bytes;
use gix_hash::ObjectId;

use crate::model::manifest::Descriptor;
use crate::store::{BlobReader, REPAIR_HINT, Store};
use crate::util::error::{Error, Result};

pub const SHA1: gix_hash::Kind = gix_hash::Kind::Sha1;
pub const PACK_TYPE: &str = "application/x-git-packed-objects";
/// The media type of our index. For each object, in the pack's order, it has 20 bytes of id and 8 of
/// offset, high byte first.
pub const INDEX_TYPE: &str = "application/vnd.stowage.git.index.v1";
/// The largest pack that is taken from a server.
pub const MAX_SIZE: u64 = 32 << 30;
/// The most objects in one pack.
pub const MAX_OBJECTS: u32 = 20_000_000;
pub const HEADER_SIZE: u64 = 12;
/// The size of the SHA-1 that ends a pack.
pub const CHECKSUM_SIZE: u64 = 20;
/// The size of one row of an index.
const ROW_SIZE: usize = 28;
/// How much is read at once from a folder, and from a bucket, where each read may be a request.
const LOCAL_BLOCK: u64 = 32 << 10;
const REMOTE_BLOCK: u64 = 256 << 10;

/// The error for a pack that cannot be read.
pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("its pack is damaged: {cause}"))
}

/// An object's id, and the offset of its entry.
#[derive(Clone, Copy)]
pub struct Row {
    pub id: ObjectId,
    pub offset: u64,
}

/// Reads and verifies a stored index.
pub fn read_index(store: &Store, index: &Descriptor) -> Result<Vec<Row>> {
    let bytes = store.read_blob(&index.digest, u64::from(MAX_OBJECTS) * ROW_SIZE as u64)?;
    Ok(parse_index(&bytes))
}

/// The rows of an index.
pub fn parse_index(bytes: &[u8]) -> Vec<Row> {
    let parse = |row: &[u8; ROW_SIZE]| {
        let (id, offset) = row.split_first_chunk::<20>()?;
        Some(Row { id: ObjectId::from(*id), offset: u64::from_be_bytes(offset.try_into().ok()?) })
    };
    bytes.as_chunks::<ROW_SIZE>().0.iter().filter_map(parse).collect()
}

/// The index that has these rows, as it is stored.
pub fn index_bytes(rows: &[Row]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(rows.len() * ROW_SIZE);
    for row in rows {
        bytes.extend_from_slice(row.id.as_slice());
        bytes.extend_from_slice(&row.offset.to_be_bytes());
    }
    bytes
}

/// The bytes of a pack, which are read a *block* at a time. Each clone has a position of its own.
#[derive(Clone)]
pub struct PackFile {
    blob: BlobReader,
    pub block_size: u64,
}

impl PackFile {
    /// A pack on this machine's disk.
    pub fn local(blob: BlobReader) -> Self {
        Self { blob, block_size: LOCAL_BLOCK }
    }

    /// Where the last entry ends, and the checksum starts.
    pub fn entries_end(&self) -> u64 {
        self.blob.size().saturating_sub(CHECKSUM_SIZE)
    }

    /// Reads the block with this number. It is short, or empty, at the end of the file.
    pub fn read_block(&mut self, number: u64) -> Result<Bytes> {
        let start = number * self.block_size;
        let mut block = vec![0; self.blob.size().saturating_sub(start).min(self.block_size) as usize];
        let read = self.blob.seek(SeekFrom::Start(start)).and_then(|_| self.blob.read_exact(&mut block));
        read.map_err(unreadable)?;
        Ok(block.into())
    }
}

/// A bucket's failure comes wrapped in an I/O error, and keeps its own message.
fn unreadable(cause: std::io::Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| Error::failed(format!("cannot read its pack: {cause}")))
}

/// A pack and its index.
pub struct Pack {
    /// The pack and its index, as a record's layers.
    pub layers: [Descriptor; 2],
    pub file: PackFile,
    /// Sorted by offset.
    pub rows: Vec<Row>,
}

impl Pack {
    /// Opens a stored pack, and loads its index. The pack's bytes are not checked.
    pub fn open(store: &Store, layers: [Descriptor; 2]) -> Result<Self> {
        let blob = store.open_blob(&layers[0].digest)?;
        if blob.size() != layers[0].size {
            return Err(damaged("it has the wrong length").hint(REPAIR_HINT));
        }
        let block_size = if store.is_remote() { REMOTE_BLOCK } else { LOCAL_BLOCK };
        let file = PackFile { blob, block_size };
        let rows = read_index(store, &layers[1])?;
        let bounds = rows.iter().map(|row| row.offset).chain([file.entries_end()]);
        if !bounds.is_sorted_by(|before, after| before < after) {
            return Err(damaged("its index does not fit it"));
        }
        Ok(Self { layers, file, rows })
    }

    /// Reads the whole pack, and fails unless it matches its digest.
    pub fn check_digest(&self) -> Result<()> {
        let digest = self.layers[0].digest;
        if self.file.blob.clone().hash(drop).map_err(unreadable)? == digest {
            return Ok(());
        }
        Err(Error::failed(format!("blob {digest} is corrupt")).hint(REPAIR_HINT))
    }

    /// Whether the store's file is no longer the one that was opened, as after a repair. A bucket's object is
    /// asked for by its name at each read.
    pub fn is_replaced(&self, store: &Store) -> bool {
        let is_same = |now: BlobReader| now.version() == self.file.blob.version();
        !store.is_remote() && !store.open_blob(&self.layers[0].digest).is_ok_and(is_same)
    }

    /// The id of the object whose entry starts at `offset`.
    pub fn id_at(&self, offset: u64) -> Option<ObjectId> {
        let position = self.rows.binary_search_by_key(&offset, |row| row.offset).ok()?;
        Some(self.rows[position].id)
    }

    /// Where the entry that starts at `offset` ends.
    pub fn entry_end(&self, offset: u64) -> u64 {
        let next = self.rows.partition_point(|row| row.offset <= offset);
        self.rows.get(next).map_or(self.file.entries_end(), |row| row.offset)
    }
}
