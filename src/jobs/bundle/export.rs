//! The `export` job: writes a store, or a part of it, as a bundle.
//!
//! It chooses the artifacts, leaves out the blobs that the far side (the store that will import the bundle)
//! has already, makes patches if asked to, and streams the tar to its output.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::Serialize;
use serde_json::json;

use super::far_side::{CUT_MANIFESTS, FarSide};
use super::header::{self, Header};
use super::layout::{Layout, LayoutEntry, WriteError};
use super::output::Output;
use super::patcher::{self, Patches};
use super::{SigningKey, bases, by_kind, check, parts, similar};
use crate::compat::containerd::{self, NodeArchive};
use crate::compat::docker_save::DOCKER_SAVE_LISTING;
use crate::jobs::report::lacking::{self, SiteGaps};
use crate::kinds::{self, Exporting};
use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::needs::claim::Claim;
use crate::needs::part;
use crate::patch::Effort;
use crate::plan::want::Selection;
use crate::store::{Artifact, Index, Kind, LAYOUT_FILE, Store, View, lineage};
use crate::util::error::{Error, IoContext, Result};
use crate::util::progress::Reporter;

/// What to export, and how. Most fields are flags of `stowage export`.
pub struct Options {
    pub output: PathBuf,
    pub patterns: Vec<String>,
    pub selection: Selection,
    /// Only these kinds of record, unless it is empty. Images alone make a [`NodeArchive`].
    pub kinds: Vec<Kind>,
    /// Only what clients have pushed.
    pub pushed: bool,
    /// Leave out the SBOMs, which a far side with an older stowage cannot take.
    pub no_sbom: bool,
    /// The size of each part, if the bundle is to be split.
    pub split: Option<u64>,
    /// Reports, earlier bundles, inventories or stores. Their blobs are left out, which makes the bundle a delta.
    pub since: Vec<PathBuf>,
    pub key: Option<SigningKey>,
    pub patch: Option<Effort>,
    /// Set by `--listed`: the artifacts to export in place of those that `patterns` and `selection` choose,
    /// and the claim that they are all that the lists need.
    pub listed: Option<(Vec<Artifact>, Claim)>,
    pub dry_run: bool,
}

impl Options {
    /// The claim that the bundle makes. A bundle of only some kinds is not all that the lists need, so it
    /// makes none: the far side would check no other kind, and its `gc` would drop them.
    fn claim(&self) -> Option<&Claim> {
        self.listed.as_ref().filter(|_| self.kinds.is_empty()).map(|(_, claim)| claim)
    }
}

/// What an export wrote, or would write in a dry run.
#[derive(Debug, Serialize)]
pub struct Report {
    /// The files written. Empty for a stream or a dry run.
    pub files: Vec<PathBuf>,
    pub size: u64,
    /// The number of artifacts that bring at least one blob.
    pub artifacts: usize,
    pub blobs: usize,
    /// The bytes that the far side has already.
    pub left_out_size: u64,
    /// How many blobs go as patches, and the bytes that this saves.
    pub patched: usize,
    pub patch_saved_size: u64,
    /// The digest of the bundle's header, which identifies the bundle in the far side's history.
    pub digest: Option<Digest>,
    pub label: Option<String>,
    pub signed: bool,
    pub dry_run: bool,
    /// For each report of `--since`: what its site has missed or runs, and would still not get.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reports: Vec<SiteGaps>,
}

