//! Asks a file's URL, its alternates and their mirrors in turn.

use std::sync::Arc;

use super::Taken;
use crate::jobs::download::Mode;
use crate::kinds::common::job::Job;
use crate::kinds::common::lock::FilePin;
use crate::kinds::common::outcome::Status;
use crate::kinds::common::plan;
use crate::kinds::file::inspect;
use crate::model::digest::{Checksum, Digest, Hasher};
use crate::model::manifest::{Descriptor, OCTET_STREAM};
use crate::model::platform::Arch;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Failure, Fault};
use crate::net::http::{Fetch, Request, looks_like_html};

/// Each URL to try, and the checksum that it has of its own.
fn sources(job: &Job, file: &plan::File) -> Vec<(HttpUrl, Option<Digest>)> {
    let listed =
        std::iter::once((&file.url, None)).chain(file.alternates.iter().map(|(url, own)| (url, *own)));
    listed.flat_map(|(url, own)| job.mirrors.for_url(url).into_iter().map(move |url| (url, own))).collect()
}

pub async fn pinned(job: &Job, file: &plan::File, pin: &FilePin) -> Result<Taken, Failure> {
    let mut failure = Failure::default();
    for (url, own) in sources(job, file) {
        let checksum = own.map_or(pin.digest, Checksum::Sha256);
        let mut fetch = Fetch::of_urls(&file.url.basename(), [url.clone()]);
        match file.checksum_of.clone().filter(|_| file.checksum == Some(checksum)) {
            None => fetch.checksum = Some(checksum),
            Some(member) => {
                fetch.inspect = Some(Arc::new(move |archive| {
                    match inspect::member_checksum(archive, &member, checksum) {
                        Ok(found) if found == checksum => Ok(()),
                        Ok(found) => Err(Fault::said(
                            Cause::WrongBytes(Some(found)),
                            format!("wrong bytes in {member}: expected {checksum}, found {found}"),
                        )),
                        Err(error) => Err(Fault::unusable(error)),
                    }
                }));
            }
        }
        let fetched = async {
            let fetched = job.fetch(&fetch).await?;
            if fetched.source.is_none() {
                confirm(job, file, &url, fetched.digest).await?;
            }
            Ok::<_, Failure>(fetched)
        };
        match fetched.await {
            Ok(fetched) => {
                let blob = Some(Descriptor::new(OCTET_STREAM, fetched.digest, fetched.size));
                return Ok(Taken {
                    pin: Some(pin.clone()),
                    status: Status::Fetched,
                    blob,
                    size: Some(fetched.size),
                    source: Some(url.to_string()),
                });
            }
            Err(more) => failure.absorb(more)?,
        }
    }
    Err(failure)
}

/// The store has the pinned bytes. If it has them for another URL, the checksum may be one that
/// was not changed with the version or the architecture, so this URL must give them too.
async fn confirm(job: &Job, file: &plan::File, url: &HttpUrl, digest: Digest) -> Result<(), Failure> {
    let name = file.url.name();
    let Some(other) = job.claims.get(&digest).into_iter().flatten().find(|other| **other != name) else {
        return Ok(());
    };
    let (_, found, ..) = hash_first(job, std::slice::from_ref(url), |_| Ok(())).await?;
    if found == digest {
        return Ok(());
    }
    let said = format!("wrong bytes: expected {digest}, which is that of {other}; found {found}");
    Err(Failure::of(url, Fault::said(Cause::WrongBytes(Some(Checksum::Sha256(found))), said)))
}

