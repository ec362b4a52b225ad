//! Imports the images of an archive that has only Docker's `manifest.json`, as `docker save` before version
//! 25, `podman save` and `crane pull` write. That file names each image's config and layers. The archive has
//! no OCI manifests, so they are made here.

use std::collections::HashMap;
use std::io::Read;

use serde::Deserialize;

use super::oci_layout::{self, Namer};
use crate::model::digest::{Digest, Hasher};
use crate::model::manifest::{Descriptor, MAX_CONFIG_SIZE, Manifest, OCI_CONFIG};
use crate::store::Artifact;
use crate::store::staging::{COPY_AGAIN, Staging};
use crate::util::error::{Error, Result};
use crate::util::paths::resolve;
use crate::util::wording::excerpt;

const LAYER: &str = "application/vnd.oci.image.layer.v1.tar";

/// One image in Docker's `manifest.json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SavedImage {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
}

/// The part of an image's configuration that names its layers.
#[derive(Deserialize)]
struct Config {
    rootfs: RootFs,
}

#[derive(Deserialize)]
struct RootFs {
    /// The digest of each layer when it is not compressed.
    diff_ids: Option<Vec<Digest>>,
}

/// The records of the archive's images: one for each tag, or one that `namer` names if an image has no tag.
/// `listing` is the content of `manifest.json`. The archive's `files` are already in `staging`.
pub fn adopt(staging: &Staging, listing: &[u8], files: &Files, namer: &Namer) -> Result<Vec<Artifact>> {
    let saved: Vec<SavedImage> = serde_json::from_slice(listing).map_err(|cause| {
        Error::failed(format!("{DOCKER_SAVE_LISTING} is not what `docker save` writes: {cause}"))
    })?;
    let mut artifacts = Vec::new();
    for image in saved {
        let tags = image.repo_tags.clone().unwrap_or_default();
        let label = excerpt(tags.first().unwrap_or(&image.config), 200);
        let manifest = manifest(staging, &image, files).map_err(|error| error.context(label))?;
        staging.writer.stage_manifest(&manifest);
        let mut names = tags.iter().map(|tag| parse(tag)).collect::<Result<Vec<_>>>()?;
        if names.is_empty() {
            names.push(namer.name(None, manifest.digest())?);
        }
        for name in names {
            artifacts.push(oci_layout::image(staging, &name, &manifest, namer.reporter)?);
        }
    }
    Ok(artifacts)
}

/// Parses a tag from the archive. A bad one is the archive's fault, and so not an error of usage.
fn parse(tag: &str) -> Result<crate::model::reference::Reference> {
    tag.parse().map_err(|error: Error| Error::failed(error.message))
}

/// Makes an image's OCI manifest, and checks that its layers are those that its config lists.
fn manifest(staging: &Staging, image: &SavedImage, files: &Files) -> Result<Manifest> {
    let fault =
        |name: &str, what: &str| Error::failed(format!("`{}` {what}", excerpt(name, 200))).hint(COPY_AGAIN);
    let file = |name: &str| files.get(name).ok_or_else(|| fault(name, "is not in the archive"));
    let (digest, size) = file(&image.config)?;
    // Where the config's file is named by its digest, the name serves as a checksum.
    let stem = image.config.rsplit('/').next().unwrap_or_default().trim_end_matches(".json");
    if Digest::from_hex(stem).is_ok_and(|named| named != digest) {
        return Err(fault(&image.config, "is corrupt"));
    }
    let config: Config = serde_json::from_slice(&staging.read(&digest, MAX_CONFIG_SIZE)?)
        .map_err(|cause| fault(&image.config, &format!("is not an image's config: {cause}")))?;
    let names = image.layers.as_deref().unwrap_or_default();
    let diff_ids = config.rootfs.diff_ids.unwrap_or_default();
    if names.len() != diff_ids.len() {
        return Err(fault(&image.config, "lists other layers than the archive has"));
    }
    let mut layers = Vec::new();
    for (name, diff_id) in names.iter().zip(diff_ids) {
        let (digest, size) = file(name)?;
        // A layer whose digest is its diff ID is not compressed, so its media type has no suffix.
        let suffix = if digest == diff_id { Some("") } else { packing(staging, &digest, &diff_id)? };
        let suffix =
            suffix.ok_or_else(|| fault(name, "is corrupt: it is not the layer that the config lists"))?;
        layers.push(Descriptor::new(&format!("{LAYER}{suffix}"), digest, size));
    }
    Manifest::artifact(None, Descriptor::new(OCI_CONFIG, digest, size), layers)
}

/// The suffix of a compressed layer's media type. `None` unless the layer is gzip or zstd, and unpacks to
/// `diff_id`.
fn packing(staging: &Staging, digest: &Digest, diff_id: &Digest) -> Result<Option<&'static str>> {
    let Some(place) = staging.place_of(digest) else { return Ok(None) };
    let mut file = place.open_blob(digest)?;
    let mut magic = Vec::new();
    (&mut file).take(2).read_to_end(&mut magic).map_err(|cause| place.unreadable(digest, cause))?;
    let suffix = match magic[..] {
        [0x1f, 0x8b] => "+gzip",
        [0x28, 0xb5] => "+zstd",
        _ => return Ok(None),
    };
    let mut hasher = Hasher::default();
    let unpacked =
        crate::util::compress::reader(magic.chain(file)).and_then(|mut r| std::io::copy(&mut r, &mut hasher));
    Ok((unpacked.is_ok() && hasher.finish() == *diff_id).then_some(suffix))
}

/// The files of an archive that another tool wrote, by their paths in it.
#[derive(Default)]
pub struct Files {
    /// The digest and size of each regular file.
    pub blobs: HashMap<String, (Digest, u64)>,
    /// The path that each link points to.
    pub links: HashMap<String, String>,
}

const MAX_LINKS: usize = 8;

impl Files {
    /// The digest and size of the file at `name`, following links.
    pub fn get(&self, name: &str) -> Option<(Digest, u64)> {
        let name = resolve("", name)?;
        let mut names = std::iter::successors(Some(&name), |name| self.links.get(*name)).take(MAX_LINKS);
        names.find_map(|name| self.blobs.get(name).copied())
    }
}

pub const DOCKER_SAVE_LISTING: &str = "manifest.json";
