//! Frees the blobs that nothing reaches.

use std::collections::HashSet;

use serde::Serialize;

use super::{reach, rollback};
use crate::model::digest::Digest;
use crate::store::{Artifact, Cause, Index, Store, Writer};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::some_of;

pub struct Options {
    /// Artifacts to drop first. A record that has changed since it was chosen stays.
    pub drop: Vec<Artifact>,
    /// What the history calls that.
    pub command: &'static str,
    pub drop_rollback: bool,
    pub dry_run: bool,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub blobs: usize,
    /// Of those blobs, and of what unfinished runs and repairs left.
    pub size: u64,
    /// The bytes that stay only for a rollback.
    pub kept_for_rollback: u64,
    pub drops_rollback: bool,
    pub dry_run: bool,
}

/// Waits until no download, import or push is under way, since each has blobs that nothing reaches yet.
pub fn collect(store: &Store, options: &Options, reporter: &dyn Reporter) -> Result<Report> {
    let writer = (!options.dry_run).then(|| Writer::exclusive(store, reporter)).transpose()?;
    let dropped: HashSet<Digest> = options.drop.iter().map(rollback::identity).collect();
    let mut index = store.index()?;
    let drop_from = |index: &mut Index| {
        index
            .artifacts
            .retain(|artifact| dropped.is_empty() || !dropped.contains(&rollback::identity(artifact)));
        Ok(())
    };
    drop_from(&mut index)?;
    let needed = reached(store, &index).map_err(|error| {
        error.hint(
            "run `stowage verify --repair` and download or import again, or `stowage remove` what needs it",
        )
    })?;
    let point = if options.drop_rollback { None } else { rollback::point(store)? };
    let earlier = point.map(|point| reached(store, &point.before)).transpose().map_err(|error| {
        error.context("before the last import").hint("`stowage gc --drop-rollback` gives the rollback up")
    })?;
    let (kept, going): (Vec<_>, Vec<_>) = (store.list_blobs(&needed)?.into_iter())
        .partition(|(digest, _)| earlier.as_ref().is_some_and(|earlier| earlier.contains(digest)));
    let report = Report {
        blobs: going.len(),
        size: going.iter().map(|(_, size)| size).sum::<u64>() + store.leftover_size()?,
        kept_for_rollback: kept.iter().map(|(_, size)| size).sum(),
        drops_rollback: options.drop_rollback && !matches!(rollback::point(store), Ok(None)),
        dry_run: options.dry_run,
    };
    let Some(writer) = writer else { return Ok(report) };
    // Whatever names a blob goes before the blob does, so that a kill in between loses nothing.
    if options.drop_rollback {
        writer.drop_note()?;
    }
    if !dropped.is_empty() {
        writer.edit_to_free(&Cause::command(options.command), drop_from)?;
    }
    writer.delete_blobs(going.iter().map(|(digest, _)| *digest))?;
    Ok(report)
}

/// Fails if a manifest is unreadable, since what lies below it would look unused.
fn reached(store: &Store, index: &Index) -> Result<HashSet<Digest>> {
    let graph = store.walk(index.roots());
    let Some((digest, error)) = graph.unreadable.first() else {
        return Ok(graph.blobs.iter().map(|blob| blob.descriptor.digest).collect());
    };
    let users = reach::users(index, &[*digest].into(), |blob| store.manifest(&blob.digest));
    let names = some_of(&Vec::from_iter(users.values().flatten()), 5);
    Err(Error::failed(format!(
        "nothing was deleted, because a manifest of {names} is unreadable: {}",
        error.message
    )))
}
