//! The last step of the packages' download: hands a distro's finished entries to the store and the lock.
//!
//! All architectures are kept in one step, since they may share builds, such as `all` and `noarch`
//! packages.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::obtain::Obtained;
use super::{FinishedTarget, keys};
use crate::check::provenance;
use crate::fetch::job::Job;
use crate::fetch::outcome::{Outcome, Status};
use crate::kinds::package::Format;
use crate::kinds::package::entry::{Package, PackageSpec};
use crate::kinds::package::held::{self, CHECKSUM, MODULE_FOLDER, MODULES, NAME, VERSION, WHY};
use crate::kinds::package::pin::{key, pin_key};
use crate::kinds::package::records::Record;
use crate::kinds::package::solver::closure::chain;
use crate::model::digest::{Checksum, Digest};
use crate::model::manifest::Descriptor;
use crate::store::{Artifact, Kind};
use crate::util::error::Result;
use crate::util::wording::count;

/// A distro's packages in the store, by each of their checksums.
type Stored<'a> = HashMap<Checksum, &'a Artifact>;

/// Makes the store's records for one distro, reports each build, and updates the lock. `all` has one item
/// for each architecture.
pub async fn distro(job: &Job, stored: &Stored<'_>, all: &[FinishedTarget<'_>]) {
    let Some((first, want)) = all.first().and_then(|done| Some((done.target, done.wants.first()?))) else {
        return;
    };
    let mut names = HashMap::new();
    for done in all {
        note_secrets(job, done);
    }
    // A run that only pins or probes has no writer, and makes no records.
    if job.writer.is_some() {
        let made = async {
            let mut artifacts = artifacts(job, stored, all)?;
            if first.format == Format::Rpm {
                artifacts.extend(keys::artifacts(job, all).await?);
            }
            Ok::<_, crate::util::error::Error>(artifacts)
        };
        match made.await {
            Ok(artifacts) => {
                names.extend(artifacts.iter().map(|artifact| (artifact.digest(), artifact.name.clone())));
                job.keep(artifacts);
            }
            Err(error) => {
                return job.record_quietly(Outcome::failed(first.format.kind(), first.name, want, error));
            }
        }
    }
    for done in all {
        report(job, done, &names);
        for want in &done.wants {
            // The lock notes the repositories of each pin. For an entry that this run resolved, `fresh` has
            // them. An older pin without that note is taken to be from the repositories that are listed now,
            // unless the store's record shows that it is not.
            let fresh = done.sources.entries.get(&key(want));
            if fresh.is_none()
                && !job.lock.sources.0.contains_key(&pin_key(want))
                && let Some(source) = unlisted_source(job, done, want)
            {
                let distro = done.target.name;
                let entry = &want.spec;
                job.warn(distro, format!("{distro}/{entry} was fetched from {source}, which is in no listed repository; if that was changed, run with `--update {distro}`"));
                continue;
            }
            let from = fresh.cloned().unwrap_or_else(|| done.target.sources.iter().cloned().collect());
            job.pin_sources(pin_key(want), from, fresh.is_some());
        }
        let distro = done.target.name.to_owned();
        let arch = done.target.arch;
        if job.lock.packages.get(&distro, arch) != Some(&done.pins) {
            let pins = done.pins.clone();
            job.repin(move |lock| lock.packages.edit(&distro, arch, |pinned| pinned.replace(&pins)));
        }
    }
}

/// Tells the job of the target's URLs and client certificates, with which its builds may have been fetched.
fn note_secrets(job: &Job, done: &FinishedTarget<'_>) {
    for repo in &done.target.distro.repos {
        for url in &repo.urls {
            job.note_listed(url);
            if repo.identity.is_some() {
                job.client.note_secret(url);
            }
        }
    }
    for want in &done.wants {
        if let PackageSpec::Url(url, _) = &want.spec {
            job.note_listed(url);
        }
    }
}

/// For each build's file name, the components of the lists whose entries need that build.
fn components<'a>(done: &'a FinishedTarget<'_>) -> BTreeMap<&'a str, BTreeSet<&'a str>> {
    // Entries that have the same components share one walk through the dependencies.
    let mut alike: BTreeMap<&BTreeSet<String>, Vec<&Package>> = BTreeMap::new();
    for want in &done.wants {
        alike.entry(&want.components).or_default().push(want);
    }
    let mut all: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (components, entries) in alike {
        for file in done.pins.closure_of(entries).into_keys() {
            all.entry(file).or_default().extend(components.iter().map(String::as_str));
        }
    }
    all
}

