//! Decides which versions of Kubernetes a chart is rendered for, when the lists install more than one.
//!
//! A *component* is a named group of entries. Its version is the highest that it, or a component that it
//! depends on, installs.

use std::collections::{BTreeMap, BTreeSet};

/// The versions of Kubernetes that some lists, or one site's part of them, install.
#[derive(Clone, Debug, Default)]
pub struct KubeVersions {
    /// Such as `v1.34.3`, or `v1.34.3+k3s1` as k3s reports it.
    pub highest: Option<String>,
    by_component: BTreeMap<String, String>,
}

impl KubeVersions {
    pub fn new(highest: Option<String>, mut by_component: BTreeMap<String, String>) -> Self {
        // An image of k3s shows only the plain version, which is no other than that of the release.
        let all = BTreeSet::from_iter(by_component.values().cloned());
        for version in by_component.values_mut() {
            let prefix = format!("{version}+");
            if let Some(release) = all.iter().rfind(|other| other.starts_with(&prefix)) {
                version.clone_from(release);
            }
        }
        Self { highest, by_component }
    }

    /// One version that the user has stated, which holds for every component.
    pub fn stated(version: String) -> Self {
        Self { highest: Some(version), by_component: BTreeMap::new() }
    }

    pub fn are_several(&self) -> bool {
        BTreeSet::from_iter(self.by_component.values()).len() > 1
    }

    /// The versions of the clusters that may run something. `users` are the components that need it, and
    /// `chosen` those that the run is for. What is tied to no cluster may run on each.
    pub fn of(&self, users: &BTreeSet<String>, chosen: &BTreeSet<String>) -> BTreeSet<&String> {
        for components in [&(users & chosen), chosen, users] {
            let versions =
                BTreeSet::from_iter(components.iter().filter_map(|name| self.by_component.get(name)));
            if !versions.is_empty() {
                return versions;
            }
        }
        self.by_component.values().collect()
    }
}
