//! Holds a plan's packages against the builds that a store or a server has.

use std::collections::HashMap;

use super::entry::{Distro, Package, PackageSpec};
use super::held::{CHECKSUM, Stock};
use super::pin::{Build, Entry, Pinned, key, key_in};
use super::solver::closure::{Id, chain};
use super::{Ask, Catalogue, Format, Resolution, repository};
use crate::check::provenance;
use crate::lock::document::Lock;
use crate::model::digest::Checksum;
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::store::{Artifact, View};
use crate::util::error::{Error, Result};

/// What a plan wants of one distro for one architecture.
pub struct Target<'a> {
    pub name: &'a str,
    pub arch: Arch,
    pub distro: &'a Distro,
    pub format: Format,
    pub wants: Vec<&'a Want<Package>>,
    /// What the lock and the store call its repositories.
    pub sources: Vec<String>,
}

/// Sorted by distro and architecture.
pub fn targets(plan: &Plan) -> Vec<Target<'_>> {
    let all = plan.distros.iter().map(|((name, arch), distro)| {
        let wants = plan.packages.iter().filter(|want| (&want.distro, want.arch) == (name, *arch)).collect();
        Target { name, arch: *arch, distro, format: distro.kind.into(), wants, sources: distro.sources() }
    });
    all.collect()
}

/// Why an entry cannot be installed from some builds.
#[derive(Clone, Debug)]
pub enum Lack {
    Missing(Error),
    /// A pinned build is there with other bytes.
    OtherBytes(Error),
    /// The entry has changed since it was pinned.
    Unresolved(Error),
}

impl Target<'_> {
    /// Why an entry's pin no longer holds: a repository that it was taken from has been changed.
    pub fn change(&self, lock: &Lock, want: &Want<Package>) -> Option<Error> {
        self.change_of(lock, &key(want))
    }

    /// [`Target::change`], by what the lock calls the entry, which may no longer be listed.
    pub fn change_of(&self, lock: &Lock, key: &str) -> Option<Error> {
        lock.sources.change(&key_in(self.name, self.arch, key), &self.sources, None)
    }

    /// What to resolve, for [`Target::cover`].
    pub fn asks(&self, catalogue: &Catalogue) -> Vec<Ask> {
        let mut by_checksum = HashMap::new();
        let mut by_place = HashMap::new();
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
                Some((pins, entry)) => self
                    .change(lock, want)
                    .map_or_else(|| pinned(pins, entry), |change| Err(Lack::Unresolved(change))),
                None if pins.is_some_and(|pins| is_pinned_for_another_url(pins, want)) => {
                    Err(Lack::Unresolved(Error::failed("its `sha256:` is pinned for another URL")))
                }
                None => Ok(resolution.builds(&roots.clone().map_err(Lack::Missing)?, want.no_deps).collect()),
            }
        });
        covers.collect()
    }

    /// What a store has for this target, and its [`Target::cover`].
    pub fn cover_from<'s>(&self, view: &'s View, lock: &Lock) -> (Stock<'s>, Vec<Result<Vec<Id>, Lack>>) {
        let store = &view.store;
        let mut stock = Stock::read(store, &view.artifacts, self.name, self.format, self.arch);
        repository::put_offered_first(&mut stock);
        let resolution = stock.resolve(&self.asks(&stock.catalogue), self.distro.recommends);
        let has_sha512 = |id: Id, pin: Checksum| {
            let package = stock.packages[id];
            // A build that was fetched by its SHA-256 has no other checksum on record.
            let measured = || pin.measure(store.open_blob(&package.digest()).ok()?).ok();
            package.meta.get(&CHECKSUM).or_else(measured) == Some(pin)
        };
        let mut covers = self.cover(&stock.catalogue, &resolution, lock, has_sha512);
        let pins = lock.packages.get(self.name, self.arch);
        for ((want, roots), cover) in self.wants.iter().zip(&resolution.roots).zip(&mut covers) {
            let unpinned = || pins.and_then(|pins| pins.entry(want, self.distro.recommends)).is_none();
            if cover.is_err() || !unpinned() {
                continue;
            }
            if let Some(root) =
                roots.iter().flatten().find(|root| !self.is_from_listed(want, stock.packages[**root]))
            {
                let build = &stock.catalogue.records[*root];
                *cover = Err(Lack::Missing(Error::failed(format!(
                    "the store has {build} from a source that is not listed"
                ))));
            }
        }
        (stock, covers)
    }

    /// Without a pin, only a build's record says whether a listed source has given it.
    fn is_from_listed(&self, want: &Want<Package>, build: &Artifact) -> bool {
        let listed = match &want.spec {
            PackageSpec::Url(url, _) => vec![url.name()],
            PackageSpec::Named(_) => {
                let by_url = self.wants.iter().filter(|want| matches!(want.spec, PackageSpec::Url(..)));
                self.sources.iter().cloned().chain(by_url.map(|want| key(want))).collect()
            }
        };
        provenance::came_from(build, &listed) != Some(false)
    }
}

fn is_pinned_for_another_url(pins: &Pinned, want: &Package) -> bool {
    let PackageSpec::Url(url, Some(digest)) = &want.spec else { return false };
    let other = |build: &Build| {
        build.digest.digest() == Some(*digest) && build.path.contains("://") && build.path != url.name()
    };
    pins.builds.values().any(other)
}
