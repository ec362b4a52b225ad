//! The image names in an operator's own program.

use std::collections::BTreeSet;

use crate::fetch::job::Job;
use crate::lock::document::Lock;
use crate::model::reference::Reference;
use crate::plan::Plan;

pub async fn look(_job: &Job, _plan: &Plan, _operators: &[Reference]) {}

pub fn offered(_lock: &Lock, _operator: &Reference) -> BTreeSet<String> {
    BTreeSet::new()
}
