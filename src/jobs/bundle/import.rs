//! The `import` job: adds bundles, stores, OCI layouts and `docker save` archives to a store, all or nothing.
//!
//! Each source is checked and its blobs are staged, which keeps them aside. Only when all sources have passed
//! do the blobs enter the store, and one commit (see `settle`) then adds the artifacts.

use std::collections::HashSet;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::admission::Admission;
use super::batch::Batch;
use super::check::{self, BadBlobs};
use super::header::{self, Contents, HeaderFiles};
use super::importer::{Importer, Options};
use super::input::{self, ImportSource};
use super::rebuild;
use super::settle::{self, Outcome};
use super::store_copy::StoreCopy;
use super::unpack::{self, Unpacked};
use crate::compat::docker_save::{self, DOCKER_SAVE_LISTING, Files};
use crate::compat::oci_layout::{self, Namer};
use crate::jobs::server_keys;
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, MAX_SIZE};
use crate::needs::imported::{Need, Taken};
use crate::store::changes::Changes;
use crate::store::dry_run::{BlobOrigin, DryRun};
use crate::store::staging::{COPY_AGAIN, Settled, Staging};
use crate::store::trust::Trust;
use crate::store::{ALSO_PUSHED, Artifact, Cause, Index, Store, history};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

/// What an import changed: the artifacts, the blobs that it added, and the needs that it recorded.
#[derive(Debug, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub changes: Changes,
    #[serde(flatten)]
    pub settled: Settled,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Taken>,
    /// Each source's digest and signer, as the history has them.
    pub sources: Vec<history::Source>,
    /// The names that `--allow-older` has moved back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub older: Vec<String>,
}

/// Imports the sources at `paths` into `store`, in one commit.
pub fn import(
    store: &Store,
    paths: &[PathBuf],
    options: &Options,
    reporter: &dyn Reporter,
) -> Result<Report> {
    let sources = input::sources(paths)?;
    let report = import_sources(store, None, &sources, options, reporter)?;
    for source in &sources {
        // The import is committed, so a failure here is only a warning.
        if let ImportSource::Store(_, other) = source
            && let Err(error) = server_keys::carry(other, store, reporter)
        {
            reporter.warn(&format!("the note of the servers' keys was not copied: {error}"));
        }
    }
    Ok(report)
}

/// Like [`import`], into the stand-in of a dry run.
pub fn import_dry(
    dry_run: &Arc<DryRun>,
    paths: &[PathBuf],
    options: &Options,
    reporter: &dyn Reporter,
) -> Result<Report> {
    import_sources(&dry_run.store, Some(dry_run.clone()), &input::sources(paths)?, options, reporter)
}

/// Like [`import`], from a store that is open already.
#[cfg(test)]
pub fn import_store(
    store: &Store,
    other: &Store,
    options: &Options,
    reporter: &dyn Reporter,
) -> Result<Report> {
    import_sources(
        store,
        None,
        &[ImportSource::Store(other.to_string().into(), other.clone())],
        options,
        reporter,
    )
}

fn import_sources(
    store: &Store,
    dry_run: Option<Arc<DryRun>>,
    sources: &[ImportSource],
    options: &Options,
    reporter: &dyn Reporter,
) -> Result<Report> {
    // An index that cannot be read yet is restored or reported once the store is opened for writing.
    let state = store.stated().unwrap_or_default();
    let admission = Admission { trust: Trust::read(&state, store)?, given: &options.keys };
    let mut importer =
        Importer { store, dry_run, is_at_last_source: false, options, reporter, admission, staging: None };
    let mut batches = Vec::new();
    let mut needed = Vec::new();
    let mut cause = Cause::command("import");
    for (position, source) in sources.iter().enumerate() {
        importer.is_at_last_source = position + 1 == sources.len();
        let mut load = || importer.load(source, sources.len() == 1);
        let loaded = match source {
            // `surely` fails if a request to the other store's bucket failed, so that an outage is not taken
            // for a missing blob.
            ImportSource::Store(_, other) => other.surely(load),
            _ => load(),
        };
        let loaded = loaded.map_err(|error| error.context(source.name()))?;
        cause.sources.push(loaded.source);
        batches.push(loaded.batch);
        needed.extend(loaded.blobs);
    }
    let staging = importer.staging()?;
    // Judge the sources while their blobs are still aside, so that a refusal leaves none of them behind.
    let current = staging.writer.successor_of(&staging.writer.committed()?)?;
    let read = |digest: &Digest| staging.read(digest, MAX_SIZE);
    settle::judge(&batches, options, &current, &mut cause, &staging.writer, &read)?;
    drop(current);
    let settled = staging.settle(&needed)?;
    let writer = &staging.writer;
    // An import that only restores blobs leaves the index as it is, and still gets a line in the history.
    cause.always = settled.blobs > 0;
    let (Outcome { changes, needs, older, warnings }, _) = writer
        .edit_all(&mut cause, |was, next, cause| {
            settle::apply(&batches, options, (was, next), cause, writer)
        })?;
    for warning in warnings {
        reporter.warn(&warning);
    }
    Ok(Report { changes, settled, needs, sources: cause.sources, older })
}

