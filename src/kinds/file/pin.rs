//! A file's pin.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::entry::File;
use crate::lock::pins::{NamedPin, PinKey};
use crate::lock::sources::Sources;
use crate::model::digest::{Checksum, Mismatch};
use crate::model::url::HttpUrl;
use crate::util::error::Error;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FilePin {
    pub digest: Checksum,
    /// Where the pin was taken from, if not from the list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Mismatch>,
}

impl NamedPin for FilePin {
    fn agrees(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

pub fn key(file: &File) -> PinKey {
    PinKey::new("files", file.url.name(), None)
}

/// Why the lock's pin no longer holds: `checksum_url`, or the alternate that it came from, has been changed.
pub fn change(sources: &Sources, file: &File) -> Option<Error> {
    let stated = file.checksum_url.as_ref().map(HttpUrl::name);
    let listed = Vec::from_iter(file.alternates.iter().map(|(url, _)| url.name()).chain(stated.clone()));
    sources.change(&key(file), &listed, stated.as_ref().filter(|_| file.checksum.is_none()))
}

/// The pin that holds: what `allow_mismatch` accepted, else the list's, else the lock's.
pub fn standing(pins: &BTreeMap<String, FilePin>, sources: &Sources, file: &File) -> Option<FilePin> {
    let locked = pins.get(&file.url.name());
    let Some(listed) = file.checksum else {
        // What `checksum_url` did not state holds only as long as that is allowed.
        let allowed =
            |pin: &&FilePin| pin.accepted.is_none() || file.allow_mismatch || file.checksum_url.is_none();
        return locked.filter(allowed).filter(|_| change(sources, file).is_none()).cloned();
    };
    let stands = |pin: &&FilePin| match &pin.accepted {
        Some(accepted) => file.allow_mismatch && accepted.pinned == listed.to_string(),
        None => pin.digest == listed,
    };
    Some(locked.filter(stands).cloned().unwrap_or(FilePin { digest: listed, source: None, accepted: None }))
}
