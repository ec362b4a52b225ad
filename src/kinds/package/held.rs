//! How packages are kept in a store, and how they are read back.
//!
//! Each build is one artifact named `<distro>/<file name>`. Its payload is the package, and its config is
//! its entry in upstream's index. A distro's keys and module entries are `Metadata` artifacts below the
//! same distro.

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufReader;

use super::records::{MAX_RECORD, Record, Relation, lossy};
use super::rpm::header::{Header, Headers};
use super::rpm::modules::{self, Modules};
use super::{Ask, Catalogue, Format, Resolution};
use crate::check::provenance;
use crate::model::digest::Checksum;
use crate::model::manifest::Descriptor;
use crate::model::platform::Arch;
use crate::store::{Artifact, Key, Kind, Store};
use crate::util::error::{Error, Result};
use crate::util::sync;

/// The package's own name. This and the following are keys of an artifact's `meta`.
pub const NAME: Key<String> = Key::new("name");
pub const VERSION: Key<String> = Key::new("version");
/// The chain of dependencies from a listed package to this one, with ` -> ` between the names.
pub const WHY: Key<String> = Key::new("why");
/// The checksum that upstream states, where that is not the payload's digest.
pub const CHECKSUM: Key<Checksum> = Key::new("checksum");
/// The names of the module entries that it needs.
pub const MODULES: Key<Vec<String>> = Key::new("modules");
/// Marks a key with each URL that it came from.
pub const KEY_URL: Key<()> = Key::new("from");

/// The folders, below a distro's name, of its two kinds of metadata.
pub const KEY_FOLDER: &str = "keys/";
pub const MODULE_FOLDER: &str = "modules/";

/// The folder, below a dnf `baseurl`, of the repository that has only the packages that lists name with `path:`.
/// No distro has signed those, so nodes trust them by the server's signature of the index.
pub const OWN_FOLDER: &str = "own";

/// A distro that a store has packages of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Held {
    pub name: String,
    pub kind: Kind,
    pub arches: BTreeSet<Arch>,
}

/// The distros that have current packages among these artifacts.
pub fn distros(artifacts: &[Artifact]) -> Vec<Held> {
    let mut all: BTreeMap<(&str, Kind), BTreeSet<Arch>> = BTreeMap::new();
    for package in
        artifacts.iter().filter(|artifact| !artifact.superseded && Format::of(artifact.kind).is_some())
    {
        all.entry((split(package).0, package.kind)).or_default().extend(&package.arches);
    }
    all.into_iter().map(|((name, kind), arches)| Held { name: name.into(), kind, arches }).collect()
}

/// Splits an artifact's name into its distro and the rest.
pub fn split(artifact: &Artifact) -> (&str, &str) {
    artifact.name.split_once('/').unwrap_or(("", &artifact.name))
}

/// The name for a build whose file name another build has: `<12 digits of its checksum>/<file>`.
pub fn set_apart(file: &str, checksum: &Checksum) -> String {
    let digits: String =
        checksum.to_string().chars().skip_while(|character| *character != ':').skip(1).take(12).collect();
    format!("{digits}/{file}")
}

/// A distro's current artifacts of one kind.
pub fn of<'a>(artifacts: &'a [Artifact], distro: &str, kind: Kind) -> impl Iterator<Item = &'a Artifact> {
    artifacts
        .iter()
        .filter(move |artifact| artifact.kind == kind && !artifact.superseded && split(artifact).0 == distro)
}

/// A distro's current rpms that lists name with `path:`. See [`OWN_FOLDER`].
pub fn own_rpms<'a>(artifacts: &'a [Artifact], distro: &str) -> impl Iterator<Item = &'a Artifact> {
    of(artifacts, distro, Kind::Rpm).filter(|package| provenance::is_own(package))
}

/// A distro's keys or module entries. `folder` is [`KEY_FOLDER`] or [`MODULE_FOLDER`].
pub fn metadata<'a>(
    artifacts: &'a [Artifact],
    distro: &str,
    folder: &str,
) -> impl Iterator<Item = &'a Artifact> {
    of(artifacts, distro, Kind::Metadata).filter(move |artifact| split(artifact).1.starts_with(folder))
}

