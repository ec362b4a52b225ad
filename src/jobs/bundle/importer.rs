//! The options and state that the steps of one import share. The steps are in `import` and `unpack`.

use crate::crypto::cosign::PublicKey;
use crate::store::{Staging, Store};
use crate::util::error::Result;
use crate::util::progress::Reporter;

/// A public key from `--verify-key`, which a bundle's signature is checked against.
pub struct Key {
    /// The name of the key's file, which the history records.
    pub name: String,
    pub public: PublicKey,
}

/// The flags of `stowage import`.
pub struct Options {
    /// If there are any, one of them must have signed each source.
    pub keys: Vec<Key>,
    /// The name for an image that its archive does not name in full.
    pub name: Option<String>,
}

/// One import in progress.
pub struct Importer<'a> {
    pub store: &'a Store,
    pub options: &'a Options,
    pub reporter: &'a dyn Reporter,
    /// Where blobs wait until the commit. It is opened on first use, so that a source that is refused at once
    /// does not create a store.
    pub staging: Option<Staging>,
}

impl Importer<'_> {
    pub fn staging(&mut self) -> Result<&mut Staging> {
        let staging = self.staging.take().map_or_else(|| Staging::open(self.store, self.reporter), Ok)?;
        Ok(self.staging.insert(staging))
    }
}
