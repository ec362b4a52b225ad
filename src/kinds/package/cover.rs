//! Holds a plan's packages against the builds that a store or a server has.

use std::collections::{HashMap, HashSet};

use super::held::{self, CHECKSUM, KEY_FOLDER, Stock};
use super::pin::{Entry, Pinned};
use super::solver::closure::{Id, chain};
use super::{Ask, Catalogue, Format, Resolution, repository};
use crate::kinds::common::lock::Lock;
use crate::kinds::common::plan::{Distro, Package, PackageSpec, Plan, Want};
use crate::model::digest::Checksum;
use crate::model::platform::Arch;
use crate::store::{Index, Store};
use crate::util::error::{Error, Result};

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
        let (mut by_checksum, mut by_place) = (HashMap::new(), HashMap::new());
        for (id, record) in catalogue.records.iter().enumerate().rev() {
            by_checksum.insert(record.checksum, id);
            by_place.extend([(record.path.clone(), id), (self.format.file_name(record), id)]);
        }
        let ask = |want: &&Want<Package>| {
            let build = match &want.spec {
                PackageSpec::Named(_) => None,
                PackageSpec::Url(_, Some(digest)) => by_checksum.get(&Some(Checksum::Sha256(*digest))),
                PackageSpec::Url(url, None) => {
                    by_place.get(&url.to_string()).or_else(|| by_place.get(&url.basename()))
                }
            };
            Ask { text: want.spec.to_string(), build: build.copied(), no_deps: want.no_deps }
        };
        self.wants.iter().map(ask).collect()
    }

    /// For each want, the builds that it takes: the pinned ones, else those that it resolved to.
    /// Records state only SHA-256, so `has_sha512` says whether a build meets a pin of the other kind.
    pub fn cover(
        &self,
        catalogue: &Catalogue,
        resolution: &Resolution,
        lock: &Lock,
        mut has_sha512: impl FnMut(Id, Checksum) -> bool,
    ) -> Vec<Result<Vec<Id>, Lack>> {
        let mut by_file: HashMap<String, Vec<Id>> = HashMap::new();
        for (id, record) in catalogue.records.iter().enumerate() {
            by_file.entry(self.format.file_name(record)).or_default().push(id);
        }
        let pins = lock.packages.get(self.name, self.arch);
        // For each pin whose file name is there, the build that has its bytes.
        let mut found: HashMap<&str, Option<Id>> = HashMap::new();
        for (file, pin) in pins.iter().flat_map(|pins| &pins.builds) {
            let Some(named) = by_file.get(file.rsplit('/').next().unwrap_or(file)) else { continue };
            let same = named.iter().copied().find(|id| match pin.digest {
                Checksum::Sha256(_) => catalogue.records[*id].checksum == Some(pin.digest),
                Checksum::Sha512(_) => has_sha512(*id, pin.digest),
            });
            found.insert(file, same);
        }
        let pinned = |pins: &Pinned, entry: &Entry| {
            let closure = pins.closure([entry]);
            let find = |file: &&str| {
                let error = |what| {
                    let way = self.format.chain(&chain(&closure, *file));
                    Error::failed(format!("{way}: the pinned build {file} {what}"))
                };
                match found.get(*file) {
                    Some(Some(id)) => Ok(*id),
                    Some(None) => Err(Lack::OtherBytes(error("is there with other bytes"))),
                    None => Err(Lack::Missing(error("is missing"))),
                }
            };
            entry.builds.iter().try_for_each(|root| find(&root.as_str()).map(drop))?;
            closure.keys().map(find).collect()
        };
        let covers = self.wants.iter().zip(&resolution.roots).map(|(want, roots)| {
            match pins.and_then(|pins| Some((pins, pins.entry(want, self.distro.recommends)?))) {
                Some((pins, entry)) => pinned(pins, entry),
                None => Ok(resolution.builds(&roots.clone().map_err(Lack::Missing)?, want.no_deps).collect()),
            }
        });
        covers.collect()
    }

    /// What a store has for this target, and its [`Target::cover`].
    pub fn cover_from<'s>(
        &self,
        store: &'s Store,
        index: &'s Index,
        lock: &Lock,
    ) -> (Stock<'s>, Vec<Result<Vec<Id>, Lack>>) {
        let mut stock = Stock::read(store, &index.artifacts, self.name, self.format, self.arch);
        repository::put_offered_first(&mut stock);
        let resolution = stock.resolve(&self.asks(&stock.catalogue), self.distro.recommends);
        let has_sha512 = |id: Id, pin: Checksum| {
            let package = stock.packages[id];
            // A build that was fetched by its SHA-256 has no other checksum on record.
            let measured = || pin.measure(store.open_blob(&package.digest()).ok()?).ok();
            package.meta.get(CHECKSUM).and_then(|stated| stated.parse().ok()).or_else(measured) == Some(pin)
        };
        let covers = self.cover(&stock.catalogue, &resolution, lock, has_sha512);
        (stock, covers)
    }
}

/// The names of the packages and metadata that a plan needs. Where the store cannot meet a
/// distro's entries, there is no telling, so all that it has of that distro counts.
pub fn needed(store: &Store, index: &Index, plan: &Plan, lock: &Lock) -> Result<HashSet<String>> {
    let mut names = HashSet::new();
    for target in targets(plan) {
        let (stock, covers) = target.cover_from(store, index, lock);
        let covers: Result<Vec<Vec<Id>>, Lack> = covers.into_iter().collect();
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
