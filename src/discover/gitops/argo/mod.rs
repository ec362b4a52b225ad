//! Support for Argo CD: its `Application`, and its `ApplicationSet`, which makes Applications from a
//! template.
//!
//! stowage *follows* such a resource: it works out what the resource would deploy, in order to mirror the
//! images and sources that this needs. This file says which kinds are Argo CD's, and hands each to the file
//! that follows it. An [`Attempt`] is one try at following one resource, and collects what is found.

mod application;
mod application_set;
mod cluster_hint;
mod clusters;
mod directory;
mod environment;
mod functions;
mod generation;
mod generators;
mod git_generator;
mod helm;
mod in_use;
mod instance_name;
mod lfs;
mod merge;
mod parameters;
mod patterns;
mod source;

use super::attempt::{Attempt, AttemptResult};
use super::resources::Resource;
use super::{Deployer, DeployerList, Role};

/// The deployer for Argo CD.
pub struct ArgoCd;

impl Deployer for ArgoCd {
    fn role(&self, group: &str, kind: &str) -> Option<Role> {
        match (group, kind) {
            ("argoproj.io", "Application" | "ApplicationSet") => Some(Role::AppliesFiles),
            _ => None,
        }
    }

    fn is_named_in(&self, text: &str) -> bool {
        text.contains("kind: Application")
    }

    /// The Applications of an ApplicationSet become known when it is followed.
    fn generated_by(&self, _resource: &Resource) -> Option<Vec<(String, String)>> {
        None
    }

    fn lists_in_cluster(&self) -> &'static [DeployerList] {
        &in_use::LISTS
    }

    fn follow(&self, attempt: &mut Attempt<'_>, resource: &Resource) -> AttemptResult {
        match resource.kind() {
            "ApplicationSet" => attempt.application_set(resource),
            _ => {
                attempt.application(resource)?;
                attempt.report_late_clusters();
                Ok(())
            }
        }
    }
}
