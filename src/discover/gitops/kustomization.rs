//! Builds a Kustomization, to learn which resources, and so which images, it deploys.
//!
//! One that only gathers files is read as it is. Any other is *staged*: its files, and the remote bases and
//! charts that it names, are copied to a temporary folder, so that Kustomize can run there with no network.
//!
//! An *attempt* is one try at working out what one Kubernetes resource deploys. It *applies* the built
//! resources, which only records that the cluster would get them. It *waits*, and is made again later, if
//! something remote has not been fetched yet.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::attempt::{Attempt, AttemptResult, Document, Interruption, Namespace, broken};
use super::tree::{self, Tree};
use super::{Cause, Problem, Reach, Source, kustomize_edits, labels, source};
use crate::discover::render::Renderer;
use crate::discover::scan::kustomize::{inside, only_gathers};
use crate::util::paths::relative;
use crate::util::unpack::Budget;
use crate::util::wording::excerpt;
use crate::util::yaml::{self, Node};

const MAX_DEPTH: usize = 64;
const MAX_VISITS: usize = 10_000;
const FILE: &str = "kustomization.yaml";
/// The lists in a Kustomization that hold paths, each with the keys of an item that hold one. An item that is
/// plain text may itself be a path.
const PATHS: [(&str, &[&str]); 11] = [
    ("crds", &[]),
    ("configurations", &[]),
    ("generators", &[]),
    ("transformers", &[]),
    ("validators", &[]),
    ("patchesStrategicMerge", &[]),
    ("patches", &["path"]),
    ("patchesJson6902", &["path"]),
    ("replacements", &["path"]),
    ("configMapGenerator", &["files", "envs", "env"]),
    ("secretGenerator", &["files", "envs", "env"]),
];

/// The Kustomizations and files that one build reads, gathered before it runs.
#[derive(Default)]
pub struct StagedBuild {
    /// Each folder's Kustomization, with its paths rewritten to point to local files.
    kustomizations: BTreeMap<PathBuf, Node>,
    /// Every file that is read, the Kustomizations' own included.
    pub files: BTreeSet<PathBuf>,
    /// The files of resources, each with the namespace that it is put in.
    pub manifests: Vec<(PathBuf, Option<String>)>,
    /// What each Kustomization adds to the `metadata` of a range of `manifests`, innermost first.
    common_metadata: Vec<(Range<usize>, Node)>,
    /// Whether a Kustomization does more than gather files, so that Kustomize must run.
    transforms: bool,
    /// The folders that are being read, outermost first.
    open: Vec<PathBuf>,
    visits: usize,
    /// Whether an entry waits for a source.
    waits: bool,
    /// Whether an entry was left out.
    partial: bool,
}

/// Changes each resource before it is applied.
pub type Rewrite<'r> = &'r mut dyn FnMut(&mut Node);

