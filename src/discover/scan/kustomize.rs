//! Estimates a Kustomization's images without running a program: it follows the Kustomization to its
//! resources, and applies its `images:` to them.
//!
//! The estimate is for a plain `scan`. Every other run replaces it with the build of `gitops::kustomization`.
//!
//! A *mention* is a text that seems to be an image. Mentions are kept in the order in which they were read,
//! so those from some position on are the ones that a Kustomization has included.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::{MAX_SIZE, Mention, Rule, Scanner, template, words};
use crate::util::error::{Error, Origin, Result};
use crate::util::fs::real;
use crate::util::text;
use crate::util::yaml::{self, Node};

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const MAX_DEPTH: usize = 64;
/// Bases that include each other many times over must not take for ever.
const MAX_VISITS: usize = 10_000;

/// The keys of a Kustomization that need no build. Apart from the namespace, they change nothing that stowage
/// looks at.
const PLAIN: [&str; 9] = [
    "apiVersion",
    "kind",
    "metadata",
    "resources",
    "bases",
    "namespace",
    "labels",
    "commonLabels",
    "commonAnnotations",
];

/// Whether a Kustomization only gathers resources, so that reading their files is as exact as a build.
pub fn only_gathers(kustomization: &Node) -> bool {
    kustomization.entries().iter().all(|(key, _)| PLAIN.contains(&key.as_str()))
}

pub fn is_kustomization(path: &Path) -> bool {
    path.file_name().is_some_and(|name| NAMES.iter().any(|known| name == *known))
}

/// Whether a document's `kind` is one that a Kustomization file has.
pub fn is_kind(kind: Option<&str>) -> bool {
    matches!(kind, Some("Kustomization" | "Component"))
}

/// The state that is shared while a set of Kustomizations is read.
#[derive(Default)]
struct KustomizeState {
    /// Every file that has been read.
    read: HashSet<PathBuf>,
    /// The Kustomizations that are being read.
    open: Vec<PathBuf>,
    visits: usize,
    /// Whether the outermost Kustomization, or one that it includes, does more than gather resources.
    transforms: bool,
}

