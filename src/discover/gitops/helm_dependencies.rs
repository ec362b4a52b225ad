//! Puts a copy of a Helm chart together with its dependencies, as `helm dependency build` does.
//!
//! stowage renders charts to learn their images, and runs Helm with no network. So each dependency that the
//! chart's `charts/` lacks is read from a folder, or fetched by stowage, and copied in first. An *attempt* is
//! one try at working out what one Kubernetes resource deploys. It *waits*, and is made again later, if a
//! dependency has not been fetched yet.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::Source;
use super::attempt::{Attempt, AttemptResult, Interruption, broken, unknown};
use super::hash::ChartFiles;
use super::tree::{self, Tree};
use crate::discover::scan::MAX_SIZE;
use crate::model::versions::Range;
use crate::util::error::IoContext;
use crate::util::members::Tar;
use crate::util::unpack::{self, Budget};
use crate::util::wording::excerpt;
use crate::util::yaml::{self, Node};
use crate::util::{compress, fs, text};

const MAX_DEPTH: usize = 16;

/// The tool that adds a chart's dependencies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resolver {
    Helm,
    /// Flux goes by names alone. It keeps a copy of any version, and does not know a copy under an alias.
    Flux,
}

/// What a [`Resolver`] would change in a chart's `charts/`.
#[derive(Default)]
pub struct Dependencies {
    /// The charts that it would add, each with its name.
    pub lacking: Vec<(String, Tree)>,
    /// The copies of other versions that those would replace.
    outdated: Vec<PathBuf>,
    /// The names in `lacking` that are aliases. Flux adds such a chart under its alias, beside the copy.
    aliases: Vec<String>,
}

/// A chart that is in its parent's `charts/` already.
struct Vendored {
    path: PathBuf,
    metadata: Node,
}

impl Vendored {
    fn is_named_as(&self, dependency: &Node) -> bool {
        self.metadata.word("name") == dependency.word("name")
    }

    fn satisfies(&self, dependency: &Node) -> bool {
        self.is_named_as(dependency) && admits(dependency, &self.metadata)
    }
}

