//! Tells which files of a Flux source, such as a Git repository, never reach the cluster: because of ignore
//! rules or a sparse checkout, or because they are symbolic links.
//!
//! stowage must skip the same files when it works out what is deployed, or it would find other images than
//! the cluster runs. The rules come from `.sourceignore` files and from the source's `spec.ignore`.
//!
//! They look like those of `.gitignore`, but each file is judged by itself: the last rule that matches it or
//! one of its folders decides. So a rule can bring back a file in a folder that is ignored.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobMatcher};

use super::Source;
use crate::discover::scan::MAX_SIZE;
use crate::model::digest::Digest;
use crate::util::fs::all_children;

/// The name of a file of rules. The rules are for the folder that the file is in.
pub const RULES_FILE: &str = ".sourceignore";

/// Always ignored, unless a later rule says otherwise.
static VERSION_CONTROL: LazyLock<Vec<Rule>> =
    LazyLock::new(|| rules(".git/\n.gitignore\n.gitmodules\n.gitattributes"));
/// Ignored only in a source that has no rule of its own.
static DEFAULTS: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let media = "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip";
    let pipelines = ".github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml \
                     codeship-services.yml codeship-steps.yml";
    let tools = ".goreleaser.yml .sops.yaml .flux.yaml";
    rules(&[media, pipelines, tools].join(" ").replace(' ', "\n"))
});

/// One line of rules.
#[derive(Clone)]
struct Rule {
    /// Whether it starts with `!`, and so brings files back.
    keeps: bool,
    only_folders: bool,
    /// Matches the path of a file or folder, from the folder that the rule is for.
    glob: GlobMatcher,
}

/// Reads lines of rules. A malformed line matches nothing, so it is left out.
fn rules(text: &str) -> Vec<Rule> {
    let rule = |line: &str| {
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let name = pattern.strip_suffix('/').unwrap_or(pattern);
        let path =
            if name.contains('/') { name.trim_start_matches('/').into() } else { format!("**/{name}") };
        let path = path.replace('{', "\\{").replace('}', "\\}");
        let glob = GlobBuilder::new(&path).literal_separator(true).build().ok()?.compile_matcher();
        Some(Rule { keeps: line.starts_with('!'), only_folders: pattern.ends_with('/'), glob })
    };
    let lines = text.lines().map(str::trim_end);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).filter_map(rule).collect()
}

/// Whether the last of `rules` that matches a path ignores it. `None` if none matches.
fn verdict(rules: &[Rule], path: &Path, is_folder: bool) -> Option<bool> {
    let matches = |rule: &&Rule| {
        let candidates = path.ancestors().skip(usize::from(rule.only_folders && !is_folder));
        candidates.filter(|one| !one.as_os_str().is_empty()).any(|one| rule.glob.is_match(one))
    };
    rules.iter().rfind(matches).map(|rule| !rule.keeps)
}

/// The rules of one `.helmignore` or `.gitignore`.
pub struct IgnoreFile(Vec<Rule>);

impl IgnoreFile {
    /// A file that cannot be read has no rules.
    pub fn read(path: &Path) -> Self {
        Self(rules(&crate::util::text::read(path, MAX_SIZE).unwrap_or_default()))
    }

    /// Whether it ignores `path`, which is relative to its own folder.
    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        verdict(&self.0, path, is_folder) == Some(true)
    }
}

/// The tree that a filter is for.
#[derive(Clone, PartialEq)]
pub enum FilteredTree {
    /// The real path of a folder of the user's.
    Folder(PathBuf),
    /// A source, which may not have been fetched yet.
    Source(Source),
}

/// Decides which files of one tree reach the cluster.
#[derive(Clone)]
pub struct SourceFilter {
    pub tree: FilteredTree,
    /// The rules in the source's resource, which come after those in its files.
    stated: Vec<Rule>,
    /// What each path must start with, unless this is empty.
    sparse: Vec<String>,
    /// The rules of each folder that has been looked at.
    by_folder: HashMap<PathBuf, Vec<Rule>>,
    /// Whether the source has any rule of its own, once that has been looked into.
    has_rules: Option<bool>,
    /// The rules and paths that the tree's own content does not settle, as text.
    settings: String,
}

impl SourceFilter {
    pub fn new(tree: FilteredTree, stated: &str, sparse: Vec<String>) -> Self {
        let settings = stated.to_owned() + &sparse.join("\n");
        let stated = rules(stated);
        let has_rules = (!stated.is_empty()).then_some(true);
        Self { tree, stated, sparse, by_folder: HashMap::new(), has_rules, settings }
    }

