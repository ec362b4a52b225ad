//! Decides which builds a distro's entries stand for, and where each is to be had.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::join_all;

use super::obtain::{self, Order, Remote};
use super::{Run, keys};
use crate::closure::Id;
use crate::digest::Checksum;
use crate::download::Mode;
use crate::error::{Error, Result};
use crate::http::Fault;
use crate::link::Link;
use crate::lists::Want;
use crate::lists::plan::{Package, PackageSpec};
use crate::lock::packages::{Build, Entry, Pinned, key};
use crate::packages::record::Record;
use crate::packages::{Ask, Catalogue, Resolution};
use crate::pgp::Keyring;
use crate::rpm::modules::Modules;
use crate::store::Artifact;

type Wants<'a> = Vec<&'a Want<Package>>;

pub struct Choice<'a> {
    /// The entries that `pins` has.
    pub wants: Wants<'a>,
    pub pins: Pinned,
    pub orders: Vec<(String, Order<'a>)>,
    pub modules: Modules,
}

pub async fn choose<'a>(run: &Run<'a>) -> Choice<'a> {
    let (job, target) = (run.job, run.target);
    let locked = job.lock.packages.get(target.name, target.arch).cloned().unwrap_or_default();
    let (mut wants, mut open, favoured) = split(run, &locked);
    let mut pins = locked.clone();
    let standing: HashSet<String> = wants.iter().map(|want| key(want)).collect();
    pins.listed.retain(|key, _| standing.contains(key));
    pins.prune();

    let by_url = |build: &Build| listed_url(run, build).is_some();
    let mut held: HashMap<Checksum, Option<&Artifact>> = HashMap::new();
    let mut held = |build: &Build| *held.entry(build.digest).or_insert_with(|| run.held(&build.digest));
    let lacking = pins
        .builds
        .iter()
        .filter(|(_, build)| job.options.mode != Mode::Pin && !by_url(build) && held(build).is_none());
    let lacking: Vec<&str> = lacking.map(|(file, _)| file.as_str()).collect();
    let stands_alone = |want: &&Want<Package>| want.no_deps && matches!(want.spec, PackageSpec::Url(..));
    let (mut catalogue, mut keys) = (Catalogue::new(target.format, target.arch), Keyring::default());
    if !open.iter().all(stands_alone) || !lacking.is_empty() {
        match read(run).await {
            Ok(read) => (catalogue, keys) = read,
            Err(error) => {
                target.wants.first().into_iter().for_each(|want| run.fail_all(want, error.clone()));
                open.clear();
                let incomplete = pins.bringing(lacking);
                wants.retain(|want| !incomplete.contains(&*key(want)));
            }
        }
    }
    let upstream_records = catalogue.records.len();
    if !open.is_empty() {
        let (resolved, fresh) = resolve(run, &mut catalogue, open, &locked, &favoured).await;
        pins.adopt(&fresh);
        wants.extend(resolved);
    }

    let known = catalogue.records[..upstream_records].iter().rev();
    let known: HashMap<Checksum, &Record> =
        known.filter_map(|record| Some((record.checksum?, record))).collect();
    let keys = Arc::new(keys);
    let mut order = |build: &Build| {
        if let Some(package) = held(build) {
            return Order::Held(package);
        }
        let record = known.get(&build.digest).copied();
        let section = record.map(|record| &catalogue.sections[record.section]);
        let urls = match (listed_url(run, build), record.zip(section)) {
            (Some(url), _) => job.mirrors.for_url(url),
            (None, Some((record, section))) => run.upstream.sources(&section.urls, &record.path),
            (None, None) => {
                let bases: Vec<Link> =
                    target.distro.repos.iter().flat_map(|repo| run.upstream.bases(repo)).collect();
                run.upstream.sources(&bases, &build.path)
            }
        };
        let own_keys = section.and_then(|section| section.package_keys.clone());
        Order::Remote(Box::new(Remote {
            checksum: Some(build.digest),
            urls,
            dropped: record.is_none() && !by_url(build),
            keys: own_keys
                .or_else(|| (record.is_none() && build.check_signature).then(|| keys.clone()))
                .filter(|_| !by_url(build)),
            // A copy of its own text lets the index go.
            record: record.map(|record| Record { text: record.text.to_string().into(), ..record.clone() }),
        }))
    };
    let orders = pins
        .closure_of(wants.iter().map(|want| &want.item))
        .into_keys()
        .filter_map(|file| Some((file.to_owned(), order(pins.builds.get(file)?))))
        .collect();
    Choice { wants, orders, pins, modules: catalogue.modules }
}

