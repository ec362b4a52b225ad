//! Describes the Git checkout that the user's Kubernetes manifests are in, by reading its `.git` folder.
//!
//! A Flux or Argo CD resource often deploys from the very repository that it is kept in. The files on disk
//! are then read in place of a fetched copy. That is right only if the resource's URL is one of the
//! checkout's remotes, and the checkout can stand for its branch. This file tells both.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::source::as_https;
use crate::util::fs::children;
use crate::util::text;

const MAX_CONFIG: u64 = 1 << 20;
const MAX_PACKED_REFS: u64 = 256 << 20;
/// The variables in which CI services name the branch that a detached checkout is of, or is to be merged into.
const CI_BRANCHES: [&str; 5] = [
    "GITHUB_BASE_REF",
    "CI_COMMIT_BRANCH",
    "CI_MERGE_REQUEST_TARGET_BRANCH_NAME",
    "SYSTEM_PULLREQUEST_TARGETBRANCH",
    "CHANGE_TARGET",
];

/// The Git checkout that the manifests are in. A resource that names one of its remotes is followed in the
/// checkout, with nothing fetched.
pub struct Home {
    /// The folder of the first manifest.
    start: PathBuf,
    /// The top folder of the work tree, if the manifests are in one.
    top: Option<PathBuf>,
    /// The [`identity`] of each remote's URL.
    remotes: Vec<String>,
    /// Each remote's URL as it is written.
    remote_urls: Vec<String>,
    /// The branches whose files the checkout is taken to have.
    branches: Vec<String>,
}

impl Home {
    /// Looks for the checkout that contains `start`.
    pub fn around(start: &Path) -> Self {
        let top = start.ancestors().find(|folder| folder.join(".git").exists());
        let folders = top.map(GitFolders::of);
        let config =
            folders.as_ref().and_then(|folders| read(&folders.common.join("config"))).unwrap_or_default();
        let mut in_remote = false;
        let mut remotes = Vec::new();
        let mut remote_urls = Vec::new();
        for (_, line) in text::lines(&config) {
            if line.starts_with('[') {
                in_remote = line.starts_with("[remote");
            }
            if let Some((key, url)) = line.split_once('=')
                && in_remote
                && key.trim() == "url"
            {
                remotes.push(identity(url));
                remote_urls.push(url.trim().to_owned());
            }
        }
        let branches = folders.map(|folders| folders.branches()).unwrap_or_default();
        Self { remotes, remote_urls, branches, start: start.to_owned(), top: top.map(Into::into) }
    }

    /// Whether the files on disk are taken for this branch, or for `HEAD`, of their repository. Files that are
    /// in no checkout are taken for any branch, since nothing says which they are of.
    pub fn stands_for(&self, branch: &str) -> bool {
        let name = branch.strip_prefix("refs/heads/").unwrap_or(branch);
        self.top.is_none() || branch == "HEAD" || self.branches.iter().any(|own| own == name)
    }

    pub fn remote_urls(&self) -> &[String] {
        &self.remote_urls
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

/// Where a checkout's own `HEAD` is, and where the configuration and the refs are that it may share with others.
struct GitFolders {
    own: PathBuf,
    common: PathBuf,
}

impl GitFolders {
    /// In a linked work tree or a submodule, `.git` is a file that points to the real folder.
    fn of(top: &Path) -> Self {
        let link = read(&top.join(".git"));
        let own =
            top.join(link.as_deref().and_then(|link| link.strip_prefix("gitdir:")).map_or(".git", str::trim));
        Self { common: own.join(read(&own.join("commondir")).unwrap_or_default()), own }
    }

    /// The default branch and the one that is checked out.
    fn branches(&self) -> Vec<String> {
        let mut branches = Vec::new();
        for remote in children(&self.common.join("refs/remotes")).unwrap_or_default() {
            let head = read(&remote.join("HEAD")).unwrap_or_default();
            branches.extend(head.strip_prefix("ref: ").and_then(branch_in).map(str::to_owned));
        }
        // A checkout that was made by fetching one commit, as in CI, does not know its default branch.
        if branches.is_empty() {
            branches = match std::env::var("CI_DEFAULT_BRANCH") {
                Ok(name) => vec![name],
                Err(_) => vec!["main".into(), "master".into()],
            };
        }
        let head = read(&self.own.join("HEAD")).unwrap_or_default();
        if let Some(name) = head.strip_prefix("ref: ") {
            branches.extend(branch_in(name).map(str::to_owned));
        } else if !head.is_empty() {
            branches.extend(self.branches_at(&head));
            let named = CI_BRANCHES.iter().filter_map(|name| std::env::var(name).ok());
            branches.extend(named.map(|name| name.trim_start_matches("refs/heads/").to_owned()));
        }
        branches
    }

    /// The local and remote branches whose newest commit is `commit`.
    fn branches_at(&self, commit: &str) -> Vec<String> {
        let packed = text::read(&self.common.join("packed-refs"), MAX_PACKED_REFS).unwrap_or_default();
        let packed = packed.lines().filter_map(|line| line.split_once(' '));
        let mut commits =
            HashMap::<_, _>::from_iter(packed.map(|(id, name)| (name.to_owned(), id.to_owned())));
        let mut open = vec![self.common.join("refs/heads"), self.common.join("refs/remotes")];
        while let Some(path) = open.pop() {
            if path.is_dir() && !path.is_symlink() {
                open.extend(children(&path).unwrap_or_default());
            } else if let (Ok(name), Some(id)) = (path.strip_prefix(&self.common), read(&path)) {
                commits.insert(name.display().to_string(), id);
            }
        }
        let names = commits.iter().filter(|(_, id)| *id == commit).filter_map(|(name, _)| branch_in(name));
        names.map(str::to_owned).collect()
    }
}

/// The name of the branch in `refs/heads/NAME` or `refs/remotes/REMOTE/NAME`.
fn branch_in(full_name: &str) -> Option<&str> {
    let remote = || Some(full_name.strip_prefix("refs/remotes/")?.split_once('/')?.1);
    full_name.strip_prefix("refs/heads/").or_else(remote)
}

/// Reads one of Git's small files, without the white space around it.
fn read(path: &Path) -> Option<String> {
    Some(text::read(path, MAX_CONFIG).ok()?.trim().to_owned())
}

/// Reduces a URL to its host and path, so that different spellings of one repository compare equal.
fn identity(url: &str) -> String {
    let Ok(url) = url::Url::parse(&as_https(url.trim().trim_matches('"'))) else { return url.to_owned() };
    let path = url.path().trim_end_matches('/').trim_end_matches(".git");
    format!("{}{path}", url.host_str().unwrap_or_default()).to_lowercase()
}
