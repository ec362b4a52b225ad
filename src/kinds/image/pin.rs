//! The pins of images: one for the index, and one for each architecture that comes from elsewhere.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::entry::Image;
use crate::lock::pins::{NamedPin, PinKey};
use crate::model::digest::{Digest, Mismatch};
use crate::model::platform::Arch;
use crate::plan::want::Want;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub digest: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accepted: Vec<Mismatch>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ImagePin {
    /// Of the index.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    /// The architectures that the index has, fetched or not.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    platforms: BTreeSet<Arch>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    accepted: Vec<Mismatch>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub arch: BTreeMap<Arch, Pin>,
    /// Only `--manifests` asked for it, so a run without that flag cannot tell that it is stale.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub scanned: bool,
}

/// What one architecture of an image was found to be.
#[derive(Clone, Debug)]
pub struct Found {
    pub arch: Arch,
    pub pin: Pin,
    /// The architectures of its index, if that index may stand for all of them.
    pub index_of: Option<BTreeSet<Arch>>,
    /// It is what the image's own tag gives, and not a list's pin or an alternate.
    pub by_own_tag: bool,
}

impl ImagePin {
    /// The pin for `arch`: its own, else the index's, also if that lacks it.
    pub fn get(&self, arch: Arch) -> Option<Pin> {
        let index = || {
            Some(Pin { digest: self.digest?, source: self.source.clone(), accepted: self.accepted.clone() })
        };
        self.arch.get(&arch).cloned().or_else(index)
    }

    /// Whether [`ImagePin::get`] is known to have an image for `arch`.
    pub fn covers(&self, arch: Arch) -> bool {
        self.arch.contains_key(&arch) || self.platforms.contains(&arch)
    }

    /// Takes in a run's findings. A pin that stays the same keeps its place and its first source.
    ///
    /// Unless `found` is `whole`, the index's pin stands for other architectures too, and so moves
    /// only to a newer build of the same image.
    pub fn record(&mut self, found: &[Found], whole: bool) {
        let mut index_in_use = found.iter().any(|one| Some(one.pin.digest) == self.digest);
        for Found { arch, pin, index_of, by_own_tag } in found {
            if let Some(own) = self.arch.get_mut(arch).filter(|own| own.digest == pin.digest) {
                own.accepted.clone_from(&pin.accepted);
                continue;
            }
            match index_of {
                Some(platforms) if !index_in_use && (whole || *by_own_tag || self.digest.is_none()) => {
                    let left_behind = (&self.platforms - platforms).into_iter().filter(|_| !whole);
                    let left_behind =
                        Vec::from_iter(left_behind.filter_map(|arch| Some((arch, self.get(arch)?))));
                    self.arch.extend(left_behind);
                    (self.digest, self.source) = (Some(pin.digest), pin.source.clone());
                    (self.platforms, self.accepted) = (platforms.clone(), Vec::new());
                    index_in_use = true;
                }
                _ => {}
            }
            // A SHA-1 is of one architecture, so what was accepted for it is that one's alone.
            let of_index = pin.accepted.iter().all(|accepted| accepted.found == pin.digest.to_string());
            if self.digest == Some(pin.digest) && of_index {
                self.accepted.clone_from(&pin.accepted);
                self.platforms.insert(*arch);
                self.arch.remove(arch);
            } else {
                self.arch.insert(*arch, pin.clone());
            }
        }
    }
}

/// The key of an image's `tags:` in the lock, if it has one.
pub fn tags_key(image: &Image) -> Option<String> {
    let tags = image.tags.as_ref()?;
    let terms = [
        ("semver", tags.semver.clone()),
        ("regex", tags.regex.clone()),
        ("latest", tags.latest.map(|n| n.to_string())),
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

/// The key of the alternate that an architecture's pin was taken from.
pub fn sources_key(want: &Want<Image>) -> PinKey {
    PinKey::new("images", want.reference.name(), Some(want.arch))
}
