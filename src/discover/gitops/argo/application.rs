//! Works out what an Argo CD `Application` deploys. Each of its sources is a Helm chart, a Kustomization or a
//! folder of Kubernetes manifests.
//!
//! stowage *follows* such a resource: it works out what the resource would deploy, in order to mirror the
//! images and sources that this needs. An [`Attempt`] is one try at following one resource, and collects what
//! is found. It *waits*, and is made again later, if a source has not been fetched yet. A *step* is a part of
//! the work that can fail without ending the rest.

use std::path::Path;

use super::environment::Environment;
use super::source::{Tool, submodules};
use super::{instance_name, merge};
use crate::discover::argo_settings::ArgoPlugin;
use crate::discover::gitops::attempt::{Attempt, AttemptResult, Interruption, broken, unknown};
use crate::discover::gitops::resources::Resource;
use crate::discover::gitops::tree::{Tree, TreePath};
use crate::discover::gitops::{Cause, Problem, Reach};
use crate::util::wording::excerpt;
use crate::util::yaml::{Node, Value};

/// The sources in an Application's `spec`.
pub fn sources_in(spec: &Node) -> &[Node] {
    match spec.at("sources").items() {
        [] => spec.get("source").map_or(&[][..], std::slice::from_ref),
        several => several,
    }
}

