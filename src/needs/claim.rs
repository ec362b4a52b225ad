//! Decides whether an imported bundle's need replaces one that the store has.
//!
//! A *need* is a bundle's statement that its artifacts are all that some lists require. `export --listed`
//! writes it, and `gc` behind the air gap can drop what no need names any more. A [`Claim`] says where a need
//! is from: its label, its time, its architectures and its lists. December's bundle from the same lists is a
//! new *edition* of November's need, and replaces it. Another team's bundle must not.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::discover::gitops::Home;
use crate::model::digest::Digest;
use crate::model::platform::Arch;
pub use crate::plan::shares::DEFAULT_LABEL;
use crate::plan::want::Selection;
use crate::store::Artifact;
use crate::util::fs;
use crate::util::wording::timestamp;

/// The end of the year 9999, in milliseconds.
const LATEST: u64 = 253_402_300_799_999;

/// Says that a bundle's artifacts are all that some lists need.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub label: String,
    /// When it was exported, in milliseconds since 1970.
    pub made: u64,
    pub arches: Vec<Arch>,
    /// See [`lists_fingerprint`]. A bundle of an earlier release has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lists: Option<Digest>,
    /// For a site's bundle, whose label is the site's name: the fingerprint of the whole lists. Unlike `lists`,
    /// it stays the same when the site gains or loses components and distros.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site_in: Option<Digest>,
    /// Where the bundle has less than the lists ask for, since a waiver let that pass.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub waived: BTreeSet<WaivedGap>,
}

/// Something that the lists ask for on one architecture, and that a bundle may lack.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WaivedGap {
    /// The noun of its kind, as in a finding.
    pub kind: String,
    pub arch: Arch,
    /// Given only if the bundle has a record of this name. Without one, it may be any record's counterpart.
    pub name: Option<String>,
}

impl Claim {
    pub fn new(label: String, arches: Vec<Arch>, lists: Digest) -> Self {
        let made = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        Self { label, made, arches, lists: Some(lists), site_in: None, waived: BTreeSet::new() }
    }

    /// Whether a waiver may be the reason why the bundle lacks this artifact on `arch`.
    pub fn may_have_waived(&self, noun: &str, name: &str, arch: Arch) -> bool {
        let gap = |name: Option<String>| WaivedGap { kind: noun.into(), arch, name };
        self.waived.contains(&gap(None)) || self.waived.contains(&gap(Some(name.into())))
    }

    pub fn time(&self) -> String {
        timestamp(SystemTime::UNIX_EPOCH + Duration::from_millis(self.made.min(LATEST))).to_string()
    }

    pub fn has_lists_of(&self, other: &Self) -> bool {
        let is_same_site =
            self.site_in.is_some() && self.site_in == other.site_in && self.label == other.label;
        is_same_site || (self.lists.is_some() && self.lists == other.lists)
    }

    pub fn has_arches_of(&self, other: &Self) -> bool {
        other.arches.iter().all(|arch| self.arches.contains(arch))
    }

    /// Whether this need, with its `records`, is another edition of `old` and not somebody else's need.
    /// A wrong yes lets `gc` drop what a site runs, and a wrong no only keeps too much.
    pub fn is_edition_of(&self, records: &[Artifact], old: &Self, old_records: &[Artifact]) -> bool {
        // A label that someone chose with `--label` is good evidence, and the default label is none. So under
        // the default label, a need for fewer architectures never replaces the old one.
        let is_chosen = self.label != DEFAULT_LABEL;
        if self.label != old.label || !(is_chosen || self.has_arches_of(old)) {
            return false;
        }
        // A family is one thing in any of its versions, such as an image's repository. A new edition mostly
        // has the same families as the old.
        let old_families = families(old_records);
        let shared = families(records).intersection(&old_families).count();
        let are_lists_unknown = self.lists.is_none() || old.lists.is_none();
        match (is_chosen, self.has_lists_of(old)) {
            (true, true) => true,
            // The lists may have moved, but two teams may also have chosen one label.
            (true, false) => 2 * shared > old_families.len(),
            // Two teams may take turns in one folder, or have a branch each.
            (false, true) => 2 * shared >= old_families.len(),
            // Only a bundle that cannot say which lists it is from gets the benefit of the doubt, and only if
            // it has every family of the old need.
            (false, false) => are_lists_unknown && shared == old_families.len(),
        }
    }
}

fn families(records: &[Artifact]) -> HashSet<impl Eq + std::hash::Hash + use<>> {
    // Branches come and go, so all refs of a Git repository count as one family.
    let family = |record: &Artifact| match record.kind.git_repository(&record.name) {
        Some(repository) => (record.kind, repository.to_owned()),
        None => record.family(),
    };
    records.iter().filter(|record| !record.kind.follows_subject()).map(family).collect()
}

/// Tells one set of lists from another, and stays the same when they are edited. It is a hash of where they
/// are kept and of the part that is chosen. That place is a Git remote and a path, or else a host and a path.
pub fn lists_fingerprint(paths: &[PathBuf], builtin: bool, selection: &Selection) -> Digest {
    let place = |path: &PathBuf| {
        let path = fs::real(path);
        let on_this_host = || format!("{:?} {}", rustix::system::uname().nodename(), path.display());
        Home::around(&path).place_in_remote().unwrap_or_else(on_this_host)
    };
    let mut parts =
        [paths.iter().map(place).collect(), selection.components.clone(), selection.distros.clone()];
    for part in &mut parts {
        part.sort();
        part.dedup();
    }
    Digest::of(serde_json::json!([parts, builtin]).to_string().as_bytes())
}
