//! Lists the files in an image's layer, for the search for the program that a container starts.
//!
//! Unpacking a layer is slow. So the reading stops as soon as the search has what it needs, and images that
//! have the same layer share its listing.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::entries::{self, Member, MemoryBudget};
use crate::model::digest::{Digest, Hasher};
use crate::store::{BlobReader, REPAIR_HINT, Store};
use crate::util::error::{Error, Result};
use crate::util::sync::{Keyed, Shared};
use crate::util::wording::excerpt;

/// Once the shared listings take about this much memory, they are all dropped.
const MAX_SHARED_BYTES: usize = 32 << 20;

/// The first members of a layer, or all of them.
pub struct Listing {
    pub members: Vec<Member>,
    /// False if the reading was stopped early.
    is_whole: bool,
    /// Why the layer, which has the right digest, cannot be read as a tar beyond `members`.
    pub flaw: Option<String>,
}

/// The listings that one run has made, by the layer's digest.
#[derive(Default)]
pub struct Listings {
    by_layer: Keyed<Digest, Shared<Option<Arc<Listing>>>>,
    bytes: AtomicUsize,
}

impl Listings {
    /// Lists a layer to its end, or until `is_enough` is true. That gets the members so far, and the position
    /// of the first one that is new to it.
    pub fn get(
        &self,
        store: &Store,
        layer: &Digest,
        mut is_enough: impl FnMut(&[Member], usize) -> bool,
    ) -> Result<Arc<Listing>> {
        let place = self.by_layer.get_or(*layer, Shared::default);
        // Whoever wants the same layer waits here, and then finds it listed.
        let mut held = place.get();
        // An earlier search may have stopped early in this layer. If that is too little, it is read again.
        if let Some(listing) = held.as_ref()
            && (is_enough(&listing.members, 0) || listing.is_whole)
        {
            return Ok(listing.clone());
        }
        let listing = Arc::new(read(store, layer, is_enough)?);
        let bytes: usize = listing.members.iter().map(|(path, _)| size_of::<Member>() + path.len()).sum();
        if self.bytes.fetch_add(bytes, Ordering::Relaxed) + bytes > MAX_SHARED_BYTES {
            self.by_layer.retain(|_| false);
            self.bytes.store(0, Ordering::Relaxed);
        }
        Ok(held.insert(listing).clone())
    }
}

fn read(
    store: &Store,
    layer: &Digest,
    mut is_enough: impl FnMut(&[Member], usize) -> bool,
) -> Result<Listing> {
    let mut blob = WatchedBlob { blob: store.open_blob(layer)?, hasher: Hasher::default(), failure: None };
    let mut members = Vec::new();
    let mut budget = MemoryBudget::default();
    let take = |(path, entry): Member| {
        budget.add(&path, &entry)?;
        members.push((path, entry));
        let is_done = is_enough(&members, members.len() - 1);
        Ok(if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    };
    let flaw = match crate::util::compress::reader(&mut blob).and_then(|tar| entries::visit(tar, take)) {
        Ok(ControlFlow::Break(())) => return Ok(Listing { members, is_whole: false, flaw: None }),
        Ok(ControlFlow::Continue(())) => None,
        Err(cause) if cause.kind() == io::ErrorKind::OutOfMemory => return Err(past_limit(layer, &cause)),
        Err(cause) => Some(excerpt(&cause.to_string(), 100).to_string()),
    };
    // A damaged copy may lack the very file that is looked for, and must not get the verdict of the real one.
    if blob.finish().map_err(|cause| store.unreadable(layer, cause))? != *layer {
        return Err(Error::failed(format!("blob {layer} is corrupt")).hint(REPAIR_HINT));
    }
    Ok(Listing { members, is_whole: true, flaw })
}

/// The error for a layer that would take too much memory.
pub fn past_limit(layer: &Digest, cause: &io::Error) -> Error {
    Error::failed(format!("cannot look for the entrypoint in layer {layer}: {cause}"))
        .hint("fetch it with `stowage download --no-deep`, and waive the image for preflight")
}

/// Hashes a blob as it is read, and tells a failure of the store from a flaw in the content.
struct WatchedBlob {
    blob: BlobReader,
    hasher: Hasher,
    failure: Option<io::Error>,
}

impl WatchedBlob {
    /// Reads the rest, and returns the digest of all.
    fn finish(mut self) -> io::Result<Digest> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        io::copy(&mut io::BufReader::with_capacity(128 << 10, self.blob), &mut self.hasher)?;
        Ok(self.hasher.finish())
    }
}

impl Read for WatchedBlob {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.blob.read(buffer) {
            Ok(count) => {
                self.hasher.update(&buffer[..count]);
                Ok(count)
            }
            Err(failure) => {
                self.failure = Some(failure);
                Err(io::Error::other("the store cannot be read"))
            }
        }
    }
}
