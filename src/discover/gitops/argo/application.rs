//! Argo CD's `Application`, which deploys a chart, a Kustomization or a folder from each of its sources.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::discover::gitops::attempt::{Attempt, AttemptResult, Interruption, unknown};
use crate::discover::gitops::release::{Release, Values};
use crate::discover::gitops::resources::Resource;
use crate::discover::gitops::tree::{Tree, TreePath};
use crate::discover::gitops::{Cause, Problem, Source, source};
use crate::discover::scan::kustomize::inside;
use crate::util::error::Error;
use crate::util::yaml::Node;

impl Attempt<'_> {
    /// Follows each source of an Application as a step of its own.
    pub(super) fn application(&mut self, resource: &Resource) -> AttemptResult {
        let spec = resource.node.at("spec");
        let sources = match spec.at("sources").items() {
            [] => spec.get("source").map_or(&[][..], std::slice::from_ref),
            several => several,
        };
        if sources.is_empty() {
            return unknown("it has no `source` or `sources`");
        }
        // Try every source before waiting, so that all are fetched in one round.
        let result = Vec::from_iter(
            sources.iter().map(|one| self.as_own_step(|attempt| attempt.argo_source(resource, one, sources))),
        );
        if result.iter().any(Result::is_err) { Err(Interruption::Waits) } else { Ok(()) }
    }

    /// The tree that one of an Application's sources names. `path` is the path that will be read in it.
    fn argo_tree(&mut self, resource: &Resource, source: &Node, path: &str) -> AttemptResult<Tree> {
        let url = source.word("repoURL").unwrap_or_default();
        let revision = source.word("targetRevision");
        let remote = match source.word("chart") {
            Some(name) if !url.starts_with("oci://") || !url.ends_with(&format!("/{name}")) => {
                Source::chart(url, name, revision)?
            }
            _ if url.starts_with("oci://") => Source::artifact(url, revision.unwrap_or("latest"))?,
            _ => {
                let revision = revision.unwrap_or("HEAD");
                return self.git_tree(
                    resource,
                    url,
                    revision,
                    self.shared.home.is_at(url) && !source::is_fixed(revision),
                    path,
                );
            }
        };
        self.need(&remote, resource.declares(url));
        Ok(Tree::Remote(remote))
    }

    /// Follows one source, as a Kustomization, a folder of manifests or a chart. `all` are the Application's
    /// sources.
    fn argo_source(&mut self, resource: &Resource, source: &Node, all: &[Node]) -> AttemptResult {
        let is_chart = source.word("chart").is_some();
        let path = source.word("path").filter(|_| !is_chart);
        let location =
            self.argo_tree(resource, source, path.unwrap_or_default())?.at(path.unwrap_or_default());
        if source.get("plugin").is_some() {
            return unknown("a plugin renders it");
        }
        if !is_chart && path.is_none() && source.get("ref").is_some() {
            return Ok(());
        }
        let stated = ["helm", "kustomize", "directory"].into_iter().find(|key| !source.at(key).is_null());
        let folder = if is_chart || (stated == Some("helm") && matches!(location.tree, Tree::Remote(_))) {
            None
        } else {
            Some(self.open(&location)?)
        };
        if folder.is_some() {
            self.report_obstacles(&obstacles(resource, &location))?;
        }
        let source = &self.with_variables(resource, source);
        let namespace = resource.node.word("spec.destination.namespace");
        match (folder, stated) {
            (Some(folder), Some("kustomize") | None) if inside(&folder).is_some() => {
                let settings = source.at("kustomize");
                let keys = ["patches", "components", "namePrefix", "nameSuffix", "namespace"];
                let mut edits = Node::map(keys.map(|key| (key, settings.at(key).clone())));
                edits
                    .append("images", settings.at("images").items().iter().filter_map(Node::text).map(image));
                self.kustomize(&folder, &edits, namespace, &mut |_| {})
            }
            (Some(folder), _)
                if stated == Some("directory")
                    || (stated != Some("helm") && !folder.join("Chart.yaml").exists()) =>
            {
                self.directory(&folder, source.at("directory"), namespace)
            }
            (folder, _) => {
                let mut release = self.argo_release(resource, source.at("helm"), location, all)?;
                if folder.is_none() && !is_chart {
                    release.obstacles = obstacles(resource, &release.chart);
                }
                self.release(&release)
            }
        }
    }

    /// Copies a source, and fills in Argo CD's build environment in the fields where Argo CD does so.
    fn with_variables(&mut self, resource: &Resource, source: &Node) -> Node {
        static NAME: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"\$\$|\$\{((?:ARGOCD|KUBE)_\w+)\}|\$((?:ARGOCD|KUBE)_\w+)").ok());
        let mut value = |found: &Captures<'_>| {
            let Some(name) = found.get(1).or(found.get(2)).map(|name| name.as_str()) else {
                return "$".to_owned();
            };
            let known = match name {
                "ARGOCD_APP_NAME" => Some(resource.name()),
                "ARGOCD_APP_NAMESPACE" => resource.node.word("spec.destination.namespace"),
                "ARGOCD_APP_PROJECT_NAME" => resource.node.word("spec.project"),
                "ARGOCD_APP_SOURCE_PATH" => source.word("path"),
                "ARGOCD_APP_SOURCE_REPO_URL" => source.word("repoURL"),
                "ARGOCD_APP_SOURCE_TARGET_REVISION" => source.word("targetRevision"),
                _ => self.shared.roots.options.variables.get(name).map(String::as_str),
            };
            known.map(str::to_owned).unwrap_or_else(|| {
                let hint = "give it with --set; if no image depends on it, waive this by name";
                self.note(Problem::new(Cause::Unknown, format!("the value of ${name} is not known"), hint));
                String::new()
            })
        };
        let mut filled = source.clone();
        for (tool, key) in [("helm", "valueFiles"), ("helm", "parameters"), ("kustomize", "images")] {
            let Some(node) = filled.get_mut(tool).and_then(|settings| settings.get_mut(key)) else {
                continue;
            };
            node.each_text(&mut |node| {
                if let (Some(name), Some(text)) = (&*NAME, node.text()) {
                    *node = Node::string(name.replace_all(text, &mut value));
                }
            });
        }
        filled
    }

    /// The release that a source's `helm` settings describe.
    fn argo_release(
        &mut self,
        resource: &Resource,
        helm: &Node,
        chart: TreePath,
        all: &[Node],
    ) -> AttemptResult<Release> {
        let namespace = helm.word("namespace").or(resource.node.word("spec.destination.namespace"));
        let mut release =
            Release::deployed(chart, helm.word("releaseName").unwrap_or(resource.name()), namespace);
        for path in helm.at("valueFiles").items().iter().filter_map(Node::text) {
            let location = match path.strip_prefix('$').and_then(|path| path.split_once('/')) {
                Some((name, path)) => match all.iter().find(|source| source.word("ref") == Some(name)) {
                    Some(source) => self.argo_tree(resource, source, path)?.at(path),
                    None => return unknown(format!("none of its sources has `ref: {name}`")),
                },
                None if path.contains("://") => Tree::Remote(Source::file(path)?).at(""),
                None => release.chart.join(path),
            };
            // A pattern is not expanded, so it must be reported and not skipped as a missing optional file.
            release.values.push(Values::File {
                location,
                optional: helm.is_on("ignoreMissingValueFiles") && !path.contains('*'),
            });
        }
        release.values.extend(Values::of(helm.at("valuesObject")).or(Values::of(helm.at("values"))));
        for parameter in helm.at("parameters").items() {
            let [name, value] = ["name", "value"].map(|key| parameter.text_at(key).unwrap_or_default());
            release.set(name, value, parameter.is_on("forceString"));
        }
        if !helm.at("fileParameters").items().is_empty() {
            self.note(Problem::unknown("its `fileParameters` are not followed"));
        }
        release.kube_version = helm.word("kubeVersion").map(str::to_owned);
        release
            .api_versions
            .extend(helm.at("apiVersions").items().iter().filter_map(Node::text).map(str::to_owned));
        Ok(release)
    }

    /// Applies a folder of plain manifests, as a source's `directory` settings select them.
    fn directory(&mut self, folder: &Path, settings: &Node, namespace: Option<&str>) -> AttemptResult {
        let glob = |key| {
            settings
                .word(key)
                .map(|text| globset::Glob::new(text).map(|glob| glob.compile_matcher()))
                .transpose()
        };
        let [include, exclude] =
            ["include", "exclude"].map(|key| glob(key).map_err(|cause| Error::failed(cause.to_string())));
        let include = include?;
        let exclude = exclude?;
        for (name, path) in self.files(folder, |_| settings.is_on("recurse"))? {
            let chosen = include.iter().all(|glob| glob.is_match(&name))
                && !exclude.iter().any(|glob| glob.is_match(&name));
            let result = match name.rsplit('.').next().filter(|_| chosen && path.is_file()) {
                Some("jsonnet") => unknown(format!("{name} is Jsonnet, which is not followed")),
                Some("yaml" | "yml" | "json") => self.apply_file(&path, namespace),
                _ => Ok(()),
            };
            self.note_failure(result)?;
        }
        Ok(())
    }
}

/// The files that change what Argo CD makes of a folder and that stowage does not read, each with its
/// message.
fn obstacles(resource: &Resource, folder: &TreePath) -> Vec<(TreePath, String)> {
    let names = [".argocd-source.yaml".to_owned(), format!(".argocd-source-{}.yaml", resource.name())];
    let overrides =
        names.map(|name| (folder.join(&name), format!("what its {name} overrides is not followed")));
    let submodules = (folder.join("/.gitmodules"), "its repository's submodules are not followed".to_owned());
    overrides.into_iter().chain([submodules]).collect()
}

/// Turns `name=new:tag` or `name:tag` into an item of a Kustomization's `images`.
fn image(text: &str) -> Node {
    let (old, new) = text.split_once('=').map_or((None, text), |(old, new)| (Some(old), new));
    let (name, tag, digest) = crate::discover::scan::split(new);
    let fields =
        [("name", old.or(Some(name))), ("newName", old.map(|_| name)), ("newTag", tag), ("digest", digest)];
    Node::map(fields.into_iter().filter_map(|(key, text)| Some((key, Node::string(text?)))))
}
