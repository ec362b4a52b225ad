//! One file, for the architectures that list its URL: which pin holds, and what the run keeps of it.

mod sources;

use super::inspect::{self, CHECKED};
use crate::jobs::download::Mode;
use crate::kinds::common::job::Job;
use crate::kinds::common::lock::{FilePin, Lock};
use crate::kinds::common::mismatch;
use crate::kinds::common::outcome::{Outcome, Status};
use crate::kinds::common::plan::{self, Location, Want};
use crate::model::digest::Mismatch;
use crate::model::manifest::Descriptor;
use crate::model::platform::Arch;
use crate::net::failure::{Cause, Failure, Fault};
use crate::store::{Artifact, Kind};
use crate::util::error::Result;
use sources::{pinned, probe, unpinned};

struct Taken {
    /// `None` only where the run was not to find out.
    pin: Option<FilePin>,
    status: Status,
    /// In the store, if the run fetches.
    blob: Option<Descriptor>,
    size: Option<u64>,
    source: Option<String>,
}

/// Notes which files share a digest, since a checksum may have been left from another.
pub fn note_claims(job: &mut Job, wants: &[Want<plan::File>]) {
    let held = job
        .index
        .artifacts
        .iter()
        .filter(|held| held.kind == Kind::File)
        .map(|held| (held.digest(), held.name.clone()));
    let listed = wants.iter().filter_map(|want| Some((want.checksum?.digest()?, want.url.name())));
    for (digest, name) in held.chain(listed) {
        job.claims.entry(digest).or_default().insert(name);
    }
}

pub async fn run(job: &Job, wants: &[Want<plan::File>]) {
    let name = wants[0].url.name();
    // A pin that is stated for one architecture holds for all that share the URL.
    let file =
        wants.iter().find(|want| want.checksum.is_some() || want.checksum_url.is_some()).unwrap_or(&wants[0]);
    let arches: Vec<Arch> = wants.iter().map(|want| want.arch).collect();
    let taken = Box::pin(take(job, file, &arches)).await;
    let mut artifact = None;
    for want in wants {
        let kept = async {
            let taken = taken.as_ref().map_err(Failure::clone)?;
            if let Some(blob) = &taken.blob {
                let start = inspect::start(job.store.open_blob(&blob.digest)?)?;
                inspect::check_machine(&start, want.arch)
                    .map_err(|error| Fault::new(Cause::WrongArch, error))?;
                crate::kinds::common::programs::check::check_archive(job, &name, blob.digest, want.arch)
                    .await?;
                let artifact = match &mut artifact {
                    Some(artifact) => artifact,
                    none => none.insert(wrap(job, file, taken, blob)?),
                };
                artifact.arches.insert(want.arch);
                artifact.components.extend(want.components.iter().cloned());
                artifact.aliases.extend(want.alternates.iter().map(|(url, _)| url.name()));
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
    let pinned = taken.ok().filter(|taken| artifact.is_some() || taken.blob.is_none());
    job.keep(artifact);
    if let Some(pin) = pinned.and_then(|taken| taken.pin).filter(|pin| job.lock.files.get(&name) != Some(pin))
    {
        job.repin(move |lock| drop(lock.files.insert(name.clone(), pin.clone())));
    }
}

fn wrap(job: &Job, file: &plan::File, taken: &Taken, blob: &Descriptor) -> Result<Artifact> {
    let mut layer = blob.clone();
    layer.annotations.insert("org.opencontainers.image.title".into(), file.url.basename());
    let mut artifact = job.store.wrap(Kind::File, &file.url.name(), layer, None)?;
    artifact.source.clone_from(&taken.source);
    artifact.meta.extend(file.epirepo.clone().map(|path| ("epirepo".into(), path)));
    if let Some(pin) = &taken.pin {
        artifact.accepted.extend(pin.accepted.clone());
        if !inspect::meets(&artifact, pin.digest) {
            artifact.meta.insert(CHECKED.into(), pin.digest.to_string());
        }
    }
    Ok(artifact)
}

async fn take(job: &Job, file: &Want<plan::File>, arches: &[Arch]) -> Result<Taken, Failure> {
    let name = file.url.name();
    let updating = job.options.update.covers(
        Kind::File,
        &file.components,
        &[&file.url.to_string(), &file.url.basename()],
    );
    let mut pin = if updating { Lock::default().file_pin(file) } else { job.lock.file_pin(file) };
    if pin.is_none() || pin.as_ref() != job.lock.files.get(&name) {
        job.may_pin()?;
    }
    if let (None, Some(url)) = (&pin, &file.checksum_url) {
        let text = crate::util::text::decode(
            job.small_file(&Location::Url(url.clone())).await?.into(),
            &url.to_string(),
        )?;
        let digest =
            inspect::listed_checksum(&text, &file.url.basename()).map_err(|error| error.context(url))?;
        pin = Some(FilePin { digest, source: Some(url.to_string()), accepted: None });
    }
    let Some(pin) = pin else { return unpinned(job, file, arches, false).await };

    let held = job.held(Kind::File, &name).filter(|held| inspect::meets(held, pin.digest));
    if let Some((held, blob)) =
        held.and_then(|held| Some((held, held.payload.clone().filter(|blob| job.store.has(blob))?)))
    {
        let (size, blob) = (Some(blob.size), job.writer.is_some().then_some(blob));
        return Ok(Taken {
            pin: Some(pin),
            status: Status::Present,
            blob,
            size,
            source: held.source.clone(),
        });
    }
    let failure = match job.options.mode {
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
    let found =
        failure.causes().find_map(|cause| if let Cause::WrongBytes(found) = cause { found } else { None });
    let Some(found) = found else { return Err(failure) };
    let listed = file.checksum.unwrap_or(pin.digest);
    if !file.allow_mismatch {
        let way_out = if file.checksum.is_some() { "change its checksum" } else { "run with --update" };
        let summary = mismatch::refused(Some(found), Mismatch::new(pin.digest, found), way_out);
        return Err(failure.summed_up(summary));
    }
    failure.settled()?;
    job.may_pin().map_err(|error| error.context(Mismatch::new(listed, found)))?;
    let mut taken = unpinned(job, file, arches, true).await?;
    if let Some(pin) = taken.pin.as_mut().filter(|pin| pin.digest != listed) {
        mismatch::warn_accepted(job, &name, pin.accepted.insert(Mismatch::new(listed, pin.digest)));
    }
    Ok(taken)
}
