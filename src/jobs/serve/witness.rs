//! Bears witness for `node-config --check`, which has a node's runtime pull a *made-up tag* and then asks here
//! whether that request arrived. Such a request is no miss, and `record` does not take it upstream.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::model::reference::is_tag;
use crate::util::sync::Shared;
use crate::util::wording::excerpt;

/// How each made-up tag starts. 32 random hex digits follow.
pub const TAG_START: &str = "stowage-check-";
/// The route that answers `?tag=TAG` with a [`Sighting`].
pub const PATH: &str = "/node-check";
/// How many of the latest requests are remembered.
const KEPT: usize = 10_000;

/// What the server saw of one made-up tag.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "sighting", rename_all = "kebab-case")]
pub enum Sighting {
    Unseen,
    /// It was asked for in a repository that the client may read.
    Known,
    /// It was asked for in a repository that the store lacks, or that the client may not read.
    Unknown {
        repository: String,
    },
}

/// The latest requests for made-up tags.
#[derive(Default)]
pub struct Witness(Shared<VecDeque<(String, Sighting)>>);

pub fn is_made_up(tag: &str) -> bool {
    tag.strip_prefix(TAG_START).is_some_and(|digits| digits.len() == 32) && is_tag(tag)
}

impl Witness {
    pub fn note(&self, tag: &str, repository: &str, is_known: bool) {
        let sighting = match is_known {
            true => Sighting::Known,
            false => Sighting::Unknown { repository: excerpt(repository, 300) },
        };
        let mut sightings = self.0.get();
        sightings.truncate(KEPT - 1);
        sightings.push_front((tag.to_owned(), sighting));
    }

    pub fn sighting(&self, tag: &str) -> Sighting {
        let sightings = self.0.get();
        let latest = sightings.iter().find(|(seen, _)| seen == tag);
        latest.map_or(Sighting::Unseen, |(_, sighting)| sighting.clone())
    }
}
