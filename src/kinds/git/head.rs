//! Chooses the `HEAD` of a mirrored repository, which is what a plain `git clone` checks out.
//!
//! It is upstream's default branch. Where that is not mirrored, the mirror's only branch takes its place. One
//! of several never does. The highest tag does then, or else a listed commit, since go-git cannot clone without a
//! `HEAD`. Either is on a *stand-in*, a branch whose name says what it is: a `HEAD` on no branch is as bad for
//! go-git as none.

use std::collections::BTreeMap;

use super::refs::{BRANCHES, COMMITS, HEAD, Ref, TAGS};
use crate::model::versions;

/// The stand-in for the highest tag.
pub const HIGHEST_TAG: &str = "refs/heads/stowage-highest-tag";
/// The branches that Git checks out by itself, as its `init.defaultBranch`, when a server has no `HEAD`.
pub const USUAL_DEFAULTS: [&str; 2] = ["refs/heads/main", "refs/heads/master"];

/// Whether a branch is one that stowage has made up.
pub fn is_stand_in(name: &str) -> bool {
    name == HIGHEST_TAG || name.starts_with(COMMITS)
}

/// Sets `HEAD` among a repository's refs. `default_branch` is what its records say, if they do.
pub fn set(refs: &mut BTreeMap<String, Ref>, default_branch: Option<&str>) {
    let listed = refs.remove(HEAD);
    let head = match default_branch.or(listed.as_ref().map(|head| head.name.as_str())) {
        Some(HEAD) => listed.clone().filter(|head| head.name == HEAD),
        Some(branch) => refs.get(branch).cloned(),
        None => likeliest_branch(refs).cloned(),
    };
    let Some(head) = head.or_else(|| only_branch(refs).cloned()).or_else(|| stand_in(refs)) else { return };
    refs.insert(head.name.clone(), head.clone());
    refs.insert(HEAD.to_owned(), head);
}

/// The one branch of upstream's among these refs, if there is just one.
pub fn only_branch(refs: &BTreeMap<String, Ref>) -> Option<&Ref> {
    let mut branches = refs.iter().filter(|(name, _)| name.starts_with(BRANCHES) && !is_stand_in(name));
    branches.next().filter(|_| branches.next().is_none()).map(|(_, branch)| branch)
}

/// The branch to take for the default in the records of an earlier release, which do not name one.
fn likeliest_branch(refs: &BTreeMap<String, Ref>) -> Option<&Ref> {
    let usual = USUAL_DEFAULTS.iter().find_map(|name| refs.get(*name));
    usual.or_else(|| refs.values().find(|target| target.is_branch() && !is_stand_in(&target.name)))
}

fn stand_in(refs: &BTreeMap<String, Ref>) -> Option<Ref> {
    // A release ranks above every pre-release, and both above a tag that is no version.
    let rank = |tag: &str| versions::parse(tag).map(|version| (version.pre.is_empty(), version));
    let tags = refs.values().filter_map(|target| Some((target.name.strip_prefix(TAGS)?, target)));
    let highest = tags.max_by_key(|(tag, _)| rank(tag));
    let of_tag = highest.map(|(_, tag)| Ref { name: HIGHEST_TAG.to_owned(), commit: tag.commit, tag: None });
    let of_commit = || refs.values().find(|target| target.name.starts_with(COMMITS)).cloned();
    refs.get(HIGHEST_TAG).cloned().or(of_tag).or_else(of_commit)
}
