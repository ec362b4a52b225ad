//! Pushes that are not in `index.json` yet, so that a burst of them need not rewrite it for each.
//!
//! Each line has the records that one push added or changed, its user, a checksum, and the commit that it
//! extends. Every reader applies the lines, and every commit first folds them in and notes that in the history. So a
//! journal that a crash or a copy has left behind is known to be stale. A journal is written only in a folder,
//! but a copy may bring it into a bucket or an archive.

use std::collections::HashMap;
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Artifact;
use super::history::{FoldedJournal, Marks, Remarks, Request, Segment};
use super::index::{self, Index};
use super::state::StateBlobs;
use crate::model::digest::Digest;
use crate::util::error::Result;

const FORMAT_VERSION: u32 = 2;

/// One line of the journal.
#[derive(Serialize, Deserialize)]
struct Line {
    /// The digest of `push`, as it is written.
    checksum: Digest,
    push: Box<RawValue>,
}

/// What a line says of one push.
#[derive(Serialize, Deserialize)]
struct Push {
    /// The format's version.
    journal: u32,
    #[serde(flatten)]
    place: Place,
    /// An index of the records, as text.
    records: String,
    /// Who pushed what, if the client had signed in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    request: Option<Request>,
}

/// Where a push belongs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// Random, and the same in all lines of one journal.
    id: String,
    /// The digest of the last line of the history that the journal extends.
    extends: Digest,
    /// Counts from 1.
    number: usize,
}

impl Place {
    /// The first of a new journal.
    pub fn first(extends: Digest) -> Self {
        Self { id: format!("{:032x}", rand::random::<u128>()), extends, number: 1 }
    }

    #[must_use]
    pub fn next(&self) -> Self {
        Self { number: self.number + 1, ..self.clone() }
    }

    /// The mark that a push in this place leaves, and the one that it replaces.
    pub fn marks(&self) -> (String, String) {
        (Marks::of_push(&self.id, self.number), Marks::of_push(&self.id, self.number - 1))
    }

    /// The line of a push in this place, with its newline.
    pub fn line(&self, records: Vec<Artifact>, request: Option<Request>) -> Result<Vec<u8>> {
        let records = Index { artifacts: records, foreign: Vec::new() }.to_bytes()?;
        let records = String::from_utf8_lossy(&records).into_owned();
        let push = Push { journal: FORMAT_VERSION, place: self.clone(), records, request };
        let push = serde_json::value::to_raw_value(&push).map_err(index::unwritable)?;
        let line = Line { checksum: Digest::of(push.get().as_bytes()), push };
        let mut bytes = serde_json::to_vec(&line).map_err(index::unwritable)?;
        bytes.push(b'\n');
        Ok(bytes)
    }
}

/// What a journal has to add to one index.
#[derive(Default)]
pub struct Journal {
    /// The records of each push that can be read. A stale journal has none.
    pub pushes: Vec<Vec<Artifact>>,
    /// Who made those pushes, for the history.
    pub requests: Vec<Request>,
    /// How the history is to know it once it is folded in.
    pub folded_as: Option<FoldedJournal>,
    /// Why it cannot be applied as it is.
    pub damage: Option<String>,
}

impl Journal {
    /// Reads a journal that lies beside an index with this history.
    pub fn read(bytes: &[u8], history: &Segment, blobs: &dyn StateBlobs) -> Result<Self> {
        let lines = whole_lines(bytes, |line| parse_line(line).is_some());
        let mut journal = Self::default();
        let mut first: Option<Place> = None;
        for (number, line) in (1..).zip(&lines) {
            let Some((Push { place, request, .. }, records)) = line.and_then(parse_line) else {
                journal.note_damage(number);
                continue;
            };
            let first = first.get_or_insert_with(|| place.clone());
            // Every line must belong to the same journal, and have the next number.
            if place != (Place { number, ..first.clone() }) {
                journal.note_damage(number);
            }
            journal.pushes.push(records);
            journal.requests.extend(request);
        }
        let Some(Place { id, extends, .. }) = first else { return Ok(journal) };
        let folded_as = FoldedJournal { id, pushes: lines.len() };
        // The index is not the one that the journal was written beside. Either a commit has taken its pushes
        // and the file is a leftover, or the two do not belong together.
        if Some(extends) != history.head() {
            if was_folded(&folded_as, history, blobs)? {
                return Ok(Self::default());
            }
            journal.damage = Some("its pushes were made to another index than this one".into());
        }
        journal.folded_as = Some(folded_as);
        Ok(journal)
    }

