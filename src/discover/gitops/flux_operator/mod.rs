//! Support for the Flux Operator: its `FluxInstance`, which installs Flux, and its `ResourceSet`, which makes
//! resources from templates.
//!
//! stowage *follows* such a resource: it works out what the resource would deploy, in order to mirror the
//! images and sources that this needs. This file says which kinds are the operator's, and hands each to the
//! file that follows it. An [`Attempt`] is one try at following one resource, and collects what is found.

mod distribution;
mod in_use;
mod inputs;
mod instance;
mod resource_set;

use super::attempt::{Attempt, AttemptResult};
use super::resources::Resource;
use super::{Deployer, DeployerList, Role};

const GROUP: &str = "fluxcd.controlplane.io";
const PROVIDER: &str = "ResourceSetInputProvider";

/// The deployer for the Flux Operator.
pub struct FluxOperator;

impl Deployer for FluxOperator {
    fn role(&self, group: &str, kind: &str) -> Option<Role> {
        match (group, kind) {
            (GROUP, "FluxInstance" | "ResourceSet") => Some(Role::AppliesFiles),
            (GROUP, PROVIDER) => Some(Role::Supports),
            _ => None,
        }
    }

    fn is_named_in(&self, text: &str) -> bool {
        text.contains("fluxcd.controlplane.io/v")
    }

    /// What these resources make becomes known when they are followed.
    fn generated_by(&self, _resource: &Resource) -> Option<Vec<(String, String)>> {
        None
    }

    fn lists_in_cluster(&self) -> &'static [DeployerList] {
        &in_use::LISTS
    }

    fn follow(&self, attempt: &mut Attempt<'_>, resource: &Resource) -> AttemptResult {
        // No file has the resources that the operator makes, so no patch can point them to a mirror.
        attempt.lineage.rendered = true;
        match resource.kind() {
            "FluxInstance" => attempt.flux_instance(resource),
            "ResourceSet" => attempt.resource_set(resource),
            // A provider that no ResourceSet uses deploys nothing.
            _ => Ok(()),
        }
    }
}
