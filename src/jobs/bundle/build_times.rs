//! Orders two builds of an image by the times in their configs, for when no lineage orders them.
//!
//! A *build* is one platform's manifest, and a *lineage* is the order of a name's builds; see
//! [`crate::store::lineage`]. The times are the publisher's, so no clock of stowage's hosts counts.

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::collections::HashMap;

use bytes::Bytes;
use serde::Deserialize;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::model::digest::Digest;
use crate::model::manifest::Manifest;
use crate::store::Artifact;
use crate::store::lineage::{self, Lineage};
use crate::util::error::Result;

/// No image is older than Docker. Reproducible builds state an earlier year, such as 1970, in place of a time.
const FIRST_YEAR: i32 = 2013;

/// Reads a manifest or a config, whether the store has it or a source brings it.
pub type ReadBlob<'a> = &'a dyn Fn(&Digest) -> Result<Bytes>;

#[derive(Deserialize)]
struct Config {
    created: String,
}

/// When the builds of some records were made. Nothing is read until two builds are compared.
pub struct BuildTimes<'a> {
    records: Vec<&'a Artifact>,
    read: ReadBlob<'a>,
    /// The records' manifests, by what a lineage calls them.
    manifests: OnceCell<HashMap<String, Digest>>,
}

impl<'a> BuildTimes<'a> {
    pub fn of(records: impl IntoIterator<Item = &'a Artifact>, read: ReadBlob<'a>) -> Self {
        Self { records: Vec::from_iter(records), read, manifests: OnceCell::new() }
    }

    /// Which of the two present builds was made later. `Equal` unless both state a time.
    pub fn compare(&self, one: &Lineage, other: &Lineage) -> Ordering {
        let times = self.created(one).zip(self.created(other));
        times.map_or(Ordering::Equal, |(one, other)| one.cmp(&other))
    }

    fn created(&self, lineage: &Lineage) -> Option<OffsetDateTime> {
        let digest = self.manifests().get(lineage.present_build()?)?;
        let manifest = Manifest::parse_verified(*digest, (self.read)(digest).ok()?).ok()?;
        let config = (self.read)(&manifest.config.as_ref()?.digest).ok()?;
        let config = serde_json::from_slice::<Config>(&config).ok()?;
        OffsetDateTime::parse(&config.created, &Rfc3339).ok().filter(|time| time.year() >= FIRST_YEAR)
    }

    fn manifests(&self) -> &HashMap<String, Digest> {
        self.manifests.get_or_init(|| {
            let slots = self.records.iter().flat_map(|record| &record.slots);
            slots.map(|slot| (lineage::build_name(&slot.manifest.digest), slot.manifest.digest)).collect()
        })
    }
}