    /// Reads a journal of version 1, in which each line is an index of one push's records.
    pub fn read_version_1(bytes: &[u8]) -> Self {
        let mut journal = Self::default();
        for (number, line) in (1..).zip(whole_lines(bytes, |_| false)) {
            match line.and_then(pushed_records) {
                Some(records) => journal.pushes.push(records),
                None => journal.note_damage(number),
            }
        }
        journal
    }

    /// Whether it is the journal that was `marked`, and has that many lines.
    pub fn has(&self, marked: &FoldedJournal) -> bool {
        self.folded_as.as_ref().is_some_and(|own| own.id == marked.id && own.pushes >= marked.pushes)
    }

    pub fn note_missing(&mut self, marked: FoldedJournal) {
        self.damage
            .get_or_insert_with(|| format!("it is damaged or gone: it has had {} pushes", marked.pushes));
        self.folded_as = Some(marked);
    }

    fn note_damage(&mut self, line_number: usize) {
        self.damage.get_or_insert_with(|| format!("line {line_number} is damaged, or no push wrote it"));
    }

    /// Puts each record in the place of the one with its name and manifest, or adds it.
    pub fn apply_to(&self, index: &mut Index) {
        if self.pushes.is_empty() {
            return;
        }
        let key = |record: &Artifact| (record.kind, record.name.clone(), record.root.digest);
        let mut positions: HashMap<_, _> = index.artifacts.iter().map(key).zip(0..).collect();
        for record in self.pushes.iter().flatten() {
            let position = *positions.entry(key(record)).or_insert(index.artifacts.len());
            match index.artifacts.get_mut(position) {
                Some(held) => *held = record.clone(),
                None => index.artifacts.push(record.clone()),
            }
        }
    }
}

/// Whether a line of the journal can hold this record.
pub fn can_hold(record: &Artifact) -> bool {
    record.pushed && record.aliases.is_empty()
}

/// The lines without their newlines. A last line with no end was cut short by a crash, and its push was never
/// confirmed. But if only the newline of a valid line is missing or wrong, it is damage, and given as `None`.
fn whole_lines(bytes: &[u8], is_valid: impl Fn(&[u8]) -> bool) -> Vec<Option<&[u8]>> {
    let mut lines = Vec::from_iter(bytes.split(|byte| *byte == b'\n').map(Some));
    let unfinished = lines.pop().flatten().unwrap_or_default();
    if is_valid(unfinished) || unfinished.split_last().is_some_and(|(_, start)| is_valid(start)) {
        lines.push(None);
    }
    lines
}

fn parse_line(line: &[u8]) -> Option<(Push, Vec<Artifact>)> {
    let line: Line = serde_json::from_slice(line).ok()?;
    let text = Some(line.push.get()).filter(|text| Digest::of(text.as_bytes()) == line.checksum)?;
    let push = serde_json::from_str::<Push>(text).ok().filter(|push| push.journal == FORMAT_VERSION)?;
    let records = pushed_records(push.records.as_bytes())?;
    Some((push, records))
}

fn pushed_records(index: &[u8]) -> Option<Vec<Artifact>> {
    Some(Index::parse(index).ok()?.artifacts).filter(|records| records.iter().all(can_hold))
}

/// Whether a commit has brought at least these pushes into the index.
pub fn was_folded(journal: &FoldedJournal, history: &Segment, blobs: &dyn StateBlobs) -> Result<bool> {
    history.search(blobs, |line| match Remarks::of_line(line).journal {
        Some(folded) if folded.id == journal.id && folded.pushes >= journal.pushes => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    })
}
