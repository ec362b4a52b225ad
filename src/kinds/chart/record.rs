//! How a chart is kept in the store: as an OCI artifact, whose record notes the name and version in its
//! `Chart.yaml`.

use bytes::Bytes;

use super::helm::{self, Metadata};
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, MAX_CONFIG_SIZE, Manifest};
use crate::store::{Artifact, Key, Kind, Store};
use crate::util::error::{Error, Result};

const NAME: Key<String> = Key::new("name");
const VERSION: Key<String> = Key::new("version");

/// What the store's record of a chart says.
pub struct Held<'a> {
    pub name: &'a str,
    pub version: &'a str,
    pub artifact: &'a Artifact,
    /// The layer that is the chart's `.tgz`.
    pub archive: &'a Descriptor,
}

impl<'a> Held<'a> {
    /// `None` if the record is not a chart's.
    pub fn of(artifact: &'a Artifact) -> Option<Self> {
        let archive = artifact.payload.as_ref().filter(|_| artifact.kind == Kind::Chart)?;
        Some(Self {
            name: artifact.meta.text(&NAME)?,
            version: artifact.meta.text(&VERSION)?,
            artifact,
            archive,
        })
    }

    /// Whether it is held under its repository's path. Such a chart is offered in `/charts/` only if no
    /// other chart has its name and version.
    pub fn is_by_path(&self) -> bool {
        self.artifact.is_chart_by_path()
    }

    pub fn file_name(&self) -> String {
        helm::file_name(self.name, self.version)
    }

    /// Its `.prov` file, if it has one.
    pub fn provenance(&self, store: &Store) -> Result<Option<Descriptor>> {
        Ok(store
            .manifest(&self.artifact.root.digest)?
            .layers
            .clone()
            .into_iter()
            .find(|layer| layer.media_type == helm::PROVENANCE_TYPE))
    }

    /// Its `Chart.yaml`, as JSON.
    pub fn config(&self, store: &Store) -> Result<Bytes> {
        let config = store.manifest(&self.artifact.root.digest)?.config.clone();
        store.read_blob(
            &config.ok_or_else(|| Error::failed("its manifest has no config"))?.digest,
            MAX_CONFIG_SIZE,
        )
    }
}

/// Makes the record of a chart whose manifest is `root`. As in Helm, the chart's own `Chart.yaml` gives its
/// name.
pub fn new(root: Descriptor, archive: &Descriptor, chart: &Metadata) -> Artifact {
    let mut artifact = Artifact::new(Kind::Chart, helm::store_name(&chart.name, &chart.version), root);
    artifact.payload = Some(archive.bare());
    artifact.meta.set(&NAME, chart.name.clone());
    artifact.meta.set(&VERSION, chart.version.clone());
    artifact
}

/// The record of a manifest, if it is a chart's. `read` gives its config.
pub fn of_manifest(
    manifest: &Manifest,
    read: impl FnOnce(&Digest) -> Result<Bytes>,
) -> Result<Option<Artifact>> {
    let config = manifest.config.as_ref().filter(|config| config.media_type == helm::CONFIG_TYPE);
    let archive = manifest.layers.iter().find(|layer| layer.media_type == helm::ARCHIVE_TYPE);
    let (Some(config), Some(archive)) = (config, archive) else { return Ok(None) };
    Ok(Some(new(manifest.descriptor.clone(), archive, &Metadata::of_config(&read(&config.digest)?)?)))
}
