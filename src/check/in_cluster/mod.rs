//! What `preflight` and `gc` ask of a kind that clusters fetch from the mirror.
//!
//! A cluster names things in its own words: as a pod's image, or as a deployer's source. The registry API finds the
//! records of every kind by the same names, so those lookups are in `needs`. Each kind knows its own paths.

pub mod fetch;
pub mod paths;

use futures_util::future::LocalBoxFuture;

use super::finding::Problem;
use super::needs::Needs;
use super::remote::Registry;
use super::report::Report;
use crate::discover::cluster::UsedSource;
use crate::discover::gitops::Source;
use crate::model::platform::Arch;
use crate::store::{Artifact, View};
use crate::util::error::{Origin, Result};
use fetch::Fetch;

/// Is offered a source with its architecture and place, and returns true if it takes that source over.
pub type SourceTaker<'a> = dyn FnMut(Result<Source>, Arch, &Origin) -> bool + 'a;

/// How clusters use one kind. Every kind is asked about every source and fetch, and passes over those of others.
///
/// Records are returned as positions in the view. No method has a default.
pub trait InCluster {
    /// The records with which the kind's own paths on the server may answer a source now.
    fn answering(&self, view: &View, source: &Source) -> Vec<usize>;

    /// The records that `gc` keeps for a source: what a deployer has taken from it, and what it would take now.
    fn may_mean(&self, view: &View, source: &UsedSource) -> Vec<usize>;

    /// The records that a deployer fetches along with one of this kind, such as a Git ref's submodules.
    fn fetched_with(&self, view: &View, record: &Artifact) -> Vec<usize>;

    /// Whether a runtime may start its pods with this record of the kind.
    fn is_sandbox(&self, record: &Artifact) -> bool;

    /// Offers each entry that only manifests ask for and that the lock does not pin, and removes those that are taken.
    fn offer_sources(&self, needs: &mut Needs, takes: &mut SourceTaker<'_>);

    /// Whether the kind answers a source whose URL has this path on the mirror. Fails if the path is the kind's
    /// own and cannot be understood.
    fn has_route(&self, source: &Source, path: &str) -> Result<bool, Problem>;

    /// What the checks of a fetch leave out.
    fn not_checked(&self, fetch: &Fetch) -> Option<&'static str>;

    /// Checks that a store answers each fetch.
    fn check_stored(&self, fetches: &[Fetch], view: &View, deep: bool, report: &mut Report);

    /// Checks that a running registry answers each fetch.
    fn check_served<'a>(
        &self,
        fetches: &'a [Fetch],
        registry: &'a Registry<'_>,
        report: &'a mut Report,
    ) -> LocalBoxFuture<'a, ()>;
}
