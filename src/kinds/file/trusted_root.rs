//! Sigstore's *trusted root* as a file of the plan.
//!
//! A trusted root has the certificates and keys against which keyless signatures are checked. Whatever
//! checks one adds the root to the plan's files. It is then pinned, stored, served, exported and kept like
//! any other file, and is read back from here.

use std::collections::BTreeSet;

use super::entry::File;
use super::{answer, pin};
use crate::check::finding::DOWNLOAD;
use crate::crypto::sigstore::TrustedRoot;
use crate::fetch::job::Job;
use crate::lock::document::Lock;
use crate::model::digest::{Checksum, Digest, Mismatch};
use crate::model::url::HttpUrl;
use crate::plan::trusted_root::{MAX_SIZE, RootContent, RootSource};
use crate::plan::want::{Location, Want};
use crate::store::{Store, View};
use crate::util::error::{Error, Result};

impl RootSource {
    fn file(&self) -> File {
        // So an edit of a list's own root counts like an edit of a `sha256:` in the list.
        let checksum = match &self.content {
            RootContent::Read(root) => Some(Checksum::Sha256(root.digest())),
            RootContent::BuiltIn | RootContent::AtUrl => None,
        };
        File { checksum, trusted_root: Some(self.content.clone()), ..File::new(HttpUrl::clone(&self.url)) }
    }

    /// The want that brings it into the store for the sake of `like`, whose signature it is to check.
    pub fn want<T>(&self, like: &Want<T>) -> Want<File> {
        Want {
            item: self.file(),
            arch: like.arch,
            components: like.components.clone(),
            origin: like.origin.clone(),
            only: like.only.clone(),
        }
    }

    /// The digest that it must have under this lock. `None` if it is not pinned.
    pub fn pinned(&self, lock: &Lock) -> Option<Digest> {
        pin::standing(&lock.files, &lock.sources, &self.file())?.digest.digest()
    }

    /// The root that this download pins, whether or not the files have been fetched yet.
    pub async fn load(&self, job: &Job) -> Result<TrustedRoot> {
        content(job, &self.file()).await
    }

    /// The root that a store has for the pin, or under the root's name if there is no pin.
    pub fn stored(&self, view: &View, lock: &Lock) -> Result<TrustedRoot> {
        let name = self.name();
        let digest = self.pinned(lock).or_else(|| Some(answer::lookup(view, &name)?.digest()));
        by_digest(&view.store, &digest.ok_or_else(|| not_stored(&name))?)
    }
}

/// Reads the trusted root that has this digest from a store.
pub fn by_digest(store: &Store, digest: &Digest) -> Result<TrustedRoot> {
    if store.blob_size(digest).is_none() {
        return Err(not_stored(&digest.to_string()));
    }
    parse(&store.read_blob(digest, MAX_SIZE)?, &digest.to_string())
}

/// A root for this download: the pinned one, or else the one that its source has now.
pub(super) async fn content(job: &Job, file: &File) -> Result<TrustedRoot> {
    let pin = standing_pin(job, file);
    let name = file.url.name();
    // The store's copy comes first, since the URL or a newer stowage may no longer have the pinned root.
    if let Some(digest) = pin.and_then(|pin| pin.digest())
        && let Ok(held) = job.read(move |store| store.read_blob(&digest, MAX_SIZE)).await
    {
        return parse(&held, &name);
    }
    let root = match &file.trusted_root {
        Some(RootContent::BuiltIn) => TrustedRoot::public(),
        Some(RootContent::Read(root)) => root.clone(),
        Some(RootContent::AtUrl) | None => {
            parse(&job.small_file(&Location::Url(file.url.clone())).await?, &name)?
        }
    };
    let Some(pin) = pin else { return Ok(root) };
    let found = pin.measure(root.bytes()).map_err(|cause| Error::failed(cause.to_string()))?;
    if found == pin {
        return Ok(root);
    }
    let source = match file.trusted_root {
        Some(RootContent::BuiltIn) => "the trusted root that is built into this stowage".to_owned(),
        _ => format!("the trusted root at {}", file.url),
    };
    Err(Error::failed(format!("{source} is not the pinned one: {}", Mismatch::new(pin, found))).hint(format!(
        "to trust it, run with `--update {}`; to keep the pinned one, name a copy of it with `trusted_root:`",
        file.url.basename()
    )))
}

/// The checksum that a root must have in this download. Many components may share a root, so
/// `--update COMPONENT` does not move it.
pub(super) fn standing_pin(job: &Job, file: &File) -> Option<Checksum> {
    if job.options.update.covers("file", &BTreeSet::new(), &[&file.url.to_string(), &file.url.basename()]) {
        return file.checksum;
    }
    pin::standing(&job.lock.files, &job.lock.sources, file).map(|pin| pin.digest)
}

fn parse(bytes: &[u8], name: &str) -> Result<TrustedRoot> {
    if bytes.len() as u64 > MAX_SIZE {
        return Err(Error::invalid(format!("{name} is larger than a trusted root may be, which is 1 MiB"))
            .hint("check that it is the right file"));
    }
    TrustedRoot::parse(bytes).map_err(|error| error.context(name))
}

fn not_stored(name: &str) -> Error {
    Error::failed(format!("the trusted root {name} is not in the store")).hint(DOWNLOAD)
}
