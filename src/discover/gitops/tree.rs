//! Finds and reads the files that a resource such as a Flux `Kustomization` deploys from.
//!
//! They are in a *tree*, which is either a folder of the user's or a fetched *source*, such as a Git
//! repository or a chart. Paths and links in a fetched source may not lead out of it. Each of the user's
//! paths that is looked at is noted, so that the lock file can tell when the result is stale. An *attempt* is
//! one try at working out what one Kubernetes resource deploys.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Source;
use super::attempt::{Attempt, AttemptResult, broken, unknown};
use super::hash::{entries, entries_with_hidden};
use super::ignore::{FilteredTree, SourceFilter};
use super::resources::Resource;
use crate::discover::scan::MAX_SIZE;
use crate::model::digest::Digest;
use crate::util::error::{IoContext, Result};
use crate::util::fs::parent;
use crate::util::unpack::Budget;
use crate::util::wording::excerpt;

/// The most files and folders that one listing may meet again through links. Links to links multiply them.
const MAX_REPEATS: usize = 20_000;

/// How the small file starts that stands in Git for a file in Git LFS.
const LFS_POINTER_START: &str = "version https://git-lfs.github.com/spec/v1";

/// Under how many names a listing has a folder that links lead to.
#[derive(Clone, Copy, PartialEq)]
enum Names {
    First,
    All,
}

/// A file or a folder of files, which is on this machine or is the content of a source.
#[derive(Clone, Debug, PartialEq)]
pub enum Tree {
    Local(PathBuf),
    Remote(Source),
}

/// The location of a file or folder inside a [`Tree`].
#[derive(Clone, Debug, PartialEq)]
pub struct TreePath {
    pub tree: Tree,
    pub path: String,
}

impl Tree {
    fn as_filtered(&self) -> FilteredTree {
        match self {
            Self::Local(top) => FilteredTree::Folder(crate::util::fs::real(top)),
            Self::Remote(source) => FilteredTree::Source(source.clone()),
        }
    }

    /// The location of `path` in this tree. An empty path is the tree's top.
    pub fn at(&self, path: &str) -> TreePath {
        TreePath { tree: self.clone(), path: path.trim_start_matches('/').to_owned() }
    }
}

impl TreePath {
    /// Resolves `path` against this location, or against the tree's top if it starts with `/`.
    pub fn join(&self, path: &str) -> Self {
        self.tree.at(&if path.starts_with('/') { path.to_owned() } else { format!("{}/{path}", self.path) })
    }
}

