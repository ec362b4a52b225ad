//! The download job for files: decides which pin holds for each URL, gets the bytes, and hands the job the
//! record, the pin and an outcome for each architecture.
//!
//! `sources` does the asking of servers.

mod advisories;
pub mod image_lists;
mod own;
mod root;
mod sources;

use std::collections::BTreeSet;

use super::entry::File;
use super::pin::{self, FilePin};
use super::{answer, inspect};
use crate::check::provenance;
use crate::fetch::job::{Job, each};
use crate::fetch::mismatch;
use crate::fetch::options::Mode;
use crate::fetch::outcome::{Outcome, Status};
use crate::lock::document::Lock;
use crate::model::digest::{Checksum, Mismatch};
use crate::model::manifest::Descriptor;
use crate::model::platform::Arch;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Failure, Fault};
use crate::plan::want::{Location, Want};
use crate::store::{ANSWERS_BARE, Artifact, Kind, LAYOUT_PATH};
use crate::util::error::Result;
use sources::{pinned, probe, unpinned};

/// What the run found out about one file, or fetched of it.
struct Taken {
    /// `None` for a database of advisories, and if a dry run or a probe met a file that has no pin yet.
    pin: Option<FilePin>,
    status: Status,
    /// The file's blob in the store. Set only in a run that fetches.
    blob: Option<Descriptor>,
    size: Option<u64>,
    /// The URL that gave the file, or would give it.
    source: Option<String>,
}

/// Handles all listed files, several at a time.
pub async fn run(job: &Job, wants: &[Want<File>]) {
    each(wants, job.client.jobs() * 8, |file| file.url.name(), |wants| run_one(job, wants)).await;
}

/// Handles one URL. `wants` has it once for each architecture that lists it.
async fn run_one(job: &Job, wants: &[Want<File>]) {
    // That failure is reported already. Fetching the file would pin what may be a server's error message.
    if wants.iter().all(|want| want.is_failed_image_list()) {
        return;
    }
    let name = wants[0].url.name();
    let file = &wants[0];
    for url in [&file.url].into_iter().chain(file.alternates.iter().map(|(url, _)| url)) {
        job.note_listed(url);
    }
    let arches: Vec<Arch> = wants.iter().map(|want| want.arch).collect();
    let taken = Box::pin(take(job, file, &arches)).await;
    // The file is fetched once, and then checked for each architecture. All that pass share one record.
    let mut artifact = None;
    for want in wants {
        let kept = async {
            let taken = taken.as_ref().map_err(Failure::clone)?;
            if let Some(blob) = &taken.blob {
                let start = inspect::start(job.view.store.open_blob(&blob.digest)?)?;
                inspect::check_machine(&start, want.arch)
                    .map_err(|error| Fault::new(Cause::WrongArch, error))?;
                crate::fetch::deep_check::check_archive(job, &name, blob.digest, want.arch).await?;
                let artifact = match &mut artifact {
                    Some(artifact) => artifact,
                    none => none.insert(new_record(job, file, taken, blob)?),
                };
                artifact.arches.insert(want.arch);
                // The file's path below `/epirepo/` may differ by architecture. An empty one means that it
                // has none there.
                if let Some(path) = wants.iter().find_map(|want| want.epirepo.clone()) {
                    artifact.meta.set(&LAYOUT_PATH, path);
                    artifact
                        .meta
                        .set(&LAYOUT_PATH.about(want.arch), want.epirepo.clone().unwrap_or_default());
                }
                artifact.components.extend(want.components.iter().cloned());
                artifact.aliases.extend(want.aliases(&job.owners).map(HttpUrl::name));
            }
            Ok::<_, Failure>(taken)
        };
        job.record(match kept.await {
            Err(failure) => Outcome::failed(Kind::File, &name, want, failure),
            Ok(taken) => Outcome {
                digest: taken
                    .blob
                    .as_ref()
                    .map(|blob| blob.digest)
                    .or_else(|| taken.pin.as_ref()?.digest.digest()),
                size: taken.size,
                source: taken.source.clone(),
                accepted: taken.pin.iter().filter_map(|pin| pin.accepted.clone()).collect(),
                ..Outcome::new(Kind::File, &name, want, taken.status)
            },
        });
    }
    // A file that was fetched and then failed on every architecture gets no pin.
    let pinned = taken.ok().filter(|taken| artifact.is_some() || taken.blob.is_none());
    for artifact in artifact.iter_mut() {
        job.explain(artifact, [&name]);
    }
    job.keep(artifact);
    let Some(pin) = pinned.and_then(|taken| taken.pin) else { return };
    let moved = job.lock.files.get(&name) != Some(&pin);
    job.pin_sources(
        pin::key(file),
        pin_origins(job, file, &pin),
        moved || pin::change(&job.lock.sources, file).is_some(),
    );
    if moved {
        job.repin(move |lock| drop(lock.files.insert(name.clone(), pin.clone())));
    }
}

