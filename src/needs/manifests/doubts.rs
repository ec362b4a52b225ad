//! What `download` does when it cannot tell all the images that Kubernetes manifests need.
//!
//! A *doubt* is either a resource whose deployment could not be worked out, or an *unsettled operator*: a
//! workload that creates pods by itself, from images that are not known. `preflight` fails on a doubt.
//! `download` mostly only warns, and fetches what is known.
//!
//! A *waiver* is a line in a list that lets a doubt pass. The lock file *ties* it to the causes that it first
//! met, so that it does not hide a different trouble later.

use std::collections::HashSet;

use super::group::Group;
use crate::check::finding::Finding;
use crate::check::waive::{Waivers, merge_by_input};
use crate::discover::gitops::Cause;
use crate::fetch::job::Job;
use crate::lock::pins::PinKey;
use crate::needs::operators::Unsettled;
use crate::util::error::Error;

/// Warns of each doubt. Returns the failures: a render's, and any of a chart that is listed to be rendered.
pub fn report(job: &Job, groups: &[Group], operators: &[Unsettled], waivers: &Waivers) -> Vec<Error> {
    let mut errors = Vec::new();
    let mut doubts = Vec::new();
    let mut waived = Vec::new();
    for group in groups {
        for (step, problem) in group.problems() {
            let finding = group.finding_of(step, problem, None);
            let is_failure = problem.cause == Cause::Failed || group.is_listed_chart(step);
            match waivers.excuse_of(&finding) {
                Some(why) => waived.push(Finding { waived_by: Some(why.to_owned()), ..finding }),
                None if is_failure => {
                    errors.push(problem.error().context(&finding.name).at(group.roots.origin(step)));
                }
                None => doubts.push(finding),
            }
        }
    }
    let of_operators = operators.iter().map(|operator| operator.finding(None));
    let of_operators = of_operators.chain(groups.iter().flat_map(|group| group.orphan_findings(None)));
    doubts.extend(of_operators.filter(|finding| waivers.excuse_of(finding).is_none()));
    merge_by_input(&mut doubts);
    merge_by_input(&mut waived);

    let describe =
        |finding: &Finding| format!("{}: {}: {}", finding.found_in[0], finding.name, finding.message);
    for finding in &waived {
        let why = finding.waived_by.as_deref().unwrap_or_default();
        job.reporter.note(&format!("waived: {}: {why}", describe(finding)));
    }
    let mut said = HashSet::new();
    for finding in &doubts {
        let warning = format!("{}; {}", describe(finding), finding.hint.as_deref().unwrap_or_default());
        if said.insert(warning.clone()) {
            job.reporter.warn(&warning);
        }
    }
    errors
}

/// Notes in the lock which causes each waiver meets, unless the lock says so already.
pub fn tie_waivers(job: &mut Job, groups: &[Group], operators: &[Unsettled], waivers: &Waivers) {
    if job.options.locked {
        // The lock is not to change, so even the causes of a waiver that is gone stay in it.
        job.expanded.extend(job.lock.waivers.keys().map(|key| PinKey::new("waivers", key, None)));
        return;
    }
    let mut findings = Vec::from_iter(operators.iter().map(|operator| operator.finding(None)));
    for group in groups {
        findings.extend(group.findings());
        // A waiver that names a resource with no trouble is tied to no cause, so it covers no later one.
        let resources = group.steps().iter().filter(|step| !step.chain.is_empty());
        findings.extend(resources.map(|step| group.subject(step, None).warning("", "")));
    }
    for (key, causes) in waivers.causes_after(&findings) {
        job.expanded.insert(PinKey::new("waivers", &key, None));
        if job.lock.waivers.get(&key) != Some(&causes) {
            job.repin(move |lock| drop(lock.waivers.insert(key.clone(), causes.clone())));
        }
    }
}
