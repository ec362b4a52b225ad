//! The *snapshot*: the store as it was before its last import. Plain `import --rollback` goes back to it.

use std::collections::{BTreeSet, HashSet};

use super::way_back::name_of;
use super::{CHANGED_LATER, in_use, left_as_it_is, require_blobs};
use crate::model::digest::Digest;
use crate::needs::imported::Imported;
use crate::store::{Artifact, Committed, Index, Store};
use crate::util::error::Result;

/// The store before its last import.
pub struct Snapshot {
    pub before: Index,
    /// The records that the import left, by their [`Artifact::identity`].
    pub after: BTreeSet<Digest>,
    /// The needs as they were, if the import changed them.
    pub needs: Option<Imported>,
}

impl Snapshot {
    pub fn new(before: &Index, after: &Index, needs: Option<Imported>) -> Self {
        Self {
            before: before.clone(),
            after: after.artifacts.iter().map(Artifact::identity).collect(),
            needs,
        }
    }

    /// Whether a record was pushed by a client and was still there after the import. A rollback does not
    /// restore such a record, since its client may have deleted it.
    fn is_untouched_push(&self, record: &Artifact) -> bool {
        record.pushed && self.after.contains(&record.identity())
    }

    /// The records that a rollback restores.
    pub fn restored(&self) -> impl Iterator<Item = &Artifact> {
        self.before.artifacts.iter().filter(|record| !self.is_untouched_push(record))
    }

    /// Gives each name the records that it had before the import, unless it was changed after the import.
    /// Returns the warnings.
    pub fn restore(self, was: &Committed, next: &mut Committed, store: &Store) -> Result<Vec<String>> {
        let index = &mut next.index;
        let earlier = HashSet::<Digest>::from_iter(self.before.artifacts.iter().map(Artifact::identity));
        let held = HashSet::<Digest>::from_iter(index.artifacts.iter().map(Artifact::identity));
        // A record that was there neither before the import nor right after it came later.
        let is_new = |record: &&Artifact| {
            let identity = record.identity();
            !self.after.contains(&identity) && !earlier.contains(&identity)
        };
        let later = BTreeSet::from_iter(index.artifacts.iter().filter(is_new).map(name_of));
        // Keep the names that changed later, and the pushes that the import left alone. Everything else is
        // replaced by the records from before the import.
        index.artifacts.retain(|record| {
            later.contains(&name_of(record))
                || (self.is_untouched_push(record) && earlier.contains(&record.identity()))
        });
        for record in self.restored().filter(|record| !later.contains(&name_of(record))) {
            if !held.contains(&record.identity()) {
                require_blobs(record, store)?;
            }
            index.artifacts.push(record.clone());
        }
        let running = in_use::keep(was, index, store)?;
        if let Some(mut needs) = self.needs {
            needs.remember(&running.records, &Imported::read(was, store)?)?;
            needs.write(next, store)?;
        }
        let later = left_as_it_is(CHANGED_LATER, later.into_iter().map(|(_, name)| name));
        Ok(later.into_iter().chain(running.warning).collect())
    }
}
