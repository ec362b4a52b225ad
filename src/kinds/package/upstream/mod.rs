//! Reads upstream's repositories, and verifies the chain from a signature to each package's checksum.
//!
//! This file tries each repository's mirrors and builds the [`Catalogue`]. `apt` and `dnf` read the two
//! formats.

mod apt;
mod dnf;

use std::collections::HashSet;
use std::io::{self, BufRead, Seek};

use bytes::Bytes;
use futures_util::future::join_all;
use tempfile::SpooledTempFile;

use super::entry::{Distro, Repo};
use super::records::{MAX_INDEX, Record, Relation, spool, spool_failed, unpack};
use super::rpm::mirrorlist::{self, Mirrorlist};
use super::rpm::modules::{self, Modules};
use super::rpm::primary;
use super::solver::closure::Id;
use super::{Ask, Catalogue, Format, Resolution, Section};
use crate::crypto::pgp::Keyring;
use crate::model::digest::Checksum;
use crate::model::platform::Arch;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault, first_of};
use crate::net::http::{Client, Request};
use crate::plan::mirrors::Mirrors;
use crate::util::error::{Error, Result};
use crate::util::fs::blocking;

/// The largest signature, `Release` or `repomd.xml`.
const MAX_SMALL: u64 = 16 << 20;
/// The largest index whose size nothing states.
const MAX_UNSIZED: u64 = 256 << 20;

/// A client for package repositories.
#[derive(Clone, Copy)]
pub struct Upstream<'a> {
    pub client: &'a Client,
    pub mirrors: &'a Mirrors,
    /// Set if the repository is a `stowage serve`, which takes the credentials of a registry.
    pub sign_in: bool,
}

/// What one section of a repository holds.
struct SectionContents {
    section: Section,
    records: Vec<Record>,
    modules: Vec<modules::ModuleEntry>,
}

/// One URL of one repository, and what its metadata is checked against.
#[derive(Clone, Copy)]
struct RepoSource<'a> {
    upstream: Upstream<'a>,
    base: &'a HttpUrl,
    arch: Arch,
    /// `None` for a trusted repository.
    keys: Option<&'a Keyring>,
    /// See [`Mirrorlist::checksums`].
    current: &'a [Checksum],
}

