//! Renders a chart with Helm, unless the lock has what the same inputs gave.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::attempt::{Attempt, Document, Namespace, Stop, Went, unknown};
use super::hash::Hash;
use super::tree::{self, Spot, Tree};
use super::{Cause, Need, Problem, Reach, Rendered, Source};
use crate::discover::render::Program;
use crate::discover::scan::{Deployer, Found, MAX_SIZE};
use crate::util::error::IoContext;
use crate::util::unpack::{self, Budget};
use crate::util::yaml::{self, Node};

const MAX_DEPTH: usize = 16;
/// A chart may refuse values that ask for these unless the cluster has them. Then the cluster must have them.
const COMMON_APIS: &str = "monitoring.coreos.com/v1,monitoring.coreos.com/v1/ServiceMonitor,monitoring.coreos.com/v1/PodMonitor,\
monitoring.coreos.com/v1/PrometheusRule,gateway.networking.k8s.io/v1,gateway.networking.k8s.io/v1/HTTPRoute";

#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    pub chart: Spot,
    pub name: String,
    pub namespace: String,
    /// Files that take the place of the chart's `values.yaml`.
    pub defaults: Vec<Values>,
    pub values: Vec<Values>,
    /// Each `--set` and `--set-string`, with its `=name=value`.
    pub settings: Vec<String>,
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
    /// Kustomizations that are laid over the render, one after another.
    pub post: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    Text(String),
    File { spot: Spot, optional: bool },
}

impl Values {
    pub fn local(path: &Path) -> Self {
        Self::File { spot: Tree::Local(path.to_owned()).at(""), optional: false }
    }

    /// What a resource has under a key: a map, or YAML as text.
    pub(super) fn of(node: &Node) -> Option<Self> {
        (!node.is_null()).then(|| Self::Text(node.text().map_or_else(|| node.to_yaml(), str::to_owned)))
    }
}

impl Release {
    pub fn new(chart: Spot, name: &str, namespace: Option<&str>) -> Self {
        let (defaults, values, settings, kube_version, api_versions, post) = Default::default();
        let namespace = namespace.filter(|namespace| !namespace.is_empty()).unwrap_or("default").into();
        Self {
            chart,
            name: name.into(),
            namespace,
            defaults,
            values,
            settings,
            kube_version,
            api_versions,
            post,
        }
    }

    /// `text` says whether the value is to stay text. A comma would start another setting.
    pub(super) fn set(&mut self, name: &str, value: &str, text: bool) {
        let is_list = value.starts_with('{') && value.ends_with('}');
        let value = if is_list { value.to_owned() } else { value.replace("\\,", ",").replace(',', "\\,") };
        self.settings.push(format!("--set{}={name}={value}", if text { "-string" } else { "" }));
    }

    /// All that it says, with `local` in the place of each of the user's files.
    pub(super) fn describe(&self, local: impl Fn(&Path) -> String) -> String {
        let spot = |Spot { tree, path }: &Spot| match tree {
            Tree::Local(top) => local(&top.join(path).components().collect::<PathBuf>()),
            Tree::Remote(source) => format!("{source} {path}"),
        };
        let all = |list: &[Values]| {
            Vec::from_iter(list.iter().map(|values| match values {
                Values::Text(text) => text.clone(),
                Values::File { spot: file, .. } => spot(file),
            }))
        };
        let Self { chart, name, namespace, defaults, values, settings, kube_version, api_versions, post } =
            self;
        let post = Vec::from_iter(post.iter().map(Node::to_yaml));
        serde_json::json!([
            spot(chart),
            name,
            namespace,
            all(defaults),
            all(values),
            settings,
            kube_version,
            api_versions,
            post
        ])
        .to_string()
    }
}

