//! Checks that a plain `git clone` of a mirrored repository cannot silently give another branch than a clone
//! of upstream does.
//!
//! `preflight --store` and `preflight --registry` both call it with the refs that a client is shown. It goes
//! by the lock file, which pins upstream's default branch. A *stand-in* is a branch that stowage makes up for
//! `HEAD`; see `head.rs`.

use std::collections::{BTreeMap, HashSet};

use super::entry::GitRef;
use super::head::{HIGHEST_TAG, USUAL_DEFAULTS, is_stand_in};
use super::pin;
use super::refs::{HEAD, Refs, TAGS};
use crate::check::finding::{DOWNLOAD, Finding, Problem, Reason, Subject};
use crate::lock::document::Lock;
use crate::plan::want::Want;

/// For each repository, the label of the entry that stands for it in findings about the whole of it.
pub struct FirstEntries(BTreeMap<String, String>);

impl FirstEntries {
    pub fn of(wants: &[Want<GitRef>]) -> Self {
        let mut first = BTreeMap::new();
        for want in wants {
            first.entry(want.repo()).or_insert_with(|| want.label());
        }
        Self(first)
    }

    /// Checks the plain clone of an entry's repository, if the entry stands for it. May return a warning.
    pub fn check(
        &self,
        lock: &Lock,
        want: &GitRef,
        subject: &Subject,
        served: &Refs,
    ) -> Result<Option<Finding>, Problem> {
        let repo = want.repo();
        if self.0.get(&repo) != Some(&want.label()) {
            return Ok(None);
        }
        let warning = check(lock, &repo, served)?;
        Ok(warning.map(|message| subject.warning("no-default-branch", message)))
    }
}

/// Fails if a clone would give the wrong branch. Returns a warning's message if it would give a stand-in
/// although branches are listed.
fn check(lock: &Lock, repo: &str, served: &Refs) -> Result<Option<String>, Problem> {
    let pinned = HashSet::<&String>::from_iter(pin::of_repository(lock, repo).map(|pin| &pin.name));
    let is_pinned = |name: &str| pinned.contains(&name.to_owned());
    let default = pin::head(lock, repo).or(lock.git_defaults.get(repo).map(String::as_str));
    let Some(default) = default else {
        if pin::has_several_branches(pinned.iter().copied()) {
            return Err(Reason::Unresolved
                .because("the lock does not say which of the repository's branches a plain clone is to give")
                .hint("run `stowage download`, and commit the lock"));
        }
        return Ok(None);
    };
    let head = served.all.get(HEAD).map(|head| head.name.as_str());
    let is_wrong = match head {
        Some(head) => head != default && (is_pinned(default) || !is_stand_in(head)),
        None => is_pinned(default),
    };
    if is_wrong {
        let gives = head.unwrap_or("nothing");
        let message = format!("a plain clone gives {gives}, and upstream's default is {default}");
        return Err(Reason::DigestMismatch.because(message).hint(DOWNLOAD));
    }
    if is_pinned(default) || default == HEAD {
        return Ok(None);
    }
    let has_stand_in = pinned.iter().any(|name| name.starts_with(TAGS) || is_stand_in(name));
    if has_stand_in {
        let has_branch = pinned.iter().any(|name| pin::is_upstream_branch(name));
        let message = format!(
            "a plain clone of {repo} gives {}, since its default branch {default} is not listed",
            head.unwrap_or(HIGHEST_TAG)
        );
        return Ok(has_branch.then_some(message));
    }
    // A listed branch counts even while a stale ref gives the mirror a `HEAD`, since `gc` may drop that ref.
    let is_guessed = |name: &&str| is_pinned(name) || (head.is_none() && served.all.contains_key(*name));
    match USUAL_DEFAULTS.into_iter().find(is_guessed) {
        Some(guessed) => Err(Reason::NotListed
            .because(format!(
                "a plain clone may give {guessed}, since upstream's default {default} is not listed"
            ))
            .hint("add `HEAD` to the repository's `refs:`")),
        None => Ok(None),
    }
}
