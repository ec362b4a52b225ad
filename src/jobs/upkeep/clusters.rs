//! The `cluster` job: notes in a store what a cluster uses, lists those notes, and forgets one.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::discover::cluster::{self, ClusterSource};
use crate::model::digest::Digest;
use crate::needs::clusters::kept::Kept;
use crate::needs::clusters::update::{Effect, Naming};
use crate::needs::clusters::{ClusterNote, Clusters};
use crate::store::{Cause, Kind, Store, View, Writer, reach};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;
use crate::util::wording::{count, timestamp};

/// A kubelet reports every five minutes by default. This leaves room for a slower one, and for its clock.
const MAX_HEARTBEAT_AGE: Duration = Duration::from_secs(60 * 60);

/// One note, as commands show it.
#[derive(Clone, Debug, Serialize)]
pub struct NoteSummary {
    pub name: String,
    /// The UID of the cluster's namespace `kube-system`.
    pub id: Option<String>,
    pub time: String,
    pub age_seconds: u64,
    /// How many names of images it has.
    pub images: usize,
    /// How many charts, artifacts and Git refs it has.
    pub sources: usize,
    /// How many of the store's artifacts it keeps.
    pub keeps: usize,
    /// What the newest read could not see.
    pub doubts: Vec<String>,
}

/// One artifact that a cluster uses, as commands show it.
#[derive(Clone, Debug, Serialize)]
pub struct ArtifactInUse {
    pub kind: Kind,
    pub name: String,
    pub digest: Digest,
    pub superseded: bool,
    pub cluster: String,
    pub user: String,
    /// The name for people, which tells a superseded record from the current one.
    #[serde(skip)]
    pub label: String,
    /// The record's [`crate::store::Artifact::identity`].
    #[serde(skip)]
    pub identity: Digest,
}

/// The result of [`sync`].
#[derive(Debug, Serialize)]
pub struct Synced {
    pub cluster: NoteSummary,
    pub effect: Effect,
    /// Whether the store has a new commit.
    pub changed: bool,
}

