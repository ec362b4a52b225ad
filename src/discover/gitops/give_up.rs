//! Breaks the deadlock when every task waits for a Kubernetes resource that has not turned up.
//!
//! A *task* works out what one resource, such as a Flux `Kustomization`, would deploy, and an *attempt* is
//! one try at it. It waits if it refers to something, such as a ConfigMap, that no task has *applied*
//! (deployed) yet. When all wait, some task must *give up* and go on without. Each is tried that way, and
//! this file chooses whose result is kept. Where one may apply what the others wait for, only that one is
//! chosen.

use std::collections::{BTreeSet, HashMap};

use super::Role;
use super::attempt::{AttemptOutput, Patience};
use super::resources::{Handle, Resource};
use super::unknowns::Unknowns;

/// The result of an attempt, before the follower takes it or drops it.
pub struct Tentative {
    pub output: AttemptOutput,
    /// Whether the attempt ran to its end. If not, it waits.
    pub is_finished: bool,
    /// Whether the attempt was made with [`Patience::None`].
    pub has_given_up: bool,
    /// The resources that it would apply, as others refer to them.
    provides: BTreeSet<Handle>,
    /// Whether it would add tasks that may apply more.
    leads_further: bool,
    /// Whether giving up seems to cost a finding.
    has_doubts: bool,
}

impl Tentative {
    pub fn new(output: AttemptOutput, is_finished: bool, patience: Patience, unknowns: &Unknowns) -> Self {
        let resources = || output.applied_resources.iter().map(|(resource, _)| resource);
        let applies_more = |resource: &Resource| match resource.role() {
            Some(Role::AppliesFiles) => true,
            Some(Role::InstallsChart) => resource.lineage.rendered,
            _ => false,
        };
        let mut images = output.applied_resources.iter().flat_map(|(_, sighting)| &sighting.images);
        let has_doubts = output.steps.iter().any(|step| !step.problems.is_empty())
            || images.any(|found| !unknowns.in_text(&found.text).is_empty())
            || resources().any(|resource| !unknowns.in_node(&resource.node).is_empty());
        let provides = resources().flat_map(Resource::handles).collect();
        let leads_further = resources().any(applies_more);
        let has_given_up = patience == Patience::None;
        Self { output, is_finished, has_given_up, provides, leads_further, has_doubts }
    }

    /// Whether another attempt would find the same, until a resource that this one missed is applied.
    pub fn is_worth_keeping(&self) -> bool {
        self.is_finished && self.has_given_up && !self.output.awaits_all
    }
}

/// The positions of the tasks that give up next. Empty if sources must be fetched before that can be told.
pub fn choose(all: &[&Tentative]) -> Vec<usize> {
    let mut providers = HashMap::<&Handle, Vec<usize>>::new();
    for (position, tentative) in all.iter().enumerate().filter(|(_, tentative)| tentative.is_finished) {
        for handle in &tentative.provides {
            providers.entry(handle).or_default().push(position);
        }
    }
    let mut is_awaited = vec![false; all.len()];
    let mut awaits_another = vec![false; all.len()];
    for (position, tentative) in all.iter().enumerate() {
        let found = tentative.output.missed.iter().filter_map(|handle| providers.get(handle)).flatten();
        for provider in found.filter(|provider| **provider != position) {
            is_awaited[*provider] = true;
            awaits_another[position] = true;
        }
    }
    // `false` sorts first. So the best task to give up waits for no other, and loses nothing by it.
    let order = |position: &usize| {
        let tentative = all[*position];
        (awaits_another[*position], tentative.output.awaits_all, tentative.has_doubts)
    };
    let awaited = (0..all.len()).filter(|position| is_awaited[*position]).min_by_key(order);
    if awaited.is_none() && all.iter().any(|tentative| !tentative.is_finished) {
        return Vec::new();
    }
    let any_awaits_all = all.iter().any(|tentative| tentative.output.awaits_all);
    let leads_further = |position: &usize| any_awaits_all || all[*position].leads_further;
    let leading = || (0..all.len()).filter(leads_further).min_by_key(order);
    // If no task can help another, the order makes no difference.
    awaited.or_else(leading).map_or_else(|| Vec::from_iter(0..all.len()), |position| vec![position])
}
