//! What is inside the artifacts of a store: the packages of each image and program.
//!
//! A *subject* is one thing to look into: one platform of an image, or one file. An *SBOM* (software bill of
//! materials) is the list of a subject's packages. `download --sbom` makes each SBOM and attaches it to the
//! subject's record, and `find` and `audit` read it. `kinds::subjects` gives the subjects of a record.

mod package;
pub mod publisher;
mod sbom;
pub mod syft;
pub mod tally;

use std::collections::BTreeSet;

use crate::model::digest::Digest;
use crate::model::platform::Arch;
use crate::store::{Artifact, Store, View};
use crate::util::error::Result;
use crate::util::wording::some_of;
use syft::Syft;

pub use package::Package;
pub use sbom::{Author, Sbom};

/// Why a subject has not been looked into, when nothing has tried to.
const NO_SBOM: &str = "it has no SBOM, which `stowage download --sbom` makes";

/// How stowage learns what is inside one kind's records.
#[derive(Clone, Copy)]
pub enum Inside {
    /// They hold no packages.
    NoSoftware,
    /// A record says itself which packages it is. One that gives none holds no software.
    Declared(fn(&Store, &Artifact) -> Result<Sbom>),
    /// syft looks into them.
    Scanned(&'static dyn Scanned),
}

/// What `download --sbom` and its readers ask of a kind whose records syft looks into.
pub trait Scanned: Sync {
    /// The digest of each subject in a record, with the architectures that it is held for.
    fn parts(&self, record: &Artifact) -> Vec<(Digest, BTreeSet<Arch>)>;

    /// What can be told of a subject without syft. `None` if it takes syft. Packages with an [`Sbom::unread`] serve
    /// only until syft has run.
    fn without_syft(&self, view: &View, subject: &Subject<'_>) -> Result<Option<Contents>>;

    /// Runs syft on a copy of a subject. What another run would meet again is in [`Sbom::unread`], and is no error.
    fn scan(&self, store: &Store, subject: &Subject<'_>, syft: &Syft) -> Result<Sbom>;
}

/// One thing to look into: one platform of an image, or the content of any other record.
#[derive(Clone)]
pub struct Subject<'a> {
    pub record: &'a Artifact,
    /// The digest of a platform's manifest, or of a file's bytes.
    pub digest: Digest,
    /// Empty if the subject names no architecture, and so suits all.
    pub arches: BTreeSet<Arch>,
    inside: Inside,
}

/// What is known of one subject's packages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contents {
    /// At least one package. [`Sbom::unread`] may still name parts that were not looked into.
    Packages(Sbom),
    /// It may hold any package. The text says why that is not known.
    NotLookedInto(String),
    /// It is data, such as a chart, a signature or a certificate.
    NoSoftware,
}

impl Contents {
    /// What an SBOM says of its subject.
    pub fn of(sbom: Sbom) -> Self {
        if !sbom.packages.is_empty() {
            Self::Packages(sbom)
        } else if sbom.unread.is_empty() {
            Self::NoSoftware
        } else {
            Self::NotLookedInto(some_of(&sbom.unread, 5))
        }
    }
}

impl Inside {
    /// The subjects of one of the kind's records. There is at least one, and nothing is read for them.
    pub fn subjects(self, record: &Artifact) -> Vec<Subject<'_>> {
        let mut parts = match self {
            Self::Scanned(kind) => kind.parts(record),
            Self::NoSoftware | Self::Declared(_) => Vec::new(),
        };
        if parts.is_empty() {
            parts.push((record.digest(), record.arches.clone()));
        }
        parts.into_iter().map(|(digest, arches)| Subject { record, digest, arches, inside: self }).collect()
    }
}

impl Subject<'_> {
    /// Reads the subject's packages. Nothing is cached, and any thread may call it.
    pub fn contents(&self, view: &View) -> Contents {
        self.read(view).unwrap_or_else(|error| Contents::NotLookedInto(error.message))
    }

    /// The subject's kind, if syft looks into that kind.
    pub fn scanned(&self) -> Option<&'static dyn Scanned> {
        match self.inside {
            Inside::Scanned(kind) => Some(kind),
            Inside::NoSoftware | Inside::Declared(_) => None,
        }
    }

    fn read(&self, view: &View) -> Result<Contents> {
        match self.inside {
            Inside::NoSoftware => Ok(Contents::NoSoftware),
            Inside::Declared(sbom_of) => Ok(Contents::of(sbom_of(&view.store, self.record)?)),
            Inside::Scanned(kind) => match self.record.sboms.get(&self.digest) {
                Some(manifest) => Ok(Contents::of(Sbom::read(&view.store, manifest, &self.digest)?)),
                None => Ok(kind.without_syft(view, self)?.unwrap_or(Contents::NotLookedInto(NO_SBOM.into()))),
            },
        }
    }
}
