//! Chooses the one distro and architecture that `/epirepo` shows. Its paths name neither, while a store may
//! hold several of each.

use std::collections::BTreeSet;

use crate::model::platform::Arch;
use crate::store::Artifact;
use crate::util::error::{Error, Result};
use crate::util::wording::{excerpt, some_of};

/// One distro on one architecture.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Choice {
    /// `None` in a store that has no packages.
    pub distro: Option<String>,
    pub arch: Arch,
}

impl Choice {
    /// `flag` is the value of `--epirepo`: `DISTRO/ARCH`. Either half, or all of it, may be left out where
    /// the store has only one.
    pub fn new(artifacts: &[Artifact], flag: Option<&str>) -> Result<Self> {
        // Try the whole flag as an architecture first, since `arm/v7` has a slash of its own.
        let (distro, arch) = match flag.map(|flag| (flag.parse::<Arch>(), flag.split_once('/'))) {
            None => (None, None),
            Some((Ok(arch), _)) => (None, Some(arch)),
            Some((_, Some((distro, arch)))) => {
                (Some(distro), Some(arch.parse().map_err(|error: Error| error.context("--epirepo"))?))
            }
            Some((_, None)) => (flag, None),
        };
        let held = held(artifacts);
        let fitting = held.iter().filter(|choice| {
            // The distro rules a choice out only if the flag names one and the store has packages.
            let named = distro.zip(choice.distro.as_deref()).is_none_or(|(wanted, own)| wanted == own);
            named && arch.is_none_or(|arch| arch == choice.arch)
        });
        let names: Vec<String> = held.iter().map(ToString::to_string).collect();
        let error = match fitting.collect::<Vec<_>>()[..] {
            [one] => return Ok(one.clone()),
            _ if held.is_empty() => return Err(Error::failed("the store has nothing for Epiphany")),
            [] => Error::invalid(format!(
                "the store has nothing for --epirepo {}",
                excerpt(flag.unwrap_or_default(), 80)
            )),
            _ => Error::invalid("/epirepo shows one distro and architecture, and the store has several"),
        };
        Err(error.hint(format!("start `stowage serve` with --epirepo and one of: {}", some_of(&names, 20))))
    }
}

/// The choices that a store allows: each distro on each of its architectures. A store without packages offers
/// the architectures of its other artifacts.
fn held(artifacts: &[Artifact]) -> BTreeSet<Choice> {
    let distros = crate::kinds::package::distros(artifacts);
    let on = |distro: Option<String>| move |arch: &Arch| Choice { distro: distro.clone(), arch: *arch };
    if distros.is_empty() {
        let current = artifacts.iter().filter(|artifact| !artifact.superseded);
        current.flat_map(|artifact| &artifact.arches).map(on(None)).collect()
    } else {
        distros.iter().flat_map(|distro| distro.arches.iter().map(on(Some(distro.name.clone())))).collect()
    }
}

impl std::fmt::Display for Choice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.distro.iter().try_for_each(|distro| write!(f, "{distro}/"))?;
        self.arch.fmt(f)
    }
}
