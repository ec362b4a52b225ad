//! Finds the records that a cluster may mean by a name, a URL or a digest.
//!
//! A note does not say how the cluster reaches the mirror. So any host may be the mirror's own, and where a name
//! could stand for several records, all of them are found. Each result is a list of positions in the view.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};

use crate::check::provenance;
use crate::discover::cluster::{UsedSource, is_sandbox_image};
use crate::kinds::chart::{self, helm};
use crate::kinds::git::{self, refs};
use crate::model::digest::Digest;
use crate::model::reference::Reference;
use crate::model::versions::{self, Range};
use crate::store::names::{Repo, file_path};
use crate::store::{Artifact, Kind, PART_OF_INDEX, View};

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
    /// By the chart's name in lower case.
    charts: Table<String>,
    /// Git refs by their repository's path on the server.
    repositories: Table<String>,
    /// Git refs by their commit.
    commits: Table<String>,
    /// By their paths on the server.
    files: Table<String>,
}

impl<'a> Lookup<'a> {
    pub fn new(view: &'a View) -> Self {
        let mut lookup = Self {
            view,
            by_digest: Table::new(),
            by_blob: OnceCell::new(),
            companions: Table::new(),
            charts: Table::new(),
            repositories: Table::new(),
            commits: Table::new(),
            files: Table::new(),
        };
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
        if let Some(held) = chart::record::Held::of(record) {
            self.charts.entry(held.name.to_ascii_lowercase()).or_default().push(position);
        }
        if let Some(held) = git::record::Held::of(record) {
            self.repositories.entry(git::record::path(&held.repo)).or_default().push(position);
            self.commits.entry(held.target.commit.to_string()).or_default().push(position);
        }
        if record.kind == Kind::File {
            for (path, _) in record.aliases.iter().chain([&record.name]).filter_map(|url| file_path(url)) {
                self.files.entry(path).or_default().push(position);
            }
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

    /// The repositories that the server may take an image's name for.
    fn repos(&self, name: &str) -> Vec<&'a Repo> {
        let Ok(image) = name.parse::<Reference>() else { return Vec::new() };
        let names = self.view.names();
        let path = image.repository.strip_prefix("library/").unwrap_or(&image.repository);
        let mut repos = names.candidates(&image.repository, Some(&image.registry));
        repos.extend(names.candidates(&image.repository, None));
        repos.extend(names.candidates(path, None));
        repos
    }

    /// The records that have the index, manifest or config with this digest.
    fn build(&self, digest: &Digest) -> &[usize] {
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
            record.kind == Kind::Image
                && record.aliases.iter().chain([&record.name]).any(|name| is_sandbox_image(name))
        };
        self.view.positions().filter(|(_, record)| is_sandbox(record)).map(|(position, _)| position).collect()
    }

    /// What a deployer has taken from a source, and what it would take now.
    pub fn source(&self, source: &UsedSource) -> Vec<usize> {
        match source {
            UsedSource::Chart { name, version, resolved, .. } => {
                self.chart(name, version.as_deref(), resolved.as_deref())
            }
            UsedSource::Artifact { url, tag, range, digest, .. } => {
                self.artifact(url, tag.as_deref(), range.as_deref(), digest.as_slice())
            }
            UsedSource::Git { url, reference, commit, .. } => self.git(url, reference, commit.as_deref()),
            UsedSource::File { url, .. } => self.archive(url),
        }
    }

