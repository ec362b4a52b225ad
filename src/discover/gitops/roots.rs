//! The *roots* are the Kubernetes manifests that the user has named: files, folders, URLs, standard input, or
//! a listed Helm chart.
//!
//! They are first *scanned* for the images that they name outright. Then they are *followed*, which works out
//! what their Kustomizations, charts and Flux or Argo CD resources deploy. This file does the scan, and
//! merges the result of following into it. It also makes the hash that tells whether such a result in the
//! lock file is still that of the present files.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::hash::InputHash;
use super::{Cause, Followed, Problem, Release, Renders, Step, scanner};
use crate::discover::argo_settings::ArgoSettings;
use crate::discover::scan::{self, Found, MAX_SIZE, STDIN, Scan};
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
    /// A URL whose content is not at hand. The lock has its digest, and what a scan saw in it.
    Remembered { name: String, digest: Digest, seen: Box<Step> },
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

    /// What a scan sees in a URL's content, for the lock. With it, [`Root::remembered`] stands in for the URL in a
    /// later run. `None` if the content is a template, of which a scan sees only a part.
    pub fn to_remember(name: &str, bytes: &[u8], options: &scan::Options) -> Result<Option<Followed>> {
        let mut scanner = scanner(options)?;
        scanner.stream(name, bytes)?;
        let mut seen = Step { file: name.to_owned(), ..Step::default() };
        if scanner.has_met_a_deployment() {
            let message =
                "what it deploys is not followed, since the lock has nothing for the files as they are now";
            let hint = "run `stowage download` or `stowage lock`, and commit the lock";
            seen.problems.push(Problem::new(Cause::Unavailable, message, hint));
        } else if scanner.has_left_out_a_part() {
            return Ok(None);
        }
        let sighting = scanner.into_sighting(true);
        seen.images = sighting.images.iter().map(Found::for_lock).collect();
        seen.facts = sighting.facts;
        Ok(Some(Followed {
            inputs: InputHash::of_scan(Digest::of(bytes), options),
            reads: Vec::new(),
            replaces: Vec::new(),
            steps: vec![seen],
            built: false,
            scanned: false,
            examined: true,
        }))
    }

    /// The root for a URL that is pinned to `digest`. `None` unless `locked` is what [`Root::to_remember`] gave
    /// for that content and these options.
    pub fn remembered(
        name: &str,
        digest: Digest,
        locked: &Followed,
        options: &scan::Options,
    ) -> Option<Self> {
        let seen = locked.steps.first().filter(|_| locked.inputs == InputHash::of_scan(digest, options))?;
        Some(Self::Remembered { name: name.to_owned(), digest, seen: Box::new(seen.clone()) })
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
            Root::Text { .. } | Root::Remembered { .. } => None,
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
        let mut deploys = false;
        for root in &self.all {
            match root {
                Root::Path(path) => scanner.path(path)?,
                Root::Text { name, bytes } => scanner.stream(name, &bytes[..])?,
                Root::Remembered { name, seen, .. } => {
                    let origin = Origin::new(name.as_str(), 0);
                    for found in &seen.images {
                        scanner.recall(found, &origin);
                    }
                    for fact in &seen.facts {
                        scanner.recall_fact(fact, &origin);
                    }
                    deploys |= !seen.problems.is_empty();
                }
                Root::Chart(..) => {}
            }
        }
        let mut scan = scanner.found();
        scan.deploys |= deploys;
        Ok(scan)
    }

    /// The name of a file in a [`Followed`].
    pub(super) fn name(&self, path: &Path) -> String {
        paths::relative(&self.base, path).display().to_string()
    }

    /// The name of the URL or stream that `file` is. A chart's archive also stands for the files in it.
    fn text_of(&self, file: &str) -> Option<&String> {
        let names = self.all.iter().filter_map(|root| match root {
            Root::Text { name, .. } | Root::Remembered { name, .. } => Some(name),
            Root::Path(_) | Root::Chart(..) => None,
        });
        names.filter(|name| Path::new(file).starts_with(name)).max_by_key(|name| name.len())
    }

    /// A step's file and line, with the path as the user would type it.
    pub fn origin(&self, step: &Step) -> Origin {
        match self.all.first() {
            Some(Root::Chart(_, origin)) => origin.clone(),
            _ if self.text_of(&step.file).is_some() => Origin::new(&*step.file, step.line),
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
            let mut names = self.text_of(file).cloned().into_iter().chain(paths);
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
                Root::Text { name, bytes } if name == STDIN => hash.content(bytes),
                Root::Text { bytes, .. } => hash.digest(Digest::of(bytes)),
                Root::Remembered { digest, .. } => hash.digest(*digest),
                Root::Chart(release, _) => hash.text(&release.describe(|path| self.name(&real(path)))),
            }
        }
        // `--values` is only for the charts among the manifests.
        if !matches!(self.all[..], [Root::Chart(..)]) {
            for path in &self.options.values {
                hash.text(&self.name(&real(path)));
            }
        }
        let needed = Vec::from_iter(reads.iter().filter(|path| hash.tree(path)).map(|path| self.name(path)));
        for name in needed.iter() {
            hash.text(name);
        }
        (hash.finish(), needed)
    }
}