/// Writes the bundle that `options` describes. Fails if a blob that it needs is missing or corrupt.
pub fn export(store: &Store, options: &Options, reporter: &dyn Reporter) -> Result<Report> {
    refuse_to_overwrite_base(options)?;
    refuse_to_overwrite_store(store, &options.output)?;
    let mut index = chosen(store, options)?;
    if options.no_sbom {
        for record in &mut index.artifacts {
            record.sboms.clear();
        }
    }
    recall_removed_builds(store, &mut index)?;
    let label = options.listed.as_ref().map(|(_, claim)| claim.label.as_str());
    let FarSide { blobs: far, reports } = FarSide::read(store, &options.since, label, reporter)?;
    let mut gaps = Vec::new();
    for (path, report) in &reports {
        gaps.push(lacking::find(path, report, &on_offer(store, options)?)?);
    }
    cut_down(store, &mut index.artifacts, &far, options)?;
    // Sort the blobs that the far side lacks into manifests and other blobs. The tar has the manifests first.
    let mut manifests = BTreeMap::new();
    let mut blobs = BTreeMap::new();
    let mut left_out = 0;
    let graph = store.walk(index.roots());
    let mut faults: check::BadBlobs =
        graph.unreadable.into_iter().map(|(digest, error)| (digest, error.message)).collect();
    for blob in &graph.blobs {
        let Descriptor { digest, size, .. } = blob.descriptor;
        if far.contains(&digest) {
            left_out += size;
        } else if store.has(&blob.descriptor) {
            if blob.walked { &mut manifests } else { &mut blobs }.insert(digest, size);
        } else {
            faults.entry(digest).or_insert_with(|| format!("blob {digest} is missing or cut short"));
        }
    }
    let damaged = |faults: check::BadBlobs| {
        check::touched("the store is damaged", &faults, &index, |blob| store.manifest(&blob.digest))
            .hint("run `stowage verify --repair`, then download again")
    };
    if !faults.is_empty() {
        return Err(damaged(faults));
    }
    // `index.json` lists the artifacts that bring a blob. A delta lists the others in a second file, the
    // base.
    let (new_index, base) = split_off_base(store, index.clone(), &far);
    let claim = options.claim();
    let node_archive = node_archive(store, &index, options, reporter)?;
    let (index_bytes, base) = match &node_archive {
        Some(archive) => (archive.index()?, Some(&index)),
        None => {
            let annotations = claim.map(|claim| (header::CLAIM.into(), json!(claim).to_string()));
            let base = (!options.since.is_empty()).then_some(&base);
            (new_index.to_bytes_with(annotations.into_iter().collect())?, base)
        }
    };
    let whole_size = blobs.values().sum::<u64>();
    let mut patches = BTreeMap::new();
    let mut spooled = HashMap::new();
    if let Some(effort) = options.patch {
        let held = store.index()?.artifacts;
        let mut candidates = bases::choose(store, &new_index.artifacts, &held, &far);
        candidates.retain(|candidate| blobs.contains_key(&candidate.blob.digest));
        let candidates = similar::add_bases(store, candidates, &new_index.artifacts, &held, &far, reporter);
        let Patches { file, made, places } =
            patcher::make(store, &candidates, effort, &scratch(options), reporter)?;
        let file = Rc::new(file);
        // Each patch takes the place of the blob that it rebuilds.
        blobs.retain(|digest, _| !made.contains_key(digest));
        blobs.extend(places.iter().map(|(digest, (_, size))| (*digest, *size)));
        spooled.extend(
            places.into_iter().map(|(digest, (start, size))| {
                (digest, LayoutEntry::Patch(digest, size, file.clone(), start))
            }),
        );
        patches = made;
    }
    let base = base.map(Index::to_bytes).transpose()?;
    let base = base
        .map(|bytes| crate::util::compress::gzip(&bytes))
        .transpose()
        .doing("write", Path::new(header::BASE))?;
    let header = Header {
        bundle: header::version_for(&index.artifacts, !patches.is_empty()),
        index: Digest::of(&index_bytes),
        base: base.as_deref().map(Digest::of),
        manifests,
        blobs,
        patches,
    };
    let header_bytes = header.to_bytes()?;
    let files = [
        (header::LAYOUT, Some(LAYOUT_FILE.into())),
        (header::HEADER, Some(header_bytes.clone())),
        (header::SIGNATURE, options.key.as_ref().map(|key| key.sign(&header_bytes)).transpose()?),
        (header::INDEX, Some(index_bytes)),
        (header::BASE, base),
        (DOCKER_SAVE_LISTING, node_archive.as_ref().and_then(NodeArchive::docker_listing)),
    ];
    let files = files.into_iter().filter_map(|(name, bytes)| Some(LayoutEntry::File(name, bytes?)));
    let carried = header
        .carried()
        .map(|(digest, size)| spooled.remove(digest).unwrap_or(LayoutEntry::Blob(*digest, *size)));
    let mut layout = Layout::new(store, files.chain(carried).collect());
    if let Some(part_size) = options.split {
        parts::add_table(&mut layout, part_size)?;
    }
    let files = match write(&layout, options, reporter) {
        Ok(files) => files,
        Err(WriteError::Corrupt(digest)) => {
            return Err(damaged([(digest, format!("blob {digest} is corrupt"))].into()));
        }
        Err(WriteError::Other(error)) => return Err(error),
    };
    Ok(Report {
        files,
        size: layout.size(),
        artifacts: new_index.artifacts.len() + new_index.foreign.len(),
        blobs: header.carried().count(),
        left_out_size: left_out,
        patched: header.patches.len(),
        patch_saved_size: whole_size.saturating_sub(header.blobs.values().sum()),
        // A claim holds the time of its export, so a dry run cannot predict the digest of a bundle that has
        // one.
        digest: (!options.dry_run || claim.is_none()).then(|| Digest::of(&header_bytes)),
        label: claim.map(|claim| claim.label.clone()),
        signed: options.key.is_some(),
        dry_run: options.dry_run,
        reports: gaps,
    })
}

