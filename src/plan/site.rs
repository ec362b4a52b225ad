//! A *site* is one place behind the air gap, as `sites:` in the user's lists describes it: which part of the
//! lists it runs, and the settings that its charts and manifests are rendered with.

use std::collections::BTreeMap;

use super::kube_versions::KubeVersions;
use crate::discover::scan;
use crate::model::platform::Arch;
use crate::util::error::{Error, Origin, Result};

/// One entry of `sites:`, after it has been checked.
#[derive(Clone, Debug)]
pub struct Site {
    /// It is also the label of the site's bundles.
    pub name: String,
    pub origin: Origin,
    /// Empty if the site has all components.
    pub components: Vec<String>,
    /// Empty if the site has the lists' architectures.
    pub arches: Vec<Arch>,
    /// Empty if the site has all distros.
    pub distros: Vec<String>,
    /// The values of `set:`, for `${NAME}` in manifests.
    pub variables: BTreeMap<String, String>,
    /// Its `kube_version:`, or else what its own components install.
    pub kubernetes: KubeVersions,
}

impl Site {
    /// The error for a flag that asks for something else than the site `has`.
    pub fn contradiction(&self, flag: &str, has: &str) -> Error {
        self.origin
            .invalid(format!("{flag} contradicts the site `{}`, which has {has}", self.name))
            .hint("leave the flag out, also as a STOWAGE_* variable, or change the site")
    }

    /// Fails if `--set` or `--kube-version` gives another value than the site has.
    pub fn check_flags(&self, flags: &scan::Options) -> Result<()> {
        for (name, value) in &flags.variables {
            if self.variables.get(name).is_some_and(|own| own != value) {
                return Err(self.contradiction(&format!("--set {name}"), "another value for it"));
            }
        }
        if let (Some(given), Some(own)) = (&flags.kube_version, &self.kubernetes.highest)
            && given != own
            && !own.starts_with(&format!("{given}+"))
        {
            return Err(self.contradiction(&format!("--kube-version {given}"), own));
        }
        Ok(())
    }
}