/// Takes what the URL gives now, and pins that. A web page is never taken `in_place_of_pin`.
pub async fn unpinned(
    job: &Job,
    file: &plan::File,
    arches: &[Arch],
    in_place_of_pin: bool,
) -> Result<Taken, Failure> {
    let urls: Vec<HttpUrl> = sources(job, file).into_iter().map(|(url, _)| url).collect();
    let arches = arches.to_vec();
    let is_page = file.url.basename().to_ascii_lowercase().contains(".htm");
    let stray_page = move |start: &[u8]| !is_page && looks_like_html(start);
    // An executable that suits one of the architectures is kept for that one.
    let suits = move |start: &[u8]| {
        if in_place_of_pin && stray_page(start) {
            return Err(Fault::said(
                Cause::WrongBytes(None),
                "it looks like HTML, such as a proxy's login page",
            ));
        }
        let mut checks = arches.iter().map(|arch| inspect::check_machine(start, *arch));
        let first = checks.next().unwrap_or(Ok(()));
        checks.fold(first, |any, next| any.or(next)).map_err(|error| Fault::new(Cause::WrongArch, error))
    };
    let (at, digest, size, start) = match job.options.mode {
        Mode::DryRun | Mode::Probe => return probe(job, file, None).await,
        Mode::Pin => hash_first(job, &urls, suits).await?,
        Mode::Fetch => {
            let inspect = Arc::new(move |blob| suits(&inspect::start(blob).map_err(Fault::local)?));
            let fetched = job
                .fetch(&Fetch {
                    inspect: Some(inspect),
                    ..Fetch::of_urls(&file.url.basename(), urls.clone())
                })
                .await?;
            (
                fetched.source.unwrap_or(0),
                fetched.digest,
                fetched.size,
                inspect::start(job.store.open_blob(&fetched.digest)?)?,
            )
        }
    };
    let (url, source) = (&file.url, urls[at].to_string());
    if stray_page(&start) {
        job.reporter.warn(&format!(
            "{url} looks like HTML, such as a proxy's login page; give it a `sha256:` to be sure"
        ));
    }
    warn_if_alternate(job, file, at, &source);
    let fetching = job.options.mode == Mode::Fetch;
    Ok(Taken {
        pin: Some(FilePin { digest: Checksum::Sha256(digest), source: Some(source.clone()), accepted: None }),
        status: if fetching { Status::Fetched } else { Status::Resolved },
        blob: fetching.then(|| Descriptor::new(OCTET_STREAM, digest, size)),
        size: Some(size),
        source: Some(source),
    })
}

fn warn_if_alternate(job: &Job, file: &plan::File, at: usize, source: &str) {
    if at >= job.mirrors.for_url(&file.url).len() {
        let verb = if job.options.mode == Mode::Probe { "only answers at" } else { "is taken from" };
        job.reporter.warn(&format!("{} {verb} an alternate, {source}", file.url));
    }
}

/// Hashes the first usable answer without keeping it: which URL, its digest, size and first bytes.
async fn hash_first(
    job: &Job,
    urls: &[HttpUrl],
    suits: impl Fn(&[u8]) -> Result<(), Fault>,
) -> Result<(usize, Digest, u64, Vec<u8>), Failure> {
    let mut failure = Failure::default();
    for (at, url) in urls.iter().enumerate() {
        let hashed = async {
            let mut response = job.client.send(&Request::get(url.clone())).await?.success().await?;
            let (mut hasher, mut size, mut start) = (Hasher::default(), 0, Vec::new());
            while let Some(chunk) = response.chunk().await? {
                start.extend(chunk.iter().take(512 - start.len()));
                hasher.update(&chunk);
                size += chunk.len() as u64;
            }
            suits(&start).map(|()| (at, hasher.finish(), size, start))
        };
        match hashed.await {
            Ok(hashed) => return Ok(hashed),
            Err(fault) => failure.push(url, fault),
        }
    }
    Err(failure)
}

pub async fn probe(job: &Job, file: &plan::File, pin: Option<FilePin>) -> Result<Taken, Failure> {
    let mut failure = Failure::default();
    for (at, (url, _)) in sources(job, file).into_iter().enumerate() {
        match job.client.probe(&Request::get(url.clone())).await {
            Ok(size) => {
                job.count(file.url.name(), size.unwrap_or(0));
                warn_if_alternate(job, file, at, &url.to_string());
                return Ok(Taken {
                    pin,
                    status: Status::Resolved,
                    blob: None,
                    size,
                    source: Some(url.to_string()),
                });
            }
            Err(fault) => failure.push(url, fault),
        }
    }
    Err(failure)
}
