//! Flux's `ArtifactGenerator`, which puts an artifact together from the files of other sources.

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
            let wildcard = pattern.find(['*', '?', '[', '{']);
            let fixed = wildcard.map_or(pattern, |index| {
                &pattern[..pattern[..index].rfind('/').map_or(0, |slash| slash + 1)]
            });
            let from = self
                .tree_of(handle(source, &generator.namespace), fixed, true)
                .and_then(|tree| self.open(&tree.at(fixed)))?;
            let last = fixed.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            let excluded = copy
                .at("exclude")
                .items()
                .iter()
                .filter_map(Node::text)
                .map(glob)
                .collect::<AttemptResult<Vec<_>>>()?;
            let matcher = wildcard.map(|_| glob(pattern)).transpose()?;
            let files = if from.is_dir() {
                self.all_files(&from, |_| true)?
            } else {
                vec![(String::new(), from.clone())]
            };
            for (below, path) in files {
                let whole = format!("{}/{below}", fixed.trim_end_matches('/')).trim_matches('/').to_owned();
                let target = match &matcher {
                    _ if excluded.iter().any(|glob| {
                        glob.is_match(&whole) || glob.is_match(whole.rsplit('/').next().unwrap_or_default())
                    }) =>
                    {
                        continue;
                    }
                    Some(glob) if !glob.is_match(&whole) => continue,
                    Some(_) => format!("{to}/{}", if pattern.ends_with("**") { &below } else { &whole }),
                    None if from.is_dir() || to.is_empty() || to.ends_with('/') => {
                        format!("{to}/{last}/{below}")
                    }
                    None => to.to_owned(),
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

fn glob(pattern: &str) -> AttemptResult<globset::GlobMatcher> {
    let glob = globset::GlobBuilder::new(pattern).literal_separator(true).build();
    Ok(glob.map_err(|cause| Error::failed(cause.to_string()))?.compile_matcher())
}