impl Attempt<'_> {
    /// Applies the resources that a folder builds. `edits` are keys that a deployer adds to the folder's
    /// Kustomization. If the folder has no Kustomization, `edits` must have `resources`.
    /// [`kustomize_edits::apply`] says how they are merged.
    pub fn kustomize(
        &mut self,
        folder: &Path,
        edits: &Node,
        namespace: Option<&str>,
        rewrite: Rewrite<'_>,
    ) -> AttemptResult {
        let mut stage = StagedBuild::default();
        self.stage(folder, edits, None, &mut stage)?;
        if stage.waits {
            return Err(Interruption::Waits);
        }
        // `None`: no build is needed. `Some(None)`: the build failed, and the problem is recorded.
        let built = if stage.transforms { Some(self.build(folder, &stage)) } else { None };
        let built = built.map(|built| self.note_failure(built)).transpose()?;
        let mut places = HashMap::new();
        for (index, (path, forced)) in stage.manifests.iter().enumerate() {
            let file = self.name_of(path);
            let read = self.read(path).and_then(|text| Ok((Document::all_in(&text, file.as_deref())?, text)));
            let Some((mut documents, text)) = self.note_failure(read)? else { continue };
            if let Some(Some(_)) = built {
                places.extend(
                    documents.into_iter().rev().map(|document| (handle(&document.node), document.place)),
                );
                continue;
            }
            for document in documents.iter_mut() {
                for (_, common) in stage.common_metadata.iter().filter(|(range, _)| range.contains(&index)) {
                    labels::add(&mut document.node, common);
                }
                rewrite(&mut document.node);
            }
            let first = self.output.applied_resources.len();
            self.apply(
                documents,
                Some(&text),
                forced.as_deref().map_or(Namespace::Default(namespace), |own| Namespace::Forced(Some(own))),
            );
            // The build failed. These resources still name sources, but the build might have changed their
            // images.
            for (_, found) in self.output.applied_resources[first..].iter_mut().filter(|_| built.is_some()) {
                found.images.clear();
            }
        }
        let names = Vec::from_iter(stage.files.iter().filter_map(|path| self.name_of(path)));
        let whole = !stage.partial && !matches!(built, Some(None));
        // Only a plain `scan` falls back on its own estimate of what could not be built.
        if whole || self.shared.reach > Reach::Files {
            self.output.replaces.extend(names);
        } else {
            self.output.leaves.extend(names);
        }
        if let Some(Some(text)) = built {
            let own = inside(folder).and_then(|file| self.name_of(&file)).map(|file| (file, 0));
            let mut documents = Document::all_in(&text, None)?;
            for document in &mut documents {
                let built = handle(&document.node);
                let renamed = || {
                    let alike = places
                        .iter()
                        .filter(|([kind, name], _)| *kind == built[0] && built[1].contains(name));
                    alike.max_by_key(|([_, name], _)| (name.len(), name))
                };
                let found = places.get_key_value(&built).or_else(renamed);
                document.place = found.and_then(|(_, place)| place.clone()).or(own.clone());
                document.written = found.map(|([_, name], _)| name.clone()).filter(|name| *name != built[1]);
                rewrite(&mut document.node);
            }
            self.apply(documents, None, Namespace::Default(namespace));
        }
        Ok(())
    }

    /// Runs Kustomize on a chart's render. `overlay` is a Kustomization that refers to no files.
    pub fn post_render(&mut self, text: &str, overlay: &Node) -> AttemptResult<String> {
        let work = self.workspace()?;
        let mut overlay = overlay.clone();
        overlay.set("resources", Node::list([Node::string("render.yaml")]));
        tree::write(&work.path().join("top/render.yaml"), text)?;
        tree::write(&work.path().join("top").join(FILE), overlay.to_yaml())?;
        self.run_kustomize(&work.path().join("top"), work.path())
    }

    /// Copies the staged files into a workspace, and runs Kustomize there.
    fn build(&mut self, folder: &Path, stage: &StagedBuild) -> AttemptResult<String> {
        self.require_reach(Reach::Local, "its Kustomization is not built")?;
        let work = self.workspace()?;
        let mut budget = Budget::default();
        let staged = |path: &Path| work.path().join("copy").join(path.strip_prefix("/").unwrap_or(path));
        for path in
            stage.files.iter().filter(|path| inside(crate::util::fs::parent(path)).as_ref() != Some(path))
        {
            tree::copy(path, &staged(path), &mut budget)?;
        }
        for (folder, node) in &stage.kustomizations {
            tree::write(&staged(folder).join(FILE), node.to_yaml())?;
        }
        self.output.built = true;
        self.run_kustomize(&staged(folder), work.path())
    }

    fn run_kustomize(&mut self, folder: &Path, work: &Path) -> AttemptResult<String> {
        let message = "its Kustomization is not built, since neither `kustomize` nor `kubectl` is on PATH";
        let hint =
            "install Kustomize; where that cannot be, run `stowage lock` elsewhere and commit the lock";
        let program = Renderer::kustomize().ok_or_else(|| Problem::new(Cause::Unavailable, message, hint))?;
        let built = program.run(
            &["--load-restrictor=LoadRestrictionsNone".into(), folder.into()],
            work,
            self.shared.roots.options.render_timeout,
        );

        Ok(built.map_err(|mut error| {
            error.message = error.message.replace("copy/", "/");
            Problem::new(Cause::Failed, "its Kustomization does not build", "mend it").because(&error)
        })?)
    }

    /// Adds a folder's Kustomization to `stage`, with all the files and Kustomizations that it refers to.
    pub fn stage(
        &mut self,
        folder: &Path,
        edits: &Node,
        namespace: Option<&str>,
        stage: &mut StagedBuild,
    ) -> AttemptResult {
        stage.visits += 1;
        if stage.open.iter().any(|open| open == folder) {
            return broken("one of its Kustomizations includes itself");
        }
        if stage.open.len() == MAX_DEPTH || stage.visits > MAX_VISITS {
            return broken(format!(
                "its Kustomizations are past the limit of {MAX_DEPTH} deep or {MAX_VISITS} in all"
            ));
        }
        let name = inside(folder).and_then(|file| Some(file.file_name()?.to_string_lossy().into_owned()));
        let mut node = Node::NULL;
        if let Some(file) = name.map(|name| self.reach(folder, &name)).transpose()?.flatten() {
            node = yaml::first(&self.read(&file)?, &self.name_of(&file).unwrap_or(FILE.into()))?;
            stage.files.insert(file);
        } else if edits.get("resources").is_none() {
            return broken(format!(
                "{} has no {FILE}",
                self.name_of(folder).unwrap_or("a folder that it fetches".into())
            ));
        }
        kustomize_edits::apply(&mut node, edits)?;
        stage.transforms |= !only_gathers(&node);
        let namespace = namespace.or(node.word("namespace")).map(str::to_owned);
        stage.open.push(folder.to_owned());
        let first_manifest = stage.manifests.len();
        for key in ["resources", "bases", "components"] {
            let written = node.at(key).items().to_vec();
            node.set(key, Node::NULL);
            for written_path in written.iter().filter_map(Node::text) {
                let found = self.resource(folder, written_path.trim(), namespace.as_deref(), stage);
                node.append(key, self.staged(found, folder, stage));
            }
        }
        kustomize_edits::modernize(&mut node);
        for chart in node.at("helmCharts").items().to_vec() {
            let found = self.inflate(folder, &node, &chart, stage);
            node.append("resources", self.staged(found, folder, stage));
        }
        for key in ["helmCharts", "helmGlobals"] {
            node.set(key, Node::NULL);
        }
        for (key, fields) in PATHS {
            for item in node.get_mut(key).map_or(&mut [][..], Node::items_mut) {
                self.rewrite_path(folder, item, false, stage)?;
                for field in fields {
                    let Some(value) = item.get_mut(field) else { continue };
                    self.rewrite_path(folder, value, false, stage)?;
                    for listed in value.items_mut() {
                        self.rewrite_path(folder, listed, *field == "files", stage)?;
                    }
                }
            }
        }
        if let Some(path) = node.get_mut("openapi").and_then(|schema| schema.get_mut("path")) {
            self.rewrite_path(folder, path, false, stage)?;
        }
        stage.open.pop();
        stage.common_metadata.push((first_manifest..stage.manifests.len(), labels::added_by(&node)));
        if node.get("resources").is_none() {
            node.set("resources", Node::list([]));
        }
        stage.kustomizations.insert(folder.to_owned(), node);
        Ok(())
    }

    /// The entry to write into the staged Kustomization. One that failed or waits is left out, so that the
    /// rest are still followed.
    fn staged(
        &mut self,
        found: AttemptResult<PathBuf>,
        folder: &Path,
        stage: &mut StagedBuild,
    ) -> Option<Node> {
        let found = self.note_failure(found).unwrap_or_else(|_| {
            stage.waits = true;
            None
        });
        stage.partial |= found.is_none();
        found.map(|path| Node::string(relative(folder, &path).display().to_string()))
    }

    /// Stages one entry of `resources`, `bases` or `components`, and returns its local path.
    fn resource(
        &mut self,
        folder: &Path,
        written_path: &str,
        namespace: Option<&str>,
        stage: &mut StagedBuild,
    ) -> AttemptResult<PathBuf> {
        let is_remote = written_path.contains([':', '?'])
            || written_path
                .split_once('/')
                .is_some_and(|(host, _)| host.contains('.') && !host.starts_with('.'));
        let found = if written_path.contains("://") { None } else { self.reach(folder, written_path)? };
        let path = match found {
            Some(path) => path,
            None if is_remote => {
                let (source, path) = source::of_resource(written_path)?;
                self.open(&Tree::Remote(source).at(&path))?
            }
            None => {
                return broken(format!(
                    "a Kustomization names `{}`, which does not exist",
                    excerpt(written_path, 200)
                ));
            }
        };
        if path.is_dir() {
            let depth = stage.open.len();
            self.stage(&path, &Node::NULL, namespace, stage).inspect_err(|_| stage.open.truncate(depth))?;
        } else {
            stage.files.insert(path.clone());
            stage.manifests.push((path.clone(), namespace.map(str::to_owned)));
        }
        Ok(path)
    }

    /// Stages the file that `node` names, and points `node` to it. With `keyed`, the text may be `key=path`,
    /// and the key defaults to the file's name.
    fn rewrite_path(
        &mut self,
        folder: &Path,
        node: &mut Node,
        keyed: bool,
        stage: &mut StagedBuild,
    ) -> AttemptResult {
        let Some(text) = node.text().filter(|text| !text.contains('\n') && !text.starts_with(['{', '[']))
        else {
            return Ok(());
        };
        let (key, written_path) =
            text.split_once('=').filter(|_| keyed).unwrap_or((text.rsplit('/').next().unwrap_or(text), text));
        let path = if written_path.contains("://") {
            Some(self.fetch(&Source::file(written_path)?)?)
        } else {
            self.reach(folder, written_path)?
        };
        // A path that does not exist is left for Kustomize to report.
        let Some(path) = path else { return Ok(()) };
        if path.is_dir() {
            let manifests = stage.manifests.len();
            self.stage(&path, &Node::NULL, None, stage)?;
            stage.manifests.truncate(manifests);
            stage.common_metadata.retain(|(range, _)| range.end <= manifests);
        } else {
            stage.files.insert(path.clone());
        }
        *node = Node::string(format!(
            "{}{}",
            if keyed { format!("{key}=") } else { String::new() },
            relative(folder, &path).display()
        ));
        Ok(())
    }
}

/// A resource's kind and name.
fn handle(node: &Node) -> [String; 2] {
    ["kind", "metadata.name"].map(|path| node.word(path).unwrap_or_default().to_owned())
}
