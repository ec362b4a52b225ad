//! Reads Flux's source resources, such as `GitRepository` and `OCIRepository`, which say where its other
//! resources get their files and charts.
//!
//! The cluster will fetch each, so it is recorded as a *need*, something to mirror. The caller gets a *tree*,
//! which says where those files can be read: in the fetched source, or in the user's own checkout. An
//! *attempt* is one try at working out what one Kubernetes resource deploys.

use crate::discover::gitops::attempt::{Attempt, AttemptResult, broken, unknown};
use crate::discover::gitops::release::Values;
use crate::discover::gitops::resources::{Resource, handle};
use crate::discover::gitops::tree::{Tree, TreePath};
use crate::discover::gitops::{Problem, Source};
use crate::model::versions::RANGE_MARK;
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
    pub(super) fn tree_of(&mut self, handle: [&str; 3], path: &str, generating: bool) -> AttemptResult<Tree> {
        match handle[0] {
            "GitRepository" => {
                // `flux bootstrap` makes this source for the repository that it is run on. So if no file has
                // it, it is taken to be the user's own checkout.
                if handle[2] == BOOTSTRAP && self.find(handle)?.is_none() {
                    let tree = Tree::Local(self.shared.home.top_for(path).to_owned());
                    return Ok(self.filtered(tree, &Node::NULL, path));
                }
                self.require(handle).and_then(|resource| self.git_repository(resource, path))
            }
            "OCIRepository" => self.require(handle).and_then(|resource| self.oci_repository(resource, false)),
            "ExternalArtifact" if !generating => {
                self.require(handle).and_then(|generator| self.generate(generator, handle[2]))
            }
            "" => broken("it names no source"),
            kind => unknown(format!("its source is the {kind} {}, which is not followed", handle[2])),
        }
    }

    /// Hides the files of a tree that the source with this spec leaves out.
    fn filtered(&mut self, tree: Tree, spec: &Node, path: &str) -> Tree {
        let sparse = spec.at("sparseCheckout").items().iter().filter_map(Node::text);
        let sparse = sparse.map(|folder| folder.trim().trim_start_matches("./").to_owned()).collect();
        let rules = spec.text_at("ignore").unwrap_or_default();
        self.filter_source(&tree, rules, sparse, path);
        tree
    }

    fn git_repository(&mut self, resource: &Resource, path: &str) -> AttemptResult<Tree> {
        let keys = ["url", "ref", "ignore", "sparseCheckout", "include", "recurseSubmodules"];
        let spec = &self.with_settled(resource.node.at("spec"), &keys)?;
        let url = spec.word("url").unwrap_or_default();
        let (revision, cloned_first) = revision_of(spec.at("ref"));
        if !spec.at("include").items().is_empty() {
            self.note(Problem::unknown(format!("the `include` of {} is not followed", resource.title())));
        }
        if spec.is_on("recurseSubmodules") {
            self.note(Problem::unknown(format!("the submodules of {} are not followed", resource.title())));
        }
        if let Some(first) = cloned_first {
            self.need(&Source::git(url, &first)?, resource.declares(url));
        }
        let own = resource.name() == BOOTSTRAP || self.shared.home.is_at(url);
        let tree =
            self.git_tree(resource, url, &revision, own && revision.starts_with("refs/heads/"), path)?;
        Ok(self.filtered(tree, spec, path))
    }

    fn oci_repository(&mut self, resource: &Resource, is_chart: bool) -> AttemptResult<Tree> {
        let spec =
            &self.with_settled(resource.node.at("spec"), &["url", "ref", "ignore", "layerSelector"])?;
        let url = spec.word("url").unwrap_or_default();
        let signed = !spec.at("verify").is_null();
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
            _ => Source { signed, ..Source::exact_artifact(url, digest.or(tag).unwrap_or("latest"))? },
        };
        // A chart's layer is found without being named.
        let layer = spec.word("layerSelector.mediaType").filter(|name| !name.contains(".helm.chart."));
        let source = Source { layer: layer.map(str::to_owned), ..source };
        let declared = resource.declares(url);
        self.need(&source, declared.clone());
        if signed {
            self.verify_artifact(&source, resource, declared.as_ref());
        }
        if is_chart || spec.word("layerSelector.operation") == Some("copy") {
            return Ok(Tree::Remote(source));
        }
        Ok(self.filtered(Tree::Remote(source), spec, ""))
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
        let spec = &self.with_settled(spec, &["chart", "version", "valuesFiles", "valuesFile"])?;
        let name = spec.word("chart").unwrap_or_default();
        let reference = spec.at("sourceRef");
        let chart = if reference.word("kind") == Some("HelmRepository") {
            let repository = self.require(handle(reference, namespace))?;
            let url = self.settled(repository.node.at("spec.url"))?;
            let url = url.text().unwrap_or_default().trim();
            let version = spec.word("version");
            let mut source = Source::chart(url, name, version)?;
            let verify = spec.at("verify");
            if !verify.is_null() && url.starts_with("oci://") {
                source = Source {
                    signed: true,
                    ..Source::artifact(&source.url, &version.unwrap_or("*").replace('+', "_"))?
                };
            }
            self.need(&source, repository.declares(url));
            if !verify.is_null() {
                self.verify_chart(&source, verify);
            }
            Tree::Remote(source).at("")
        } else {
            self.flux_tree(reference, namespace, name)?.at(name)
        };
        let files = spec.get("valuesFile").into_iter().chain(spec.at("valuesFiles").items());
        let optional = spec.is_on("ignoreMissingValuesFiles");
        let defaults = files
            .filter_map(Node::text)
            .map(|path| Values::File { location: chart.tree.at(path), optional })
            .collect();
        Ok((chart, defaults))
    }
}

/// The revision that a `GitRepository`'s `ref` names. For some, Flux first clones another ref and looks for the
/// revision there, so that ref is returned too.
pub(super) fn revision_of(reference: &Node) -> (String, Option<String>) {
    let branch = reference.word("branch").map(|name| format!("refs/heads/{name}"));
    let branch_or_head = || branch.clone().or_else(|| Some("HEAD".to_owned()));
    match ["commit", "name", "tag", "semver"].map(|key| reference.word(key)) {
        [Some(commit), ..] => (commit.to_owned(), branch_or_head()),
        [_, Some(name), ..] if name.starts_with("refs/heads/") || name.starts_with("refs/tags/") => {
            (name.trim_end_matches("^{}").to_owned(), None)
        }
        [_, Some(name), ..] => (name.to_owned(), branch_or_head()),
        [_, _, Some(tag), _] => (format!("refs/tags/{tag}"), None),
        [.., Some(range)] => (format!("{RANGE_MARK}{range}"), Some("HEAD".to_owned())),
        _ => (branch.unwrap_or_else(|| "refs/heads/master".to_owned()), None),
    }
}
