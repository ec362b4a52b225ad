//! The rollback note, and the form in which the store keeps it.
//!
//! Sites mostly need the same artifacts. So the note has one *table* of records, and each need and way back
//! names its records by their places in that table. Version 1 has only the snapshot.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::snapshot::Snapshot;
use super::way_back::{self, EarlierNeed, NO_LABEL, WayBack, name_of};
use crate::model::digest::Digest;
use crate::model::manifest::Descriptor;
use crate::needs::imported::Imported;
use crate::store::{Artifact, Committed, Index, Part, StateBlobs};
use crate::util::error::{Error, Result};

const FORMAT_VERSION: u32 = 2;

/// A parsed rollback note.
#[derive(Default)]
pub struct RollbackPoint {
    /// Absent once the last import, or any label's, has been undone.
    pub(super) snapshot: Option<Snapshot>,
    pub(super) ways_back: BTreeMap<String, WayBack>,
    /// The labels of the last import that have not been undone.
    pub(super) last: BTreeSet<String>,
}

impl RollbackPoint {
    /// The records that some rollback restores. `gc` keeps their blobs.
    pub fn restored(&self) -> impl Iterator<Item = &Artifact> {
        let steps = self.ways_back.values().flat_map(|way_back| way_back.names.values());
        self.snapshot.iter().flat_map(Snapshot::restored).chain(steps.flat_map(|step| &step.before))
    }

    /// Replaces the ways back of the labels that an import has changed, and keeps the others.
    pub(super) fn add_import(
        &mut self,
        before: &Index,
        after: &Index,
        needs: Option<(&Imported, &Imported)>,
    ) -> Result<()> {
        let mut ways_back = way_back::of_import(before, after, needs)?;
        self.ways_back.remove(NO_LABEL);
        // While no label can be undone by itself, the snapshot is all that a rollback uses.
        if self.ways_back.is_empty() && ways_back.keys().all(|label| label == NO_LABEL) {
            ways_back.clear();
        }
        self.last = ways_back.keys().cloned().collect();
        self.ways_back.extend(ways_back);
        Ok(())
    }

    /// Reads the note of `committed`. A note of version 1 gets its ways back by a comparison with `index` and
    /// `needs`, which are the store's. Without `needs`, those of `committed` count.
    pub(super) fn read(
        committed: &Committed,
        index: &Index,
        needs: Option<&Imported>,
        blobs: &dyn StateBlobs,
    ) -> Result<Option<Self>> {
        const HINT: &str = "`stowage gc --drop-rollback` gives the rollback up";
        let bytes = committed.state.read(Part::Rollback, blobs).map_err(|error| error.hint(HINT))?;
        let Some(bytes) = bytes else { return Ok(None) };
        let damaged =
            || Error::failed("the rollback note is damaged, or a newer stowage wrote it").hint(HINT);
        let stored = serde_json::from_slice::<StoredNote>(&bytes).map_err(|_| damaged())?;
        let version = stored.rollback;
        let mut point = stored.parse().ok_or_else(damaged)?;
        if version == 1 {
            let snapshot = point.snapshot.take().ok_or_else(damaged)?;
            let needs = needs.map_or_else(|| Imported::read(committed, blobs), |needs| Ok(needs.clone()))?;
            let mut after = index.clone();
            after.artifacts.retain(|record| snapshot.after.contains(&record.identity()));
            let mut before = snapshot.before.clone();
            // A push that the import left alone must not look replaced because its client has deleted it since.
            before.artifacts.retain(|record| !record.pushed || !snapshot.after.contains(&record.identity()));
            let earlier = BTreeSet::from_iter(snapshot.before.artifacts.iter().map(Artifact::identity));
            after.artifacts.retain(|record| !record.pushed || !earlier.contains(&record.identity()));
            point.add_import(&before, &after, snapshot.needs.as_ref().map(|earlier| (earlier, &needs)))?;
            point.snapshot = Some(snapshot);
        }
        Ok(Some(point))
    }

    /// Makes this the note of the commit `next`, or drops the note if nothing is left to undo.
    pub(super) fn write(self, next: &mut Committed, blobs: &dyn StateBlobs) -> Result<()> {
        if self.snapshot.is_none() && self.ways_back.is_empty() {
            next.state.parts.remove(&Part::Rollback);
            return Ok(());
        }
        let bytes = serde_json::to_vec(&StoredNote::of(self)?).map_err(unwritable)?;
        next.state.set(Part::Rollback, bytes, blobs);
        Ok(())
    }
}

fn unwritable(cause: serde_json::Error) -> Error {
    Error::failed(format!("cannot write the rollback note: {cause}"))
}

/// Places in the table, as runs of neighbours. Each has its first place and the place after its last.
type Places = Vec<(usize, usize)>;

