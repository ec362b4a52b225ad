//! Python packages as a list writes them.

use crate::plan::forms::{HasPaths, PathChange, Short, keys};
use crate::util::error::Result;
use crate::util::yaml::At;

keys! {
    /// The packages of a Python lock, served as a package index.
    Wheels {
        /// The path of a `pylock.toml`.
        lock: String,
        /// The versions of CPython that will install them, such as "3.12". Without it, any.
        python: Vec<At<String>>,
        /// Only for these architectures, on purpose.
        arch: Vec<At<String>>,
    }
}

impl Short for Wheels {
    fn from_short(lock: &str) -> Self {
        Self { lock: lock.into(), ..Self::default() }
    }

    fn short(&self) -> &str {
        &self.lock
    }
}

impl HasPaths for Wheels {
    fn each_path(&mut self, line: u32, change: PathChange<'_>) -> Result<()> {
        change(&mut self.lock, line)
    }
}
