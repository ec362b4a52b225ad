//! The options and state that the steps of one import share. The steps are in `import` and `unpack`.

use std::sync::Arc;

use super::admission::Admission;
use super::header::{Contents, HeaderFiles};
use crate::store::dry_run::DryRun;
use crate::store::trust::TrustedKey;
use crate::store::{Staging, Store};
use crate::util::error::Result;
use crate::util::progress::Reporter;

/// The flags of `stowage import`.
pub struct Options {
    /// If there are any, one of them must have signed each source.
    pub keys: Vec<TrustedKey>,
    /// The name for an image that its archive does not name in full.
    pub name: Option<String>,
    /// Take the sources even if they move a name back to older content.
    pub allow_older: bool,
}

/// One import in progress.
pub struct Importer<'a> {
    pub store: &'a Store,
    /// Set if `store` is this dry run's stand-in.
    pub dry_run: Option<Arc<DryRun>>,
    /// Whether no source follows the one that is being read.
    pub is_at_last_source: bool,
    pub options: &'a Options,
    pub reporter: &'a dyn Reporter,
    /// The keys as they were when the import began. They refuse a source early, and the commit checks again.
    pub admission: Admission<'a>,
    /// Where blobs wait until the commit. It is opened on first use, so that a source that is refused at once
    /// does not create a store.
    pub staging: Option<Staging>,
}

impl Importer<'_> {
    /// Parses a source's header files, unless the store does not take a source with their signature.
    pub fn admit(&self, files: &HeaderFiles) -> Result<Contents> {
        self.admission.admit(files.signature().as_ref())?;
        files.open()
    }

    pub fn staging(&mut self) -> Result<&mut Staging> {
        let staging = match self.staging.take() {
            Some(staging) => staging,
            None => Staging::open(self.store, self.dry_run.clone(), self.reporter)?,
        };
        Ok(self.staging.insert(staging))
    }
}
