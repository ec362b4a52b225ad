//! Reproduces Flux's `ArtifactGenerator`, which puts an artifact together from the files of other sources,
//! such as Git repositories.
//!
//! Another Flux resource may deploy from that artifact. To learn which images that leads to, stowage makes
//! the same copies in a temporary folder. An *attempt* is one try at working out what one Kubernetes resource
//! deploys.

use globset::GlobMatcher;

use crate::discover::gitops::attempt::{Attempt, AttemptResult, broken, unknown};
use crate::discover::gitops::resources::{Resource, handle};
use crate::discover::gitops::tree::{self, Tree};
use crate::util::error::Error;
use crate::util::unpack::Budget;
use crate::util::yaml::Node;

impl Attempt<'_> {
    /// Builds the artifact `name` of an `ArtifactGenerator`, by copying files into a new folder.
    pub(super) fn generate(&mut self, generator: &Resource, name: &str) -> AttemptResult<Tree> {
        let spec = &self.settled(generator.node.at("spec"))?;
        let mut budget = Budget::default();
        let top = self.workspace()?.keep();
        let artifacts =
            spec.at("artifacts").items().iter().filter(|artifact| artifact.word("name") == Some(name));
        for copy in artifacts.flat_map(|artifact| artifact.at("copy").items()) {
            let split = |key| copy.word(key).and_then(|text| text.strip_prefix('@')?.split_once('/'));
            let source = split("from").and_then(|(alias, _)| {
                spec.at("sources").items().iter().find(|one| one.word("alias") == Some(alias))
            });
            let (Some(source), Some((_, pattern)), Some((_, to)), None | Some("Overwrite")) =
                (source, split("from"), split("to"), copy.word("strategy"))
            else {
                return unknown(format!("{} has a `copy` that is not followed", generator.title()));
            };
            let selection = Selection::new(pattern, copy.at("exclude"))?;
            let fixed = selection.fixed.join("/");
            let from = self
                .tree_of(handle(source, &generator.namespace), &fixed, true)
                .and_then(|tree| self.open(&tree.at(&fixed)))?;
            let files = if from.is_dir() {
                self.all_files(&from, |_| true)?
            } else {
                vec![(String::new(), from.clone())]
            };
            let last = selection.fixed.last().copied().unwrap_or_default();
            let goes_into_folder =
                from.is_dir() || to.is_empty() || to.ends_with('/') || top.join(to).is_dir();
            for (below, path) in files.into_iter().filter(|(below, _)| selection.takes(below)) {
                let target = match selection.wildcards[..] {
                    [] if goes_into_folder => format!("{to}/{last}/{below}"),
                    [] => to.to_owned(),
                    [_] if pattern.ends_with("/**") => format!("{to}/{below}"),
                    _ => format!("{to}/{fixed}/{below}"),
                };
                let Some(target) = crate::util::paths::resolve("", target.trim_start_matches('/'))
                    .map(|target| top.join(target))
                else {
                    return broken(format!("{} copies a file out of its artifact", generator.title()));
                };
                tree::copy(&path, &target, &mut budget)?;
                self.output.reads.extend(self.name_of(&path).map(|_| path.clone()));
                self.originals.insert(target, path);
            }
        }
        Ok(Tree::Local(top))
    }
}

/// The files that one `copy` takes from its source.
struct Selection<'p> {
    /// The names in its pattern before the first that has a wildcard.
    fixed: Vec<&'p str>,
    /// The other names. Each matches one file or folder, even `**`, and a folder that matches is taken whole.
    wildcards: Vec<GlobMatcher>,
    excluded: Vec<GlobMatcher>,
}

impl<'p> Selection<'p> {
    fn new(pattern: &'p str, exclude: &Node) -> AttemptResult<Self> {
        let mut fixed = Vec::from_iter(pattern.split('/').filter(|name| !["", "."].contains(name)));
        let first_wildcard = fixed.iter().position(|name| name.contains(['*', '?', '[']));
        let wildcards = fixed.split_off(first_wildcard.unwrap_or(fixed.len()));
        let with_plain_braces = |name: &str| glob(&name.replace('{', "\\{").replace('}', "\\}"));
        Ok(Self {
            fixed,
            wildcards: wildcards.into_iter().map(with_plain_braces).collect::<AttemptResult<_>>()?,
            excluded: exclude
                .items()
                .iter()
                .filter_map(Node::text)
                .map(glob)
                .collect::<AttemptResult<_>>()?,
        })
    }

    /// Whether it takes the file at `below` in the fixed part. An empty path is the fixed part itself.
    fn takes(&self, below: &str) -> bool {
        let names = Vec::from_iter(below.split('/').filter(|name| !name.is_empty()));
        let matches = names.len() >= self.wildcards.len()
            && self.wildcards.iter().zip(&names).all(|(wildcard, name)| wildcard.is_match(name));
        let shallowest = self.wildcards.len().max(1).min(names.len());
        matches && !(shallowest..=names.len()).any(|depth| self.excludes(&names[..depth]))
    }

    /// Whether `exclude` matches a file or folder: by its whole path, its path in the fixed part, or its name.
    fn excludes(&self, below: &[&str]) -> bool {
        let whole = [&self.fixed[..], below].concat();
        let forms = [whole.join("/"), below.join("/"), whole.last().copied().unwrap_or_default().to_owned()];
        forms.iter().any(|form| !form.is_empty() && self.excluded.iter().any(|glob| glob.is_match(form)))
    }
}

fn glob(pattern: &str) -> AttemptResult<GlobMatcher> {
    let glob = globset::GlobBuilder::new(pattern).literal_separator(true).build();
    Ok(glob.map_err(|cause| Error::failed(cause.to_string()))?.compile_matcher())
}
