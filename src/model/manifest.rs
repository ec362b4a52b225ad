//! OCI and Docker manifests and indexes. The raw bytes stay beside the parsed form.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::platform::{Arch, Platform};
use crate::util::error::{Error, Result};

pub use oci_client::manifest::{
    IMAGE_CONFIG_MEDIA_TYPE as OCI_CONFIG, IMAGE_DOCKER_CONFIG_MEDIA_TYPE as DOCKER_CONFIG,
    IMAGE_MANIFEST_LIST_MEDIA_TYPE as DOCKER_LIST, IMAGE_MANIFEST_MEDIA_TYPE as DOCKER_MANIFEST,
    OCI_IMAGE_INDEX_MEDIA_TYPE as OCI_INDEX, OCI_IMAGE_MEDIA_TYPE as OCI_MANIFEST,
};

pub const EMPTY_JSON: &str = "application/vnd.oci.empty.v1+json";
pub const OCTET_STREAM: &str = "application/octet-stream";

/// The annotation in which a trimmed index names the index that it was cut from.
pub const TRIMMED_FROM: &str = "io.stowage.upstream";

/// The largest manifest or index that is read.
pub const MAX_SIZE: u64 = 4 << 20;
/// The largest config that is read into memory.
pub const MAX_CONFIG_SIZE: u64 = 32 << 20;
/// How many indexes may lie above a manifest.
pub const MAX_DEPTH: usize = 4;

/// OCI's pointer to a blob or a manifest: its media type, digest and size.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    #[serde(default)]
    pub media_type: String,
    pub digest: Digest,
    pub size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<Box<Platform>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// Go writes an empty list or map as `null`.
fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

impl Descriptor {
    pub fn new(media_type: &str, digest: Digest, size: u64) -> Self {
        Self {
            media_type: media_type.into(),
            digest,
            size,
            platform: None,
            artifact_type: None,
            urls: Vec::new(),
            annotations: BTreeMap::new(),
        }
    }

    pub fn of(media_type: &str, bytes: &[u8]) -> Self {
        Self::new(media_type, Digest::of(bytes), bytes.len() as u64)
    }

    /// Only the type, digest and size.
    #[must_use]
    pub fn bare(&self) -> Self {
        Self::new(&self.media_type, self.digest, self.size)
    }

    pub fn is_index(&self) -> bool {
        matches!(self.media_type.as_str(), OCI_INDEX | DOCKER_LIST)
    }

    /// Whether its type is that of a manifest or an index.
    pub fn is_manifest(&self) -> bool {
        self.is_index() || matches!(self.media_type.as_str(), OCI_MANIFEST | DOCKER_MANIFEST)
    }

    /// Whether this is a layer that clients fetch from its own URLs and not from the registry, such as a
    /// Windows base layer.
    pub fn is_foreign(&self) -> bool {
        !self.urls.is_empty() && self.has_foreign_type()
    }

    pub fn has_foreign_type(&self) -> bool {
        self.media_type.contains(".foreign.") || self.media_type.contains(".nondistributable.")
    }

    /// Whether it is built for one processor.
    pub fn is_native(&self) -> bool {
        self.platform.as_ref().is_some_and(|platform| !platform.is_portable())
    }

    /// Whether it suits every processor, and is not an attestation.
    pub fn is_portable(&self) -> bool {
        !self.is_native() && self.attests().is_none()
    }

    /// The manifest that this child of an index is about, if it is one of BuildKit's attestations.
    pub fn attests(&self) -> Option<Digest> {
        self.annotations.get("vnd.docker.reference.digest")?.parse().ok()
    }

    pub fn arch(&self) -> Option<Arch> {
        self.platform.as_ref()?.arch()
    }
}

/// A manifest or an index. Its clones share their content.
#[derive(Clone, Debug)]
pub struct Manifest(Arc<Content>);

impl std::ops::Deref for Manifest {
    type Target = Content;

    fn deref(&self) -> &Content {
        &self.0
    }
}