/// Gives the job an outcome for each build. `names` has the builds' names in the store.
fn report(job: &Job, done: &FinishedTarget<'_>, names: &HashMap<Digest, String>) {
    let (target, Some(want)) = (done.target, done.wants.first()) else { return };
    let old_pins = job.lock.packages.get(target.name, target.arch);
    for (file, build) in &done.builds {
        let is_new = old_pins.is_none_or(|pins| !pins.builds.contains_key(file.as_str()));
        if job.options.counts_new_pins && is_new && build.status == Status::Resolved {
            job.count(format!("{}/{file}", target.name), build.size.unwrap_or(0));
        }
        let name = build.digest.and_then(|digest| names.get(&digest).cloned());
        let name = name.unwrap_or_else(|| format!("{}/{file}", target.name));
        let outcome = Outcome::new(target.format.kind(), &name, want, build.status);
        job.record_quietly(Outcome {
            digest: build.digest,
            size: build.size,
            source: build.source.clone(),
            ..outcome
        });
    }
    let fetched = done.builds.values().filter(|build| build.status == Status::Fetched).count();
    if fetched > 0 {
        job.reporter.note(&format!(
            "fetched {} of {} for {}",
            count(fetched, "package"),
            target.name,
            target.arch
        ));
    }
}

/// The store's records for all builds of a distro, and for the module entries that they need. A build that
/// several architectures need gets one record.
fn artifacts(job: &Job, stored: &Stored<'_>, all: &[FinishedTarget<'_>]) -> Result<Vec<Artifact>> {
    let mut packages: BTreeMap<Digest, Artifact> = BTreeMap::new();
    let mut modules: BTreeMap<String, Artifact> = BTreeMap::new();
    for done in all.iter().rev() {
        let target = done.target;
        let parents = done.pins.closure(done.pins.listed.values());
        for (file, components) in components(done) {
            let Some((build, digest)) = done.builds.get(file).and_then(|build| Some((build, build.digest?)))
            else {
                continue;
            };
            // Use the record that was already made for another architecture. Failing that, use the store's
            // record if it can be read, or else make one from the index entry that this run fetched.
            let package =
                match (packages.remove(&digest), stored.get(&Checksum::Sha256(digest)), &build.record) {
                    (Some(package), ..) => package,
                    (None, Some(held), _)
                        if build.status == Status::Present
                            || held::record(&job.view.store, target.format, held).is_ok() =>
                    {
                        (*held).clone()
                    }
                    (None, damaged, Some(record)) => {
                        new_artifact(job, done, build, record, damaged.copied())?
                    }
                    (None, _, None) => continue,
                };
            let package = packages.entry(digest).or_insert(package);

            package.arches.insert(target.arch);
            package.components.extend(components.into_iter().map(Into::into));
            package.meta.set(&WHY, target.format.chain(&chain(&parents, file)));
            let stated = done.pins.builds.get(file).map(|pin| pin.digest);
            // Note a pin by SHA-512. A pin by SHA-256 needs no note, since it is the blob's digest.
            package.meta.set_some(&CHECKSUM, stated.filter(|stated| stated.digest().is_none()));
            if let Some(sources) = stated.and_then(|stated| done.sources.builds.get(&stated)) {
                provenance::note(package, &job.view, sources.iter().map(ToString::to_string));
            }
            add_modules(job, done, build, package, &mut modules)?;
        }
    }
    let mut packages: Vec<Artifact> = packages.into_values().collect();
    settle_names(job, &mut packages);
    Ok(packages.into_iter().chain(modules.into_values()).collect())
}