/// A source that has passed all checks, and whose blobs are staged.
struct Loaded {
    batch: Batch,
    /// Every blob that the source's artifacts need.
    blobs: Vec<Digest>,
    source: history::Source,
}

impl Importer<'_> {
    /// Checks a source and stages its blobs.
    ///
    /// `alone` says that it is the only source. A store imported alone into a blank store keeps its rollback
    /// too.
    fn load(&mut self, source: &ImportSource, alone: bool) -> Result<Loaded> {
        // `folder` is set for a source that is read in place, as a store is. `marks` are the empty files that
        // a store leaves after each commit, which show whether an older `index.json` was put back.
        let (Unpacked { header_files, mut contents, files }, folder, marks) = match source {
            ImportSource::Store(_, store) => {
                let marks = store.marks()?;
                let header_files = HeaderFiles::of_store(store)?;
                let contents = self.admit(&header_files)?;
                (Unpacked { header_files, contents, files: Files::default() }, Some(store.clone()), marks)
            }
            _ => {
                let unpacked = unpack::unpack(self, source)?;
                let marks = history::Marks::among(unpacked.files.blobs.keys());
                (unpacked, None, marks)
            }
        };
        // Docker's own listing counts only in an archive that is not one of stowage's bundles.
        let saved =
            header_files.get(DOCKER_SAVE_LISTING).filter(|_| folder.is_none() && contents.header.is_none());
        if header_files.get(header::INDEX).is_none() && saved.is_none() {
            return Err(Error::failed(
                "it is not a bundle, a store, an OCI layout or a `docker save` archive",
            )
            .hint("if it holds the parts of a bundle, name them, as in `stowage import FOLDER/*`"));
        }
        let options = self.options;
        let reporter = self.reporter;
        let namer = Namer { given: options.name.as_deref(), source: source.path(), reporter };
        let staging = self.staging()?;
        staging.source = folder;
        let mut copy = None;
        if contents.header.is_some() {
            // The mark that a client also pushed an artifact applies only to the store that took the push.
            for artifact in &mut contents.index.artifacts {
                artifact.meta.remove(&ALSO_PUSHED);
            }
        } else if header_files.get(header::INDEX).is_some() {
            // With an index and no bundle header, the source is a copy of a store, or another tool's OCI
            // layout.
            let (state, index) = StoreCopy::read(&header_files, marks, staging)?;
            copy = Some(state);
            contents.index = index;
        }
        // A sibling in an unpacked bundle is checked as the bundle's blob, before any patch rests on it.
        if let (Some(folder), Some(header)) = (staging.source.clone(), &contents.header)
            && !header.patches.is_empty()
        {
            copy_folder(staging, &folder, &contents, header.carried_bases(), reporter)?;
        }
        // Another tool's entry may share a patched blob, so that is rebuilt before the entry is read.
        rebuild::rebuild(staging, &contents, reporter)?;
        // The entries of the index that other tools wrote have no records yet, so make those.
        let foreign = std::mem::take(&mut contents.index.foreign);
        let adopted = match saved {
            // Docker writes both an OCI index and its own listing, and only the listing always has the names.
            Some(listing)
                if contents.index.artifacts.is_empty() && !foreign.iter().any(oci_layout::has_whole_name) =>
            {
                docker_save::adopt(staging, listing, &files, &namer)?
            }
            _ => oci_layout::adopt(staging, &foreign, &namer)?,
        };
        contents.index.artifacts.extend(adopted);
        if contents.index.artifacts.is_empty() {
            reporter.warn(&format!("{} holds nothing", source.name()));
        }
        let mut blobs = check::whole(staging, &contents, false)?;
        // A store that is restored from a copy keeps the copy's rollback, and so needs the blobs for that
        // too.
        let mut rollback = None;
        if let Some((note, its_blobs)) =
            copy.as_ref().filter(|_| alone).and_then(|copy| copy.rollback(staging))
            && staging.writer.committed()?.is_blank()
        {
            let known = HashSet::<Digest>::from_iter(blobs.iter().map(|blob| blob.descriptor.digest));
            blobs.extend(its_blobs.into_iter().filter(|blob| !known.contains(&blob.descriptor.digest)));
            rollback = Some(note);
        }
        if let Some(folder) = staging.source.take() {
            let sizes = blobs.iter().map(|blob| (blob.descriptor.digest, blob.descriptor.size));
            copy_folder(staging, &folder, &contents, sizes, reporter)?;
        }
        let check = |artifact: &Artifact| check::record(&*staging, artifact);
        crate::util::sync::try_map(&contents.index.artifacts, staging.writer.readers(), check)?;
        let Contents { index: Index { artifacts, .. }, claim, .. } = contents;
        let name = source.name();
        let mut source = describe(source, &header_files, &artifacts);
        source.head = copy.as_ref().and_then(|copy| copy.committed.head());
        let need =
            claim.map(|claim| Need::new(claim, source.bundle.clone(), artifacts.clone())).transpose()?;
        Ok(Loaded {
            batch: Batch { name, signature: header_files.signature(), artifacts, need, copy, rollback },
            blobs: blobs.iter().map(|blob| blob.descriptor.digest).collect(),
            source,
        })
    }
}

