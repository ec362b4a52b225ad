//! Reads a bundle's tar, and takes nothing but what `export` writes.
//!
//! `import` passes over whatever it has no use for, such as a folder, a comment or an owner's name. Someone
//! who guards a transfer must know that no such place holds anything.

use super::archive::{Archive, TarEntry};
use super::header::{self, HeaderFiles};
use super::layout::tar_header;
use super::parts::Table;
use super::unpack::blob_name;
use crate::compat::containerd::NodeArchive;
use crate::compat::docker_save::DOCKER_SAVE_LISTING;
use crate::model::digest::Digest;
use crate::store::staging::COPY_AGAIN;
use crate::store::{Artifact, LAYOUT_FILE, Store};
use crate::util::error::{Error, Result};
use crate::util::wording::excerpt;

/// The size of a signature by an RSA key of 8,192 bits, the largest that stowage takes.
const MAX_SIGNATURE: usize = 1024;

/// The error for something that `export` does not put into a bundle.
pub fn foreign(what: &str) -> Error {
    Error::failed(format!("it has {what}")).hint(
        "`stowage export` did not write that, so do not let the bundle pass; get it again from its source",
    )
}

fn unlisted(entry: &TarEntry) -> Error {
    foreign(&format!("an entry `{}` that {} does not list there", excerpt(&entry.name, 200), header::HEADER))
}

/// A bundle's tar whose header files have been read.
pub struct StrictTar {
    pub archive: Archive,
    pub files: HeaderFiles,
    /// The entry that was read ahead to find the end of the header files.
    ahead: Option<TarEntry>,
    entries: u64,
    /// The first thing in the tar's own headers that `export` would not have written.
    flaw: Option<Error>,
}

impl StrictTar {
    pub fn open(archive: Archive) -> Result<Self> {
        let mut tar = Self { archive, files: HeaderFiles::default(), ahead: None, entries: 0, flaw: None };
        while let Some(entry) = tar.next()? {
            let Some(name) = header::NAMES.into_iter().find(|name| *name == entry.name) else {
                tar.ahead = Some(entry);
                break;
            };
            tar.files.take(name, entry.size, || tar.archive.read_all())?;
        }
        if tar.ahead.is_none() && !tar.archive.complete {
            return Err(tar.archive.cut());
        }
        if tar.files.get(header::HEADER).is_none() {
            return Err(Error::failed("it does not start as a bundle that `stowage export` wrote")
                .hint("`stowage import --dry-run` checks and shows other archives too"));
        }
        Ok(tar)
    }

    fn next(&mut self) -> Result<Option<TarEntry>> {
        if let Some(entry) = self.ahead.take() {
            return Ok(Some(entry));
        }
        let entry = self.archive.next()?;
        // The empty block that ends the tar counts as a header too.
        self.entries += 1;
        if self.archive.headers != self.entries {
            self.flaw.get_or_insert_with(|| foreign("a folder or an extended header in its tar"));
        }
        if let Some(entry) = &entry {
            let expected = tar_header(&entry.name, entry.size);
            if !expected.is_ok_and(|expected| *expected.as_bytes() == self.archive.last_header) {
                let what = format!("a changed tar header for `{}`", excerpt(&entry.name, 200));
                self.flaw.get_or_insert_with(|| foreign(&what));
            }
        }
        Ok(entry)
    }

    /// Moves to the next entry, which must be this blob.
    pub fn expect_blob(&mut self, digest: &Digest, size: u64) -> Result<()> {
        match self.next()? {
            Some(entry) if blob_name(&entry.name) == Some(*digest) && entry.size == size => {
                if entry.name.starts_with("blobs/sha256/") && entry.name.matches('/').count() == 2 {
                    Ok(())
                } else {
                    Err(unlisted(&entry))
                }
            }
            Some(entry) => Err(unlisted(&entry).context(format!("in the place of blob {digest}"))),
            None if self.archive.complete => {
                Err(Error::failed(format!("it lacks blob {digest}, which its header lists")).hint(COPY_AGAIN))
            }
            None => Err(self.archive.cut()),
        }
    }

    /// Fails unless the tar ends here, and all its headers were as `export` writes them.
    pub fn expect_end(&mut self) -> Result<()> {
        match self.next()? {
            Some(entry) => Err(unlisted(&entry)),
            None if !self.archive.complete => Err(self.archive.cut()),
            None => self.flaw.take().map_or(Ok(()), Err),
        }
    }

    /// Checks the header files that no digest covers. `store` has the manifests of `records`.
    pub fn check_uncovered_files(&self, has_base: bool, store: &Store, records: &[Artifact]) -> Result<()> {
        let file = |name| self.files.get(name);
        let is_listing = |bytes: &[u8]| is_docker_listing(bytes, store, records);
        let verdicts = [
            (header::LAYOUT, file(header::LAYOUT) == Some(LAYOUT_FILE.as_bytes())),
            (header::PARTS, file(header::PARTS).is_none_or(Table::has_exact_form)),
            (header::SIGNATURE, file(header::SIGNATURE).is_none_or(|bytes| bytes.len() <= MAX_SIGNATURE)),
            (header::BASE, has_base || file(header::BASE).is_none()),
            (DOCKER_SAVE_LISTING, file(DOCKER_SAVE_LISTING).is_none_or(is_listing)),
        ];
        match verdicts.into_iter().find(|(_, is_right)| !is_right) {
            Some((name, _)) => Err(foreign(&format!("another {name} than its content calls for"))),
            None => Ok(()),
        }
    }
}

/// Whether `bytes` are Docker's listing of `records`, in any order.
fn is_docker_listing(bytes: &[u8], store: &Store, records: &[Artifact]) -> bool {
    let sorted_entries = |bytes: &[u8]| {
        let entries: Vec<serde_json::Value> = serde_json::from_slice(bytes).ok()?;
        let mut entries = Vec::from_iter(entries.iter().map(ToString::to_string));
        entries.sort();
        Some((entries, bytes.len()))
    };
    let expected = NodeArchive::of(store, records).ok().and_then(|archive| archive.docker_listing());
    expected.is_some_and(|expected| sorted_entries(&expected) == sorted_entries(bytes))
}
