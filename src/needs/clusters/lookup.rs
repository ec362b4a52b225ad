//! Finds the records that a cluster may mean by a name, a URL or a digest.
//!
//! A note does not say how the cluster reaches the mirror. So any host may be the mirror's own, and where a name
//! could stand for several records, all of them are found. Each result is a list of positions in the view.
//!
//! This file finds what is pulled through the registry API. Each kind finds the rest.

use std::cell::OnceCell;
use std::collections::HashMap;

use crate::discover::cluster::UsedSource;
use crate::kinds;
use crate::model::digest::Digest;
use crate::model::reference::Reference;
use crate::model::versions::{self, Range};
use crate::needs::answering;
use crate::store::names::Repo;
use crate::store::{Artifact, PART_OF_INDEX, View};

/// The positions of the records that have each key.
type Table<Key> = HashMap<Key, Vec<usize>>;

/// Tables of one view's records, the superseded ones included.
pub struct Lookup<'a> {
    view: &'a View,
    /// By the digests that the record itself states.
    by_digest: Table<Digest>,
    /// By the digest of every blob that the record reaches. Making this reads all manifests.
    by_blob: OnceCell<Table<Digest>>,
    /// Referrers by their subject, and the parts of pushed indexes by their own digest.
    companions: Table<Digest>,
}

impl<'a> Lookup<'a> {
    pub fn new(view: &'a View) -> Self {
        let mut lookup =
            Self { view, by_digest: Table::new(), by_blob: OnceCell::new(), companions: Table::new() };
        for (position, record) in view.artifacts.iter().enumerate() {
            lookup.add(position, record);
        }
        lookup
    }

    fn add(&mut self, position: usize, record: &Artifact) {
        if record.kind.in_registry() {
            let of_slots = record.slots.iter().flat_map(|slot| [slot.manifest.digest, slot.origin]);
            for digest in of_slots.chain([record.root.digest, record.tagged().digest, record.digest()]) {
                self.by_digest.entry(digest).or_default().push(position);
            }
        }
        if let Some(subject) = record.subject.filter(|_| record.kind.follows_subject() && !record.superseded)
        {
            self.companions.entry(subject).or_default().push(position);
        }
        if record.meta.has(&PART_OF_INDEX) {
            self.companions.entry(record.root.digest).or_default().push(position);
        }
    }

    /// What a pull of `name` gets now, and the records of these very builds.
    pub fn image(&self, name: &str, builds: &[Digest]) -> Vec<usize> {
        let reference = name.parse::<Reference>().ok();
        let pinned = reference.as_ref().and_then(|reference| reference.digest);
        let mut found = Vec::new();
        // A pull with a digest does not look at the tag.
        if let Some(tag) = reference.filter(|_| pinned.is_none()).and_then(|reference| reference.tag) {
            found.extend(self.repos(name).iter().filter_map(|repo| repo.tags.get(&tag)));
            // A push whose tag was deleted is all that is left of that tag.
            if found.is_empty() {
                found = self.every_build(name);
            }
        }
        for build in builds.iter().chain(&pinned) {
            match self.build(build) {
                // This may be an index that was composed here and is gone, of platforms that the store still has.
                [] => found.extend(self.every_build(name)),
                records => found.extend(records),
            }
        }
        found
    }

    /// Every record that the tag of `name` stands for or has stood for.
    pub fn every_build(&self, name: &str) -> Vec<usize> {
        let Some(tag) = name.parse::<Reference>().ok().and_then(|reference| reference.tag) else {
            return Vec::new();
        };
        let ending = format!(":{tag}");
        let has_tag = |position: &usize| {
            let record = &self.view.artifacts[*position];
            record.aliases.iter().chain([&record.name]).any(|name| name.ends_with(&ending))
        };
        self.repos(name).iter().flat_map(|repo| &repo.members).copied().filter(has_tag).collect()
    }