impl Attempt<'_> {
    /// Copies or unpacks a chart into `to`, and adds the dependencies that its `charts/` lacks.
    pub(super) fn assemble(
        &mut self,
        chart: &Path,
        to: &Path,
        resolver: Resolver,
        depth: usize,
        budget: &mut Budget,
    ) -> AttemptResult {
        if chart.is_file() {
            let unpacked = self.unpack_chart(chart, depth)?;
            return self.assemble(&unpack::top(unpacked.path())?, to, Resolver::Helm, depth + 1, budget);
        }
        let Dependencies { lacking, outdated, aliases } = self.dependencies(chart, resolver)?;
        self.copy_chart(chart, to, &outdated, depth, budget)?;
        // A fetched or unpacked chart needs no `.helmignore`: packaging has applied it already.
        if let Some(ignore) =
            self.reach(chart, ".helmignore")?.filter(|_| !chart.starts_with(&self.shared.scratch))
        {
            let rules = self.read(&ignore)?;
            let rules = Vec::from_iter(
                rules.lines().filter(|rule| !rule.contains("charts") && !rule.contains("tgz")),
            );
            tree::write(&to.join(".helmignore"), rules.join("\n"))?;
        }
        let mut waits = false;
        for (index, (name, dependency)) in lacking.iter().enumerate() {
            let stem = name.replace(|character: char| !character.is_ascii_alphanumeric(), "-");
            let folder = to.join(format!("charts/{stem}-dependency-{index}"));
            let resolver = if matches!(dependency, Tree::Local(_)) { resolver } else { Resolver::Helm };
            match self.open(&dependency.at("")) {
                Err(Interruption::Waits) => waits = true,
                found => self.assemble(&found?, &folder, resolver, depth + 1, budget)?,
            }
            if let Some(mut metadata) = aliases.contains(name).then(|| metadata_of(&folder)).flatten() {
                metadata.set("name", Node::string(name));
                tree::write(&folder.join("Chart.yaml"), metadata.to_yaml())?;
            }
        }
        if waits { Err(Interruption::Waits) } else { Ok(()) }
    }

    pub(super) fn unpack_chart(&self, archive: &Path, depth: usize) -> AttemptResult<tempfile::TempDir> {
        check_depth(depth)?;
        let folder = self.workspace()?;
        unpack::tar(std::fs::File::open(archive).doing("read", archive)?, folder.path())?;
        Ok(folder)
    }

    /// Copies a chart's files, except for those at or below one of `left_out`. A subchart's archive is
    /// unpacked, so that its templates can be read too.
    fn copy_chart(
        &mut self,
        chart: &Path,
        to: &Path,
        left_out: &[PathBuf],
        depth: usize,
        budget: &mut Budget,
    ) -> AttemptResult {
        check_depth(depth)?;
        let files = ChartFiles::of(chart);
        for (name, path) in self.all_files(chart, |folder| files.has(folder))? {
            let is_left_out = left_out.iter().any(|other| chart.join(&name).starts_with(other));
            if is_left_out || path.is_dir() || !files.has(&chart.join(&name)) || is_remote_schema(&path) {
                continue;
            }
            match name.strip_suffix(".tgz").filter(|stem| is_subchart(stem)) {
                Some(stem) => {
                    let unpacked = self.unpack_chart(&path, depth)?;
                    let folder = to.join(format!("{stem}-unpacked"));
                    self.copy_chart(&unpack::top(unpacked.path())?, &folder, &[], depth + 1, budget)?;
                }
                None => tree::copy(&path, &to.join(name), budget)?,
            }
        }
        Ok(())
    }

    /// Works out which dependencies must be added to a chart. One that a condition switches off counts too,
    /// since Helm wants every dependency present before it looks at the values.
    pub fn dependencies(&mut self, chart: &Path, resolver: Resolver) -> AttemptResult<Dependencies> {
        let wanted = self.listed_dependencies(chart, ["requirements.yaml", "Chart.yaml"])?;
        if wanted.is_empty() {
            return Ok(Dependencies::default());
        }
        let locked = self.listed_dependencies(chart, ["Chart.lock", "requirements.lock"])?;
        let mut vendored = Vec::new();
        for path in fs::children(&chart.join("charts")).unwrap_or_default() {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let metadata = self.reach(chart, &format!("charts/{name}"))?.and_then(|real| metadata_of(&real));
            vendored.extend(metadata.map(|metadata| Vendored { path, metadata }));
        }
        // Helm looks only at the names to tell whether anything is missing, and then renders a copy of any
        // version. That does not hold for a chart that is wanted in two versions, of which one is there.
        let is_outdated = |copy: &&Vendored| !wanted.iter().any(|dependency| copy.satisfies(dependency));
        let is_covered = |dependency: &Node| {
            let covers = |copy: &Vendored| {
                copy.satisfies(dependency) || (copy.is_named_as(dependency) && is_outdated(&copy))
            };
            vendored.iter().any(covers)
        };
        let mut changes = Dependencies::default();
        // Flux takes a chart for whole if the number of copies is right. A lock has no aliases.
        let minds_aliases = resolver == Resolver::Flux && locked.is_empty() && vendored.len() != wanted.len();
        let unknown_alias = |dependency: &Node| {
            let alias = dependency.word("alias").filter(|_| minds_aliases)?;
            let is_unknown = vendored.iter().any(|copy| copy.is_named_as(dependency))
                && vendored.iter().all(|copy| copy.metadata.word("name") != Some(alias));
            is_unknown.then(|| alias.to_owned())
        };
        if wanted.iter().all(|dependency| is_covered(dependency) && unknown_alias(dependency).is_none()) {
            return Ok(changes);
        }
        for (index, dependency) in wanted.iter().enumerate() {
            // A dependency with no repository must be in `charts/`, and Helm says so if it is not.
            let (Some(name), Some(_)) = (dependency.word("name"), dependency.word("repository")) else {
                continue;
            };
            if let Some(alias) = unknown_alias(dependency) {
                changes.lacking.push((alias.clone(), self.dependency_tree(chart, dependency)?));
                changes.aliases.push(alias);
                continue;
            }
            let is_kept = resolver == Resolver::Flux && is_covered(dependency);
            if is_kept || vendored.iter().any(|copy| copy.satisfies(dependency)) {
                continue;
            }
            let chosen = if locked.is_empty() { dependency } else { pin_of(dependency, index, &locked)? };
            let lacking = (name.to_owned(), self.dependency_tree(chart, chosen)?);
            if !changes.lacking.contains(&lacking) {
                changes.lacking.push(lacking);
            }
            let replaced = vendored.iter().filter(is_outdated).filter(|copy| copy.is_named_as(dependency));
            changes.outdated.extend(replaced.map(|copy| copy.path.clone()));
        }
        Ok(changes)
    }

    /// The `dependencies` of the first of a chart's files that has any.
    fn listed_dependencies(&mut self, chart: &Path, names: [&str; 2]) -> AttemptResult<Vec<Node>> {
        for name in names.into_iter().filter(|name| chart.join(name).exists()) {
            let Some(path) = self.reach(chart, name)? else { continue };
            let listed = yaml::first(&self.read(&path)?, name)?.at("dependencies").items().to_vec();
            if !listed.is_empty() {
                return Ok(listed);
            }
        }
        Ok(Vec::new())
    }

    /// Where an item of `dependencies` is to be had.
    fn dependency_tree(&mut self, chart: &Path, dependency: &Node) -> AttemptResult<Tree> {
        let [name, repository] = ["name", "repository"].map(|key| dependency.word(key).unwrap_or_default());
        let subject =
            format!("its chart depends on {} at `{}`", excerpt(name, 100), excerpt(repository, 200));
        match repository.strip_prefix("file://") {
            Some(written_path) => match self.reach(chart, written_path)? {
                Some(folder) => Ok(Tree::Local(folder)),
                None => broken(format!("{subject}, which does not exist")),
            },
            None if repository.contains("://") => {
                Ok(Tree::Remote(Source::chart(repository, name, dependency.word("version"))?))
            }
            None => unknown(format!("{subject}, which is a name from `helm repo add` and not a URL")),
        }
    }
}

