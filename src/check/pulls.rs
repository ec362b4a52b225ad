//! The names that nodes will pull: those in the lists, and those in the manifests.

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
    /// The repository as a rewritten manifest has it.
    pub written: Option<String>,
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