impl Attempt<'_> {
    /// Finds what a release deploys.
    pub fn release(&mut self, release: &Release) -> Went {
        let (key, replaced) = self.key(release)?;
        if let Some(rendered) = self.known.renders.get(&key) {
            rendered.needs.iter().for_each(|need| self.need(&need.source, None).pin.clone_from(&need.pin));
            self.output.renders.insert(key.clone(), rendered.clone());
        } else {
            let mut text = self.template(release)?;
            for overlay in &release.post {
                text = self.post_render(&text, overlay)?;
            }
            let failed = |error| {
                Problem::new(Cause::Failed, "its render is not YAML", "mend the chart").because(&error)
            };
            let documents = Document::all_in(&text, None).map_err(failed)?;
            if documents.iter().any(|document| Deployer::of(&document.node).is_some()) {
                let outer = std::mem::replace(&mut self.lineage.rendered, true);
                self.apply(documents, None, Namespace::Default(Some(&release.namespace)));
                (self.lineage.rendered, self.output.built) = (outer, true);
                self.output.replaces.extend(replaced);
                return Ok(());
            }
            let found = documents.iter().flat_map(|document| self.scanner.found_in(&document.node, None));
            let images = std::collections::BTreeSet::from_iter(found.map(|found| Found::for_lock(&found)));
            let needs = self
                .step
                .needs
                .iter()
                .filter(|need| need.pin.is_some())
                .map(|need| Need { declared: None, ..need.clone() });
            self.output
                .renders
                .insert(key.clone(), Rendered { needs: needs.collect(), images: Vec::from_iter(images) });
        }
        self.step.render = Some(key);
        self.output.replaces.extend(replaced);
        Ok(())
    }

    /// Its key among the renders, and those of the user's files that it is made from.
    fn key(&mut self, release: &Release) -> Went<(String, Vec<String>)> {
        let (mut hash, mut files) = (Hash::of_options(&self.known.roots.options), Vec::new());
        hash.text(&release.describe(|_| String::new()));
        let values = release.defaults.iter().chain(&release.values).filter_map(|values| match values {
            Values::File { spot, .. } => Some(spot),
            Values::Text(_) => None,
        });
        let mut paths = Vec::new();
        for spot in [&release.chart].into_iter().chain(values) {
            match &spot.tree {
                Tree::Local(_) => paths.push(self.locate(spot)?),
                Tree::Remote(source) => drop(self.need(source, None)),
            }
        }
        let mut next = 0;
        while let Some(path) = paths.get(next).cloned() {
            next += 1;
            let mut own = Hash::default();
            if let Some(path) = path {
                own.tree(&path);
                files.extend(self.name_of(&path));
                for dependency in self.dependencies(&path)? {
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

    /// Helm's output.
    pub fn template(&mut self, release: &Release) -> Went<String> {
        self.may(Reach::Sources, "its chart is not rendered")?;
        let lacking = || {
            Problem::new(
                Cause::Unavailable,
                "its chart is not rendered, since `helm` is not on PATH",
                "install Helm",
            )
        };
        let (helm, work) = (Program::helm().ok_or_else(lacking)?, self.workspace()?);
        let (chart, copy) = (self.open(&release.chart)?, work.path().join("chart"));
        self.assemble(&chart, &copy, 0, &mut Budget::default())?;
        if !release.defaults.is_empty() {
            tree::write(&copy.join("values.yaml"), "")?;
        }
        let mut flags = vec![format!("--namespace={}", release.namespace), "--include-crds".into()];
        for (at, values) in release.defaults.iter().chain(&release.values).enumerate() {
            let text = match values {
                Values::Text(text) => text.clone(),
                Values::File { spot, optional: true } if self.locate(spot)?.is_none() => continue,
                Values::File { spot, .. } => self.open(spot).and_then(|path| self.read(&path))?,
            };
            if text.contains("ENC[AES256_GCM,") {
                self.note(Problem::unknown("some of its values are encrypted"));
            }
            let file = work.path().join(format!("values-{}.yaml", at + 1));
            tree::write(&file, text)?;
            flags.push(format!("--values={}", file.display()));
        }
        let options = &self.known.roots.options;
        flags.extend(
            release
                .kube_version
                .iter()
                .chain(&options.kube_version)
                .take(1)
                .map(|version| format!("--kube-version={version}")),
        );
        flags.extend(release.api_versions.iter().map(|api| format!("--api-versions={api}")));
        flags.extend(release.settings.iter().cloned());
        let run = |more: &[String]| {
            let operands = ["--".into(), OsString::from(&release.name), copy.clone().into()];
            helm.run(
                &Vec::from_iter(flags.iter().chain(more).map(OsString::from).chain(operands)),
                work.path(),
                options.render_timeout,
            )
        };
        let rendered = run(&[]).or_else(|error| match error.code {
            None if release.api_versions.is_empty() => {
                run(&[format!("--api-versions={COMMON_APIS}")]).map_err(|_| error)
            }
            _ => Err(error),
        });

        Ok(rendered.map_err(|error| {
            Problem::new(Cause::Failed, "its chart does not render", "check its values").because(&error)
        })?)
    }

    /// Copies a chart, with the dependencies that it lacks.
    fn assemble(&mut self, chart: &Path, to: &Path, depth: usize, budget: &mut Budget) -> Went {
        static REMOTE_SCHEMA: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r#""\$ref"\s*:\s*"https?:"#).ok());
        if depth > MAX_DEPTH {
            return unknown(format!(
                "its chart's dependencies are nested deeper than the limit of {MAX_DEPTH}"
            ));
        }
        if chart.is_file() {
            let unpacked = self.workspace()?;
            unpack::tar(std::fs::File::open(chart).doing("read", chart)?, unpacked.path())?;
            return self.assemble(&unpack::top(unpacked.path())?, to, depth + 1, budget);
        }
        for (name, path) in self.files(chart, |_| true)? {
            let is_remote_schema = name.ends_with("values.schema.json")
                && crate::util::fs::read(&path, MAX_SIZE)
                    .is_ok_and(|text| REMOTE_SCHEMA.iter().any(|remote| remote.is_match(&text)));
            // Helm would ask the network for the rest of such a schema.
            if !is_remote_schema {
                tree::copy(&path, &to.join(name), budget)?;
            }
        }
        // In an archive, it has done its work.
        if let Some(ignore) =
            self.reach(chart, ".helmignore")?.filter(|_| !chart.starts_with(&self.known.scratch))
        {
            let rules = self.read(&ignore)?;
            let rules = Vec::from_iter(
                rules.lines().filter(|rule| !rule.contains("charts") && !rule.contains("tgz")),
            );
            tree::write(&to.join(".helmignore"), rules.join("\n"))?;
        }
        let mut waits = false;
        for (at, dependency) in self.dependencies(chart)?.iter().enumerate() {
            match self.open(&dependency.at("")) {
                Err(Stop::Waits) => waits = true,
                found => {
                    self.assemble(&found?, &to.join(format!("charts/dependency-{at}")), depth + 1, budget)?
                }
            }
        }
        if waits { Err(Stop::Waits) } else { Ok(()) }
    }

    /// What `helm dependency build` would put into a chart's `charts/`.
    fn dependencies(&mut self, chart: &Path) -> Went<Vec<Tree>> {
        let mut listed = |names: [&str; 2]| -> Went<Vec<Node>> {
            let mut all = Vec::new();
            for name in names.into_iter().filter(|name| chart.join(name).exists()) {
                let Some(path) = self.reach(chart, name)? else { continue };
                all.extend_from_slice(yaml::first(&self.read(&path)?, name)?.at("dependencies").items());
            }
            Ok(all)
        };
        let (wanted, locked) =
            (listed(["Chart.yaml", "requirements.yaml"])?, listed(["Chart.lock", "requirements.lock"])?);
        let present = crate::util::fs::children(&chart.join("charts")).unwrap_or_default();
        let mut lacking = Vec::new();
        for dependency in &wanted {
            let (Some(name), Some(repository)) = (dependency.word("name"), dependency.word("repository"))
            else {
                continue;
            };
            let is_it = |path: &PathBuf| {
                let rest = path.file_name().and_then(|file| file.to_str()?.strip_prefix(name));
                rest.is_some_and(|rest| {
                    rest.is_empty()
                        || rest
                            .strip_prefix('-')
                            .is_some_and(|rest| rest.trim_start_matches('v').starts_with(char::is_numeric))
                })
            };
            let is_pin =
                |pin: &&Node| pin.word("name") == Some(name) && pin.word("repository") == Some(repository);
            let version = locked.iter().find(is_pin).unwrap_or(dependency).word("version");
            let tree = match repository.strip_prefix("file://") {
                _ if present.iter().any(is_it) => continue,
                Some(way) => self.reach(chart, way)?.map(Tree::Local),
                None if repository.contains("://") => {
                    Some(Tree::Remote(Source::chart(repository, name, version)?))
                }
                None => None,
            };
            let Some(tree) = tree else {
                return unknown(format!(
                    "its chart depends on {name} at `{repository}`, which cannot be found"
                ));
            };
            if !lacking.contains(&tree) {
                lacking.push(tree);
            }
        }
        Ok(lacking)
    }
}
