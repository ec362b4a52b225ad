//! The first step of the packages' download: decides which builds a distro's entries stand for, and where
//! each build is to come from.
//!
//! Pins that still hold are kept, and the other entries go to `resolve`. Upstream's indexes are read only
//! if something must be resolved or the store lacks a pinned build.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::join_all;

use super::moves::MovedPins;
use super::obtain::{BuildSource, RemoteBuild};
use super::resolve::resolve;
use super::{TargetRun, Wants, keys, own, sha1};
use crate::check::provenance;
use crate::crypto::pgp::Keyring;
use crate::fetch::options::Mode;
use crate::kinds::package::Catalogue;
use crate::kinds::package::entry::{Package, PackageSpec};
use crate::kinds::package::pin::{Build, DistroPins, key};
use crate::kinds::package::records::Record;
use crate::kinds::package::rpm::modules::Modules;
use crate::model::digest::Checksum;
use crate::model::url::HttpUrl;
use crate::plan::want::Want;
use crate::store::Artifact;
use crate::util::error::Result;

/// What [`choose`] decided for one distro and architecture.
pub struct Choice<'a> {
    /// The entries that have pins in `pins`. The others have been reported as failed.
    pub wants: Wants<'a>,
    pub pins: DistroPins,
    /// Each needed build's file name, and where it is to come from.
    pub orders: Vec<(String, BuildSource<'a>)>,
    /// rpm: upstream's module streams, if its indexes were read.
    pub modules: Modules,
    pub sources: FoundIn,
}

/// The listed repositories that entries and builds were found in, as far as this run has read them.
pub struct FoundIn {
    /// For each entry that this run resolved, by its key: the repositories that have a build that it needs.
    pub entries: HashMap<String, BTreeSet<String>>,
    /// For each pinned build that was found: the repositories that have it, or the URL that it is listed
    /// by.
    pub builds: HashMap<Checksum, Vec<Arc<str>>>,
}