impl NoteSummary {
    /// The summary of each note. `kept` is what [`Clusters::kept`] gave.
    pub fn of_all(clusters: &Clusters, kept: &[Kept<'_>]) -> Vec<Self> {
        clusters.notes.iter().map(|(name, note)| Self::of(name, note, kept)).collect()
    }

    fn of(name: &str, note: &ClusterNote, kept: &[Kept<'_>]) -> Self {
        let images = std::collections::HashSet::<&String>::from_iter(
            note.usage.images.iter().map(|image| &image.name),
        );
        Self {
            name: name.to_owned(),
            id: note.usage.id.clone(),
            time: timestamp(note.time()).to_string(),
            age_seconds: note.time().elapsed().unwrap_or_default().as_secs(),
            images: images.len(),
            sources: note.usage.sources.len(),
            keeps: kept.iter().filter(|kept| kept.cluster == name).count(),
            doubts: note.usage.doubts.clone(),
        }
    }

    /// `less than a minute`, `5 minutes`, `3 hours`, `40 days`
    pub fn age(&self) -> String {
        match self.age_seconds as usize / 60 {
            0 => "less than a minute".to_owned(),
            minutes @ 1..120 => count(minutes, "minute"),
            minutes @ 120..2880 => count(minutes / 60, "hour"),
            minutes => count(minutes / 1440, "day"),
        }
    }
}

impl ArtifactInUse {
    pub fn of(kept: &Kept<'_>) -> Self {
        Self {
            kind: kept.record.kind,
            name: kept.record.name.clone(),
            digest: kept.record.digest(),
            superseded: kept.record.superseded,
            cluster: kept.cluster.to_owned(),
            user: kept.user.to_owned(),
            label: reach::label(kept.record),
            identity: kept.record.identity(),
        }
    }
}

/// Reads a cluster, and notes what it uses. The store is not locked while the cluster is read.
pub fn sync(
    store: &Store,
    source: &ClusterSource,
    name: Option<&str>,
    reporter: &dyn Reporter,
) -> Result<Synced> {
    let mut time = time_of(source);
    let mut reading = cluster::read(source)?;
    // A file that was copied or piped looks new, but its nodes' last reports show its age.
    if let Some(heartbeat) = reading.usage.last_heartbeat.take()
        && matches!(source, ClusterSource::Files(_))
        && time.duration_since(heartbeat).is_ok_and(|age| age > MAX_HEARTBEAT_AGE)
    {
        time = heartbeat;
    }
    let (name, naming) = match (name, reading.context, &reading.usage.id) {
        (Some(name), ..) => (name.to_owned(), Naming::Given),
        (None, Some(context), _) => (context, Naming::Guessed),
        (None, None, Some(id)) => (name_by_id(store, id)?, Naming::Guessed),
        (None, None, None) => {
            return Err(Error::invalid(
                "nothing was noted, since the read does not show which cluster it is of",
            )
            .hint("give the cluster a name with --name, or let the read see the namespace kube-system"));
        }
    };
    note(store, &name, naming, &ClusterNote::new(reading.usage, time), reporter)
}

/// When the cluster was as the source shows it: now, or when the oldest of its files was written.
fn time_of(source: &ClusterSource) -> SystemTime {
    let now = SystemTime::now();
    let ClusterSource::Files(paths) = source else { return now };
    let files = paths.iter().filter_map(|path| path.metadata().ok()).filter(|file| file.is_file());
    files.filter_map(|file| file.modified().ok()).fold(now, SystemTime::min)
}

/// The name for a cluster of which only the id is known.
fn name_by_id(store: &Store, id: &str) -> Result<String> {
    let clusters = Clusters::read(&store.committed()?, store)?;
    let noted = clusters.notes.into_iter().find(|(_, note)| note.usage.id.as_deref() == Some(id));
    Ok(noted.map_or_else(|| format!("cluster-{}", String::from_iter(id.chars().take(8))), |(name, _)| name))
}

/// Commits one read of a cluster, or only its time if it has found nothing new.
pub fn note(
    store: &Store,
    name: &str,
    naming: Naming,
    read: &ClusterNote,
    reporter: &dyn Reporter,
) -> Result<Synced> {
    let writer = Writer::open(store, reporter)?;
    let ((update, clusters), committed) = writer.edit_all(&mut Cause::default(), |was, next, cause| {
        let mut clusters = Clusters::read_with_times(was, &writer)?;
        let update = clusters.take(name, naming, read.clone());
        cause.command = format!("cluster sync --name {}", update.name);
        if update.is_news {
            clusters.write(next, &*writer)?;
        } else {
            clusters.write_times(was, &writer)?;
        }
        Ok((update, clusters))
    })?;
    drop(writer);
    if update.name != name && update.is_news {
        reporter.warn(&format!(
            "the note `{name}` may be of another cluster, so this one is `{}`; --name gives it a better name",
            update.name
        ));
    }
    let view = View::new(store.clone(), committed.index.artifacts);
    let mut cluster = NoteSummary::of(&update.name, &clusters.notes[&update.name], &clusters.kept(&view));
    cluster.doubts = update.doubts;
    Ok(Synced { cluster, effect: update.effect, changed: update.is_news })
}

pub fn list(store: &Store) -> Result<Vec<NoteSummary>> {
    let committed = store.committed()?;
    let clusters = Clusters::read_with_times(&committed, store)?;
    let view = View::new(store.clone(), committed.index.artifacts);
    Ok(NoteSummary::of_all(&clusters, &clusters.kept(&view)))
}

/// Drops a note, so that the next `gc` may drop what only that cluster used.
pub fn forget(store: &Store, name: &str, reporter: &dyn Reporter) -> Result<()> {
    let writer = Writer::open(store, reporter)?;
    // The disk may be full, so let the commit use the room that the store has set aside.
    writer.release_room();
    let mut cause = Cause::command(&format!("cluster forget {name}"));
    writer.edit_all(&mut cause, |was, next, _| {
        let mut clusters = Clusters::read_with_times(was, &writer)?;
        if clusters.notes.remove(name).is_none() {
            return Err(Error::unknown("cluster", name, clusters.notes.keys().map(String::as_str)));
        }
        clusters.write(next, &*writer)
    })?;
    Ok(())
}
