//! `list BUNDLE` and `verify BUNDLE`: look at a bundle with no store, in one pass, and write nothing.
//!
//! A delta's *base* is the blobs that it leaves out, since the far side has them. Without a store, those and
//! the results of patches cannot be checked. Only manifests are kept in memory.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use serde::Serialize;

use super::admission::Admission;
use super::archive::Archive;
use super::check::{self, BadBlobs, RecordBlobs};
use super::header::{self, Contents, Header};
use super::input::{self, ImportSource};
use super::strict::{self, StrictTar};
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, MAX_CONFIG_SIZE, MAX_SIZE, Manifest, OCTET_STREAM};
use crate::model::platform::{Arch, Platform};
use crate::store::history::Signer;
use crate::store::staging::COPY_AGAIN;
use crate::store::trust::TrustedKey;
use crate::store::{Artifact, Graph, Index, REF_NAME, Store, hashing};
use crate::util::error::{Error, Result};
use crate::util::progress::{Meter, Reporter};
use crate::util::wording::{count, size, some_of};

/// The most that a bundle's manifests may add up to.
const MAX_MANIFESTS: u64 = 512 << 20;

/// What a bundle says of itself. The fields are its keys in `--json` output.
#[derive(Serialize)]
pub struct Summary {
    pub name: String,
    /// The digest of its header, as `export` and `import` print it.
    pub digest: Digest,
    pub format: u32,
    /// The label of its need, and when that was exported.
    pub label: Option<String>,
    pub made: Option<String>,
    /// It has a signature, whether or not that was checked.
    pub signed: bool,
    /// The given key that signed it.
    pub signer: Option<Signer>,
    /// The blobs in the tar, and their bytes.
    pub blobs: usize,
    pub size: u64,
    /// The blobs that it leaves out, with their sizes. What is below a manifest among them is unknown.
    pub base: BTreeMap<Digest, u64>,
    /// The blobs that come as patches, each with the blobs that it is rebuilt from.
    pub patches: BTreeMap<Digest, Vec<Digest>>,
    /// The entries of its index that other tools wrote, which `import` takes too.
    pub other_entries: Vec<String>,
}

/// What `verify` has found of a bundle that passed.
#[derive(Serialize)]
pub struct Verdict {
    #[serde(flatten)]
    pub summary: Summary,
    pub artifacts: usize,
    /// The artifacts whose every blob was hashed.
    pub verified_artifacts: usize,
    pub not_checked: Vec<NotChecked>,
}

/// Something that `verify` could not check.
#[derive(Serialize)]
pub struct NotChecked {
    pub reason: Unchecked,
    pub detail: String,
}

/// The sorts of things that `verify` may be unable to check.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unchecked {
    Signature,
    Base,
    Patches,
    /// Blobs that may belong to a manifest of the base.
    Owner,
    PublisherSignatures,
    /// What surrounds the bundle's content: compression, a device, or the table of parts.
    Wrapping,
}

/// A bundle that has been read up to the end of its manifests.
pub struct OpenBundle {
    pub summary: Summary,
    pub index: Index,
    /// Holds the manifests in memory, and nothing else.
    pub manifests: Store,
    header: Header,
    tar: StrictTar,
    meter: Box<dyn Meter>,
    /// The architecture that each image's config names, once the config has come.
    config_arches: HashMap<Digest, Arch>,
    kept_size: u64,
    faults: BadBlobs,
}

/// Whether an argument that may also be a pattern is meant as a bundle.
pub fn is_meant(argument: &str) -> bool {
    let has_bundle_name = |source: &ImportSource| source.name().contains(".tar");
    match ImportSource::at(argument.as_ref()) {
        Ok(ImportSource::Stream(_)) => true,
        Ok(source @ ImportSource::Pieces(_)) => {
            has_bundle_name(&source)
                || super::parts::number(source.path()).is_some()
                || input::is_archive(source.path())
        }
        _ => false,
    }
}

