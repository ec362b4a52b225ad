//! Renders the `helmCharts` of a Kustomization, so that Kustomize needs neither Helm nor a network.
//!
//! stowage builds a Kustomization to learn its images. Each chart is rendered into a file first, and the
//! *staged* copy of the Kustomization, which Kustomize is run on, lists that file as a resource instead.

use std::path::{Path, PathBuf};

use super::Source;
use super::attempt::{Attempt, AttemptResult};
use super::ignore::IgnoreFile;
use super::kustomization::StagedBuild;
use super::release::{Release, Render, Values};
use super::tree::{self, Tree, TreePath};
use crate::util::error::Error;
use crate::util::unpack;
use crate::util::yaml::{self, Node, Value};

impl Attempt<'_> {
    /// Renders an item of `helmCharts` into a file.
    pub(super) fn inflate(
        &mut self,
        folder: &Path,
        kustomization: &Node,
        item: &Node,
        stage: &mut StagedBuild,
    ) -> AttemptResult<PathBuf> {
        let here = Tree::Local(folder.to_owned()).at("");
        let chart = self.chart_of(&here, kustomization, item)?;
        if let Tree::Remote(source) = &chart.tree {
            self.need(source, None);
        } else if let Some(path) = self.locate(&chart)? {
            self.output.replaces.extend(self.name_of(&path));
        }
        let namespace = item.word("namespace").or(kustomization.word("namespace"));
        let mut release = Release::new(chart, item.word("releaseName").unwrap_or("release-name"), namespace);
        let file = |written_path: &str| {
            let is_url = written_path.contains("://");
            let location = if is_url {
                Tree::Remote(Source::file(written_path)?).at("")
            } else {
                here.join(written_path)
            };
            Ok::<_, Error>(Values::File { location, optional: false })
        };
        let values_file = item.word("valuesFile").map(file).transpose()?;
        if let Some(Values::File { location, .. }) = &values_file {
            stage.files.extend(self.locate(location)?);
        }
        let values = self.first_values(&release.chart, values_file, item)?;
        release.values.extend(values);
        for written_path in item.at("additionalValuesFiles").items().iter().filter_map(Node::text) {
            release.values.push(file(written_path)?);
        }
        release.kube_version = item.word("kubeVersion").map(str::to_owned);
        release
            .api_versions
            .extend(item.at("apiVersions").items().iter().filter_map(Node::text).map(str::to_owned));
        release.sees_cluster = false;
        release.tested = !self.skips_tests;
        for (key, flag) in [("skipTests", "--skip-tests"), ("skipHooks", "--no-hooks")] {
            release.settings.extend(item.is_on(key).then(|| flag.to_owned()));
        }
        // The files of values are a part of the build, and no manifests by themselves.
        for values in &release.values {
            if let Values::File { location, .. } = values {
                stage.files.extend(self.locate(location)?);
            }
        }
        let Render { texts, images_in_secrets } = self.template(&release)?;
        self.step.images.extend(images_in_secrets);
        let path = self.workspace()?.keep().join("render.yaml");
        tree::write(&path, texts.concat())?;
        stage.files.insert(path.clone());
        stage.manifests.push((path.clone(), None));
        Ok(path)
    }

    /// Where an item's chart is. Kustomize pulls it only if the folder that it would pull it to is not there.
    fn chart_of(&mut self, here: &TreePath, kustomization: &Node, item: &Node) -> AttemptResult<TreePath> {
        let name = item.word("name").unwrap_or_default();
        let version = item.word("version");
        let home = here.join(kustomization.word("helmGlobals.chartHome").unwrap_or("charts"));
        let Some(repository) = item.word("repo") else { return Ok(home.join(name)) };
        let copy =
            home.join(&version.map_or_else(|| name.to_owned(), |version| format!("{name}-{version}/{name}")));
        match self.locate(&copy)? {
            Some(path) if path.is_dir() && !self.is_ignored_by_git(&path) => Ok(copy),
            _ => Ok(Tree::Remote(Source::chart(repository, name, version)?).at("")),
        }
    }

    /// Whether a folder of the user's never gets into their repository, as when a build by hand has left it.
    fn is_ignored_by_git(&self, folder: &Path) -> bool {
        for above in folder.ancestors().skip(1).filter(|_| !folder.starts_with(&self.shared.scratch)) {
            let rules = IgnoreFile::read(&above.join(".gitignore"));
            if folder.strip_prefix(above).is_ok_and(|inner| rules.ignores(inner, true)) {
                return true;
            }
            if above.join(".git").exists() {
                break;
            }
        }
        false
    }

    /// The one layer of values that Kustomize makes of an item's `valuesFile` and `valuesInline`.
    fn first_values(
        &mut self,
        chart: &TreePath,
        file: Option<Values>,
        item: &Node,
    ) -> AttemptResult<Option<Values>> {
        let inline = item.at("valuesInline");
        if inline.entries().is_empty() {
            return Ok(file);
        }
        let mode = item.word("valuesMerge");
        let text = match (mode, file) {
            (Some("replace"), _) => return Ok(Values::of(inline)),
            (_, Some(Values::File { location, .. })) => {
                self.open(&location).and_then(|path| self.read(&path))?
            }
            (Some("merge"), _) => self.default_values(chart)?,
            // The chart's own values are the default, and Helm lays the rest on those anyway.
            _ => String::new(),
        };
        let base = yaml::first(&text, "its values")?;
        let values = if mode == Some("merge") { merged(inline, &base) } else { merged(&base, inline) };
        Ok(Values::of(&values))
    }

    /// The text of the `values.yaml` in a chart's folder or archive.
    fn default_values(&mut self, chart: &TreePath) -> AttemptResult<String> {
        let chart = self.open(chart)?;
        let unpacked = chart.is_file().then(|| self.unpack_chart(&chart, 0)).transpose()?;
        let folder = unpacked.as_ref().map_or(Ok(chart), |folder| unpack::top(folder.path()))?;
        self.reach(&folder, "values.yaml")?.map_or(Ok(String::new()), |path| self.read(&path))
    }
}

/// Lays the map `winner` on `base`, as Kustomize does. A null in `winner` takes its key out, so Helm never sees
/// the null and keeps the chart's default.
fn merged(base: &Node, winner: &Node) -> Node {
    let mut result = base.clone();
    if !matches!(result.value, Value::Map(_)) {
        result = Node::map([]);
    }
    for (key, value) in winner.entries() {
        let is_map = matches!(value.value, Value::Map(_));
        result.set(
            key,
            if is_map { merged(base.get(key).unwrap_or(&Node::NULL), value) } else { value.clone() },
        );
    }
    result
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_null_that_wins_takes_its_key_out_and_any_other_stays() {
        let base = yaml::first("{a: x, m: {kept: null, b: x}, list: [x]}", "").unwrap();
        let winner = yaml::first("{a: null, m: {b: z}, list: [z], new: {c: null}}", "").unwrap();
        let expected = json!({"m": {"kept": null, "b": "z"}, "list": ["z"], "new": {}});
        assert_eq!(json!(merged(&base, &winner)), expected);
    }
}