/// A [`Manifest`]'s raw bytes and parsed fields.
#[derive(Debug)]
pub struct Content {
    pub raw: Bytes,
    /// The digest that we computed, and the type that the content shows.
    pub descriptor: Descriptor,
    /// An index's children.
    pub manifests: Vec<Descriptor>,
    pub config: Option<Descriptor>,
    pub layers: Vec<Descriptor>,
    pub artifact_type: Option<String>,
    pub subject: Option<Descriptor>,
    pub annotations: BTreeMap<String, String>,
}

/// The JSON of a manifest or an index.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Document {
    schema_version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    media_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    artifact_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    config: Option<Descriptor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    layers: Option<Vec<Descriptor>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    manifests: Option<Vec<Descriptor>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<Descriptor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    annotations: Option<BTreeMap<String, String>>,
}

impl Manifest {
    /// Tells the type by the content, since registries send `application/json` or worse.
    pub fn parse(raw: impl Into<Bytes>) -> Result<Self> {
        let raw: Bytes = raw.into();
        Self::parse_verified(Digest::of(&raw), raw)
    }

    /// [`Manifest::parse`], for bytes that have just been found to have this digest.
    pub fn parse_verified(digest: Digest, raw: Bytes) -> Result<Self> {
        if raw.len() as u64 > MAX_SIZE {
            return Err(Self::too_large());
        }
        let document: Document = serde_json::from_slice(&raw)
            .map_err(|cause| Error::failed(format!("not an image manifest: {cause}")))?;
        if document.schema_version == 1 {
            return Err(Error::failed("a Docker schema 1 manifest, which current runtimes cannot pull")
                .hint("use a newer tag, or convert the image and name the copy under `alternates:`"));
        }
        let stated = document.media_type.as_deref();
        let media_type = match (&document.manifests, &document.config) {
            (Some(_), None) if stated == Some(DOCKER_LIST) => DOCKER_LIST,
            (Some(_), None) => OCI_INDEX,
            (None, Some(_)) if stated == Some(OCI_MANIFEST) => OCI_MANIFEST,
            (None, Some(config)) if stated == Some(DOCKER_MANIFEST) || config.media_type == DOCKER_CONFIG => {
                DOCKER_MANIFEST
            }
            (None, Some(_)) => OCI_MANIFEST,
            _ => return Err(Error::failed("not an image manifest: it needs either `config` or `manifests`")),
        };
        Ok(Self(Arc::new(Content {
            descriptor: Descriptor::new(media_type, digest, raw.len() as u64),
            raw,
            manifests: document.manifests.unwrap_or_default(),
            config: document.config,
            layers: document.layers.unwrap_or_default(),
            artifact_type: document.artifact_type,
            subject: document.subject,
            annotations: document.annotations.unwrap_or_default(),
        })))
    }

    pub fn too_large() -> Error {
        Error::failed(format!(
            "the manifest is larger than the limit of {}",
            crate::util::wording::size(MAX_SIZE)
        ))
    }

    pub fn too_deep() -> Error {
        Error::failed(format!("indexes are nested deeper than the limit of {MAX_DEPTH}"))
    }

    /// An index of these children, in this order: a Docker list if they are all Docker's.
    pub fn index(children: Vec<Descriptor>) -> Result<Self> {
        Self::trimmed(children, None)
    }

    /// Like [`Manifest::index`], with an annotation that names the index that the children were taken
    /// `from`.
    pub fn trimmed(children: Vec<Descriptor>, from: Option<Digest>) -> Result<Self> {
        let annotations = from.map(|from| [(TRIMMED_FROM.into(), from.to_string())].into());
        let docker = !children.is_empty() && children.iter().all(|child| child.media_type == DOCKER_MANIFEST);
        let media_type = if docker { DOCKER_LIST } else { OCI_INDEX };
        Self::build(media_type, Document { manifests: Some(children), annotations, ..Document::default() })
    }

    /// An OCI artifact's manifest.
    pub fn artifact(
        artifact_type: Option<&str>,
        config: Descriptor,
        layers: Vec<Descriptor>,
    ) -> Result<Self> {
        let document = Document {
            artifact_type: artifact_type.map(str::to_owned),
            config: Some(config),
            layers: Some(layers),
            ..Document::default()
        };
        Self::build(OCI_MANIFEST, document)
    }

