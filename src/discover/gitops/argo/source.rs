//! Reads one source of an Argo CD `Application`: where its files are, and which tool turns them into
//! Kubernetes manifests.
//!
//! The cluster will fetch the source, so it is recorded as a *need*, something to mirror. The caller gets a
//! *tree*, which says where the files can be read: in the fetched source, or in the user's own checkout. An
//! *attempt* is one try at working out what one Kubernetes resource deploys.

use std::path::Path;

use super::instance_name::{self, InstanceName, override_file};
use super::parameters::ANY_CLUSTER;
use super::{clusters, merge};
use crate::discover::gitops::attempt::{Attempt, AttemptResult, broken};
use crate::discover::gitops::listing::Listed;
use crate::discover::gitops::resources::Resource;
use crate::discover::gitops::tree::{Tree, TreePath};
use crate::discover::gitops::{Source, source};
use crate::discover::scan::kustomize::inside;
use crate::util::yaml::{self, Node};

/// What makes manifests of a source's files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    Helm,
    Kustomize,
    Directory,
    Plugin,
}

impl Tool {
    /// The tool that a source has settings for. Argo CD drops settings that say nothing, but for a plugin's.
    pub fn stated_in(source: &Node) -> AttemptResult<Option<Self>> {
        let all = [("helm", Self::Helm), ("kustomize", Self::Kustomize), ("directory", Self::Directory)];
        let mut stated = Vec::from_iter(all.into_iter().filter(|(key, _)| !merge::is_empty(source.at(key))));
        if !source.at("plugin").is_null() {
            stated.push(("plugin", Self::Plugin));
        }
        match stated[..] {
            [] => Ok(None),
            [(_, tool)] => Ok(Some(tool)),
            [(first, _), (second, _), ..] => {
                broken(format!("a source has both `{first}` and `{second}`, which Argo CD refuses"))
            }
        }
    }

    /// The tool that Argo CD chooses for a folder when the source states none.
    pub fn found_in(folder: &Path) -> Self {
        if inside(folder).is_some() {
            Self::Kustomize
        } else if folder.join("Chart.yaml").exists() {
            Self::Helm
        } else {
            Self::Directory
        }
    }
}

/// The file that says that a repository has submodules, with the message to report if it exists.
pub fn submodules(location: &TreePath) -> (TreePath, String) {
    (location.join("/.gitmodules"), "its repository's submodules are not followed".to_owned())
}

impl Attempt<'_> {
    pub(super) fn instance_name(&self, application: &Resource) -> InstanceName {
        InstanceName::of(application, &self.shared.roots.options.argocd)
    }

    /// The tree that one of an Application's sources names. `path` is the path that will be read in it.
    pub(super) fn argo_tree(
        &mut self,
        resource: &Resource,
        source: &Node,
        path: &str,
    ) -> AttemptResult<Tree> {
        let url = source.word("repoURL").unwrap_or_default();
        let revision = source.word("targetRevision");
        let remote = match source.word("chart") {
            Some(name) if !url.starts_with("oci://") || !url.ends_with(&format!("/{name}")) => {
                Source::chart(url, name, revision)?
            }
            _ if url.starts_with("oci://") => Source::artifact(url, revision.unwrap_or("latest"))?,
            _ => return self.argo_repository(resource, url, revision, path),
        };
        self.need(&remote, resource.declares(url));
        Ok(Tree::Remote(remote))
    }

    /// The tree of a Git repository at a revision, which is the default branch if none is given.
    pub(super) fn argo_repository(
        &mut self,
        resource: &Resource,
        url: &str,
        revision: Option<&str>,
        path: &str,
    ) -> AttemptResult<Tree> {
        let revision = revision.unwrap_or("HEAD");
        // The user's checkout may stand in for a branch of its own repository, but not for a tag or a commit.
        let own = self.shared.home.is_at(url) && !source::is_fixed(revision);
        if !own {
            self.report_lfs(url);
        }
        self.git_tree(resource, url, revision, own, path)
    }

    /// A source with what the [`InstanceName::override_files`] in its folder change. `None` if there is no such file.
    pub(super) fn overridden(
        &mut self,
        application: &Resource,
        source: &Node,
        folder: &TreePath,
    ) -> AttemptResult<Option<Node>> {
        if application.name().contains(ANY_CLUSTER)
            && !self.matching(folder, ".argocd-source-*.yaml", Listed::Files)?.is_empty()
        {
            self.note(clusters::not_known(self.shared));
        }
        let instance = self.instance_name(application);
        if let Some(alternative) = &instance.alternative {
            for name in [&instance.assumed, alternative] {
                if self.locate(&folder.join(&override_file(name)))?.is_some() {
                    self.note(instance_name::not_known());
                    break;
                }
            }
        }
        let mut merged = None;
        for name in instance.override_files() {
            let Some(path) = self.locate(&folder.join(&name))?.filter(|path| path.is_file()) else {
                continue;
            };
            let patch = yaml::first(&self.read(&path)?, &name)?;
            if instance.leaves_in_doubt(&patch) {
                self.note(instance_name::not_known());
            }
            let merged = merged.get_or_insert_with(|| source.clone());
            // Such a file cannot move the source.
            for tool in ["helm", "kustomize", "directory", "plugin"] {
                if let Some(settings) = patch.get(tool) {
                    merge::patch(merged, &Node::map([(tool, settings.clone())]));
                }
            }
        }
        Ok(merged)
    }
}
