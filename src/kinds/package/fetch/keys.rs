//! The OpenPGP keys that the lists name for a repository. The download checks signatures with them, and
//! those of rpm distros are also stored, for dnf on the nodes.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;

use super::FinishedTarget;
use crate::crypto::pgp::Keyring;
use crate::fetch::job::Job;
use crate::kinds::package::entry::Repo;
use crate::kinds::package::held::{self, KEY_FOLDER};
use crate::plan::want::Location;
use crate::store::{Artifact, Kind};
use crate::util::error::{Error, Result};

async fn read(job: &Job, location: &Location) -> Result<Keyring> {
    Keyring::parse(&job.small_file(location).await?).map_err(|error| error.context(location))
}

/// The keys of which one must have signed a repository; `None` if it is trusted.
pub async fn of_repo(job: &Job, repo: &Repo) -> Result<Option<Keyring>> {
    if repo.trusted {
        return Ok(None);
    }
    if repo.keys.is_empty() {
        return Err(Error::failed("this repository has no `keys:`")
            .hint("list the keys that sign it, or say `trusted: true` to use it unchecked")
            .at(repo.origin.clone()));
    }
    let mut all = Keyring::default();
    for keys in join_all(repo.keys.iter().map(|location| read(job, location))).await {
        all.extend(keys.map_err(|error| error.at(repo.origin.clone()))?);
    }
    Ok(Some(all))
}

/// The store's records for a distro's keys. Each notes the URLs that it came from, so that these need not
/// be asked again in a run that fetches no new build.
pub async fn artifacts(job: &Job, done: &[FinishedTarget<'_>]) -> Result<Vec<Artifact>> {
    let components: BTreeSet<String> =
        done.iter().flat_map(|done| &done.wants).flat_map(|want| want.components.clone()).collect();
    let mut all: BTreeMap<String, Artifact> = BTreeMap::new();
    for FinishedTarget { target, builds, .. } in done {
        // If this run fetched a build, upstream may have signed it with a new key, so the keys are read
        // again.
        let fresh = builds.values().any(|build| build.record.is_some());
        for location in target.distro.repos.iter().flat_map(|repo| &repo.keys) {
            // Only keys from a URL are looked up in the store. Keys in a local file are read on every run.
            let note =
                if let Location::Url(url) = location { Some(held::KEY_URL.about(url.name())) } else { None };
            let held = held::metadata(&job.view.artifacts, target.name, KEY_FOLDER).filter(|key| {
                note.as_ref().is_some_and(|note| key.meta.has(note))
                    && key.payload.as_ref().is_some_and(|blob| job.view.store.has(blob))
            });
            let mut keys: Vec<Artifact> = held.cloned().collect();
            if keys.is_empty() || fresh {
                keys.clear();
                for (fingerprint, text) in read(job, location).await?.armored()? {
                    let name = format!("{}/{KEY_FOLDER}{fingerprint}.asc", target.name);
                    keys.push(job.view.store.wrap(
                        Kind::Metadata,
                        &name,
                        job.view.store.stage("application/pgp-keys", text),
                        None,
                    )?);
                }
            }
            for key in keys {
                let key = all.entry(key.name.clone()).or_insert(key);
                for note in note.iter() {
                    key.meta.mark(note);
                }
                key.components.extend(components.iter().cloned());
            }
        }
    }
    Ok(all.into_values().collect())
}
