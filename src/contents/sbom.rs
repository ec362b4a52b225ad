//! An SBOM, the list of one subject's packages, and its form in the store.
//!
//! It lies there as an OCI manifest with one layer, which is JSON compressed with zstd.

use serde::{Deserialize, Serialize};

use super::package::Package;
use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, EMPTY_JSON, Manifest};
use crate::store::Store;
use crate::util::error::{Error, Result};

const ARTIFACT_TYPE: &str = "application/vnd.stowage.sbom.v1";
const LAYER_TYPE: &str = "application/vnd.stowage.sbom.v1+json+zstd";
/// The most that an SBOM may take as JSON.
const MAX_SIZE: u64 = 128 << 20;

/// The packages of one subject.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sbom {
    pub author: Author,
    /// An image's distro, as `ID-VERSION_ID` of its `os-release`, such as `debian-12`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distro: Option<String>,
    pub packages: Vec<Package>,
    /// One sentence for each part of the subject that was not looked into, such as an archive in an archive.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<String>,
}

/// Who has listed the packages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Author {
    /// syft, of this version.
    Syft(String),
    /// The image's publisher, in an SBOM that came along with the image.
    Publisher,
    /// stowage has read it from the artifact itself.
    Itself,
}

/// The JSON in the layer.
#[derive(Serialize, Deserialize)]
struct Document {
    /// The digest that was looked into.
    subject: Digest,
    sbom: Sbom,
}

impl Sbom {
    pub fn new(author: Author, packages: Vec<Package>) -> Self {
        Self { author, distro: None, packages, unread: Vec::new() }
    }

    /// Says what a result leaves out, if `number` of its subjects are packages that only name themselves.
    pub fn by_name_only_note(number: usize) -> Option<String> {
        let packages = crate::util::wording::count(number, "mirrored package");
        let limit = "the programs and libraries inside a deb, an rpm or a wheel are not looked into";
        (number > 0).then(|| format!("{packages} counted by name only: {limit}."))
    }

    /// Stages the SBOM of `subject` in the store, and returns its manifest. Equal SBOMs give equal bytes.
    pub fn stage(mut self, store: &Store, subject: Digest) -> Result<Descriptor> {
        self.packages.sort();
        self.packages.dedup();
        let json = serde_json::to_vec(&Document { subject, sbom: self }).map_err(unwritable)?;
        if json.len() as u64 > MAX_SIZE {
            return Err(unwritable(format!(
                "it is past the limit of {}",
                crate::util::wording::size(MAX_SIZE)
            )));
        }
        let layer = store.stage(LAYER_TYPE, zstd::encode_all(&json[..], 9).map_err(unwritable)?);
        let manifest = Manifest::artifact(Some(ARTIFACT_TYPE), store.stage(EMPTY_JSON, "{}"), vec![layer])?;
        Ok(store.stage_manifest(&manifest))
    }

    /// Reads and verifies what [`Sbom::stage`] has stored for `subject`.
    pub fn read(store: &Store, manifest: &Descriptor, subject: &Digest) -> Result<Self> {
        let manifest = store.manifest(&manifest.digest).map_err(|error| unreadable(error.message))?;
        let layer = manifest.layers.iter().find(|layer| layer.media_type == LAYER_TYPE);
        let layer = layer.ok_or_else(|| unreadable("it has a form that this stowage does not know"))?;
        let packed = store.read_blob(&layer.digest, MAX_SIZE).map_err(|error| unreadable(error.message))?;
        let mut json = Vec::new();
        let mut unpacked =
            crate::util::compress::limited_reader(&packed[..], MAX_SIZE).map_err(unreadable)?;
        std::io::copy(&mut unpacked, &mut json).map_err(unreadable)?;
        let document: Document = serde_json::from_slice(&json).map_err(unreadable)?;
        if document.subject != *subject {
            return Err(unreadable(format!("it is of {}", document.subject)));
        }
        Ok(document.sbom)
    }
}

fn unwritable(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot write its SBOM: {cause}"))
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("its SBOM cannot be read: {cause}"))
}