fn check_depth(depth: usize) -> AttemptResult {
    if depth > MAX_DEPTH {
        return broken(format!("its chart's dependencies are nested deeper than the limit of {MAX_DEPTH}"));
    }
    Ok(())
}

/// The item of a chart's lock for the dependency at `index`. A lock has no aliases, and only its order tells
/// two uses of one chart apart. It has the URL of a repository that the dependency calls `@name`.
fn pin_of<'l>(dependency: &Node, index: usize, locked: &'l [Node]) -> AttemptResult<&'l Node> {
    let repository =
        |item: &Node| item.word("repository").unwrap_or_default().trim_end_matches('/').to_owned();
    let fits = |pin: &&Node| {
        pin.word("name") == dependency.word("name")
            && (repository(pin) == repository(dependency) || !repository(dependency).contains("://"))
            && (pin.word("version") == dependency.word("version") || admits(dependency, pin))
    };
    locked.get(index).into_iter().chain(locked).find(fits).map_or_else(
        || {
            let name = excerpt(dependency.word("name").unwrap_or_default(), 100);
            broken(format!("its chart's lock is out of date for {name}; run `helm dependency update`"))
        },
        Ok,
    )
}

/// Whether the `version` of `other` is in a dependency's range. A range that cannot be read admits any.
fn admits(dependency: &Node, other: &Node) -> bool {
    let range = dependency.word("version").and_then(|range| Range::parse(range).ok());
    range.is_none_or(|range| range.matches(other.word("version").unwrap_or_default()))
}

/// Whether a path within a chart is that of a subchart, such as `charts/a` or `charts/a/charts/b`.
fn is_subchart(path: &str) -> bool {
    let parts = Vec::from_iter(path.split('/'));
    parts.chunks(2).all(|pair| matches!(pair, ["charts", name] if !name.starts_with('_')))
}

/// Whether a file is a schema that refers to a URL, which Helm would try to fetch.
fn is_remote_schema(path: &Path) -> bool {
    static REMOTE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#""\$ref"\s*:\s*"https?:"#).ok());
    path.ends_with("values.schema.json")
        && fs::read(path, MAX_SIZE).is_ok_and(|text| REMOTE.iter().any(|remote| remote.is_match(&text)))
}

/// The `Chart.yaml` of a chart's folder or archive. `None` if it has none that can be read.
pub fn metadata_of(chart: &Path) -> Option<Node> {
    if chart.is_dir() {
        yaml::first(&text::read(&chart.join("Chart.yaml"), MAX_SIZE).ok()?, "").ok()
    } else {
        metadata_in_archive(std::fs::File::open(chart).ok()?)
    }
}

/// Like [`metadata_of`], for an archive's content.
pub fn metadata_in_archive(content: impl Read) -> Option<Node> {
    let mut archive = Tar::new(compress::limited_reader(content, MAX_SIZE).ok()?);
    for entry in archive.members().ok()? {
        let entry = entry.ok()?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if path.trim_start_matches("./").split_once('/').is_some_and(|(_, inner)| inner == "Chart.yaml") {
            return yaml::first(&text::read_from(entry, "", MAX_SIZE).ok()?, "").ok();
        }
    }
    None
}
