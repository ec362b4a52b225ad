//! The download job for wheels: brings each file into the store, checked against the hash in its Python lock.

use std::path::Path;

use super::answer::{self, PROJECT, REQUIRES_PYTHON, UPLOAD_TIME, VERSION};
use super::entry::{File, Gap, GapCause, Wheel};
use super::pylock::FileSource;
use crate::check::waive::Waivers;
use crate::fetch::deep_check;
use crate::fetch::job::{Job, each};
use crate::fetch::options::Mode;
use crate::fetch::outcome::{Outcome, Status};
use crate::model::digest::Checksum;
use crate::model::manifest::{Descriptor, OCTET_STREAM};
use crate::net::failure::{Failure, first_of};
use crate::net::http::{Fetch, Request};
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::store::Kind;
use crate::util::error::{Error, IoContext};

/// Reports the packages that have no wheel, and then handles all files, several at a time.
pub async fn run(job: &Job, plan: &Plan) {
    if !plan.wheels.is_empty() && !job.options.lock.exists() {
        // Wheels have no pins in `stowage.lock`, but a later `--locked` needs that file to exist. This empty
        // change has it written.
        job.repin(|_| {});
    }
    // A package with no wheel is only a warning if a node can build its source (sdist), or a waiver excuses
    // it. A probe is part of preflight, which reports these packages itself.
    let waivers = Waivers::new(&plan.waivers, &[], crate::kinds::spellings).ok();
    for want in plan.wheels.iter().filter(|_| job.options.mode != Mode::Probe) {
        let Wheel::Gap(Gap { package, why, cause, hint }) = &want.item else { continue };
        let has_sdist = matches!(cause, GapCause::AlwaysBuilt | GapCause::BuiltHere);
        if has_sdist || waivers.iter().any(|waivers| waivers.excuse(&want.subject()).is_some()) {
            job.warn(package, format!("{package} for {}: {why}", want.arch));
        } else {
            let error = Error::failed(why).hint(*hint);
            job.record_quietly(Outcome::failed(Kind::Wheel, package, want, error));
        }
    }
    each(&plan.wheels, job.client.jobs() * 8, |wheel| wheel.name().to_owned(), |wants| one(job, wants)).await;
}

/// Handles one file. `wants` has it once for each architecture that needs it.
async fn one(job: &Job, wants: &[Want<Wheel>]) {
    let Some(file) = wants[0].file() else { return };
    if let FileSource::Url(url) = &file.source {
        job.note_listed(url);
    }
    let kept = async {
        let (status, size, source) = Box::pin(take(job, file)).await?;
        if job.writer.is_some() {
            for want in wants.iter().filter(|_| file.has_code()) {
                deep_check::check_archive(job, &file.name, file.sha256, want.arch).await?;
            }
            keep(job, wants, file, size.unwrap_or_default(), &source)?;
        }
        Ok::<_, Failure>((status, size, source))
    };
    let kept = kept.await;
    for want in wants {
        job.record_quietly(match kept.clone() {
            Ok((status, size, source)) => Outcome {
                digest: Some(file.sha256),
                size,
                source,
                ..Outcome::new(Kind::Wheel, &file.name, want, status)
            },
            Err(failure) => Outcome::failed(Kind::Wheel, &file.name, want, failure),
        });
    }
}

/// Fetches or probes a file, as the job's mode says, unless the store has it. Returns its status, size and
/// source.
async fn take(job: &Job, file: &File) -> Result<(Status, Option<u64>, Option<String>), Failure> {
    if let Ok(held) = answer::find(&job.view, file)
        && let Some(blob) = held.payload.as_ref().filter(|blob| job.view.store.has(blob))
    {
        return Ok((Status::Present, Some(blob.size), held.source.clone()));
    }
    let url = match &file.source {
        FileSource::Url(url) => url,
        FileSource::Disk(path) => return Ok(take_from_disk(job, file, path).await?),
    };
    // The hash is known, so a mirror that does not get the URL's token may be asked without it.
    let urls = [job.mirrors.for_url(url), job.mirrors.without_token(url)].concat();
    let (status, size, at) = match job.options.mode {
        Mode::Pin => (Status::Resolved, file.size, None),
        Mode::DryRun | Mode::Probe => {
            let (at, size) =
                first_of(&urls, async |url| job.client.probe(&Request::get(url.clone())).await).await?;
            job.count(file.sha256, size.or(file.size).unwrap_or(0));
            (Status::Resolved, size.or(file.size), Some(at))
        }
        Mode::Fetch => {
            let checksum = Some(Checksum::Sha256(file.sha256));
            let like = Fetch::of_urls(&file.name, urls.clone());
            let fetched = job.fetch(&Fetch { checksum, size: file.size, prove: true, ..like }).await?;
            (Status::Fetched, Some(fetched.size), fetched.source)
        }
    };
    Ok((status, size, at.map(|at| urls[at].to_string())))
}

/// Like [`take`], for a file that the Python lock names by its path. The record has no source, since a path
/// means nothing on another machine.
async fn take_from_disk(
    job: &Job,
    file: &File,
    path: &Path,
) -> Result<(Status, Option<u64>, Option<String>), Error> {
    if job.options.mode == Mode::Pin {
        return Ok((Status::Resolved, file.size, None));
    }
    let size = std::fs::metadata(path).and_then(|found| match found.is_file() {
        true => Ok(found.len()),
        false => Err(std::io::Error::other("it is not a file")),
    });
    let size = size.doing("read", path)?;
    let Some(writer) = job.writer.clone().filter(|_| job.options.mode == Mode::Fetch) else {
        job.count(file.sha256, size);
        return Ok((Status::Resolved, Some(size), None));
    };
    let content = std::fs::File::open(path).doing("read", path)?;
    let sha256 = file.sha256;
    let copied = tokio::task::spawn_blocking(move || writer.put(content, Some(sha256))).await;
    let (_, size) = copied.map_err(|cause| Error::failed(cause.to_string()))?.map_err(|error| {
        error.context(path.display()).hint("if the file was built again, make the pylock.toml again")
    })?;
    Ok((Status::Fetched, Some(size), None))
}

/// Makes the store's record of a fetched file, with the notes that the server's package index is built from.
fn keep(
    job: &Job,
    wants: &[Want<Wheel>],
    file: &File,
    size: u64,
    source: &Option<String>,
) -> Result<(), Error> {
    let mut layer = Descriptor::new(OCTET_STREAM, file.sha256, size);
    layer.annotations.insert("org.opencontainers.image.title".into(), file.name.clone());
    let mut record = job.view.store.wrap(Kind::Wheel, &file.name, layer, None)?;
    record.source.clone_from(source);
    record.meta.set(&PROJECT, file.project.clone());
    record.meta.set(&VERSION, file.version.clone());
    record.meta.set_some(&REQUIRES_PYTHON, file.requires_python.clone());
    record.meta.set_some(&UPLOAD_TIME, file.upload_time.clone());
    for want in wants {
        record.arches.insert(want.arch);
        record.components.extend(want.components.iter().cloned());
    }
    job.keep([record]);
    Ok(())
}
