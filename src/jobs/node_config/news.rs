//! Finds what a change of a store means for the nodes that were set up before it.

use std::collections::BTreeSet;

use serde::Serialize;

use super::facts::Facts;
use super::{Site, kubeadm};
use crate::discover::kubeadm::OWN;

/// One reason to run `node-config` again.
#[derive(Serialize)]
pub struct NodeChange {
    pub reason: Reason,
    /// The registry, image, version, distro or host.
    pub name: String,
}

/// What is new.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Registry,
    PauseImage,
    Kubernetes,
    Distro,
    RpmKeys,
    OwnRpms,
    SubmoduleHost,
}

impl std::fmt::Display for NodeChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = &self.name;
        match self.reason {
            Reason::Registry => write!(f, "the registry {name} is new"),
            Reason::PauseImage => write!(f, "the pause image is now {name}"),
            Reason::Kubernetes => write!(f, "the newest Kubernetes is now {name}"),
            Reason::Distro => write!(f, "the distro {name} is new"),
            Reason::RpmKeys => write!(f, "the rpm keys of {name} have changed"),
            Reason::OwnRpms => write!(f, "{name} has its first rpm of the site's own"),
            Reason::SubmoduleHost => write!(f, "Git submodules or LFS objects now come from {name}"),
        }
    }
}

/// What nodes' files must say `after` a change, and did not say `before` it. What has only gone harms no node.
pub fn between(before: Facts, after: Facts) -> Vec<NodeChange> {
    let before = Site::preview(before);
    let after = Site::preview(after);
    let mut changes = Vec::new();
    let mut add = |reason, name: &str| changes.push(NodeChange { reason, name: name.into() });
    for registry in after.registries().difference(&before.registries()) {
        add(Reason::Registry, registry);
    }
    let old_pause = kubeadm::sandbox(&before, false);
    if let Some(pause) = kubeadm::sandbox(&after, false).filter(|new| Some(new) != old_pause.as_ref()) {
        add(Reason::PauseImage, &pause);
    }
    let old_version = newest_kubernetes(&before.facts);
    if let Some(version) = newest_kubernetes(&after.facts).filter(|new| Some(new) != old_version.as_ref()) {
        add(Reason::Kubernetes, &format!("v{version}"));
    }
    for distro in &after.facts.distros {
        let Some(old) = before.facts.distros.iter().find(|old| old.name == distro.name) else {
            add(Reason::Distro, &distro.name);
            continue;
        };
        // The same keys may come in another order.
        if BTreeSet::from_iter(old.keys.lines()) != BTreeSet::from_iter(distro.keys.lines()) {
            add(Reason::RpmKeys, &distro.name);
        }
        if distro.has_own_rpms && !old.has_own_rpms {
            add(Reason::OwnRpms, &distro.name);
        }
    }
    let rewrites = after.facts.git_rewrites.iter();
    let new = rewrites.filter(|(start, _)| !before.facts.git_rewrites.contains_key(*start));
    for host in BTreeSet::from_iter(new.filter_map(|(_, path)| path.split('/').next())) {
        add(Reason::SubmoduleHost, host);
    }
    changes
}

fn newest_kubernetes(facts: &Facts) -> Option<semver::Version> {
    let servers = facts.named_images().filter(|(name, _)| name.repository == OWN[0]);
    servers.filter_map(|(name, _)| semver::Version::parse(name.tag?.strip_prefix('v')?).ok()).max()
}
