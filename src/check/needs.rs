//! What is needed: the lists, plus every image that the manifests use, each with its pin.

use std::collections::{BTreeSet, HashMap};

use super::finding::Subject;
use super::pulls::{Pull, Pulls};
use crate::kinds::image::entry::Image;
use crate::lock::document::Lock;
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::plan::want::Want;
use crate::util::error::Result;

pub struct Needs {
    /// For the architectures that are checked. It has the manifests' images too.
    pub plan: Plan,
    pub has_lists: bool,
    pub lock: Lock,
    pub pulls: Pulls,
    /// The images with `tags:` whose choice the lock does not have.
    pub ranges: Vec<Want<Image>>,
    /// The components that have `manifests:`, and whether all that those use could be told.
    pub deployed: BTreeSet<String>,
    pub deployed_known: bool,
}

impl Needs {
    /// What a plan asks for by itself, with no pins.
    pub fn of(plan: Plan) -> Self {
        let (lock, pulls, ranges, deployed) = Default::default();
        Self { plan, has_lists: true, lock, pulls, ranges, deployed, deployed_known: true }
    }

    /// What nodes will pull.
    pub fn pulls(&self) -> &[Pull] {
        self.pulls.get(&self.plan, &self.lock)
    }

    /// The plan with its `tags:` that have no choice yet, for asking the sources.
    pub fn whole_plan(&self) -> Result<Plan> {
        let mut plan = self.plan.clone();
        plan.images.extend(self.ranges.iter().cloned());
        plan.merge_equal().map(|()| plan)
    }

    /// Every place that needs each name, where that may be more than its entry.
    pub fn places(&self) -> HashMap<(String, Arch), &Subject> {
        self.pulls().iter().map(|pull| ((pull.image.name(), pull.arch), &pull.subject)).collect()
    }
}