impl Scanner<'_> {
    /// Reads each Kustomization in `files` that no other includes. Returns every file that was read on the
    /// way.
    pub(super) fn kustomizations(&mut self, files: &[PathBuf]) -> Result<HashSet<PathBuf>> {
        let mut included = HashSet::new();
        for file in files {
            let document = load(file)?;
            let paths = includes(&document).filter_map(|(_, node)| node.text());
            included.extend(paths.filter_map(|path| inside(&beside(file, path))).map(|path| real(&path)));
        }
        let mut progress = KustomizeState::default();
        // A file that is still unread after the outermost ones is part of a cycle. Reading it reports the
        // cycle.
        let (inner, outer): (Vec<_>, Vec<_>) = files.iter().partition(|file| included.contains(&real(file)));
        for file in outer.into_iter().chain(inner) {
            if !progress.read.contains(&real(file)) {
                progress.visits = 0;
                progress.transforms = false;
                let first = self.mentions.len();
                self.kustomization(file, first, &mut progress)?;
                self.deploys = true;
                if progress.transforms {
                    let name = file.display().to_string();
                    let message = "this Kustomization was read and not built, so its images may not be exact; \
                                   for a build, give its folder to `scan --render`";
                    self.warn("not-rendered", &name, Origin::new(name.as_str(), 0), message.into());
                }
                // A Component that nothing includes overrides nothing.
                if files.len() > 1 && load(file)?.text_at("kind") == Some("Component") {
                    let found = self.mentions.split_off(first);
                    self.mentions
                        .extend(found.into_iter().filter(|mention| mention.rule != Rule::Kustomization));
                }
            }
        }
        Ok(progress.read)
    }

    /// Reads one Kustomization and all that it includes. Its `images:` apply to the mentions from position
    /// `first` on.
    fn kustomization(&mut self, path: &Path, first: usize, progress: &mut KustomizeState) -> Result<()> {
        let file = path.display().to_string();
        let document = load(path)?;
        progress.visits += 1;
        if progress.open.contains(&real(path)) {
            return Err(Origin::new(file, 0).invalid("this Kustomization includes itself"));
        }
        if progress.open.len() == MAX_DEPTH || progress.visits > MAX_VISITS {
            let message =
                format!("Kustomizations are past the limit of {MAX_DEPTH} deep or {MAX_VISITS} in all");
            return Err(Origin::new(file, 0).invalid(message).hint("pipe `kustomize build` into `-`"));
        }
        progress.open.push(real(path));
        progress.transforms |= !only_gathers(&document);
        progress.read.insert(real(path));
        for (key, node) in includes(&document).chain(patches(&document)) {
            let name = node.text().unwrap_or_default();
            let origin = Origin::new(file.as_str(), node.line);
            let target = beside(path, name);
            if key == "patch" || name.contains('\n') {
                self.inline(name, &origin)?;
            } else if let Some(base) = inside(&target) {
                self.kustomization(
                    &base,
                    if key == "components" { first } else { self.mentions.len() },
                    progress,
                )?;
            } else if !target.exists()
                && (name.contains(['?', ':']) || words::host(name).is_some_and(|host| !host.starts_with('.')))
            {
                let name = words::without_password(name).split('?').next().unwrap_or_default();
                self.not_followed(name, origin);
            } else {
                let text = text::read(&target, MAX_SIZE).map_err(|error| error.at(origin))?;
                self.manifests_in(&target.display().to_string(), &text)?;
                progress.read.insert(real(&target));
            }
        }
        for key in ["helmCharts", "generators", "transformers"] {
            if let Some(list) = document.get(key).filter(|list| !list.items().is_empty()) {
                self.not_followed(key, Origin::new(file.as_str(), list.line));
            }
        }
        for generator in document.get("configMapGenerator").map_or(&[][..], Node::items) {
            for literal in generator.get("literals").map_or(&[][..], Node::items) {
                let text = template::fill(literal.text().unwrap_or_default(), &self.options.variables);
                words::in_line(&text, words::ImageHint::None, |image| {
                    self.mentions.push(Mention::new(
                        image,
                        Origin::new(file.as_str(), literal.line),
                        Rule::ConfigMap,
                    ));
                });
            }
        }
        self.override_images(&document, &file, first);
        progress.open.pop();
        self.manifests += 1;
        Ok(())
    }

    /// Reads a patch that is written out in the Kustomization, at `origin`.
    fn inline(&mut self, text: &str, origin: &Origin) -> Result<()> {
        let mentions = self.mentions.len();
        let warnings = self.warnings.len();
        self.manifests_in(&origin.file, text)
            .map_err(|error| Error { origin: Some(origin.clone()), ..error })?;
        for mention in self.mentions[mentions..].iter_mut() {
            mention.origin = origin.clone();
        }
        for warning in self.warnings[warnings..].iter_mut() {
            warning.origin = origin.clone();
        }
        Ok(())
    }

    fn not_followed(&mut self, name: &str, origin: Origin) {
        let message = format!(
            "`{name}` is not read; to cover it, use `scan --render`, or pipe `kustomize build` into `-`"
        );
        self.warn("not-rendered", name, origin, message);
    }

    /// Applies a Kustomization's `images:` to the mentions from position `first` on. An override that has a
    /// tag or digest and matches no mention becomes a mention itself.
    pub(super) fn override_images(&mut self, document: &Node, file: &str, first: usize) {
        let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, mention) in self.mentions.iter().enumerate().skip(first) {
            if mention.replaceable || mention.rule == Rule::Kustomization {
                by_name.entry(words::split(&mention.text).0.to_owned()).or_default().push(index);
            }
        }
        for entry in document.get("images").map_or(&[][..], Node::items) {
            let field = |key| {
                Some(template::fill(entry.text_at(key)?, &self.options.variables))
                    .filter(|text| !text.is_empty())
            };
            let Some(name) = field("name") else { continue };
            let (name, only_tag, _) = words::split(&name);
            let new_name = field("newName");
            let tag = field("newTag");
            let digest = field("digest");
            let origin = Origin::new(file, entry.line);
            // A name with a tag meets only the images that have that tag.
            let meets =
                |index: &usize| only_tag.is_none() || words::split(&self.mentions[*index].text).1 == only_tag;
            let (mut met, others): (Vec<_>, _) = by_name.remove(name).into_iter().flatten().partition(meets);
            by_name.insert(name.to_owned(), others);
            if met.is_empty() && (tag.is_some() || digest.is_some()) {
                met.push(self.mentions.len());
                self.mentions.push(Mention::new(name, origin.clone(), Rule::Kustomization));
            }
            for &index in &met {
                let mention = &mut self.mentions[index];
                let (old_name, old_tag, old_digest) = words::split(&mention.text);
                let (tag, digest) = match (tag.as_deref(), digest.as_deref()) {
                    (None, None) => (old_tag, old_digest),
                    new => new,
                };
                let mut text = new_name.as_deref().unwrap_or(old_name).to_owned();
                text.extend(
                    tag.map(|tag| format!(":{tag}{}", entry.text_at("tagSuffix").unwrap_or_default())),
                );
                text.extend(digest.map(|digest| format!("@{digest}")));
                mention.text = text;
                mention.origin = origin.clone();
                mention.rule = Rule::Kustomization;
            }
            by_name.entry(new_name.as_deref().unwrap_or(name).to_owned()).or_default().extend(met);
        }
    }
}

fn load(path: &Path) -> Result<Node> {
    yaml::first(&text::read(path, MAX_SIZE)?, &path.display().to_string())
}

fn listed<'a>(document: &'a Node, keys: [&'static str; 3]) -> impl Iterator<Item = (&'static str, &'a Node)> {
    keys.into_iter()
        .flat_map(|key| document.get(key).map_or(&[][..], Node::items).iter().map(move |item| (key, item)))
}

fn includes(document: &Node) -> impl Iterator<Item = (&'static str, &Node)> {
    listed(document, ["bases", "resources", "components"]).filter(|(_, item)| item.text().is_some())
}

/// Each patch's path or text, with the key of its list. Text under `patch:` comes with the key `patch`.
fn patches(document: &Node) -> impl Iterator<Item = (&'static str, &Node)> {
    listed(document, ["patches", "patchesStrategicMerge", "patchesJson6902"]).filter_map(|(key, item)| {
        let inline = item.get("patch").map(|text| ("patch", text));
        let patch = item.get("path").map(|path| (key, path)).or(inline).unwrap_or((key, item));
        Some(patch).filter(|(_, node)| node.text().is_some())
    })
}

/// The path of the Kustomization file in a folder, if it has one.
pub fn inside(folder: &Path) -> Option<PathBuf> {
    NAMES.iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

fn beside(file: &Path, relative: &str) -> PathBuf {
    crate::util::paths::follow(file.parent().unwrap_or(Path::new("")), relative)
}
