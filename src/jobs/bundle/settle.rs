//! The last step of an import: one commit with its artifacts, its needs and the note for `import --rollback`.
//!
//! A *need* is the list of artifacts that an `export --listed` bundle says the site requires.

use super::store_copy::StoreCopy;
use crate::jobs::upkeep::rollback;
use crate::needs::imported::{Imported, Need, Taken};
use crate::store::changes::{self, Changes};
use crate::store::{Artifact, Cause, Committed, Link, Part, Store};
use crate::util::error::Result;
use crate::util::wording::some_of;

/// What one source adds to the store. Its blobs are there already.
pub struct Batch {
    pub artifacts: Vec<Artifact>,
    /// Set for a bundle of `export --listed`.
    pub need: Option<Need>,
    /// Set for a store.
    pub copy: Option<StoreCopy>,
    /// The copy's own rollback note, if the import restores that copy.
    pub rollback: Option<Link>,
}

/// The changes that the commit makes, and the warnings to show once it has succeeded.
pub struct Outcome {
    pub changes: Changes,
    pub needs: Vec<Taken>,
    pub warnings: Vec<String>,
}

/// Adds the batches to `next`, which starts as a copy of the current state `was`.
///
/// `cause` is the history's entry for this import, and has one source for each batch, in the same order.
pub fn apply(
    batches: &[Batch],
    (was, next): (&Committed, &mut Committed),
    cause: &mut Cause,
    store: &Store,
) -> Result<Outcome> {
    let mut warnings = Vec::new();
    for batch in batches {
        warnings.extend(store.merge(&mut next.index, batch.artifacts.clone())?);
    }
    let reverted = changes::reverted(&was.index, &next.index);
    if !reverted.is_empty() {
        let names = some_of(&reverted, 10);
        warnings.push(format!(
            "back at an earlier build: {names}; if that is not meant, run `stowage import --rollback`"
        ));
    }

    let mut taken = Vec::new();
    let mut earlier_needs = None;
    let has_needs = |batch: &Batch| {
        batch.need.is_some()
            || batch.copy.as_ref().is_some_and(|copy| copy.committed.state.parts.contains_key(&Part::Needs))
    };
    if batches.iter().any(has_needs) {
        let before = Imported::read(was, store)?;
        let mut needs = before.clone();
        for (batch, source) in batches.iter().zip(&mut cause.sources) {
            let set = take_needs(batch, &mut needs, &mut warnings)?;
            let labels = Vec::from_iter(set.iter().map(|need| need.label.as_str()));
            source.label = (!labels.is_empty()).then(|| labels.join(","));
            taken.extend(set);
        }
        // Keep the needs as they were, for the rollback note.
        if !taken.is_empty() || was.is_blank() {
            needs.write(next, store)?;
            earlier_needs = Some(before);
        }
    }

    let has_changed = was.index != next.index || was.state != next.state;
    if has_changed {
        // A blank store that is restored from a copy takes over the copy's rollback note. Any other import
        // leaves a note by which it can be undone.
        match batches.first().and_then(|batch| batch.rollback).filter(|_| was.is_blank()) {
            Some(note) => drop(next.state.parts.insert(Part::Rollback, note)),
            None => rollback::set(&was.index, earlier_needs, next, store)?,
        }
    }
    // The commit gets a line in the history, so keep the history of each copied store too.
    if has_changed || cause.always {
        for (position, copy) in
            batches.iter().enumerate().filter_map(|(at, batch)| Some((at, batch.copy.as_ref()?)))
        {
            // A store that is restored from a copy goes on with the copy's history.
            if position == 0 && was.is_blank() {
                next.continue_history_of(&copy.committed);
            } else {
                next.carry_history_of(&copy.committed, store);
            }
        }
    }
    Ok(Outcome { changes: Changes::between(&was.index, &next.index), needs: taken, warnings })
}

/// Adds a batch's needs to `needs`: the one of a listed bundle, or all those of a copied store.
fn take_needs(batch: &Batch, needs: &mut Imported, warnings: &mut Vec<String>) -> Result<Vec<Taken>> {
    match (&batch.need, &batch.copy) {
        (Some(need), _) => Ok(Vec::from_iter(needs.take(need.clone(), warnings)?)),
        (None, Some(copy)) => needs.take_all(&copy.needs, warnings),
        (None, None) => Ok(Vec::new()),
    }
}