impl Attempt<'_> {
    /// Records that `resource` needs a Git revision, and returns its tree. `own` says that it is the
    /// repository that is scanned, so the checkout is used if it stands for that branch.
    /// `path` is the path that will be read in it.
    pub fn git_tree(
        &mut self,
        resource: &Resource,
        url: &str,
        revision: &str,
        own: bool,
        path: &str,
    ) -> AttemptResult<Tree> {
        let own = own && self.shared.home.stands_for(revision);
        let source = Source::git(url, revision);
        if let Ok(source) = &source {
            self.need(source, resource.declares(url)).own = own;
        }
        Ok(if own { Tree::Local(self.shared.home.top_for(path).to_owned()) } else { Tree::Remote(source?) })
    }

    /// For the rest of this attempt, hides the files of a tree that its own ignore rules, the stated `rules` or a
    /// `sparse` checkout leave out. `path` is the path that will be read in it.
    pub fn filter_source(&mut self, tree: &Tree, rules: &str, sparse: Vec<String>, path: &str) {
        let mut filter = SourceFilter::new(tree.as_filtered(), rules, sparse);
        self.output.reads.extend(filter.lead_to(path));
        self.filters.retain(|other| other.tree != filter.tree);
        self.filters.push(filter);
    }

    /// See [`SourceFilter::digest`].
    pub fn filter_digest(&self, tree: &Tree) -> Option<Digest> {
        self.filters.iter().find(|filter| filter.tree == tree.as_filtered())?.digest()
    }

    /// Whether a filter hides the file or folder at this path.
    pub fn is_filtered_out(&mut self, path: &Path) -> bool {
        for filter in &mut self.filters {
            let top = match &filter.tree {
                // The temporary folder may lie inside the user's checkout.
                FilteredTree::Folder(_) if path.starts_with(&self.shared.scratch) => continue,
                FilteredTree::Folder(top) => top.clone(),
                FilteredTree::Source(source) => match self.shared.supplied.get(source) {
                    Some(Ok(supplied)) => supplied.path.clone(),
                    _ => continue,
                },
            };
            let Some(below) = path.strip_prefix(&top).ok().filter(|_| path != top) else { continue };
            let is_hidden = filter.hides(&top, below);
            self.output.reads.extend(filter.files_read_for(below));
            if is_hidden {
                return true;
            }
        }
        false
    }

    /// Returns the local path of a location, fetching its tree if necessary. `None` if nothing is there.
    pub fn locate(&mut self, location: &TreePath) -> AttemptResult<Option<PathBuf>> {
        let top = match &location.tree {
            Tree::Local(top) => crate::util::fs::real(top),
            Tree::Remote(source) => self.fetch(source)?,
        };
        self.reach(&top, &location.path)
    }

    /// Like [`Attempt::locate`], but a missing file is a problem.
    pub fn open(&mut self, location: &TreePath) -> AttemptResult<PathBuf> {
        let shown = match &location.tree {
            Tree::Local(top) if location.path.is_empty() => {
                top.file_name().unwrap_or_default().display().to_string()
            }
            Tree::Local(_) => location.path.clone(),
            Tree::Remote(source) => format!("{} in {source}", location.path),
        };
        self.locate(location)?.map_or_else(|| broken(format!("there is no {}", excerpt(&shown, 300))), Ok)
    }

    /// Records a problem with the given message for each of these files that exists.
    pub fn report_obstacles(&mut self, obstacles: &[(TreePath, String)]) -> AttemptResult {
        for (location, message) in obstacles {
            if self.locate(location)?.is_some() {
                self.note(super::Problem::unknown(message));
            }
        }
        Ok(())
    }

    /// Resolves the relative path `written_path` from `folder`. Returns `None` if nothing is there, and a
    /// problem if the path leaves a fetched source. A path among the user's files is recorded as read.
    pub fn reach(&mut self, folder: &Path, written_path: &str) -> AttemptResult<Option<PathBuf>> {
        let path = crate::util::paths::follow(folder, written_path);
        let found = path.canonicalize().ok();
        let fetched =
            folder.strip_prefix(&self.shared.scratch).ok().and_then(|inside| inside.components().next());
        match fetched.map(|name| self.shared.scratch.join(name)) {
            Some(top) if found.as_ref().is_some_and(|found| !found.starts_with(&top)) => {
                return broken(format!(
                    "`{}` leads out of the source that names it",
                    excerpt(written_path, 200)
                ));
            }
            Some(_) => {}
            None => drop(self.output.reads.insert(path.clone())),
        }
        // A filter may hide a link on the way, or the file that it leads to.
        Ok(found
            .filter(|found| !self.is_filtered_out(&path) && (*found == path || !self.is_filtered_out(found))))
    }

    /// Lists the files below `top`, each with its relative and its real path. A folder that `enters` refuses
    /// is listed itself, in place of its files. Hidden folders are left out, and so are hidden files that
    /// hold no resource.
    pub fn files(
        &mut self,
        top: &Path,
        enters: impl Fn(&Path) -> bool,
    ) -> AttemptResult<Vec<(String, PathBuf)>> {
        self.walk(top, entries, Names::First, enters)
    }

    /// Like [`Attempt::files`], with all hidden files and folders but `.git`. A folder is listed under
    /// each link to it, as a copy needs it, unless the link leads back up.
    pub fn all_files(
        &mut self,
        top: &Path,
        enters: impl Fn(&Path) -> bool,
    ) -> AttemptResult<Vec<(String, PathBuf)>> {
        self.walk(top, entries_with_hidden, Names::All, enters)
    }

    fn walk(
        &mut self,
        top: &Path,
        list: fn(&Path) -> Result<Vec<PathBuf>>,
        names: Names,
        enters: impl Fn(&Path) -> bool,
    ) -> AttemptResult<Vec<(String, PathBuf)>> {
        let mut open = vec![(String::new(), top.to_owned(), Vec::new())];
        let mut seen = HashSet::new();
        let mut files = Vec::new();
        let mut listed = HashSet::new();
        let mut repeats = 0;
        while let Some((prefix, folder, mut ancestors)) = open.pop() {
            let children = list(&folder)?;
            if !listed.insert(folder.clone()) && names == Names::All {
                repeats += children.len();
            }
            if repeats > MAX_REPEATS {
                return broken(format!("its links repeat more files than the limit of {MAX_REPEATS}"));
            }
            ancestors.push(folder.clone());
            let mut is_repeat = |path: &PathBuf| match names {
                Names::First => !seen.insert(path.clone()),
                Names::All => ancestors.contains(path),
            };
            for child in children {
                let name = child.file_name().unwrap_or_default().to_string_lossy();
                let reads = std::mem::take(&mut self.output.reads);
                let found = self.reach(&folder, &name);
                // Listing a file does not count as reading it, so forget what `reach` recorded.
                self.output.reads = reads;
                match found? {
                    Some(path) if path.is_dir() && (path.join("oci-layout").exists() || is_repeat(&path)) => {
                    }
                    Some(path) if path.is_dir() && enters(&path) => {
                        open.push((format!("{prefix}{name}/"), path, ancestors.clone()))
                    }
                    found => files.extend(found.map(|path| (format!("{prefix}{name}"), path))),
                }
            }
        }
        files.sort();
        Ok(files)
    }

    /// Reads a file's text. A pointer of Git LFS is a problem, since it hides what the file deploys.
    pub fn read(&mut self, path: &Path) -> AttemptResult<String> {
        let text = crate::util::text::read(path, MAX_SIZE)?;
        if text.starts_with(LFS_POINTER_START) {
            let name = path.file_name().unwrap_or_default().display();
            return unknown(format!("{name} is a Git LFS pointer, and its content is not read"));
        }
        Ok(text)
    }
}

/// Writes a file, and creates the folders above it.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> AttemptResult {
    Ok(std::fs::create_dir_all(parent(path))
        .and_then(|()| std::fs::write(path, content))
        .doing("write", path)?)
}

/// Copies a file, and charges its size to `budget`.
pub fn copy(from: &Path, to: &Path, budget: &mut Budget) -> AttemptResult {
    let content = crate::util::fs::read(from, MAX_SIZE)?;
    budget.spend(content.len() as u64)?;
    write(to, content)
}
