//! The Git checkout that is being scanned.

use std::path::{Path, PathBuf};

use super::source::as_https;
use crate::util::text;

const MAX_CONFIG: u64 = 1 << 20;

/// The Git checkout that the manifests are in. A resource that names one of its remotes is followed in the
/// checkout, with nothing fetched.
pub struct Home {
    /// The folder of the first manifest.
    start: PathBuf,
    /// The top folder of the work tree, if the manifests are in one.
    top: Option<PathBuf>,
    /// The [`identity`] of each remote's URL.
    remotes: Vec<String>,
}

impl Home {
    /// Looks for the checkout that contains `start`.
    pub fn around(start: &Path) -> Self {
        let top = start.ancestors().find(|folder| folder.join(".git").exists());
        let config = top.and_then(config).unwrap_or_default();
        let mut in_remote = false;
        let mut remotes = Vec::new();
        for (_, line) in text::lines(&config) {
            if line.starts_with('[') {
                in_remote = line.starts_with("[remote");
            }
            if let Some((key, url)) = line.split_once('=')
                && in_remote
                && key.trim() == "url"
            {
                remotes.push(identity(url));
            }
        }
        Self { remotes, start: start.to_owned(), top: top.map(Into::into) }
    }

    /// Whether `url` is one of the checkout's remotes.
    pub fn is_at(&self, url: &str) -> bool {
        self.remotes.contains(&identity(url))
    }

    /// Names the first manifest's folder in a way that is the same in every checkout: by the first remote and
    /// the path in it.
    pub fn place_in_remote(&self) -> Option<String> {
        let path = self.start.strip_prefix(self.top.as_ref()?).ok()?;
        Some(format!("{} {}", self.remotes.first()?, path.display()))
    }

    /// The folder that a path in the repository is relative to. That is the work tree's top if the path
    /// exists there, and otherwise the nearest folder at or above the first manifest in which it exists.
    pub fn top_for(&self, path: &str) -> &Path {
        let has = |folder: &&Path| folder.join(path.trim_start_matches('/')).exists();
        let below_top = self
            .start
            .ancestors()
            .take_while(|folder| self.top.as_ref().is_none_or(|top| folder.starts_with(top)));
        self.top
            .as_deref()
            .into_iter()
            .chain(below_top)
            .find(has)
            .or(self.top.as_deref())
            .unwrap_or(&self.start)
    }
}

/// Reads a checkout's Git configuration. In a linked work tree or a submodule, `.git` is a file that points
/// to the real folder.
fn config(top: &Path) -> Option<String> {
    let read = |path: PathBuf| text::read(&path, MAX_CONFIG).ok();
    let link = read(top.join(".git"));
    let folder =
        top.join(link.as_deref().and_then(|link| link.strip_prefix("gitdir:")).map_or(".git", str::trim));
    read(folder.join(read(folder.join("commondir")).unwrap_or_default().trim()).join("config"))
}

/// Reduces a URL to its host and path, so that different spellings of one repository compare equal.
fn identity(url: &str) -> String {
    let Ok(url) = url::Url::parse(&as_https(url.trim().trim_matches('"'))) else { return url.to_owned() };
    let path = url.path().trim_end_matches('/').trim_end_matches(".git");
    format!("{}{path}", url.host_str().unwrap_or_default()).to_lowercase()
}
