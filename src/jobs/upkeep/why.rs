//! Why something that is no package is in a store.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use crate::model::platform::Arch;
use crate::needs::patterns::Patterns;
use crate::plan::reasons::Reasons;
use crate::store::{Artifact, Kind, Namespace, Role};
use crate::util::error::Result;
use crate::util::wording::join;

#[derive(Serialize)]
pub struct Why {
    kind: Kind,
    name: String,
    arches: BTreeSet<Arch>,
    /// From the outermost resource to this. It is only this, if a list or a manifest names it.
    chain: Vec<String>,
    components: BTreeSet<String>,
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = if self.chain.len() > 1 { self.chain.join(" -> ") } else { "listed".into() };
        let users = if self.components.is_empty() { "--manifests".into() } else { join(&self.components) };
        write!(f, "{} {} ({}): {reason}, for {users}", self.kind, self.name, join(&self.arches))
    }
}

/// One for each way to each artifact that `name` stands for, or is the last part of.
pub fn why(artifacts: &[Artifact], name: &str) -> Result<Vec<Why>> {
    let patterns = Patterns::new(&[name.to_owned(), format!("*/{}", globset::escape(name))])?;
    let counts = |held: &&Artifact| {
        !held.superseded && held.kind.namespace() != Namespace::Distro && held.kind.role() != Role::Referrer
    };
    let named = artifacts.iter().filter(counts).filter(|held| patterns.matching(held).next().is_some());
    let all = named.flat_map(|held| {
        let chains = Reasons::of(held).map_or_else(|| [Vec::new()].into(), |reasons| reasons.chains);
        chains.into_iter().map(|chain| Why {
            kind: held.kind,
            name: held.name.clone(),
            arches: held.arches.clone(),
            chain: chain.into_iter().chain([held.name.clone()]).collect(),
            components: held.components.clone(),
        })
    });
    Ok(all.collect())
}
