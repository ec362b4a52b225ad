//! Packages and their repositories as a list writes them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::plan::forms::{HasPaths, PathChange, PerArch, Short, keys};
use crate::util::error::Result;
use crate::util::yaml::At;

keys! {
    /// A deb or rpm package: `name`, `url` with its checksum, or `path`.
    Package {
        /// A name, with a version pattern as apt or dnf spells it.
        name: Option<String>,
        url: Option<String>,
        /// A .deb or .rpm on disk, from the list's folder.
        path: Option<String>,
        sha256: PerArch,
        /// Leave out what it depends on.
        no_deps: bool,
        /// Only for these architectures, on purpose.
        arch: Vec<At<String>>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DistroType {
    Deb,
    Rpm,
}

keys! {
    /// A distribution's repositories. Distros of one name merge.
    Distro {
        #[serde(rename = "type")]
        kind: Option<DistroType>,
        /// Also fetch recommended packages and weak dependencies.
        recommends: bool,
        repos: Vec<At<Repo>>,
    }
}

keys! {
    /// A deb or rpm repository.
    Repo {
        url: String,
        /// rpm: the URL of a list of mirrors, in place of `url`.
        mirrorlist: Option<String>,
        /// rpm: the URL of a metalink, in place of `url`.
        metalink: Option<String>,
        /// Other URLs to try in order.
        alternates: Vec<At<String>>,
        /// Only for these architectures.
        arch: Vec<At<String>>,
        /// deb: the suites; none, or one that ends in `/`, for a flat repository.
        suites: Vec<String>,
        /// deb: the components; `main` by default.
        components: Vec<String>,
        /// Paths or URLs of the OpenPGP keys that sign it.
        keys: Vec<At<String>>,
        /// The path of a PEM certificate to show to it.
        client_cert: Option<String>,
        /// The path of that certificate's key, unless it is in the same file.
        client_key: Option<String>,
        /// Use it without checking a signature.
        trusted: bool,
        /// rpm: its packages are not hidden by modules of the same name.
        module_hotfixes: bool,
    }
}

impl Short for Package {
    fn from_short(name: &str) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    fn short(&self) -> &str {
        self.name.as_deref().unwrap_or("")
    }
}

impl HasPaths for Package {
    fn each_path(&mut self, line: u32, change: PathChange<'_>) -> Result<()> {
        self.path.as_mut().map_or(Ok(()), |path| change(path, line))
    }
}

impl HasPaths for Distro {
    fn each_path(&mut self, _: u32, change: PathChange<'_>) -> Result<()> {
        for repo in &mut self.repos {
            for key in &mut repo.value.keys {
                change(&mut key.value, key.line)?;
            }
            for path in repo.value.client_cert.iter_mut().chain(&mut repo.value.client_key) {
                change(path, repo.line)?;
            }
        }
        Ok(())
    }
}
