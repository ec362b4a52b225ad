//! A *scan* finds the images that Kubernetes manifests, Helm charts, Kustomizations, Compose files and text
//! lists name, so that they can be mirrored.
//!
//! It only reads files, and runs no program. What a chart or a Flux or Argo CD resource would really deploy
//! is worked out by `gitops`, whose results then replace the scan's.
//!
//! The readers collect [`Mention`]s, which are still text and may hold variables. [`Scanner::found`] turns
//! them into references. They also collect [`Fact`]s about roles and workloads, from which `operators` finds
//! the workloads that start further images by themselves.

mod chart;
mod chart_files;
mod cores;
mod found;
pub mod kustomize;
mod lines;
pub mod operators;
mod outcome;
mod parts;
mod pod;
mod rules;
mod settings;
mod sources;
mod template;
mod walk;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::argo_settings::ArgoSettings;
use crate::model::command::ContainerCommand;
use crate::model::platform::Arch;
use crate::util::error::{Origin, Result};
use crate::util::yaml::Node;

pub use found::{Found, Sighting};
pub use operators::Fact;
pub use outcome::{Scan, Unresolved, Use, Warning};
pub use rules::{PathRule, Rules};
pub use sources::STDIN;
pub use words::{speaks_of_images, split};

/// The largest manifest file that is read, and the most that a chart may unpack to.
pub const MAX_SIZE: u64 = 256 << 20;

/// The settings of a scan, which following and rendering use too.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Also read commented-out settings.
    pub comments: bool,
    /// Values for `${NAME}` and `{{ name }}`.
    pub variables: BTreeMap<String, String>,
    /// Registries, each with an optional path, that manifests were rewritten to.
    pub strip_prefixes: Vec<String>,
    /// Files that override each chart's values, in order.
    pub values: Vec<PathBuf>,
    /// Files of the user's own rules and operators.
    pub rules: Vec<PathBuf>,
    /// The rules and operators of the lists, which count after those.
    pub listed_rules: Rules,
    /// The version of Kubernetes that charts are rendered for.
    pub kube_version: Option<String>,
    /// What the lists say about the Argo CD that applies the manifests.
    pub argocd: ArgoSettings,
    /// How long Helm or Kustomize may take, if not the default.
    pub render_timeout: Option<std::time::Duration>,
    /// Recognises a requirements list among the manifests. A list is skipped, since it says what is mirrored
    /// and not what is used.
    pub is_list: Option<fn(&Node) -> bool>,
}

impl Options {
    /// The user's rules and operators: those of `--rules`, then those of the lists, then the built-in rules.
    fn all_rules(&self) -> Result<Rules> {
        let mut rules = Rules::load(&self.rules)?;
        rules.paths.extend(self.listed_rules.paths.iter().cloned());
        rules.operators.extend(self.listed_rules.operators.iter().cloned());
        rules.paths.extend(Rules::built_in()?.paths.iter().cloned());
        Ok(rules)
    }
}

/// How a scanner notices that manifests deploy other things. A scan knows no deployer: `gitops` gives it
/// these.
#[derive(Clone, Copy)]
pub struct DeploymentSigns {
    /// Whether a resource deploys others.
    pub in_resource: fn(&Node) -> bool,
    /// Whether a file's name shows that it is a deployment tool's.
    pub in_path: fn(&Path) -> bool,
    /// Whether a template that is not valid YAML seems to hold a resource that deploys others.
    pub in_template: fn(&str) -> bool,
}

/// How an image was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    Container,
    ImageVolume,
    Env,
    Argument,
    ConfigMap,
    /// A Secret in a chart's render holds it, and the chart's values give it.
    Secret,
    Annotation,
    Field,
    Parts,
    Comment,
    Custom,
    Compose,
    Kustomization,
    ChartValues,
    ChartAnnotation,
    Template,
    List,
    /// An operator starts it by itself.
    Operator,
}

/// Text that stands for an image, with its variables filled in as far as they are known.
#[derive(Clone, Debug)]
struct Mention {
    text: String,
    origin: Origin,
    rule: Rule,
    arches: Option<BTreeSet<Arch>>,
    commands: Vec<ContainerCommand>,
    optional: bool,
    /// Whether it is in a field that a Kustomization's `images:` changes.
    replaceable: bool,
}

impl Mention {
    fn new(text: impl Into<String>, origin: Origin, rule: Rule) -> Self {
        Self {
            text: text.into(),
            origin,
            rule,
            arches: None,
            commands: Vec::new(),
            optional: false,
            replaceable: false,
        }
    }
}

/// Reads any number of inputs, then returns the images that they use. Its methods block on file I/O.
/// [`gitops::scanner`](super::gitops::scanner) makes one.
pub struct Scanner<'a> {
    options: &'a Options,
    rules: Arc<Rules>,
    signs: DeploymentSigns,
    mentions: Vec<Mention>,
    warnings: Vec<Warning>,
    facts: Vec<(Fact, Origin)>,
    /// The charts whose values were read in place of a render, each with its `Chart.yaml`.
    charts: Vec<(String, Origin)>,
    /// Whether a Kustomization, a chart or any of `signs` has been seen.
    deploys: bool,
    /// How many manifests were read, not counting raw templates.
    manifests: usize,
    /// The raw templates that were read.
    templates: Vec<Origin>,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(options: &'a Options, signs: DeploymentSigns) -> Result<Self> {
        Ok(Self::with_rules(options, Arc::new(options.all_rules()?), signs))
    }

    /// A scanner with the same settings that has read nothing yet.
    fn fresh(&self) -> Self {
        Self::with_rules(self.options, self.rules.clone(), self.signs)
    }

    fn with_rules(options: &'a Options, rules: Arc<Rules>, signs: DeploymentSigns) -> Self {
        Self {
            options,
            rules,
            signs,
            mentions: Vec::new(),
            warnings: Vec::new(),
            facts: Vec::new(),
            charts: Vec::new(),
            deploys: false,
            manifests: 0,
            templates: Vec::new(),
        }
    }

    /// Ends the scan and returns its result, which may be empty.
    pub fn found(self) -> Scan {
        Scan::of(self)
    }

    fn warn(&mut self, reason: &'static str, name: &str, origin: Origin, message: String) {
        self.warnings.push(Warning { reason, name: name.to_owned(), origin, message });
    }
}
