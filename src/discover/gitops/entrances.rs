//! Chooses where to begin in working out what a folder of Kubernetes manifests deploys.
//!
//! The folders and files that the user names are the *roots*. One may be a whole repository, with bases,
//! overlays and patches, and a base read by itself would give images that no cluster runs. So each file,
//! Kustomization or chart is only a possible starting point, an *entrance*. It is entered only if nothing
//! else has *applied* it, that is, deployed it as a part of its own work.
//!
//! To *follow* an entrance is to work out what it deploys. A *scan* only reads the images that a file names
//! outright.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::attempt::{Attempt, AttemptResult, Document, Namespace, unknown};
use super::hash::is_manifest;
use super::helm_dependencies::{Resolver, metadata_in_archive, metadata_of};
use super::kustomization::StagedBuild;
use super::release::{Release, Values};
use super::resources::Resource;
use super::roots::Root;
use super::tree::{self, Tree};
use super::{Problem, Role, foreign, given, names_a_deployer};
use crate::discover::scan::kustomize::{inside, is_kustomization};
use crate::util::fs::{parent, real};
use crate::util::yaml::Node;

/// What an entrance is, which decides how it is applied.
#[derive(Clone)]
pub enum EntranceKind {
    File,
    Kustomization,
    /// Manifests from standard input or a URL.
    Text(String),
    Chart(Box<Release>),
    /// A chart's archive from standard input or a URL.
    Archive(Bytes),
    /// A URL that deploys something and whose content is not at hand, with the problem that says so.
    Unread(Problem),
    /// Something that cannot be followed, with the message that says why.
    Foreign(String),
}

/// A file, Kustomization or chart at which following may begin.
#[derive(Clone)]
pub struct Entrance {
    pub kind: EntranceKind,
    pub path: PathBuf,
    pub name: String,
    /// The names of all the files that it reads, its own included.
    pub files: BTreeSet<String>,
    /// Whether following it can find more than a scan does. If not, it is left to the scan.
    pub matters: bool,
    /// The local folders that its resources may apply. `None` if none of its resources applies files.
    pub targets: Option<Vec<PathBuf>>,
}