/// Builds the entry for a source in the store's history. `settle` adds its signer.
fn describe(source: &ImportSource, files: &HeaderFiles, artifacts: &[Artifact]) -> history::Source {
    let listing =
        [header::HEADER, header::INDEX, DOCKER_SAVE_LISTING].into_iter().find_map(|name| files.get(name));
    let name = source.path().file_name().filter(|name| *name != "-");
    history::Source {
        bundle: name.map_or_else(|| source.name(), |name| name.display().to_string()),
        digest: Digest::of(listing.unwrap_or_default()),
        signed: files.get(header::SIGNATURE).is_some(),
        signer: None,
        label: None,
        head: None,
        artifacts: artifacts
            .iter()
            .map(|artifact| (artifact.kind, artifact.name.clone(), artifact.digest()))
            .collect(),
    }
}

/// Copies from the store `folder` into staging those of `blobs` that are still lacking, and checks each one's
/// digest.
fn copy_folder(
    staging: &mut Staging,
    folder: &Store,
    contents: &Contents,
    blobs: impl IntoIterator<Item = (Digest, u64)>,
    reporter: &dyn Reporter,
) -> Result<()> {
    let lacking: Vec<(Digest, u64)> =
        blobs.into_iter().filter(|(digest, size)| staging.wants(digest, *size)).collect();
    staging.reserve(lacking.iter().copied())?;
    let total = lacking.iter().map(|(_, size)| size).sum();
    let meter = reporter.transfer(&folder.to_string(), Some(total));
    let mut faults = BadBlobs::new();
    for (digest, size) in lacking {
        // An interrupted import has staged this blob already.
        if staging.resume(&digest, size) {
            meter.advance(size);
            continue;
        }
        let mut blob = folder.open_blob(&digest)?;
        let found = staging.receive(Some(digest), size, BlobOrigin::Store(folder), |buffer| {
            meter.advance(buffer.len() as u64);
            blob.read_exact(buffer).map_err(|cause| folder.unreadable(&digest, cause))
        })?;
        if found != digest {
            faults.insert(digest, format!("blob {digest} does not match its digest"));
        }
    }
    if faults.is_empty() {
        return Ok(());
    }
    let read = |blob: &Descriptor| staging.manifest(&blob.digest);
    Err(check::touched("it is corrupt", &faults, &contents.index, read).hint(COPY_AGAIN))
}
