//! Holds a plan's packages against the builds that a store or a server has.

use std::collections::{HashMap, HashSet};

use super::held::{self, KEY_FOLDER, Stock};
use super::{Ask, Catalogue, Format, Resolution};
use crate::closure::{Id, chain};
use crate::digest::Checksum;
use crate::error::{Error, Result};
use crate::lists::plan::{Distro, Package, PackageSpec};
use crate::lists::{Plan, Want};
use crate::lock::Lock;
use crate::lock::packages::{Entry, Pinned};
use crate::platform::Arch;
use crate::store::{Index, Store};

/// What a plan wants of one distro for one architecture.
pub struct Target<'a> {
    pub name: &'a str,
    pub arch: Arch,
    pub distro: &'a Distro,
    pub format: Format,
    pub wants: Vec<&'a Want<Package>>,
}

/// Sorted by distro and architecture.
pub fn targets(plan: &Plan) -> Vec<Target<'_>> {
    let all = plan.distros.iter().map(|((name, arch), distro)| {
        let wants = plan.packages.iter().filter(|want| (&want.distro, want.arch) == (name, *arch)).collect();
        Target { name, arch: *arch, distro, format: distro.kind.into(), wants }
    });
    all.collect()
}

/// Why an entry cannot be installed from some builds.
#[derive(Clone, Debug)]
pub enum Lack {
    Missing(Error),
    /// A pinned build is there with other bytes.
    OtherBytes(Error),
}

impl Target<'_> {
    /// What to resolve, for [`Target::cover`].
    pub fn asks(&self, catalogue: &Catalogue) -> Vec<Ask> {
        let ask = |want: &&Want<Package>| {
            let PackageSpec::Url(url, digest) = &want.spec else {
                return Ask { text: want.spec.to_string(), build: None, no_deps: want.no_deps };
            };
            let build = catalogue.records.iter().position(|record| match digest {
                Some(digest) => record.checksum == Some(Checksum::Sha256(*digest)),
                None => record.path == url.to_string() || self.format.file_name(record) == url.basename(),
            });
            Ask { text: url.to_string(), build, no_deps: want.no_deps }
        };
        self.wants.iter().map(ask).collect()
    }

    /// For each want, the builds that it takes: the pinned ones, else those that it resolved to.
    pub fn cover(
        &self,
        catalogue: &Catalogue,
        resolution: &Resolution,
        lock: &Lock,
    ) -> Vec<Result<Vec<Id>, Lack>> {
        let mut by_file: HashMap<String, Vec<Id>> = HashMap::new();
        for (id, record) in catalogue.records.iter().enumerate() {
            by_file.entry(self.format.file_name(record)).or_default().push(id);
        }
        let pinned = |pinned: &Pinned, entry: &Entry| {
            let closure = pinned.closure([entry]);
            let find = |file: &&str| {
                let pin =
                    pinned.builds.get(*file).and_then(|build| build.digest.digest()).map(Checksum::Sha256);
                let named =
                    by_file.get(file.rsplit('/').next().unwrap_or(file)).map_or(&[][..], Vec::as_slice);
                named
                    .iter()
                    .copied()
                    .find(|id| pin.is_none() || catalogue.records[*id].checksum == pin)
                    .ok_or_else(|| {
                        let way = self.format.chain(&chain(&closure, *file));
                        let error = |what| Error::failed(format!("{way}: the pinned build {file} {what}"));
                        match named {
                            [] => Lack::Missing(error("is missing")),
                            _ => Lack::OtherBytes(error("is there with other bytes")),
                        }
                    })
            };
            entry.builds.iter().try_for_each(|root| find(&root.as_str()).map(drop))?;
            closure.keys().map(find).collect()
        };
        let pins = lock.packages.get(self.name, self.arch);
        let covers = self.wants.iter().zip(&resolution.roots).map(|(want, roots)| {
            match pins.and_then(|pins| Some((pins, pins.entry(want, self.distro.recommends)?))) {
                Some((pins, entry)) => pinned(pins, entry),
                None => Ok(resolution.builds(&roots.clone().map_err(Lack::Missing)?, want.no_deps).collect()),
            }
        });
        covers.collect()
    }

    /// [`Target::cover`] for a store.
    pub fn cover_from(&self, stock: &mut Stock<'_>, lock: &Lock) -> Vec<Result<Vec<Id>, Lack>> {
        let resolution = stock.resolve(&self.asks(&stock.catalogue), self.distro.recommends);
        self.cover(&stock.catalogue, &resolution, lock)
    }
}

/// The names of the packages and metadata that a plan needs. Where the store cannot meet a
/// distro's entries, there is no telling, so all that it has of that distro counts.
pub fn needed(store: &Store, index: &Index, plan: &Plan, lock: &Lock) -> Result<HashSet<String>> {
    let mut names = HashSet::new();
    for target in targets(plan) {
        let mut stock = Stock::read(store, &index.artifacts, target.name, target.format, target.arch);
        let covers: Result<Vec<Vec<Id>>, Lack> = target.cover_from(&mut stock, lock).into_iter().collect();
        let ids = covers.map_or_else(|_| (0..stock.packages.len()).collect(), |covers| covers.concat());
        let packages =
            ids.into_iter().map(|id| stock.packages[id]).chain(stock.damaged.iter().map(|(held, _)| *held));
        for artifact in packages.chain(held::metadata(&index.artifacts, target.name, KEY_FOLDER)) {
            names.insert(artifact.name.clone());
            names.extend(held::modules(artifact).map(Into::into));
        }
    }
    Ok(names)
}
