//! Explains why an artifact is in a store: which resources led to it, and which components use it.
//! Distribution packages are not covered here.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use crate::model::platform::Arch;
use crate::needs::patterns::Patterns;
use crate::plan::reasons::Reasons;
use crate::store::{Artifact, Kind, Namespace, Role};
use crate::util::error::Result;
use crate::util::wording::join;

/// One reason why an artifact is in the store.
#[derive(Serialize)]
pub struct Why {
    kind: Kind,
    name: String,
    arches: BTreeSet<Arch>,
    /// The resources that lead to the artifact, outermost first, ending with the artifact. It has only the
    /// artifact if a list or a manifest names that directly.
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

/// Every reason for each current artifact whose name is `name` or ends in `/name`.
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
