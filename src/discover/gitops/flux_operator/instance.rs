//! Works out what the Flux Operator's `FluxInstance` deploys: Flux's own controllers, and the source and
//! `Kustomization` that its `sync` stands for.
//!
//! stowage *follows* such a resource: it works out what the resource would deploy, in order to mirror the
//! images and sources that this needs. An [`Attempt`] is one try at following one resource, and collects what
//! is found. To *apply* a resource is only to record that the cluster would get it. A *step* is a part of the
//! work that can fail without ending the rest.

use serde_json::json;

use crate::discover::gitops::attempt::{Attempt, AttemptResult, Document, Namespace, broken};
use crate::discover::gitops::resources::Resource;
use crate::discover::gitops::{Reach, go_template};
use crate::util::yaml::{self, Node};

impl Attempt<'_> {
    /// The operator builds the controllers and the `sync` together. Here each is a step of its own, so that
    /// a doubt about the controllers does not hide all that the `sync` deploys.
    pub(super) fn flux_instance(&mut self, instance: &Resource) -> AttemptResult {
        self.as_own_step(|attempt| {
            let (deployments, images) = attempt.controllers(instance)?;
            attempt.apply_patched(instance, deployments, images)
        })?;
        if instance.node.at("spec.sync").is_null() {
            return Ok(());
        }
        self.apply_patched(instance, sync_resources(instance)?, Vec::new())
    }

    /// Applies resources with the instance's patches, and then Kustomize's `images`.
    fn apply_patched(
        &mut self,
        instance: &Resource,
        mut nodes: Vec<Node>,
        images: Vec<Node>,
    ) -> AttemptResult {
        let mut patches =
            Vec::from_iter(instance.node.at("spec.kustomize.patches").items().iter().map(with_target));
        patches.retain(|patch| nodes.iter().any(|node| may_change(patch, node)));
        if !patches.is_empty() {
            self.require_reach(Reach::Local, "its patches are not applied")?;
            let mut overlay = Node::NULL;
            overlay.append("patches", patches);
            overlay.append("images", images);
            let text = Vec::from_iter(nodes.iter().map(Node::to_yaml)).join("---\n");
            self.output.built = true;
            nodes = nodes_in(&self.post_render(&text, &overlay)?)?;
        }
        let documents = nodes.into_iter().map(|node| Document { node, place: None, written: None });
        let namespace = Some(&*instance.namespace).filter(|namespace| !namespace.is_empty());
        self.apply(documents.collect(), None, Namespace::Forced(namespace));
        Ok(())
    }
}

fn nodes_in(text: &str) -> AttemptResult<Vec<Node>> {
    Ok(Document::all_in(text, None)?.into_iter().map(|document| document.node).collect())
}

fn sync_resources(instance: &Resource) -> AttemptResult<Vec<Node>> {
    let sync = instance.node.at("spec.sync");
    if let Some(key) = ["kind", "url", "ref"].into_iter().find(|key| sync.word(key).is_none()) {
        return broken(format!("its `sync` has no `{key}`"));
    }
    let namespace = if instance.namespace.is_empty() { "flux-system" } else { &instance.namespace };
    let mut data = json!({"name": sync.word("name").unwrap_or(namespace), "namespace": namespace});
    for key in ["kind", "url", "ref", "path", "pullSecret", "provider"] {
        data[key] = sync.word(key).unwrap_or_default().into();
    }
    nodes_in(&go_template::render(include_str!("sync.yaml"), &data, &go_template::Settings::default())?)
}

/// Gives a patch that has no `target` the resource that it names as one. Only a part of what the operator builds
/// is built here, and Kustomize fails if such a patch finds nothing.
fn with_target(patch: &Node) -> Node {
    let mut copy = patch.clone();
    if patch.at("target").is_null()
        && let Ok(named) = yaml::first(patch.at("patch").text().unwrap_or_default(), "a patch")
        && named.word("kind").is_some()
    {
        let mut target = Node::NULL;
        target.set("kind", named.at("kind").clone());
        target.set("name", named.at("metadata.name").clone());
        copy.set("target", target);
    }
    copy
}

/// Whether a patch's target may be of this resource's kind. A kind may be a regular expression.
fn may_change(patch: &Node, resource: &Node) -> bool {
    let plain_kind = patch.word("target.kind").filter(|kind| kind.chars().all(char::is_alphanumeric));
    plain_kind.is_none_or(|kind| resource.word("kind") == Some(kind))
}
