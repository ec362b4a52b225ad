//! Sigstore's *trusted root* as a file of the plan.
//!
//! A trusted root has the certificates and keys against which keyless signatures are checked. Whatever
//! checks one adds the root to the plan's files. It is then pinned, stored, served, exported and kept like
//! any other file.
//!
//! The built-in root, and one that a list names by its path, have no URL. They get one on the made-up host
//! `local`, so the server has them below `/files/local/`. Nothing is ever asked of that host.

use std::collections::BTreeSet;
use std::path::{Component, Path};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;

use super::entry::{File, RootContent};
use super::{answer, pin};
use crate::check::finding::DOWNLOAD;
use crate::crypto::sigstore::TrustedRoot;
use crate::fetch::job::Job;
use crate::lock::document::Lock;
use crate::model::digest::{Checksum, Digest, Mismatch};
use crate::model::url::HttpUrl;
use crate::plan::list::Source;
use crate::plan::want::{Location, Want};
use crate::store::{Store, View};
use crate::util::error::{Error, Result};
use crate::util::text;

const MAX_SIZE: u64 = 1 << 20;
const BUILT_IN_URL: &str = "https://local/sigstore/trusted_root.json";
/// The folder of the roots that lists name by their paths.
const OWN_ROOTS_URL: &str = "https://local/trusted-roots";

/// Where a trusted root comes from. The default is the root of Sigstore's public instance that is built in.
#[derive(Clone, Debug, PartialEq)]
pub struct RootSource(Arc<File>);

impl Default for RootSource {
    fn default() -> Self {
        static BUILT_IN: LazyLock<RootSource> = LazyLock::new(|| {
            let url = BUILT_IN_URL.parse().expect("the constant is a URL");
            RootSource(Arc::new(File { trusted_root: Some(RootContent::BuiltIn), ..File::new(url) }))
        });
        BUILT_IN.clone()
    }
}

impl RootSource {
    /// Reads the value of a `trusted_root:` in `list`: a URL, or a path that starts from the list's folder.
    pub fn read(written: &str, list: &Source) -> Result<Self> {
        let written = written.trim();
        if written.is_empty() {
            return Err(Error::invalid("`trusted_root:` is empty")
                .hint("give the path or URL of a trusted_root.json, or leave the key out"));
        }
        if written.contains("://") {
            let file = File { trusted_root: Some(RootContent::AtUrl), ..File::new(written.parse()?) };
            return Ok(Self(Arc::new(file)));
        }
        let path = Path::new(&*list.file).parent().unwrap_or(Path::new("")).join(written);
        // Reading it as text gives one pin in all checkouts, whatever their line ends.
        let bytes = Bytes::from(text::read(&path, MAX_SIZE)?);
        parse(&bytes, &path.display().to_string())?;
        Ok(Self(Arc::new(File {
            // So an edit of the file counts like an edit of a `sha256:` in the list.
            checksum: Some(Checksum::Sha256(Digest::of(&bytes))),
            trusted_root: Some(RootContent::Read(bytes)),
            ..File::new(url_for_path(Path::new(written))?)
        })))
    }

    /// The name of its record in a store, and of its pin in a lock.
    pub fn name(&self) -> String {
        self.0.url.name()
    }

    /// The want that brings it into the store for the sake of `like`, whose signature it is to check.
    pub fn want<T>(&self, like: &Want<T>) -> Want<File> {
        Want {
            item: File::clone(&self.0),
            arch: like.arch,
            components: like.components.clone(),
            origin: like.origin.clone(),
            only: like.only.clone(),
        }
    }

    /// The digest that it must have under this lock. `None` if it is not pinned.
    pub fn pinned(&self, lock: &Lock) -> Option<Digest> {
        pin::standing(&lock.files, &lock.sources, &self.0)?.digest.digest()
    }

    /// The root that this download pins, whether or not the files have been fetched yet.
    pub async fn load(&self, job: &Job) -> Result<TrustedRoot> {
        parse(&content(job, &self.0).await?, &self.name())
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

/// The bytes of a root for this download: the pinned ones, or else those that its source has now.
pub(super) async fn content(job: &Job, file: &File) -> Result<Bytes> {
    let pin = standing_pin(job, file);
    let name = file.url.name();
    // The store's copy comes first, since the URL or a newer stowage may no longer have the pinned root.
    if let Some(digest) = pin.and_then(|pin| pin.digest())
        && let Ok(held) = job.read(move |store| store.read_blob(&digest, MAX_SIZE)).await
    {
        return parse(&held, &name).map(|_| held);
    }
    let bytes = match &file.trusted_root {
        Some(RootContent::BuiltIn) => Bytes::copy_from_slice(TrustedRoot::public().bytes()),
        Some(RootContent::Read(bytes)) => bytes.clone(),
        Some(RootContent::AtUrl) | None => job.small_file(&Location::Url(file.url.clone())).await?,
    };
    parse(&bytes, &name)?;
    let Some(pin) = pin else { return Ok(bytes) };
    let found = pin.measure(&bytes[..]).map_err(|cause| Error::failed(cause.to_string()))?;
    if found == pin {
        return Ok(bytes);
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

/// The URL for a path as a list writes it. It has nothing that depends on where the checkout is.
fn url_for_path(written: &Path) -> Result<HttpUrl> {
    let mut names = Vec::new();
    for part in written.components() {
        if let Component::Normal(name) = part {
            names.push(name.to_string_lossy());
        }
    }
    let first = if written.is_absolute() { names.len().saturating_sub(1) } else { 0 };
    Ok(OWN_ROOTS_URL.parse::<HttpUrl>()?.child(&names[first..].join("/")))
}
