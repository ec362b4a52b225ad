//! How a new read of a cluster changes the notes.
//!
//! Only a whole read that is the newest of its cluster *replaces* a note. Any other read may only add to it. A
//! note belongs to one cluster, which its id tells from any other of the same name.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{ClusterNote, Clusters};
use crate::discover::cluster::{How, Usage, UsedSource};
use crate::model::digest::Digest;

/// How many earlier builds of one image are remembered. By default a Deployment has as many old revisions.
const MAX_EARLIER_BUILDS: usize = 10;

/// Where a cluster's name came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// The user gave it, and so it tells the cluster where no id does.
    Given,
    /// It is a context's name, which many clusters share.
    Guessed,
}

/// What a read did to its cluster's note.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    /// The note now says what this whole read found.
    Replaced,
    /// The read was partial, so it only added.
    Partial,
    /// A newer read was noted already, so this one only added.
    Older,
}

/// The result of [`Clusters::take`].
#[derive(Clone, Debug)]
pub struct Update {
    /// The name of the note.
    pub name: String,
    pub effect: Effect,
    /// Whether more has changed than times, and the objects that are named as examples.
    pub is_news: bool,
    /// The read's doubts, with those that only the note has brought to light.
    pub doubts: Vec<String>,
}

impl Clusters {
    /// Takes in a read of the cluster that is called `name`.
    pub fn take(&mut self, name: &str, naming: Naming, mut read: ClusterNote) -> Update {
        let name = self.name_for(name, naming, read.usage.id.as_deref());
        let old = self.notes.remove(&name);
        read.usage.doubt_vanished_kinds(old.as_ref().map(|old| &old.usage));
        let doubts = read.usage.doubts.clone();
        let effect = match &old {
            Some(old) if read.times.newest < old.times.newest => Effect::Older,
            _ if read.usage.is_whole() => Effect::Replaced,
            _ => Effect::Partial,
        };
        let new = match (&old, effect) {
            (None, _) => read,
            (Some(old), Effect::Replaced) => old.replaced_by(read),
            (Some(old), _) => old.joined_with(read),
        };
        let is_news = old.is_none_or(|old| old.essence() != new.essence());
        self.notes.insert(name.clone(), new);
        Update { name, effect, is_news, doubts }
    }

    /// Takes in the notes of a store that is being imported. Returns whether that has changed anything.
    pub fn take_all(&mut self, other: Self) -> bool {
        let mut is_news = false;
        for (name, note) in other.notes {
            // Two stores may have given one name to two clusters, so only an id shows that they are the same.
            let name = self.name_for(&name, Naming::Guessed, note.usage.id.as_deref());
            match self.notes.get_mut(&name).filter(|_| note.usage.id.is_none()) {
                Some(own) => {
                    let joined = own.joined_with(note);
                    is_news |= joined.essence() != own.essence();
                    *own = joined;
                }
                None => is_news |= self.take(&name, Naming::Guessed, note).is_news,
            }
        }
        is_news
    }

    /// The name of this cluster's note. It is `wanted`, unless another cluster's note has that name.
    fn name_for(&self, wanted: &str, naming: Naming, id: Option<&str>) -> String {
        let is_same = |name: &String| {
            let Some(note) = self.notes.get(name) else { return false };
            match (note.usage.id.as_deref(), id) {
                (Some(_), None) | (None, Some(_)) => naming == Naming::Given,
                (noted, id) => noted == id,
            }
        };
        let id = id.unwrap_or("unknown");
        let start_of_id = String::from_iter(id.chars().take(8));
        let choices = [wanted.to_owned(), format!("{wanted}-{start_of_id}"), format!("{wanted}-{id}")];
        let own = choices.iter().find(|name| is_same(name));
        let free = choices.iter().find(|name| !self.notes.contains_key(*name));
        own.or(free).cloned().unwrap_or_else(|| self.name_for(&choices[2], Naming::Guessed, Some(id)))
    }
}

impl ClusterNote {
    /// The note after a whole, newer read.
    fn replaced_by(&self, mut read: Self) -> Self {
        read.usage.id = read.usage.id.or_else(|| self.usage.id.clone());
        let builds_before = builds_by_name(&self.usage);
        let builds_now = builds_by_name(&read.usage);
        for image in read.usage.images.iter().filter(|image| image.how == How::OldRevision) {
            let name = image.name.as_str();
            let remembered = [self.earlier_builds.get(name), read.earlier_builds.get(name)];
            let just_run = builds_before.get(name).into_iter().flatten();
            let mut earlier = Vec::new();
            for build in remembered.into_iter().flatten().flatten().chain(just_run) {
                if !builds_now[name].contains(build) && !earlier.contains(build) {
                    earlier.push(*build);
                }
            }
            earlier.drain(..earlier.len().saturating_sub(MAX_EARLIER_BUILDS));
            if !earlier.is_empty() {
                read.earlier_builds.insert(name.to_owned(), earlier);
            }
        }
        read
    }

    /// The note with all that `read` has besides.
    fn joined_with(&self, read: Self) -> Self {
        let mut joined = self.clone();
        let usage = &mut joined.usage;
        if read.times.newest >= self.times.newest {
            joined.times.newest = read.times.newest;
            usage.doubts = read.usage.doubts;
        }
        usage.id = usage.id.take().or(read.usage.id);
        usage.node_arches.extend(read.usage.node_arches);
        usage.sandbox_unknown |= read.usage.sandbox_unknown;

        let mut images = BTreeMap::new();
        for image in usage.images.drain(..).chain(read.usage.images) {
            let own = images.entry((image.name.clone(), image.how)).or_insert_with(|| image.clone());
            own.builds.extend(image.builds);
            own.arches.extend(image.arches);
        }
        usage.images = images.into_values().collect();

        let mut sources = BTreeMap::new();
        for source in usage.sources.drain(..).chain(read.usage.sources) {
            sources.entry(without_users(source.clone())).or_insert(source);
        }
        usage.sources = sources.into_values().collect();

        for (name, builds) in read.earlier_builds {
            let own = joined.earlier_builds.entry(name).or_default();
            own.retain(|build| !builds.contains(build));
            own.extend(builds);
        }
        joined
    }

    /// The note without what changes whenever a pod is replaced or tries again.
    fn essence(&self) -> (Usage, bool, &BTreeMap<String, Vec<Digest>>) {
        let mut usage = self.usage.clone();
        for image in &mut usage.images {
            image.users.clear();
        }
        usage.images.sort_by(|a, b| (&a.name, a.how).cmp(&(&b.name, b.how)));
        usage.sources = usage.sources.into_iter().map(without_users).collect();
        usage.sources.sort();
        for pull in &mut usage.failing {
            pull.reason.clear();
            pull.pods = 0;
            pull.users.clear();
        }
        usage.failing.dedup();
        usage.doubts.clear();
        (usage, self.usage.is_whole(), &self.earlier_builds)
    }
}

/// For each image's name, its builds in all ways of using it.
fn builds_by_name(usage: &Usage) -> BTreeMap<&str, BTreeSet<Digest>> {
    let mut all = BTreeMap::<_, BTreeSet<Digest>>::new();
    for image in &usage.images {
        all.entry(image.name.as_str()).or_default().extend(&image.builds);
    }
    all
}

fn without_users(mut source: UsedSource) -> UsedSource {
    let (UsedSource::Chart { users, .. }
    | UsedSource::Artifact { users, .. }
    | UsedSource::Git { users, .. }
    | UsedSource::File { users, .. }) = &mut source;
    users.clear();
    source
}
