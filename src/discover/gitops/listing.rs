//! Lists the files or folders whose paths match a pattern, as Argo CD does to choose what it deploys.
//!
//! The lock file notes which paths a deployment's images were worked out from, to tell when they are stale. A
//! result that rests on a listing is stale as soon as a matching name comes or goes. So a listing can itself
//! be written as a path, and be noted among the others.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};

use crate::util::error::{Error, Result};
use crate::util::fs::all_children;
use crate::util::wording::excerpt;

const MAX_ENTRIES: usize = 500_000;
const MAX_PATTERN: usize = 2048;

/// What a [`Listing`] lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listed {
    /// Files, hidden or not.
    Files,
    /// Folders that are not hidden.
    Folders,
}

impl Listed {
    /// What stands between the folder and the pattern where a listing is written as a path.
    fn mark(self) -> &'static str {
        match self {
            Self::Files => "(files)",
            Self::Folders => "(folders)",
        }
    }
}

/// A search below one folder.
pub struct Listing {
    pub folder: PathBuf,
    pub listed: Listed,
    /// `*` stays within one name, and `**` stands for any number of folders.
    pub pattern: String,
}

impl Listing {
    /// The listing as a path, such as `apps/(files)/*/values.yaml`.
    pub fn to_path(&self) -> PathBuf {
        self.folder.join(self.listed.mark()).join(self.pattern.trim_start_matches('/'))
    }

    /// Reads what [`Listing::to_path`] wrote. `None` for an ordinary path.
    pub fn from_path(path: &Path) -> Option<Self> {
        path.ancestors().find_map(|marked| {
            let is_marked = |listed: &Listed| marked.ends_with(listed.mark()) && !marked.exists();
            let listed = [Listed::Files, Listed::Folders].into_iter().find(is_marked)?;
            let pattern = path.strip_prefix(marked).ok()?.to_str()?.to_owned();
            Some(Self { folder: marked.parent()?.to_owned(), listed, pattern })
        })
    }

    /// The paths that match, relative to the folder. A folder's own entries come before those of the folders in
    /// it, and each are in the order of their names. Git's own files and stores are left out.
    pub fn names(&self) -> Result<Vec<String>> {
        let matcher = matcher(&self.pattern, Star::WithinName)?;
        let is_bounded = !self.pattern.contains("**");
        let deepest = if is_bounded { self.pattern.matches('/').count() } else { usize::MAX };
        let mut open = vec![(String::new(), 0)];
        let mut names = Vec::new();
        let mut seen = 0;
        while let Some((prefix, depth)) = open.pop() {
            let children = all_children(&self.folder.join(&prefix))?;
            seen += children.len();
            if seen > MAX_ENTRIES {
                let pattern = excerpt(&self.pattern, 200);
                return Err(Error::failed(format!(
                    "the search for `{pattern}` passes the limit of {MAX_ENTRIES} files"
                )));
            }
            let first_inner = open.len();
            for child in children {
                let name = child.file_name().unwrap_or_default().to_string_lossy();
                let is_folder = child.is_dir();
                let is_passed_over = match self.listed {
                    Listed::Files => name == ".git",
                    Listed::Folders => !is_folder || name.starts_with('.') || child.is_symlink(),
                };
                if is_passed_over || (is_folder && child.join("oci-layout").exists()) {
                    continue;
                }
                let relative = format!("{prefix}{name}");
                // A link may lead in a circle, so only a search of bounded depth goes through one.
                if is_folder && depth < deepest && (is_bounded || !child.is_symlink()) {
                    open.push((format!("{relative}/"), depth + 1));
                }
                if is_folder == (self.listed == Listed::Folders) && matcher.is_match(&relative) {
                    names.push(relative);
                }
            }
            open[first_inner..].reverse();
        }
        Ok(names)
    }
}

/// How far a `*` in a pattern reaches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Star {
    WithinName,
    AcrossFolders,
}

/// Compiles a pattern. The result is a set, since only that form reports a pattern that is too complex.
pub fn matcher(pattern: &str, star: Star) -> Result<GlobSet> {
    if pattern.len() > MAX_PATTERN {
        return Err(Error::failed(format!("a pattern is longer than the limit of {MAX_PATTERN} bytes")));
    }
    let glob =
        GlobBuilder::new(pattern).literal_separator(star == Star::WithinName).empty_alternates(true).build();
    glob.and_then(|glob| GlobSet::builder().add(glob).build()).map_err(|cause| {
        Error::failed(format!("`{}` is no pattern: {}", excerpt(pattern, 200), cause.kind()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_that_cannot_be_compiled_is_an_error() {
        let nested = format!("{}b{}", "{a,".repeat(400), "}".repeat(400));
        for pattern in ["[a", &nested, &"a".repeat(MAX_PATTERN + 1)] {
            assert!(matcher(pattern, Star::WithinName).is_err());
        }
    }
}