/// Makes the store's record of a fetched build: an OCI artifact whose config is the build's entry in
/// upstream's index. If it repairs a `damaged` record, only that one's manifest is replaced.
fn new_artifact(
    job: &Job,
    done: &FinishedTarget<'_>,
    build: &Obtained,
    record: &Record,
    damaged: Option<&Artifact>,
) -> Result<Artifact> {
    let format = done.target.format;
    let file = done.target.format.file_name(record);
    let [package_type, record_type] = format.media_types();
    let mut payload =
        Descriptor::new(package_type, build.digest.unwrap_or(Digest::ZERO), build.size.unwrap_or(0));
    payload.annotations.insert("org.opencontainers.image.title".into(), file.clone());
    let config = job.view.store.stage(record_type, record.text.get()?.into_owned());
    let mut package =
        job.view.store.wrap(format.kind(), &format!("{}/{file}", done.target.name), payload, Some(config))?;
    package.source.clone_from(&build.source);
    package.meta.set(&NAME, record.name.clone());
    package.meta.set(&VERSION, record.version.clone());
    Ok(match damaged {
        Some(old) => Artifact { root: package.root, ..old.clone() },
        None => package,
    })
}

/// Adds to `modules` the records of the rpm module entries that a build needs, and notes their names in the
/// build's own record, `package`.
fn add_modules(
    job: &Job,
    done: &FinishedTarget<'_>,
    build: &Obtained,
    package: &mut Artifact,
    modules: &mut BTreeMap<String, Artifact>,
) -> Result<()> {
    let distro = done.target.name;
    let arch = done.target.arch;
    let mut names: BTreeSet<String> = held::modules(package).map(Into::into).collect();
    for entry in build.record.iter().flat_map(|record| done.modules.needed_by(record)) {
        let name = format!("{distro}/{MODULE_FOLDER}{}/{}", arch.machine(), entry.file_name());
        if !modules.contains_key(&name) {
            let text = job.view.store.stage("application/yaml", entry.text.clone());
            let mut made =
                Artifact { arches: [arch].into(), ..job.view.store.wrap(Kind::Metadata, &name, text, None)? };
            made.components.extend(
                job.view.held(Kind::Metadata, &name).into_iter().flat_map(|held| held.components.clone()),
            );
            modules.insert(name.clone(), made);
        }
        names.insert(name);
    }
    // A module entry that an earlier run stored is recorded again, so that it too gains the package's
    // components.
    for name in &names {
        if let (false, Some(held)) = (modules.contains_key(name), job.view.held(Kind::Metadata, name)) {
            modules.insert(name.clone(), held.clone());
        }
        modules
            .entry(name.clone())
            .and_modify(|entry| entry.components.extend(package.components.iter().cloned()));
    }
    if !names.is_empty() {
        package.meta.set_items(&MODULES, names);
    }
    Ok(())
}

/// Gives each build a name of its own in the store.
///
/// Two builds may have one file name, since `noarch` is often built once for each architecture. The later
/// one then gets a prefix, unless it is a rebuild that replaces the earlier on all its architectures.
fn settle_names(job: &Job, packages: &mut [Artifact]) {
    let is_held = |package: &Artifact| {
        job.view.held(package.kind, &package.name).is_some_and(|held| held.digest() == package.digest())
    };
    // The builds that the store already has come first, so that they keep their names.
    packages.sort_by_cached_key(|package| (!is_held(package), package.arches.clone()));
    let mut taken = BTreeSet::new();
    for package in packages {
        let replaces = |held: &Artifact| {
            held.arches.is_subset(&package.arches) && held.meta.text(&VERSION) == package.meta.text(&VERSION)
        };
        let free = is_held(package) || job.view.held(package.kind, &package.name).is_none_or(replaces);
        if !(free && taken.insert(package.name.clone())) {
            let (distro, file) = held::split(package);
            package.name = format!("{distro}/{}", held::set_apart(file, &Checksum::Sha256(package.digest())));
        }
    }
}

/// The URL that an entry's build was fetched from, if it is below none of the listed repositories or their
/// mirrors. `None` for a build that the entry itself names by URL.
fn unlisted_source<'a>(job: &Job, done: &'a FinishedTarget<'_>, want: &Package) -> Option<&'a String> {
    let file = done.pins.listed.get(&key(want))?.builds.first()?;
    let source = done
        .builds
        .get(file)?
        .source
        .as_ref()
        .filter(|_| done.pins.builds.get(file).is_some_and(|build| !build.path.contains("://")))?;
    let urls = done.target.distro.repos.iter().flat_map(|repo| &repo.urls);
    let mut bases = urls.flat_map(|url| job.mirrors.for_url(url).into_iter().chain([url.clone()]));
    (!bases.any(|base| source.starts_with(&base.child("").to_string()))).then_some(source)
}
