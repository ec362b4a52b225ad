//! Pushes that are not in `index.json` yet, so that a burst of them need not rewrite it for each.
//!
//! Each line is an index of the records that one push added or changed. Every reader applies the lines, and
//! every edit first folds them in. Applying them twice changes nothing. A journal is written only in a
//! folder, but a copy may bring it into a bucket or an archive.

use std::collections::HashMap;

use super::backend::{JOURNAL, Lock};
use super::{Artifact, Index, Stamp, Store, View, Writer, names};
use crate::util::error::Result;

/// An index of fewer artifacts is rewritten about as quickly as a line is added.
const SMALL: usize = 100;

impl Store {
    pub(super) fn apply_journal(&self, index: &mut Index) -> Result<()> {
        let mut records = Vec::new();
        self.each_line(JOURNAL, |line| records.extend(records_of(line)))?;
        index.overlay(records);
        Ok(())
    }
}

/// Only a line that a crash cut into is unreadable, and its push was never confirmed.
fn records_of(line: &[u8]) -> Vec<Artifact> {
    Index::parse(line).unwrap_or_default().artifacts
}

impl Index {
    /// Applies the journal that came with this index in an archive of a store.
    pub fn apply_journal(&mut self, journal: &[u8]) {
        self.overlay(journal.split(|byte| *byte == b'\n').flat_map(records_of).collect());
    }

    fn overlay(&mut self, records: Vec<Artifact>) {
        if records.is_empty() {
            return;
        }
        let key = |record: &Artifact| (record.kind, record.name.clone(), record.root.digest);
        let mut places: HashMap<_, _> = self.artifacts.iter().map(key).zip(0..).collect();
        for record in records {
            match *places.entry(key(&record)).or_insert(self.artifacts.len()) {
                new if new == self.artifacts.len() => self.artifacts.push(record),
                at => self.artifacts[at] = record,
            }
        }
    }
}

/// What a push changed in a [`View`].
pub struct Amendment {
    /// Each with the position of the record that it replaces.
    pub records: Vec<(Option<usize>, Artifact)>,
    pub stamp: Stamp,
}

impl Writer {
    /// Runs `change` on those records of `view` that bear on `names`, and writes what it did to the journal.
    /// `None` means that [`Writer::edit`] has to do it: the store is small or no longer at `stamp`,
    /// or more changed than a line can say.
    pub fn amend(
        &self,
        (view, stamp): (&View, &Stamp),
        names: &[String],
        change: impl FnOnce(&mut Index) -> Result<()>,
    ) -> Result<Option<Amendment>> {
        if self.is_remote() || view.artifacts.len() < SMALL {
            return Ok(None);
        }
        let _alone = self.backend.lock(Lock::Index, &|| ())?;
        if self.stamp()?.as_ref() != Some(stamp) {
            return Ok(None);
        }
        let mut before = names::related(&view.artifacts, names);
        let artifacts = before.iter().map(|at| view.artifacts[*at].clone()).collect();
        let mut part = Index { artifacts, foreign: Vec::new() };
        change(&mut part)?;
        let mut records = Vec::new();
        for new in part.artifacts {
            let is_same = |at: &usize| {
                let old = &view.artifacts[*at];
                (old.kind, &old.name, old.root.digest) == (new.kind, &new.name, new.root.digest)
            };
            let place = before.iter().position(is_same).map(|found| before.swap_remove(found));
            if place.is_none_or(|at| view.artifacts[at] != new) {
                records.push((place, new));
            }
        }
        if !before.is_empty()
            || records.iter().any(|(_, record)| !record.pushed || !record.aliases.is_empty())
        {
            return Ok(None);
        }
        self.flush()?;
        self.backend.sync_blobs()?;
        if !records.is_empty() {
            let artifacts = records.iter().map(|(_, record)| record.clone()).collect();
            self.add_line(JOURNAL, |_| Index { artifacts, foreign: Vec::new() }.to_bytes())?;
        }
        // If another tool has replaced the index meanwhile, the view keeps the old version and is read again.
        Ok(Some(Amendment {
            records,
            stamp: Stamp { journal: self.backend.version(JOURNAL)?, ..stamp.clone() },
        }))
    }
}