/// The listed source that a pin was taken from: the `checksum_url`, or an alternate. Empty if the list
/// states the checksum, or the file's own URL gave the pin.
fn pin_origins(job: &Job, file: &File, pin: &FilePin) -> BTreeSet<String> {
    let gave_it = |url: &&HttpUrl| {
        job.mirrors.for_url(url).iter().chain([*url]).any(|url| Some(url.to_string()) == pin.source)
    };
    let alternate =
        || file.alternates.iter().map(|(url, _)| url).filter(|_| !gave_it(&&file.url)).find(gave_it);
    let source = file.checksum_url.as_ref().or_else(alternate).filter(|_| file.checksum.is_none());
    source.map(HttpUrl::name).into_iter().collect()
}

/// Makes the store's record of a fetched file, with notes on how it was verified.
fn new_record(job: &Job, file: &Want<File>, taken: &Taken, blob: &Descriptor) -> Result<Artifact> {
    let mut layer = blob.clone();
    layer.annotations.insert("org.opencontainers.image.title".into(), file.url.basename());
    let mut artifact = job.view.store.wrap(Kind::File, &file.url.name(), layer, None)?;
    artifact.source.clone_from(&taken.source);

    artifact.meta.set_some(
        &ANSWERS_BARE,
        file.answers_bare(&job.owners).map(|bare| bare && !bare_url_is_taken(job, file)),
    );
    if !file.named_images().is_empty() {
        artifact.meta.set_items(&answer::NAMED_IMAGES, file.named_images());
    }
    provenance::note(&mut artifact, &job.view, file.checksum_url.iter().map(HttpUrl::name));
    if let Some(pin) = &taken.pin {
        artifact.accepted.extend(pin.accepted.clone());
        if pin.digest.digest() != Some(blob.digest) {
            artifact.meta.set(&answer::CHECKED, pin.digest);
            artifact.meta.set(&answer::CHECKED_MEMBER, file.checksum_of.clone().unwrap_or_default());
        }
    }
    Ok(artifact)
}

