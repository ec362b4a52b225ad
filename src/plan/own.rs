//! A site's *own things*: the files, charts and packages that a list names with `path:`.
//!
//! Each gets a URL on the made-up host `local`, and its digest is worked out whenever the lists are read. From
//! there on it is like an entry with that URL and a `sha256:`, so an edit counts like an edit of the checksum.
//! Only the URL and the digest go into a lock or a store, and neither depends on where the checkout is.

use std::collections::HashMap;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bytes::Bytes;

use super::scope::Scope;
use super::want::Location;
use crate::model::digest::{Digest, Hasher, Mismatch};
use crate::model::url::{HttpUrl, OWN_URL};
use crate::util::error::{Code, Error, IoContext, Result};
use crate::util::fs;
use crate::util::sync::Shared;

/// How a lock file starts. A lock that lies inside a chart's folder or a checkout is no part of what it pins.
pub const LOCK_START: &str = "# Written by stowage.";

/// The URL of what is served as `name` below `local/`.
pub fn url(name: &str) -> HttpUrl {
    OWN_URL.parse::<HttpUrl>().expect("the constant is a URL").child(name)
}

/// Reads the value of a `path:`, which starts from the list's folder.
pub fn path(scope: &Scope<'_>, written: &str) -> Result<PathBuf> {
    if written.trim().is_empty() {
        return Err(Error::invalid("`path:` is empty").hint("give a path from the list's folder"));
    }
    match scope.location(written.trim())? {
        Location::Path(path) => Ok(path),
        Location::Url(_) => Err(Error::invalid("`path:` has a URL").hint("write `url:` in its place")),
    }
}

/// The last part of a path.
pub fn file_name(path: &Path) -> Result<String> {
    let name = path.file_name().map(|name| name.to_string_lossy().into_owned());
    name.ok_or_else(|| Error::invalid(format!("{} is a folder", path.display())).hint("name a file in it"))
}

/// Fails if the entry has any of these keys, each of which is given with whether it is there.
pub fn refuse_keys(keys: &[(&str, bool)]) -> Result<()> {
    match keys.iter().find(|(_, is_there)| *is_there) {
        Some((key, _)) => {
            Err(Error::invalid(format!("`{key}:` cannot stand beside `path:`")).hint("keep one of them"))
        }
        None => Ok(()),
    }
}

/// Fails unless two entries that are served under one name have the same path, or both have none.
pub fn agree(first: Option<&Own>, second: Option<&Own>, hint: &str) -> Result<()> {
    let place = |own: Option<&Own>| own.map_or("a URL".to_owned(), |own| own.path.display().to_string());
    if first.map(|own| fs::real(&own.path)) == second.map(|own| fs::real(&own.path)) {
        return Ok(());
    }
    Err(Error::invalid(format!("{} and {} would be served under one name", place(first), place(second)))
        .hint(hint)
        .with_code(Code::NameClash))
}

/// What an entry's `path:` held when the lists were read.
#[derive(Clone, Debug)]
pub struct Own {
    pub path: PathBuf,
    /// An error here fails only this entry, so that a check can report it and `gc` can keep what is stored.
    content: Result<Content>,
}

/// The bytes of an own thing.
#[derive(Clone, Debug)]
pub struct Content {
    pub digest: Digest,
    pub size: u64,
    /// Set if the bytes were made from the path, as a chart's archive is from its folder.
    made: Option<Bytes>,
}

impl PartialEq for Own {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path && self.digest() == other.digest()
    }
}

impl Own {
    /// The file at `path`, byte for byte.
    pub fn file(path: PathBuf) -> Self {
        let content = measure(&path);
        Self { path, content }
    }

    /// What was made from `path`, or why nothing could be.
    pub fn made(path: PathBuf, bytes: Result<Vec<u8>>) -> Self {
        let content = bytes.map(|bytes| Content {
            digest: Digest::of(&bytes),
            size: bytes.len() as u64,
            made: Some(bytes.into()),
        });
        Self { path, content }
    }

    /// Makes the entry fail with this error, unless it has one already.
    #[must_use]
    pub fn failing(self, error: Error) -> Self {
        let error = error.context(self.path.display());
        Self { content: self.content.and(Err(error)), path: self.path }
    }

    /// Makes the entry fail unless it has the `sha256:` that the list states, if any.
    #[must_use]
    pub fn expecting(self, stated: Option<Digest>) -> Self {
        match stated.zip(self.digest()) {
            Some((stated, found)) if stated != found => self.failing(
                Error::failed(format!("wrong bytes: {}", Mismatch::new(stated, found)))
                    .hint("change its `sha256:`, or leave that out"),
            ),
            _ => self,
        }
    }

    pub fn content(&self) -> Result<&Content> {
        self.content.as_ref().map_err(Error::clone)
    }

    /// `None` if the path could not be read.
    pub fn digest(&self) -> Option<Digest> {
        self.content.as_ref().ok().map(|content| content.digest)
    }

    /// Reads its bytes. A file may have changed since it was measured.
    pub fn open(&self) -> Result<Box<dyn Read + Send>> {
        Ok(match &self.content()?.made {
            Some(bytes) => Box::new(Cursor::new(bytes.clone())),
            None => Box::new(std::fs::File::open(&self.path).doing("read", &self.path)?),
        })
    }
}

/// The error for a path that cannot be looked at.
pub fn unreadable(path: &Path, cause: &std::io::Error) -> Error {
    Error::failed(format!("cannot read {}: {cause}", path.display()))
        .hint("put it back, or change the entry's `path:`, which starts from the list's folder")
}

/// A file's path, and the [`fs::stamp`] that changes when the file does.
type FileState = (PathBuf, [i64; 4]);

/// Hashes a file, once for all the architectures and plans of a run.
fn measure(path: &Path) -> Result<Content> {
    static MEASURED: LazyLock<Shared<HashMap<FileState, Content>>> = LazyLock::new(Shared::default);
    let metadata = std::fs::metadata(path).map_err(|cause| unreadable(path, &cause))?;
    if !metadata.is_file() {
        return Err(Error::failed(format!("{} is not a plain file", path.display()))
            .hint("list each file by itself, or pack them into an archive"));
    }
    let state = (path.to_owned(), fs::stamp(&metadata));
    if let Some(content) = MEASURED.get().get(&state) {
        return Ok(content.clone());
    }
    let mut hasher = Hasher::default();
    let size = std::fs::File::open(path)
        .and_then(|mut file| std::io::copy(&mut file, &mut hasher))
        .map_err(|cause| unreadable(path, &cause))?;
    let content = Content { digest: hasher.finish(), size, made: None };
    MEASURED.get().insert(state, content.clone());
    Ok(content)
}
