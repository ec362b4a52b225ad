//! Adds bundles, stores, OCI layouts and `docker save` archives to a store, all or nothing.

use std::io::Read;
use std::path::PathBuf;

use serde::Serialize;

use super::check::{self, BadBlobs};
use super::header::{self, Contents, HeaderFiles};
use super::importer::{Importer, Options};
use super::input::{self, Source};
use super::rebuild;
use super::unpack::{self, Unpacked};
use crate::compat::docker_save::{self, DOCKER_SAVE_LISTING, Files};
use crate::compat::oci_layout::{self, Namer};
use crate::jobs::upkeep::imported::{Claim, Imported, Need, Taken};
use crate::jobs::upkeep::rollback;
use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::store::changes::{self, Changes};
use crate::store::staging::{COPY_AGAIN, Settled, Staging};
use crate::store::{Artifact, Blob, Cause, Index, Store, history};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

#[derive(Debug, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub changes: Changes,
    #[serde(flatten)]
    pub settled: Settled,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Taken>,
}

pub fn import(
    store: &Store,
    paths: &[PathBuf],
    options: &Options,
    reporter: &dyn Reporter,
) -> Result<Report> {
    let mut importer = Importer { store, options, reporter, staging: None };
    let (mut batches, mut needed, mut claimed) = (Vec::new(), Vec::new(), Vec::new());
    let mut cause = Cause::command("import");
    for source in input::sources(paths)? {
        let loaded = match &source {
            Source::Store(_, other) => other.surely(|| importer.load(&source)),
            _ => importer.load(&source),
        };
        let Loaded { artifacts, blobs, claim, source } =
            loaded.map_err(|error| error.context(source.name()))?;
        claimed
            .push(claim.map(|claim| Need::new(claim, source.bundle.clone(), artifacts.clone())).transpose()?);
        cause.sources.push(source);
        batches.push(artifacts);
        needed.extend(blobs);
    }
    let staging = importer.staging()?;
    let earlier = claimed.iter().any(Option::is_some).then(|| Imported::read(&staging.writer)).transpose()?;
    let (mut needs, mut taken) = (earlier.clone(), Vec::new());
    for (need, source) in claimed.into_iter().zip(&mut cause.sources) {
        let Some((need, needs)) = need.zip(needs.as_mut()) else { continue };
        let set = needs.take(need, reporter)?;
        source.label = set.as_ref().map(|set| set.label.clone());
        taken.extend(set);
    }
    let earlier = earlier.filter(|_| !taken.is_empty());
    let settled = staging.settle(&needed)?;
    let writer = &staging.writer;
    cause.always = settled.blobs > 0 || earlier.is_some();
    // The need goes first, so that after a kill `preflight --imported` fails until the import has run again.
    needs.iter().try_for_each(|needs| needs.write(writer))?;
    let edited = writer.edit_noting(&cause, |before, index| {
        let mut warnings = Vec::new();
        for artifacts in &batches {
            warnings.extend(writer.merge(index, artifacts.clone())?);
        }
        let back = changes::reverted(before, index);
        if !back.is_empty() {
            let names = crate::util::wording::some_of(&back, 10);
            warnings.push(format!(
                "back at an earlier build: {names}; if that is not meant, run `stowage import --rollback`"
            ));
        }
        let note = (before != index || earlier.is_some())
            .then(|| rollback::note(before, index, earlier.clone()))
            .transpose()?;
        Ok(((Changes::between(before, index), warnings), note))
    });
    let (changes, warnings) =
        edited.inspect_err(|_| earlier.iter().for_each(|needs| drop(needs.write(writer))))?;

    warnings.iter().for_each(|warning| reporter.warn(warning));
    Ok(Report { changes, settled, needs: taken })
}

struct Loaded {
    artifacts: Vec<Artifact>,
    /// All that they need.
    blobs: Vec<Digest>,
    claim: Option<Claim>,
    source: history::Source,
}

