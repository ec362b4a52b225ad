//! Gets one build: into the store, or only far enough to know that it can be had.

use std::sync::Arc;

use super::Run;
use crate::check::provenance;
use crate::crypto::pgp::Keyring;
use crate::fetch::mismatch;
use crate::fetch::options::Mode;
use crate::fetch::outcome::Status;
use crate::kinds::package::Format;
use crate::kinds::package::records::{MAX_RECORD, Record};
use crate::model::digest::{Checksum, Digest};
use crate::model::platform::Arch;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Failure, Fault, first_of};
use crate::net::http::fetch::Measured;
use crate::net::http::{Fetch, Fetched, Request};
use crate::store::{Artifact, BlobReader};
use crate::util::fs::blocking;

pub enum Order<'a> {
    Held(&'a Artifact),
    /// Only the lock is to have it. Its size is upstream's word.
    Pinned(Checksum, Option<u64>),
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
    /// See [`Fetch::prove`].
    pub prove: bool,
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
            let digest = Some(package.digest());
            let size = package.payload.as_ref().map(|blob| blob.size);
            return Ok(Obtained {
                status: Status::Present,
                digest,
                size,
                source: package.source.clone(),
                record: None,
            });
        }
        Order::Pinned(checksum, size) => {
            return Ok(Obtained {
                status: Status::Resolved,
                digest: checksum.digest(),
                size,
                source: None,
                record: None,
            });
        }
        Order::Remote(remote) => remote,
    };
    let digest = remote.checksum.and_then(|sum| sum.digest());
    let size = remote.record.as_ref().and_then(|record| record.size);
    let resolved = Obtained { status: Status::Resolved, digest, size, source: None, record: None };
    let obtained = match run.job.options.mode {
        Mode::Fetch => fetch(run, file, &remote).await,
        _ => probe(run, &remote.urls).await.map(|(source, found)| {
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
    let (at, size) =
        first_of(urls, async |url| run.job.client.probe(&Request::get(url.clone())).await).await?;
    Ok((urls[at].to_string(), size))
}

pub async fn fetch(run: &Run<'_>, file: &str, remote: &Remote) -> Result<Obtained, Failure> {
    let format = run.target.format;
    let arch = run.target.arch;
    let keys = remote.keys.clone();
    let record = remote.record.clone();
    let inspect = move |package: BlobReader| {
        if let Some(keys) = keys.as_ref().filter(|_| format == Format::Rpm) {
            crate::kinds::package::rpm::signature::verify(&package, keys, record.as_ref())
                .map_err(Fault::unusable)?;
        }
        let own = match read(format, arch, package, Digest::ZERO, 0) {
            // dpkg reads more forms than we do. `serve` reads every rpm's header, so one that has none must not get in.
            Err(fault) if fault.cause == Cause::Unusable && format == Format::Deb && record.is_some() => {
                return Ok(());
            }
            own => own?,
        };
        match &record {
            Some(asked) if asked.name != own.name || format.compare(&asked.version, &own.version).is_ne() => {
                Err(Fault::said(
                    Cause::Unusable,
                    format!("it is the package {own}, and the index says {asked}"),
                )
                .hint("the repository is damaged; try again later or try another"))
            }
            _ => Ok(()),
        }
    };
    let size = remote.record.as_ref().and_then(|record| record.size);
    let fetch = Fetch {
        checksum: remote.checksum,
        size,
        inspect: Some(Arc::new(inspect)),
        prove: remote.prove,
        ..Fetch::of_urls(file, remote.urls.clone())
    };
    let fetched = run.job.fetch(&fetch).await?;
    let record = match &remote.record {
        Some(record) => record.clone(),
        None => {
            let Fetched { digest, size, .. } = fetched;
            run.job
                .read(move |store| Ok(read(format, arch, store.open_blob(&digest)?, digest, size)))
                .await??
        }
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
    let is_known = |(package, record): &(&Artifact, Record)| {
        run.target.format.suits(record, run.target.arch) && provenance::came_from_url(package, url)
    };
    if let Some((_, record)) = held.filter(is_known) {
        return Ok(record);
    }
    let urls = run.job.mirrors.for_url(url);
    let record = match run.job.options.mode {
        Mode::Fetch => {
            let remote = Remote { checksum, urls, prove: true, ..Remote::default() };
            fetch(run, &url.basename(), &remote).await.map(|obtained| obtained.record.unwrap_or_default())
        }
        _ => {
            first_of(&urls, async |url| peek(run, url, checksum.and_then(|checksum| checksum.digest())).await)
                .await
                .map(|(_, record)| record)
        }
    };
    record
        .inspect(|_| _ = run.proven.get().insert(url.name()))
        .map_err(|failure| mismatch::of_listed(checksum, failure))
}

/// Reads a package's start, and the rest only if its digest is not known. Nothing is kept.
async fn peek(run: &Run<'_>, url: &HttpUrl, stated: Option<Digest>) -> Result<Record, Fault> {
    let Measured { digest, size, start } =
        run.job.client.measure(url, MAX_RECORD as usize, stated.is_none()).await?;
    let digest = digest.or(stated).unwrap_or(Digest::ZERO);
    if let Some(stated) = stated.filter(|stated| *stated != digest) {
        let found = Some(Checksum::Sha256(digest));
        return Err(Fault::said(
            Cause::WrongBytes(found),
            format!("wrong bytes: expected {stated}, found {digest}"),
        ));
    }
    let format = run.target.format;
    let arch = run.target.arch;
    blocking(move || Ok(read(format, arch, &start[..], digest, size))).await.map_err(Fault::local)?
}
