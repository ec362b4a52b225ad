//! What an import takes from another store besides its artifacts: its needs, its clusters' notes, its history
//! and its rollback note.

use super::header::{self, HeaderFiles};
use crate::jobs::upkeep::rollback;
use crate::needs::clusters::Clusters;
use crate::needs::imported::Imported;
use crate::store::history::Marks;
use crate::store::{Artifact, Blob, Committed, Graph, Index, Link, Part, Staging, StateBlobs};
use crate::util::error::Result;

const HINT: &str =
    "copy it again, or run `stowage verify --repair` on it, which goes on without what is lost";

/// The state of a store that is being imported, from a folder, a bucket or an archive.
pub struct StoreCopy {
    /// The other store's committed state, with the index taken out.
    pub committed: Committed,
    pub needs: Imported,
    pub clusters: Clusters,
}

impl StoreCopy {
    /// Reads the other store's state and stages the blobs that hold it. Also returns that store's index,
    /// including the pushes in its journal.
    pub fn read(files: &HeaderFiles, marks: Marks, staging: &Staging) -> Result<(Self, Index)> {
        let read = |name: &str| Ok(files.get(name).map(<[u8]>::to_vec));
        let index = files.get(header::INDEX).unwrap_or_default();
        let mut committed = Committed::of_copy(index, marks, &read, staging)?;
        let linked = committed.linked_blobs(staging);
        // The history is a chain of blobs, its segments, each of which names the one before. If one is
        // unreadable, the earlier ones are missing from `linked.all`, so the import must stop here.
        if let Some((_, error)) = linked.unreadable.into_iter().next() {
            return Err(error.context("the history").hint(HINT));
        }
        for (link, what) in linked.all {
            let bytes = staging.read_linked(&link).map_err(|error| error.context(what).hint(HINT))?;
            staging.stage_linked(bytes.into());
        }
        let needs = Imported::read(&committed, staging)?;
        let clusters = Clusters::read(&committed, staging)?;
        let index = std::mem::take(&mut committed.index);
        Ok((Self { committed, needs, clusters }, index))
    }

    /// The other store's rollback note, and the blobs that a rollback would restore. `None` if there is no
    /// note, or a blob is missing.
    pub fn rollback(&self, staging: &Staging) -> Option<(Link, Vec<Blob>)> {
        let point = rollback::point(&self.committed, staging).ok()??;
        let roots = point.restored().flat_map(Artifact::roots_with_sboms);
        let blobs = Graph::walk(roots, |blob| staging.manifest(&blob.digest)).whole().ok()?;
        let is_whole =
            blobs.iter().all(|blob| staging.can_get(&blob.descriptor.digest, blob.descriptor.size));
        Some((*self.committed.state.parts.get(&Part::Rollback)?, blobs)).filter(|_| is_whole)
    }
}
