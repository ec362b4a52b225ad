//! Keeps each SBOM with the records that hold its subject.
//!
//! An *SBOM* lists the packages of a *subject*, which is one platform's manifest or a file's bytes. It is no
//! record of its own: a record links to the SBOMs of its subjects. So an SBOM stays as long as its subject,
//! and travels with it.

use std::collections::HashMap;

use super::{Artifact, Kind};
use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;

/// The manifests of some SBOMs, by the type of record and the digest of the subject.
#[derive(Clone, Debug, Default)]
pub struct Sboms(HashMap<(Kind, Digest), Descriptor>);

impl Sboms {
    /// The SBOMs that these records link to. Of two for one subject, the later one counts.
    pub fn of<'a>(records: impl IntoIterator<Item = &'a Artifact>) -> Self {
        let mut sboms = Self::default();
        for record in records {
            for (subject, manifest) in &record.sboms {
                sboms.insert(record.kind, *subject, manifest.clone());
            }
        }
        sboms
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, kind: Kind, subject: Digest, manifest: Descriptor) {
        self.0.insert((kind, subject), manifest);
    }

    /// Links each record to those of these SBOMs whose subjects it holds.
    pub fn attach_to(&self, records: &mut [Artifact]) {
        if self.is_empty() {
            return;
        }
        for record in records {
            for subject in Vec::from_iter(record.held_digests()) {
                if let Some(manifest) = self.0.get(&(record.kind, subject)) {
                    record.sboms.insert(subject, manifest.clone());
                }
            }
            record.drop_stray_sboms();
        }
    }
}

impl Artifact {
    /// The digests that an SBOM of this record may be about.
    pub fn held_digests(&self) -> impl Iterator<Item = Digest> {
        let platforms = self.slots.iter().map(|slot| slot.manifest.digest);
        platforms.chain(self.slots.is_empty().then(|| self.digest()))
    }

    /// [`Artifact::roots`] and the SBOMs' manifests: all that the store keeps and copies for this record.
    pub fn roots_with_sboms(&self) -> impl Iterator<Item = &Descriptor> {
        self.roots().chain(self.sboms.values())
    }

    /// Drops the SBOMs of platforms that the record no longer has.
    pub(super) fn drop_stray_sboms(&mut self) {
        let mut sboms = std::mem::take(&mut self.sboms);
        sboms.retain(|subject, _| self.held_digests().any(|held| held == *subject));
        self.sboms = sboms;
    }
}