impl Upstream<'_> {
    pub fn request(&self, url: &HttpUrl) -> Request {
        Request { scope: self.sign_in.then(String::new), ..Request::get(url.clone()) }
    }

    async fn get(&self, url: &HttpUrl, limit: u64) -> Result<Bytes, Fault> {
        Ok(self.client.read(&self.request(url), limit).await?.1)
    }

    /// The URLs of a repository in the order to try: those in its mirror list, and then its own. Its client
    /// certificate is registered for each.
    async fn bases(&self, repo: &Repo, arch: Arch) -> Result<Mirrorlist> {
        let present = |url: &HttpUrl| {
            if let Some(identity) = &repo.identity {
                self.client.present(url, identity);
            }
        };
        let mut list = Mirrorlist::default();
        if let Some(url) = &repo.mirrorlist {
            present(url);
            let read = first_of(&self.mirrors.for_url(url), async |url| {
                let text = crate::util::text::decode(&self.get(url, MAX_SMALL).await?, &url.to_string());
                text.and_then(|text| mirrorlist::parse(&text, arch.basearch())).map_err(Fault::unusable)
            })
            .await;
            match read {
                Ok((_, read)) => list = read,
                Err(failure) if repo.urls.is_empty() => return Err(failure.into()),
                // The mirror list cannot be read, but the repository's own URLs may still work.
                Err(_) => {}
            }
        }
        let all = list.urls.iter().chain(&repo.urls).inspect(|url| present(url));
        Ok(Mirrorlist { urls: all.flat_map(|url| self.mirrors.for_url(url)).collect(), ..list })
    }

    /// The URLs to try for a file that metadata names by `path`, which is below `bases` or a whole URL. A
    /// whole URL on the repository's own server gets that one's login.
    pub fn sources(&self, bases: &[HttpUrl], path: &str) -> Vec<HttpUrl> {
        match path.parse::<HttpUrl>() {
            Ok(whole) => {
                let signed_in =
                    bases.iter().find(|base| base.same_origin(&whole)).and_then(|base| base.join(path).ok());
                self.mirrors.for_url(&signed_in.unwrap_or(whole))
            }
            Err(_) => bases.iter().map(|base| base.child(path)).collect(),
        }
    }

    /// Reads all of a distro's repositories into one catalogue. `keyrings` has, for each repository, the
    /// keys of which one must have signed it, or `None` if it is trusted.
    pub async fn catalogue(
        &self,
        distro: &Distro,
        arch: Arch,
        keyrings: &[Option<Keyring>],
    ) -> Result<Catalogue> {
        let mut catalogue = Catalogue::new(distro.kind.into(), arch);
        let mut parts = Vec::new();
        for (repo, keys) in distro.repos.iter().zip(keyrings) {
            parts.extend(repo.suites(distro.kind).map(|suite| (repo, keys.as_ref(), suite)));
        }
        let reads =
            parts.iter().map(|(repo, keys, suite)| self.section(catalogue.format, repo, *keys, suite, arch));
        let mut entries = Vec::new();
        for (contents, (repo, ..)) in join_all(reads).await.into_iter().zip(parts) {
            let contents = contents.map_err(|error| error.context(&repo.name).at(repo.origin.clone()))?;
            catalogue.add(contents.section, contents.records);
            entries.extend(contents.modules);
        }
        Ok(Catalogue { modules: Modules::new(entries), ..catalogue })
    }

    /// Reads one suite of a repository from the first of its URLs that works.
    async fn section(
        &self,
        format: Format,
        repo: &Repo,
        keys: Option<&Keyring>,
        suite: &str,
        arch: Arch,
    ) -> Result<SectionContents> {
        let Mirrorlist { mut urls, checksums } = self.bases(repo, arch).await?;
        let (position, read) = first_of(&urls, async |base| {
            let source = RepoSource { upstream: *self, base, arch, keys, current: &checksums };
            let read = async || match format {
                Format::Deb => apt::read(source, suite, &repo.components).await,
                Format::Rpm => dnf::read(source).await,
            };
            let mut outcome = read().await;
            // Upstream may have published between two of our requests.
            if outcome.as_ref().is_err_and(|fault| matches!(fault.cause, Cause::WrongBytes(_))) {
                outcome = read().await;
            }
            outcome
        })
        .await
        .map_err(|mut failure| match failure.attempts.len() {
            // Only the repository's own URL was tried, and the caller already puts that into the message.
            1 if urls.first() == repo.urls.first() => Error::from(failure.attempts.remove(0).fault),
            _ => failure.into(),
        })?;
        if repo.mirrorlist.is_some() {
            // The mirrors before this one are down or out of date, so packages are fetched from this one
            // first.
            urls.rotate_left(position);
        }
        let listed = repo.sources(suite);
        let section = Section { urls, listed, module_hotfixes: repo.module_hotfixes, ..read.section };
        Ok(SectionContents { section, ..read })
    }

    /// [`Catalogue::resolve`], reading the file lists if a needed path is in no record.
    pub async fn resolve(
        &self,
        catalogue: &mut Catalogue,
        asks: &[Ask],
        recommends: bool,
        pinned: &[Id],
    ) -> Result<Resolution> {
        let resolve = || {
            let asks = asks.to_vec();
            let pinned = pinned.to_vec();
            move |catalogue: &Catalogue| catalogue.resolve(&asks, recommends, &pinned)
        };
        let first = off_thread(catalogue, resolve()).await?;
        if first.unowned.is_empty() {
            return Ok(first);
        }
        self.add_files(catalogue, first.unowned).await?;
        off_thread(catalogue, resolve()).await
    }

    /// Reads the file lists, and adds each path that some package needs to the `provides` of the records
    /// that have it.
    async fn add_files(&self, catalogue: &mut Catalogue, unowned: HashSet<String>) -> Result<()> {
        let mut wanted = off_thread(catalogue, Catalogue::needed_paths).await?;
        wanted.extend(unowned);
        for section in &catalogue.sections {
            let Some(data) = &section.filelists else { continue };
            let wanted = wanted.clone();
            let owners =
                dnf::data(self, &section.urls, data, move |text| primary::owners(text, &wanted)).await?;
            for record in &mut catalogue.records {
                // The file lists know a package by the hex digits of the checksum that its index entry
                // states.
                let sha1 = section.has_sha1.then(|| primary::sha1(record)).flatten();
                let id = sha1.or_else(|| Some(record.checksum?.to_string().split_once(':')?.1.to_owned()));
                let paths = id.and_then(|id| owners.get(&id));
                record.provides.extend(paths.into_iter().flatten().map(|path| Relation::any(path).into()));
            }
        }
        Ok(())
    }
}

