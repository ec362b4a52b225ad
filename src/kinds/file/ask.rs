//! What a client that asks for a URL gets from a running server.
//!
//! This is the files' part of a preflight against a server. It sends `HEAD` requests, and compares each
//! ETag with the pin.

use bytes::Bytes;
use http::Method;

use super::answer::{self, subject};
use super::entry::File;
use crate::check::finding::{DOWNLOAD, Reason};
use crate::check::needs::Needs;
use crate::check::remote::{Registry, Reply, differs, problem};
use crate::check::report::Report;
use crate::model::digest::Digest;
use crate::model::url::HttpUrl;
use crate::net::failure::Fault;
use crate::net::http::Request;
use crate::plan::want::Want;
use crate::store::names::file_path;
use crate::util::error::Error;

/// Checks that the server has each listed file.
pub async fn check(needs: &Needs, registry: &Registry<'_>, report: &mut Report) {
    if !registry.lacks_routes("file", report) {
        registry
            .each(&needs.plan.files, report, subject, async |want| check_file(needs, registry, want).await)
            .await;
        if needs.plan.files.iter().any(|want| want.epirepo.is_some()) {
            report.not_checked("the files' paths below /epirepo (--store)");
        }
    }
}

/// Downloads up to `limit` bytes of a file from the server. `None` if the server is not a stowage, or the
/// request fails.
pub async fn read(registry: &Registry<'_>, file: &HttpUrl, limit: u64) -> Option<Bytes> {
    let request = registry.ours.then(|| request(Method::GET, registry, file))?;
    registry.client.read(&request, limit).await.ok().map(|(_, body)| body)
}

/// A request to the server for the file that is listed under the URL `file`.
fn request(method: Method, registry: &Registry<'_>, file: &HttpUrl) -> Request {
    let (path, hash) = file_path(&file.name()).unwrap_or_default();
    let url = registry.url.child(&format!("files/{path}"));
    // The hash stands for the query, so that a token in it is not sent to the mirror.
    let url = hash.and_then(|hash| url.join(&format!("?{hash}")).ok()).unwrap_or(url);
    Request { scope: Some(String::new()), ..Request::new(method, url) }
}

/// The digest that a URL is served with, which is its ETag.
async fn digest(registry: &Registry<'_>, url: &HttpUrl) -> Result<Option<Digest>, Fault> {
    let answer = registry.client.send(&request(Method::HEAD, registry, url)).await?.success().await?;
    Ok(answer
        .header(http::header::ETAG)
        .and_then(|tag| tag.trim_start_matches("W/").trim_matches('"').parse().ok()))
}

/// Checks that one file is served, that its alternates give the same content, and that this is the pinned
/// content.
async fn check_file(needs: &Needs, registry: &Registry<'_>, want: &Want<File>) -> Reply {
    let pin = answer::standing(&needs.lock, want)?;
    let found = digest(registry, &want.url).await.map_err(problem)?;
    for url in want.aliases(&needs.plan.owners) {
        let other = digest(registry, url).await.map_err(|fault| {
            Reason::NotServed.of(Error::from(fault).context(format!("its alternate {url}")))
        })?;
        if other != found {
            return Err(Reason::DigestMismatch
                .because(format!("its alternate {url} answers with other content"))
                .hint(DOWNLOAD));
        }
    }
    // Without a pin, a file with a query or a `checksum_url` gets the warning below: only the store knows
    // which query it was fetched with, and what it was verified against.
    if pin.is_none() && want.checksum_url.is_none() && want.url.expose().query().is_none() {
        return Ok(None);
    }
    // The checksum of an archive's member is not that of the file.
    let comparable = pin
        .filter(|pin| want.checksum_of.is_none() || Some(pin.digest) != want.checksum)
        .and_then(|pin| pin.digest.digest());
    match (comparable, found) {
        (Some(pinned), Some(found))
            if pinned != found && want.alternates.iter().all(|(_, own)| *own != Some(found)) =>
        {
            differs(
                &subject(want),
                pinned,
                found,
                // Other bytes are only a warning if they may be what `allow_mismatch` accepted. With a pin in
                // the lock, the accepted bytes are known, and these are not they.
                want.allow_mismatch && !needs.lock.files.contains_key(&want.url.name()),
            )
        }
        (Some(_), Some(_)) => Ok(None),
        _ => Ok(Some(subject(want).warning(
            "not-checked",
            format!("{} is served, but only --store can check its content", want.url),
        ))),
    }
}
