//! The charts, Git repositories and other sources of Kubernetes manifests that `gc --unlisted` keeps as a
//! precaution.
//!
//! `gc` first keeps all that preflight would check for the lists. That is too little if an earlier `download
//! --manifests` read manifests that the lists do not name, or if the lists' own manifests cannot be worked
//! out now. The lock file's `deployments` say which sources those manifests led to.

use super::sources::plan_of;
use crate::check::needs::Needs;
use crate::kinds;
use crate::plan::reasons::Reasons;
use crate::store::{Artifact, View};
use crate::util::progress::Silent;

/// Returns the sources that a run with `--manifests` has pinned. If it is not known what the manifests
/// need now, returns also everything that they have ever led to.
pub fn of<'a>(needs: &Needs, view: &'a View) -> Vec<&'a Artifact> {
    // `download` notes reasons in the record of an artifact that manifests have led to.
    let mut kept =
        Vec::from_iter(view.current().filter(|held| !needs.deployed_known && Reasons::of(held).is_some()));
    for followed in
        needs.lock.deployments.values().filter(|followed| followed.scanned || !needs.deployed_known)
    {
        let plan = plan_of(followed, &needs.plan);
        let lock = needs.lock.clone();
        let own = Needs { lock, has_lists: false, ..Needs::of(plan) };
        kept.extend(kinds::ALL.into_iter().flat_map(|kind| kind.always_kept(&own, view, &Silent)));
    }
    kept
}
