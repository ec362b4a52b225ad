//! Resolves the entries that have no pin, or whose pin is to move, and names their builds for the lock.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures_util::future::join_all;

use super::moves::MovedPins;
use super::other_arches::OtherArches;
use super::{TargetRun, Wants, obtain, sha1};
use crate::kinds::package::entry::{Package, PackageSpec};
use crate::kinds::package::pin::{Build, DistroPins, EntryPin, key};
use crate::kinds::package::records::Record;
use crate::kinds::package::solver::closure::Id;
use crate::kinds::package::{Ask, Catalogue, Resolution};
use crate::model::digest::Checksum;
use crate::net::failure::{Failure, Fault};
use crate::plan::want::Want;
use crate::util::error::{Error, Result};

/// Resolves the `open` entries, and returns those that succeeded with their new pins. The others are
/// reported as failed. Where the solver has a choice, it prefers the `favoured` builds.
pub async fn resolve<'a>(
    run: &TargetRun<'a>,
    catalogue: &mut Catalogue,
    mut open: Wants<'a>,
    locked: &DistroPins,
    favoured: &HashSet<Checksum>,
) -> (Wants<'a>, DistroPins) {
    let by_url = add_listed_files(run, catalogue, &mut open, locked, favoured).await;
    // A pinned build that upstream has dropped can still be chosen, as long as the store has it.
    let offered: HashSet<Checksum> = catalogue.records.iter().filter_map(|record| record.checksum).collect();
    for build in locked
        .builds
        .values()
        .filter(|build| favoured.contains(&build.digest) && !offered.contains(&build.digest))
    {
        let held = run.stored_record(&build.digest).map(|(_, record)| record);
        catalogue.records.extend(held.map(|record| Record {
            checksum: Some(build.digest),
            path: build.path.clone(),
            ..record
        }));
    }
    // The solver is to prefer the packages that are listed by URL, the builds that stay pinned, those
    // that `--update` names as replacements, and the versions that the distro's other architectures are pinned to.
    let elsewhere = OtherArches::of(run, locked);
    let replaced = MovedPins::of(run, locked).replaced;
    let replacements: HashSet<&String> = replaced.values().collect();
    let is_replacement = |record: &Record| {
        !replacements.is_empty() && replacements.contains(&run.target.format.file_name(record))
    };
    let is_favoured = |id: &Id| {
        let record = &catalogue.records[*id];
        record.checksum.is_some_and(|checksum| favoured.contains(&checksum))
            || elsewhere.has(record)
            || is_replacement(record)
    };
    let pinned: Vec<Id> =
        by_url.values().copied().chain((0..catalogue.records.len()).filter(is_favoured)).collect();
    let ask = |want: &&Want<Package>| Ask {
        text: want.spec.to_string(),
        build: by_url.get(&key(want)).copied(),
        no_deps: want.no_deps,
    };
    let asks: Vec<Ask> = open.iter().map(ask).collect();
    let resolution = match run.upstream.resolve(catalogue, &asks, run.target.distro.recommends, &pinned).await
    {
        Ok(resolution) => resolution,
        Err(error) => {
            if let Some(want) = open.first() {
                run.fail_all(want, error.clone());
            }
            return Default::default();
        }
    };
    for warning in &resolution.warnings {
        run.job.warn(run.target.name, format!("{} for {}: {warning}", run.target.name, run.target.arch));
    }
    let roots =
        open.iter().zip(&resolution.roots).filter_map(|(want, roots)| Some((want, roots.as_ref().ok()?)));
    let unread =
        sha1::measure(run, catalogue, roots.flat_map(|(want, roots)| resolution.builds(roots, want.no_deps)))
            .await;
    let mut files = BuildNamer { catalogue, unread, names: HashMap::new(), taken: HashMap::new() };
    // The builds that stay pinned keep their names in the lock.
    files.taken.extend(
        locked
            .builds
            .iter()
            .filter(|(_, build)| favoured.contains(&build.digest))
            .map(|(file, build)| (file.clone(), build.digest)),
    );
    let mut resolved = Vec::new();
    let mut fresh = DistroPins::default();
    for (want, roots) in open.into_iter().zip(&resolution.roots) {
        match roots.clone().and_then(|roots| files.pin(&resolution, &roots, want.no_deps, &mut fresh)) {
            Ok(builds) => {
                let recommends = run.target.distro.recommends && !want.no_deps;
                fresh.listed.insert(
                    key(want),
                    EntryPin { builds, no_deps: want.no_deps, recommends, incomplete: false },
                );
                resolved.push(want);
            }
            Err(error) => run.fail(&want.spec.to_string(), want, Fault::unusable(error)),
        }
    }
    elsewhere.warn_of_skew(run, &fresh);
    require_replacements(run, &replaced, &resolved, &fresh);
    (resolved, fresh)
}

