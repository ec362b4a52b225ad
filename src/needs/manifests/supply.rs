//! Fetches and unpacks the sources that must be read in order to learn what Kubernetes manifests deploy.
//!
//! A Flux or Argo CD resource only points at a *source*: a Helm chart, a Git repository, an OCI artifact or a
//! file. Which images it deploys cannot be told without that content. So `download` fetches the source early,
//! and writes the version that the lock file pins into a temporary folder.

use std::path::{Path, PathBuf};

use futures_util::future::join_all;

use super::sources::{SourceWant, chosen};
use crate::discover::gitops::{Source, Supplied};
use crate::fetch::job::Job;
use crate::kinds::chart::helm::ARCHIVE_TYPE;
use crate::kinds::{self, chart, file, git};
use crate::lock::document::Lock;
use crate::model::digest::Digest;
use crate::plan::Plan;
use crate::store::{Kind, Store, View};
use crate::util::error::{Error, IoContext, Result};
use crate::util::fs::blocking;
use crate::util::unpack;

/// What a store has of a source.
enum StoredSource {
    Chart(Digest),
    Archive(Digest),
    File(Digest),
    Commit(Box<git::record::Held>),
    /// An artifact that has no layer of this media type.
    LacksLayer(String),
}

/// Fetches entries ahead of the rest of the run. Returns the store that has them.
pub async fn fetch(job: &mut Job, entries: Vec<SourceWant>, scratch: &Path) -> Result<View> {
    let mut plan = Plan::default();
    for entry in entries {
        entry.add_to(&mut plan);
    }
    plan.merge_equal()?;
    let side = job.beside(&plan, scratch)?;
    for kind in kinds::ALL {
        kind.expand(&side, &mut plan).await?;
    }
    join_all(kinds::ALL.map(|kind| kind.fetch(&side, &plan))).await;
    job.take_in(side).await
}

/// Writes what a store has for an entry's pin into `folder`. `None`: it does not have that.
pub async fn unpack(
    source: &Source,
    entry: &SourceWant,
    view: &View,
    lock: &Lock,
    folder: PathBuf,
) -> Option<Result<Supplied>> {
    let pin = entry.pin(lock)?;
    let content = content(entry, source.layer.as_deref(), view, lock)?;
    let store = view.store.clone();
    Some(blocking(move || write(&content, &store, &folder)).await.map(|path| Supplied { path, pin }))
}

/// The blob that a store has for an entry's pin, if that is a chart's archive.
pub fn chart_archive(entry: &SourceWant, view: &View, lock: &Lock) -> Option<Digest> {
    match content(entry, None, view, lock)? {
        StoredSource::Chart(archive) => Some(archive),
        _ => None,
    }
}

/// `layer_type` is the media type of the layer to take from an artifact, if the source names one.
fn content(entry: &SourceWant, layer_type: Option<&str>, view: &View, lock: &Lock) -> Option<StoredSource> {
    match entry {
        SourceWant::Chart(want) => {
            let pin = chart::pin::standing(&lock.charts, &lock.sources, want)?;
            Some(StoredSource::Chart(chart::answer::pinned(view, want, pin)?.archive.digest))
        }
        SourceWant::Git(want) => {
            let records = git::answer::records(view, want, git::answer::standing(lock, want).ok()??).ok()?;
            git::record::Held::of(records.last()?).map(|held| StoredSource::Commit(held.into()))
        }
        SourceWant::File(want) => {
            let pin = file::pin::standing(&lock.files, &lock.sources, want)?;
            let held = file::answer::lookup(view, &want.url.name())
                .filter(|held| file::answer::meets(held, want, pin.digest))?;
            held.payload
                .as_ref()
                .filter(|blob| view.store.has(blob))
                .map(|blob| StoredSource::File(blob.digest))
        }
        SourceWant::Image(want) => {
            let want = chosen(want, lock)?;
            let held = view.held(Kind::Image, &want.reference.name())?;
            let pin = lock.image_pin(&want)?;
            let slot = held.slot_for(want.arch).filter(|slot| slot.origin == pin.digest)?;
            let layers = view.store.manifest(&slot.manifest.digest).ok()?.layers.clone();
            if let Some(wanted) = layer_type {
                let Some(layer) = layers.iter().find(|layer| layer.media_type == wanted) else {
                    return Some(StoredSource::LacksLayer(wanted.to_owned()));
                };
                return view.store.has(layer).then_some(StoredSource::Archive(layer.digest));
            }
            // With no media type given, a Helm chart's layer is taken, or else the first layer.
            let chart = layers.iter().find(|layer| layer.media_type == ARCHIVE_TYPE);
            let layer = chart.or(layers.first()).filter(|layer| view.store.has(layer))?;
            Some(if chart.is_some() {
                StoredSource::Chart(layer.digest)
            } else {
                StoredSource::Archive(layer.digest)
            })
        }
    }
}

fn write(content: &StoredSource, store: &Store, folder: &Path) -> Result<PathBuf> {
    let path = folder.join("content");
    match content {
        StoredSource::Chart(blob) => {
            return unpack::tar(store.open_blob(blob)?, &path).and_then(|()| unpack::top(&path));
        }
        StoredSource::Archive(blob) => unpack::tar(store.open_blob(blob)?, &path)?,
        StoredSource::File(blob) => {
            std::fs::write(&path, store.read_blob(blob, crate::discover::scan::MAX_SIZE)?)
                .doing("write", &path)?
        }
        StoredSource::Commit(held) => git::checkout::write(store, held, &path)?,
        StoredSource::LacksLayer(media_type) => {
            return Err(Error::failed(format!("it has no layer of the type {media_type}")));
        }
    }
    Ok(path)
}