impl Attempt<'_> {
    /// Follows each source of an Application as a step of its own.
    pub(super) fn application(&mut self, resource: &Resource) -> AttemptResult {
        let spec = resource.node.at("spec");
        if !spec.at("sourceHydrator").is_null() {
            return unknown("its `sourceHydrator` is not followed");
        }
        let sources = sources_in(spec);
        if sources.is_empty() {
            return broken("it has no `source` or `sources`");
        }
        // Try every source before waiting, so that all are fetched in one round.
        let mut waits = false;
        for source in sources {
            waits |= self.as_own_step(|attempt| attempt.argo_source(resource, source, sources)).is_err();
        }
        if waits { Err(Interruption::Waits) } else { Ok(()) }
    }

    /// Follows one source. `all` are the Application's sources.
    fn argo_source(&mut self, resource: &Resource, source: &Node, all: &[Node]) -> AttemptResult {
        let is_chart = source.word("chart").is_some();
        let path = source.word("path").filter(|_| !is_chart).unwrap_or_default();
        let location = self.argo_tree(resource, source, path)?.at(path);
        // Among several sources, a repository with no path is only there for the others to refer to.
        let is_one_of_several = !resource.node.at("spec.sources").items().is_empty();
        let is_artifact = source.word("repoURL").is_some_and(|url| url.starts_with("oci://"));
        if is_one_of_several && !is_chart && path.is_empty() && (!is_artifact || source.get("ref").is_some())
        {
            return Ok(());
        }
        if self.instance_name(resource).leaves_in_doubt(source) {
            self.note(instance_name::not_known());
        }
        let stated = Tool::stated_in(source)?;
        if is_chart && matches!(stated, None | Some(Tool::Helm)) {
            let release = self.argo_release(resource, source, location, all)?;
            return self.release(&release);
        }
        if stated == Some(Tool::Helm) && matches!(location.tree, Tree::Remote(_)) {
            return self.fetched_folder_with_helm(resource, source, location, all);
        }
        self.open(&location)?;
        let overridden = self.overridden(resource, source, &location)?;
        self.argo_folder(resource, overridden.as_ref().unwrap_or(source), location, all)
    }

    /// Follows a chart in a folder of a fetched source. Unless a file in that folder overrides the source, the
    /// render's key needs nothing that is fetched, so that a run with no sources can find it in the lock.
    fn fetched_folder_with_helm(
        &mut self,
        resource: &Resource,
        source: &Node,
        location: TreePath,
        all: &[Node],
    ) -> AttemptResult {
        if self.shared.reach == Reach::Sources
            && let Some(overridden) = self.overridden(resource, source, &location)?
        {
            return self.argo_folder(resource, &overridden, location, all);
        }
        let mut release = self.argo_release(resource, source, location, all)?;
        // These files are absent. Naming them makes the key differ from that of any render that they override.
        let instance = self.instance_name(resource);
        for name in instance.override_files() {
            release.obstacles.push((release.chart.join(&name), format!("its {name} is not a file")));
        }
        if let Some(name) = instance.alternative.as_deref().map(instance_name::override_file) {
            let message = format!("its {name} counts unless Argo CD runs in its namespace");
            release.obstacles.push((release.chart.join(&name), message));
        }
        release.obstacles.push(submodules(&release.chart));
        self.release(&release)
    }

    /// Follows a source's folder with the tool that the source states, or else with the one that fits its files.
    fn argo_folder(
        &mut self,
        resource: &Resource,
        source: &Node,
        location: TreePath,
        all: &[Node],
    ) -> AttemptResult {
        let folder = self.open(&location)?;
        self.report_obstacles(&[submodules(&location)])?;
        let namespace = resource.node.word("spec.destination.namespace");
        self.skips_tests = true;
        match Tool::stated_in(source)?.unwrap_or_else(|| Tool::found_in(&folder)) {
            Tool::Directory => self.directory(&location, source.at("directory"), namespace),
            Tool::Helm => {
                let release = self.argo_release(resource, source, location, all)?;
                self.release(&release)
            }
            Tool::Kustomize => {
                let edits = self.kustomize_edits(resource, source, &folder)?;
                let common = Node::map([("labels", source.at("kustomize.commonLabels").clone())]);
                self.kustomize(&folder, &edits, namespace, &mut |node| {
                    crate::discover::gitops::labels::add(node, &common);
                })
            }
            Tool::Plugin => match self.declared_plugin(source.word("plugin.name"))? {
                ArgoPlugin::Kustomize => self.kustomize(&folder, &Node::NULL, namespace, &mut |_| {}),
            },
        }
    }

    /// What a source's `kustomize` settings add to the Kustomization in its folder.
    fn kustomize_edits(&mut self, resource: &Resource, source: &Node, folder: &Path) -> AttemptResult<Node> {
        let settings = source.at("kustomize");
        for key in ["kubeVersion", "apiVersions"] {
            if !merge::is_empty(settings.at(key)) {
                let message =
                    format!("its `kustomize.{key}` is not followed, and may change what `helmCharts` give");
                let hint = format!("write `{key}` in each item of `helmCharts` instead, or waive this");
                self.note(Problem::new(Cause::Unknown, message, &hint));
            }
        }
        let keys = ["patches", "namePrefix", "nameSuffix", "namespace"];
        let mut edits = Node::map(keys.map(|key| (key, settings.at(key).clone())));
        let environment = Environment::of(resource, source, &self.shared.roots.options);
        for image in settings.at("images").items().iter().filter_map(Node::text) {
            edits.append("images", [Node::string(environment.fill(image)?)]);
        }
        // `replacements` can copy a label or an annotation into an image.
        let expanded = |key: &str| {
            let mut pairs = Node::NULL;
            for (name, value) in settings.at(key).entries() {
                let text = value.text().unwrap_or_default();
                let is_expanded = key == "commonLabels" || settings.is_on("commonAnnotationsEnvsubst");
                pairs.set(
                    name,
                    Node::string(if is_expanded { environment.expand(text).0 } else { text.to_owned() }),
                );
            }
            pairs
        };
        edits.set("commonAnnotations", expanded("commonAnnotations"));
        let labels = expanded("commonLabels");
        if settings.is_on("labelWithoutSelector") && !labels.is_null() {
            let mut item = Node::map([("pairs", labels)]);
            if settings.is_on("labelIncludeTemplates") {
                item.set("includeTemplates", Node::new(0, Value::Text("true".into())));
            }
            edits.append("labels", [item]);
        } else {
            edits.set("commonLabels", labels);
        }
        for component in settings.at("components").items().iter().filter_map(Node::text) {
            if !settings.is_on("ignoreMissingComponents") || self.reach(folder, component)?.is_some() {
                edits.append("components", [Node::string(component)]);
            }
        }
        Ok(edits)
    }

    /// What the lists say that a plugin does.
    fn declared_plugin(&self, name: Option<&str>) -> AttemptResult<ArgoPlugin> {
        let Some(name) = name else {
            let hint = "give the source's `plugin` a `name`, and declare that under `argocd:` in the lists";
            return Err(Problem::new(Cause::Unknown, "a plugin with no name renders it", hint).into());
        };
        if let Some(plugin) = self.shared.roots.options.argocd.plugins.get(name) {
            return Ok(*plugin);
        }
        let name = excerpt(name, 200);
        let hint = format!(
            "if it only runs `kustomize build --enable-helm`, add to the component: \
             `argocd: {{plugins: {{{name}: kustomize}}}}`; else list what it needs by hand, and waive this"
        );
        let problem =
            Problem::new(Cause::Unknown, format!("what the plugin {name} renders is not known"), &hint);
        Err(problem.for_lack_of(format!("Argo CD plugin {name}")).into())
    }
}
