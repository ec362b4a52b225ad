//! Works out which images a Helm release deploys. A *release* is a Helm chart with all the values and
//! settings that it is installed with.
//!
//! The lock file keeps the result of each *render*, or run of Helm, under a hash of its inputs. If it has one
//! for this release, Helm is not run. An *attempt* is one try at working out what one Kubernetes resource
//! deploys. It records the result in its current *step*, the entry for that resource.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::attempt::{Attempt, AttemptResult, Document, Namespace};
use super::hash::InputHash;
use super::helm_dependencies::Resolver;
use super::tree::{Tree, TreePath};
use super::{Cause, Need, Problem, Reach, Rendered, role_of};
use crate::discover::scan::Found;
use crate::util::yaml::Node;

/// A chart and all the settings that it is rendered with.
#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    pub chart: TreePath,
    pub name: String,
    pub namespace: String,
    pub resolver: Resolver,
    /// Files that take the place of the chart's `values.yaml`.
    pub defaults: Vec<Values>,
    pub values: Vec<Values>,
    /// Whole arguments for Helm: `--set=name=value` or `--set-string=name=value`.
    pub settings: Vec<String>,
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
    /// Kustomizations that are applied to the render, one after another.
    pub post: Vec<Node>,
    /// Whether those Kustomizations are applied to the chart's hooks.
    pub post_hooks: PostHooks,
    /// Whether its deployer ends the chart's version with `+` and a text that only the cluster knows.
    pub has_version_suffix: bool,
    /// Whether it comes from manifests and not from a list. Those cannot say which APIs the cluster has, so a
    /// chart that asks is rendered for each answer.
    pub deployed: bool,
    /// Whether `lookup` can find anything when it is deployed. It cannot with a tool that only runs
    /// `helm template`, as Argo CD and Kustomize do.
    pub sees_cluster: bool,
    /// Whether the chart's tests are run in the cluster, so that their images are required.
    pub tested: bool,
    /// Whether it is rendered only to be compared with another render, so that Helm's guesses are not checked.
    pub is_trial: bool,
    /// Files that would change the render in a way that is not followed, each with the message to report if
    /// it exists.
    pub obstacles: Vec<(TreePath, String)>,
}

/// What a release's post-renderers do to the chart's hooks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PostHooks {
    Changed,
    Skipped,
    /// It depends on the version of the deployer, so both forms of each hook are needed.
    Either,
}

/// What Helm made of a release.
pub struct Render {
    /// Helm's output. If a resource deploys the chart and the chart asks about its cluster, there are more
    /// outputs, such as that of an upgrade in a cluster with every API that the chart asks for.
    pub texts: Vec<String>,
    /// The images that the values give and that only a Secret of the output holds.
    pub images_in_secrets: Vec<Found>,
}

/// One layer of a chart's values.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    Text(String),
    File { location: TreePath, optional: bool },
}

impl Values {
    /// The values in one of the user's files.
    pub fn local(path: &Path) -> Self {
        Self::File { location: Tree::Local(path.to_owned()).at(""), optional: false }
    }

    /// The values in a resource's field, which is a map or a string of YAML. `None` if the field is null.
    pub(super) fn of(node: &Node) -> Option<Self> {
        (!node.is_null()).then(|| Self::Text(node.text().map_or_else(|| node.to_yaml(), str::to_owned)))
    }
}

impl Release {
    pub fn new(chart: TreePath, name: &str, namespace: Option<&str>) -> Self {
        let namespace = namespace.filter(|namespace| !namespace.is_empty()).unwrap_or("default").into();
        Self {
            chart,
            name: name.into(),
            namespace,
            resolver: Resolver::Helm,
            defaults: Vec::new(),
            values: Vec::new(),
            settings: Vec::new(),
            post_hooks: PostHooks::Changed,
            has_version_suffix: false,
            kube_version: None,
            api_versions: Vec::new(),
            post: Vec::new(),
            deployed: false,
            sees_cluster: true,
            tested: false,
            is_trial: false,
            obstacles: Vec::new(),
        }
    }

