//! What `upgrade` asks of a kind about the checksums and digests that lists state.
//!
//! A *stated* checksum is written in a list, as `sha256:` or `digest:` is. When its entry moves to another
//! version it is stale, and the kind finds the one that takes its place.

use std::collections::BTreeSet;

use futures_util::future::LocalBoxFuture;

use super::job::Job;
use crate::model::platform::Arch;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Failure, Fault, first_of};
use crate::plan::want::Want;
use crate::util::error::Origin;
use crate::util::text::looks_like_html;

/// One checksum that one entry states for one architecture.
pub struct StatedChecksum<'a> {
    pub origin: Origin,
    pub arch: Arch,
    /// Names what it is the checksum of. It changes when the entry moves.
    pub subject: String,
    /// Its digits, in lower case.
    pub hex: String,
    /// Whether the subject may have another checksum on another architecture.
    pub varies_by_arch: bool,
    /// The names of the entry's alternates that give the subject without saying which version it is.
    pub alternates: BTreeSet<String>,
    pub source: Box<dyn ChecksumSource + 'a>,
}

impl<'a> StatedChecksum<'a> {
    pub fn new<T>(want: &Want<T>, subject: String, hex: String, source: impl ChecksumSource + 'a) -> Self {
        Self {
            origin: want.origin.clone(),
            arch: want.arch,
            subject,
            hex,
            varies_by_arch: false,
            alternates: BTreeSet::new(),
            source: Box::new(source),
        }
    }
}

/// What a kind finds a checksum with. Both jobs have an empty lock, and a temporary store.
pub struct Restating<'a> {
    /// Resolves names, and fetches no layer.
    pub resolving: &'a Job,
    /// Fetches into its store.
    pub fetching: &'a Job,
    /// The alternates that have not moved with their entry. They have the old version, and must not be asked.
    pub left_behind: BTreeSet<String>,
}

/// Finds out what one stated checksum must be.
pub trait ChecksumSource {
    /// The digits of the checksum that the sources give now. `None` if it cannot be computed.
    fn current<'a>(&'a self, with: &'a Restating<'a>) -> LocalBoxFuture<'a, Result<Option<String>, Failure>>;
}

/// The SHA-256 of what a URL or one of its mirrors gives.
pub struct Sha256At(pub HttpUrl);

impl ChecksumSource for Sha256At {
    fn current<'a>(&'a self, with: &'a Restating<'a>) -> LocalBoxFuture<'a, Result<Option<String>, Failure>> {
        let job = with.resolving;
        Box::pin(async move { sha256_of_first(job, &job.mirrors.for_url(&self.0)).await.map(Some) })
    }
}

/// The digits of the SHA-256 of what the first working URL gives. Nothing is stored.
pub async fn sha256_of_first(job: &Job, urls: &[HttpUrl]) -> Result<String, Failure> {
    let measure = async |url: &HttpUrl| {
        let measured = job.client.measure(url, 512, true).await?;
        refuse_page(url, &measured.start).map(|()| measured.digest)
    };
    let (_, digest) = first_of(urls, measure).await?;
    Ok(digest.ok_or_else(Failure::default)?.hex())
}

/// Fails if a download starts like a web page, and its name is not that of one.
pub fn refuse_page(url: &HttpUrl, start: &[u8]) -> Result<(), Fault> {
    if looks_like_html(start) && !url.basename().to_ascii_lowercase().contains(".htm") {
        return Err(Fault::said(Cause::WrongBytes(None), "it looks like HTML, such as a proxy's login page"));
    }
    Ok(())
}
