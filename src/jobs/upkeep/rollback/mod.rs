//! `import --rollback`: undoes the last import, or one label's last import, and keeps what was added after it.
//!
//! Each import that changes the store leaves a rollback *note*. It has the `snapshot` of the store before the
//! last import, and a `way_back` for each label. A label is the name of a site's need.

mod in_use;
mod note;
mod snapshot;
mod undo;
mod way_back;

use std::collections::BTreeSet;

use crate::needs::imported::Imported;
use crate::store::changes::Changes;
use crate::store::history::ROLLBACK;
use crate::store::{Artifact, Cause, Committed, Index, StateBlobs, Store, Writer, reach};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::{join, some_of};
use snapshot::Snapshot;
use way_back::NO_LABEL;

pub use note::RollbackPoint;

/// Adds an import to the rollback note of the commit `next`. `before` is the index before the import, and
/// `needs` are the needs before it, if the import changes them.
pub fn set(
    before: &Index,
    needs: Option<Imported>,
    next: &mut Committed,
    blobs: &dyn StateBlobs,
) -> Result<()> {
    let needs_after = needs.as_ref().map(|_| Imported::read(next, blobs)).transpose()?;
    // A damaged note is no way back, and must not stop an import.
    let earlier = RollbackPoint::read(next, before, needs.as_ref(), blobs);
    let mut point = earlier.ok().flatten().unwrap_or_default();
    point.add_import(before, &next.index, needs.as_ref().zip(needs_after.as_ref()))?;
    point.snapshot = Some(Snapshot::new(before, &next.index, needs));
    point.write(next, blobs)
}

/// Reads the store's rollback note, if it has one.
pub fn point(committed: &Committed, blobs: &dyn StateBlobs) -> Result<Option<RollbackPoint>> {
    RollbackPoint::read(committed, &committed.index, None, blobs)
}

/// Undoes the last import. A name that a download or push has changed since is left as it is, with a warning.
pub fn roll_back(store: &Store, reporter: &dyn Reporter) -> Result<Changes> {
    commit(store, None, reporter)
}

/// Undoes the last import that changed one label's need, and leaves what the other labels need.
pub fn roll_back_label(store: &Store, label: &str, reporter: &dyn Reporter) -> Result<Changes> {
    commit(store, Some(label), reporter)
}

fn commit(store: &Store, label: Option<&str>, reporter: &dyn Reporter) -> Result<Changes> {
    let writer = Writer::exclusive(store, reporter)?;
    writer.release_room();
    let command = label.map_or_else(|| ROLLBACK.into(), |label| format!("{ROLLBACK} --label {label}"));
    let ((changes, warnings), _) = writer.edit_all(&mut Cause::command(&command), |was, next, _| {
        let mut point = point(was, &*writer)?.unwrap_or_default();
        let labels = labels_to_undo(&point, label)?;
        // Once one label has gone back by itself, the snapshot would bring its import back. So it is used now
        // or never.
        let warnings = match point.snapshot.take().filter(|_| label.is_none()) {
            Some(snapshot) => snapshot.restore(was, next, &writer)?,
            None => undo::labels(&labels, &mut point.ways_back, was, next, &writer)?,
        };
        point.ways_back.retain(|label, _| !labels.contains(label));
        point.last.retain(|label| !labels.contains(label));
        point.write(next, &*writer)?;
        Ok((Changes::between(&was.index, &next.index), warnings))
    })?;
    for warning in warnings {
        reporter.warn(&warning);
    }
    Ok(changes)
}

/// The labels whose ways back the rollback uses up: the given one, or else those of the last import.
fn labels_to_undo(point: &RollbackPoint, label: Option<&str>) -> Result<BTreeSet<String>> {
    let message = match label {
        None if point.snapshot.is_some() || !point.last.is_empty() => return Ok(point.last.clone()),
        Some(label) if label != NO_LABEL && point.ways_back.contains_key(label) => {
            return Ok([label.to_owned()].into());
        }
        None => "there is no import to roll back".to_owned(),
        Some(label) => format!("there is no import of the label `{label}` to roll back"),
    };
    let known = Vec::from_iter(point.ways_back.keys().filter(|label| *label != NO_LABEL));
    let hint = if known.is_empty() {
        "only the last import, and each label's last, can be undone, once, and not after `gc --unlisted`"
            .into()
    } else {
        format!("--label can still undo the last import of {}", join(known))
    };
    Err(Error::failed(message).hint(hint))
}

/// A warning that the rollback has left these names, unless there are none.
fn left_as_it_is(why: &str, names: impl IntoIterator<Item = String>) -> Option<String> {
    let names = Vec::from_iter(BTreeSet::from_iter(names));
    (!names.is_empty()).then(|| format!("{why}, and left as it is: {}", some_of(&names, 20)))
}

/// Why a name that has changed since the import is left.
const CHANGED_LATER: &str = "downloaded or pushed after the import";

/// Fails unless the store still has the blobs of a record that is to come back.
fn require_blobs(record: &Artifact, store: &Store) -> Result<()> {
    if store.holds(record.roots()) {
        return Ok(());
    }
    let name = reach::label(record);
    Err(Error::failed(format!("cannot roll back: blobs of {name} are gone from the store"))
        .hint("import the bundle that had it instead"))
}
