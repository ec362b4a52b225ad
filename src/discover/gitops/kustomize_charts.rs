//! Renders the `helmCharts` of a Kustomization, so that Kustomize needs neither Helm nor a network.
//!
//! stowage builds a Kustomization to learn its images. Each chart is rendered into a file first, and the
//! *staged* copy of the Kustomization, which Kustomize is run on, lists that file as a resource instead.

use std::path::{Path, PathBuf};

use super::Source;
use super::attempt::{Attempt, AttemptResult};
use super::kustomization::StagedBuild;
use super::release::{Release, Render, Values};
use super::tree::{self, Tree};
use crate::util::error::Error;
use crate::util::yaml::Node;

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
        let name = item.word("name").unwrap_or_default();
        let chart = match item.word("repo") {
            Some(repository) => Tree::Remote(Source::chart(repository, name, item.word("version"))?).at(""),
            None => here.join(kustomization.word("helmGlobals.chartHome").unwrap_or("charts")).join(name),
        };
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
        release.values.extend(item.word("valuesFile").map(file).transpose()?);
        let inline = Values::of(item.at("valuesInline"));
        match item.word("valuesMerge") {
            Some("merge") => drop(release.values.splice(..0, inline)),
            Some("replace") if inline.is_some() => release.values = Vec::from_iter(inline),
            _ => release.values.extend(inline),
        }
        for written_path in item.at("additionalValuesFiles").items().iter().filter_map(Node::text) {
            release.values.push(file(written_path)?);
        }
        release.kube_version = item.word("kubeVersion").map(str::to_owned);
        release
            .api_versions
            .extend(item.at("apiVersions").items().iter().filter_map(Node::text).map(str::to_owned));
        release.sees_cluster = false;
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
}
