//! Gets one build: into the store, or only far enough to know that it can be had.

use std::io::Seek;
use std::sync::Arc;

use super::Run;
use crate::crypto::pgp::Keyring;
use crate::jobs::download::Mode;
use crate::kinds::common::outcome::Status;
use crate::kinds::package::Format;
use crate::kinds::package::records::{MAX_RECORD, Record};
use crate::model::digest::{Checksum, Digest, Hasher};
use crate::model::platform::Arch;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Failure, Fault};
use crate::net::http::{Fetch, Request};
use crate::store::Artifact;
use crate::util::error::Error;

pub enum Order<'a> {
    Held(&'a Artifact),
    Remote(Box<Remote>),
}

#[derive(Default)]
pub struct Remote {
    pub checksum: Option<Checksum>,
    pub urls: Vec<HttpUrl>,
    /// Upstream's record. Without one, it is made of the package itself.
    pub record: Option<Record>,
    /// One of these must have signed the package.
    pub keys: Option<Arc<Keyring>>,
    /// It is pinned, and no index lists it any more.
    pub dropped: bool,
}

pub struct Obtained {
    pub status: Status,
    pub digest: Option<Digest>,
    pub size: Option<u64>,
    pub source: Option<String>,
    /// For what this run put into the store.
    pub record: Option<Record>,
}

pub async fn obtain(run: &Run<'_>, file: &str, order: Order<'_>) -> Result<Obtained, Failure> {
    let remote = match order {
        Order::Held(package) => {
            let (digest, size) = (Some(package.digest()), package.payload.as_ref().map(|blob| blob.size));
            return Ok(Obtained {
                status: Status::Present,
                digest,
                size,
                source: package.source.clone(),
                record: None,
            });
        }
        Order::Remote(remote) => remote,
    };
    let (digest, size) =
        (remote.checksum.and_then(|sum| sum.digest()), remote.record.as_ref().and_then(|record| record.size));
    let resolved = Obtained { status: Status::Resolved, digest, size, source: None, record: None };
    let obtained = match run.job.options.mode {
        Mode::Pin => return Ok(resolved),
        Mode::Fetch => fetch(run, file, &remote).await,
        Mode::DryRun | Mode::Probe => probe(run, &remote.urls).await.map(|(source, found)| {
            let size = size.or(found);
            run.job.count(
                digest.map_or_else(|| file.to_owned(), |digest| digest.to_string()),
                size.unwrap_or(0),
            );
            Obtained { size, source: Some(source), ..resolved }
        }),
    };
    obtained.map_err(|failure| {
        let wrong = failure.causes().find(|cause| matches!(cause, Cause::WrongBytes(_) | Cause::TooLarge));
        let summary = match wrong {
            _ if failure.is_final() => return failure,
            _ if remote.dropped => Fault::said(wrong.unwrap_or(Cause::Status(404)), "upstream has dropped this pinned build")
                .hint("move the pins on with `--update packages`, or add a mirror that still has it"),
            Some(cause) => Fault::said(cause, "no source has the bytes that its checksum stands for")
                .hint("the mirror is damaged or in mid-update, or someone changed the file; try again or try another"),
            None => return failure,
        };
        failure.summed_up(summary)
    })
}

async fn probe(run: &Run<'_>, urls: &[HttpUrl]) -> Result<(String, Option<u64>), Failure> {
    let mut failure = Failure::default();
    for url in urls {
        match run.job.client.probe(&Request::get(url.clone())).await {
            Ok(size) => return Ok((url.to_string(), size)),
            Err(fault) => failure.push(url, fault),
        }
    }
    Err(failure)
}