    pub(super) fn deployed(chart: TreePath, name: &str, namespace: Option<&str>) -> Self {
        Self { deployed: true, ..Self::new(chart, name, namespace) }
    }

    /// Adds a `--set`, or a `--set-string` if `text` is true. Commas are escaped, since Helm would start
    /// another setting at one.
    pub(super) fn set(&mut self, name: &str, value: &str, text: bool) {
        let is_list = value.starts_with('{') && value.ends_with('}');
        let value = if is_list { value.to_owned() } else { value.replace("\\,", ",").replace(',', "\\,") };
        self.settings.push(format!("--set{}={name}={value}", if text { "-string" } else { "" }));
    }

    /// The whole release as text, for hashing. `local` gives the name for each of the user's files.
    pub(super) fn describe(&self, local: impl Fn(&Path) -> String) -> String {
        let location = |TreePath { tree, path }: &TreePath| match tree {
            Tree::Local(top) => local(&top.join(path).components().collect::<PathBuf>()),
            Tree::Remote(source) => format!("{source} {path}"),
        };
        let all = |list: &[Values]| {
            Vec::from_iter(list.iter().map(|values| match values {
                Values::Text(text) => text.clone(),
                Values::File { location: file, .. } => location(file),
            }))
        };
        let Self {
            chart,
            name,
            namespace,
            defaults,
            values,
            settings,
            kube_version,
            api_versions,
            post_hooks,
            has_version_suffix,
            post,
            deployed,
            sees_cluster,
            tested,
            is_trial: _,
            resolver: _,
            obstacles,
        } = self;
        let obstacles = Vec::from_iter(obstacles.iter().map(|(file, _)| location(file)));
        let mut post = Vec::from_iter(post.iter().map(Node::to_yaml));
        match post_hooks {
            PostHooks::Skipped => post.push("no hooks".into()),
            PostHooks::Either if !post.is_empty() => post.push("hooks in both forms".into()),
            PostHooks::Either | PostHooks::Changed => {}
        }
        // Only Flux has `defaults`, and it always adds a suffix for them.
        post.extend((*has_version_suffix && defaults.is_empty()).then(|| "version suffix".into()));
        let described = serde_json::json!([
            location(chart),
            name,
            namespace,
            all(defaults),
            all(values),
            settings,
            kube_version,
            api_versions,
            post,
            [deployed, tested],
            obstacles
        ]);
        format!("{described}{}", if *sees_cluster { "" } else { " without a cluster" })
    }
}

