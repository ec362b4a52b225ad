//! Fetches a database of advisories. It has no pin, so each download takes what its source has now.

use std::sync::Arc;

use super::{Taken, sources};
use crate::fetch::job::Job;
use crate::fetch::options::Mode;
use crate::fetch::outcome::Status;
use crate::kinds::file::answer;
use crate::kinds::file::entry::File;
use crate::model::manifest::{Descriptor, OCTET_STREAM};
use crate::net::failure::{Cause, Failure, Fault};
use crate::net::http::Fetch;
use crate::store::BlobReader;

pub async fn take(job: &Job, file: &File) -> Result<Taken, Failure> {
    match job.options.mode {
        Mode::Pin => Ok(Taken { pin: None, status: Status::Resolved, blob: None, size: None, source: None }),
        Mode::DryRun | Mode::Probe => sources::probe(job, file, None).await,
        Mode::Fetch => refresh(job, file).await,
    }
}

async fn refresh(job: &Job, file: &File) -> Result<Taken, Failure> {
    let urls = job.mirrors.for_url(&file.url);
    let fetch =
        Fetch { inspect: Some(Arc::new(check_archive)), ..Fetch::of_urls(&file.url.name(), urls.clone()) };
    let fetched = job.fetch(&fetch).await?;
    let is_held =
        answer::lookup(&job.view, &file.url.name()).is_some_and(|held| held.digest() == fetched.digest);
    Ok(Taken {
        pin: None,
        status: if is_held { Status::Present } else { Status::Fetched },
        blob: Some(Descriptor::new(OCTET_STREAM, fetched.digest, fetched.size)),
        size: Some(fetched.size),
        source: urls.get(fetched.source.unwrap_or(0)).map(ToString::to_string),
    })
}

/// No checksum vouches for the bytes, so this keeps a proxy's page or half an archive from replacing a database.
fn check_archive(blob: BlobReader) -> Result<(), Fault> {
    let wrong = |message: &str| Fault::said(Cause::WrongBytes(None), message);
    let archive = zip::ZipArchive::new(std::io::BufReader::new(blob));
    if archive.map_err(|_| wrong("it is not a whole zip archive"))?.is_empty() {
        return Err(wrong("it is an empty archive"));
    }
    Ok(())
}
