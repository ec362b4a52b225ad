//! The labels and annotations that Kustomize or a deployer gives to all that it applies. A selector may look
//! for them.

use super::attempt::Attempt;
use crate::util::yaml::Node;

/// What a Kustomization adds to the `metadata` of each of its resources.
pub fn added_by(kustomization: &Node) -> Node {
    let mut labels = Node::NULL;
    let listed = kustomization.at("labels").items().iter().map(|item| item.at("pairs"));
    for (name, value) in listed.chain([kustomization.at("commonLabels")]).flat_map(Node::entries) {
        labels.set(name, value.clone());
    }
    Node::map([("labels", labels), ("annotations", kustomization.at("commonAnnotations").clone())])
}

/// Gives a resource the `labels` and `annotations` of `common`, which beat its own.
pub fn add(resource: &mut Node, common: &Node) {
    let Some(metadata) = resource.get_mut("metadata") else { return };
    for key in ["labels", "annotations"] {
        if common.at(key).entries().is_empty() {
            continue;
        }
        let mut all = metadata.at(key).clone();
        for (name, value) in common.at(key).entries() {
            all.set(name, value.clone());
        }
        metadata.set(key, all);
    }
}

impl Attempt<'_> {
    /// Does [`add`] for each resource that this attempt has applied.
    pub(super) fn label_applied(&mut self, common: &Node) {
        for (resource, _) in &mut self.output.applied_resources {
            add(&mut resource.node, common);
        }
    }
}