impl Attempt<'_> {
    /// Records what a release deploys, from an earlier render if there is one. A render that holds deploying
    /// resources is not kept: its resources are applied and followed.
    pub(super) fn release_as_given(&mut self, release: &Release) -> AttemptResult {
        let (key, replaced) = self.key(release)?;
        // A run that may render never falls back on what a scan reads in the chart's files, even if it fails.
        if self.shared.reach > Reach::Files {
            self.output.replaces.extend(replaced);
        }
        if let Some(rendered) = self.shared.renders.get(&key) {
            for need in rendered.needs.iter() {
                self.need(&need.source, None).pin.clone_from(&need.pin);
            }
            for problem in rendered.problems.iter() {
                self.note(problem.clone());
            }
            self.output.renders.insert(key.clone(), rendered.clone());
        } else {
            let before = self.step.problems.len();
            let Render { texts, images_in_secrets } = self.template(release)?;
            let documents = self.documents(release, texts)?;
            if documents.iter().any(|document| role_of(&document.node).is_some()) {
                let outer = std::mem::replace(&mut self.lineage.rendered, true);
                let skipped_tests = std::mem::replace(&mut self.skips_tests, true);
                self.apply(documents, None, Namespace::Default(Some(&release.namespace)));
                self.skips_tests = skipped_tests;
                self.lineage.rendered = outer;
                self.output.built = true;
                self.step.images.extend(images_in_secrets);
                return Ok(());
            }
            let mut images = BTreeSet::from_iter(images_in_secrets);
            let mut facts = BTreeSet::new();
            for Document { node, .. } in &documents {
                let namespace = node.word("metadata.namespace").unwrap_or(&release.namespace);
                let sighting = self.scanner.found_in(node, None).in_namespace(namespace);
                images.extend(sighting.images.iter().map(Found::for_lock));
                images.extend(self.images_of_unknown_containers(node).iter().map(Found::for_lock));
                facts.extend(sighting.facts);
            }
            let needs = self.step.needs.iter().filter(|need| need.pin.is_some()).map(|need| Need {
                declared: None,
                verify: Vec::new(),
                ..need.clone()
            });
            let needs = needs.collect();
            let problems = self.step.problems[before..].to_vec();
            let images = Vec::from_iter(images);
            let facts = Vec::from_iter(facts);
            self.output
                .renders
                .insert(key.clone(), Rendered { needs, images, facts, problems, examined: true });
        }
        self.step.render = Some(key);
        Ok(())
    }

    /// Runs a release's post-renderers on Helm's outputs, and parses the results.
    fn documents(&mut self, release: &Release, texts: Vec<String>) -> AttemptResult<Vec<Document>> {
        let failed =
            |error| Problem::new(Cause::Failed, "its render is not YAML", "mend the chart").because(&error);
        let mut documents = Vec::new();
        for mut text in texts {
            if release.post_hooks != PostHooks::Changed && !release.post.is_empty() {
                let is_hook =
                    |one: &Document| one.node.at("metadata.annotations").get("helm.sh/hook").is_some();
                let (hooks, others): (Vec<_>, Vec<_>) =
                    Document::all_in(&text, None).map_err(failed)?.into_iter().partition(is_hook);
                documents.extend(hooks);
                if release.post_hooks == PostHooks::Skipped {
                    text = others.iter().map(|one| one.node.to_yaml()).collect::<Vec<_>>().join("---\n");
                }
            }
            for overlay in &release.post {
                text = self.post_render(&text, overlay)?;
            }
            documents.extend(Document::all_in(&text, None).map_err(failed)?);
        }
        for document in documents.iter_mut().filter(|_| release.tested) {
            document.forget_hook();
        }
        Ok(documents)
    }

    /// Returns the release's key in [`Renders`](super::Renders), and the names of the user's files that it is
    /// made from.
    fn key(&mut self, release: &Release) -> AttemptResult<(String, Vec<String>)> {
        let mut hash = InputHash::of_options(&self.shared.roots.options);
        // Variables are filled into what Helm prints, so two sites may get different images from one output.
        let variables = &self.shared.roots.options.variables;
        if !variables.is_empty() {
            hash.text(&format!("{variables:?}"));
        }
        let mut files = Vec::new();
        hash.text(&release.describe(|_| String::new()));
        let values = release.defaults.iter().chain(&release.values).filter_map(|values| match values {
            Values::File { location, .. } => Some(location),
            Values::Text(_) => None,
        });
        let mut paths = Vec::new();
        for location in [&release.chart]
            .into_iter()
            .chain(values)
            .chain(release.obstacles.iter().map(|(location, _)| location))
        {
            match &location.tree {
                Tree::Local(_) => paths.push(self.locate(location)?),
                Tree::Remote(source) => drop(self.need(source, None)),
            }
        }
        let mut next = 0;
        while let Some(path) = paths.get(next).cloned() {
            next += 1;
            let mut own = InputHash::default();
            if let Some(path) = path {
                own.tree(&path);
                files.extend(self.name_of(&path));
                for (_, dependency) in self.dependencies(&path, release.resolver)?.lacking {
                    match dependency {
                        Tree::Local(folder) if paths.contains(&Some(folder.clone())) => {}
                        Tree::Local(folder) => paths.push(Some(folder)),
                        Tree::Remote(source) => drop(self.need(&source, None)),
                    }
                }
            }
            hash.text(&own.finish().hex());
        }
        let name = match &release.chart.tree {
            Tree::Remote(source) if release.chart.path.is_empty() => source.split().1,
            _ => &release.name,
        };
        Ok((format!("{name} {}", &hash.finish().hex()[..16]), files))
    }
}
