//! Where a store's files are kept: a folder or a bucket. Both have the same files, under the same names.

pub mod folder;
mod local;
pub mod overlay;
pub mod s3;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use bytes::Bytes;

use super::blob::{BlobReader, Version};
use crate::model::digest::Digest;
use crate::util::error::{Code, Error, Result};

pub const INDEX: &str = "index.json";
pub const LAYOUT: &str = "oci-layout";
pub const BLOBS: &str = "blobs/sha256";
/// A copy of the index as the last writer left it.
pub const LAST_INDEX: &str = ".stowage/index.last.json";
/// The pushes that are not in the index yet. It is not hidden, so that any copy of the store has it.
pub const JOURNAL: &str = "stowage-pushes.jsonl";
/// In a bucket: the lists of the blobs that sweeps are deleting.
pub const CONDEMNED: &str = ".stowage/condemned";
/// Where a repair puts what is bad.
pub const DAMAGED: &str = ".stowage/damaged";

pub fn blob_name(digest: &Digest) -> String {
    [BLOBS, "/", digest.hex_in(&mut [0; 64])].concat()
}

/// The blob that a file below [`BLOBS`] is, if it is named as one.
fn blob_named(name: &str) -> Option<Digest> {
    Digest::from_hex(name).ok().filter(|digest| digest.hex() == name)
}

fn too_large(shown: &str, limit: u64) -> Error {
    Error::failed(format!("{shown} is larger than the limit of {}", crate::util::wording::size(limit)))
}

/// The error of a writer that others have taken for dead.
pub fn lost_lock(store: &str) -> Error {
    Error::failed(format!("this run lost its lock on {store}, since it was out of touch for too long"))
        .hint("run it again; the store is whole")
        .with_code(Code::Unavailable)
}

/// The locks that a store has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// Any number may add blobs at once.
    Adding,
    /// Keeps out all who add or delete.
    Deleting,
    Index,
    Import,
}

/// A lock that is held until this value is dropped.
pub trait Turn: Send + Sync {
    /// Fails if the lock has been taken away, since its holder seemed to be dead.
    fn confirm(&self) -> Result<()>;

    /// Like [`Turn::confirm`], and gives the time of the store's own clock in seconds since 1970.
    /// That is never later than the moment at which this returns.
    fn store_time(&self) -> Result<i64>;
}

/// Names are paths below the store's root. `None` means that there is no such file.
/// What a call has written is durable when it returns, unless it says otherwise.
pub trait Backend: Send + Sync {
    /// The path or URL of a file, or with "" of the store.
    fn shown(&self, name: &str) -> String;

    fn version(&self, name: &str) -> Result<Option<Version>>;

    fn blob_size(&self, digest: &Digest) -> Result<Option<u64>>;

    fn open(&self, name: &str) -> Result<Option<BlobReader>>;

    /// A whole file of at most `limit` bytes.
    fn read(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>>;

    /// The names of the files in a folder.
    fn list(&self, folder: &str) -> Result<Vec<String>>;

    /// How many threads it pays to read small blobs with.
    fn readers(&self) -> usize;

    fn has_blobs(&self) -> Result<bool>;

    /// Each blob that is not among `except`, with its size.
    fn list_blobs(&self, except: &HashSet<Digest>) -> Result<BTreeMap<Digest, u64>>;

    /// The bytes that unfinished runs and repairs have left.
    fn leftover_size(&self) -> Result<u64>;

    /// `waiting` is called once if another has the lock.
    fn lock(&self, lock: Lock, waiting: &dyn Fn()) -> Result<Box<dyn Turn>>;

    /// Moves verified files from the work folder into the store. Their names are durable after [`Backend::sync_blobs`].
    fn admit(&self, files: &[(Digest, PathBuf)]) -> Result<()>;

    /// [`Backend::admit`], for blobs in memory.
    fn put(&self, blobs: &[(Digest, Bytes)]) -> Result<()>;

    fn sync_blobs(&self) -> Result<()>;

    /// Replaces a file in one step.
    fn replace(&self, name: &str, bytes: &[u8]) -> Result<()>;

    /// Replaces the index in one step, if it is still at `version`. With `false` it is at another version by
    /// now, which may be this call's own doing if an answer was lost.
    fn commit(&self, index: &[u8], version: Option<&Version>) -> Result<bool>;

    /// Keeps a copy as [`LAST_INDEX`], as far as there is room. It need not be durable.
    fn back_up(&self, index: &[u8]);

    /// Makes an empty file and deletes the `old` ones, as far as it can. That need not be durable.
    fn move_mark(&self, new: &str, old: &[String]);

    /// Cuts a file to `length` bytes, making it if need be, and adds to it. Only a folder can do this.
    fn append(&self, name: &str, length: u64, bytes: &[u8]) -> Result<()>;

    /// Keeps a bad blob's bytes below [`DAMAGED`], as far as it can. It is to be deleted next.
    fn keep_damaged(&self, digest: &Digest) -> Result<()>;

    /// Only for a file whose name is never used again, since in a bucket this may take effect at any later time.
    fn delete(&self, name: &str) -> Result<()>;

    /// Like [`Backend::delete`], but a failure does not count.
    fn discard(&self, name: &str);

    /// Deletes blobs, the first ones first. No delete takes effect after `deadline`, by [`Turn::store_time`].
    fn delete_blobs(&self, blobs: &[Digest], deadline: Deadline) -> Result<Deleted>;

    /// Deletes what unfinished runs and repairs have left, while `turn` holds.
    fn clear_leftovers(&self, turn: &dyn Turn) -> Result<()>;
}

/// The seconds of the store's clock between which a delete is allowed.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    pub from: i64,
    pub until: i64,
}

/// How far [`Backend::delete_blobs`] has come.
#[derive(Debug, Default)]
pub struct Deleted {
    /// How many of the blobs are gone.
    pub count: usize,
    /// Why the next one is not. It may be only that the deadline has passed.
    pub refusal: Option<Error>,
    /// A request has had no answer, and so may still arrive until the deadline.
    pub in_doubt: bool,
}
