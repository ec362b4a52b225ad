//! Finds the images that manifests, charts, Kustomizations, Compose files and text lists use.
//!
//! Readers collect [`Mention`]s, which are still text; [`Scanner::finish`] turns them into references.

mod chart;
mod chart_files;
mod cores;
mod kustomize;
mod lines;
mod outcome;
mod parts;
mod pod;
mod rules;
mod sources;
mod template;
mod walk;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use crate::model::platform::Arch;
use crate::util::error::{Error, Origin, Result};

pub use outcome::{Scan, Started, Use, Warning};

/// The largest manifest file that is read, and the most that a chart may unpack to.
pub const MAX_SIZE: u64 = 256 << 20;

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
    /// Tells a requirements list that lies among the manifests. It says what is mirrored, not what is used.
    pub is_list: Option<fn(&crate::util::yaml::Node) -> bool>,
}

/// How an image was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    Container,
    ImageVolume,
    Env,
    Argument,
    ConfigMap,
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
}

/// Text that stands for an image, with its variables filled in as far as they are known.
#[derive(Clone, Debug)]
struct Mention {
    text: String,
    origin: Origin,
    rule: Rule,
    arches: Option<BTreeSet<Arch>>,
    commands: Vec<Vec<String>>,
    optional: bool,
    /// It stands where a Kustomization's `images:` reaches.
    replaceable: bool,
}

impl Mention {
    fn new(text: impl Into<String>, origin: Origin, rule: Rule) -> Self {
        let (arches, commands, optional, replaceable) = Default::default();
        Self { text: text.into(), origin, rule, arches, commands, optional, replaceable }
    }
}

/// Reads any number of inputs, then gives what they use. All of it blocks.
pub struct Scanner<'a> {
    options: &'a Options,
    rules: Arc<rules::Rules>,
    mentions: Vec<Mention>,
    warnings: Vec<Warning>,
    /// The charts whose values were read in place of a render.
    charts: Vec<String>,
    /// How many manifests were read, not counting raw templates.
    manifests: usize,
    /// The raw templates that were read.
    templates: Vec<Origin>,
}

impl<'a> Scanner<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        Ok(Self::with_rules(options, Arc::new(rules::Rules::load(&options.rules)?)))
    }

    fn with_rules(options: &'a Options, rules: Arc<rules::Rules>) -> Self {
        let (mentions, warnings, charts, manifests, templates) = Default::default();
        Self { options, rules, mentions, warnings, charts, manifests, templates }
    }

    /// What was found. Finding no image at all is an error.
    pub fn finish(self) -> Result<Scan> {
        let scan = self.found();
        if !scan.uses.is_empty() {
            return Ok(scan);
        }
        Err(match scan.unresolved.first() {
            Some(first) => {
                let texts: BTreeSet<&str> = scan.unresolved.iter().map(|image| image.text.as_str()).collect();
                let texts = crate::util::wording::some_of(&Vec::from_iter(texts), 10);
                first.origin.invalid(format!("every image is unresolved: {texts}")).hint(&first.hint)
            }
            None => Error::invalid("the manifests name no image")
                .hint("check the path; for a custom resource, say where its image is with --rules"),
        })
    }

    /// What was found, which may be nothing.
    pub fn found(self) -> Scan {
        Scan::of(self)
    }

    fn warn(&mut self, reason: &'static str, name: &str, origin: Origin, message: String) {
        self.warnings.push(Warning { reason, name: name.to_owned(), origin, message });
    }
}

/// Scans files, folders, charts and `-`.
pub fn paths(paths: &[PathBuf], options: &Options) -> Result<Scan> {
    let mut scanner = Scanner::new(options)?;
    paths.iter().try_for_each(|path| scanner.path(path))?;
    scanner.finish()
}
