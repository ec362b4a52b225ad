//! Flux's sources: the repositories, artifacts and charts that its other resources refer to.

use crate::discover::gitops::attempt::{Attempt, AttemptResult, unknown};
use crate::discover::gitops::release::Values;
use crate::discover::gitops::resources::{Resource, handle};
use crate::discover::gitops::tree::{self, Tree, TreePath};
use crate::discover::gitops::{Problem, Source};
use crate::util::error::Error;
use crate::util::unpack::Budget;
use crate::util::yaml::Node;

/// What `flux bootstrap` calls the repository that it was run on.
const BOOTSTRAP: &str = "flux-system";

impl Attempt<'_> {
    /// Follows a source that nothing refers to, since Flux fetches it all the same.
    pub(super) fn flux_source(&mut self, resource: &Resource) -> AttemptResult {
        match resource.kind() {
            "GitRepository" => self.git_repository(resource, "").map(drop),
            "OCIRepository" => self.oci_repository(resource, false).map(drop),
            "HelmChart" => self.flux_chart(resource.node.at("spec"), &resource.namespace).map(drop),
            _ => Ok(()),
        }
    }

    /// The tree that a `sourceRef` refers to. `path` is the path that will be read in it.
    pub(super) fn flux_tree(&mut self, reference: &Node, namespace: &str, path: &str) -> AttemptResult<Tree> {
        self.tree_of(handle(reference, namespace), path, false)
    }

    /// `generating` is set for the inputs of an `ArtifactGenerator`, where another generated artifact is not
    /// followed.
    fn tree_of(&mut self, handle: [&str; 3], path: &str, generating: bool) -> AttemptResult<Tree> {
        match handle[0] {
            "GitRepository" => {
                if handle[2] == BOOTSTRAP && self.find(handle, true)?.is_none() {
                    return Ok(Tree::Local(self.shared.home.top_for(path).to_owned()));
                }
                self.require(handle).and_then(|resource| self.git_repository(resource, path))
            }
            "OCIRepository" => self.require(handle).and_then(|resource| self.oci_repository(resource, false)),
            "ExternalArtifact" if !generating => {
                self.require(handle).and_then(|generator| self.generate(generator, handle[2]))
            }
            "" => unknown("it names no source"),
            kind => unknown(format!("its source is the {kind} {}, which is not followed", handle[2])),
        }
    }

    fn git_repository(&mut self, resource: &Resource, path: &str) -> AttemptResult<Tree> {
        let spec = resource.node.at("spec");
        let url = spec.word("url").unwrap_or_default();
        let stated = |key: &str| spec.at("ref").word(key);
        let revision = stated("commit")
            .or(stated("name"))
            .or(stated("semver"))
            .or(stated("tag"))
            .or(stated("branch"))
            .unwrap_or("master");
        let on_branch = ["commit", "semver", "tag"].into_iter().all(|key| stated(key).is_none())
            && !revision.starts_with("refs/tags/");
        if !spec.at("include").items().is_empty() {
            self.note(Problem::unknown(format!("the `include` of {} is not followed", resource.title())));
        }
        if spec.is_on("recurseSubmodules") {
            self.note(Problem::unknown(format!("the submodules of {} are not followed", resource.title())));
        }
        let own = on_branch && (resource.name() == BOOTSTRAP || self.shared.home.is_at(url));
        if !own && (stated("commit").or(stated("semver")).is_some()) {
            // Flux clones a branch first, and looks for its revision there.
            self.need(&Source::git(url, stated("branch").unwrap_or("HEAD"))?, resource.declares(url));
        }
        self.git_tree(resource, url, revision, own, path)
    }

    fn oci_repository(&mut self, resource: &Resource, is_chart: bool) -> AttemptResult<Tree> {
        let spec = resource.node.at("spec");
        let url = spec.word("url").unwrap_or_default();
        let signed = spec.get("verify").is_some();
        let [digest, range, filter, tag] =
            ["digest", "semver", "semverFilter", "tag"].map(|key| spec.at("ref").word(key));
        let version = range.or(tag.filter(|tag| semver::Version::parse(tag.trim_start_matches('v')).is_ok()));
        let source = match (digest, range, url.trim_end_matches('/').rsplit_once('/')) {
            (None, _, Some((repository, name)))
                if is_chart && version.is_some() && filter.is_none() && !signed =>
            {
                Source::chart(repository, name, version)?
            }
            (None, Some(range), _) => {
                Source { filter: filter.map(str::to_owned), signed, ..Source::range(url, range)? }
            }
            _ => Source { signed, ..Source::artifact(url, digest.or(tag).unwrap_or("latest"))? },
        };
        self.need(&source, resource.declares(url));
        Ok(Tree::Remote(source))
    }

    /// Returns the chart that a `chartRef` refers to, and the files that replace its `values.yaml`.
    pub(super) fn flux_chart_ref(
        &mut self,
        reference: &Node,
        namespace: &str,
    ) -> AttemptResult<(TreePath, Vec<Values>)> {
        let handle = handle(reference, namespace);
        let tree = match handle[0] {
            "HelmChart" => {
                return self
                    .require(handle)
                    .and_then(|chart| self.flux_chart(chart.node.at("spec"), &chart.namespace));
            }
            "OCIRepository" => {
                self.require(handle).and_then(|resource| self.oci_repository(resource, true))?
            }
            _ => match self.tree_of(handle, "", false)? {
                Tree::Local(folder) => Tree::Local(crate::util::unpack::top(&folder)?),
                remote => remote,
            },
        };
        Ok((tree.at(""), Vec::new()))
    }

    /// Like [`Attempt::flux_chart_ref`], for the spec of a `HelmChart`.
    pub(super) fn flux_chart(
        &mut self,
        spec: &Node,
        namespace: &str,
    ) -> AttemptResult<(TreePath, Vec<Values>)> {
        let name = spec.word("chart").unwrap_or_default();
        let reference = spec.at("sourceRef");
        let chart = if reference.word("kind") == Some("HelmRepository") {
            let repository = self.require(handle(reference, namespace))?;
            let url = repository.node.word("spec.url").unwrap_or_default();
            let version = spec.word("version");
            let mut source = Source::chart(url, name, version)?;
            if spec.get("verify").is_some() && url.starts_with("oci://") {
                source = Source {
                    signed: true,
                    ..Source::artifact(&source.url, &version.unwrap_or("*").replace('+', "_"))?
                };
            }
            self.need(&source, repository.declares(url));
            Tree::Remote(source).at("")
        } else {
            self.flux_tree(reference, namespace, name)?.at(name)
        };
        let files = spec.at("valuesFiles").items().iter().chain(spec.get("valuesFile"));
        let optional = spec.is_on("ignoreMissingValuesFiles");
        let defaults = files
            .filter_map(Node::text)
            .map(|path| Values::File { location: chart.tree.at(path), optional })
            .collect();
        Ok((chart, defaults))
    }

    /// Builds the artifact `name` of an `ArtifactGenerator`, by copying files into a new folder.
    fn generate(&mut self, generator: &Resource, name: &str) -> AttemptResult<Tree> {
        let spec = generator.node.at("spec");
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
                self.files(&from, |_| true)?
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
                    return unknown(format!("{} copies a file out of its artifact", generator.title()));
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
