//! Other tools' lists, archives and layouts.

pub mod containerd;
mod disk;
pub mod docker_save;
pub mod epiphany;
pub mod files;
pub mod hauler;
pub mod oci_layout;
pub mod reader;
pub mod skopeo;
pub mod zarf;

use std::path::Path;

use crate::model::platform::Arch;
use crate::plan::list::Lists;
use crate::util::error::Result;
use crate::util::yaml::{Node, Value};

/// The format of one YAML document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Native,
    /// A bare list of images and URLs.
    Sequence,
    Epiphany,
    Hauler,
    Zarf,
    Skopeo,
    EpiphanyCluster,
    Kubernetes,
}

impl Format {
    /// Tells the format by the document's keys. Zarf and Hauler come first, since their documents have a
    /// `kind:` as Kubernetes manifests do. What fits no other format is read as stowage's own.
    pub fn of(document: &Node) -> Self {
        let version = document.text_at("apiVersion");
        let kind = document.text_at("kind").map(str::trim);
        match kind {
            Some(kind) if kind.to_ascii_lowercase().starts_with("zarf") => Self::Zarf,
            Some(_) if version.is_some_and(|version| version.contains(".hauler.cattle.io/")) => Self::Hauler,
            Some(_) if version.is_some() => Self::Kubernetes,
            Some(kind) if kind == "epiphany-cluster" || kind.starts_with("configuration/") => {
                Self::EpiphanyCluster
            }
            _ if matches!(document.value, Value::List(_)) => Self::Sequence,
            _ if epiphany::lists::fits(document) => Self::Epiphany,
            _ if skopeo::fits(document) => Self::Skopeo,
            _ => Self::Native,
        }
    }
}

/// Reads a folder that has another tool's layout. Returns `false` if the folder has no such layout.
pub fn read_folder(folder: &Path, into: &mut impl Loader) -> Result<bool> {
    Ok(epiphany::lists::read_folder(folder, into)? || zarf::read_folder(folder, into)?)
}

/// Loads ordinary lists for a reader of another tool's folder, since the files in it may have any format.
pub trait Loader {
    fn lists(&mut self) -> &mut Lists;

    fn load_folder(&mut self, folder: &Path) -> Result<()>;

    /// Reads the lists in a folder and in its architectures' folders, but for those that `skip` names.
    fn load_children(&mut self, folder: &Path, skip: impl Fn(&Path) -> bool) -> Result<()>;

    fn load_file(&mut self, path: &Path, arch: Option<Arch>) -> Result<()>;
}
