//! The second step of the packages' download: gets one build into the store, or in other modes only checks
//! that it could be fetched.

use std::sync::Arc;

use super::{TargetRun, own};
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
use crate::plan::own::Own;
use crate::store::{Artifact, BlobReader};
use crate::util::fs::blocking;

/// Where one build is to come from.
pub enum BuildSource<'a> {
    /// The store already has it.
    Held(&'a Artifact),
    /// The run only writes the lock, so nothing is asked. The size is what upstream's index states.
    Pinned(Checksum, Option<u64>),
    /// An entry names it with `path:`. The text is its URL in the lock.
    OnDisk(&'a Own, String),
    /// It must be fetched or probed.
    Remote(Box<RemoteBuild>),
}

/// A build to download, and what to check it against.
#[derive(Default)]
pub struct RemoteBuild {
    pub checksum: Option<Checksum>,
    pub urls: Vec<HttpUrl>,
    /// Its record in upstream's index. Without one, the record is made from the package itself.
    pub record: Option<Record>,
    /// One of these keys must have signed the package.
    pub keys: Option<Arc<Keyring>>,
    /// It is pinned, and no index lists it any more.
    pub dropped: bool,
    /// See [`Fetch::prove`].
    pub prove: bool,
}

/// What the run found out about one build, or fetched of it.
pub struct Obtained {
    pub status: Status,
    pub digest: Option<Digest>,
    pub size: Option<u64>,
    /// The URL that gave it, or would give it.
    pub source: Option<String>,
    /// Its index entry. Set only if this run fetched it.
    pub record: Option<Record>,
}

/// Gets the build named `file`, as far as the run's mode asks.
pub async fn obtain(run: &TargetRun<'_>, file: &str, order: BuildSource<'_>) -> Result<Obtained, Failure> {
    let remote = match order {
        BuildSource::Held(package) => {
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
        BuildSource::Pinned(checksum, size) => {
            return Ok(Obtained {
                status: Status::Resolved,
                digest: checksum.digest(),
                size,
                source: None,
                record: None,
            });
        }
        BuildSource::OnDisk(on_disk, url) => {
            let record = describe_on_disk(run, on_disk).await?;
            let status = crate::fetch::own::bring(run.job, on_disk).await?;
            let size = record.size;
            return Ok(Obtained {
                status,
                digest: on_disk.digest(),
                size,
                source: Some(url),
                record: Some(record),
            });
        }
        BuildSource::Remote(remote) => remote,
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
        // Give the failure a summary that says what to do, where the likely cause is known.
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

/// The first of `urls` that has the file, and the size that it states.
async fn probe(run: &TargetRun<'_>, urls: &[HttpUrl]) -> Result<(String, Option<u64>), Failure> {
    let (position, size) =
        first_of(urls, async |url| run.job.client.probe(&Request::get(url.clone())).await).await?;
    Ok((urls[position].to_string(), size))
}

/// Downloads a build into the store. Besides the checksum, it checks the signature if keys are given, and
/// that the package itself has the expected name, version and architecture.
pub async fn fetch(run: &TargetRun<'_>, file: &str, remote: &RemoteBuild) -> Result<Obtained, Failure> {
    let format = run.target.format;
    let arch = run.target.arch;
    let keys = remote.keys.clone();
    let record = remote.record.clone();
    // This runs on the downloaded bytes before the store takes them. `own` is what the package says of
    // itself, and `record` is what upstream's index says of it.
    let inspect = move |package: BlobReader| {
        if let Some(keys) = keys.as_ref().filter(|_| format == Format::Rpm) {
            crate::kinds::package::rpm::signature::verify(&package, keys, record.as_ref())
                .map_err(Fault::unusable)?;
        }
        let own = match read(format, arch, package, Digest::ZERO, 0) {
            // dpkg reads more forms of a deb than we do, so there the index's record is enough. An rpm must
            // be readable, since `serve` reads every header.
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

/// Makes a record from the package itself, and fails if that is built for another architecture.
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
            .hint("use ${arch} or ${machine} in its URL or path, or say with `arch:` where it is meant"));
    }
    Ok(record)
}

/// The record of a package that an entry names with `path:`.
async fn describe_on_disk(run: &TargetRun<'_>, on_disk: &Own) -> Result<Record, Failure> {
    let format = run.target.format;
    let arch = run.target.arch;
    let content = on_disk.content()?.clone();
    let package = on_disk.open()?;
    let record = blocking(move || Ok(read(format, arch, package, content.digest, content.size))).await?;
    record.map_err(|fault| Failure::of(on_disk.path.display(), fault))
}

/// The record of a package that is listed by URL, which only the package itself can give.
pub async fn describe(
    run: &TargetRun<'_>,
    url: &HttpUrl,
    checksum: Option<Checksum>,
) -> Result<Record, Failure> {
    if let Some(on_disk) = own::listed(run, &url.name()) {
        return describe_on_disk(run, on_disk).await;
    }
    // The store's copy will do only if it came from this very URL. Otherwise a wrong URL would go unnoticed
    // for as long as the store has the bytes.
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
            let remote = RemoteBuild { checksum, urls, prove: true, ..RemoteBuild::default() };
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
async fn peek(run: &TargetRun<'_>, url: &HttpUrl, stated: Option<Digest>) -> Result<Record, Fault> {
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
