//! Reports a Git repository for which Argo CD has Git LFS turned on, by `enableLfs` in the repository's Secret.
//!
//! Argo CD then runs `git lfs fetch --all`, which needs the LFS objects of every commit. A mirror has at most
//! those of the commits that listed refs point at.

use super::clusters::SECRET_TYPE;
use crate::discover::gitops::attempt::Attempt;
use crate::discover::gitops::attempt::decode;
use crate::discover::gitops::resources::Resource;
use crate::discover::gitops::source::as_https;
use crate::discover::gitops::{Cause, Problem};

impl Attempt<'_> {
    /// Records a problem if a known Secret turns LFS on for the repository at `url`.
    pub(super) fn report_lfs(&mut self, url: &str) {
        if self.shared.resources.all.iter().any(|resource| enables_lfs(resource, url)) {
            let message =
                "its repository has `enableLfs`, so Argo CD fetches the Git LFS objects of all its history";
            let hint = "list the repository under `git:`, which brings those of each listed ref's commit, and \
                        waive this if older commits have no others";
            self.note(Problem::new(Cause::Unknown, message, hint));
        }
    }
}

fn enables_lfs(resource: &Resource, url: &str) -> bool {
    let label = resource.node.at("metadata.labels").text_at(SECRET_TYPE.0);
    label.is_some_and(|label| label.trim() == "repository")
        && field(resource, "enableLfs").is_some_and(|value| ["true", "t", "1"].contains(&value.as_str()))
        && field(resource, "url").is_some_and(|own| normal(&own) == normal(url))
}

/// One value of a Secret, in lower case.
fn field(secret: &Resource, key: &str) -> Option<String> {
    let text = match secret.node.at("stringData").text_at(key) {
        Some(text) => text.to_owned(),
        None => String::from_utf8_lossy(&decode(secret.node.at("data").text_at(key)?).ok()?).into_owned(),
    };
    Some(text.trim().to_lowercase())
}

/// A repository's URL, in a form that is the same for each of its spellings.
fn normal(url: &str) -> String {
    as_https(&url.to_lowercase()).trim_end_matches('/').trim_end_matches(".git").to_owned()
}
