//! Holds deb and rpm packages against a store and a running mirror: each entry with all that it needs.

use std::collections::{BTreeMap, HashSet};

use futures_util::{StreamExt, stream};

use super::held::{self, KEY_FOLDER};
use super::solver::closure::Id;
use super::upstream::Upstream;
use super::{Catalogue, Format, Lack, Resolution, Target, repository, targets};
use crate::kinds::common::finding::{DOWNLOAD, Problem, Reason, Subject};
use crate::kinds::common::mirrors::Mirrors;
use crate::kinds::common::needs::Needs;
use crate::kinds::common::plan::{Distro, Package, Repo, Want};
use crate::kinds::common::report::Report;
use crate::model::url::HttpUrl;
use crate::net::http::Client;
use crate::store::{Artifact, Index, Kind, REPAIR_HINT, Store};
use crate::util::error::{Error, Result};
use crate::util::wording::count;

/// `<distro>/<name>`, at the place of `want`.
pub fn subject(want: &Want<Package>, name: impl std::fmt::Display) -> Subject {
    Subject::new("package", format!("{}/{name}", want.distro), want.arch, &want.origin)
}

/// Fails each entry that is not covered. Gives the builds of the others, each with its first user.
fn judge<'a>(
    target: &Target<'a>,
    covers: Vec<Result<Vec<Id>, Lack>>,
    absent: Reason,
    report: &mut Report,
) -> BTreeMap<Id, &'a Want<Package>> {
    let mut builds = BTreeMap::new();
    for (want, cover) in target.wants.iter().zip(covers).rev() {
        let (reason, error) = match cover {
            Ok(ids) => {
                builds.extend(ids.into_iter().map(|id| (id, *want)));
                continue;
            }
            Err(Lack::Missing(error)) => (absent, error),
            Err(Lack::OtherBytes(error)) => (Reason::DigestMismatch, error),
        };
        report.fail(&subject(want, &want.spec), reason.of(error.hint(DOWNLOAD)));
    }
    builds
}

/// The entry to report a lack of keys at, if dnf on the nodes needs any.
fn needs_keys<'a>(target: &Target<'a>) -> Option<&'a Want<Package>> {
    let listed = target.format == Format::Rpm && target.distro.repos.iter().any(|repo| !repo.keys.is_empty());
    target.wants.first().copied().filter(|_| listed)
}

pub fn in_store(needs: &Needs, store: &Store, index: &Index, report: &mut Report) -> Result<()> {
    let by_name = index.by_name();
    for target in targets(&needs.plan) {
        let (stock, covers) = target.cover_from(store, index, &needs.lock);
        let (stand_ins, mut modules, mut lost) =
            (repository::stand_ins(&stock), HashSet::new(), HashSet::new());
        let needed = judge(&target, covers, Reason::NotStored, report);
        super::installs::check(store, index, &target, &stock, &needed, report);
        for (id, want) in needed {
            let package = stock.packages[id];
            let mut fail = |problem| report.fail(&subject(want, held::split(package).1), problem);
            if let Err(problem) = whole(store, package) {
                lost.insert(&package.name);
                fail(problem);
            }
            if stand_ins[id] != id {
                let other = &stock.packages[stand_ins[id]].name;
                let message = format!("nodes get {other} in its place, another build of the same version");
                let hint = format!("run `stowage remove {other}`, then `stowage download`");
                fail(Reason::DigestMismatch.because(message).hint(&hint));
            }
            for name in held::modules(package).filter(|name| modules.insert(*name)) {
                if !by_name.contains_key(&(Kind::Metadata, name)) {
                    let message = format!("its module entry {name} is not in the store");
                    fail(Reason::NotStored.because(message).hint(DOWNLOAD));
                }
            }
        }
        let Some(first) = target.wants.first() else { continue };
        for (artifact, error) in repository::obstacles(store, &index.artifacts, target.name, &stock) {
            if !lost.contains(&artifact.name) {
                report.fail(
                    &subject(first, held::split(artifact).1),
                    Reason::Corrupt.of(error).hint(REPAIR_HINT),
                );
            }
        }
        if let Some(want) = needs_keys(&target) {
            let keys = held::metadata(&index.artifacts, target.name, KEY_FOLDER);
            let absent =
                || Err(Reason::NotStored.because("upstream's keys are not in the store").hint(DOWNLOAD));
            keys.map(|key| whole(store, key))
                .reduce(Result::and)
                .unwrap_or_else(absent)
                .unwrap_or_else(|problem| report.fail(&subject(want, "keys"), problem));
        }
    }
    Ok(())
}