impl Importer<'_> {
    /// Checks a source and brings its blobs in.
    fn load(&mut self, source: &Source) -> Result<Loaded> {
        let (Unpacked { header_files, mut contents, files }, folder) = match source {
            Source::Store(_, store) => {
                let header_files = HeaderFiles::of_store(store)?;
                let contents = header_files.open(&self.options.keys)?;
                (Unpacked { header_files, contents, files: Files::default() }, Some(store.clone()))
            }
            _ => (unpack::unpack(self, source)?, None),
        };
        let saved =
            header_files.get(DOCKER_SAVE_LISTING).filter(|_| folder.is_none() && contents.header.is_none());
        if header_files.get(header::INDEX).is_none() && saved.is_none() {
            return Err(Error::failed(
                "it is not a bundle, a store, an OCI layout or a `docker save` archive",
            )
            .hint("if it holds the parts of a bundle, name them, as in `stowage import FOLDER/*`"));
        }
        let (options, reporter) = (self.options, self.reporter);
        let namer = Namer { given: options.name.as_deref(), source: source.path(), reporter };
        let staging = self.staging()?;
        staging.source = folder;
        let foreign = std::mem::take(&mut contents.index.foreign);
        let adopted = match saved {
            // Docker writes both forms, and only its own is sure to have the names.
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
        rebuild::rebuild(staging, &contents, reporter)?;
        let blobs = check::whole(staging, &contents, false)?;
        if let Some(folder) = staging.source.take() {
            copy_folder(staging, &folder, &contents, &blobs, reporter)?;
        }
        let check = |artifact: &Artifact| check::record(staging, artifact);
        crate::util::sync::try_map(&contents.index.artifacts, staging.writer.readers(), check)?;
        let Contents { index: Index { artifacts, .. }, claim, .. } = contents;
        let source = describe(source, &header_files, options, &artifacts);
        Ok(Loaded {
            artifacts,
            blobs: blobs.iter().map(|blob| blob.descriptor.digest).collect(),
            claim,
            source,
        })
    }
}

/// What the store's history says of a source.
fn describe(
    source: &Source,
    files: &HeaderFiles,
    options: &Options,
    artifacts: &[Artifact],
) -> history::Source {
    let listing =
        [header::HEADER, header::INDEX, DOCKER_SAVE_LISTING].into_iter().find_map(|name| files.get(name));
    let key = files.signer(&options.keys);
    let name = source.path().file_name().filter(|name| *name != "-");
    history::Source {
        bundle: name.map_or_else(|| source.name(), |name| name.display().to_string()),
        digest: Digest::of(listing.unwrap_or_default()),
        signed: files.get(header::SIGNATURE).is_some(),
        signer: key.map(|key| history::Signer { key: key.name.clone(), fingerprint: key.public.fingerprint }),
        label: None,
        artifacts: artifacts
            .iter()
            .map(|artifact| (artifact.kind, artifact.name.clone(), artifact.digest()))
            .collect(),
    }
}

fn copy_folder(
    staging: &mut Staging,
    folder: &Store,
    contents: &Contents,
    blobs: &[Blob],
    reporter: &dyn Reporter,
) -> Result<()> {
    let blobs = blobs.iter().map(|blob| (blob.descriptor.digest, blob.descriptor.size));
    let lacking: Vec<(Digest, u64)> = blobs.filter(|(digest, size)| staging.wants(digest, *size)).collect();
    staging.reserve(lacking.iter().copied())?;
    let total = lacking.iter().map(|(_, size)| size).sum();
    let meter = reporter.transfer(&folder.to_string(), Some(total));
    let mut faults = BadBlobs::new();
    for (digest, size) in lacking {
        if staging.resume(&digest, size) {
            meter.advance(size);
            continue;
        }
        let mut blob = folder.open_blob(&digest)?;
        let found = staging.receive(Some(digest), size, |buffer| {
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
