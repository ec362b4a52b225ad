//! Which *trusted root* a list asks for: the certificates and keys against which Sigstore's keyless
//! signatures are checked.
//!
//! A root is mirrored as a file, and so it needs a URL. The built-in root, and one that a list names by its
//! path, get one on the made-up host `local`, like all of a site's own things (`own`). So the server has them below `/files/local/`.

use std::path::{Component, Path};
use std::sync::{Arc, LazyLock};

use super::list::Source;
use super::own;
use crate::crypto::sigstore::TrustedRoot;
use crate::model::url::HttpUrl;
use crate::util::error::{Error, Origin, Result};
use crate::util::text;

/// The largest trusted root that is read.
pub const MAX_SIZE: u64 = 1 << 20;

/// Where a trusted root comes from. The default is the built-in root of Sigstore's public instance.
#[derive(Clone, Debug, PartialEq)]
pub struct RootSource {
    /// The URL under which it is mirrored.
    pub url: Arc<HttpUrl>,
    pub content: RootContent,
}

/// Where the bytes of a trusted root are.
#[derive(Clone, Debug, PartialEq)]
pub enum RootContent {
    BuiltIn,
    /// They were read from a path that a list names.
    Read(TrustedRoot),
    AtUrl,
}

impl Default for RootSource {
    fn default() -> Self {
        static URL: LazyLock<Arc<HttpUrl>> =
            LazyLock::new(|| Arc::new(own::url("sigstore/trusted_root.json")));
        Self { url: URL.clone(), content: RootContent::BuiltIn }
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
            return Ok(Self { url: Arc::new(written.parse()?), content: RootContent::AtUrl });
        }
        let path = Path::new(&*list.file).parent().unwrap_or(Path::new("")).join(written);
        // Reading it as text gives one pin in all checkouts, whatever their line ends.
        let text = text::read(&path, MAX_SIZE)?;
        let root = TrustedRoot::parse(text.as_bytes()).map_err(|error| error.context(path.display()))?;
        Ok(Self { url: Arc::new(url_for_path(Path::new(written))), content: RootContent::Read(root) })
    }

    /// The root that the top-level `trusted_root:` of some lists names, or else the built-in one.
    pub fn of_lists(lists: &[Source]) -> Result<Self> {
        let mut chosen: Option<(Self, Origin)> = None;
        for list in lists {
            let Some(written) = &list.list.trusted_root else { continue };
            let origin = list.at(written.line);
            let root = Self::read(written, list).map_err(|error| error.at(origin.clone()))?;
            match &chosen {
                None => chosen = Some((root, origin)),
                Some((first, _)) if first.is_same_as(&root) => {}
                Some((_, first_origin)) => {
                    return Err(origin
                        .invalid(format!("{first_origin} has another `trusted_root:`"))
                        .hint("keep one of them; a rule under `verify:` may have a root of its own"));
                }
            }
        }
        Ok(chosen.map(|(root, _)| root).unwrap_or_default())
    }

    /// The name of its record in a store, and of its pin in a lock.
    pub fn name(&self) -> String {
        self.url.name()
    }

    /// Lists in different folders may spell the path of one file in different ways.
    fn is_same_as(&self, other: &Self) -> bool {
        self.content == other.content && (self.content != RootContent::AtUrl || self.url == other.url)
    }
}

/// The URL for a path as a list writes it. It has nothing that depends on where the checkout is.
fn url_for_path(written: &Path) -> HttpUrl {
    let mut names = Vec::new();
    for part in written.components() {
        if let Component::Normal(name) = part {
            names.push(name.to_string_lossy());
        }
    }
    let first = if written.is_absolute() { names.len().saturating_sub(1) } else { 0 };
    own::url(&format!("trusted-roots/{}", names[first..].join("/")))
}
