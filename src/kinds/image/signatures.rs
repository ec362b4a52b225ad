//! Says whether a store has all the referrers of an image or an OCI chart.
//!
//! *Referrers* are the signatures, attestations and SBOMs that are attached to an image. Each names the OCI
//! manifest that it is about, which is its *subject*. `download` uses this file to skip what it has fetched
//! before, and `preflight --store` to check what `referrers:` or `verify:` asks for.

use std::collections::HashSet;

use super::record;
use crate::model::digest::Digest;
use crate::model::reference::Reference;
use crate::store::signed::Build;
use crate::store::{Artifact, View};

/// The stored referrers of one build, if they are complete. That takes three things: a download has asked
/// for them, the store still has all that it found, and they are also served in the
/// repositories of `aliases`, the image's other names.
pub fn held<'a>(
    view: &'a View,
    image: &Artifact,
    build: Build,
    mut aliases: impl Iterator<Item = &'a Reference>,
) -> Option<Vec<&'a Artifact>> {
    let subjects = build.subjects();
    let held = Vec::from_iter(subjects.iter().flat_map(|subject| view.about(subject)));
    let is_held = |digest: &str| held.iter().any(|referrer| referrer.root.digest.to_string() == digest);
    let about = |name: &Reference| -> HashSet<Digest> {
        let members = view.names().repos().get(&name.exact_path()).into_iter().flat_map(|repo| &repo.members);
        let referrers = members.map(|position| &view.artifacts[*position]).filter(|held| {
            !held.superseded && held.subject.is_some_and(|subject| subjects.contains(&subject))
        });
        referrers.map(|held| held.root.digest).collect()
    };
    let whole = aliases.all(|other| image.reference().is_none_or(|own| about(&own).is_subset(&about(other))))
        && image.meta.has(&record::referrers_asked(&build.manifest))
        && image.meta.items(&record::referrers_found(&build.manifest)).all(is_held)
        && held.iter().all(|referrer| view.store.holds(referrer.roots()));
    whole.then_some(held)
}
