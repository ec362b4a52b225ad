//! Finds the resources, such as Flux's `Kustomization`s, that wait for each other through `dependsOn`.
//!
//! A cluster would never deploy them, so `preflight` reports each cycle. The report is made from *steps*,
//! each of which has what was found for one resource. A resource is *applied* if the cluster would get it,
//! and has a *role* if it is one of a deployment tool's.

use std::collections::HashSet;

use super::follower::step_of;
use super::resources::{Resource, handle};
use super::{Cause, Problem, SharedState, Step};
use crate::util::graph;

impl SharedState {
    /// The positions of the applied resources that a resource's `dependsOn` refers to.
    fn dependencies_of(&self, resource: &Resource) -> Vec<usize> {
        let mut positions = Vec::new();
        for reference in resource.node.at("spec.dependsOn").items() {
            let [_, namespace, name] = handle(reference, &resource.namespace);
            let found = self.resources.find(&resource.lineage, [resource.kind(), namespace, name], false);
            positions.extend(found.first());
        }
        positions
    }

    /// Returns a step with a problem for each cycle in `dependsOn`. A cluster would never apply the members
    /// of one.
    pub(super) fn cycles(&self) -> Vec<Step> {
        let all = &self.resources.all;
        let mut steps = Vec::new();
        let mut reported = HashSet::new();
        let members = Vec::from_iter(
            (0..all.len()).filter(|index| !all[*index].unapplied && all[*index].role().is_some()),
        );
        loop {
            // The members of a reported cycle are given no dependencies, so that the next search finds
            // another.
            let needs = |index: usize| {
                if reported.contains(&index) { Vec::new() } else { self.dependencies_of(&all[index]) }
            };
            let Some(cycle) = graph::cycle(members.iter().copied(), needs) else { return steps };
            let titles = Vec::from_iter(cycle.iter().chain(&cycle[..1]).map(|index| all[*index].title()));
            let problem = Problem::new(
                Cause::Broken,
                format!("`dependsOn` has a cycle: {}", titles.join(" -> ")),
                "remove one of these dependencies",
            );
            steps.push(Step { problems: vec![problem], ..step_of(&all[cycle[0]]) });
            reported.extend(cycle);
        }
    }
}
