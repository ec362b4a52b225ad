//! The `gc` job: drops the records that are no longer needed, and deletes the blobs that nothing reaches.
//!
//! A record is an artifact's entry in the index, and `prune` says which may go. Everything is decided from
//! one reading of the committed state, while `gc` has the store to itself.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::clusters::{ArtifactInUse, NoteSummary};
use super::listing::{ListedArtifact, Listing};
use super::prune::{Demands, Scope};
use super::rollback;
use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::needs::clusters::Clusters;
use crate::needs::imported::Imported;
use crate::needs::rule;
use crate::store::reach;
use crate::store::{Artifact, Cause, Committed, Index, Part, Store, View, Writer};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::some_of;

/// What one run of `gc` may drop.
pub struct Options<'a> {
    pub scope: Scope<'a>,
    /// What the history calls this run.
    pub command: String,
    /// Set if the user confirmed a preview: the [`Artifact::identity`] of each record shown. No other is
    /// dropped.
    pub agreed: Option<HashSet<Digest>>,
    /// Globs for needed artifacts that may be missing without stopping the run.
    pub ignore: &'a [String],
    pub drop_rollback: bool,
    /// Go on even though the store may have lost track of some blobs.
    pub accept_loss: bool,
    pub dry_run: bool,
}

/// What `gc` dropped and freed, or would in a dry run.
#[derive(Debug, Serialize)]
pub struct Report {
    pub removed: Vec<ListedArtifact>,
    pub blobs: usize,
    /// The bytes freed: those of the deleted blobs, and the leftovers of unfinished runs and repairs.
    pub size: u64,
    /// The bytes that stay only for a rollback.
    pub kept_for_rollback: u64,
    /// The bytes of deleted blobs that a bucket with versioning still keeps.
    pub kept_as_versions: u64,
    /// The clusters that the store knows of. With none, nothing stays because it runs.
    pub clusters: Vec<NoteSummary>,
    /// What would have gone if no cluster used it.
    pub kept_for_clusters: Vec<ArtifactInUse>,
    pub drops_rollback: bool,
    pub dry_run: bool,
    /// The [`Artifact::identity`] of each removed record.
    #[serde(skip)]
    pub identities: HashSet<Digest>,
}

/// What one run is going to do.
struct Decision {
    /// The records to drop.
    going: Vec<Artifact>,
    /// The blobs to delete, with their sizes.
    garbage: BTreeMap<Digest, u64>,
    leftover_size: u64,
    kept_for_rollback: u64,
    clusters: Vec<NoteSummary>,
    kept_for_clusters: Vec<ArtifactInUse>,
}

/// Runs `gc`. It first waits until no download, import or push is under way, since those have blobs that the
/// index does not reach yet.
pub fn collect(store: &Store, options: &Options<'_>, reporter: &dyn Reporter) -> Result<Report> {
    let writer = (!options.dry_run).then(|| Writer::exclusive(store, reporter)).transpose()?;
    let mut committed = match &writer {
        Some(writer) => writer.prepare_to_delete(&options.command)?,
        None => store.committed()?,
    };
    // A store of an old format has its state in plain files. Reading it turns them into blobs that only the
    // reading handle has, so keep using that handle.
    let state_store = writer.as_deref().unwrap_or(store);
    if let Some(loss) = committed.state.loss.as_ref().filter(|_| !options.accept_loss) {
        return Err(Error::failed(format!("nothing was dropped or deleted, because {store} may have lost track of some of its blobs: {loss}"))
            .hint("download or import again all that it should hold, which uses those blobs again, and run `stowage cluster sync` for each cluster; then run `stowage gc --accept-loss`"));
    }
    let view = View::new(store.clone(), std::mem::take(&mut committed.index.artifacts));
    let Decision { going, mut garbage, leftover_size, kept_for_rollback, clusters, kept_for_clusters } =
        store.surely(|| decide(&view, (&committed, state_store), options, reporter))?;
    drop(view);

    let blobs_size = garbage.values().sum::<u64>();
    let mut report = Report {
        identities: going.iter().map(Artifact::identity).collect(),
        removed: Listing::of(store, going).artifacts,
        blobs: garbage.len(),
        size: blobs_size + leftover_size,
        kept_for_rollback,
        kept_as_versions: 0,
        clusters,
        kept_for_clusters,
        drops_rollback: options.drop_rollback && committed.state.parts.contains_key(&Part::Rollback),
        dry_run: options.dry_run,
    };
    if let Some(writer) = &writer {
        if !garbage.is_empty() {
            writer.check_can_delete()?;
        }
        // Commit the index before deleting blobs, so that a kill in between leaves no record without its
        // blobs.
        if !report.identities.is_empty() || report.drops_rollback || committed.state.loss.is_some() {
            committed = commit(writer, &committed, &report, &options.command, &mut garbage)?;
        }
        writer.delete_blobs(&committed, &Vec::from_iter(garbage.into_keys()))?;
        writer.clear_leftovers()?;
    }
    if store.keeps_versions() {
        report.size = leftover_size;
        report.kept_as_versions = blobs_size;
    }
    Ok(report)
}

