//! What a download settles for a repository as a whole: that its refs can exist together, and which branch
//! is upstream's default.
//!
//! The default branch is pinned in the lock file like a ref. It is also noted in each *record*, the entry for
//! one ref in the store's index, so that any bundle carries it. A *namesake* is the tag with a branch's name,
//! or the branch with a tag's.

use std::collections::{BTreeMap, HashSet};

use super::{PinnedRef, RepositoryFetch};
use crate::fetch::options::Mode;
use crate::kinds::git::entry::GitRef;
use crate::kinds::git::head::USUAL_DEFAULTS;
use crate::kinds::git::refs::HEAD;
use crate::kinds::git::{pin, record};
use crate::model::url::HttpUrl;
use crate::net::failure::{Failure, first_of};
use crate::store::Artifact;
use crate::store::git_refs::{DEFAULT_BRANCH, KEEPS_NAMESAKE, folders, namesake};
use crate::util::error::Error;

/// What a repository's records say of its other refs.
pub(super) struct RepositoryFacts {
    /// `None` if it is not known, as with a lock of an earlier release.
    default_branch: Option<String>,
    /// The full names of all its listed refs.
    listed: HashSet<String>,
}

impl RepositoryFacts {
    pub(super) fn note_default_branch(&self, records: &mut BTreeMap<String, Artifact>) {
        for record in records.values_mut() {
            record.meta.set_some(&DEFAULT_BRANCH, self.default_branch.clone());
        }
    }

    /// Notes in the records of listed refs whether their namesakes are listed too.
    pub(super) fn note_namesakes(&self, records: &mut BTreeMap<String, Artifact>) {
        for record in records.values_mut() {
            let other = record::Held::of(record).and_then(|held| namesake(&held.answers_as));
            let is_listed = other.is_some_and(|other| self.listed.contains(&other));
            if is_listed || record.meta.has(&KEEPS_NAMESAKE) {
                record.meta.set(&KEEPS_NAMESAKE, is_listed);
            }
        }
    }
}

/// The default branch of a checkout on disk, whose `HEAD` only says what someone is working on. It is that
/// branch if it is listed, and else a listed one.
fn default_of_checkout(checked_out: String, listed: &HashSet<String>) -> String {
    let likely = [checked_out.as_str()].into_iter().chain(USUAL_DEFAULTS).find_map(|name| listed.get(name));
    let first = || listed.iter().filter(|name| pin::is_upstream_branch(name)).min();
    likely.or_else(first).cloned().unwrap_or(checked_out)
}

impl<'a> RepositoryFetch<'a> {
    /// Fails each ref that lies below another chosen one, as `release/1.x` does below `release`, and returns the
    /// rest. That happens when one of the two was pinned before upstream renamed it.
    pub(super) fn refuse_nested(&self, chosen: Vec<PinnedRef<'a>>) -> Vec<PinnedRef<'a>> {
        let names = HashSet::<String>::from_iter(chosen.iter().map(|one| one.pin.name.clone()));
        let mut rest = Vec::new();
        for one in chosen {
            let above = folders(&one.pin.name).find(|folder| names.contains(*folder)).map(str::to_owned);
            let Some(above) = above else {
                rest.push(one);
                continue;
            };
            let error = Error::failed(format!("Git cannot have both {above} and {}", one.pin.name))
                .hint("take the one that upstream no longer has out of `refs:`, or run with `--update git`");
            self.fail(one.wants, &Failure::from(error));
        }
        rest
    }

    /// Works out the facts for the chosen refs of `want`'s repository, and pins its default branch.
    pub(super) async fn facts(&self, want: &GitRef, chosen: &[PinnedRef<'_>]) -> RepositoryFacts {
        let job = self.job;
        let repo = want.repo();
        let mut listed = HashSet::from_iter(chosen.iter().map(|one| one.pin.name.clone()));
        let head = chosen.iter().find(|one| one.wants[0].asked == HEAD);
        let mut head = head.map(|one| one.pin.name.clone());
        // A run on a part of the lists knows the other entries only by their pins.
        if job.options.listed.is_none() {
            listed.extend(pin::of_repository(&job.lock, &repo).map(|pin| pin.name.clone()));
            head = head.or_else(|| pin::head(&job.lock, &repo).map(str::to_owned));
        }
        let locked = job.lock.git_defaults.get(&repo);
        let is_updating =
            chosen.iter().flat_map(|one| one.wants).any(|own| own.is_moved_by(&job.options.update));
        let has_new_pin = chosen.iter().any(|one| job.lock.git.get(&one.wants[0].label()) != Some(&one.pin));
        let is_due = match locked {
            // A new entry may be the branch that has become the default.
            Some(branch) => is_updating || (has_new_pin && !listed.contains(branch)),
            None => is_updating || has_new_pin || pin::has_several_branches(listed.iter()),
        };
        let may_pin = !job.options.locked && job.options.mode != Mode::Probe && !chosen.is_empty();
        let mut default_branch = head;
        if default_branch.is_none() && is_due && may_pin {
            default_branch = self.ask_default_branch(want).await;
            if self.checkout.is_some() {
                default_branch = default_branch.map(|checked_out| default_of_checkout(checked_out, &listed));
            }
        }
        let is_new = default_branch.as_ref() != locked && (is_due || locked.is_some());
        if let Some(branch) = default_branch.clone().filter(|_| is_new && may_pin) {
            job.repin(move |lock| drop(lock.git_defaults.insert(repo.clone(), branch.clone())));
        }
        RepositoryFacts { default_branch: default_branch.or_else(|| locked.cloned()), listed }
    }

    /// The default branch at the first source that answers. If none does, the pinned refs may still be in the
    /// store, so that is only a warning here, and preflight fails if the branch must be known.
    async fn ask_default_branch(&self, want: &GitRef) -> Option<String> {
        let ask = async |url: &HttpUrl| self.remote(url).await;
        match first_of(&self.sources(want), ask).await {
            Ok((_, remote)) => Some(remote.refs.default_branch().to_owned()),
            Err(failure) => {
                let message = format!("the default branch of {} is not known", want.repo());
                self.job.warn(&want.label(), format!("{message}: {}", Error::from(failure).message));
                None
            }
        }
    }
}