    /// The charts of this name, from whichever repository, in the version that is installed or would be.
    fn chart(&self, name: &str, asked: Option<&str>, installed: Option<&str>) -> Vec<usize> {
        let last_segment = name.rsplit('/').next().unwrap_or(name);
        let named = self.charts.get(&last_segment.to_ascii_lowercase()).into_iter().flatten();
        let held =
            |position: &usize| Some((*position, chart::record::Held::of(&self.view.artifacts[*position])?));
        let charts = Vec::from_iter(named.filter_map(held));

        // Each repository may have another highest version.
        let mut offered = BTreeMap::<_, Vec<String>>::new();
        for (_, chart) in charts.iter().filter(|(_, chart)| !chart.artifact.superseded) {
            let own = chart.artifact.family().1;
            for repository in provenance::sources(chart.artifact).chain([own.as_str()]) {
                let key = (repository.to_owned(), chart.artifact.pushed);
                offered.entry(key).or_default().push(chart.version.to_owned());
            }
        }
        let chosen = Vec::from_iter(offered.into_values().filter_map(|all| helm::choose(all, asked).ok()));
        let wanted =
            Vec::from_iter(chosen.iter().map(String::as_str).chain(asked).chain(installed).map(release));
        let found = charts.iter().filter(|(_, chart)| wanted.contains(&release(chart.version)));
        found.map(|(position, _)| *position).collect()
    }

    fn artifact(&self, url: &str, tag: Option<&str>, range: Option<&str>, builds: &[Digest]) -> Vec<usize> {
        let repository = url.trim_end_matches('/');
        let mut tags = Vec::from_iter(tag.map(|tag| tag.replace('+', "_")));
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

    /// The refs that `asked` stands for now, and those that have the commit that is deployed.
    fn git(&self, url: &str, asked: &str, deployed: Option<&str>) -> Vec<usize> {
        let path = git::record::path(url);
        endings(&path).flat_map(|path| self.git_at(path, asked, deployed)).collect()
    }

    /// [`Lookup::git`] for the repository that the server has at `path`.
    fn git_at(&self, path: &str, asked: &str, deployed: Option<&str>) -> Vec<usize> {
        let Some(records) = self.repositories.get(path) else { return Vec::new() };
        let served = git::record::Repositories::of(self.view);
        let target = served.0.get(path).and_then(|repository| repository.refs.resolve(asked).ok());
        let is_asked = |name: &str| {
            ["", refs::BRANCHES, refs::TAGS].iter().any(|prefix| name.strip_prefix(prefix) == Some(asked))
        };
        let mut found = Vec::new();
        let mut is_served = false;
        for position in records {
            let record = &self.view.artifacts[*position];
            let Some(held) = git::record::Held::of(record) else { continue };
            let answers =
                !record.superseded && (is_asked(&held.answers_as) || target.as_ref() == Some(&held.target));
            is_served |= answers;
            if answers || deployed == Some(held.target.commit.to_string().as_str()) {
                found.push(*position);
            }
        }
        // No ref answers for it, so it may be a commit in the history of any.
        if !is_served {
            return records.clone();
        }
        // A deployer reaches a commit by cloning a branch, and the note does not say which.
        if asked.parse::<refs::Id>().is_ok() {
            found.extend(records.iter().filter(|position| !self.view.artifacts[**position].superseded));
        }
        found
    }

    /// The files and charts that a URL of a chart's archive may stand for.
    fn archive(&self, url: &str) -> Vec<usize> {
        let (path, _) = file_path(url).unwrap_or_default();
        let files = endings(&path).filter_map(|path| self.files.get(path)).flatten();
        let mut found =
            Vec::from_iter(files.copied().filter(|position| !self.view.artifacts[*position].superseded));
        let file_name = path.rsplit('/').next().unwrap_or_default();
        for position in self.charts.values().flatten() {
            let chart = chart::record::Held::of(&self.view.artifacts[*position]);
            if chart.is_some_and(|chart| chart.file_name() == file_name) {
                found.push(*position);
            }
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
        for submodule in git::parts::note::Note::of(record).unwrap_or_default().submodules {
            found.extend(self.commits.get(&submodule.commit.to_string()).into_iter().flatten());
        }
        found
    }
}

/// A path, and each end of it that starts after a slash. What precedes that may be the mirror's own address.
fn endings(path: &str) -> impl Iterator<Item = &str> {
    std::iter::once(path).chain(path.match_indices('/').map(|(slash, _)| &path[slash + 1..]))
}

/// A chart's version without a `v` in front and without its build, which Flux may add.
fn release(version: &str) -> &str {
    let version = version.trim_start_matches('v');
    version.split(['+', '_']).next().unwrap_or(version)
}