/// What a report is compared with: all that the lists need, or with no lists all that the store holds.
fn on_offer(store: &Store, options: &Options) -> Result<View> {
    match &options.listed {
        Some((artifacts, _)) => Ok(View::new(store.clone(), artifacts.clone())),
        None => View::read(store.clone()),
    }
}

/// What containerd is to find in a bundle of images. `None` for any other bundle.
fn node_archive(
    store: &Store,
    index: &Index,
    options: &Options,
    reporter: &dyn Reporter,
) -> Result<Option<NodeArchive>> {
    if !containerd::is_meant(&options.kinds) {
        return Ok(None);
    }
    // k3s would take images without their layers, so a delta or a bundle of patches names none.
    if !options.since.is_empty() {
        reporter.warn("only `stowage import` takes a delta; for containerd, k3s or RKE2, leave out --since");
        return Ok(Some(NodeArchive::default()));
    }
    if options.patch.is_some() {
        reporter.warn("only `stowage import` takes patches; for containerd, k3s or RKE2, leave out --patch");
        return Ok(Some(NodeArchive::default()));
    }
    containerd::check_name(&options.output)?;
    let archive = NodeArchive::of(store, &index.artifacts)?;
    let passed_over = by_kind::why_passed_over(&options.output, options.split).filter(|_| !options.dry_run);
    for warning in archive.warnings.iter().map(String::as_str).chain(passed_over) {
        reporter.warn(warning);
    }
    Ok(Some(archive))
}

/// Lets each kind take out of its records' blobs what only other records need.
fn cut_down(store: &Store, records: &mut [Artifact], far: &HashSet<Digest>, options: &Options) -> Result<()> {
    let before = Vec::from_iter(records.iter().map(|record| record.root.digest));
    let scratch = scratch(options);
    let export = Exporting { store, far, scratch: &scratch, is_dry_run: options.dry_run };
    for kind in kinds::ALL {
        kind.cut_down(records, &export)?;
    }
    for (record, before) in records.iter().zip(before) {
        let digest = record.root.digest;
        if digest != before && !options.dry_run {
            store.remember(CUT_MANIFESTS, &digest.hex(), &store.manifest(&digest)?.raw);
        }
    }
    Ok(())
}

/// The folder for temporary blobs and patches: beside the bundle if that is a file, since its disk needs room for them
/// anyway.
fn scratch(options: &Options) -> PathBuf {
    let is_stream =
        options.output == Path::new("-") || options.output.metadata().is_ok_and(|meta| !meta.is_file());
    if is_stream || options.dry_run {
        std::env::temp_dir()
    } else {
        crate::util::fs::parent(&options.output).into()
    }
}

