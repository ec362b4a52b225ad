//! Finds the `verify:` rules that match nothing.
//!
//! Such a rule most likely has a mistake in its pattern, and then the images that it was meant for are taken
//! with no signature.

use crate::check::finding::{Finding, Reason, Subject};
use crate::kinds::chart;
use crate::lock::document::Lock;
use crate::model::reference::Reference;
use crate::plan::Plan;
use crate::plan::signatures::SignatureRule;

const IDLE: &str = "this `verify:` rule matches no image or OCI chart";

/// Whether [`idle_rules`] has made this finding.
pub fn is_of_idle_rule(finding: &Finding) -> bool {
    finding.message == IDLE
}

/// A finding for each rule that matches no image or OCI chart of `plan`, and none of the `others`. A rule
/// for some tags counts as matching if its repository does, since it may be meant for later tags.
pub fn idle_rules<'a>(plan: &Plan, lock: &Lock, others: impl Iterator<Item = &'a Reference>) -> Vec<Finding> {
    if plan.signature_rules.rules.is_empty() {
        return Vec::new();
    }
    let mut names = Vec::from_iter(others.cloned());
    names.extend(plan.images.iter().flat_map(|want| want.names()).cloned());
    // An earlier run with `--manifests` has led to these.
    let scanned = lock.images.iter().filter(|(_, pins)| pins.scanned);
    names.extend(scanned.filter_map(|(name, _)| name.parse::<Reference>().ok()));
    for want in &plan.charts {
        names.extend(chart::demands::repositories(want, lock.charts.get(&want.label()), None));
    }
    let is_idle = |rule: &&SignatureRule| !names.iter().any(|name| rule.matches_repository(name));
    plan.signature_rules.rules.iter().filter(is_idle).map(finding).collect()
}

fn finding(rule: &SignatureRule) -> Finding {
    let problem = Reason::Unresolved.because(IDLE).hint(
        "correct its `match:`, in which `quay.io/team/*` stands for all below that path; or waive this finding",
    );
    Subject::new("image", &rule.pattern, None, &rule.demand.origin).fails(problem)
}
