//! A Git repository as a list writes it.

use crate::plan::forms::{HasPaths, PathChange, Short, keys};
use crate::util::error::Result;
use crate::util::yaml::At;

keys! {
    /// Refs of a Git repository, each with its whole history.
    Git {
        /// Its HTTP or HTTPS URL.
        url: String,
        /// Branches, tags, commits, or ranges of version tags. The default is `HEAD`.
        refs: Vec<At<String>>,
        /// Other URLs to try in order.
        alternates: Vec<At<String>>,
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
    fn each_path(&mut self, _: u32, _: PathChange<'_>) -> Result<()> {
        Ok(())
    }
}
