//! Which pins a run moves on, and which it drops.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::job::Job;
use super::lock::Lock;
use super::plan::{Plan, Selection, Want};
use crate::kinds::image::pin::tags_key;
use crate::kinds::package::Format;
use crate::lists::Lists;
use crate::model::platform::Arch;
use crate::model::reference::Reference;
use crate::store::Kind;
use crate::util::error::{Error, Result};

const KINDS: [&str; 4] = ["images", "files", "charts", "packages"];

/// `--update`: nothing, all, or what these words name.
#[derive(Clone, Debug, Default)]
pub struct Update(pub Option<Vec<String>>);

impl Update {
    /// Whether the pin of this artifact is to move. `names` are all that it may be called.
    pub fn covers(&self, kind: Kind, components: &BTreeSet<String>, names: &[&str]) -> bool {
        let Some(words) = &self.0 else { return false };
        let group = if matches!(kind, Kind::Deb | Kind::Rpm) { "package" } else { kind.name() };
        let names_it = |word: &String| {
            word == "all"
                || word.trim_end_matches('s') == group
                || components.contains(word)
                || names.contains(&word.as_str())
        };
        words.is_empty() || words.iter().any(names_it)
    }

    pub fn covers_image(&self, want: &Want<crate::kinds::common::plan::Image>) -> bool {
        let named = |word: &String| names_image(word, &want.reference);
        self.covers(Kind::Image, &want.components, &[]) || self.0.iter().flatten().any(named)
    }

    /// Refuses a word that names nothing, since the run would seem to have updated it.
    pub fn check(&self, plan: &Plan, lock: &Lock) -> Result<()> {
        let Some(words) = self.0.as_ref().filter(|words| !words.is_empty()) else { return Ok(()) };
        let mut known: BTreeSet<String> = KINDS.into_iter().chain(["all"]).map(str::to_owned).collect();
        for want in &plan.images {
            known.extend(want.components.iter().cloned().chain([want.reference.name()]));
        }
        for want in &plan.files {
            known.extend(want.components.iter().cloned().chain([want.url.to_string(), want.url.basename()]));
        }
        for want in &plan.charts {
            known.extend(want.components.iter().cloned().chain([want.name.clone(), want.label()]));
        }
        for want in &plan.packages {
            known.extend(want.components.iter().cloned().chain([want.distro.clone(), want.spec.to_string()]));
        }
        // A package may be one that is only depended on, which no list names.
        for ((name, arch), distro) in &plan.distros {
            let files = lock.packages.get(name, *arch).into_iter().flat_map(|pinned| pinned.builds.keys());
            known.extend(files.map(|file| Format::from(distro.kind).name_of(file).to_owned()));
        }
        let is_known = |word: &&String| {
            known.contains(*word)
                || KINDS.contains(&format!("{word}s").as_str())
                || plan.images.iter().any(|want| names_image(word, &want.reference))
        };
        match words.iter().find(|word| !is_known(word)) {
            Some(word) => {
                Err(Error::unknown("kind, component or name", word, known.iter().map(String::as_str))
                    .context("--update"))
            }
            None => Ok(()),
        }
    }
}

/// A word with no tag names every tag of its repository.
fn names_image(word: &str, image: &Reference) -> bool {
    word.parse::<Reference>().is_ok_and(|named| {
        let tagged = word.rsplit('/').next().is_some_and(|last| last.contains(':'));
        if tagged { named.name() == image.name() } else { named.repo() == image.repo() }
    })
}

/// Lists that a run covers whole.
#[derive(Clone, Debug)]
pub struct Listed(pub Arc<Lists>);

/// Drops the pins of what the lists no longer name for any architecture.
pub fn drop_unlisted(job: &Job, plan: &Plan, mut names: HashSet<String>) {
    let Some(Listed(lists)) = job.options.listed.as_ref().filter(|_| !job.failed()) else { return };
    let add = |names: &mut HashSet<String>, plan: &Plan| {
        names.extend(plan.images.iter().map(|want| tags_key(want).unwrap_or_else(|| want.reference.name())));
        names.extend(plan.files.iter().map(|want| want.url.name()));
        names.extend(plan.charts.iter().map(|want| want.label()));
    };
    let lock = &job.lock;
    let pinned =
        || lock.tags.keys().chain(lock.images.keys()).chain(lock.files.keys()).chain(lock.charts.keys());
    add(&mut names, plan);
    if job.options.manifests.is_empty() {
        names.extend(lock.images.iter().filter(|(_, pins)| pins.scanned).map(|(name, _)| name.clone()));
    }
    for arch in Arch::ALL.into_iter().filter(|arch| !plan.arches.contains(arch)) {
        if pinned().all(|name| names.contains(name)) {
            return;
        }
        if let Ok(other) = lists.plan(&Selection { arches: vec![arch], ..Selection::default() }) {
            add(&mut names, &other);
        }
    }
    let stale: HashSet<String> = pinned().filter(|name| !names.contains(*name)).cloned().collect();
    if stale.is_empty() {
        return;
    }
    let names = Vec::from_iter(BTreeSet::from_iter(&stale));
    job.reporter
        .note(&format!("pinned, and no longer listed: {}", crate::util::wording::some_of(&names, 10)));
    job.repin(move |lock| {
        lock.tags.retain(|name, _| !stale.contains(name));
        lock.images.retain(|name, _| !stale.contains(name));
        lock.files.retain(|name, _| !stale.contains(name));
        lock.charts.retain(|name, _| !stale.contains(name));
    });
}