/// The entries whose pins stand, those to resolve, and the builds that are to stay where they can.
fn split<'a>(run: &Run<'a>, locked: &Pinned) -> (Wants<'a>, Wants<'a>, HashSet<Checksum>) {
    let (update, target) = (&run.job.options.update, run.target);
    let kind = target.format.kind();
    let words: HashSet<&str> = update.0.iter().flatten().map(String::as_str).collect();
    let whole = |want: &&Want<Package>| update.covers(kind, &want.components, &[target.name]);
    let files = locked.builds.keys().map(String::as_str);
    let mut moving: HashSet<&str> =
        files.filter(|file| words.contains(target.format.name_of(file))).collect();
    let touched = locked.bringing(moving.iter().copied());
    let (mut standing, mut open, mut moving_whole) = (Vec::new(), Vec::new(), Vec::new());
    for want in &target.wants {
        let entry = locked.entry(want, target.distro.recommends);
        let (whole, spelled) = (whole(want), words.contains(&*want.spec.to_string()));
        moving_whole.extend(entry.filter(|_| whole));
        moving.extend(
            entry.filter(|_| spelled).into_iter().flat_map(|entry| &entry.builds).map(String::as_str),
        );
        match run.job.may_pin() {
            _ if entry.is_some() && !(whole || spelled || touched.contains(&*key(want))) => {
                standing.push(*want)
            }
            Err(error) if entry.is_none() => run.fail(&want.spec.to_string(), want, error),
            _ => open.push(*want),
        }
    }
    moving.extend(locked.closure(moving_whole).into_keys());
    let stays = locked
        .builds
        .iter()
        .filter(|(file, _)| !moving.contains(file.as_str()))
        .map(|(_, build)| build.digest);
    (standing, open, if target.wants.iter().all(whole) { HashSet::new() } else { stays.collect() })
}

/// The URL under which the lists name a build, secrets and all.
fn listed_url<'a>(run: &Run<'a>, build: &Build) -> Option<&'a Link> {
    let urls = build.path.contains("://").then_some(&run.target.wants)?.iter();
    urls.filter_map(|want| if let PackageSpec::Url(url, _) = &want.spec { Some(url) } else { None })
        .find(|url| url.name() == build.path)
}

/// Upstream's builds, and all the keys of its repositories.
async fn read(run: &Run<'_>) -> Result<(Catalogue, Keyring)> {
    let keyrings = join_all(run.target.distro.repos.iter().map(|repo| keys::of_repo(run.job, repo))).await;
    let keyrings = keyrings.into_iter().collect::<Result<Vec<_>>>()?;
    let catalogue = run.upstream.catalogue(run.target.distro, run.target.arch, &keyrings).await?;
    let mut all = Keyring::default();
    keyrings.into_iter().flatten().for_each(|keys| all.extend(keys));
    Ok((catalogue, all))
}

