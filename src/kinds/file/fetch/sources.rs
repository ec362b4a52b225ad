//! Asks a file's URL, its alternates and their mirrors in turn.
//!
//! There is one function for each case: [`pinned`] downloads known bytes, [`unpinned`] pins whatever is
//! there, and [`probe`] only asks whether the file exists.

use std::sync::Arc;

use super::Taken;
use crate::discover::rancher;
use crate::fetch::job::Job;
use crate::fetch::mismatch;
use crate::fetch::options::Mode;
use crate::fetch::outcome::Status;
use crate::kinds::file::entry::File;
use crate::kinds::file::inspect;
use crate::kinds::file::pin::FilePin;
use crate::model::digest::{Checksum, Digest};
use crate::model::manifest::{Descriptor, OCTET_STREAM};
use crate::model::platform::Arch;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Failure, Fault, first, first_of};
use crate::net::http::fetch::Measured;
use crate::net::http::{Fetch, Fetched, Request};
use crate::store::Artifact;
use crate::util::text::looks_like_html;

/// Each URL to try, in order, with the checksum that the list gives for that alternate, if any.
fn sources(job: &Job, file: &File) -> Vec<(HttpUrl, Option<Digest>)> {
    let listed =
        std::iter::once((&file.url, None)).chain(file.alternates.iter().map(|(url, own)| (url, *own)));
    listed.flat_map(|(url, own)| job.mirrors.for_url(url).into_iter().map(move |url| (url, own))).collect()
}

/// Takes what the first working source gives now, and pins that.
///
/// `in_place_of_pin` says that these bytes replace pinned ones, under `allow_mismatch`. An unexpected web
/// page is then refused, as it is for the installer of k3s or RKE2; otherwise it only draws a warning.
pub async fn unpinned(
    job: &Job,
    file: &File,
    arches: &[Arch],
    in_place_of_pin: bool,
) -> Result<Taken, Failure> {
    let urls: Vec<HttpUrl> = sources(job, file).into_iter().map(|(url, _)| url).collect();
    let arches = arches.to_vec();
    let is_page = file.url.basename().to_ascii_lowercase().contains(".htm");
    let stray_page = move |start: &[u8]| !is_page && looks_like_html(start);
    let refuses_page = in_place_of_pin || rancher::is_installer(&file.url.name());
    // Checks a download's first bytes. An executable passes if it suits any of the architectures, and the
    // caller then fails it for the others.
    let suits = move |start: &[u8]| {
        if refuses_page && stray_page(start) {
            return Err(Fault::said(
                Cause::WrongBytes(None),
                "it looks like HTML, such as a proxy's login page",
            ));
        }
        let mut checks = arches.iter().map(|arch| inspect::check_machine(start, *arch));
        let first = checks.next().unwrap_or(Ok(()));
        checks.fold(first, |any, next| any.or(next)).map_err(|error| Fault::new(Cause::WrongArch, error))
    };
    let (position, digest, size, start) = match job.options.mode {
        Mode::DryRun | Mode::Probe => return probe(job, file, None).await,
        Mode::Pin => {
            let measure = async |url: &HttpUrl| {
                let measured = job.client.measure(url, 512, true).await?;
                suits(&measured.start).map(|()| measured)
            };
            let (position, Measured { digest, size, start }) = first_of(&urls, measure).await?;
            let digest = digest.ok_or_else(Failure::default)?;
            if job.options.counts_new_pins && job.view.store.blob_size(&digest).is_none() {
                job.count(digest, size);
            }
            (position, digest, size, start)
        }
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
                inspect::start(job.view.store.open_blob(&fetched.digest)?)?,
            )
        }
    };
    let url = &file.url;
    let source = urls[position].to_string();
    if stray_page(&start) {
        job.warn(
            &file.url.name(),
            format!("{url} looks like HTML, such as a proxy's login page; give it a `sha256:` to be sure"),
        );
    }
    warn_if_alternate(job, file, position, &source);
    let fetching = job.options.mode == Mode::Fetch;
    Ok(Taken {
        pin: Some(FilePin { digest: Checksum::Sha256(digest), source: Some(source.clone()), accepted: None }),
        status: if fetching { Status::Fetched } else { Status::Resolved },
        blob: fetching.then(|| Descriptor::new(OCTET_STREAM, digest, size)),
        size: Some(size),
        source: Some(source),
    })
}

/// Warns if the source at `position` in [`sources`] is an alternate, and not the file's own URL or a mirror
/// of it.
fn warn_if_alternate(job: &Job, file: &File, position: usize, source: &str) {
    if position >= job.mirrors.for_url(&file.url).len() {
        let verb = if job.options.mode == Mode::Probe { "only answers at" } else { "is taken from" };
        job.warn(&file.url.name(), format!("{} {verb} an alternate, {source}", file.url));
    }
}

/// Downloads the file from the first source that has the pinned bytes.
pub async fn pinned(job: &Job, file: &File, pin: &FilePin) -> Result<Taken, Failure> {
    let name = file.url.name();
    let with_token = sources(job, file);
    let stand_ins = job.mirrors.without_token(&file.url);
    let all = with_token.into_iter().chain(stand_ins.iter().map(|url| (url.clone(), None)));
    first(all, async |(url, own_checksum)| {
        let checksum = own_checksum.map_or(pin.digest, Checksum::Sha256);
        let mut fetch = Fetch::of_urls(&file.url.basename(), [url.clone()]);
        // A blob with this checksum may be in the store only because the list's checksum was not changed
        // with the version or the architecture. So the source must prove that it has these bytes, unless
        // they are already known under this URL.
        let is_known = |held: &Artifact| held.name == name && checksum.digest() == Some(held.digest());
        let is_stored = checksum.digest().is_some_and(|digest| job.view.store.blob_size(&digest).is_some());
        let just_read = checksum.digest().is_some_and(|digest| file.just_read == Some(digest));
        fetch.prove = !(is_stored && (just_read || job.view.artifacts.iter().any(is_known)));
        // A place that is asked without the token may answer for another query, and so proves nothing.
        let is_stand_in = stand_ins.contains(&url);
        if is_stand_in && is_stored && fetch.prove {
            return Err(Failure::default());
        }
        // With `checksum_of:`, the list's checksum is of one member of the archive, and not of the whole
        // file.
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
        let Fetched { digest, size, .. } = match job.fetch(&fetch).await {
            Err(failure) if is_stand_in && mismatch::found(&failure).is_some() => {
                let fault = Fault::said(Cause::Status(404), "it has other content without the token");
                return Err(Failure::of(&url, fault));
            }
            fetched => fetched?,
        };
        let blob = Some(Descriptor::new(OCTET_STREAM, digest, size));
        let source = Some(url.to_string());
        Ok(Taken { pin: Some(pin.clone()), status: Status::Fetched, blob, size: Some(size), source })
    })
    .await
}

/// Finds the first source that has the file, and its size, without downloading it.
pub async fn probe(job: &Job, file: &File, pin: Option<FilePin>) -> Result<Taken, Failure> {
    let urls = Vec::from_iter(sources(job, file).into_iter().map(|(url, _)| url));
    let (position, size) =
        first_of(&urls, async |url| job.client.probe(&Request::get(url.clone())).await).await?;
    job.count(file.url.name(), size.unwrap_or(0));
    warn_if_alternate(job, file, position, &urls[position].to_string());
    Ok(Taken { pin, status: Status::Resolved, blob: None, size, source: Some(urls[position].to_string()) })
}
