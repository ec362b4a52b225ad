//! Reads a whole history, and finds what its lines do not account for.

use std::collections::HashMap;

use serde::Serialize;

use super::ROLLBACK;
use super::entry::{Entry, FORMAT_VERSION, Source};
use super::marks::PUT_BACK;
use super::segment::Segment;
use crate::model::digest::Digest;
use crate::store::changes::Named;
use crate::store::state::StateBlobs;
use crate::store::{Artifact, Index, Kind};
use crate::util::error::Result;

/// Something that the lines do not account for.
#[derive(Debug, Serialize)]
pub struct Gap {
    /// How many entries come before it.
    pub after_entry: usize,
    pub message: String,
}

/// A store's whole history, as read for an audit.
#[derive(Debug, Default, Serialize)]
pub struct History {
    /// The oldest first.
    pub entries: Vec<Entry>,
    pub gaps: Vec<Gap>,
    /// The digest of the last line, which vouches for all lines.
    pub head: Option<Digest>,
}

/// The import that brought an artifact.
#[derive(Clone, Debug, Serialize)]
pub struct Imported {
    pub time: String,
    #[serde(flatten)]
    pub source: Source,
}

/// For each artifact, the last change that brought it, if that was an import.
#[derive(Default)]
pub struct Imports(HashMap<(Kind, String, Digest), Imported>);

impl Imports {
    pub fn of(&self, artifact: &Artifact) -> Option<&Imported> {
        self.0.get(&(artifact.kind, artifact.name.clone(), artifact.digest()))
    }
}

impl History {
    /// Reads the history that ends in `newest`, and holds it against an index with the digest `now`.
    pub(in crate::store) fn read(newest: &Segment, now: Digest, blobs: &dyn StateBlobs) -> Result<Self> {
        let mut history = Self::default();
        let mut segments = vec![newest.clone()];
        while let Some(earlier) = segments.last().and_then(Segment::earlier) {
            match Segment::read(&earlier, blobs) {
                Ok(segment) => segments.push(segment),
                Err(error) => {
                    history.note_gap(format!("the earlier lines cannot be read: {}", error.message));
                    break;
                }
            }
        }
        let empty = Digest::of(&Index::default().to_bytes()?);
        let mut number = 0;
        while let Some(segment) = segments.pop() {
            for line in segment.lines() {
                number += 1;
                history.take_line(line, number, empty);
            }
        }
        history.reach(now, empty);
        Ok(history)
    }

    /// Adds one line, and notes a gap wherever it does not follow from the line before. `empty` is the digest
    /// of an index with nothing in it.
    fn take_line(&mut self, line: &[u8], number: usize, empty: Digest) {
        let previous = self.head.replace(Digest::of(line));
        let entry = serde_json::from_slice::<Entry>(line).ok();
        let Some(entry) = entry.filter(|entry| entry.history <= FORMAT_VERSION) else {
            return self.note_gap(format!("line {number} is damaged, or a newer stowage wrote it"));
        };
        self.reach(entry.before, empty);
        if entry.previous != previous {
            self.note_gap(format!("what stands before line {number} has been altered"));
        }
        match &entry.remarks.lost {
            Some(lost) => self.note_gap(lost),
            None if entry.remarks.abandoned.is_empty() => {}
            None => self.note_gap(PUT_BACK),
        }
        self.entries.push(entry);
    }

    pub(in crate::store) fn note_gap(&mut self, message: impl Into<String>) {
        self.gaps.push(Gap { after_entry: self.entries.len(), message: message.into() });
    }

    /// Notes a gap unless the entries so far explain that the index has the digest `now`.
    fn reach(&mut self, now: Digest, empty: Digest) {
        match self.entries.last_mut() {
            Some(last) if last.after == now => {}
            // Version 1 wrote a line before its change, so this change was stopped and never happened.
            Some(last) if last.is_of_version_1() && last.before == now => last.undone = true,
            Some(_) => {
                self.note_gap("the index was changed with no record, such as by another tool or by hand")
            }
            None if now == empty => {}
            None => self.note_gap("the store held something before its history began"),
        }
    }

    /// Replays the history to find the import that brought each artifact. A rollback is skipped, so what it
    /// puts back keeps its earlier import.
    pub fn imports(&self) -> Imports {
        let mut imports = Imports::default();
        for entry in
            self.entries.iter().filter(|entry| !entry.undone && !entry.cause.command.starts_with(ROLLBACK))
        {
            let Entry { time, cause, changes, .. } = entry;
            for Named { kind, name, digest, source, .. } in changes.added.iter().chain(&changes.changed) {
                let key = (*kind, name.clone(), *digest);
                // Something other than an import, such as a download, brought the artifact this time.
                let Some(source) = source.and_then(|at| cause.sources.get(at)) else {
                    imports.0.remove(&key);
                    continue;
                };
                // A store that is restored from a copy still knows which bundle brought each artifact.
                let restores = source.head.is_some() && source.head == entry.previous;
                if !(restores && imports.0.contains_key(&key)) {
                    imports.0.insert(key, Imported { time: time.clone(), source: source.clone() });
                }
            }
        }
        imports
    }
}
