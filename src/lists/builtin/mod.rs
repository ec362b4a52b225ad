//! The catalogue: the ready-made lists of `requirements/`, which are embedded in the binary.
//!
//! `stowage init` adds a part of them to a *site*, which is a folder of lists that may be new. `site` reads what
//! the folder has, `addition` decides what it lacks, `excerpt` cuts that out of the catalogue's text, and `write`
//! puts it into new files. Components of one name merge across files, so no file of the site is ever changed.

mod addition;
mod excerpt;
mod site;
mod write;

use include_dir::{Dir, include_dir};

use super::formats;
use crate::discover::rancher::Release;
use crate::plan::list::Lists;
use crate::util::error::Result;

pub use write::{Outcome, write};

static CATALOGUE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/requirements");

/// What the names of the catalogue's files start with.
pub const FOLDER: &str = "builtin/";

/// The component that holds the cluster's version, whichever distribution that is of.
const KUBERNETES: &str = "kubernetes";
/// The component of the runtime, which k3s and RKE2 bring along themselves.
const RUNTIME: &str = "containerd";
/// The component of the packages that every node needs.
const NODE: &str = "node";

pub fn load() -> Result<Lists> {
    let mut lists = Lists::default();
    for file in CATALOGUE.files() {
        let name = format!("{FOLDER}{}", file.path().display());
        formats::read(&crate::util::text::decode(file.contents(), &name)?, &name, None, &mut lists)?;
    }
    lists.editable.clear();
    Ok(lists)
}

/// A distribution of Kubernetes, in one version.
#[derive(Clone)]
pub enum Cluster {
    Kubeadm(semver::Version),
    Rancher(Release),
}

impl Cluster {
    /// Its key in a component.
    fn key(&self) -> &'static str {
        match self {
            Self::Kubeadm(_) => "kubeadm",
            Self::Rancher(release) => release.distribution.name(),
        }
    }

    /// The value of that key.
    fn version(&self) -> String {
        match self {
            Self::Kubeadm(version) => format!("v{version}"),
            Self::Rancher(release) => release.tag(),
        }
    }
}

/// A part of the catalogue. With nothing chosen, it is the whole.
#[derive(Default)]
pub struct Choice {
    pub cluster: Option<Cluster>,
    pub components: Vec<String>,
    pub distros: Vec<String>,
}

impl Choice {
    fn is_whole(&self) -> bool {
        self.cluster.is_none() && self.components.is_empty() && self.distros.is_empty()
    }
}
