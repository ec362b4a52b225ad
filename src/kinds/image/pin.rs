//! What the lock file keeps for an image: the digests that its name stood for, so that a later download gets
//! the same bytes.
//!
//! Such a digest is a *pin*. Most images need one, that of the OCI index which lists all their platforms. An
//! architecture that comes from elsewhere has a pin of its own, as when the index lacks it and an *alternate*
//! (another name that the list gives for the image) has it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::entry::Image;
use crate::lock::pins::{NamedPin, PinKey};
use crate::model::digest::{Digest, Mismatch};
use crate::model::platform::Arch;
use crate::plan::want::Want;

/// The digest from which one architecture of an image is fetched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArchPin {
    pub digest: Digest,
    /// Where the digest was found, which may be a mirror or an alternate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The mismatches that `allow_mismatch` let pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accepted: Vec<Mismatch>,
}

/// All that the lock has for one image name. Every field but `arch` and `scanned` describes its index.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ImagePin {
    /// The index's digest. `None` if each architecture has a pin of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    /// The architectures that the index has, fetched or not.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    platforms: BTreeSet<Arch>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    accepted: Vec<Mismatch>,
    /// The architectures that have a pin of their own, which comes before the index's.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub arch: BTreeMap<Arch, ArchPin>,
    /// Only `--manifests` asked for it, so a run without that flag cannot tell that it is stale.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub scanned: bool,
}

/// What a run resolved one architecture of an image to, for [`ImagePin::record`].
#[derive(Clone, Debug)]
pub struct ResolvedArch {
    pub arch: Arch,
    pub pin: ArchPin,
    /// The architectures of its index, if that index may stand for all of them.
    pub index_of: Option<BTreeSet<Arch>>,
    /// Whether the image's own tag gave it, and not a digest in the list or an alternate.
    pub by_own_tag: bool,
}

impl ImagePin {
    /// The pin for `arch`: its own, or else the index's, even if the index has no such architecture.
    pub fn get(&self, arch: Arch) -> Option<ArchPin> {
        let index = || {
            Some(ArchPin {
                digest: self.digest?,
                source: self.source.clone(),
                accepted: self.accepted.clone(),
            })
        };
        self.arch.get(&arch).cloned().or_else(index)
    }

    /// Whether [`ImagePin::get`] is known to have an image for `arch`.
    pub fn covers(&self, arch: Arch) -> bool {
        self.arch.contains_key(&arch) || self.platforms.contains(&arch)
    }

    /// Takes in a run's findings. A pin whose digest is unchanged keeps its place and its first source.
    ///
    /// `all_arches` says that the run covered every listed architecture. If it did not, others still rely on the
    /// index's pin, which then moves only to what the image's own tag gives.
    pub fn record(&mut self, findings: &[ResolvedArch], all_arches: bool) {
        let mut index_in_use = findings.iter().any(|found| Some(found.pin.digest) == self.digest);
        for ResolvedArch { arch, pin, index_of, by_own_tag } in findings {
            if let Some(own) = self.arch.get_mut(arch).filter(|own| own.digest == pin.digest) {
                own.accepted.clone_from(&pin.accepted);
                continue;
            }
            let may_move_index = !index_in_use && (all_arches || *by_own_tag || self.digest.is_none());
            if let Some(platforms) = index_of.as_ref().filter(|_| may_move_index) {
                if !all_arches {
                    self.keep_pins_of_arches_outside(platforms);
                }
                self.digest = Some(pin.digest);
                self.source = pin.source.clone();
                self.platforms = platforms.clone();
                self.accepted = Vec::new();
                index_in_use = true;
            }
            // A SHA-1 is of one architecture, so a mismatch of one belongs in that architecture's own pin.
            let fits_index = pin.accepted.iter().all(|accepted| accepted.found == pin.digest.to_string());
            if self.digest == Some(pin.digest) && fits_index {
                self.accepted.clone_from(&pin.accepted);
                self.platforms.insert(*arch);
                self.arch.remove(arch);
            } else {
                self.arch.insert(*arch, pin.clone());
            }
        }
    }

    /// Before the index moves, gives each architecture that the new one lacks its present pin as its own.
    fn keep_pins_of_arches_outside(&mut self, new_platforms: &BTreeSet<Arch>) {
        for arch in &self.platforms - new_platforms {
            if let Some(pin) = self.get(arch) {
                self.arch.insert(arch, pin);
            }
        }
    }
}

/// The name of an entry in the lock's `tags` section. `None` if the entry has no `tags:`.
pub fn tags_key(image: &Image) -> Option<String> {
    let tags = image.tags.as_ref()?;
    let terms = [
        ("semver", tags.semver.clone()),
        ("regex", tags.regex.clone()),
        ("latest", tags.latest.map(|count| count.to_string())),
        ("kubeadm", image.kubeadm.first().map(|version| format!("v{version}"))),
    ];
    let terms: String =
        terms.into_iter().filter_map(|(name, value)| Some(format!(" {name}({})", value?))).collect();
    Some(format!("{}{terms}", image.reference.repo()))
}

impl NamedPin for ImagePin {
    fn agrees(&self, other: &Self) -> bool {
        let digests =
            |arch| self.get(arch).zip(other.get(arch)).map(|(ours, theirs)| (ours.digest, theirs.digest));
        Arch::ALL.into_iter().filter_map(digests).all(|(ours, theirs)| ours == theirs)
    }
}

/// The tags that a `tags:` chose.
impl NamedPin for Vec<String> {
    fn agrees(&self, other: &Self) -> bool {
        self == other
    }
}

/// The key under which the lock's `sources` have the alternate that an architecture's pin was taken from.
pub fn sources_key(want: &Want<Image>) -> PinKey {
    PinKey::new("images", want.reference.name(), Some(want.arch))
}
