//! Gathers the values and flags that Argo CD gives to Helm for an `Application`'s source that is a chart.
//!
//! The result is a *release*: the chart with all its settings, which stowage renders to learn its images. An
//! *attempt* is one try at working out what one Kubernetes resource deploys.

use super::environment::Environment;
use crate::discover::gitops::Source;
use crate::discover::gitops::attempt::{Attempt, AttemptResult, broken};
use crate::discover::gitops::listing::Listed;
use crate::discover::gitops::release::{Release, Values};
use crate::discover::gitops::resources::Resource;
use crate::discover::gitops::tree::{Tree, TreePath};
use crate::util::paths;
use crate::util::wording::excerpt;
use crate::util::yaml::Node;

/// What the paths in a source's `helm` settings are resolved with.
struct PathContext<'a> {
    application: &'a Resource,
    /// All the Application's sources, one of which a path may name as `$ref`.
    sources: &'a [Node],
    chart: TreePath,
    environment: Environment,
}

impl Attempt<'_> {
    /// The release that a source's `helm` settings describe. `sources` are all the Application's sources.
    pub(super) fn argo_release(
        &mut self,
        application: &Resource,
        source: &Node,
        chart: TreePath,
        sources: &[Node],
    ) -> AttemptResult<Release> {
        let helm = source.at("helm");
        let name = helm.word("releaseName").unwrap_or(application.name());
        let namespace = helm.word("namespace").or(application.node.word("spec.destination.namespace"));
        let mut release = Release::deployed(chart.clone(), name, namespace);
        release.sees_cluster = false;
        let environment = Environment::of(application, source, &self.shared.roots.options);
        let context = PathContext { application, sources, chart, environment };
        release.values = self.values_files(helm, &context)?;
        release.values.extend(Values::of(helm.at("valuesObject")).or(Values::of(helm.at("values"))));
        for parameter in helm.at("parameters").items() {
            // An unknown variable stays in the value, and is a finding only where it gets into an image or a source.
            let (value, _) = context.environment.expand(parameter.text_at("value").unwrap_or_default());
            release.set(
                parameter.text_at("name").unwrap_or_default(),
                &value,
                parameter.is_on("forceString"),
            );
        }
        for parameter in helm.at("fileParameters").items() {
            let location = self.helm_file(parameter.word("path").unwrap_or_default(), &context)?;
            let path = self.open(&location)?;
            let content = self.read(&path)?.replace('\\', "\\\\").replace(',', "\\,").replace('{', "\\{");
            release
                .settings
                .push(format!("--set-string={}={content}", parameter.text_at("name").unwrap_or_default()));
        }
        if helm.is_on("skipSchemaValidation") {
            release.settings.push("--skip-schema-validation".into());
        }
        release.kube_version = helm.word("kubeVersion").map(str::to_owned);
        release
            .api_versions
            .extend(helm.at("apiVersions").items().iter().filter_map(Node::text).map(str::to_owned));
        Ok(release)
    }

    /// The files of `valueFiles`, with each pattern expanded. A file counts once: where it is first named by
    /// itself, or else where a pattern first matches it.
    fn values_files(&mut self, helm: &Node, context: &PathContext<'_>) -> AttemptResult<Vec<Values>> {
        let optional = helm.is_on("ignoreMissingValueFiles");
        let mut written = Vec::new();
        for path in helm.at("valueFiles").items().iter().filter_map(Node::text) {
            written.push(self.helm_file(path, context)?);
        }
        let mut files = Vec::<TreePath>::new();
        for location in &written {
            let mut found = vec![location.clone()];
            if location.path.contains(['*', '?', '[']) {
                let names = self.matching(&location.tree.at(""), &location.path, Listed::Files)?;
                if names.is_empty() && !optional {
                    return broken(format!("no values file matches `{}`", excerpt(&location.path, 200)));
                }
                found = names.iter().map(|name| location.tree.at(name)).collect();
                found.retain(|file| !written.iter().any(|named| is_same_file(named, file)));
            }
            found.retain(|file| !files.iter().any(|earlier| is_same_file(earlier, file)));
            files.extend(found);
        }
        Ok(files.into_iter().map(|location| Values::File { location, optional }).collect())
    }

    /// Where a path in the `helm` settings leads: into the chart's source, into another source, or to a URL.
    fn helm_file(&mut self, written: &str, context: &PathContext<'_>) -> AttemptResult<TreePath> {
        if let Some((name, path)) = written.strip_prefix('$').and_then(|rest| rest.split_once('/')) {
            if let Some(source) = context.sources.iter().find(|source| source.word("ref") == Some(name)) {
                let path = context.environment.fill(path)?;
                // A pattern or an optional file may not exist, so the folders above it tell the checkout's top.
                let first_folder = path.trim_start_matches('/').split('/').next().unwrap_or_default();
                return Ok(self.argo_tree(context.application, source, first_folder)?.at(&path));
            }
            if !name.contains("ARGOCD_APP_") {
                return broken(format!("none of its sources has `ref: {}`", excerpt(name, 100)));
            }
        }
        let path = context.environment.fill(written)?;
        if path.contains("://") {
            return Ok(Tree::Remote(Source::file(&path)?).at(""));
        }
        Ok(context.chart.join(&path))
    }
}

fn is_same_file(left: &TreePath, right: &TreePath) -> bool {
    let plain =
        |location: &TreePath| paths::resolve("", &location.path).unwrap_or_else(|| location.path.clone());
    left.tree == right.tree && plain(left) == plain(right)
}
