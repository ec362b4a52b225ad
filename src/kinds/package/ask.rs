//! What apt or dnf gets from a running server.
//!
//! This is the packages' part of a preflight against a server. It reads the served repository with the same
//! code that reads upstream's, resolves the entries in it, and probes each needed file.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};

use super::entry::{Distro, Repo};
use super::upstream::Upstream;
use super::verdict::{judge, needs_keys, subject};
use super::{Catalogue, Format, Resolution, Target, installs, targets};
use crate::check::finding::{DOWNLOAD, Problem, Reason};
use crate::check::needs::Needs;
use crate::check::remote::Registry;
use crate::check::report::Report;
use crate::model::url::HttpUrl;
use crate::plan::mirrors::Mirrors;
use crate::store::REPAIR_HINT;
use crate::util::error::{Error, Result};
use crate::util::wording::count;

/// Checks that the server has every build that the entries need. What only a store can show is reported as
/// not checked.
pub async fn check(needs: &Needs, registry: &Registry<'_>, report: &mut Report) {
    if registry.lacks_routes("package", report) {
        return;
    }
    let Registry { client, url, .. } = registry;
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
                for want in target.wants.iter() {
                    report.fail(&subject(want, &want.spec), problem.clone());
                }
                continue;
            }
        };
        // Served metadata states SHA-256, so a pin by SHA-512 is matched by its file name alone.
        let mut by_name_alone = HashSet::new();
        let covers = target.cover(&catalogue, &resolution, &needs.lock, |id, _| {
            by_name_alone.insert(id);
            true
        });
        let mut needed = judge(&target, &covers, Reason::NotServed, report);
        needed.extend(installs::clients_take(&target, &catalogue, &covers, &needed, report));
        // Some package is served in several builds, and a node takes the newest. Only the store's records say
        // which repository that build came from.
        if catalogue.records.len()
            > HashSet::<&str>::from_iter(catalogue.records.iter().map(|record| &*record.name)).len()
        {
            report.not_checked(format!(
                "that the newest builds of {} are from listed repositories (--store)",
                target.name
            ));
        }
        // Without a pin, any served build that matches the entry has passed, wherever it came from.
        let pins = needs.lock.packages.get(target.name, target.arch);
        if target
            .wants
            .iter()
            .any(|want| pins.and_then(|pins| pins.entry(want, target.distro.recommends)).is_none())
        {
            report.not_checked(format!(
                "that the packages of {} that no lock pins are from their listed sources (--store)",
                target.name
            ));
        }
        let unchecked = needed.keys().filter(|id| by_name_alone.contains(id)).count();
        if unchecked > 0 {
            let packages = count(unchecked, "package");
            let Target { name, arch, .. } = &target;
            report.not_checked(format!(
                "the served bytes of {packages} of {name} for {arch}, pinned by SHA-512 (--store)"
            ));
        }
        // The index lists these packages. Now ask for each file, and for the keys, to see that it is served.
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
}

/// Reads the served repository as a node would, and resolves the entries in it.
async fn read(
    upstream: Upstream<'_>,
    target: &Target<'_>,
    base: &HttpUrl,
) -> Result<(Catalogue, Resolution)> {
    // The server names its one suite after the distro. Its signature, if any, is not checked here.
    let repo = Repo {
        urls: vec![base.clone()],
        mirrorlist: None,
        name: base.to_string(),
        identity: None,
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
    for section in catalogue.sections.iter_mut() {
        section.suites.clear();
    }
    let asks = target.asks(&catalogue);
    let resolution = upstream.resolve(&mut catalogue, &asks, target.distro.recommends, &[]).await?;
    Ok((catalogue, resolution))
}

/// Checks that a file is served, and has the expected size if both sides state one.
async fn probe(upstream: Upstream<'_>, url: &HttpUrl, size: Option<u64>) -> Result<(), Problem> {
    match (upstream.client.probe(&upstream.request(url)).await.map_err(crate::check::remote::problem)?, size)
    {
        (Some(found), Some(size)) if found != size => {
            Err(Reason::Corrupt.because(format!("it has {found} bytes, not {size}")).hint(REPAIR_HINT))
        }
        _ => Ok(()),
    }
}
