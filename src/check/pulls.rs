//! The pulls that `stowage preflight` checks against a store or a registry.
//!
//! A *pull* is one name of an image on one architecture, as a node would ask for it. The names come from the
//! user's lists and from *scans*, which are the images that were found in Kubernetes manifests.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use super::finding::Subject;
use crate::discover::scan::Scan;
use crate::model::command::ContainerCommand;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::model::reference::Reference;

/// One name of an image, on one architecture.
pub struct Pull {
    pub subject: Subject,
    pub arch: Arch,
    /// It is pulled by its digest if it has one, and else by its tag.
    pub image: Reference,
    /// The repository that a node asks the mirror for, if the Kubernetes manifest has been rewritten to point
    /// there.
    pub written: Option<String>,
    /// The digest that the pull must give, if its name, the list or the lock file fixes one.
    pub pin: Option<Digest>,
    /// The position in the plan's images of the want that has this name.
    pub want: Option<usize>,
    /// The commands that manifests run in the image.
    pub commands: BTreeSet<ContainerCommand>,
}

/// The scans from which the pulls are worked out, and the pulls once a check has asked for them.
#[derive(Default)]
pub struct Pulls {
    /// The names that the lists themselves have. `None` if no scan has added others to the plan.
    pub listed: Option<BTreeSet<(String, Arch)>>,
    /// Each scan, with the architectures that its manifests are deployed on.
    pub scans: Vec<(Scan, Vec<Arch>)>,
    pub all: OnceLock<Vec<Pull>>,
}
