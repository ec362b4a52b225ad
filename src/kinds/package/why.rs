//! Explains why a package is in the store, from the chain of dependencies that `download` noted in its
//! record.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::Format;
use super::held::{NAME, VERSION, WHY, split};
use crate::model::platform::Arch;
use crate::store::{Artifact, Key};
use crate::util::error::{Class, Error, Result};
use crate::util::wording::{excerpt, join};

/// Why one build is in the store.
#[derive(Debug, Serialize)]
pub struct Why {
    pub distro: String,
    pub name: String,
    pub version: String,
    pub arches: BTreeSet<Arch>,
    /// From the listed package to this one.
    pub chain: Vec<String>,
    pub components: BTreeSet<String>,
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { distro, name, version, .. } = self;
        let reason = if self.chain.len() > 1 { self.chain.join(" -> ") } else { "listed".into() };
        let line = format!(
            "{distro} {name} {version} ({}): {reason}, for {}",
            join(&self.arches),
            join(&self.components)
        );
        f.write_str(&excerpt(&line, 2000))
    }
}

/// Explains each build of a package, given by its own name or by its artifact's.
pub fn why(artifacts: &[Artifact], name: &str) -> Result<Vec<Why>> {
    let packages =
        || artifacts.iter().filter(|artifact| !artifact.superseded && Format::of(artifact.kind).is_some());
    fn meta(package: &Artifact, key: Key<String>) -> &str {
        package.meta.text(&key).unwrap_or_default()
    }
    let found =
        packages().filter(|package| [meta(package, NAME), &package.name, split(package).1].contains(&name));
    let explained = found.map(|package| Why {
        distro: split(package).0.into(),
        name: meta(package, NAME).into(),
        version: meta(package, VERSION).into(),
        arches: package.arches.clone(),
        chain: meta(package, WHY).split(" -> ").map(str::to_owned).collect(),
        components: package.components.clone(),
    });
    let explained: Vec<Why> = explained.collect();
    if explained.is_empty() {
        let known: BTreeSet<&str> = packages().map(|package| meta(package, NAME)).collect();
        let error = match known.is_empty() {
            true => Error::failed(format!("the store has nothing named `{name}`"))
                .hint("`stowage list` shows what it has"),
            false => Error::unknown("package", name, known.iter().copied()).with_class(Class::Failed),
        };
        return Err(error);
    }
    Ok(explained)
}