/// The rollback note, as the store keeps it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredNote {
    /// The format's version.
    rollback: u32,
    /// The snapshot's artifacts, as an index.
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<Box<RawValue>>,
    after: BTreeSet<Digest>,
    /// The snapshot's needs. From version 2 on, their labels are in `labels`.
    #[serde(skip_serializing_if = "Option::is_none")]
    needs: Option<Imported>,
    labels: BTreeMap<String, EarlierNeed<Places>>,
    last: BTreeSet<String>,
    ways_back: BTreeMap<String, StoredWayBack>,
    /// Each record with its root, which a record does not hold itself when it is written.
    table: Vec<(Descriptor, Artifact)>,
}

#[derive(Serialize, Deserialize)]
struct StoredWayBack {
    needs: BTreeMap<String, EarlierNeed<Places>>,
    before: Places,
    after: Places,
}

impl StoredNote {
    fn of(point: RollbackPoint) -> Result<Self> {
        let mut note = Self { rollback: FORMAT_VERSION, last: point.last, ..Self::default() };
        let mut table = Table::default();
        if let Some(Snapshot { before, after, mut needs }) = point.snapshot {
            note.before = Some(serde_json::from_slice(&before.to_bytes()?).map_err(unwritable)?);
            note.after = after;
            let labels = needs.as_mut().map(|needs| std::mem::take(&mut needs.labels));
            for (label, need) in labels.unwrap_or_default() {
                note.labels.insert(label, table.add_need(EarlierNeed::of(&need)?));
            }
            note.needs = needs;
        }
        for (label, WayBack { needs, names }) in point.ways_back {
            let needs = needs.into_iter().map(|(label, need)| (label, table.add_need(need))).collect();
            let before = table.add(names.values().flat_map(|step| &step.before));
            let after = table.add(names.values().flat_map(|step| &step.after));
            note.ways_back.insert(label, StoredWayBack { needs, before, after });
        }
        note.table = table.rows;
        Ok(note)
    }

    /// `None` if the note is damaged, or has a later version.
    fn parse(mut self) -> Option<RollbackPoint> {
        if !(1..=FORMAT_VERSION).contains(&self.rollback) {
            return None;
        }
        let mut point = RollbackPoint::default();
        for (label, stored) in &self.ways_back {
            let mut way_back = WayBack::default();
            for (label, need) in &stored.needs {
                way_back.needs.insert(label.clone(), self.need(need)?);
            }
            for record in self.records(&stored.before)? {
                way_back.names.entry(name_of(&record)).or_default().before.push(record);
            }
            for record in self.records(&stored.after)? {
                way_back.names.entry(name_of(&record)).or_default().after.push(record);
            }
            point.ways_back.insert(label.clone(), way_back);
        }
        let mut needs = self.needs.take();
        for (label, need) in &self.labels {
            needs.as_mut()?.labels.insert(label.clone(), self.need(need)?.to_need().ok()?);
        }
        if let Some(before) = self.before {
            let before = Index::parse(before.get().as_bytes()).ok()?;
            point.snapshot = Some(Snapshot { before, after: self.after, needs });
        }
        point.last = self.last;
        Some(point)
    }

    fn records(&self, places: &Places) -> Option<Vec<Artifact>> {
        let mut records = Vec::new();
        for &(start, end) in places {
            for (root, record) in self.table.get(start..end)? {
                records.push(Artifact { root: root.clone(), ..record.clone() });
            }
        }
        Some(records)
    }

    fn need(&self, stored: &EarlierNeed<Places>) -> Option<EarlierNeed> {
        let records = self.records(&stored.records)?;
        Some(EarlierNeed { claim: stored.claim.clone(), bundle: stored.bundle.clone(), records })
    }
}

/// The table of a note that is being written.
#[derive(Default)]
struct Table {
    rows: Vec<(Descriptor, Artifact)>,
    place_by_identity: HashMap<Digest, usize>,
}

impl Table {
    /// Adds those of the records that are new to it, and returns the places of all.
    fn add<'a>(&mut self, records: impl IntoIterator<Item = &'a Artifact>) -> Places {
        let mut places = BTreeSet::new();
        for record in records {
            let place = *self.place_by_identity.entry(record.identity()).or_insert(self.rows.len());
            if place == self.rows.len() {
                self.rows.push((record.root.clone(), record.clone()));
            }
            places.insert(place);
        }
        let mut runs = Places::new();
        for place in places {
            match runs.last_mut() {
                Some((_, end)) if *end == place => *end += 1,
                _ => runs.push((place, place + 1)),
            }
        }
        runs
    }

    fn add_need(&mut self, need: EarlierNeed) -> EarlierNeed<Places> {
        EarlierNeed { records: self.add(&need.records), claim: need.claim, bundle: need.bundle }
    }
}
