//! Which of a store's records the clusters' notes keep, and for whom.
//!
//! A record is kept if a note may mean it, or if it is a *companion* of one that is kept: a signature or another
//! referrer, a platform of a pushed index, or a submodule. What a note names and the store lacks is ignored.

use std::collections::BTreeMap;

use super::lookup::Lookup;
use super::{ClusterNote, Clusters};
use crate::discover::cluster::How;
use crate::store::{Artifact, View};

/// One record that one cluster may use.
#[derive(Clone, Copy, Debug)]
pub struct Kept<'a> {
    /// The record's position in the view.
    pub position: usize,
    pub record: &'a Artifact,
    pub cluster: &'a str,
    /// One of the objects that use it, as `Kind/namespace/name`.
    pub user: &'a str,
}

impl Clusters {
    /// Each record that some note may mean, once for each cluster. They are sorted by cluster.
    pub fn kept<'a>(&'a self, view: &'a View) -> Vec<Kept<'a>> {
        if self.notes.is_empty() {
            return Vec::new();
        }
        let lookup = Lookup::new(view);
        let mut all = Vec::new();
        for (cluster, note) in &self.notes {
            for (position, user) in with_companions(named_by(note, &lookup), &lookup) {
                all.push(Kept { position, record: &view.artifacts[position], cluster, user });
            }
        }
        all
    }
}

/// The positions of the records that a note may mean, each with a user.
fn named_by<'a>(note: &'a ClusterNote, lookup: &Lookup<'_>) -> BTreeMap<usize, &'a str> {
    let mut named = BTreeMap::new();
    let mut add = |positions: Vec<usize>, user: Option<&'a String>| {
        for position in positions {
            named.entry(position).or_insert(user.map_or("a node", String::as_str));
        }
    };
    for image in &note.usage.images {
        let earlier = note.earlier_builds.get(&image.name).filter(|_| image.how == How::OldRevision);
        let builds = Vec::from_iter(image.builds.iter().chain(earlier.into_iter().flatten()).copied());
        // An old revision has no pods left that could say which build it ran.
        if image.how == How::OldRevision && builds.is_empty() {
            add(lookup.every_build(&image.name), image.users.first());
        }
        add(lookup.image(&image.name, &builds), image.users.first());
    }
    for source in &note.usage.sources {
        add(lookup.source(source), source.users().first());
    }
    if note.usage.sandbox_unknown {
        add(lookup.sandbox_images(), None);
    }
    named
}

/// Adds the companions of the records, and theirs in turn. Each gets the user of the record that it goes with.
fn with_companions<'a>(mut kept: BTreeMap<usize, &'a str>, lookup: &Lookup<'_>) -> BTreeMap<usize, &'a str> {
    let mut waiting = Vec::from_iter(kept.clone());
    while let Some((position, user)) = waiting.pop() {
        for companion in lookup.companions(position) {
            kept.entry(companion).or_insert_with(|| {
                waiting.push((companion, user));
                user
            });
        }
    }
    kept
}
