//! What one `download --sbom` has done, for its summary.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::model::digest::Digest;
use crate::model::platform::Arch;

/// How many subjects got their SBOM in each way. A digest counts once, however many names it has.
#[derive(Debug, Default, Serialize)]
pub struct Tally {
    /// The SBOMs that this run has made itself.
    pub made: usize,
    /// Those that it has taken from publishers.
    pub from_publishers: usize,
    /// Those that the store had already.
    pub present: usize,
    pub not_looked_into: Vec<Gap>,
}

/// A subject that was not looked into, or not into all of it.
#[derive(Debug, Serialize)]
pub struct Gap {
    #[serde(rename = "ref")]
    pub name: String,
    pub arches: BTreeSet<Arch>,
    pub digest: Digest,
    pub why: String,
}
