//! Which chart Helm gets from a running registry.
//!
//! This is the charts' part of a preflight against a server. Each chart is checked as an OCI artifact, and
//! on a stowage server also in its repository's `index.yaml`.

use std::collections::HashMap;
use std::sync::Arc;

use super::answer::{self, subject};
use super::entry::{Chart, ChartSource};
use super::helm;
use super::pin::ChartPin;
use super::{by_path, demands};
use crate::check::finding::{DOWNLOAD, Problem, Reason};
use crate::check::needs::Needs;
use crate::check::remote::{Name, Registry, Reply, differs, problem};
use crate::check::report::Report;
use crate::kinds::image::demands::{StoreWas, check_served};
use crate::lock::document::Lock;
use crate::model::digest::Digest;
use crate::model::reference::{LOCAL, Reference};
use crate::net::http::Request;
use crate::plan::want::Want;
use crate::store::names::file_path;
use crate::util::error::Error;
use crate::util::fs::blocking;
use crate::util::sync::Memo;

/// Each name and version in a Helm repository, by its digest.
pub type Releases = HashMap<Digest, (String, String)>;

/// Checks that the server has each listed chart. Each `index.yaml` is read only once.
pub async fn check(needs: &Needs, registry: &Registry<'_>, report: &mut Report) {
    let indexes = Memo::default();
    let store = StoreWas::in_run_of(report);
    if needs.plan.charts.iter().any(|want| matches!(answer::standing(&needs.lock, want), Ok(None))) {
        report.not_checked("that the charts that no lock pins are from their listed sources (--store)");
    }
    let ask = async |want: &Want<Chart>| {
        // A chart that is held under its repository's path is in the server's mirror of that repository.
        let path = match &want.sources[0] {
            ChartSource::Repo(url) if want.by_path => {
                format!("helm/{}", file_path(&url.to_string()).unwrap_or_default().0.trim_end_matches('/'))
            }
            _ => "charts".into(),
        };
        // Only `stowage serve` has Helm repositories. A chart that is held under the path of an OCI registry
        // is not asked for through any of them.
        let index = match registry.ours && !(want.by_path && path == "charts") {
            true => Some(indexes.once(path.clone(), Box::pin(index(registry, &path))).await?),
            false => None,
        };
        check_chart(needs, registry, index.as_deref(), want, store).await
    };
    registry.each(&needs.plan.charts, report, subject, ask).await;
}

/// Reads the `index.yaml` of the server's Helm repository at `path`.
pub async fn index(registry: &Registry<'_>, path: &str) -> Result<Arc<Releases>, Problem> {
    let path = format!("{path}/index.yaml");
    let request = Request { scope: Some(String::new()), ..Request::get(registry.url.child(&path)) };
    let unserved = |error: Error| Reason::NotServed.of(error.context(format!("/{path}")));
    let (_, bytes) =
        registry.client.read(&request, helm::MAX_INDEX_SIZE).await.map_err(|fault| unserved(fault.into()))?;
    let charts = blocking(move || helm::read_index(&bytes)).await.map_err(unserved)?;
    let releases = charts
        .into_iter()
        .flat_map(|(name, all)| all.into_iter().map(move |release| (name.clone(), release)));
    Ok(Arc::new(
        releases.filter_map(|(name, release)| Some((release.digest?, (name, release.version)))).collect(),
    ))
}

/// Finds the name and version of a chart that is listed only by its URL: from the server's index, else from
/// the pin, else from the file's name.
fn identify(
    lock: &Lock,
    index: Option<&Releases>,
    chart: &Chart,
    pin: Option<&ChartPin>,
) -> Result<(String, String), Problem> {
    let digest = pin.map(|pin| pin.digest).or(chart.sha256);
    // Most likely the entry's URL was changed and its checksum was not, so the digest would find the old
    // chart.
    if pin.is_none() && lock.charts.values().any(|other| Some(other.digest) == digest) {
        return Err(Reason::Unresolved.because("its `sha256:` is pinned for another URL").hint(DOWNLOAD));
    }
    let by_digest = index.zip(digest).and_then(|(index, digest)| index.get(&digest));
    let by_digest = by_digest.map(|(name, version)| (name.as_str(), version.as_str()));
    // Both a name and a version may contain `-`, so split at the first `-` that a whole version follows.
    let mut splits =
        chart.name.match_indices('-').map(|(dash, _)| (&chart.name[..dash], &chart.name[dash + 1..]));
    let by_file =
        || splits.find(|(_, version)| semver::Version::parse(version.trim_start_matches('v')).is_ok());
    let by_pin = pin.map(|pin| (helm::name_in(&chart.name, &pin.version), pin.version.as_str()));
    let (name, version) = by_digest.or(by_pin).or_else(by_file).ok_or_else(|| {
        Reason::Unresolved
            .because("neither its URL nor the lock says which chart it is")
            .hint("run `stowage download`, or name the lock with --lock")
    })?;
    chart.check_identity(name, version).map_err(|error| Reason::NotServed.of(error))?;
    Ok((name.to_owned(), version.to_owned()))
}

