//! Support for Flux: its `Kustomization`, its `HelmRelease` and the sources that they refer to.
//!
//! stowage *follows* such a resource: it works out what the resource would deploy, in order to mirror the
//! images and sources that this needs. This file says which kinds are Flux's, and hands each to the file that
//! follows it. An [`Attempt`] is one try at following one resource, and collects what is found.

mod expand;
mod generator;
mod helm_release;
mod in_use;
mod kustomization;
mod sources;
mod substitute;
mod target_path;
mod values;
mod verify;

use super::attempt::{Attempt, AttemptResult};
use super::resources::Resource;
use super::{Deployer, DeployerList, Role};
use crate::util::yaml::Node;

/// The deployer for Flux 2.
pub struct Flux;

impl Deployer for Flux {
    fn role(&self, group: &str, kind: &str) -> Option<Role> {
        match (group.strip_suffix(".toolkit.fluxcd.io")?, kind) {
            ("kustomize", "Kustomization") => Some(Role::AppliesFiles),
            ("helm", "HelmRelease") => Some(Role::InstallsChart),
            ("source", "GitRepository" | "OCIRepository" | "HelmRepository" | "HelmChart") => {
                Some(Role::Supports)
            }
            ("source", "Bucket") => Some(Role::NotFollowed("Flux")),
            _ => None,
        }
    }

    fn is_named_in(&self, text: &str) -> bool {
        text.contains("toolkit.fluxcd.io/v")
    }

    fn generated_by(&self, resource: &Resource) -> Option<Vec<(String, String)>> {
        if resource.kind() != "ArtifactGenerator" {
            return None;
        }
        let artifacts = resource.node.at("spec.artifacts").items();
        let names = artifacts.iter().map(|artifact| artifact.word("name").unwrap_or(resource.name()));
        Some(names.map(|name| ("ExternalArtifact".to_owned(), name.to_owned())).collect())
    }

    fn lists_in_cluster(&self) -> &'static [DeployerList] {
        &in_use::LISTS
    }

    fn follow(&self, attempt: &mut Attempt<'_>, resource: &Resource) -> AttemptResult {
        match resource.kind() {
            "Kustomization" => attempt.flux_kustomization(resource),
            "HelmRelease" => attempt.flux_release(resource),
            _ => attempt.flux_source(resource),
        }
    }
}

/// Turns the `patchesStrategicMerge` of Flux's older APIs into items of `patches`.
fn strategic(spec: &Node) -> impl Iterator<Item = Node> {
    spec.at("patchesStrategicMerge")
        .items()
        .iter()
        .map(|patch| Node::map([("patch", Node::string(patch.to_yaml()))]))
}
