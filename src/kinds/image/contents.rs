//! What is inside an image. Each platform's manifest is one subject.

use std::collections::{BTreeMap, BTreeSet};

use super::Images;
use crate::contents::{Contents, Scanned, Subject};
use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::store::{Artifact, Kind, View};
use crate::util::error::Result;

impl Scanned for Images {
    fn parts(&self, record: &Artifact) -> Vec<(Digest, BTreeSet<Arch>)> {
        let mut parts = BTreeMap::<Digest, BTreeSet<Arch>>::new();
        for slot in record.slots.iter().filter(|slot| slot.manifest.attests().is_none()) {
            parts.entry(slot.manifest.digest).or_default().extend(slot.manifest.arch());
        }
        let mut parts = Vec::from_iter(parts);
        parts.sort_by(|(_, left), (_, right)| left.cmp(right));
        parts
    }

    fn without_syft(&self, _: &View, subject: &Subject<'_>) -> Result<Option<Contents>> {
        Ok((subject.record.kind == Kind::Referrer).then_some(Contents::NoSoftware))
    }
}
