//! Checks that the mirror has a cosign signature of each source that a cluster's deployer verifies.
//!
//! Who has signed is not checked, since the cluster keeps its keys in Secrets, which are not read. A source that the
//! mirror lacks altogether is passed over here, since that is a failure already.

use std::collections::BTreeSet;

use super::own_hosts::OwnHosts;
use crate::check::finding::{Problem, Reason};
use crate::check::in_cluster::fetch::chosen_tag;
use crate::check::remote::{Registry, problem};
use crate::check::signatures::found;
use crate::discover::gitops::{Source, SourceType};
use crate::model::digest::Digest;
use crate::model::reference::Reference;
use crate::needs::answering;
use crate::needs::manifests::read::Inputs;
use crate::store::View;

/// Fails if the store or the registry of `inputs` has the source, and no signature of it.
pub async fn check(source: &Source, inputs: &Inputs<'_>, hosts: &OwnHosts) -> Result<(), Problem> {
    if !source.url.starts_with("oci://") {
        return Ok(());
    }
    let Ok((image, Some(written))) = hosts.image(&source.url) else { return Ok(()) };
    if let Some(view) = inputs.view {
        check_stored(source, &image, view)?;
    }
    if let Some(registry) = inputs.registry {
        check_served(source, &image, &written, registry).await?;
    }
    Ok(())
}

fn unsigned(digest: Digest) -> Problem {
    Reason::NeverReady
        .because(format!("the cluster verifies it, and the mirror has no cosign signature of {digest}"))
        .hint("list it with `referrers: true` and `keep_digest: true`, or push its signature")
}

fn check_stored(source: &Source, image: &Reference, view: &View) -> Result<(), Problem> {
    let Ok(as_written) = source.url.parse::<Reference>() else { return Ok(()) };
    for position in answering::source(view, source) {
        let digest = image.digest.unwrap_or(view.artifacts[position].tagged().digest);
        let tag = format!("{}:sha256-{}.sig", as_written.repo(), digest.hex());
        // A signature that was pushed under its tag need not name its subject.
        let is_pushed =
            answering::image(view, &tag).into_iter().any(|signature| view.artifacts[signature].pushed);
        let referrers = view.artifacts.iter().filter(|held| held.subject == Some(digest) && !held.superseded);
        if !is_pushed && found::in_referrers(&view.store, referrers).is_empty() {
            return Err(unsigned(digest));
        }
    }
    Ok(())
}

async fn check_served(
    source: &Source,
    image: &Reference,
    written: &str,
    registry: &Registry<'_>,
) -> Result<(), Problem> {
    let name = (format!("{}{written}", registry.prefix), None);
    let repository = registry.repository(&name);
    let selector = if source.kind == SourceType::Artifact && source.version.is_none() {
        Some(image.selector())
    } else {
        repository.tags().await.ok().and_then(|tags| chosen_tag(source, tags))
    };
    let Some(selector) = selector else { return Ok(()) };
    let Ok(manifest) = registry.manifest(&name, &selector).await else { return Ok(()) };
    let subjects = BTreeSet::from([manifest.digest()]);
    if found::in_registry(&repository, &subjects).await.map_err(problem)?.is_empty() {
        return Err(unsigned(manifest.digest()));
    }
    Ok(())
}
