//! A Git ref's *pin*, which is the commit that the lock file fixes for it, and when that pin no longer holds.
//!
//! The pin itself is a [`Ref`]. If it was taken from an *alternate*, which is another URL that the list gives
//! for the repository, it holds only while the list still has that URL.

use super::entry::GitRef;
use super::head::is_stand_in;
use super::refs::{BRANCHES, HEAD, Ref};
use crate::lock::document::Lock;
use crate::lock::pins::{NamedPin, PinKey};
use crate::lock::sources::PinSources;
use crate::util::error::Error;

impl NamedPin for Ref {
    fn agrees(&self, other: &Self) -> bool {
        self == other
    }
}

/// The pin of a default branch.
impl NamedPin for String {
    fn agrees(&self, other: &Self) -> bool {
        self == other
    }
}

/// The keys of all that the lock keeps for an entry.
pub fn keys(want: &GitRef) -> [PinKey; 2] {
    [glob_key(want).unwrap_or_else(|| key(want)), PinKey::new("git_defaults", want.repo(), None)]
}

/// The key of the refs that an entry's glob chose.
pub fn glob_key(want: &GitRef) -> Option<PinKey> {
    want.glob_key().map(|key| PinKey::new("git_globs", key, None))
}

/// All the lock's pins of one repository.
pub fn of_repository<'a>(lock: &'a Lock, repo: &str) -> impl Iterator<Item = &'a Ref> + use<'a> {
    // Each of its labels has a space after the URL, and `!` is the next character.
    lock.git.range(format!("{repo} ")..format!("{repo}!")).map(|(_, pin)| pin)
}

/// The name of the ref that the lock pins for a repository's entry `HEAD`, if it has one.
pub fn head<'a>(lock: &'a Lock, repo: &str) -> Option<&'a str> {
    lock.git.get(&format!("{repo} {HEAD}")).map(|pin| pin.name.as_str())
}

/// Whether a ref is a branch that stowage has not made up.
pub fn is_upstream_branch(name: &str) -> bool {
    name.starts_with(BRANCHES) && !is_stand_in(name)
}

pub fn has_several_branches<'a>(names: impl Iterator<Item = &'a String>) -> bool {
    names.filter(|name| is_upstream_branch(name)).count() > 1
}

pub fn key(want: &GitRef) -> PinKey {
    PinKey::new("git", want.label(), None)
}

/// Why the lock's pin no longer holds: it came from an alternate that has been changed.
pub fn change(sources: &PinSources, want: &GitRef) -> Option<Error> {
    let alternates = Vec::from_iter(want.alternates.iter().map(ToString::to_string));
    sources.change(&key(want), &alternates, None)
}
