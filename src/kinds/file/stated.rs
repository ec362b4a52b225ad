//! The `sha256:` and `sha512:` that entries under `files:` state, and how `upgrade` finds those of a new version.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use super::entry::File;
use super::inspect;
use crate::fetch::job::Job;
use crate::fetch::stated::{
    ChecksumSource, Restating, Sha256At, StatedChecksum, refuse_page, sha256_of_first,
};
use crate::model::digest::Checksum;
use crate::model::url::HttpUrl;
use crate::net::failure::{Failure, Fault};
use crate::net::http::Fetch;
use crate::plan::want::{Location, Want};
use crate::util::error::{Error, Result};

/// The checksums of the files, and those of their alternates whose bytes differ.
pub fn checksums(wants: &[Want<File>]) -> Vec<StatedChecksum<'_>> {
    let mut stated = Vec::new();
    for want in wants.iter().filter(|want| want.own.is_none()) {
        if let Some(checksum) = want.checksum {
            let source = ListedFile { file: want, like: checksum };
            stated.push(StatedChecksum {
                alternates: want.alternates.iter().map(|(url, _)| url.name()).collect(),
                ..StatedChecksum::new(want, want.url.name(), digits(checksum), source)
            });
        }
        for (url, digest) in &want.alternates {
            if let Some(digest) = digest {
                stated.push(StatedChecksum::new(want, url.name(), digest.hex(), Sha256At(url.clone())));
            }
        }
    }
    stated
}

fn digits(checksum: Checksum) -> String {
    match checksum {
        Checksum::Sha256(digest) => digest.hex(),
        Checksum::Sha512(bytes) => hex::encode(bytes),
    }
}

/// A file that is to be hashed with the algorithm of `like`.
struct ListedFile<'a> {
    file: &'a File,
    like: Checksum,
}

impl ChecksumSource for ListedFile<'_> {
    fn current<'a>(&'a self, with: &'a Restating<'a>) -> LocalBoxFuture<'a, Result<Option<String>, Failure>> {
        Box::pin(async move {
            let published = self.published(with.resolving).await?;
            let urls = self.urls(with);
            if published.is_none() && self.file.checksum_of.is_none() && self.like.digest().is_some() {
                return sha256_of_first(with.resolving, &urls).await.map(Some);
            }
            Ok(Some(digits(self.fetch_and_hash(with.fetching, urls, published).await?)))
        })
    }
}

impl ListedFile<'_> {
    /// The URLs that are to give the same bytes, in the order to try them.
    fn urls(&self, with: &Restating<'_>) -> Vec<HttpUrl> {
        let alternates = self.file.alternates.iter().filter(|(_, own)| own.is_none()).map(|(url, _)| url);
        let alternates = alternates.filter(|url| !with.left_behind.contains(&url.name()));
        let listed = std::iter::once(&self.file.url).chain(alternates);
        listed.flat_map(|url| with.resolving.mirrors.for_url(url)).collect()
    }

    /// The checksum of the whole file that its `checksum_url:` gives, if it has one.
    async fn published(&self, job: &Job) -> Result<Option<Checksum>> {
        let Some(url) = &self.file.checksum_url else { return Ok(None) };
        let bytes = job.small_file(&Location::Url(url.clone())).await?;
        let text = crate::util::text::decode(&bytes, &url.to_string())?;
        inspect::listed_checksum(&text, &self.file.url.basename())
            .map(Some)
            .map_err(|error| error.context(url))
    }

    /// Fetches the file, which must have the `published` checksum, and hashes it or its member.
    async fn fetch_and_hash(
        &self,
        job: &Job,
        urls: Vec<HttpUrl>,
        published: Option<Checksum>,
    ) -> Result<Checksum, Failure> {
        let url = self.file.url.clone();
        let fetch = Fetch {
            checksum: published,
            prove: true,
            inspect: Some(Arc::new(move |blob| {
                refuse_page(&url, &inspect::start(blob).map_err(Fault::local)?)
            })),
            ..Fetch::of_urls(&self.file.url.basename(), urls)
        };
        let digest = job.fetch(&fetch).await?.digest;
        let member = self.file.checksum_of.clone();
        let like = self.like;
        let hashed = job.read(move |store| {
            let blob = store.open_blob(&digest)?;
            match member {
                Some(member) => inspect::member_checksum(blob, &member, like),
                None => like.measure(blob).map_err(|cause| Error::failed(format!("cannot hash it: {cause}"))),
            }
        });
        Ok(hashed.await?)
    }
}