/// Works out which records and blobs go, without changing the store. Fails if something would go while a need
/// is not met.
fn decide(
    view: &View,
    (committed, state_store): (&Committed, &Store),
    options: &Options<'_>,
    reporter: &dyn Reporter,
) -> Result<Decision> {
    let store = &view.store;
    // The blobs that stay if no record goes. They are worked out ahead of the demands (what the lists and the
    // imported bundles need), so that both do not take their memory at once.
    let reached_by_all = reached(store, || view.artifacts.iter(), &committed.index.foreign);
    let imported = Imported::read(committed, state_store)?;
    let demands = Demands::read(view, &imported, options.scope)?;
    let rule = demands.rule(view);
    let notes = Clusters::read_with_times(committed, state_store)?;
    let mut in_use = notes.kept(view);
    let clusters = NoteSummary::of_all(&notes, &in_use);
    let mut stays = demands.decide(&rule, (view, &imported), options.scope, &mut in_use, reporter)?;
    let kept_for_clusters = in_use.iter().map(ArtifactInUse::of).collect();
    if let Some(agreed) = &options.agreed {
        for (held, stays) in view.artifacts.iter().zip(&mut stays) {
            *stays = *stays || !agreed.contains(&held.identity());
        }
    }
    let going = Vec::from_iter(rule::chosen(view, &stays, false).cloned());

    let staying = || rule::chosen(view, &stays, true);
    let needed =
        if going.is_empty() { reached_by_all } else { reached(store, staying, &committed.index.foreign) };
    let mut needed = needed.map_err(|error| {
        error.hint(
            "run `stowage verify --repair` and download or import again, or `stowage remove` what needs it",
        )
    })?;
    needed.extend(state_blobs(committed, state_store)?);
    let rollback_note = committed.state.parts.get(&Part::Rollback);
    // Blobs that only a rollback would restore stay too, but are counted apart.
    let mut for_rollback = HashSet::new();
    if let Some(note) = rollback_note.filter(|_| options.drop_rollback) {
        needed.remove(&note.digest);
    } else if let Some(point) = rollback::point(committed, state_store)? {
        for_rollback = reached(store, || point.restored(), &[]).map_err(|error| {
            error.context("before the last import").hint("`stowage gc --drop-rollback` gives the rollback up")
        })?;
    }
    // Every blob of the store that is not in `needed`.
    let mut garbage = store.list_blobs(&needed)?;
    let kept = garbage.extract_if(.., |digest, _| for_rollback.contains(digest));
    let kept_for_rollback = kept.map(|(_, size)| size).sum();
    let leftover_size = store.leftover_size()?;

    let drops_rollback = options.drop_rollback && rollback_note.is_some();
    if !going.is_empty() || !garbage.is_empty() || leftover_size > 0 || drops_rollback {
        demands.require_met(&rule, view, &stays, options.ignore)?;
    }
    Ok(Decision { going, garbage, leftover_size, kept_for_rollback, clusters, kept_for_clusters })
}

/// Commits the removals in `report`. Adds the replaced state blobs to `garbage`, and takes the current ones
/// out.
fn commit(
    writer: &Writer,
    decided: &Committed,
    report: &Report,
    command: &str,
    garbage: &mut BTreeMap<Digest, u64>,
) -> Result<Committed> {
    writer.release_room();
    let mut cause = Cause { always: true, ..Cause::command(command) };
    let ((), committed) = writer.edit_all(&mut cause, |was, next, _| {
        if was.position() != decided.position() {
            return Err(Error::failed(format!(
                "nothing was dropped, because {} has changed meanwhile",
                **writer
            ))
            .hint("stop whatever else writes to the store, and run again"));
        }
        next.state.loss = None;
        if report.drops_rollback {
            next.state.parts.remove(&Part::Rollback);
        }
        if !report.identities.is_empty() {
            next.index.artifacts.retain(|held| !report.identities.contains(&held.identity()));
            // The imported needs are written again for the new index.
            Imported::read(was, &**writer)?.write(next, &**writer)?;
        }
        Ok(())
    })?;
    garbage.extend(decided.state.parts.values().map(|link| (link.digest, link.size)));
    // The new needs may equal an earlier version, whose blob was counted as garbage.
    for digest in state_blobs(&committed, writer)? {
        garbage.remove(&digest);
    }
    Ok(committed)
}

/// The blobs that hold the store's own state and history. Fails if a segment of the history is unreadable,
/// since the earlier segments would look unused.
fn state_blobs(committed: &Committed, store: &Store) -> Result<Vec<Digest>> {
    let linked = committed.linked_blobs(store);
    match linked.unreadable.into_iter().next() {
        Some((_, error)) => Err(error.context("nothing was deleted, because the history is unreadable")),
        None => Ok(linked.all.iter().map(|(link, _)| link.digest).collect()),
    }
}

/// The blobs that `records` and `foreign` reach. Fails if a manifest is unreadable, since its blobs would
/// look unused.
fn reached<'a, Records: Iterator<Item = &'a Artifact>>(
    store: &Store,
    records: impl Fn() -> Records,
    foreign: &'a [Descriptor],
) -> Result<HashSet<Digest>> {
    let graph = store.walk(records().flat_map(Artifact::roots_with_sboms).chain(foreign));
    let Some((digest, error)) = graph.unreadable.first() else {
        return Ok(graph.blobs.iter().map(|blob| blob.descriptor.digest).collect());
    };
    let index = Index { artifacts: records().cloned().collect(), foreign: foreign.into() };
    let users = reach::users(&index, &[*digest].into(), |blob| store.manifest(&blob.digest));
    let names = some_of(&Vec::from_iter(users.values().flatten()), 5);
    Err(Error::failed(format!(
        "nothing was deleted, because a manifest of {names} is unreadable: {}",
        error.message
    )))
}
