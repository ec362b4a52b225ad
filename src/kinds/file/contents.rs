//! What is inside a file: a program, or an archive of programs.

use std::collections::BTreeSet;

use super::Files;
use crate::contents::{Contents, Scanned, Subject};
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::store::{Artifact, View};
use crate::util::error::Result;

impl Scanned for Files {
    fn parts(&self, record: &Artifact) -> Vec<(Digest, BTreeSet<Arch>)> {
        vec![(record.digest(), record.arches.clone())]
    }

    fn without_syft(&self, _: &View, _: &Subject<'_>) -> Result<Option<Contents>> {
        Ok(None)
    }
}
