//! Makes a bundle of images a *node archive*, which containerd imports with no registry: by `ctr images
//! import`, or from the images folder of k3s or RKE2.
//!
//! containerd makes an image of each entry in `index.json`, unpacks it, and finds it only under that entry's
//! name. So a node archive's `index.json` has one entry for each name that a pod may use, and none for a
//! signature or a keeper. stowage's records travel in another file of the bundle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::json;

use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, Manifest};
use crate::model::reference::Reference;
use crate::needs::part::keeps_digest;
use crate::store::{Artifact, Index, KEEPS, Kind, NODE_ARCHIVE, REF_NAME, Store};
use crate::util::error::{Error, Result};
use crate::util::wording::{join, some_of};

/// The annotation that containerd takes an image's whole name from.
const IMAGE_NAME: &str = "io.containerd.image.name";
/// The endings by which k3s and RKE2 choose how to decompress a file.
const COMPRESSED: [&str; 7] = [".lz4", ".bz2", ".tbz", ".gz", ".tgz", ".zst", ".tzst"];
/// How the media types of a file system's layers start.
const LAYER_TYPES: [&str; 2] = ["application/vnd.oci.image.layer.", "application/vnd.docker.image.rootfs."];

/// Whether a bundle of only these kinds is a node archive.
pub fn is_meant(kinds: &[Kind]) -> bool {
    !kinds.is_empty() && kinds.iter().all(|kind| *kind == Kind::Image)
}

/// Refuses a file name for which k3s and RKE2 would take the archive for a compressed one.
pub fn check_name(output: &Path) -> Result<()> {
    let name = output.to_string_lossy().to_ascii_lowercase();
    if COMPRESSED.iter().any(|end| name.ends_with(end)) {
        let shown = output.display();
        return Err(Error::invalid(format!(
            "the archive is not compressed, but the name {shown} says that it is"
        ))
        .hint("end the name in .tar, or pipe `-o -` through the compressor"));
    }
    Ok(())
}

/// What a node's runtime reads of a bundle, beside the blobs.
#[derive(Default)]
pub struct NodeArchive {
    /// The manifest or index that each name stands for.
    names: BTreeMap<String, Descriptor>,
    /// The entries of `manifest.json`, as `docker save` writes them. RKE2 finds its own programs by these.
    listing: Vec<serde_json::Value>,
    /// What the user must know before taking the archive to a node.
    pub warnings: Vec<String>,
}

impl NodeArchive {
    /// Names each of `records` that a node can run.
    pub fn of(store: &Store, records: &[Artifact]) -> Result<Self> {
        let mut archive = Self::default();
        let mut images = Vec::new();
        for record in records.iter().filter(|record| record.kind == Kind::Image) {
            let platforms = runnable_platforms(store, record)?;
            match &platforms[..] {
                [] => continue,
                [only] => archive.list(record, only),
                _ if record.name.contains("/rke2-runtime:") => archive.warnings.push(format!(
                    "RKE2 starts only from an archive that has {} for one architecture: pass --arch",
                    record.name
                )),
                _ => {}
            }
            images.push(record);
        }
        // A name that is taken stays as it is, so current images come first, and own names before aliases.
        images.sort_by_key(|image| image.superseded);
        for image in &images {
            archive.name(image, &image.name);
        }
        for image in &images {
            for alias in &image.aliases {
                archive.name(image, alias);
            }
        }
        archive.warn_of_gaps(&images);
        Ok(archive)
    }

    /// Adds `image` under the tag in `name`, and under each digest that pods may ask that repository for.
    fn name(&mut self, image: &Artifact, name: &str) {
        let Ok(reference) = name.parse::<Reference>() else { return };
        if reference.tag.is_some() && !image.superseded {
            self.names.entry(reference.name()).or_insert_with(|| image.tagged().bare());
        }
        // k3s logs an error for a name that has no tag, so only the digests that are relied on get one.
        if keeps_digest(image) || image.superseded {
            let origins = image.slots.iter().map(|slot| slot.origin);
            for digest in origins.chain(reference.digest) {
                let pinned = reference.with_digest(digest).to_string();
                self.names.entry(pinned).or_insert_with(|| target_of(image, digest));
            }
        }
    }

    /// Adds an image that has one platform to Docker's listing, which can hold no other.
    fn list(&mut self, image: &Artifact, platform: &Manifest) {
        if image.superseded || image.name.contains('@') {
            return;
        }
        let path = |blob: &Descriptor| format!("blobs/sha256/{}", blob.digest.hex());
        self.listing.push(json!({
            "Config": platform.config.as_ref().map(path),
            "RepoTags": [image.name],
            "Layers": Vec::from_iter(platform.layers.iter().map(path)),
        }));
    }

    /// Warns of images that lack an architecture that others have, since `ctr` stops at such an image.
    fn warn_of_gaps(&mut self, images: &[&Artifact]) {
        let arches = BTreeSet::from_iter(images.iter().flat_map(|image| image.arches.iter().copied()));
        let has_gap = |image: &&&Artifact| arches.iter().any(|arch| !image.suits(*arch));
        let partial = Vec::from_iter(images.iter().filter(has_gap).map(|image| &image.name));
        if !partial.is_empty() {
            self.warnings.push(format!(
                "`ctr images import` stops at an image that its node cannot run, and these are not for all of {}: {}; \
                 pass the node's --arch",
                join(&arches),
                some_of(&partial, 5)
            ));
        }
    }

    /// The bundle's `index.json`. Its entries are marked so that `stowage import` passes them over.
    pub fn index(&self) -> Result<Vec<u8>> {
        let mut foreign = Vec::new();
        for (name, target) in &self.names {
            let annotations = [IMAGE_NAME, REF_NAME, KEEPS].map(|key| (key.to_owned(), name.clone()));
            foreign.push(Descriptor { annotations: annotations.into(), ..target.clone() });
        }
        Index { artifacts: Vec::new(), foreign }.to_bytes_with([(NODE_ARCHIVE.into(), "true".into())].into())
    }

    /// The bundle's `manifest.json`, unless no image fits in it.
    pub fn docker_listing(&self) -> Option<Vec<u8>> {
        (!self.listing.is_empty()).then(|| json!(self.listing).to_string().into_bytes())
    }
}

/// Whether a blob is a layer of an image's file system.
pub fn is_file_system(layer: &Descriptor) -> bool {
    LAYER_TYPES.iter().any(|start| layer.media_type.starts_with(start))
}

/// The manifests of an image that have a file system. An artifact that is only stored like an image has none.
fn runnable_platforms(store: &Store, image: &Artifact) -> Result<Vec<Manifest>> {
    let mut platforms = Vec::new();
    for slot in image.slots.iter().filter(|slot| slot.manifest.attests().is_none()) {
        let manifest = store.manifest(&slot.manifest.digest)?;
        if manifest.is_image() && manifest.layers.iter().all(is_file_system) {
            platforms.push(manifest);
        }
    }
    Ok(platforms)
}

/// What a pull of `digest` gives: that platform's manifest, or else the index that the image answers with.
fn target_of(image: &Artifact, digest: Digest) -> Descriptor {
    let mut platforms = image.slots.iter().map(|slot| &slot.manifest);
    platforms.find(|manifest| manifest.digest == digest).unwrap_or(image.tagged()).bare()
}
