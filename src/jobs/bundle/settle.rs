//! The last step of an import: one commit with its artifacts, its needs and the note for `import --rollback`.
//!
//! A *need* is the list of artifacts that an `export --listed` bundle says the site requires.

use super::admission::Admission;
use super::batch::Batch;
use super::build_times::ReadBlob;
use super::importer::Options;
use super::older::Moves;
use crate::jobs::upkeep::rollback;
use crate::model::digest::Digest;
use crate::model::manifest::MAX_SIZE;
use crate::needs::clusters::Clusters;
use crate::needs::imported::{Imported, Taken};
use crate::store::changes::Changes;
use crate::store::trust::Trust;
use crate::store::{Cause, Committed, Part, Store};
use crate::util::error::Result;
use crate::util::wording::some_of;

/// The changes that the commit makes, and the warnings to show once it has succeeded.
pub struct Outcome {
    pub changes: Changes,
    pub needs: Vec<Taken>,
    /// The names that go back to older content.
    pub older: Vec<String>,
    pub warnings: Vec<String>,
}

/// Fails unless a store in the state `current` takes the batches: by their signatures, and by the age of their
/// content. Notes each batch's signer in `cause`.
pub fn judge(
    batches: &[Batch],
    options: &Options,
    current: &Committed,
    cause: &mut Cause,
    store: &Store,
    read: ReadBlob<'_>,
) -> Result<Moves> {
    let admission = Admission { trust: Trust::read(&current.state, store)?, given: &options.keys };
    for (batch, source) in batches.iter().zip(&mut cause.sources) {
        let admitted = admission.admit(batch.signature.as_ref());
        source.signer = admitted.map_err(|error| error.context(&batch.name))?;
    }
    let moves = Moves::of(batches, current, store, read)?;
    if !options.allow_older {
        moves.refuse_older()?;
    }
    Ok(moves)
}

/// Adds the batches to `next`, which starts as a copy of the current state `was`.
///
/// `cause` is the history's entry for this import, and has one source for each batch, in the same order.
pub fn apply(
    batches: &[Batch],
    options: &Options,
    (was, next): (&Committed, &mut Committed),
    cause: &mut Cause,
    store: &Store,
) -> Result<Outcome> {
    let read = |digest: &Digest| store.read_blob(digest, MAX_SIZE);
    let moves = judge(batches, options, next, cause, store, &read)?;
    let mut warnings = Vec::new();
    for batch in batches {
        warnings.extend(store.merge(&mut next.index, batch.artifacts.clone())?);
    }
    moves.lineages.write_into(&mut next.index.artifacts);
    let older = moves.older_names;
    if !older.is_empty() {
        let names = some_of(&older, 10);
        warnings.push(format!(
            "back at an earlier build: {names}; if that is not meant, run `stowage import --rollback`"
        ));
    }
    warnings.extend(take_trust(batches, was, next));
    take_clusters(batches, next, store)?;

    let mut taken = Vec::new();
    let mut earlier_needs = None;
    if batches.iter().any(Batch::has_needs) {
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
    Ok(Outcome { changes: Changes::between(&was.index, &next.index), needs: taken, older, warnings })
}

/// Gives a blank store the trusted keys of the copy that it is restored from. Any other store keeps its own.
/// Returns what the user should know of that.
fn take_trust(batches: &[Batch], was: &Committed, next: &mut Committed) -> Option<String> {
    let (name, keys) =
        batches.iter().find_map(|batch| Some((&batch.name, batch.part_of_copy(Part::Trust)?)))?;
    if !was.is_blank() {
        return Some(format!(
            "{name} takes only signed bundles, and this store does not; see `stowage trust`"
        ));
    }
    next.state.parts.insert(Part::Trust, keys);
    Some(format!("like {name}, this store now takes only signed bundles; see `stowage trust list`"))
}

/// Adds the clusters' notes of each copied store.
fn take_clusters(batches: &[Batch], next: &mut Committed, store: &Store) -> Result<()> {
    for copy in batches.iter().filter_map(|batch| batch.copy.as_ref()) {
        if copy.clusters.notes.is_empty() {
            continue;
        }
        let mut clusters = Clusters::read_with_times(next, store)?;
        if clusters.take_all(copy.clusters.clone()) {
            clusters.write(next, store)?;
        }
    }
    Ok(())
}

/// Adds a batch's needs to `needs`: the one of a listed bundle, or all those of a copied store.
fn take_needs(batch: &Batch, needs: &mut Imported, warnings: &mut Vec<String>) -> Result<Vec<Taken>> {
    match (&batch.need, &batch.copy) {
        (Some(need), _) => Ok(Vec::from_iter(needs.take(need.clone(), warnings)?)),
        (None, Some(copy)) => needs.take_all(&copy.needs, warnings),
        (None, None) => Ok(Vec::new()),
    }
}
