//! Works out whether the builds in a store or on a server cover a plan's entries.
//!
//! An entry is covered if every build that it needs is there: the pinned builds, or without a pin those
//! that the solver chooses. `answer` and `ask` both start here.

use std::collections::HashMap;

use super::entry::{Distro, Package, PackageSpec};
use super::held::{CHECKSUM, Stock};
use super::pin::{Build, DistroPins, EntryPin, key, key_in};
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

/// Groups a plan's packages by distro and architecture, in that order.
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
    /// A build that it needs is not there.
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

    /// Like [`Target::change`], but takes the entry's key in the lock, so the entry need no longer be
    /// listed.
    pub fn change_of(&self, lock: &Lock, key: &str) -> Option<Error> {
        lock.sources.change(&key_in(self.name, self.arch, key), &self.sources, None)
    }

    /// Turns each entry into a question for the solver. An entry that is listed by URL is matched to its
    /// build here: by its checksum if it has one, else by its URL or file name.
    pub fn asks(&self, catalogue: &Catalogue) -> Vec<Ask> {
        // The records are added last to first, so that the first record with a checksum or a name wins.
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

    /// For each entry, the builds that it needs, or why it is not covered. These are the pinned builds, or
    /// without a pin those in `resolution`.
    ///
    /// Served and stored records state only SHA-256, so `has_sha512` says whether a build meets a SHA-512
    /// pin.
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
        // For each pinned file name that the catalogue has: the build with the pinned bytes, or `None`.
        let mut found: HashMap<&str, Option<Id>> = HashMap::new();
        for (file, pin) in pins.iter().flat_map(|pins| &pins.builds) {
            // In the lock, a build whose file name another build has is called `<prefix>/<file name>`.
            let Some(named) = by_file.get(file.rsplit('/').next().unwrap_or(file)) else { continue };
            let same = named.iter().copied().find(|id| match pin.digest {
                Checksum::Sha256(_) => catalogue.records[*id].checksum == Some(pin.digest),
                Checksum::Sha512(_) => has_sha512(*id, pin.digest),
            });
            found.insert(file, same);
        }
        // Finds every build that an entry's pin brings, or reports the first that is missing or different.
        let pinned = |pins: &DistroPins, entry: &EntryPin| {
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
            // Look for the entry's own builds first, so that an error names a dependency only if those are
            // there.
            for root in &entry.builds {
                find(&root.as_str())?;
            }
            closure.keys().map(find).collect()
        };
        // A pinned entry needs exactly its pinned builds, unless its repositories have changed since it was
        // pinned. An entry without a pin needs the builds that the solver chose.
        let covers = self.wants.iter().zip(&resolution.roots).map(|(want, roots)| {
            if let Some(own) = &want.own {
                own.content().map_err(Lack::Unresolved)?;
                if roots.is_err()
                    && !catalogue
                        .records
                        .iter()
                        .any(|record| record.checksum == own.digest().map(Checksum::Sha256))
                {
                    return Err(Lack::Missing(Error::failed(format!(
                        "{} is not there as it is now",
                        own.path.display()
                    ))));
                }
            }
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

    /// Reads the store's builds for this target, and returns them with their [`Target::cover`]. An entry
    /// without a pin is covered only by a build that came from a listed source.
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

    /// False if the store's record of a build shows that it came from none of the entry's listed sources.
    fn is_from_listed(&self, want: &Want<Package>, build: &Artifact) -> bool {
        let listed = match &want.spec {
            PackageSpec::Url(url, _) => vec![url.name()],
            PackageSpec::Named(_) => {
                // A name may also be met by a package that another entry lists by its URL.
                let by_url = self.wants.iter().filter(|want| matches!(want.spec, PackageSpec::Url(..)));
                self.sources.iter().cloned().chain(by_url.map(|want| key(want))).collect()
            }
        };
        provenance::came_from(build, &listed) != Some(false)
    }
}

/// Whether the entry's `sha256:` is that of a package that the lock has from another URL. Most likely the
/// URL was changed and the checksum was not.
fn is_pinned_for_another_url(pins: &DistroPins, want: &Package) -> bool {
    let PackageSpec::Url(url, Some(digest)) = &want.spec else { return false };
    let other = |build: &Build| {
        build.digest.digest() == Some(*digest) && build.path.contains("://") && build.path != url.name()
    };
    pins.builds.values().any(other)
}
