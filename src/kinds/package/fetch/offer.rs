//! Reads what upstream offers as a download would, for `outdated`, which fetches and pins nothing.

use std::collections::{HashMap, HashSet};

use futures_util::future::join_all;

use super::{TargetRun, keys, resolve};
use crate::fetch::job::Job;
use crate::kinds::package::entry::Distro;
use crate::kinds::package::pin::{DistroPins, key};
use crate::kinds::package::upstream::Upstream;
use crate::kinds::package::{Ask, Catalogue, Target};
use crate::model::platform::Arch;
use crate::util::error::{Error, Result};
use crate::util::sync::Shared;

pub fn upstream_of(job: &Job) -> Upstream<'_> {
    Upstream { client: &job.client, mirrors: &job.mirrors, sign_in: false }
}

/// The builds of a distro's repositories, whose signatures are checked.
pub async fn read_catalogue(job: &Job, distro: &Distro, arch: Arch) -> Result<Catalogue> {
    let keyrings = join_all(distro.repos.iter().map(|repo| keys::of_repo(job, repo))).await;
    let keyrings = keyrings.into_iter().collect::<Result<Vec<_>>>()?;
    upstream_of(job).catalogue(distro, arch, &keyrings).await
}

/// Like [`read_catalogue`], with the packages that are listed by URL, and with a question for each entry.
pub async fn read_offer(job: &Job, target: &Target<'_>, pins: &DistroPins) -> Result<(Catalogue, Vec<Ask>)> {
    let mut catalogue = read_catalogue(job, target.distro, target.arch).await?;
    let stored = HashMap::new();
    let run =
        TargetRun { job, upstream: upstream_of(job), target, stored: &stored, proven: Shared::default() };
    let mut readable = target.wants.clone();
    let by_url = resolve::add_listed_files(&run, &mut catalogue, &mut readable, pins, &HashSet::new()).await;
    if let Some(unread) =
        target.wants.iter().find(|want| readable.iter().all(|other| other.spec != want.spec))
    {
        return Err(Error::failed(format!("{} cannot be read, and other packages may need it", unread.spec)));
    }
    let mut asks = Vec::new();
    for want in &target.wants {
        let build = by_url.get(&key(want)).copied();
        asks.push(Ask { text: want.spec.to_string(), build, no_deps: want.no_deps });
    }
    Ok((catalogue, asks))
}
