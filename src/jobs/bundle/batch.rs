//! What an import keeps of a source between reading it and the commit.

use super::admission::Signature;
use super::store_copy::StoreCopy;
use crate::needs::imported::Need;
use crate::store::{Artifact, Link, Part};

/// What one source adds to the store. Its blobs are staged already.
pub struct Batch {
    /// The source's name in messages.
    pub name: String,
    pub signature: Option<Signature>,
    pub artifacts: Vec<Artifact>,
    /// Set for a bundle of `export --listed`.
    pub need: Option<Need>,
    /// Set for a store.
    pub copy: Option<StoreCopy>,
    /// The copy's own rollback note, if the import restores that copy.
    pub rollback: Option<Link>,
}

impl Batch {
    pub fn has_needs(&self) -> bool {
        self.need.is_some() || self.part_of_copy(Part::Needs).is_some()
    }

    /// One part of the other store's state, if the source is a store that has it.
    pub fn part_of_copy(&self, part: Part) -> Option<Link> {
        self.copy.as_ref()?.committed.state.parts.get(&part).copied()
    }
}
