//! Checks that a plain `git clone` of a mirrored repository cannot silently give another branch than a clone
//! of upstream does.
//!
//! `preflight --store` and `preflight --registry` both call it with the refs that a client is shown. It goes
//! by the lock file, which pins upstream's default branch. A *stand-in* is a branch that stowage makes up for
//! `HEAD`; see `head.rs`.

use std::collections::{BTreeMap, HashSet};

use super::entry::GitRef;
use super::head::{is_stand_in, only_branch};
use super::pin;
use super::refs::{HEAD, Refs};
use crate::check::finding::{DOWNLOAD, Finding, Problem, Reason, Subject};
use crate::lock::document::Lock;
use crate::plan::want::Want;
use crate::recording::is_by_hand;

/// The entries that stand for their repositories in findings about the whole of one.
pub struct FirstEntries {
    /// Each one's label, by its repository.
    labels: BTreeMap<String, String>,
    /// The repositories that a person has listed. Of the others it is known which refs their clients ask for.
    by_hand: HashSet<String>,
}

impl FirstEntries {
    pub fn of(wants: &[Want<GitRef>]) -> Self {
        let mut first = BTreeMap::new();
        for want in wants {
            first.entry(want.repo()).or_insert_with(|| want.label());
        }
        let by_hand = wants.iter().filter(|want| !want.is_derived && is_by_hand(*want));
        Self { labels: first, by_hand: by_hand.map(|want| want.repo()).collect() }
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
        if self.labels.get(&repo) != Some(&want.label()) {
            return Ok(None);
        }
        let warning = self.check_head(lock, &repo, served)?;
        Ok(warning.map(|message| subject.warning("no-default-branch", message)))
    }

    /// Fails if a clone would give the wrong branch, or none. Returns a warning's message if it would give the
    /// mirror's only branch in place of upstream's default, or a branch that is no longer listed.
    fn check_head(&self, lock: &Lock, repo: &str, served: &Refs) -> Result<Option<String>, Problem> {
        let pinned = HashSet::<&String>::from_iter(pin::of_repository(lock, repo).map(|pin| &pin.name));
        let is_pinned = |name: &str| pinned.contains(&name.to_owned());
        let default = pin::head(lock, repo).or(lock.git_defaults.get(repo).map(String::as_str));
        let Some(default) = default else {
            if pin::has_several_branches(pinned.iter().copied()) {
                return Err(Reason::Unresolved
                    .because(
                        "the lock does not say which of the repository's branches a plain clone is to give",
                    )
                    .hint("run `stowage download`, and commit the lock"));
            }
            return Ok(None);
        };
        let head = served.all.get(HEAD).map(|head| head.name.as_str());
        let is_fallback =
            |head: &str| is_stand_in(head) || only_branch(&served.all).is_some_and(|only| only.name == head);
        let is_wrong = match head {
            Some(head) => head != default && (is_pinned(default) || !is_fallback(head)),
            None => is_pinned(default),
        };
        if is_wrong {
            let gives = head.unwrap_or("nothing");
            let message = format!("a plain clone gives {gives}, and upstream's default is {default}");
            return Err(Reason::DigestMismatch.because(message).hint(DOWNLOAD));
        }
        if is_pinned(default) || default == HEAD || !self.by_hand.contains(repo) {
            return Ok(None);
        }
        let branches = Vec::from_iter(
            pinned.iter().map(|name| name.as_str()).filter(|name| pin::is_upstream_branch(name)),
        );
        check_without_default(repo, default, &branches, head)
    }
}

/// Like [`FirstEntries::check_head`], where the listed `branches` lack upstream's default. `head` is what the
/// server gives.
fn check_without_default(
    repo: &str,
    default: &str,
    branches: &[&str],
    head: Option<&str>,
) -> Result<Option<String>, Problem> {
    let cause = format!("its default branch {default} is not listed");
    match (branches, head) {
        ([], Some(head)) if head == default || is_stand_in(head) => Ok(None),
        ([] | [_], Some(head)) if !is_stand_in(head) => {
            Ok(Some(format!("a plain clone of {repo} gives {head}, since {cause}")))
        }
        ([] | [_], _) => Err(Reason::NotListed
            .because(format!(
                "a plain clone gives no listed branch, since {cause} and stale branches are served"
            ))
            .hint("add `HEAD` to the repository's `refs:`, or run `stowage gc --unlisted`")),
        _ => Err(Reason::NotListed
            .because(format!("a plain clone gives no listed branch, since {cause}"))
            .hint("add `HEAD` to the repository's `refs:`")),
    }
}