/// Finds the file's pin, and then does what the run's mode asks: nothing if the store has the file, else a
/// probe or a download.
///
/// If no source has the pinned bytes, the file fails, unless it has `allow_mismatch`.
async fn take(job: &Job, file: &Want<File>, arches: &[Arch]) -> Result<Taken, Failure> {
    if let Some(on_disk) = &file.own {
        return Ok(own::take(job, file, on_disk).await?);
    }
    if file.is_advisories {
        return advisories::take(job, file).await;
    }
    if file.trusted_root.is_some() {
        return Ok(root::take(job, file).await?);
    }
    let name = file.url.name();
    let updating = is_updating(job, file);
    let empty_lock = Lock::default();
    // With an empty lock, only a checksum in the list itself is left as a pin.
    let lock = if updating || is_unchecked(job, file) { &empty_lock } else { &job.lock };
    let mut pin = pin::standing(&lock.files, &lock.sources, file);
    let change = pin::change(&job.lock.sources, file);
    // The lock is about to change, which `--locked` forbids.
    if pin.is_none() || pin.as_ref() != job.lock.files.get(&name) || change.is_some() {
        job.may_pin().map_err(|error| change.iter().fold(error, |error, why| error.context(why)))?;
    }
    if let (None, Some(url)) = (&pin, &file.checksum_url) {
        let text =
            crate::util::text::decode(&job.small_file(&Location::Url(url.clone())).await?, &url.to_string())?;
        let digest =
            inspect::listed_checksum(&text, &file.url.basename()).map_err(|error| error.context(url))?;
        pin = Some(FilePin { digest, source: Some(url.to_string()), accepted: None });
    }
    let Some(pin) = pin else { return unpinned(job, file, arches, false).await };

    let held = answer::lookup(&job.view, &name).filter(|held| answer::meets(held, file, pin.digest));
    if let Some((held, blob)) =
        held.and_then(|held| Some((held, held.payload.clone().filter(|blob| job.view.store.has(blob))?)))
    {
        let size = Some(blob.size);
        let blob = job.writer.is_some().then_some(blob);
        return Ok(Taken {
            pin: Some(pin),
            status: Status::Present,
            blob,
            size,
            source: held.source.clone(),
        });
    }
    let failure = match job.options.mode {
        Mode::Pin if job.options.counts_new_pins && job.lock.files.get(&name) != Some(&pin) => {
            return probe(job, file, Some(pin)).await;
        }
        Mode::Pin => {
            return Ok(Taken {
                source: pin.source.clone(),
                pin: Some(pin),
                status: Status::Resolved,
                blob: None,
                size: None,
            });
        }
        Mode::DryRun | Mode::Probe => return probe(job, file, Some(pin)).await,
        Mode::Fetch => match pinned(job, file, &pin).await {
            Ok(taken) => return Ok(taken),
            Err(failure) => failure,
        },
    };
    // The download has failed. The rest is for the case that a source had other bytes than the pinned ones.
    let Some(found) = mismatch::found(&failure) else { return Err(failure) };
    let listed = file.checksum.unwrap_or(pin.digest);
    if !file.allow_mismatch {
        let differs = Mismatch::new(pin.digest, found);
        let summary = match file.checksum {
            _ if let Some(other) = other_owner(job, file, pin.digest) => mismatch::left_behind(
                found,
                &other,
                differs,
                "update its checksum, or use a `checksum_url:` that has the version in it",
            ),
            Some(_) => mismatch::refused(Some(found), differs, "change its checksum"),
            None => mismatch::refused(Some(found), differs, "run with --update"),
        };
        return Err(failure.summed_up(summary));
    }
    // `allow_mismatch` accepts other bytes, but not while a source that may have the right ones is merely
    // down.
    failure.settled()?;
    job.may_pin().map_err(|error| error.context(Mismatch::new(listed, found)))?;
    let mut taken = unpinned(job, file, arches, true).await?;
    if let Some(pin) = taken.pin.as_mut().filter(|pin| pin.digest != listed) {
        mismatch::warn_accepted(job, &name, pin.accepted.insert(Mismatch::new(listed, pin.digest)));
    }
    Ok(taken)
}

/// Whether `--update` moves the file's pin on.
fn is_updating(job: &Job, file: &Want<File>) -> bool {
    job.options.update.covers("file", &file.components, &[&file.url.to_string(), &file.url.basename()])
}

/// Whether the file's pin must be taken again because it did not come from its `checksum_url`. This
/// concerns only a lock that does not list the sources of that pin.
fn is_unchecked(job: &Job, file: &File) -> bool {
    let Some(url) = file.checksum_url.as_ref().filter(|_| file.checksum.is_none() && !job.options.locked)
    else {
        return false;
    };
    let from_elsewhere = |pin: &FilePin| pin.accepted.is_none() && pin.source != Some(url.to_string());
    !job.lock.sources.0.contains_key(&pin::key(file))
        && job.lock.files.get(&file.url.name()).is_some_and(from_elsewhere)
}

/// The name of another file that the lock or the store knows by this checksum, which suggests that the
/// list's URL was changed and its checksum was not. `None` if this file is known by it too.
fn other_owner(job: &Job, file: &File, checksum: Checksum) -> Option<String> {
    let pinned = job.lock.files.iter().filter(|(_, pin)| pin.digest == checksum).map(|(name, _)| name);
    let has_it = |held: &&Artifact| {
        checksum.digest() == Some(held.digest()) || held.meta.get(&answer::CHECKED) == Some(checksum)
    };
    let held = job.view.artifacts.iter().filter(has_it).map(|held| &held.name);
    let names = BTreeSet::from_iter(pinned.chain(held));
    let stored = checksum.digest().is_some_and(|digest| job.view.store.blob_size(&digest).is_some());
    match names.contains(&file.url.name()) {
        true => None,
        false => names.first().map(|name| (*name).clone()).or(stored.then(|| "another file".into())),
    }
}

/// Whether the store has this URL, without its query, as a file that other lists asked for. An earlier form
/// of this same entry does not count.
fn bare_url_is_taken(job: &Job, file: &Want<File>) -> bool {
    let bare = answer::lookup(&job.view, &file.url.to_string());
    bare.is_some_and(|held| {
        !job.lock.files.contains_key(&held.name) && held.components.is_disjoint(&file.components)
    })
}
