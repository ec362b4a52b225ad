//! `list --why`: explains why an artifact is in a store: what led to it, and which components and
//! clusters use it.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use serde_json::json;

use super::clusters::ArtifactInUse;
use crate::kinds::{self, Explanation};
use crate::model::platform::Arch;
use crate::needs::clusters::Clusters;
use crate::needs::patterns::Patterns;
use crate::plan::reasons::Reasons;
use crate::store::{Artifact, Kind, Store, View};
use crate::util::error::Result;
use crate::util::wording::join;

/// One reason why an artifact is in the store.
#[derive(Serialize)]
struct Why {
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
        // An artifact of no component was found in the files that `--manifests` named.
        let users = if self.components.is_empty() { "--manifests".into() } else { join(&self.components) };
        write!(f, "{} {} ({}): {reason}, for {users}", self.kind, self.name, join(&self.arches))
    }
}

/// Explains each artifact that `name` stands for. A kind may have its own explainer, as packages have for
/// their dependencies. For the other kinds, `download` has noted the [`Reasons`] in the artifact's record.
///
/// An explainer's error is returned only if nothing else explains the name.
pub fn why(store: &Store, artifacts: &[Artifact], name: &str) -> Result<Vec<Explanation>> {
    let by_reasons = by_reasons(artifacts, name).unwrap_or_default();
    let mut explanations = Vec::new();
    let mut first_error = None;
    for explain in kinds::ALL.into_iter().filter_map(|kind| kind.explainer()) {
        match explain(artifacts, name) {
            Ok(found) => explanations.extend(found),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    explanations.extend(by_reasons.iter().map(|why| Explanation { json: json!(why), line: why.to_string() }));
    explanations.extend(by_clusters(store, artifacts, name)?);
    match first_error {
        Some(error) if explanations.is_empty() => Err(error),
        _ => Ok(explanations),
    }
}

/// Each cluster that uses one of the artifacts whose name is `name` or ends in `/name`.
fn by_clusters(store: &Store, artifacts: &[Artifact], name: &str) -> Result<Vec<Explanation>> {
    let Ok(patterns) = patterns_for(name) else { return Ok(Vec::new()) };
    let committed = store.committed()?;
    let clusters = Clusters::read(&committed, store)?;
    let view = View::new(store.clone(), committed.index.artifacts);
    let mut explanations = Vec::new();
    for kept in clusters.kept(&view) {
        let is_chosen = |held: &Artifact| held.name == kept.record.name;
        if patterns.matching(kept.record).next().is_some() && artifacts.iter().any(is_chosen) {
            let used = ArtifactInUse::of(&kept);
            let line = format!(
                "{} {}: used by {} in the cluster `{}`",
                used.kind, used.label, used.user, used.cluster
            );
            explanations.push(Explanation { json: json!(used), line });
        }
    }
    Ok(explanations)
}

fn patterns_for(name: &str) -> Result<Patterns> {
    Patterns::new(&[name.to_owned(), format!("*/{}", globset::escape(name))])
}

/// Every reason for each current artifact whose name is `name` or ends in `/name`.
fn by_reasons(artifacts: &[Artifact], name: &str) -> Result<Vec<Why>> {
    let patterns = patterns_for(name)?;
    let counts = |held: &&Artifact| {
        !held.superseded && kinds::rules(held.kind).is_listed && kinds::of(held.kind).explainer().is_none()
    };
    let named = artifacts.iter().filter(counts).filter(|held| patterns.matching(held).next().is_some());
    let all = named.flat_map(|held| {
        // A record with no reasons was named directly, which is one empty chain.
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
