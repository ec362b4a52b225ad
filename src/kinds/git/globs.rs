//! Globs under `refs:`, such as `refs/heads/*` or `v1.*`, which stand for all the refs that match.
//!
//! `download` notes in the lock file which refs a glob chose. Every job then replaces the glob with those
//! refs, so a new branch upstream changes nothing until `--update`. A glob for which the lock has no choice
//! stays in the plan, where it is unresolved.

use std::collections::HashSet;

use super::entry::GitRef;
use super::pin;
use super::refs::{HEAD, Ref, Refs};
use crate::lock::document::Lock;
use crate::lock::pins::PinKey;
use crate::plan::Plan;
use crate::util::error::{Error, Result};
use crate::util::wording::{excerpt, some_of};

/// The names of the refs that match a glob. Fails if there is none.
///
/// `*` stands for any text, slashes too. A glob that starts with `refs/` is matched against full names, and any
/// other against the short names of branches and tags.
pub fn matching(refs: &Refs, glob: &str) -> Result<Vec<String>> {
    let pattern = Vec::from_iter(glob.split('*').map(regex::escape)).join(".*");
    let pattern = regex::Regex::new(&format!("^{pattern}$"))
        .map_err(|_| Error::invalid(format!("the glob `{}` is too long", excerpt(glob, 100))))?;
    let matches = |target: &&Ref| match glob.starts_with("refs/") {
        true => pattern.is_match(&target.name),
        false => target.short().is_some_and(|short| pattern.is_match(short)),
    };
    let all = refs.all.iter().filter(|(name, _)| *name != HEAD).map(|(_, target)| target);
    let chosen = Vec::from_iter(all.clone().filter(matches).map(|target| target.name.clone()));
    if chosen.is_empty() {
        let known = Vec::from_iter(all.map(|target| &target.name));
        let has = if known.is_empty() { "none".to_owned() } else { some_of(&known, 5) };
        return Err(Error::failed(format!("no ref matches `{}`; it has {has}", excerpt(glob, 100)))
            .hint("widen the glob, or take it out of `refs:`"));
    }
    Ok(chosen)
}

/// The refs that the lock chose for an entry's glob. For a checkout on disk, the choice holds only while the
/// glob still matches just those.
pub fn locked<'a>(lock: &'a Lock, want: &GitRef) -> Option<&'a Vec<String>> {
    let names = lock.git_globs.get(&want.glob_key()?)?;
    let Some(checkout) = &want.checkout else { return Some(names) };
    let now = matching(checkout.refs().ok()?, want.glob()?).ok()?;
    (now == *names).then_some(names)
}

/// Replaces each glob with the refs that `choice` gives for it, if it gives any.
pub fn expand<'a>(plan: &mut Plan, choice: impl Fn(&GitRef) -> Option<&'a Vec<String>>) -> Result<()> {
    if plan.git.iter().all(|want| want.glob().is_none()) {
        return Ok(());
    }
    for want in std::mem::take(&mut plan.git) {
        let Some(names) = choice(&want.item).filter(|names| !names.is_empty()) else {
            plan.git.push(want);
            continue;
        };
        for name in names {
            let mut single = want.clone();
            single.item.asked.clone_from(name);
            plan.git.push(single);
        }
    }
    plan.merge_equal()
}

impl Lock {
    /// Replaces each glob of Git refs with the refs that the lock chose for it.
    pub fn expand_globs(&self, plan: &mut Plan) -> Result<()> {
        expand(plan, |want| locked(self, want))
    }

    /// Like [`Lock::expand_globs`], but leaves the globs with these keys, for which a run may have chosen anew.
    pub fn expand_globs_except(&self, plan: &mut Plan, chosen_anew: &HashSet<PinKey>) -> Result<()> {
        expand(plan, |want| {
            let is_left = chosen_anew.contains(&pin::glob_key(want)?);
            if is_left { None } else { locked(self, want) }
        })
    }
}
