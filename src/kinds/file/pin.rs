//! A file's pin in the lock, and when it no longer holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::entry::File;
use crate::lock::pins::{NamedPin, PinKey};
use crate::lock::sources::PinSources;
use crate::model::digest::{Checksum, Digest, Mismatch};
use crate::model::url::HttpUrl;
use crate::util::error::Error;

/// The checksum that a file's bytes must have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FilePin {
    pub digest: Checksum,
    /// The URL that gave the checksum. `None` if the list states it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Set if `allow_mismatch` took these bytes in place of the expected ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Mismatch>,
}

impl NamedPin for FilePin {
    fn agrees(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

/// What a file in which k3s or RKE2 lists its images was found to name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ImageListPin {
    /// The digest of the file that was read.
    pub digest: Digest,
    pub images: Vec<String>,
}

impl NamedPin for ImageListPin {
    fn agrees(&self, other: &Self) -> bool {
        self == other
    }
}

pub fn image_list_key(file: &File) -> PinKey {
    PinKey::new("image_lists", file.url.name(), None)
}

pub fn key(file: &File) -> PinKey {
    PinKey::new("files", file.url.name(), None)
}

/// Why the lock's pin no longer holds: `checksum_url`, or the alternate that it came from, has been changed.
pub fn change(sources: &PinSources, file: &File) -> Option<Error> {
    let checksum_url = file.checksum_url.as_ref().map(HttpUrl::name);
    let listed =
        Vec::from_iter(file.alternates.iter().map(|(url, _)| url.name()).chain(checksum_url.clone()));
    // A checksum in the list comes before `checksum_url`.
    let required = checksum_url.as_ref().filter(|_| file.checksum.is_none());
    sources.change(&key(file), &listed, required)
}

/// The pin that holds: what `allow_mismatch` accepted, else the list's, else the lock's.
pub fn standing(pins: &BTreeMap<String, FilePin>, sources: &PinSources, file: &File) -> Option<FilePin> {
    let locked = pins.get(&file.url.name());
    let Some(listed) = file.checksum else {
        // A pin that contradicts `checksum_url` holds only while the entry has `allow_mismatch`.
        let allowed =
            |pin: &&FilePin| pin.accepted.is_none() || file.allow_mismatch || file.checksum_url.is_none();
        return locked.filter(allowed).filter(|_| change(sources, file).is_none()).cloned();
    };
    // The list states a checksum. The lock's pin holds if it is that checksum, or was accepted in its place.
    let stands = |pin: &&FilePin| match &pin.accepted {
        Some(accepted) => file.allow_mismatch && accepted.pinned == listed.to_string(),
        None => pin.digest == listed,
    };
    Some(locked.filter(stands).cloned().unwrap_or(FilePin { digest: listed, source: None, accepted: None }))
}
