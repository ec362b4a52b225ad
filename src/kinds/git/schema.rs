//! A Git repository as a list writes it.

use crate::plan::forms::{HasPaths, PathChange, Short, keys};
use crate::util::error::Result;
use crate::util::yaml::At;

keys! {
    /// Refs of a Git repository, each with its whole history.
    Git {
        /// Its HTTP or HTTPS URL.
        url: String,
        /// A checkout on disk, from the list's folder. The refs are read there, and served under `url`.
        path: Option<String>,
        /// Branches, tags, commits, ranges of version tags, or globs such as `refs/heads/*`. The default is `HEAD`.
        refs: Vec<At<String>>,
        /// Other URLs to try in order.
        alternates: Vec<At<String>>,
        /// `false` leaves its submodules out, on purpose.
        submodules: Option<bool>,
        /// `false` leaves its Git LFS objects out, and those of its submodules, on purpose.
        lfs: Option<bool>,
        /// Only for these architectures, on purpose.
        arch: Vec<At<String>>,
    }
}

impl Short for Git {
    fn from_short(text: &str) -> Self {
        Self { url: text.into(), ..Self::default() }
    }

    fn short(&self) -> &str {
        &self.url
    }
}

impl HasPaths for Git {
    fn each_path(&mut self, line: u32, change: PathChange<'_>) -> Result<()> {
        self.path.as_mut().map_or(Ok(()), |path| change(path, line))
    }
}