async fn resolve<'a>(
    run: &Run<'a>,
    catalogue: &mut Catalogue,
    mut open: Wants<'a>,
    locked: &Pinned,
    favoured: &HashSet<Checksum>,
) -> (Wants<'a>, Pinned) {
    let by_url = add_listed_files(run, catalogue, &mut open, locked, favoured).await;
    // A pinned build that upstream has dropped still serves, as long as the store has it.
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
    let is_favoured =
        |id: &Id| catalogue.records[*id].checksum.is_some_and(|checksum| favoured.contains(&checksum));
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
            open.first().into_iter().for_each(|want| run.fail_all(want, error.clone()));
            return Default::default();
        }
    };
    for warning in &resolution.warnings {
        run.job.reporter.warn(&format!("{} for {}: {warning}", run.target.name, run.target.arch));
    }
    let mut files = Files { catalogue, names: HashMap::new(), taken: HashMap::new() };
    files.taken.extend(
        locked
            .builds
            .iter()
            .filter(|(_, b)| favoured.contains(&b.digest))
            .map(|(file, b)| (file.clone(), b.digest)),
    );
    let (mut resolved, mut fresh) = (Vec::new(), Pinned::default());
    for (want, roots) in open.into_iter().zip(&resolution.roots) {
        match roots.clone().and_then(|roots| files.pin(&resolution, &roots, want.no_deps, &mut fresh)) {
            Ok(builds) => {
                let recommends = run.target.distro.recommends && !want.no_deps;
                fresh.listed.insert(key(want), Entry { builds, no_deps: want.no_deps, recommends });
                resolved.push(want);
            }
            Err(error) => run.fail(&want.spec.to_string(), want, Fault::unusable(error)),
        }
    }
    (resolved, fresh)
}

/// Adds the packages that are listed by URL, which other entries may need too. Gives each one's id.
async fn add_listed_files(
    run: &Run<'_>,
    catalogue: &mut Catalogue,
    open: &mut Wants<'_>,
    locked: &Pinned,
    favoured: &HashSet<Checksum>,
) -> BTreeMap<String, Id> {
    let reads = run.target.wants.iter().filter_map(|want| {
        let PackageSpec::Url(url, stated) = &want.spec else { return None };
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
                let at = open.iter().position(|other| other.spec == want.spec);
                at.into_iter().for_each(|at| run.fail(&url.to_string(), open.remove(at), failure.clone()));
            }
        }
    }
    ids
}

/// Names builds in the lock.
struct Files<'a> {
    catalogue: &'a Catalogue,
    names: HashMap<Id, String>,
    taken: HashMap<String, Checksum>,
}

impl Files<'_> {
    fn name(&mut self, id: Id) -> Result<(String, Checksum)> {
        let record = &self.catalogue.records[id];
        let checksum = record.checksum.ok_or_else(|| {
            Error::failed(format!("the repository states no SHA-256 or SHA-512 checksum of {record}"))
                .hint("list that package by `url:` and `sha256:`")
        })?;
        let name = self.names.entry(id).or_insert_with(|| {
            let file = self.catalogue.format.file_name(record);
            let free = *self.taken.entry(file.clone()).or_insert(checksum) == checksum;
            if free { file } else { crate::packages::held::set_apart(&file, &checksum) }
        });
        Ok((name.clone(), checksum))
    }

    /// Puts the builds that `roots` bring into `pins`, and names the roots.
    fn pin(
        &mut self,
        resolution: &Resolution,
        roots: &[Id],
        no_deps: bool,
        pins: &mut Pinned,
    ) -> Result<Vec<String>> {
        for id in resolution.builds(roots, no_deps) {
            let (file, digest) = self.name(id)?;
            if pins.builds.get(&file).is_some_and(|build| !build.needs.is_empty()) {
                continue;
            }
            let needs = resolution.edges.get(&id).filter(|_| !no_deps).into_iter().flatten();
            let needs = needs.map(|id| Ok(self.name(*id)?.0)).collect::<Result<BTreeSet<_>>>()?;
            let record = &self.catalogue.records[id];
            let check_signature = self.catalogue.sections[record.section].package_keys.is_some();
            pins.builds.insert(file, Build { digest, path: record.path.clone(), check_signature, needs });
        }
        roots.iter().map(|id| Ok(self.name(*id)?.0)).collect()
    }
}