/// Fails if the output is one of the `--since` bundles. A delta is useless without its base.
fn refuse_to_overwrite_base(options: &Options) -> Result<()> {
    let output = &options.output;
    let written = if options.split.is_some() { parts::part_path(output, 0) } else { output.clone() };
    let Some(written) = written.canonicalize().ok().filter(|_| !options.dry_run) else { return Ok(()) };
    let is_written = |path: &Path| path.canonicalize().is_ok_and(|path| path == written);
    match options.since.iter().find(|base| is_written(base) || is_written(&parts::part_path(base, 0))) {
        Some(base) => {
            Err(Error::invalid(format!("-o would overwrite {}, the base of this delta", base.display()))
                .hint("give the delta another name"))
        }
        None => Ok(()),
    }
}

fn refuse_to_overwrite_store(store: &Store, output: &Path) -> Result<()> {
    if store.owns(output) {
        return Err(Error::invalid(format!("-o would overwrite {}, a file of the store", output.display()))
            .hint("give the bundle another name"));
    }
    Ok(())
}

/// The index of the artifacts to export. Entries that other tools wrote go only with a whole store.
fn chosen(store: &Store, options: &Options) -> Result<Index> {
    if let Some((artifacts, _)) = &options.listed {
        let artifacts = by_kind::choose(store, artifacts.clone(), &options.kinds)?;
        return Ok(Index { artifacts, foreign: Vec::new() });
    }
    let Index { mut artifacts, mut foreign } = store.index()?;
    if options.pushed {
        artifacts = part::pushed(artifacts)?;
        foreign.clear();
    }
    let Selection { arches, components, distros, .. } = &options.selection;
    let all = options.patterns.is_empty() && arches.is_empty() && components.is_empty() && distros.is_empty();
    foreign.retain(|_| all && options.kinds.is_empty());
    let artifacts = part::choose(store, artifacts, &options.patterns, &options.selection)?;
    if artifacts.is_empty() && foreign.is_empty() {
        let why = if all { "the store is empty" } else { "the store has nothing that the flags choose" };
        return Err(Error::failed(format!("there is nothing to export: {why}")).hint("see `stowage list`"));
    }
    Ok(Index { artifacts: by_kind::choose(store, artifacts, &options.kinds)?, foreign })
}

/// Adds to each name's lineage what the name had before it was last removed, which only the history knows.
fn recall_removed_builds(store: &Store, index: &mut Index) -> Result<()> {
    let history = store.history()?;
    let removed = history.entries.iter().flat_map(|entry| &entry.changes.removed);
    lineage::extend_back(&mut index.artifacts, removed.map(|named| (named.kind, &named.lineage)));
    Ok(())
}

/// Splits an index in two: the artifacts that bring a new blob, and those whose blobs the far side all has.
fn split_off_base(store: &Store, index: Index, far: &HashSet<Digest>) -> (Index, Index) {
    let brings = |roots: Vec<&Descriptor>| {
        far.is_empty() || store.walk(roots).blobs.iter().any(|blob| !far.contains(&blob.descriptor.digest))
    };
    let (artifacts, held) =
        index.artifacts.into_iter().partition(|artifact| brings(artifact.roots_with_sboms().collect()));
    let (foreign, held_foreign) = index.foreign.into_iter().partition(|entry| brings(vec![entry]));
    (Index { artifacts, foreign }, Index { artifacts: held, foreign: held_foreign })
}

/// Writes the bundle and returns its files. Warns of files that an earlier export left under the same name.
fn write(layout: &Layout, options: &Options, reporter: &dyn Reporter) -> Result<Vec<PathBuf>, WriteError> {
    if options.dry_run {
        return Ok(Vec::new());
    }
    let mut output = Output::new(&options.output, options.split, layout.size())?;
    let meter = reporter.transfer("exporting", Some(layout.size()));
    layout.write(|bytes| {
        meter.advance(bytes.len() as u64);
        output.write(bytes)
    })?;
    let files = output.finish()?;
    // The first part number that this export did not write.
    let next =
        parts::part_path(&options.output, if options.split.is_some() { files.len() as u64 } else { 0 });
    if options.split.is_some() && options.output.is_file() {
        let whole = options.output.display();
        reporter.warn(&format!(
            "{whole} is left from another export, and `import {whole}` would take it: delete it"
        ));
    }
    if next.exists() {
        reporter.warn(&format!(
            "{} and any later parts are left from another export: delete them",
            next.display()
        ));
    }
    Ok(files)
}