/// Works on a catalogue off the async threads.
async fn off_thread<T: Send + 'static>(
    catalogue: &mut Catalogue,
    work: impl FnOnce(&Catalogue) -> T + Send + 'static,
) -> Result<T> {
    let lent = std::mem::replace(catalogue, Catalogue::new(catalogue.format, catalogue.arch));
    let result;
    (result, *catalogue) = blocking(move || Ok((work(&lent), lent))).await?;
    Ok(result)
}

impl RepoSource<'_> {
    /// A small file; `None` if the server says that it has none.
    async fn optional(&self, path: &str) -> Result<Option<Bytes>, Fault> {
        match self.upstream.get(&self.base.child(path), MAX_SMALL).await {
            Err(fault) if fault.is_absent() => Ok(None),
            other => other.map(Some).map_err(|fault| about(path, fault)),
        }
    }

    /// A small file that must be there.
    async fn required(&self, path: &str) -> Result<Bytes, Fault> {
        self.upstream.get(&self.base.child(path), MAX_SMALL).await.map_err(|fault| about(path, fault))
    }
}

/// Puts the path of the file that a fault is about into its message.
fn about(path: &str, mut fault: Fault) -> Fault {
    *fault.error = fault.error.context(crate::util::wording::excerpt(path, 200));
    fault
}

/// An index from the first of `urls` that has the stated bytes.
async fn verified(
    upstream: &Upstream<'_>,
    urls: &[HttpUrl],
    checksum: Option<Checksum>,
    size: Option<u64>,
) -> Result<SpooledTempFile, Fault> {
    let wrong = |found: &dyn std::fmt::Display| {
        let expected = checksum.map(|checksum| checksum.to_string()).unwrap_or_default();
        Fault::said(
            Cause::WrongBytes(None),
            format!("wrong bytes: the repository vouches for {expected}, found {found}"),
        )
        .hint("the mirror is damaged or in mid-update, or someone changed the file; try again or try another")
    };
    let found = first_of(urls, async |url| {
        let request = upstream.request(url);
        let limit = size.unwrap_or(MAX_UNSIZED).min(MAX_INDEX);
        Err(match (upstream.client.read_into(&request, limit, spool, spool_failed).await, checksum) {
            (Ok(bytes), None) => return Ok(bytes),
            (Ok(bytes), Some(expected)) => {
                match measure(bytes, move |bytes| expected.measure(bytes)).await? {
                    (found, bytes) if found == expected => return Ok(bytes),
                    (found, _) => wrong(&found),
                }
            }
            // A file that is longer than its stated size cannot have the stated checksum.
            (Err(fault), Some(_))
                if fault.cause == Cause::TooLarge && size.is_some_and(|size| size <= MAX_INDEX) =>
            {
                wrong(&"a longer file")
            }
            (Err(fault), _) => fault,
        })
    });
    // Report a source that had other bytes in preference to one that had no such file.
    found.await.map(|(_, bytes)| bytes).map_err(|failure| {
        let faults = || failure.attempts.iter().map(|attempt| &attempt.fault);
        let worst = faults().find(|fault| !fault.is_absent()).or(faults().next_back());
        worst.cloned().unwrap_or_else(|| Fault::unusable(failure.headline()))
    })
}

/// Runs `read` over a downloaded index from its start, off the async threads. Returns its result, and the
/// index for further use.
async fn measure<T: Send + 'static>(
    mut packed: SpooledTempFile,
    read: impl FnOnce(&mut SpooledTempFile) -> io::Result<T> + Send + 'static,
) -> Result<(T, SpooledTempFile), Fault> {
    let read = move || Ok((packed.rewind().and_then(|()| read(&mut packed)).map_err(spool_failed)?, packed));
    blocking(read).await.map_err(Fault::local)
}

/// Unpacks and reads an index off the async threads.
async fn parse<T: Send + 'static>(
    mut packed: SpooledTempFile,
    read: impl FnOnce(&mut dyn BufRead) -> Result<T> + Send + 'static,
) -> Result<T, Fault> {
    let read = move || packed.rewind().map_err(spool_failed).and_then(|()| read(&mut unpack(packed)?));
    blocking(read).await.map_err(Fault::unusable)
}
