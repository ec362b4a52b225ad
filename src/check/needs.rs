//! All that a store or a running server must have: what `preflight` checks for, and what `gc` must keep.
//!
//! It is the entries of the user's lists, and the images and sources that their Kubernetes manifests use. The
//! lock file comes with them, since it says which exact content each name stands for.

use std::collections::BTreeSet;

use super::finding::Finding;
use super::pulls::Pulls;
use crate::lock::document::Lock;
use crate::model::reference::Reference;
use crate::plan::Plan;
use crate::util::error::Result;

/// All that a store or a running server must have, as a check hands it to each kind.
pub struct Needs {
    /// The entries for the architectures that are checked, with those that the manifests lead to.
    pub plan: Plan,
    /// False when only `--manifests` says what is needed.
    pub has_lists: bool,
    pub lock: Lock,
    pub pulls: Pulls,
    /// The entries that stand for several others, where the lock does not say for which: an image
    /// with `tags:` that was never locked, for example. They are not in `plan`.
    pub unexpanded: Plan,
    /// The components that have `manifests:`.
    pub deployed: BTreeSet<String>,
    /// Whether everything that those manifests use could be worked out.
    pub deployed_known: bool,
    /// The images of the Kubernetes operators for which it is not known which other images they start.
    pub unsettled_operators: Vec<Reference>,
    /// A finding for each thing that another tool's list needs and no entry fetches.
    pub left_out: Vec<Finding>,
}

impl Needs {
    /// What a plan asks for by itself, with no pins.
    pub fn of(plan: Plan) -> Self {
        Self {
            plan,
            has_lists: true,
            lock: Lock::default(),
            pulls: Pulls::default(),
            unexpanded: Plan::default(),
            deployed: BTreeSet::new(),
            deployed_known: true,
            unsettled_operators: Vec::new(),
            left_out: Vec::new(),
        }
    }

    /// The plan together with the unexpanded entries, for a run that asks the sources.
    pub fn whole_plan(&self) -> Result<Plan> {
        let mut plan = self.plan.clone();
        plan.extend(&self.unexpanded);
        plan.merge_equal()?;
        Ok(plan)
    }
}
