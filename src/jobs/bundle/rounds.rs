//! The order in which a bundle's patches are applied.
//!
//! A patch's base may be a blob that another patch of the bundle gives. So the patches are applied in *rounds*,
//! and each comes in the first round after those of all its bases.

use std::collections::{BTreeMap, HashMap};

use crate::model::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::wording::some_of;

/// The patched blobs, round by round. `patches` gives the bases of each. Fails if some rest on each other in a
/// circle.
pub fn of(patches: &BTreeMap<Digest, Vec<Digest>>) -> Result<Vec<Vec<Digest>>> {
    // For each patched blob: how many of its bases are still to be rebuilt, and which blobs rest on it.
    let mut awaited = BTreeMap::<Digest, usize>::new();
    let mut users = HashMap::<Digest, Vec<Digest>>::new();
    for (digest, bases) in patches {
        for base in bases.iter().filter(|base| patches.contains_key(*base)) {
            *awaited.entry(*digest).or_default() += 1;
            users.entry(*base).or_default().push(*digest);
        }
    }
    let mut rounds = Vec::new();
    let mut round = Vec::from_iter(patches.keys().copied().filter(|digest| !awaited.contains_key(digest)));
    while !round.is_empty() {
        let mut next = Vec::new();
        for user in round.iter().filter_map(|digest| users.get(digest)).flatten() {
            let left = awaited.entry(*user).or_default();
            *left -= 1;
            next.extend((*left == 0).then_some(*user));
        }
        rounds.push(std::mem::replace(&mut round, next));
    }
    awaited.retain(|_, left| *left > 0);
    if awaited.is_empty() {
        return Ok(rounds);
    }
    let blobs = some_of(&Vec::from_iter(awaited.into_keys()), 5);
    Err(Error::failed(format!("the bases of its patches form a circle, so it cannot give {blobs}"))
        .hint("stowage writes no such bundle, so do not trust its source; export it again"))
}
