//! Reads the image lists of k3s and RKE2 before a download fetches anything, and notes them in the lock.
//!
//! An *image list* is a file of a release with one image on each line. Later runs take the images from the lock,
//! so a file that changes upstream changes nothing until `--update`.

use std::collections::{HashMap, HashSet};

use futures_util::future::join_all;

use crate::discover::rancher::{self, Release};
use crate::fetch::job::Job;
use crate::fetch::outcome::Outcome;
use crate::kinds::file::entry::File;
use crate::kinds::file::pin::{self, ImageListPin};
use crate::kinds::file::{image_list, inspect};
use crate::lock::pins::PinKey;
use crate::model::digest::{Checksum, Digest};
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::plan::want::{Location, Want};
use crate::store::Kind;
use crate::util::error::{Error, Result};
use crate::util::text;

/// Adds the images of each unread list to the plan. Returns the lock's keys of those lists.
pub async fn expand(job: &Job, plan: &mut Plan) -> Result<HashSet<PinKey>> {
    let mut unread = Vec::new();
    for want in plan.files.iter().filter(|want| want.is_unread_image_list()) {
        unread.extend(want.image_list.as_ref().map(|list| (want, &list.release)));
    }
    let results = join_all(unread.iter().map(|(want, release)| find(job, want, release))).await;
    let mut keys = HashSet::new();
    let mut images = HashMap::new();
    for ((want, release), result) in unread.into_iter().zip(results) {
        let url = want.url.name();
        keys.insert(pin::image_list_key(want));
        match result {
            Ok(noted) => {
                images.insert((url.clone(), want.arch), noted.images.clone());
                if job.lock.image_lists.get(&url) != Some(&noted) {
                    job.repin(move |lock| drop(lock.image_lists.insert(url.clone(), noted.clone())));
                }
            }
            Err(error) => job.record(Outcome::failed(Kind::Image, &release.to_string(), want, error)),
        }
    }
    // A list that has failed counts as read, so that a later pass does not report it again.
    image_list::expand(plan, |want| {
        Some(images.get(&(want.url.name(), want.arch)).cloned().unwrap_or_default())
    })?;
    Ok(keys)
}

/// The lock's note on a list, unless `--update` moves it. Otherwise it reads the list.
async fn find(job: &Job, want: &Want<File>, release: &Release) -> Result<ImageListPin> {
    let is_updating = super::is_updating(job, want);
    // All architectures share the list of k3s, so a note on it does not show that this one has a build.
    if !job.lock.files.contains_key(&release.program_url(want.arch)) {
        job.may_pin()?;
        published_checksum(job, release, want.arch, &release.distribution.program(want.arch)).await?;
    }
    if let Some(noted) = job.lock.image_list(want).filter(|_| !is_updating) {
        return Ok(noted.clone());
    }
    job.may_pin()?;
    let pinned = pin::standing(&job.lock.files, &job.lock.sources, want).filter(|_| !is_updating);
    let mut expected = pinned.map(|pin| pin.digest).or(want.checksum);
    if expected.is_none() && want.checksum_url.is_some() {
        expected = Some(published_checksum(job, release, want.arch, &want.url.basename()).await?);
    }
    let bytes = job.small_file(&Location::Url(want.url.clone())).await?;
    let digest = Digest::of(&bytes);
    if let Some(expected) = expected.and_then(|checksum| checksum.digest())
        && expected != digest
    {
        return Err(Error::failed(format!(
            "{} has wrong bytes: expected {expected}, found {digest}",
            want.url
        ))
        .hint("try another source, or run with --update if the release was published again"));
    }
    let list = text::decode(&bytes, &want.url.to_string())?;
    let images = rancher::images_in(&list).map_err(|error| error.context(&want.url))?;
    Ok(ImageListPin { digest, images })
}

/// What the release's checksum file for `arch` says of the file `name`.
async fn published_checksum(job: &Job, release: &Release, arch: Arch, name: &str) -> Result<Checksum> {
    let url = release.checksums_url(arch);
    let bytes = job.small_file(&Location::Url(url.parse()?)).await.map_err(|error| {
        error.context(format!("no build of {release} for {arch} was found")).hint(format!(
            "check the version; if the release lacks {arch}, give the component an `arch:` without it"
        ))
    })?;
    let checksums = text::decode(&bytes, &url)?;
    let has_name = |line: &&str| line.rsplit([' ', '*', '/']).next() == Some(name);
    let Some(line) = checksums.lines().map(str::trim).find(has_name) else {
        return Err(Error::failed(format!("{release} has no {name}, going by {url}"))
            .hint("check the entry; what only some architectures have needs a component with `arch:`"));
    };
    inspect::listed_checksum(line, name).map_err(|error| error.context(url))
}
