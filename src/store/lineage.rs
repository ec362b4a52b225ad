//! The order of the contents that a name has had, by which an import tells older content from newer.
//!
//! A *build* is one content of a name: a platform's manifest, or the bytes of a file, chart, package or Git
//! ref. A *lineage* is the builds that one name has answered with on one platform, the oldest first. The record
//! that answers under the name keeps it among its facts. So it outlives the superseded records, crosses in
//! bundles of every version, and comes back with a rollback. It has no time in it, and a name that has never
//! moved has none noted. When a name is removed, the history keeps its lineage, and `export` joins the two.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::claims::served_url;
use super::{ANSWERS_BARE, Artifact, Key, Kind, Namespace};
use crate::model::digest::Digest;

const LINEAGE: Key<Vec<String>> = Key::new("lineage");
/// How many builds a lineage keeps.
const MOST_BUILDS: usize = 100;
/// How many hex digits of its digest stand for a build. They only tell apart the builds of one name.
const DIGITS: usize = 12;

/// What has a lineage: a name that clients ask for, on one platform.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    kind: Kind,
    name: String,
    /// `any` for content that names no platform.
    platform: String,
}

impl Subject {
    fn title(&self) -> String {
        format!("{} {}", self.platform, self.name)
    }

    fn key(&self) -> Key<Vec<String>> {
        LINEAGE.about(self.title())
    }

    /// Its name as people know it. A URL is matched as it is served, and `urls` is from [`urls_of`].
    pub fn name_among(&self, urls: &HashMap<String, &String>) -> String {
        urls.get(&self.name).copied().unwrap_or(&self.name).clone()
    }
}

/// The builds that a [`Subject`] has had. The last is the one that it has now.
#[derive(Clone, Debug, Default)]
pub struct Lineage {
    builds: Vec<String>,
    /// Whether its record has it, or is to have it. Otherwise it was inferred from the superseded records.
    is_noted: bool,
}

impl Lineage {
    /// The build that the name has now, as [`build_name`] spells it.
    pub fn present_build(&self) -> Option<&str> {
        self.builds.last().map(String::as_str)
    }

    pub fn has_build_of(&self, other: &Self) -> bool {
        self.builds.last() == other.builds.last()
    }

    /// Which of the two present builds came later. `Equal` if the lineages do not tell.
    ///
    /// The one that has seen the name change between these two builds more often knows better. So `A B` is
    /// later than `A`, and the deliberate downgrade `A B A` is later than both.
    pub fn compare(&self, other: &Self) -> Ordering {
        let present = [self.builds.last(), other.builds.last()];
        let turns = |lineage: &Self| {
            let mut builds =
                Vec::from_iter(lineage.builds.iter().filter(|one| present.contains(&Some(*one))));
            builds.dedup();
            builds.len()
        };
        turns(self).cmp(&turns(other))
    }

    /// The lineage after an import has brought `brought`. It has all that either knows.
    #[must_use]
    pub fn followed_by(&self, brought: &Self) -> Self {
        if self.has_build_of(brought) && brought.builds.len() == 1 {
            return self.clone();
        }
        if matched(&self.builds, &brought.builds) == self.builds.len() {
            return brought.noted();
        }
        // What `brought` has ahead of the first build that both know is earlier than all of this lineage.
        let shared = brought.builds.iter().position(|build| self.builds.contains(build));
        let (earlier, rest) = brought.builds.split_at(shared.unwrap_or(0));
        let later = &rest[matched(rest, &self.builds)..];
        let mut builds = [earlier, self.builds.as_slice(), later].concat();
        builds.extend(brought.builds.last().cloned());
        builds.dedup();
        Self { builds, is_noted: true }
    }

    /// The same lineage, to be noted in its record even if it has only one build.
    #[must_use]
    pub fn noted(&self) -> Self {
        Self { builds: self.builds.clone(), is_noted: true }
    }

    fn move_to(&mut self, build: String) {
        if self.builds.last() != Some(&build) {
            self.is_noted |= !self.builds.is_empty();
            self.builds.push(build);
        }
    }
}

/// How many of the first builds of `wanted` occur in `among`, in their order.
fn matched(wanted: &[String], among: &[String]) -> usize {
    let mut among = among.iter();
    wanted.iter().take_while(|build| among.any(|other| other == *build)).count()
}

/// The lineages of some records' names.
#[derive(Default)]
pub struct Lineages {
    pub by_subject: HashMap<Subject, Lineage>,
    /// The kinds and own names of the records that these lineages are to be written into.
    records: HashSet<(Kind, String)>,
}

impl Lineages {
    /// The lineages that `records` bring. What only their superseded records tell counts as noted.
    pub fn brought_by(records: &[Artifact]) -> Self {
        let mut lineages = Self::of(&Vec::from_iter(records));
        for lineage in lineages.by_subject.values_mut() {
            lineage.is_noted |= lineage.builds.len() > 1;
        }
        lineages
    }

