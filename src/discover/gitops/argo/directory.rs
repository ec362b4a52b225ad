//! Reads a source of an Argo CD `Application` that is a folder of plain Kubernetes manifests.
//!
//! It chooses the same files as Argo CD, and *applies* them: it records that the cluster would get their
//! resources, so that their images are mirrored. An *attempt* is one try at working out what one Kubernetes
//! resource deploys.

use super::patterns;
use crate::discover::gitops::attempt::{Attempt, AttemptResult, Document, unknown};
use crate::discover::gitops::listing::Listed;
use crate::discover::gitops::tree::TreePath;
use crate::util::yaml::Node;

/// Argo CD passes over a file that has this text anywhere.
const SKIP_MARK: &str = "+argocd:skip-file-rendering";

impl Attempt<'_> {
    /// Applies the files that a source's `directory` settings select. Hidden files and folders count.
    pub(super) fn directory(
        &mut self,
        folder: &TreePath,
        settings: &Node,
        namespace: Option<&str>,
    ) -> AttemptResult {
        let include = settings.word("include").map(patterns::of_directory).transpose()?;
        let exclude = settings.word("exclude").map(patterns::of_directory).transpose()?;
        let folders = if settings.is_on("recurse") { "**/" } else { "" };
        let files = if settings.is_on("disableExtensionFilter") { "*" } else { "*.{yaml,yml,json,jsonnet}" };
        for name in self.matching(folder, &format!("{folders}{files}"), Listed::Files)? {
            let is_included = include.iter().all(|pattern| pattern.is_match(&name));
            let is_excluded = exclude.iter().any(|pattern| pattern.is_match(&name));
            if is_included && !is_excluded {
                let result = self.directory_file(folder, &name, namespace);
                self.note_failure(result)?;
            }
        }
        Ok(())
    }

    fn directory_file(&mut self, folder: &TreePath, name: &str, namespace: Option<&str>) -> AttemptResult {
        let Some(path) = self.locate(&folder.join(name))? else { return Ok(()) };
        let text = self.read(&path)?;
        if text.contains(SKIP_MARK) {
            return Ok(());
        }
        if name.ends_with(".jsonnet") {
            return unknown(format!("{name} is Jsonnet, which is not followed"));
        }
        // Argo CD passes over other tools' settings. It objects only to a broken file that looks like a manifest.
        let is_manifest = match Document::all_in(&text, None) {
            Ok(documents) => documents.iter().any(|document| document.node.get("kind").is_some()),
            Err(_) => {
                name.ends_with(".json")
                    || ["apiVersion:", "kind:", "metadata:"].iter().all(|key| text.contains(key))
            }
        };
        if !is_manifest {
            return Ok(());
        }
        self.apply_file(&path, namespace)
    }
}