async fn fetch(run: &Run<'_>, file: &str, remote: &Remote) -> Result<Obtained, Failure> {
    let (format, arch, keys, record) =
        (run.target.format, run.target.arch, remote.keys.clone(), remote.record.clone());
    let inspect = move |mut package: std::fs::File| {
        if let Some(keys) = keys.as_ref().filter(|_| format == Format::Rpm) {
            crate::kinds::package::rpm::signature::verify(&package, keys, record.as_ref())
                .map_err(Fault::unusable)?;
            package.rewind().map_err(|cause| Fault::local(Error::failed(cause.to_string())))?;
        }
        // `serve` reads every rpm's header, so one that has none must not get in.
        match (&record, format) {
            (Some(_), Format::Deb) => Ok(()),
            _ => read(format, arch, package, Digest::ZERO, 0).map(drop),
        }
    };
    let size = remote.record.as_ref().and_then(|record| record.size);
    let fetch = Fetch {
        checksum: remote.checksum,
        size,
        inspect: Some(Arc::new(inspect)),
        ..Fetch::of_urls(file, remote.urls.clone())
    };
    let fetched = run.job.fetch(&fetch).await?;
    let record = match &remote.record {
        Some(record) => record.clone(),
        None => read(format, arch, run.job.store.open_blob(&fetched.digest)?, fetched.digest, fetched.size)?,
    };
    let source = remote.urls.get(fetched.source.unwrap_or(0)).map(HttpUrl::to_string);
    Ok(Obtained {
        status: Status::Fetched,
        digest: Some(fetched.digest),
        size: Some(fetched.size),
        source,
        record: Some(record),
    })
}

fn read(
    format: Format,
    arch: Arch,
    package: impl std::io::Read,
    digest: Digest,
    size: u64,
) -> Result<Record, Fault> {
    let record = format.describe(package, digest, size).map_err(Fault::unusable)?;
    if !format.suits(&record, arch) {
        return Err(Fault::said(Cause::WrongArch, format!("it is built for {}, not {arch}", record.arch))
            .hint("use ${arch} or ${machine} in its URL, or say with `arch:` where it is meant"));
    }
    Ok(record)
}

/// The record of a package that is listed by URL, which only the package itself can give.
pub async fn describe(run: &Run<'_>, url: &HttpUrl, checksum: Option<Checksum>) -> Result<Record, Failure> {
    let held = checksum.and_then(|checksum| run.stored_record(&checksum));
    if let Some((_, record)) = held.filter(|(_, record)| run.target.format.suits(record, run.target.arch)) {
        return Ok(record);
    }
    let urls = run.job.mirrors.for_url(url);
    if run.job.options.mode == Mode::Fetch {
        let obtained = fetch(run, &url.basename(), &Remote { checksum, urls, ..Remote::default() }).await?;
        return Ok(obtained.record.unwrap_or_default());
    }
    let mut failure = Failure::default();
    for url in &urls {
        match peek(run, url, checksum.and_then(|checksum| checksum.digest())).await {
            Ok(record) => return Ok(record),
            Err(fault) => failure.push(url, fault),
        }
    }
    Err(failure)
}

/// Reads a package's start, and the rest only if its digest is not known. Nothing is kept.
async fn peek(run: &Run<'_>, url: &HttpUrl, stated: Option<Digest>) -> Result<Record, Fault> {
    let mut response = run.job.client.send(&Request::get(url.clone())).await?.success().await?;
    let (mut hasher, mut start, mut size) = (Hasher::default(), Vec::new(), 0);
    let digest = loop {
        let Some(chunk) = response.chunk().await? else { break hasher.finish() };
        hasher.update(&chunk);
        size += chunk.len() as u64;
        match stated {
            _ if (start.len() as u64) < MAX_RECORD => start.extend_from_slice(&chunk),
            Some(stated) => break stated,
            None => {}
        }
    };
    if let Some(stated) = stated.filter(|stated| *stated != digest) {
        let found = Some(Checksum::Sha256(digest));
        return Err(Fault::said(
            Cause::WrongBytes(found),
            format!("wrong bytes: expected {stated}, found {digest}"),
        ));
    }
    read(run.target.format, run.target.arch, &start[..], digest, size)
}
