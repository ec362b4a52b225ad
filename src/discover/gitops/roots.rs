//! What following starts from, and the hash that tells when any of what it read has changed.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::hash::InputHash;
use super::{Followed, Release, Renders, Step, scanner};
use crate::discover::argo_settings::ArgoSettings;
use crate::discover::scan::{self, MAX_SIZE, STDIN, Scan};
use crate::model::digest::Digest;
use crate::util::error::{IoContext, Origin, Result};
use crate::util::fs::{parent, real};
use crate::util::paths;

/// One input that the user named for scanning and following.
#[derive(Clone)]
pub enum Root {
    /// A file, a folder or a chart.
    Path(PathBuf),
    /// From standard input or a URL.
    Text { name: String, bytes: Bytes },
    /// A chart that a list asks to have rendered, and its place in that list.
    Chart(Box<Release>, Origin),
}

impl Root {
    /// The root for a path on the command line, where `-` is standard input.
    pub fn named(path: &Path) -> Result<Self> {
        if path != Path::new("-") {
            return Ok(Self::Path(path.to_owned()));
        }
        let mut bytes = Vec::new();
        std::io::stdin().take(MAX_SIZE + 1).read_to_end(&mut bytes).doing("read", Path::new(STDIN))?;
        Ok(Self::Text { name: STDIN.into(), bytes: bytes.into() })
    }

    /// The name that findings give it, if it is a chart from a list.
    pub(super) fn title(&self) -> Option<String> {
        let Self::Chart(release, _) = self else { return None };
        let super::Tree::Remote(source) = &release.chart.tree else { return None };
        Some(source.url.clone())
    }
}

/// Roots that are followed together, so that one may refer to what another has.
#[derive(Clone)]
pub struct Roots {
    pub all: Vec<Root>,
    pub options: scan::Options,
    /// The folder that the paths in a [`Followed`] are relative to, as the user typed it.
    typed: PathBuf,
    /// The same folder, with links resolved.
    base: PathBuf,
}

impl Roots {
    pub fn new(all: Vec<Root>, options: scan::Options) -> Self {
        let folder = |root: &Root| match root {
            Root::Path(path) if path.is_dir() => Some(path.clone()),
            Root::Path(path) => Some(parent(path).to_owned()),
            Root::Chart(_, origin) => Some(parent(Path::new(&*origin.file)).to_owned()),
            Root::Text { .. } => None,
        };
        let typed = all.iter().find_map(folder).unwrap_or_else(|| ".".into());
        Self { base: real(&typed), typed, all, options }
    }

    pub(super) fn base(&self) -> &Path {
        &self.base
    }

    /// Scans the roots for images, without following any resource.
    pub fn scan(&self) -> Result<Scan> {
        let mut scanner = scanner(&self.options)?;
        for root in &self.all {
            match root {
                Root::Path(path) => scanner.path(path)?,
                Root::Text { name, bytes } => scanner.stream(name, &bytes[..])?,
                Root::Chart(..) => {}
            }
        }
        Ok(scanner.found())
    }

    /// The name of a file in a [`Followed`].
    pub(super) fn name(&self, path: &Path) -> String {
        paths::relative(&self.base, path).display().to_string()
    }

    fn is_text(&self, file: &str) -> bool {
        self.all.iter().any(|root| matches!(root, Root::Text { name, .. } if name == file))
    }

    /// A step's file and line, with the path as the user would type it.
    pub fn origin(&self, step: &Step) -> Origin {
        match self.all.first() {
            Some(Root::Chart(_, origin)) => origin.clone(),
            _ if self.is_text(&step.file) => Origin::new(&*step.file, step.line),
            _ => {
                let path = paths::follow(Path::new(""), &self.typed.join(&step.file).to_string_lossy());
                Origin::new(path.display().to_string(), step.line)
            }
        }
    }

    /// Updates `scan`: for the files that were followed, the images that following found replace those that
    /// [`Roots::scan`] saw. Returns the names in [`Followed::replaces`] for which the scan had anything.
    pub fn apply(&self, followed: &Followed, renders: &Renders, scan: &mut Scan) -> Result<BTreeSet<String>> {
        let replaces = HashSet::<&String>::from_iter(&followed.replaces);
        let mut met = BTreeSet::new();
        scan.forget(|file| {
            let paths =
                Path::new(file).ancestors().filter_map(|path| Some(self.name(&path.canonicalize().ok()?)));
            let mut names = self.is_text(file).then(|| file.to_owned()).into_iter().chain(paths);
            names.find(|name| replaces.contains(name)).map(|name| met.insert(name)).is_some()
        });
        let mut scanner = scanner(&self.options)?;
        for step in &followed.steps {
            let rendered = step.render.as_ref().and_then(|key| renders.get(key));
            let origin = self.origin(step);
            for found in step.images.iter().chain(rendered.iter().flat_map(|rendered| &rendered.images)) {
                scanner.recall(found, &origin);
            }
            for fact in step.facts.iter().chain(rendered.iter().flat_map(|rendered| &rendered.facts)) {
                scanner.recall_fact(fact, &origin);
            }
        }
        scan.absorb(scanner.found());
        Ok(met)
    }

    /// Whether `followed` was worked out from these roots, as they are now.
    pub fn gave(&self, followed: &Followed) -> bool {
        let paths = followed.reads.iter().map(|path| paths::follow(&self.base, path));
        self.hash(&paths.collect()).0 == followed.inputs
    }

    /// Returns [`Followed::inputs`] and [`Followed::reads`]. A path that an earlier one covers is left out of
    /// the reads.
    pub(super) fn hash(&self, reads: &BTreeSet<PathBuf>) -> (Digest, Vec<String>) {
        let mut hash = InputHash::of_options(&self.options);
        hash.text(&format!("{:?}", self.options.variables));
        if self.options.argocd != ArgoSettings::default() {
            hash.text(&serde_json::json!(self.options.argocd).to_string());
        }
        for root in &self.all {
            match root {
                Root::Path(path) => hash.text(&self.name(&real(path))),
                Root::Text { bytes, .. } => hash.content(bytes),
                Root::Chart(release, _) => hash.text(&release.describe(|path| self.name(&real(path)))),
            }
        }
        let needed = Vec::from_iter(reads.iter().filter(|path| hash.tree(path)).map(|path| self.name(path)));
        for name in needed.iter() {
            hash.text(name);
        }
        (hash.finish(), needed)
    }
}