/// Checks that the server has one chart, in the version that a client would choose and with the pinned
/// digest. `index` is `None` if the server has no Helm repository for it.
async fn check_chart(
    needs: &Needs,
    registry: &Registry<'_>,
    index: Option<&Releases>,
    want: &Want<Chart>,
    store: StoreWas,
) -> Reply {
    let pin = answer::standing(&needs.lock, want)?;
    let (chart, version) = match want.named {
        // A client chooses for itself among what that repository has.
        true if want.by_path => (want.name.clone(), None),
        true => (want.name.clone(), pin.map(|pin| pin.version.clone())),
        false => identify(&needs.lock, index, want, pin).map(|(name, version)| (name, Some(version)))?,
    };
    // Find the chart's OCI repository on the server. Only the repository of this name is used, so any version
    // will do. `LOCAL` marks a name that is not from an upstream registry.
    let by_path_name: Option<Reference> =
        want.by_path.then(|| by_path::record_name(&want.path(), None, "0").parse().ok()).flatten();
    let path = match by_path_name {
        Some(by_path_name) if by_path_name.registry != LOCAL => by_path_name.exact_path(),
        Some(by_path_name) => by_path_name.repository,
        None => format!("charts/{}", chart.to_ascii_lowercase()),
    };
    let name: Name = (registry.prefix.clone() + &registry.style.path(path), None);
    let version = match version {
        Some(version) => version,
        None => {
            let tags = match index.filter(|_| want.by_path) {
                Some(index) => index
                    .values()
                    .filter(|(name, _)| *name == chart)
                    .map(|(_, version)| version.clone())
                    .collect(),
                None => registry.repository(&name).tags().await.map_err(problem)?,
            };
            helm::choose(tags, want.version.as_deref()).map_err(|error| Reason::NotServed.of(error))?
        }
    };
    // For a chart that is held by path, the version that the client chose must be the pinned archive.
    let indexed =
        index.into_iter().flatten().find(|(_, found)| want.by_path && found.0 == chart && found.1 == version);
    if let Some((pin, (found, _))) = pin.zip(indexed).filter(|(pin, (found, _))| pin.digest != **found) {
        return differs(&subject(want), pin.digest, *found, false);
    }
    let manifest = registry.manifest(&name, &helm::tag(&version)).await.map_err(problem)?;
    registry
        .pull(&name, &manifest, want.arch, |_, _| Err(Reason::NotServed.because("it is an image")))
        .await?;
    // The archive is one of the manifest's layers. The index must list it, and it must have the pinned
    // digest.
    let has = |digest: Digest| manifest.layers.iter().any(|layer| layer.digest == digest);
    if index.is_some_and(|index| manifest.layers.iter().all(|layer| !index.contains_key(&layer.digest))) {
        return Err(Reason::NotServed.because("it is not in its repository's index.yaml"));
    }
    let repositories = demands::repositories(want, pin, None);
    let demands = demands::of(&needs.plan.signature_rules, &repositories, &version);
    if let Some(upstream) = repositories.first().filter(|_| !demands.is_empty()) {
        // The signatures are served in upstream's repository, whatever the chart's own name is here.
        let (path, ns) = registry.style.spell(upstream);
        let name = (format!("{}{path}", registry.prefix), ns.map(str::to_owned));
        let subjects = [manifest.digest()].into();
        Box::pin(check_served(registry, &needs.lock, &name, &subjects, &demands, store)).await?;
    }
    match pin.map(|pin| pin.digest).or(want.sha256).filter(|pin| !has(*pin)) {
        Some(pin) => differs(
            &subject(want),
            pin,
            manifest.layers.first().unwrap_or(&manifest.descriptor).digest,
            false,
        ),
        None => Ok(None),
    }
}