impl FoundIn {
    /// `fresh` has the keys of the entries that this run resolved. The first `upstream` records of the
    /// catalogue are from the repositories; the rest were added from the store or from listed URLs.
    fn of(
        run: &TargetRun<'_>,
        pins: &DistroPins,
        fresh: Vec<String>,
        catalogue: &Catalogue,
        upstream: usize,
    ) -> Self {
        // The listed names of each section's repository, as `Arc`s because thousands of builds share them.
        let sections = catalogue
            .sections
            .iter()
            .map(|section| Vec::from_iter(section.listed.iter().map(|name| Arc::<str>::from(&**name))));
        let sections = Vec::from_iter(sections);
        // First, find the repositories that have each pinned build.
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

        // Whether the repository `source` may have given the build `file`. A build that upstream has dropped
        // may have come from any repository.
        let gave = |source: &str, file: &str| {
            let found = pins.builds.get(file).and_then(|build| builds.get(&build.digest));
            found.is_none_or(|found| found.iter().any(|name| **name == *source))
        };
        // Then note, for each entry that was resolved, the repositories that gave a build that it needs.
        let mut entries = HashMap::<_, _>::from_iter(fresh.into_iter().map(|key| (key, BTreeSet::new())));
        let asked = if entries.is_empty() { &[][..] } else { &run.target.sources };
        for source in asked {
            let files =
                Vec::from_iter(pins.builds.keys().map(String::as_str).filter(|file| gave(source, file)));
            // If this repository gave every build, it counts for every entry, and no search is needed.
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

/// Chooses the builds for one distro and architecture. Entries that cannot be resolved are reported here.
pub async fn choose<'a>(run: &TargetRun<'a>) -> Choice<'a> {
    let job = run.job;
    let target = run.target;
    let locked = job.lock.packages.get(target.name, target.arch).cloned().unwrap_or_default();
    let (mut wants, mut to_resolve, mut favoured) = split_entries(run, &locked);
    // Start from the pins that still hold. The entries that are resolved below add theirs.
    let mut pins = locked.clone();
    let standing: HashSet<String> = wants.iter().map(|want| key(want)).collect();
    pins.listed.retain(|key, _| standing.contains(key));
    pins.prune();

    let by_url = |build: &Build| listed_url(run, build).is_some();
    // `held` finds a pinned build in the store, and remembers the lookup. A build that is listed by URL
    // counts only if the store got it from that URL.
    let mut held: HashMap<Checksum, Option<&Artifact>> = HashMap::new();
    let mut held = |build: &Build| {
        let package = *held.entry(build.digest).or_insert_with(|| run.held(&build.digest));
        package.filter(|package| {
            listed_url(run, build).is_none_or(|url| provenance::came_from_url(package, url))
        })
    };
    // The pinned builds that must be looked up in upstream's indexes, in order to be fetched or probed.
    let lacking = pins
        .builds
        .iter()
        .filter(|(_, build)| job.options.mode != Mode::Pin && !by_url(build) && held(build).is_none());
    let lacking: Vec<&str> = lacking.map(|(file, _)| file.as_str()).collect();
    // An entry with a URL and `no_deps` can be resolved without any index.
    let stands_alone = |want: &&Want<Package>| want.no_deps && matches!(want.spec, PackageSpec::Url(..));
    let mut catalogue = Catalogue::new(target.format, target.arch);
    let mut keys = Keyring::default();
    if !to_resolve.iter().all(stands_alone) || !lacking.is_empty() {
        match read(run).await {
            Ok((upstream_catalogue, upstream_keys)) => {
                catalogue = upstream_catalogue;
                keys = upstream_keys;
            }
            Err(error) => {
                if let Some(want) = target.wants.first() {
                    run.fail_all(want, error.clone());
                }
                // Without the indexes, only the pinned entries that lack no build can go on.
                to_resolve.clear();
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
    if !to_resolve.is_empty() {
        // If an entry's repositories have changed, the solver prefers its old builds only where a repository
        // that is listed now has them too.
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
        let (resolved, fresh) = resolve(run, &mut catalogue, to_resolve, &locked, &favoured).await;
        fresh_keys.extend(fresh.listed.keys().cloned());
        pins.adopt(&fresh);
        wants.extend(resolved);
    }

    let sources = FoundIn::of(run, &pins, fresh_keys, &catalogue, upstream_records);
    // Upstream's record for each checksum. They are added last to first, so the first repository wins.
    let known = catalogue.records[..upstream_records].iter().rev();
    let known: HashMap<Checksum, &Record> =
        known.filter_map(|record| Some((record.checksum?, record))).collect();
    let keys = Arc::new(keys);
    // Decides where one pinned build is to come from.
    let mut order = |build: &Build| {
        if let Some(package) = held(build) {
            return BuildSource::Held(package);
        }
        let record = known.get(&build.digest).copied();
        if job.options.mode == Mode::Pin {
            return BuildSource::Pinned(build.digest, record.and_then(|record| record.size));
        }
        if let Some(on_disk) = own::listed(run, &build.path) {
            return BuildSource::OnDisk(on_disk, build.path.clone());
        }
        let section = record.map(|record| &catalogue.sections[record.section]);
        let urls = match (listed_url(run, build), record.zip(section)) {
            (Some(url), _) => job.mirrors.for_url(url),
            (None, Some((record, section))) => run.upstream.sources(&section.urls, &record.path),
            // No index lists this build any more, but its file may still be there. Try its pinned path in
            // every repository.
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
        BuildSource::Remote(Box::new(RemoteBuild {
            checksum: Some(build.digest),
            urls,
            dropped: record.is_none() && !by_url(build),
            prove: by_url(build) && !run.proven.get().contains(&build.path),
            // With no index to say so, the pin says whether the package's own signature must be checked. Any
            // of the distro's keys will then do. A package that is listed by URL belongs to no repository, so
            // no keys apply to it.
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

/// Returns the entries whose pins hold, the entries to resolve, and the pinned builds that the solver is to
/// prefer. An entry that needs a new pin in a run that may not pin is reported as failed.
fn split_entries<'a>(run: &TargetRun<'a>, locked: &DistroPins) -> (Wants<'a>, Wants<'a>, HashSet<Checksum>) {
    let target = run.target;
    let moves = MovedPins::of(run, locked);
    // `--update` may name a package that is only a dependency. Each entry that needs it is resolved again.
    let touched = locked.bringing(moves.named.iter().chain(moves.replaced.keys()).copied());
    let outdated = locked.builds.iter().filter(|(_, build)| own::is_outdated(run, build));
    let outdated: BTreeSet<&str> = outdated.map(|(file, _)| file.as_str()).collect();
    let unpinned = locked.bringing(outdated.iter().copied());
    let mut standing = Vec::new();
    let mut to_resolve = Vec::new();
    for want in &target.wants {
        if let Some(error) = want.own.as_ref().and_then(|own| own.content().err()) {
            run.fail(&want.spec.to_string(), want, error);
            continue;
        }
        let change = target.change(&run.job.lock, want);
        let pinned = locked.entry(want, target.distro.recommends).is_some()
            && change.is_none()
            && !unpinned.contains(&*key(want));
        match run.job.may_pin() {
            _ if pinned && !(moves.entries.contains(&key(want)) || touched.contains(&*key(want))) => {
                standing.push(*want)
            }
            Err(error) if !pinned => run.fail(
                &want.spec.to_string(),
                want,
                change.iter().fold(error, |error, why| error.context(why)),
            ),
            _ => to_resolve.push(*want),
        }
    }
    let stays =
        locked.builds.iter().filter(|(file, _)| moves.stays(file) && !outdated.contains(file.as_str()));
    (standing, to_resolve, stays.map(|(_, build)| build.digest).collect())
}

/// The URL of a build that is listed by URL. Unlike the lock's copy, it has any password and query.
fn listed_url<'a>(run: &TargetRun<'a>, build: &Build) -> Option<&'a HttpUrl> {
    let urls = build.path.contains("://").then_some(&run.target.wants)?.iter();
    urls.filter_map(|want| if let PackageSpec::Url(url, _) = &want.spec { Some(url) } else { None })
        .find(|url| url.name() == build.path)
}

/// Reads upstream's indexes. Returns their builds, and the keys of all the distro's repositories.
async fn read(run: &TargetRun<'_>) -> Result<(Catalogue, Keyring)> {
    let keyrings = join_all(run.target.distro.repos.iter().map(|repo| keys::of_repo(run.job, repo))).await;
    let keyrings = keyrings.into_iter().collect::<Result<Vec<_>>>()?;
    let catalogue = run.upstream.catalogue(run.target.distro, run.target.arch, &keyrings).await?;
    let mut all = Keyring::default();
    for keys in keyrings.into_iter().flatten() {
        all.extend(keys);
    }
    Ok((catalogue, all))
}