    /// Notes that `path` will be read in a folder of the user's. Returns the files of rules that may lie on the
    /// way to it, whether they exist or not.
    pub fn lead_to(&mut self, path: &str) -> Vec<PathBuf> {
        let FilteredTree::Folder(top) = &self.tree else { return Vec::new() };
        let path = crate::util::paths::resolve("", path.trim_start_matches('/')).unwrap_or_default();
        let files =
            Vec::from_iter(Path::new(&path).ancestors().map(|folder| top.join(folder).join(RULES_FILE)));
        for file in &files {
            self.settings += &crate::util::text::read(file, MAX_SIZE).unwrap_or_default().replace('\r', "");
        }
        files
    }

    /// A hash of the stated rules, and of those on the way to what is read. `None` if there are none.
    pub fn digest(&self) -> Option<Digest> {
        (!self.settings.is_empty()).then(|| Digest::of(self.settings.as_bytes()))
    }

    /// The user's files of rules that [`SourceFilter::hides`] has read for `path`.
    pub fn files_read_for(&self, path: &Path) -> Vec<PathBuf> {
        let FilteredTree::Folder(top) = &self.tree else { return Vec::new() };
        let has_rules = |folder: &&Path| self.by_folder.get(*folder).is_some_and(|all| !all.is_empty());
        path.ancestors().filter(has_rules).map(|folder| top.join(folder).join(RULES_FILE)).collect()
    }

    /// Whether the cluster lacks `path`, which is relative to the tree's folder `top`.
    pub fn hides(&mut self, top: &Path, path: &Path) -> bool {
        // Flux packs no symbolic link into an artifact.
        if path.ancestors().any(|part| !part.as_os_str().is_empty() && top.join(part).is_symlink()) {
            return true;
        }
        let whole = top.join(path);
        let is_folder = whole.is_dir();
        if self.is_checked_out(path) && !self.ignores(top, path, is_folder) {
            return false;
        }
        // A folder is there if anything in it is.
        let children = if is_folder { all_children(&whole).unwrap_or_default() } else { Vec::new() };
        children.iter().filter_map(|child| child.file_name()).all(|name| self.hides(top, &path.join(name)))
    }

    fn is_checked_out(&self, path: &Path) -> bool {
        let path = path.to_string_lossy();
        self.sparse.is_empty() || self.sparse.iter().any(|start| path.starts_with(start))
    }

    fn ignores(&mut self, top: &Path, path: &Path, is_folder: bool) -> bool {
        let mut found = verdict(&self.stated, path, is_folder);
        for folder in path.ancestors().skip(1) {
            let below = path.strip_prefix(folder).unwrap_or(path);
            found = found.or_else(|| verdict(self.rules_of(top, folder), below, is_folder));
        }
        if let Some(ignored) = found.or_else(|| verdict(&VERSION_CONTROL, path, is_folder)) {
            return ignored;
        }
        verdict(&DEFAULTS, path, is_folder).is_some() && !self.has_any_rule(top)
    }

    fn rules_of(&mut self, top: &Path, folder: &Path) -> &[Rule] {
        let file = folder.join(RULES_FILE);
        let is_read = self.is_checked_out(&file) && !top.join(&file).is_symlink();
        self.by_folder.entry(folder.to_owned()).or_insert_with(|| {
            let text = is_read.then(|| crate::util::text::read(&top.join(file), MAX_SIZE).ok()).flatten();
            rules(&text.unwrap_or_default())
        })
    }

    /// Searches the whole tree for a rule.
    fn has_any_rule(&mut self, top: &Path) -> bool {
        let mut open = vec![PathBuf::new()];
        while self.has_rules.is_none()
            && let Some(folder) = open.pop()
        {
            self.has_rules = (!self.rules_of(top, &folder).is_empty()).then_some(true);
            for child in all_children(&top.join(&folder)).unwrap_or_default() {
                if child.is_dir() && !child.is_symlink() && !child.ends_with(".git") {
                    open.extend(child.file_name().map(|name| folder.join(name)));
                }
            }
        }
        *self.has_rules.get_or_insert(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_rule_that_matches_a_file_or_one_of_its_folders_decides() {
        for (text, path, ignored) in [
            ("old", "a/old/b.yaml", true),
            ("/old", "a/old/b.yaml", false),
            ("b.yaml/", "a/b.yaml", false),
            ("a/*.yaml", "a/deep/b.yaml", false),
            ("a/**/b.yaml", "a/x/y/b.yaml", true),
            ("/*\r\n!/a/deep/ \r\n", "a/deep/b.yaml", false),
            ("/*\n!/a/deep/", "a/b.yaml", true),
            ("# *\n[\n{a,b}.yaml", "a.yaml", false),
        ] {
            assert_eq!(verdict(&rules(text), Path::new(path), false) == Some(true), ignored, "{text}");
        }
    }
}
