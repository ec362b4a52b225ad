//! Reads one rpm repository.
//!
//! `repomd.xml` vouches for the other metadata, which has each package's checksum. If it is not signed, or
//! states only SHA-1, each package's own signature must be checked instead, and the [`Section`] notes the
//! keys for that.

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use ring::digest::SHA1_FOR_LEGACY_USE_ONLY;

use super::{RepoSource, SectionContents, Upstream, about, measure, parse, verified};
use crate::crypto::pgp::Signatures;
use crate::kinds::package::records::lossy;
use crate::kinds::package::rpm::modules;
use crate::kinds::package::rpm::repomd::{self, MetadataFile, PATH, SIGNATURE_PATH};
use crate::kinds::package::{Format, Section};
use crate::model::digest::Checksum;
use crate::model::url::HttpUrl;
use crate::net::failure::{Cause, Fault};
use crate::util::error::{Class, Error, Result};
use crate::util::text;

const MAX_MODULES: u64 = 128 << 20;

/// Reads and verifies a repository's `repomd.xml`, its `primary` metadata, and its modules if it has any.
pub async fn read(source: RepoSource<'_>) -> Result<SectionContents, Fault> {
    let upstream = &source.upstream;
    let bytes = source.required(PATH).await.map_err(|fault| {
        fault.hint_if_absent(
            "`url:` is the folder that holds `repodata/`; if it lacks this architecture, give it an `arch:`",
        )
    })?;
    // A metalink lists the checksums of the recent `repomd.xml` files, which shows up a stale mirror.
    let current = |listed: &Checksum| listed.measure(&bytes[..]).is_ok_and(|found| found == *listed);
    if !source.current.is_empty() && !source.current.iter().any(current) {
        return Err(about(
            PATH,
            Fault::said(Cause::Unusable, "it is not one that the metalink names")
                .hint("the mirrors are behind; try again later"),
        ));
    }
    // A signature of `repomd.xml` covers every package. Without one, each package must itself be signed.
    let mut package_keys = None;
    if let Some(keys) = source.keys {
        match source.optional(SIGNATURE_PATH).await? {
            Some(signature) => Signatures::detached(&signature)
                .and_then(|signatures| keys.verify(&signatures, || Ok(&bytes[..])))
                .map_err(|error| about(SIGNATURE_PATH, Fault::new(Cause::WrongBytes(None), error)))?,
            None => package_keys = Some(Arc::new(keys.clone())),
        }
    }
    let refuse = |error| about(PATH, Fault::unusable(error));
    let mut files = repomd::parse(&lossy(bytes.into())).map_err(refuse)?;
    let primary =
        files.get("primary").ok_or_else(|| refuse(Error::failed("it names no primary metadata")))?;
    let bases = std::slice::from_ref(source.base);
    let arch = source.arch;
    let records = data(upstream, bases, primary, move |text| Format::Rpm.records(text, arch)).await?;
    let modules = match files.get("modules") {
        Some(file) => {
            let read = |input: &mut dyn BufRead| {
                let modules = text::read_from(input, "modules.yaml", MAX_MODULES)
                    .and_then(|text| modules::parse(&text));
                modules.map_err(|error| error.with_class(Class::Failed))
            };
            data(upstream, bases, file, read).await?
        }
        None => Vec::new(),
    };
    let has_sha1 = records.iter().any(|record| {
        record.checksum.is_none() && crate::kinds::package::rpm::primary::sha1(record).is_some()
    });
    let sha1_keys =
        source.keys.filter(|_| has_sha1 || primary.sha1.is_some()).map(|keys| Arc::new(keys.clone()));
    // Only SHA-1 ties `primary` to `repomd.xml`, so no checksum in it can be relied on, however strong. Every
    // package must then be signed, which cannot be checked without keys.
    if primary.sha1.is_some() {
        package_keys = Some(sha1_keys.clone().ok_or_else(|| refuse(repomd::sha1_needs_keys()))?);
    }
    let section = Section {
        package_keys,
        has_sha1,
        sha1_keys,
        filelists: files.remove("filelists"),
        ..Section::default()
    };
    Ok(SectionContents { section, records, modules })
}

/// Fetches, verifies and reads a file that `repomd.xml` names.
pub async fn data<T: Send + 'static>(
    upstream: &Upstream<'_>,
    bases: &[HttpUrl],
    file: &MetadataFile,
    read: impl FnOnce(&mut dyn BufRead) -> Result<T> + Send + 'static,
) -> Result<T, Fault> {
    let fetch = async {
        if file.checksum.is_none() && file.sha1.is_none() {
            return Err(Fault::said(
                Cause::Unusable,
                "the repository states no SHA-1, SHA-256 or SHA-512 checksum of it",
            ));
        }
        let urls = upstream.sources(bases, &file.path);
        let packed = verified(upstream, &urls, file.checksum, file.size).await;
        // Upstream deletes the old metadata when it publishes anew. A missing file counts as wrong bytes,
        // because that makes the caller read `repomd.xml` once more.
        let mut packed = packed.map_err(|fault| {
            if fault.is_absent() { Fault::new(Cause::WrongBytes(None), fault.into()) } else { fault }
        })?;
        if let Some(stated) = &file.sha1 {
            let found;
            (found, packed) = measure(packed, |bytes| sha1(bytes)).await?;
            if found != *stated {
                return Err(Fault::said(
                    Cause::WrongBytes(None),
                    format!("wrong bytes: its SHA-1 is {found}, and not the one stated"),
                ));
            }
        }
        parse(packed, read).await
    };
    fetch.await.map_err(|fault| about(&file.path, fault))
}

fn sha1(mut bytes: impl Read) -> io::Result<String> {
    let mut hasher = ring::digest::Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    let mut buffer = vec![0; 256 << 10];
    loop {
        match bytes.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finish())),
            read => hasher.update(&buffer[..read]),
        }
    }
}
