//! What the steps of one import share.

use crate::crypto::cosign::PublicKey;
use crate::store::{Staging, Store};
use crate::util::error::Result;
use crate::util::progress::Reporter;

pub struct Key {
    /// Its file's name.
    pub name: String,
    pub public: PublicKey,
}

pub struct Options {
    /// If there are any, one of them must have signed each source.
    pub keys: Vec<Key>,
    /// For images that an archive has no whole name for.
    pub name: Option<String>,
}

pub struct Importer<'a> {
    pub store: &'a Store,
    pub options: &'a Options,
    pub reporter: &'a dyn Reporter,
    /// Opened late, so that what is refused at first sight does not even make a store.
    pub staging: Option<Staging>,
}

impl Importer<'_> {
    pub fn staging(&mut self) -> Result<&mut Staging> {
        let staging = self.staging.take().map_or_else(|| Staging::open(self.store, self.reporter), Ok)?;
        Ok(self.staging.insert(staging))
    }
}
