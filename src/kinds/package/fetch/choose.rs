//! Decides which builds a distro's entries stand for, and where each is to be had.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::join_all;

use super::moves::Moves;
use super::obtain::{Order, Remote};
use super::resolve::resolve;
use super::{Run, Wants, keys, sha1};
use crate::check::provenance;
use crate::crypto::pgp::Keyring;
use crate::fetch::options::Mode;
use crate::kinds::package::Catalogue;
use crate::kinds::package::entry::{Package, PackageSpec};
use crate::kinds::package::pin::{Build, Pinned, key};
use crate::kinds::package::records::Record;
use crate::kinds::package::rpm::modules::Modules;
use crate::model::digest::Checksum;
use crate::model::url::HttpUrl;
use crate::plan::want::Want;
use crate::store::Artifact;
use crate::util::error::Result;

pub struct Choice<'a> {
    /// The entries that `pins` has.
    pub wants: Wants<'a>,
    pub pins: Pinned,
    pub orders: Vec<(String, Order<'a>)>,
    pub modules: Modules,
    pub sources: Sources,
}

/// The listed repositories that things were found in, as far as this run has read them.
pub struct Sources {
    /// For the entries that were resolved, by their keys.
    pub entries: HashMap<String, BTreeSet<String>>,
    pub builds: HashMap<Checksum, Vec<Arc<str>>>,
}

impl Sources {
    /// The first `upstream` records of the catalogue are those that the repositories have.
    fn of(run: &Run<'_>, pins: &Pinned, fresh: Vec<String>, catalogue: &Catalogue, upstream: usize) -> Self {
        let sections = catalogue
            .sections
            .iter()
            .map(|section| Vec::from_iter(section.listed.iter().map(|name| Arc::<str>::from(&**name))));
        let sections = Vec::from_iter(sections);
        let mut builds =
            HashMap::<_, Vec<_>>::from_iter(pins.builds.values().map(|build| (build.digest, Vec::new())));
        for record in &catalogue.records[..upstream] {
            if let Some(found) = record.checksum.and_then(|checksum| builds.get_mut(&checksum)) {
                let new = sections[record.section].iter().filter(|name| !found.contains(*name));
                found.extend(Vec::from_iter(new.cloned()));
            }
        }
        for build in pins.builds.values().filter(|build| listed_url(run, build).is_some()) {
            builds.entry(build.digest).or_default().push(build.path.as_str().into());
        }
        builds.retain(|_, found| !found.is_empty());

        // A build that upstream has dropped may have come from any of them.
        let gave = |source: &str, file: &str| {
            let found = pins.builds.get(file).and_then(|build| builds.get(&build.digest));
            found.is_none_or(|found| found.iter().any(|name| **name == *source))
        };
        let mut entries = HashMap::<_, _>::from_iter(fresh.into_iter().map(|key| (key, BTreeSet::new())));
        let asked = if entries.is_empty() { &[][..] } else { &run.target.sources };
        for source in asked {
            let files =
                Vec::from_iter(pins.builds.keys().map(String::as_str).filter(|file| gave(source, file)));
            let keys = if files.len() == pins.builds.len() {
                pins.listed.keys().map(String::as_str).collect()
            } else {
                pins.bringing(files)
            };
            for key in keys {
                if let Some(from) = entries.get_mut(key) {
                    from.insert(source.clone());
                }
            }
        }
        Self { entries, builds }
    }
}