impl Attempt<'_> {
    /// Finds the entrances of all roots. Also returns their resources, as written and not yet applied.
    pub fn survey(&mut self) -> (Vec<Entrance>, Vec<Resource>) {
        let mut entrances = Vec::new();
        let mut paths = BTreeSet::new();
        // The files and Kustomizations that the user has named one by one.
        let mut named = HashSet::new();
        let is_chart = |path: &Path| path.join("Chart.yaml").is_file();
        for root in &self.shared.roots.all {
            match root {
                Root::Chart(release, _) => entrances.push(self.entrance(
                    EntranceKind::Chart(release.clone()),
                    PathBuf::new(),
                    String::new(),
                )),
                Root::Text { name, bytes } if !bytes.starts_with(&[0x1f, 0x8b]) => {
                    let text = crate::util::text::decode(bytes, name).unwrap_or_default();
                    entrances.push(self.entrance(EntranceKind::Text(text), name.into(), name.clone()));
                }
                Root::Text { name, bytes } => {
                    if metadata_in_archive(&bytes[..]).is_some_and(|metadata| is_installable(&metadata)) {
                        entrances.push(self.entrance(
                            EntranceKind::Archive(bytes.clone()),
                            name.into(),
                            name.clone(),
                        ));
                    }
                }
                Root::Remembered { name, seen, .. } => {
                    for problem in &seen.problems {
                        entrances.push(self.entrance(
                            EntranceKind::Unread(problem.clone()),
                            name.into(),
                            name.clone(),
                        ));
                    }
                }
                Root::Path(path) => {
                    let path = real(if path.ends_with("Chart.yaml") { parent(path) } else { path });
                    self.output.reads.insert(path.clone());
                    named.insert(inside(&path).unwrap_or_else(|| path.clone()));
                    let below = (path.is_dir() && !is_chart(&path))
                        .then(|| self.files(&path, |folder| !is_chart(folder)).unwrap_or_default());
                    let wanted = |path: &PathBuf| {
                        path.is_dir()
                            || is_manifest(path)
                            || is_kustomization(path)
                            || path.extension().is_some_and(|end| end == "tgz")
                    };
                    paths.extend(below.map_or_else(
                        || vec![path],
                        |files| files.into_iter().map(|(_, path)| path).filter(wanted).collect(),
                    ));
                }
            }
        }
        for path in paths {
            let name = self.shared.roots.name(&path);
            let kind = match foreign::tool_of_file(&path) {
                Some(tool) => EntranceKind::Foreign(foreign::not_followed(tool)),
                _ if path.is_dir() || path.extension().is_some_and(|end| end == "tgz") => {
                    // Helm reports a folder whose `Chart.yaml` cannot be read. An archive may be anything.
                    if !metadata_of(&path).map_or(path.is_dir(), |metadata| is_installable(&metadata)) {
                        continue;
                    }
                    EntranceKind::Chart(Box::new(self.release_of(&path)))
                }
                _ if inside(parent(&path)).as_ref() == Some(&path) => EntranceKind::Kustomization,
                _ => EntranceKind::File,
            };
            entrances.push(self.entrance(kind, path, name));
        }
        let inner = entrances.iter().flat_map(|(one, _)| one.files.iter().filter(|file| **file != one.name));
        let inner: HashSet<String> = inner.cloned().collect();
        entrances.retain(|(one, _)| !inner.contains(&one.name) || named.contains(&one.path));
        // What the user has named is applied as it is, even if it is a Component or a part of an overlay.
        for (one, _) in entrances.iter_mut().filter(|(one, _)| named.contains(&one.path)) {
            let is_built = matches!(one.kind, EntranceKind::Kustomization) && self.shared.builds;
            one.matters |= is_built || inner.contains(&one.name);
        }
        let (entrances, unapplied_resources): (_, Vec<Vec<_>>) = entrances.into_iter().unzip();
        (entrances, unapplied_resources.concat())
    }

    /// The release of a chart among the manifests. It is rendered as if a resource deployed it.
    fn release_of(&self, chart: &Path) -> Release {
        let values = self.shared.roots.options.values.iter().map(|path| Values::local(path)).collect();
        Release { values, ..Release::deployed(Tree::Local(chart.to_owned()).at(""), "release-name", None) }
    }

    /// Reads one entrance without building it, and returns it with its resources.
    fn entrance(&mut self, mut kind: EntranceKind, path: PathBuf, name: String) -> (Entrance, Vec<Resource>) {
        let mut files = BTreeSet::from([name.clone()]);
        let mut texts = Vec::new();
        let mut matters = match &kind {
            EntranceKind::Chart(_) if name.is_empty() => true,
            EntranceKind::Chart(_) if self.shared.builds => {
                // A chart that this one depends on is rendered as a part of it.
                for (_, dependency) in self.dependencies(&path, Resolver::Helm).unwrap_or_default().lacking {
                    if let Tree::Local(folder) = dependency {
                        files.extend(self.name_of(&folder));
                    }
                }
                true
            }
            EntranceKind::Chart(_) | EntranceKind::Archive(_) => self.shared.builds,
            EntranceKind::Foreign(_) | EntranceKind::Unread(_) => true,
            EntranceKind::Text(text) => {
                texts.push((name.clone(), text.clone(), None));
                false
            }
            EntranceKind::File => {
                texts.extend(self.read(&path).ok().map(|text| (name.clone(), text, None)));
                false
            }
            EntranceKind::Kustomization => {
                let mut stage = StagedBuild::default();
                let _ = self.stage(parent(&path), &Node::NULL, None, &mut stage);
                files.extend(stage.files.iter().filter_map(|path| self.name_of(path)));
                for (path, namespace) in stage.manifests {
                    texts.extend(
                        self.name_of(&path)
                            .zip(self.read(&path).ok())
                            .map(|(name, text)| (name, text, namespace)),
                    );
                }
                self.shared.builds
            }
        };
        self.lineage.start.clone_from(&path);
        for (file, text, namespace) in texts {
            match Document::all_in(&text, Some(&file)) {
                Ok(documents) => self.apply(documents, None, Namespace::Forced(namespace.as_deref())),
                Err(_) if names_a_deployer(&text) => {
                    kind = EntranceKind::Foreign(format!("{file} is a template, and not yet YAML"))
                }
                Err(_) => {}
            }
        }
        let applied_resources = std::mem::take(&mut self.output.applied_resources)
            .into_iter()
            .map(|(resource, _)| Resource { unapplied: true, ..resource });
        let unapplied_resources =
            Vec::from_iter(applied_resources.filter(|resource| !resource.node.is_null()));
        let is_file = matches!(kind, EntranceKind::File | EntranceKind::Text(_));
        matters |= matches!(kind, EntranceKind::Foreign(_))
            || unapplied_resources.iter().any(|resource| is_file || resource.role().is_some());
        let is_component = |text: String| {
            crate::util::yaml::first(&text, "").is_ok_and(|node| node.word("kind") == Some("Component"))
        };
        // A Kustomize Component only changes the Kustomization that includes it, and deploys nothing alone.
        matters &= !(matches!(kind, EntranceKind::Kustomization) && self.read(&path).is_ok_and(is_component));
        let appliers = Vec::from_iter(
            unapplied_resources.iter().filter(|resource| resource.role() == Some(Role::AppliesFiles)),
        );
        let targets = appliers.iter().flat_map(|resource| {
            let spec = resource.node.at("spec");
            let sources = [spec, spec.at("source")].into_iter().chain(spec.at("sources").items());
            sources
                .filter_map(|source| source.word("path"))
                .map(|path| real(&self.shared.home.top_for(path).join(path.trim_start_matches('/'))))
        });
        let targets = (!appliers.is_empty()).then(|| targets.collect());
        (Entrance { kind, path, name, files, matters, targets }, unapplied_resources)
    }

    /// Applies what an entrance holds.
    pub fn enter(&mut self, entrance: &Entrance) -> AttemptResult {
        match &entrance.kind {
            EntranceKind::File => {
                let text = self.read(&entrance.path)?;
                self.enter_text(&text, self.name_of(&entrance.path))
            }
            EntranceKind::Kustomization => {
                let shared = self.shared;
                let mut fill = |node: &mut Node| given::fill(node, &shared.roots.options.variables);
                self.kustomize(parent(&entrance.path), &Node::NULL, None, &mut fill)
            }
            EntranceKind::Text(text) => self.enter_text(text, Some(entrance.name.clone())),
            EntranceKind::Chart(release) => self.release(release),
            EntranceKind::Archive(bytes) => {
                let work = self.workspace()?;
                let archive = work.path().join("chart.tgz");
                tree::write(&archive, bytes)?;
                self.output.replaces.insert(entrance.name.clone());
                self.release(&self.release_of(&archive))
            }
            EntranceKind::Unread(problem) => Err(problem.clone().into()),
            EntranceKind::Foreign(why) => unknown(why),
        }
    }

    /// Applies the resources in the `text` of a file, with the given variables filled in.
    fn enter_text(&mut self, text: &str, file: Option<String>) -> AttemptResult {
        let mut documents = Document::all_in(text, file.as_deref())?;
        for document in &mut documents {
            given::fill(&mut document.node, &self.shared.roots.options.variables);
        }
        self.apply(documents, Some(text), Namespace::Default(None));
        self.output.replaces.extend(file);
        Ok(())
    }
}