fn whole(store: &Store, artifact: &Artifact) -> Result<(), Problem> {
    match held::payload(artifact) {
        Ok(blob) if store.has(blob) => Ok(()),
        _ => Err(Reason::Corrupt
            .because(format!("blob {} is lost or cut short", artifact.digest()))
            .hint(REPAIR_HINT)),
    }
}

/// `url` is the root of a running `stowage serve`.
pub async fn in_registry(needs: &Needs, url: &HttpUrl, client: &Client, report: &mut Report) -> Result<()> {
    let upstream = Upstream { client, mirrors: &Mirrors::default(), sign_in: true };
    for target in targets(&needs.plan) {
        let base = url.child(&match target.format {
            Format::Deb => format!("deb/{}", target.name),
            Format::Rpm => format!("rpm/{}/{}", target.name, target.arch.machine()),
        });
        let (catalogue, resolution) = match read(upstream, &target, &base).await {
            Ok(read) => read,
            Err(error) => {
                let problem = Reason::NotServed.of(Error { origin: None, ..error.hint(DOWNLOAD) });
                target.wants.iter().for_each(|want| report.fail(&subject(want, &want.spec), problem.clone()));
                continue;
            }
        };
        // Served metadata states SHA-256, so a pin by SHA-512 is matched by its file name alone.
        let mut by_name_alone = HashSet::new();
        let covers = target.cover(&catalogue, &resolution, &needs.lock, |id, _| {
            by_name_alone.insert(id);
            true
        });
        let needed = judge(&target, covers, Reason::NotServed, report);
        let unchecked = needed.keys().filter(|id| by_name_alone.contains(id)).count();
        if unchecked > 0 {
            let (packages, Target { name, arch, .. }) = (count(unchecked, "package"), &target);
            report.not_checked(format!(
                "the served bytes of {packages} of {name} for {arch}, pinned by SHA-512 (--store)"
            ));
        }
        let files = needed.into_iter().map(|(id, want)| {
            let record = &catalogue.records[id];
            (subject(want, target.format.file_name(record)), base.child(&record.path), record.size)
        });
        let keys = needs_keys(&target).map(|want| {
            (subject(want, "keys"), url.child(&format!("keys/{}/upstream.asc", target.name)), None)
        });
        let probes = stream::iter(files.chain(keys))
            .map(async |(subject, url, size)| (subject, probe(upstream, &url, size).await));
        for (subject, outcome) in probes.buffer_unordered(client.jobs()).collect::<Vec<_>>().await {
            outcome.unwrap_or_else(|problem| report.fail(&subject, problem));
        }
    }
    Ok(())
}

/// Reads the served repository as a node would, and resolves the entries in it.
async fn read(
    upstream: Upstream<'_>,
    target: &Target<'_>,
    base: &HttpUrl,
) -> Result<(Catalogue, Resolution)> {
    let repo = Repo {
        urls: vec![base.clone()],
        suites: vec![target.name.into()],
        components: Vec::new(),
        keys: Vec::new(),
        trusted: true,
        module_hotfixes: false,
        origin: crate::util::error::Origin::new("--registry", 0),
    };
    let mut catalogue =
        upstream.catalogue(&Distro { repos: vec![repo], ..*target.distro }, target.arch, &[None]).await?;
    // All suites have become one, so `name/suite` can only be matched by its name.
    catalogue.sections.iter_mut().for_each(|section| section.suites.clear());
    let asks = target.asks(&catalogue);
    let resolution = upstream.resolve(&mut catalogue, &asks, target.distro.recommends, &[]).await?;
    Ok((catalogue, resolution))
}

async fn probe(upstream: Upstream<'_>, url: &HttpUrl, size: Option<u64>) -> Result<(), Problem> {
    match (
        upstream.client.probe(&upstream.request(url)).await.map_err(crate::kinds::common::remote::problem)?,
        size,
    ) {
        (Some(found), Some(size)) if found != size => {
            Err(Reason::Corrupt.because(format!("it has {found} bytes, not {size}")).hint(REPAIR_HINT))
        }
        _ => Ok(()),
    }
}