/// The names of the module entries that a package needs.
pub fn modules(package: &Artifact) -> impl Iterator<Item = &str> {
    package.meta.items(&MODULES)
}

/// The texts of some keys or module entries, joined into one.
pub fn texts<'a>(store: &Store, metadata: impl Iterator<Item = &'a Artifact>) -> Result<String> {
    metadata.map(|artifact| Ok(lossy(store.read_blob(&artifact.digest(), MAX_RECORD)?.into()))).collect()
}

/// The blob of a package, a key or a module entry.
pub fn payload(artifact: &Artifact) -> Result<&Descriptor> {
    artifact.payload.as_ref().ok_or_else(|| Error::failed(format!("{} has no content", artifact.name)))
}

/// Reads a stored package's index entry from its config.
pub fn record(store: &Store, format: Format, package: &Artifact) -> Result<Record> {
    let read = || {
        let config = store
            .manifest(&package.root.digest)?
            .config
            .clone()
            .ok_or_else(|| Error::failed("it has no record"))?;
        let payload = payload(package)?;
        format.record(
            lossy(store.read_blob(&config.digest, MAX_RECORD)?.into()),
            payload.digest,
            payload.size,
        )
    };
    read().map_err(|error| error.context(&package.name))
}

/// Reads the main header of a stored rpm.
pub fn header(store: &Store, package: &Artifact) -> Result<Header> {
    let headers = store.open_blob(&package.digest()).and_then(|file| Headers::read(BufReader::new(file)));
    Ok(headers.map_err(|error| error.context(&package.name))?.main)
}

/// What a store has of one distro for one architecture.
pub struct Stock<'a> {
    store: &'a Store,
    pub catalogue: Catalogue,
    /// The artifact of each of the catalogue's records, in the same order.
    pub packages: Vec<&'a Artifact>,
    /// The packages and module entries that cannot be read. They are not in the catalogue.
    pub damaged: Vec<(&'a Artifact, Error)>,
}

impl<'a> Stock<'a> {
    /// Reads the index entry of each of the distro's packages that suits `arch`, and its module entries.
    pub fn read(
        store: &'a Store,
        artifacts: &'a [Artifact],
        distro: &str,
        format: Format,
        arch: Arch,
    ) -> Self {
        let mut stock = Self {
            store,
            catalogue: Catalogue::new(format, arch),
            packages: Vec::new(),
            damaged: Vec::new(),
        };
        let packages =
            Vec::from_iter(of(artifacts, distro, format.kind()).filter(|package| package.suits(arch)));
        let records = sync::map(&packages, store.readers(), |package| record(store, format, package));
        for (package, record) in packages.into_iter().zip(records) {
            match record {
                Ok(record) => {
                    stock
                        .catalogue
                        .records
                        .push(Record { path: package.source.clone().unwrap_or_default(), ..record });
                    stock.packages.push(package);
                }
                Err(error) => stock.damaged.push((package, error)),
            }
        }
        let mut entries = Vec::new();
        for entry in metadata(artifacts, distro, MODULE_FOLDER).filter(|entry| entry.suits(arch)) {
            match texts(store, [entry].into_iter()).and_then(|text| modules::parse(&text)) {
                Ok(found) => entries.extend(found),
                Err(error) => stock.damaged.push((entry, error.context(&entry.name))),
            }
        }
        stock.catalogue.modules = Modules::new(entries);
        stock
    }

    /// Resolves entries among the stored builds alone. If a needed path is in no record, the packages'
    /// headers are searched for it.
    pub fn resolve(&mut self, asks: &[Ask], recommends: bool) -> Resolution {
        let first = self.catalogue.resolve(asks, recommends, &[]);
        if first.unowned.is_empty() {
            return first;
        }
        let mut wanted = self.catalogue.needed_paths();
        wanted.extend(first.unowned);
        for (record, package) in self.catalogue.records.iter_mut().zip(&self.packages) {
            let files = header(self.store, package).map(|header| header.files()).unwrap_or_default();
            let paths = files.into_iter().map(|file| file.path).filter(|path| wanted.contains(path));
            record.provides.extend(paths.map(|path| Relation::any(path).into()));
        }
        self.catalogue.resolve(asks, recommends, &[])
    }
}