/// Whether a chart with this `Chart.yaml` can be rendered by itself.
fn is_installable(metadata: &Node) -> bool {
    metadata.word("type") != Some("library")
}

/// Removes the entrances to follow next from `left`, and returns them. First come those that apply files and
/// that no other may apply, then the rest that apply files, then all others. `applied` says whether a file
/// has been applied already. `hold_charts` holds charts back, since a release may still turn out to install
/// one.
pub fn next(left: &mut Vec<Entrance>, applied: impl Fn(&str) -> bool, hold_charts: bool) -> Vec<Entrance> {
    left.retain(|entrance| !applied(&entrance.name));
    let is_inner = |one: &Entrance| {
        let others = left.iter().filter(|other| other.path != one.path);
        others.flat_map(|other| other.targets.iter().flatten()).any(|target| one.path.starts_with(target))
    };
    let rank = |one: &Entrance| match &one.targets {
        _ if !one.matters => None,
        Some(_) => Some(u8::from(is_inner(one))),
        None => (!hold_charts || !matches!(one.kind, EntranceKind::Chart(_))).then_some(2),
    };
    let ranks = Vec::from_iter(left.iter().map(rank));
    let first = ranks.iter().flatten().min();
    let mut ranks = ranks.iter();
    left.extract_if(.., |_| ranks.next().is_some_and(|rank| rank.is_some() && rank.as_ref() == first))
        .collect()
}