/// Fails for each build that `--update` was to replace, and that is still needed while the new one is not.
fn require_replacements(
    run: &TargetRun<'_>,
    replaced: &BTreeMap<&str, String>,
    resolved: &Wants<'_>,
    fresh: &DistroPins,
) {
    for (old, new) in replaced {
        let is_taken = fresh.builds.keys().any(|file| file.rsplit('/').next() == Some(new.as_str()));
        let keeping = fresh.bringing([*old]);
        let want = resolved.iter().find(|want| keeping.contains(&*key(want)));
        if let Some(want) = want.filter(|_| !is_taken) {
            let error = Error::failed(format!("`{}` does not install with {new} in its place", want.spec))
                .hint("move the packages that need it too, as `stowage upgrade packages` does");
            run.fail(old, want, Fault::unusable(error));
        }
    }
}

/// Adds the packages that are listed by URL to the catalogue, since other entries may need them too.
/// Returns each one's id by its entry's key. An entry whose package cannot be read is reported, and removed
/// from `open`.
pub async fn add_listed_files(
    run: &TargetRun<'_>,
    catalogue: &mut Catalogue,
    open: &mut Wants<'_>,
    locked: &DistroPins,
    favoured: &HashSet<Checksum>,
) -> BTreeMap<String, Id> {
    let reads = run.target.wants.iter().filter_map(|want| {
        let PackageSpec::Url(url, stated) = &want.spec else { return None };
        // The package must have the entry's `sha256:`, or else its pin if that is to stay.
        let pin = locked.listed.get(&key(want)).and_then(|entry| locked.builds.get(entry.builds.first()?));
        let checksum = stated
            .map(Checksum::Sha256)
            .or(pin.map(|build| build.digest).filter(|pin| favoured.contains(pin)));
        Some(async move { (want, url, obtain::describe(run, url, checksum).await) })
    });
    let mut ids = BTreeMap::new();
    for (want, url, record) in join_all(reads).await {
        match record {
            Ok(record) => {
                ids.insert(key(want), catalogue.records.len());
                catalogue.records.push(Record { path: url.name(), ..record });
            }
            Err(failure) => {
                // An entry that is not in `open` keeps its pin. It was read only for the sake of the others.
                let position = open.iter().position(|other| other.spec == want.spec);
                if let Some(position) = position {
                    run.fail(&url.to_string(), open.remove(position), failure.clone());
                }
            }
        }
    }
    ids
}

/// Gives each chosen build its name in the lock.
struct BuildNamer<'a> {
    catalogue: &'a Catalogue,
    /// The builds that [`sha1::measure`] could not read.
    unread: HashMap<Id, Failure>,
    /// The names that were given so far.
    names: HashMap<Id, String>,
    /// The checksum of the build that has each plain file name.
    taken: HashMap<String, Checksum>,
}

impl BuildNamer<'_> {
    /// A build's name and checksum. The name is its file name, with a prefix if another build has that.
    fn name(&mut self, id: Id) -> Result<(String, Checksum)> {
        let record = &self.catalogue.records[id];
        if let Some(failure) = self.unread.get(&id) {
            return Err(Error::from(failure.clone()).context(record));
        }
        let checksum = record.checksum.ok_or_else(|| {
            Error::failed(format!("the repository states no SHA-256 or SHA-512 checksum of {record}"))
                .hint("list that package by `url:` and `sha256:`")
        })?;
        let name = self.names.entry(id).or_insert_with(|| {
            let file = self.catalogue.format.file_name(record);
            let free = *self.taken.entry(file.clone()).or_insert(checksum) == checksum;
            if free { file } else { crate::kinds::package::held::set_apart(&file, &checksum) }
        });
        Ok((name.clone(), checksum))
    }

    /// Adds `roots` and the builds that they need to `pins`, and returns the roots' names.
    fn pin(
        &mut self,
        resolution: &Resolution,
        roots: &[Id],
        no_deps: bool,
        pins: &mut DistroPins,
    ) -> Result<Vec<String>> {
        for id in resolution.builds(roots, no_deps) {
            let (file, digest) = self.name(id)?;
            // An earlier entry has already pinned this build with its dependencies. A pin with none is
            // written again, since it may be from an entry with `no_deps`.
            if pins.builds.get(&file).is_some_and(|build| !build.needs.is_empty()) {
                continue;
            }
            let needs = resolution.edges.get(&id).filter(|_| !no_deps).into_iter().flatten();
            let needs = needs.map(|id| Ok(self.name(*id)?.0)).collect::<Result<BTreeSet<_>>>()?;
            let record = &self.catalogue.records[id];
            let check_signature = self.catalogue.keys_for(record).is_some();
            pins.builds.insert(file, Build { digest, path: record.path.clone(), check_signature, needs });
        }
        roots.iter().map(|id| Ok(self.name(*id)?.0)).collect()
    }
}