/// Reads the front of the one bundle at `paths`. If there are `keys`, one of them must have signed it.
pub fn open(paths: &[PathBuf], keys: &[TrustedKey], reporter: &dyn Reporter) -> Result<OpenBundle> {
    let [source] = &input::sources(paths)?[..] else {
        return Err(Error::invalid("`list` shows one bundle at a time"));
    };
    OpenBundle::of(source, keys, reporter).map_err(|error| error.context(source.name()))
}

/// Checks every byte of each bundle at `paths`, and fails at the first bundle that is not right.
pub fn verify(paths: &[PathBuf], keys: &[TrustedKey], reporter: &dyn Reporter) -> Result<Vec<Verdict>> {
    let mut verdicts = Vec::new();
    for source in input::sources(paths)? {
        let verdict = OpenBundle::of(&source, keys, reporter).and_then(OpenBundle::verify);
        verdicts.push(verdict.map_err(|error| error.context(source.name()))?);
    }
    Ok(verdicts)
}

impl OpenBundle {
    fn of(source: &ImportSource, keys: &[TrustedKey], reporter: &dyn Reporter) -> Result<Self> {
        if matches!(source, ImportSource::Store(..)) {
            return Err(
                Error::invalid("it is a folder or a bucket, and no bundle").hint("name a store with --store")
            );
        }
        let tar = StrictTar::open(Archive::new(source.open()?))?;
        let signer = Admission { trust: None, given: keys }.admit(tar.files.signature().as_ref())?;
        let Contents { header, index, claim } = tar.files.open()?;
        let header = header.ok_or_else(|| header::corrupt(header::HEADER))?;
        let name_of = |entry: &Descriptor| {
            entry.annotations.get(REF_NAME).cloned().unwrap_or_else(|| entry.digest.to_string())
        };
        let summary = Summary {
            name: source.name(),
            digest: Digest::of(tar.files.get(header::HEADER).unwrap_or_default()),
            format: header.bundle,
            made: claim.as_ref().map(|claim| claim.time()),
            label: claim.map(|claim| claim.label),
            signed: tar.files.get(header::SIGNATURE).is_some(),
            signer,
            blobs: header.carried().count(),
            size: header.carried().map(|(_, size)| *size).fold(0, u64::saturating_add),
            base: BTreeMap::new(),
            patches: header.bases(),
            other_entries: index.foreign.iter().map(name_of).collect(),
        };
        if tar.archive.input.size().is_some_and(|has| has < summary.size) {
            return Err(tar.archive.cut());
        }
        let mut bundle = Self {
            meter: reporter.transfer(&summary.name, Some(summary.size)),
            summary,
            index,
            manifests: Store::empty(),
            header,
            tar,
            config_arches: HashMap::new(),
            kept_size: 0,
            faults: BadBlobs::new(),
        };
        for (digest, size) in bundle.header.manifests.clone() {
            bundle.tar.expect_blob(&digest, size)?;
            bundle.keep_manifest(digest, size)?;
        }
        bundle.require_no_faults("it is corrupt")?;
        bundle.find_base()?;
        Ok(bundle)
    }

    /// Whether the bundle brings every blob of `artifact`, whole or as a patch.
    pub fn brings(&self, artifact: &Artifact) -> bool {
        let blobs = self.manifests.walk(artifact.roots_with_sboms()).blobs;
        blobs.iter().all(|blob| !self.summary.base.contains_key(&blob.descriptor.digest))
    }

    fn note_hash(&mut self, digest: Digest, found: Digest, size: u64) {
        if found != digest {
            let whence = self.tar.archive.input.whence(size);
            self.faults.insert(digest, format!("blob {digest}{whence} does not match its digest"));
        }
    }

    /// Reads and hashes the current entry, whose size the caller has checked.
    fn read_small(&mut self, digest: Digest, size: u64) -> Result<Vec<u8>> {
        let bytes = self.tar.archive.read_all()?;
        self.meter.advance(size);
        self.note_hash(digest, Digest::of(&bytes), size);
        Ok(bytes)
    }

