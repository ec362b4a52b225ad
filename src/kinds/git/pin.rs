//! A Git ref's *pin*, which is the commit that the lock file fixes for it, and when that pin no longer holds.
//!
//! The pin itself is a [`Ref`]. If it was taken from an *alternate*, which is another URL that the list gives
//! for the repository, it holds only while the list still has that URL.

use super::entry::GitRef;
use super::refs::Ref;
use crate::lock::pins::{NamedPin, PinKey};
use crate::lock::sources::PinSources;
use crate::util::error::Error;

impl NamedPin for Ref {
    fn agrees(&self, other: &Self) -> bool {
        self == other
    }
}

pub fn key(want: &GitRef) -> PinKey {
    PinKey::new("git", want.label(), None)
}

/// Why the lock's pin no longer holds: it came from an alternate that has been changed.
pub fn change(sources: &PinSources, want: &GitRef) -> Option<Error> {
    let alternates = Vec::from_iter(want.alternates.iter().map(ToString::to_string));
    sources.change(&key(want), &alternates, None)
}
