//! `import --rollback`: undoes the last import, and keeps what was added after it.
//!
//! Each import that changes the store leaves a rollback note, which holds the index as it was before.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::model::digest::Digest;
use crate::needs::imported::Imported;
use crate::store::changes::Changes;
use crate::store::history::ROLLBACK;
use crate::store::reach;
use crate::store::{Artifact, Cause, Committed, Index, Kind, Part, StateBlobs, Store, Writer};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::some_of;

const FORMAT_VERSION: u32 = 1;

/// The rollback note, as the store keeps it.
#[derive(Serialize, Deserialize)]
struct RollbackNote {
    /// The format's version.
    rollback: u32,
    /// The artifacts as they were, as an index.
    before: Box<RawValue>,
    /// The records that the import left, by their [`Artifact::identity`].
    after: BTreeSet<Digest>,
    /// The needs as they were, if the import changed them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    needs: Option<Imported>,
}

/// A parsed rollback note. `RollbackNote` describes the fields.
pub struct RollbackPoint {
    before: Index,
    after: BTreeSet<Digest>,
    needs: Option<Imported>,
}

impl RollbackPoint {
    /// Whether a record was pushed by a client and was still there after the import. A rollback does not
    /// restore such a record, since its client may have deleted it.
    fn is_untouched_push(&self, record: &Artifact) -> bool {
        record.pushed && self.after.contains(&record.identity())
    }

    /// The records that a rollback restores. `gc` keeps their blobs.
    pub fn restored(&self) -> impl Iterator<Item = &Artifact> {
        self.before.artifacts.iter().filter(|record| !self.is_untouched_push(record))
    }

    /// Gives each name in `index` the records that it had before the import. Returns the names that were
    /// changed after the import, which are left as they are.
    fn apply(&self, index: &mut Index, store: &Store) -> Result<BTreeSet<(Kind, String)>> {
        let earlier = HashSet::<Digest>::from_iter(self.before.artifacts.iter().map(Artifact::identity));
        let held = HashSet::<Digest>::from_iter(index.artifacts.iter().map(Artifact::identity));
        let key = |record: &Artifact| (record.kind, record.name.clone());
        // A record that was there neither before the import nor right after it came later.
        let is_new = |record: &&Artifact| {
            let identity = record.identity();
            !self.after.contains(&identity) && !earlier.contains(&identity)
        };
        let later = BTreeSet::from_iter(index.artifacts.iter().filter(is_new).map(key));
        // Keep the names that changed later, and the pushes that the import left alone. Everything else is
        // replaced by the records from before the import.
        index.artifacts.retain(|record| {
            later.contains(&key(record))
                || (self.is_untouched_push(record) && earlier.contains(&record.identity()))
        });
        for record in self.restored().filter(|record| !later.contains(&key(record))) {
            if !held.contains(&record.identity()) && !store.holds(record.roots()) {
                let name = reach::label(record);
                return Err(Error::failed(format!(
                    "cannot roll back: blobs of {name} are gone from the store"
                ))
                .hint("import the bundle that had it instead"));
            }
            index.artifacts.push(record.clone());
        }
        Ok(later)
    }
}

/// Adds a rollback note to the commit `next`. `before` is the index before the import, and `needs` are the
/// needs before it, if the import changes them.
pub fn set(
    before: &Index,
    needs: Option<Imported>,
    next: &mut Committed,
    blobs: &dyn StateBlobs,
) -> Result<()> {
    let after = next.index.artifacts.iter().map(Artifact::identity).collect();
    let note = serde_json::from_slice(&before.to_bytes()?)
        .and_then(|before| {
            serde_json::to_vec(&RollbackNote { rollback: FORMAT_VERSION, before, after, needs })
        })
        .map_err(|cause| Error::failed(cause.to_string()))?;
    next.state.set(Part::Rollback, note, blobs);
    Ok(())
}

/// Reads the store's rollback note, if it has one.
pub fn point(committed: &Committed, blobs: &dyn StateBlobs) -> Result<Option<RollbackPoint>> {
    const HINT: &str = "`stowage gc --drop-rollback` gives the rollback up";
    let bytes = committed.state.read(Part::Rollback, blobs).map_err(|error| error.hint(HINT))?;
    let Some(bytes) = bytes else { return Ok(None) };
    let parse = || {
        let note = serde_json::from_slice::<RollbackNote>(&bytes)
            .ok()
            .filter(|note| note.rollback == FORMAT_VERSION)?;
        let before = Index::parse(note.before.get().as_bytes()).ok()?;
        Some(RollbackPoint { before, after: note.after, needs: note.needs })
    };
    let damaged = || Error::failed("the rollback note is damaged, or a newer stowage wrote it").hint(HINT);
    parse().map(Some).ok_or_else(damaged)
}

/// Undoes the last import. A name that a download or push has changed since is left as it is, with a warning.
pub fn roll_back(store: &Store, reporter: &dyn Reporter) -> Result<Changes> {
    let writer = Writer::exclusive(store, reporter)?;
    writer.release_room();
    let ((changes, later), _) = writer.edit_all(&mut Cause::command(ROLLBACK), |was, next, _| {
        let point = point(was, &*writer)?.ok_or_else(|| {
            Error::failed("there is no import to roll back")
                .hint("only the last import can be undone, once, and not after `gc --unlisted`")
        })?;
        let later = point.apply(&mut next.index, &writer)?;
        if let Some(needs) = point.needs {
            needs.write(next, &*writer)?;
        }
        next.state.parts.remove(&Part::Rollback);
        Ok((Changes::between(&was.index, &next.index), later))
    })?;
    if !later.is_empty() {
        let names: Vec<String> = later.into_iter().map(|(_, name)| name).collect();
        reporter.warn(&format!(
            "downloaded or pushed after the import, and left as it is: {}",
            some_of(&names, 20)
        ));
    }
    Ok(changes)
}
