//! Works out what a Flux `Kustomization` deploys: it builds a folder of a source, such as a Git repository,
//! with the resource's own patches, and fills in the variables of `postBuild`.
//!
//! stowage *follows* such a resource: it works out what the resource would deploy, in order to mirror the
//! images and sources that this needs. An [`Attempt`] is one try at following one resource, and collects what
//! is found. An *unknown* value is one that only the cluster can read, such as a variable from an encrypted
//! Secret.

use std::collections::HashSet;
use std::path::Path;

use super::strategic;
use super::substitute::Variables;
use crate::discover::gitops::attempt::{Attempt, AttemptResult};
use crate::discover::gitops::hash::is_deployable;
use crate::discover::gitops::resources::{Resource, handle};
use crate::discover::scan::kustomize::inside;
use crate::util::yaml::Node;

impl<'a> Attempt<'a> {
    pub(super) fn flux_kustomization(&mut self, resource: &Resource) -> AttemptResult {
        let spec = &self.with_settled(resource.node.at("spec"), &["path", "components"])?;
        self.doubt_selectors(spec);
        let variables = self.variables(resource)?;
        let path = spec.word("path").unwrap_or_default();
        let tree = self.flux_tree(spec.at("sourceRef"), &resource.namespace, path)?;
        let folder = self.open(&tree.at(path))?;
        let keys = ["patches", "images", "namePrefix", "nameSuffix", "patchesJson6902"];
        let mut edits = Node::map(keys.map(|key| (key, spec.at(key).clone())));
        edits.set("namespace", spec.at("targetNamespace").clone());
        edits.append("patches", strategic(spec));
        for component in spec.at("components").items() {
            let written = component.text().unwrap_or_default();
            if !spec.is_on("ignoreMissingComponents") || self.reach(&folder, written)?.is_some() {
                edits.append("components", [component.clone()]);
            }
        }
        if !self.has_kustomization(&folder) {
            let resources = self.manifests_below(&folder)?;
            edits
                .set("resources", Node::list(resources.iter().map(|name| Node::string(format!("./{name}")))));
        }
        self.kustomize(&folder, &edits, None, &mut |node| variables.fill(node))?;
        self.label_applied(spec.at("commonMetadata"));
        variables.check_size()
    }

    fn has_kustomization(&mut self, folder: &Path) -> bool {
        inside(folder).is_some_and(|file| !self.is_filtered_out(&file))
    }

    /// What Flux lists in the Kustomization that it writes for a folder without one: each YAML file below it,
    /// and each folder that has a Kustomization in place of its files.
    fn manifests_below(&mut self, top: &Path) -> AttemptResult<Vec<String>> {
        let mut names = Vec::new();
        let mut listed = HashSet::new();
        let mut open = vec![(String::new(), top.to_owned())];
        while let Some((prefix, folder)) = open.pop() {
            for (name, path) in self.all_files(&folder, |below| inside(below).is_none())? {
                let name = format!("{prefix}{name}");
                let is_yaml = name.ends_with(".yaml") || name.ends_with(".yml");
                let is_hidden = name.split('/').any(|part| part.starts_with('.'));
                if path.is_dir() && !self.has_kustomization(&path) {
                    // A link may lead back up, and only a folder further down is sure to end the search.
                    let is_deeper = path.starts_with(&folder) && path != folder;
                    open.extend(is_deeper.then(|| (format!("{name}/"), path)));
                } else if path.is_dir() || (is_yaml && (!is_hidden || is_deployable(&path))) {
                    // Kustomize would refuse the same resources a second time, through a link.
                    names.extend(listed.insert(path).then_some(name));
                }
            }
        }
        names.sort();
        Ok(names)
    }

    /// Reports the unknown values that choose which images and resources an overlay changes.
    pub(super) fn doubt_selectors(&mut self, overlay: &Node) {
        for (list, selector) in [("images", "name"), ("patches", "target")] {
            for item in overlay.at(list).items() {
                for value in self.shared.unknowns.in_node(item.at(selector)).values() {
                    self.note(value.problem());
                }
            }
        }
    }

    /// The variables of `postBuild`.
    fn variables(&mut self, resource: &Resource) -> AttemptResult<Variables<'a>> {
        let settings = resource.node.at("spec.postBuild");
        let shared = self.shared;
        let mut variables = Variables::new(&shared.unknowns, &shared.roots.options.variables);
        for from in settings.at("substituteFrom").items() {
            variables.add(self.contents(handle(from, &resource.namespace))?, from.is_on("optional"));
        }
        for (name, value) in settings.at("substitute").entries() {
            variables.set(name, value.text().unwrap_or_default());
        }
        let always = settings.word("substituteStrategy") == Some("Always");
        variables.applies = !settings.is_null() && (always || !variables.is_empty());
        Ok(variables)
    }
}