    fn build(media_type: &str, document: Document) -> Result<Self> {
        let document = Document { schema_version: 2, media_type: Some(media_type.into()), ..document };
        Self::parse(serde_json::to_vec(&document).map_err(|cause| Error::failed(cause.to_string()))?)
    }

    pub fn digest(&self) -> Digest {
        self.descriptor.digest
    }

    pub fn is_index(&self) -> bool {
        self.descriptor.is_index()
    }

    /// Whether this is the manifest of something that a node runs, and not of a chart or signature.
    pub fn is_image(&self) -> bool {
        self.config.as_ref().is_some_and(|config| {
            matches!(config.media_type.as_str(), OCI_CONFIG | DOCKER_CONFIG | OCTET_STREAM | "")
        })
    }

    /// The config and the layers that a registry holds for this manifest.
    pub fn blobs(&self) -> impl Iterator<Item = &Descriptor> {
        self.config.iter().chain(self.layers.iter().filter(|layer| !layer.is_foreign()))
    }

    /// The layers that [`Manifest::blobs`] leaves out.
    pub fn foreign_layers(&self) -> impl Iterator<Item = &Descriptor> {
        self.layers.iter().filter(|layer| layer.is_foreign())
    }

    /// The children of an index that a client of `arch` may pull.
    ///
    /// These are all children with the best platform for `arch`, such as a gzip and a zstd build. If no
    /// child is for `arch`, they are the children that are bound to no processor.
    pub fn children_for(&self, arch: Arch) -> Vec<&Descriptor> {
        let rank = |child: &Descriptor| Some((child.arch()?, child.platform.as_ref()?.rank()));
        let best = self.child_for(arch).map(rank);
        let mixed = self.manifests.iter().any(Descriptor::is_native);
        let follows = |child: &&Descriptor| match best {
            Some(best) => rank(child) == best,
            // The index has builds for other processors only. A child that states a platform such as
            // `unknown/unknown` is then an attestation or the like, and no build for `arch`.
            None if mixed => child.platform.is_none(),
            None => child.is_portable(),
        };
        self.manifests.iter().filter(follows).collect()
    }

    /// The [`Manifest::children_for`] that are not yet in `seen`, which they are added to. They come in
    /// reverse, so that a stack pops them in order.
    pub fn children_to_visit(&self, arch: Arch, seen: &mut HashSet<Digest>) -> Vec<&Descriptor> {
        self.children_for(arch).into_iter().rev().filter(|child| seen.insert(child.digest)).collect()
    }

    /// The platforms that an index has builds for.
    pub fn platform_names(&self) -> impl Iterator<Item = String> {
        let native = self.manifests.iter().filter(|child| child.is_native());
        native.filter_map(|child| child.platform.as_ref()).map(ToString::to_string)
    }

    /// The child of an index that a node of `arch` would pull.
    pub fn child_for(&self, arch: Arch) -> Option<&Descriptor> {
        let fitting = self.manifests.iter().filter(|child| child.arch() == Some(arch));
        fitting.min_by_key(|child| child.platform.as_ref().map(|platform| platform.rank()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn child(architecture: &str, variant: Option<&str>) -> serde_json::Value {
        let digest = Digest::of(format!("{architecture}{variant:?}").as_bytes());
        json!({"mediaType": OCI_MANIFEST, "digest": digest, "size": 1,
               "platform": {"os": "linux", "architecture": architecture, "variant": variant}})
    }

    #[test]
    fn the_plainest_variant_is_chosen() {
        let children = [
            child("amd64", Some("v3")),
            child("amd64", None),
            child("arm", Some("v6")),
            child("arm", Some("v7")),
        ];
        let index = Manifest::parse(json!({"schemaVersion": 2, "manifests": children}).to_string()).unwrap();
        assert_eq!(index.descriptor.media_type, OCI_INDEX);
        assert_eq!(index.child_for(Arch::Amd64), index.manifests.get(1));
        assert_eq!(index.child_for(Arch::ArmV7), index.manifests.get(3));
        assert_eq!(index.child_for(Arch::Arm64), None);
    }

    #[test]
    fn a_document_that_is_both_index_and_manifest_is_refused() {
        let both = json!({"schemaVersion": 2, "manifests": [], "config": child("amd64", None)});
        assert!(Manifest::parse(both.to_string()).is_err());
    }
}