    fn keep_manifest(&mut self, digest: Digest, length: u64) -> Result<()> {
        self.kept_size = self.kept_size.saturating_add(length);
        if length > MAX_SIZE || self.kept_size > MAX_MANIFESTS {
            let limits = format!("{} each, or {} together", size(MAX_SIZE), size(MAX_MANIFESTS));
            return Err(Error::failed(format!("its manifests are larger than the limit of {limits}")));
        }
        let bytes = self.read_small(digest, length)?;
        self.manifests.stage(OCTET_STREAM, bytes);
        Ok(())
    }

    fn require_no_faults(&self, what: &str) -> Result<()> {
        if self.faults.is_empty() {
            return Ok(());
        }
        let read = |blob: &Descriptor| self.manifests.manifest(&blob.digest);
        Err(check::touched(what, &self.faults, &self.index, read).hint(COPY_AGAIN))
    }

    /// Notes the blobs that the bundle leaves out. Only a delta may do that.
    fn find_base(&mut self) -> Result<()> {
        let Graph { blobs, unreadable } = self.manifests.walk(self.index.roots());
        let brought = HashMap::<Digest, u64>::from_iter(self.header.brought());
        for (digest, error) in unreadable.into_iter().filter(|(digest, _)| brought.contains_key(digest)) {
            self.faults.insert(digest, error.message);
        }
        let reached = blobs.iter().map(|blob| (blob.descriptor.digest, blob.descriptor.size));
        let patch_bases = self.header.patches.values().flat_map(|patched| patched.bases.iter().copied());
        for (digest, size) in reached.chain(patch_bases) {
            let fault = match brought.get(&digest) {
                Some(has) if *has == size => continue,
                Some(_) => "has the wrong size",
                None if self.header.base.is_none() => "is missing",
                None => {
                    self.summary.base.insert(digest, size);
                    continue;
                }
            };
            self.faults.insert(digest, format!("blob {digest} {fault}"));
        }
        for (digest, patched) in &self.header.patches {
            if self.header.size_of(&patched.patch).is_none() {
                self.faults.insert(*digest, format!("the patch of blob {digest} is missing"));
            }
        }
        self.require_no_faults("it is not whole")
    }

    /// Reads the rest of the bundle, and checks all of it.
    fn verify(mut self) -> Result<Verdict> {
        let graph = self.manifests.walk(self.index.roots());
        self.hash_blobs(&graph)?;
        self.require_no_faults("it is corrupt")?;
        self.tar.expect_end()?;
        self.tar.check_uncovered_files(self.header.base.is_some(), &self.manifests, &self.index.artifacts)?;
        let ownerless = self.ownerless_blobs(&graph)?;
        let mut verified_artifacts = 0;
        for artifact in &self.index.artifacts {
            verified_artifacts += usize::from(self.check_record(artifact)?);
        }
        let not_checked = self.not_checked(ownerless);
        Ok(Verdict {
            artifacts: self.index.artifacts.len(),
            verified_artifacts,
            not_checked,
            summary: self.summary,
        })
    }

    /// Hashes the blobs that follow the manifests, and keeps what checking the records takes.
    fn hash_blobs(&mut self, graph: &Graph) -> Result<()> {
        let mut configs = HashSet::new();
        let mut kept_manifests = HashSet::new();
        for blob in &graph.blobs {
            if let Ok(manifest) = self.manifests.manifest(&blob.descriptor.digest) {
                configs.extend(
                    manifest.config.iter().filter(|_| manifest.is_image()).map(|config| config.digest),
                );
            } else if blob.descriptor.is_manifest() {
                kept_manifests.insert(blob.descriptor.digest);
            }
        }
        for (digest, size) in self.header.blobs.clone() {
            self.tar.expect_blob(&digest, size)?;
            if kept_manifests.contains(&digest) && size <= MAX_SIZE {
                self.keep_manifest(digest, size)?;
            } else if configs.contains(&digest) && size <= MAX_CONFIG_SIZE {
                let platform = Platform::of_config(&self.read_small(digest, size)?).ok();
                self.config_arches
                    .extend(platform.and_then(|platform| platform.arch()).map(|arch| (digest, arch)));
            } else {
                let found = hashing(size, |buffer| {
                    self.meter.advance(buffer.len() as u64);
                    self.tar.archive.read(buffer)
                })?;
                self.note_hash(digest, found, size);
            }
        }
        Ok(())
    }

