//! [`Format`] stands for deb or rpm, and passes each operation on to the module `deb` or `rpm`, so that
//! most other code need not tell them apart.

use std::cmp::Ordering;
use std::io::{BufRead, BufReader, Read};

use super::records::{Expr, Record, Relation, Relations, Sense, Text};
use super::schema::DistroType;
use super::{deb, rpm};
use crate::model::deb_version;
use crate::model::digest::{Checksum, Digest};
use crate::model::platform::Arch;
use crate::store::Kind;
use crate::util::error::{Error, Result};

/// A package format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Deb,
    Rpm,
}

impl From<DistroType> for Format {
    fn from(kind: DistroType) -> Self {
        match kind {
            DistroType::Deb => Self::Deb,
            DistroType::Rpm => Self::Rpm,
        }
    }
}

impl Format {
    /// `None` if records of this kind are not packages.
    pub fn of(kind: Kind) -> Option<Self> {
        [Self::Deb, Self::Rpm].into_iter().find(|format| format.kind() == kind)
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Deb => Kind::Deb,
            Self::Rpm => Kind::Rpm,
        }
    }

    /// The media types of a package and of its record.
    pub fn media_types(self) -> [&'static str; 2] {
        match self {
            Self::Deb => ["application/vnd.debian.binary-package", "application/vnd.stowage.deb.record.v1"],
            Self::Rpm => ["application/x-rpm", "application/vnd.stowage.rpm.record.v1+xml"],
        }
    }

    /// The usual name of a build's file, such as `curl_8.5.0-2_arm64.deb`. It has no epoch. Upstream's own
    /// file name is never used.
    pub fn file_name(self, Record { name, version, arch, .. }: &Record) -> String {
        let version = version.split_once(':').map_or(version.as_str(), |(_, rest)| rest);
        let file = match self {
            Self::Deb => format!("{name}_{version}_{arch}.deb"),
            Self::Rpm => format!("{name}-{version}.{arch}.rpm"),
        };
        file.replace(':', ".")
    }

    /// The package's name in a [`Format::file_name`].
    pub fn name_of(self, file: &str) -> &str {
        let file = file.rsplit('/').next().unwrap_or(file);
        match self {
            Self::Deb => file.rsplitn(3, '_').last(),
            Self::Rpm => file.rsplitn(3, '-').last(),
        }
        .unwrap_or(file)
    }

    /// Shows a chain of dependencies as `a -> b -> c`, given the builds' file names.
    pub fn chain(self, files: &[&str]) -> String {
        files.iter().map(|file| self.name_of(file)).collect::<Vec<_>>().join(" -> ")
    }

    /// Compares two versions by this format's rules.
    pub fn compare(self, left: &str, right: &str) -> Ordering {
        match self {
            Self::Deb => deb_version::compare(left, right),
            Self::Rpm => rpm::version::compare(left, right),
        }
    }

    /// Whether a name that is provided in the versions `have` meets a need for the versions `want`.
    pub fn meets(self, have: Option<(Sense, &str)>, want: Option<(Sense, &str)>) -> bool {
        // A name that is provided without a version meets every need in rpm. In deb it meets only a need that
        // has no version either.
        match (self, have, want) {
            (_, _, None) | (Self::Rpm, None, _) => true,
            (Self::Deb, None, _) => false,
            (Self::Deb, Some((_, have)), Some((sense, want))) => sense.accepts(self.compare(have, want)),
            (Self::Rpm, Some(have), Some(want)) => rpm::version::overlap(have, want),
        }
    }

    /// Parses what a build needs and conflicts with, from its record's text.
    pub fn relations(self, record: &Record, arch: Arch) -> Relations {
        match (self, record.text.get()) {
            (Self::Deb, Ok(text)) => deb::control::relations(&text, arch),
            (Self::Rpm, Ok(text)) => rpm::primary::relations(&text),
            // If the text cannot be read, give it a need that nothing meets, so that it does not seem to
            // need nothing.
            (_, Err(error)) => {
                Relations { requires: vec![Expr::One(Relation::any(error.message))], ..Relations::default() }
            }
        }
    }

    /// Whether a node of `arch` can install this build.
    pub fn suits(self, record: &Record, arch: Arch) -> bool {
        match self {
            Self::Deb => deb::control::suits(record, arch),
            Self::Rpm => rpm::primary::suits(record, arch),
        }
    }

    /// Reads the builds in an unpacked index that a node of `arch` can install.
    pub fn records(self, index: impl BufRead, arch: Arch) -> Result<Vec<Record>> {
        match self {
            Self::Deb => deb::control::records(index, arch),
            Self::Rpm => rpm::primary::records(index, arch),
        }
    }

    /// Makes a record from a build's index entry and the known digest and size of its package.
    pub fn record(self, text: String, digest: Digest, size: u64) -> Result<Record> {
        let record = match self {
            Self::Deb => deb::control::record(&text)?,
            Self::Rpm => rpm::primary::record(&text)?,
        };
        if !record.is_plain() {
            return Err(Error::failed("its name, version or architecture is missing or malformed"));
        }
        Ok(Record {
            checksum: Some(Checksum::Sha256(digest)),
            size: Some(size),
            text: Text::Own(text.into()),
            ..record
        })
    }

    /// Makes a record from the package file itself, for a build that no index describes.
    pub fn describe(self, package: impl Read, digest: Digest, size: u64) -> Result<Record> {
        let package = BufReader::new(package);
        let text = match self {
            Self::Deb => deb::archive::control(package)?.replace('\r', ""),
            Self::Rpm => rpm::describe::package(&rpm::header::Headers::read(package)?, &digest, size),
        };
        self.record(text, digest, size)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const VERSION: &str = "([0-2]:)?[0-2][012ab.+_~^]{0,4}(-[01a~]{1,2})?";

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_order_of_versions_is_total(mut versions in prop::collection::vec(VERSION, 8)) {
            for format in [Format::Deb, Format::Rpm] {
                versions.sort_by(|a, b| format.compare(a, b));
                for (at, a) in versions.iter().enumerate() {
                    for b in &versions[at..] {
                        prop_assert!(format.compare(a, b).is_le());
                        prop_assert_eq!(format.compare(a, b), format.compare(b, a).reverse());
                    }
                }
            }
        }
    }
}