pub async fn choose<'a>(run: &Run<'a>) -> Choice<'a> {
    let job = run.job;
    let target = run.target;
    let locked = job.lock.packages.get(target.name, target.arch).cloned().unwrap_or_default();
    let (mut wants, mut open, mut favoured) = split(run, &locked);
    let mut pins = locked.clone();
    let standing: HashSet<String> = wants.iter().map(|want| key(want)).collect();
    pins.listed.retain(|key, _| standing.contains(key));
    pins.prune();

    let by_url = |build: &Build| listed_url(run, build).is_some();
    let mut held: HashMap<Checksum, Option<&Artifact>> = HashMap::new();
    let mut held = |build: &Build| {
        let package = *held.entry(build.digest).or_insert_with(|| run.held(&build.digest));
        package.filter(|package| {
            listed_url(run, build).is_none_or(|url| provenance::came_from_url(package, url))
        })
    };
    let lacking = pins
        .builds
        .iter()
        .filter(|(_, build)| job.options.mode != Mode::Pin && !by_url(build) && held(build).is_none());
    let lacking: Vec<&str> = lacking.map(|(file, _)| file.as_str()).collect();
    let stands_alone = |want: &&Want<Package>| want.no_deps && matches!(want.spec, PackageSpec::Url(..));
    let mut catalogue = Catalogue::new(target.format, target.arch);
    let mut keys = Keyring::default();
    if !open.iter().all(stands_alone) || !lacking.is_empty() {
        match read(run).await {
            Ok(read) => (catalogue, keys) = read,
            Err(error) => {
                if let Some(want) = target.wants.first() {
                    run.fail_all(want, error.clone());
                }
                open.clear();
                let incomplete = pins.bringing(lacking);
                wants.retain(|want| !incomplete.contains(&*key(want)));
            }
        }
    }
    sha1::recall(
        &mut catalogue,
        locked.builds.values().filter(|build| favoured.contains(&build.digest)).chain(pins.builds.values()),
    );
    let upstream_records = catalogue.records.len();
    let mut fresh_keys = Vec::new();
    if !open.is_empty() {
        // What came from a repository that is no longer listed stays only if a listed one has it too.
        let changed = locked.listed.iter().filter(|(key, _)| target.change_of(&job.lock, key).is_some());
        let offered: HashSet<Checksum> =
            catalogue.records.iter().filter_map(|record| record.checksum).collect();
        for build in locked
            .closure(changed.map(|(_, entry)| entry))
            .into_keys()
            .filter_map(|file| locked.builds.get(file))
        {
            if !offered.contains(&build.digest) && !by_url(build) {
                favoured.remove(&build.digest);
            }
        }
        let (resolved, fresh) = resolve(run, &mut catalogue, open, &locked, &favoured).await;
        fresh_keys.extend(fresh.listed.keys().cloned());
        pins.adopt(&fresh);
        wants.extend(resolved);
    }

    let sources = Sources::of(run, &pins, fresh_keys, &catalogue, upstream_records);
    let known = catalogue.records[..upstream_records].iter().rev();
    let known: HashMap<Checksum, &Record> =
        known.filter_map(|record| Some((record.checksum?, record))).collect();
    let keys = Arc::new(keys);
    let mut order = |build: &Build| {
        if let Some(package) = held(build) {
            return Order::Held(package);
        }
        let record = known.get(&build.digest).copied();
        if job.options.mode == Mode::Pin {
            return Order::Pinned(build.digest, record.and_then(|record| record.size));
        }
        let section = record.map(|record| &catalogue.sections[record.section]);
        let urls = match (listed_url(run, build), record.zip(section)) {
            (Some(url), _) => job.mirrors.for_url(url),
            (None, Some((record, section))) => run.upstream.sources(&section.urls, &record.path),
            (None, None) => {
                let mut seen = HashSet::new();
                let bases: Vec<HttpUrl> = catalogue
                    .sections
                    .iter()
                    .flat_map(|section| section.urls.clone())
                    .filter(|url| seen.insert(url.clone()))
                    .collect();
                run.upstream.sources(&bases, &build.path)
            }
        };
        let own_keys = record.and_then(|record| catalogue.keys_for(record)).cloned();
        Order::Remote(Box::new(Remote {
            checksum: Some(build.digest),
            urls,
            dropped: record.is_none() && !by_url(build),
            prove: by_url(build) && !run.proven.get().contains(&build.path),
            keys: own_keys
                .or_else(|| (record.is_none() && build.check_signature).then(|| keys.clone()))
                .filter(|_| !by_url(build)),
            record: record.map(|record| Record { text: record.text.detached(), ..record.clone() }),
        }))
    };
    let orders = pins
        .closure_of(wants.iter().map(|want| &want.item))
        .into_keys()
        .filter_map(|file| Some((file.to_owned(), order(pins.builds.get(file)?))))
        .collect();
    Choice { wants, orders, pins, modules: catalogue.modules, sources }
}

/// The entries whose pins stand, those to resolve, and the builds that are to stay where they can.
fn split<'a>(run: &Run<'a>, locked: &Pinned) -> (Wants<'a>, Wants<'a>, HashSet<Checksum>) {
    let target = run.target;
    let moves = Moves::of(run, locked);
    let touched = locked.bringing(moves.named.iter().copied());
    let mut standing = Vec::new();
    let mut open = Vec::new();
    for want in &target.wants {
        let change = target.change(&run.job.lock, want);
        let pinned = locked.entry(want, target.distro.recommends).is_some() && change.is_none();
        match run.job.may_pin() {
            _ if pinned && !(moves.entries.contains(&key(want)) || touched.contains(&*key(want))) => {
                standing.push(*want)
            }
            Err(error) if !pinned => run.fail(
                &want.spec.to_string(),
                want,
                change.iter().fold(error, |error, why| error.context(why)),
            ),
            _ => open.push(*want),
        }
    }
    let stays = locked.builds.iter().filter(|(file, _)| moves.spares(file)).map(|(_, build)| build.digest);
    (standing, open, stays.collect())
}

/// The URL under which the lists name a build, secrets and all.
fn listed_url<'a>(run: &Run<'a>, build: &Build) -> Option<&'a HttpUrl> {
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
    for keys in keyrings.into_iter().flatten() {
        all.extend(keys);
    }
    Ok((catalogue, all))
}
