//! What the site's clusters use, as the store remembers it.
//!
//! A *note* is the result of reading one cluster. It holds names and digests, and is matched to the store's
//! records each time, so it also keeps what arrives later. [`update`] says how a new read changes the notes, and
//! [`kept`] which records they keep. [`runs`] tells those that pods run from the rest.
//!
//! A read that finds nothing new is not committed, so that a timer does not fill the history. Only its time is
//! written, to a cache beside the index. If that is lost, a note merely looks older than it is.

pub mod kept;
mod lookup;
pub mod runs;
pub mod update;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::discover::cluster::Usage;
use crate::model::digest::Digest;
use crate::store::{Committed, Part, StateBlobs, Store, Writer};
use crate::util::error::{Error, Result};

const FORMAT_VERSION: u32 = 1;
const TIMES_FILE: &str = ".stowage/cluster-times.json";
const MAX_TIMES_SIZE: u64 = 16 << 20;

/// The notes of one store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Clusters {
    /// By the cluster's name.
    pub notes: BTreeMap<String, ClusterNote>,
}

/// What one cluster used when it was read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterNote {
    pub times: ReadTimes,
    /// It has doubts if the newest read was partial.
    pub usage: Usage,
    /// For each image that an old revision names: the builds that its pods ran at earlier reads, the oldest first.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub earlier_builds: BTreeMap<String, Vec<Digest>>,
}

/// When the reads that made a note began, in milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadTimes {
    /// The newest whole read, or else the first read.
    pub base: u64,
    /// The newest read, whole or not.
    pub newest: u64,
}

/// The notes as they are stored.
#[derive(Serialize, Deserialize)]
struct Document<Notes> {
    /// The format's version.
    cluster_notes: u32,
    notes: Notes,
}

/// The times of reads that have found nothing new.
#[derive(Serialize, Deserialize)]
struct TimesCache {
    /// The digest of the stored notes that those reads confirm.
    notes: Digest,
    times: BTreeMap<String, ReadTimes>,
}

impl ClusterNote {
    /// A note of one read, which began at `time`.
    pub fn new(usage: Usage, time: SystemTime) -> Self {
        let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let time = since_1970.as_millis() as u64;
        Self { times: ReadTimes { base: time, newest: time }, usage, earlier_builds: BTreeMap::new() }
    }

    /// The time from which the note's age counts.
    pub fn time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.times.base)
    }
}

impl Clusters {
    /// The committed notes. To show or compare their times, use [`Clusters::read_with_times`].
    pub fn read(committed: &Committed, blobs: &dyn StateBlobs) -> Result<Self> {
        const HINT: &str = "run `stowage verify --repair`, then `stowage cluster sync` for each cluster";
        let bytes = committed.state.read(Part::Clusters, blobs).map_err(|error| error.hint(HINT))?;
        let Some(bytes) = bytes else { return Ok(Self::default()) };
        match serde_json::from_slice(&bytes) {
            Ok(Document { cluster_notes: FORMAT_VERSION, notes }) => Ok(Self { notes }),
            _ => Err(Error::failed("a newer stowage wrote the clusters' notes").hint("use that one")),
        }
    }

    /// Like [`Clusters::read`], with the times of the reads that have confirmed the notes since.
    pub fn read_with_times(committed: &Committed, store: &Store) -> Result<Self> {
        let mut clusters = Self::read(committed, store)?;
        let Some(link) = committed.state.parts.get(&Part::Clusters) else { return Ok(clusters) };
        let bytes = store.top_file(TIMES_FILE, MAX_TIMES_SIZE)?.unwrap_or_default();
        let cache = serde_json::from_slice::<TimesCache>(&bytes).ok();
        if let Some(cache) = cache.filter(|cache| cache.notes == link.digest) {
            for (name, note) in &mut clusters.notes {
                note.times = cache.times.get(name).copied().unwrap_or(note.times);
            }
        }
        Ok(clusters)
    }

    pub fn write(&self, next: &mut Committed, blobs: &dyn StateBlobs) -> Result<()> {
        if self.notes.is_empty() {
            next.state.parts.remove(&Part::Clusters);
            return Ok(());
        }
        let document = Document { cluster_notes: FORMAT_VERSION, notes: &self.notes };
        next.state.set(Part::Clusters, to_json(&document)?, blobs);
        Ok(())
    }

    /// Writes only the times, for notes that otherwise equal those in `committed`. The caller holds the index's lock.
    pub fn write_times(&self, committed: &Committed, writer: &Writer) -> Result<()> {
        let Some(link) = committed.state.parts.get(&Part::Clusters) else { return Ok(()) };
        let times = self.notes.iter().map(|(name, note)| (name.clone(), note.times)).collect();
        writer.replace_cache(TIMES_FILE, &to_json(&TimesCache { notes: link.digest, times })?)
    }
}

fn to_json(document: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(document).map_err(|cause| Error::failed(cause.to_string()))
}