    /// Fails if the bundle brings a blob that no artifact uses. Returns how many blobs that is unknown of.
    fn ownerless_blobs(&self, graph: &Graph) -> Result<usize> {
        let mut used = HashSet::<Digest>::from_iter(graph.blobs.iter().map(|blob| blob.descriptor.digest));
        used.extend(self.header.patches.values().map(|patched| patched.patch));
        let brought = self.header.brought().map(|(digest, _)| digest);
        let unused = Vec::from_iter(BTreeSet::from_iter(brought.filter(|digest| !used.contains(digest))));
        if unused.is_empty() {
            return Ok(0);
        }
        let error =
            strict::foreign(&format!("blobs that none of its artifacts uses: {}", some_of(&unused, 5)));
        // A delta may bring a layer whose manifest the far side has, as when it mends a store. That artifact
        // is then in `index.json`, which has those that bring a blob.
        let bringing = Index::parse(self.tar.files.get(header::INDEX).unwrap_or_default())?;
        match (self.manifests.walk(bringing.roots()).unreadable.is_empty(), &self.summary.signer) {
            (true, _) => Err(error),
            (false, Some(_)) => Ok(unused.len()),
            (false, None) => Err(error.hint(
                "they may belong to manifests that it leaves to its base; to take its exporter's word for that, \
                 pass --verify-key",
            )),
        }
    }

    /// Checks a record as far as its manifests are here. Returns whether all its blobs were hashed.
    fn check_record(&self, artifact: &Artifact) -> Result<bool> {
        let blobs = self.manifests.walk(artifact.roots_with_sboms()).blobs;
        let mut manifests = blobs.iter().filter(|blob| blob.walked || blob.descriptor.is_manifest());
        if manifests.all(|blob| self.manifests.has(&blob.descriptor)) {
            check::record(self, artifact)?;
        } else {
            check::record_names(artifact)?;
        }
        Ok(blobs.iter().all(|blob| self.header.size_of(&blob.descriptor.digest).is_some()))
    }

    fn not_checked(&self, ownerless: usize) -> Vec<NotChecked> {
        let Summary { signed, signer, base, patches, .. } = &self.summary;
        let mut all = Vec::new();
        let mut add = |reason, detail: &str| all.push(NotChecked { reason, detail: detail.into() });
        match (signed, signer) {
            (_, Some(_)) => {}
            (true, None) => add(Unchecked::Signature, "its signature: pass --verify-key KEY"),
            (false, None) => add(Unchecked::Signature, "who made it: it is not signed"),
        }
        if !base.is_empty() {
            let blobs = count(base.len(), "blob");
            add(Unchecked::Base, &format!("{blobs} that it leaves to its base, and all that is below them"));
        }
        if !patches.is_empty() {
            let blobs = count(patches.len(), "blob");
            add(Unchecked::Patches, &format!("{blobs} that its patches give: only the patches were hashed"));
        }
        if ownerless > 0 {
            let blobs = count(ownerless, "blob");
            add(Unchecked::Owner, &format!("which artifacts use {blobs}: the base may have their manifests"));
        }
        if self.index.artifacts.iter().any(|artifact| !artifact.signed_by().is_empty()) {
            add(
                Unchecked::PublisherSignatures,
                "the publishers' signatures: `verify` of the store checks those",
            );
        }
        if self.tar.files.get(header::PARTS).is_some() {
            add(Unchecked::Wrapping, "the fingerprints in its table of parts, which no digest covers");
        }
        if self.tar.archive.input.size().is_none() {
            add(Unchecked::Wrapping, "whatever a compressor or a device has around the tar");
        }
        all
    }
}

impl RecordBlobs for OpenBundle {
    fn manifest(&self, digest: &Digest) -> Result<Manifest> {
        self.manifests.manifest(digest)
    }

    fn arch_of_config(&self, digest: &Digest) -> Result<Option<Arch>> {
        Ok(self.config_arches.get(digest).copied())
    }
}