    /// The lineages of those of the `held` records that the `arriving` ones can take a name from.
    pub fn affected_by<'a>(held: &[Artifact], arriving: impl IntoIterator<Item = &'a Artifact>) -> Self {
        let mut names = HashSet::new();
        let mut records = Vec::new();
        for record in arriving {
            names.extend(served_names(record).into_iter().map(|name| (record.kind, name)));
            records.push((record.kind, record.name.clone()));
        }
        let is_affected = |record: &&Artifact| {
            served_names(record).into_iter().any(|name| names.contains(&(record.kind, name)))
        };
        let mut lineages = Self::of(&Vec::from_iter(held.iter().filter(is_affected)));
        lineages.records.extend(records);
        lineages
    }

    fn of(records: &[&Artifact]) -> Self {
        let mut superseded = HashMap::<Subject, Vec<String>>::new();
        for record in records.iter().filter(|record| record.superseded) {
            for (subject, build) in builds(record) {
                superseded.entry(subject).or_default().push(build);
            }
        }
        let mut lineages = Self::default();
        for record in records.iter().filter(|record| !record.superseded) {
            lineages.records.insert((record.kind, record.name.clone()));
            for (subject, build) in builds(record) {
                let mut builds = Vec::from_iter(record.meta.items(&subject.key()).map(str::to_owned));
                let is_noted = !builds.is_empty();
                // Earlier releases note no lineage. Their superseded records tell what came before.
                if !is_noted {
                    builds = superseded.remove(&subject).unwrap_or_default();
                    builds.retain(|earlier| *earlier != build);
                }
                builds.push(build);
                builds.dedup();
                lineages.by_subject.entry(subject).or_insert(Lineage { builds, is_noted });
            }
        }
        lineages
    }

    /// Notes the lineages in the records that now have the names, each continued by its record's build.
    pub fn write_into(&self, records: &mut [Artifact]) {
        for record in records {
            if !self.records.contains(&(record.kind, record.name.clone())) {
                continue;
            }
            record.meta.remove_about_all(&LINEAGE);
            if record.superseded {
                continue;
            }
            for (subject, build) in builds(record) {
                let Some(mut lineage) = self.by_subject.get(&subject).cloned() else { continue };
                lineage.move_to(build);
                if lineage.is_noted {
                    let first = lineage.builds.len().saturating_sub(MOST_BUILDS);
                    record.meta.set_items(&subject.key(), &lineage.builds[first..]);
                }
            }
        }
    }
}

/// A record's lineages as a line of the history keeps them: the builds by platform and name.
pub(super) fn to_keep(record: &Artifact) -> BTreeMap<String, String> {
    let lineages = Lineages::of(&[record]).by_subject.into_iter();
    lineages.map(|(subject, lineage)| (subject.title(), lineage.builds.join(" "))).collect()
}

/// Puts ahead of the records' lineages what their names had before they were removed and fetched again.
/// `removed` has the kind and the result of [`to_keep`] for each removal, the oldest first.
pub fn extend_back<'a>(
    records: &mut [Artifact],
    removed: impl IntoIterator<Item = (Kind, &'a BTreeMap<String, String>)>,
) {
    let mut earlier = HashMap::<(Kind, &str), Vec<&str>>::new();
    for (kind, kept) in removed {
        for (title, builds) in kept {
            earlier.entry((kind, title.as_str())).or_default().extend(builds.split_whitespace());
        }
    }
    if earlier.is_empty() {
        return;
    }
    for record in records {
        for (subject, own) in Lineages::of(&[&*record]).by_subject {
            let title = subject.title();
            let Some(before) = earlier.get(&(subject.kind, title.as_str())) else { continue };
            let mut builds =
                Vec::from_iter(before.iter().copied().chain(own.builds.iter().map(String::as_str)));
            builds.dedup();
            if builds.len() > 1 {
                record.meta.set_items(&subject.key(), &builds[builds.len().saturating_sub(MOST_BUILDS)..]);
            }
        }
    }
}

/// The URLs among the records' names, by the form in which they are served.
pub fn urls_of<'a>(records: impl IntoIterator<Item = &'a Artifact>) -> HashMap<String, &'a String> {
    let records = records.into_iter().filter(|record| record.kind.namespace() == Namespace::Url);
    let names = records.flat_map(|record| record.aliases.iter().chain([&record.name]));
    names.map(|name| (served_url(name).0, name)).collect()
}

/// What a lineage calls the build with this digest.
pub fn build_name(digest: &Digest) -> String {
    digest.hex()[..DIGITS].to_owned()
}

/// The build that a record answers with, for each of its names and platforms.
fn builds(record: &Artifact) -> Vec<(Subject, String)> {
    let mut by_platform = BTreeMap::<String, Digest>::new();
    for slot in &record.slots {
        let platform = match &slot.manifest.platform {
            // An attestation only goes with its build.
            Some(platform) if platform.os == "unknown" => continue,
            Some(platform) => platform.to_string(),
            None => "any".to_owned(),
        };
        by_platform.entry(platform).or_insert(slot.manifest.digest);
    }
    if by_platform.is_empty() {
        by_platform.insert("any".into(), record.digest());
    }
    let mut all = Vec::new();
    for name in served_names(record) {
        for (platform, digest) in &by_platform {
            let subject = Subject { kind: record.kind, name: name.clone(), platform: platform.clone() };
            all.push((subject, build_name(digest)));
        }
    }
    all
}

/// The names under which clients get a record, spelled alike for all records that could have them.
fn served_names(record: &Artifact) -> Vec<String> {
    let spell = |name: &String| match record.kind.namespace() {
        Namespace::Url => served_url(name).0,
        Namespace::Registry | Namespace::Distro | Namespace::Flat => name.clone(),
    };
    let mut names = vec![spell(&record.name)];
    names.extend(record.aliases.iter().map(spell));
    if record.meta.get(&ANSWERS_BARE) == Some(true) {
        names.push(served_url(&record.name).1);
    }
    for arch in &record.arches {
        names.extend(record.layout_path(*arch).map(|path| format!("/epirepo/{path} on {arch}")));
    }
    names
}