    /// The repositories that an image's name may mean, also without the `library/` that a runtime adds.
    fn repos(&self, name: &str) -> Vec<&'a Repo> {
        let Ok(image) = name.parse::<Reference>() else { return Vec::new() };
        let path = image.repository.strip_prefix("library/").unwrap_or(&image.repository);
        let mut repos = answering::repositories(self.view, &image);
        repos.extend(self.view.names().candidates(path, None));
        repos
    }

    /// The records that have the index, manifest or config with this digest.
    pub fn build(&self, digest: &Digest) -> &[usize] {
        let by_blob = || self.by_blob.get_or_init(|| self.read_all_manifests()).get(digest);
        self.by_digest.get(digest).or_else(by_blob).map_or(&[], Vec::as_slice)
    }

    fn read_all_manifests(&self) -> Table<Digest> {
        let mut table = Table::new();
        for (position, record) in self.view.artifacts.iter().enumerate() {
            if record.kind.in_registry() {
                for blob in self.view.store.walk(record.roots()).blobs {
                    table.entry(blob.descriptor.digest).or_default().push(position);
                }
            }
        }
        table
    }

    /// The images that a runtime may start its pods with.
    pub fn sandbox_images(&self) -> Vec<usize> {
        let is_sandbox = |record: &Artifact| {
            kinds::of(record.kind).in_cluster().is_some_and(|kind| kind.is_sandbox(record))
        };
        self.view.positions().filter(|(_, record)| is_sandbox(record)).map(|(position, _)| position).collect()
    }

    /// What a deployer has taken from a source, and what it would take now.
    pub fn source(&self, source: &UsedSource) -> Vec<usize> {
        let mut found =
            Vec::from_iter(kinds::in_clusters().flat_map(|kind| kind.may_mean(self.view, source)));
        match source {
            UsedSource::Artifact { url, tag, range, digest, .. } => {
                found.extend(self.artifact(url, tag.as_deref(), range.as_deref(), digest.as_slice()));
            }
            // A registry answers by the path, whatever the chart calls itself and however it was listed.
            UsedSource::Chart { repository, name, version, resolved, .. }
                if repository.starts_with("oci://") =>
            {
                let range = version.as_deref().unwrap_or("*");
                found.extend(self.artifact(
                    &format!("{repository}/{name}"),
                    resolved.as_deref(),
                    Some(range),
                    &[],
                ));
            }
            UsedSource::Chart { .. } | UsedSource::Git { .. } | UsedSource::File { .. } => {}
        }
        found
    }

    fn artifact(&self, url: &str, tag: Option<&str>, range: Option<&str>, builds: &[Digest]) -> Vec<usize> {
        let repository = url.trim_end_matches('/');
        let mut tags = Vec::from_iter(tag.map(versions::as_tag));
        if let Some(range) = range {
            let range = Range::parse(range).ok();
            for repo in self.repos(repository) {
                // Until the status shows a tag, any in the range may be the one that the deployer takes.
                let fits = |tag: &&String| range.as_ref().is_none_or(|range| range.matches(tag));
                let fitting = repo.tags.keys().filter(fits);
                match tag.and(range.as_ref()) {
                    Some(_) => tags.extend(fitting.max_by_key(|tag| versions::parse(tag)).cloned()),
                    None => tags.extend(fitting.cloned()),
                }
            }
        } else if tags.is_empty() {
            tags.push("latest".to_owned());
        }
        let mut found = Vec::from_iter(builds.iter().flat_map(|build| self.build(build)).copied());
        for tag in tags {
            found.extend(self.image(&format!("{repository}:{tag}"), builds));
        }
        found
    }

    /// The records that go wherever this one goes: its referrers, its pushed platforms and its submodules.
    pub fn companions(&self, position: usize) -> Vec<usize> {
        let record = &self.view.artifacts[position];
        let mut found = Vec::new();
        if record.kind.in_registry() && !self.companions.is_empty() {
            for blob in self.view.store.walk(record.roots()).blobs {
                found.extend(self.companions.get(&blob.descriptor.digest).into_iter().flatten());
            }
        }
        if let Some(kind) = kinds::of(record.kind).in_cluster() {
            found.extend(kind.fetched_with(self.view, record));
        }
        found
    }
}
