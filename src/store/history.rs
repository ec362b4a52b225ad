//! What changed a store: one line of JSON for each change of its index.
//!
//! A line is synced before the index is replaced, and has the index's digest before and after. So the
//! lines tell a change that was stopped from one that was made, and show any that left no line.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::backend::INDEX;
use super::changes::{Changes, Named};
use super::{Artifact, Index, Kind, Store, index};
use crate::model::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::wording::timestamp;

const FORMAT_VERSION: u32 = 1;
const HISTORY: &str = ".stowage/history.jsonl";
pub const PUSH: &str = "serve --allow-push";
pub const ROLLBACK: &str = "import --rollback";

/// Why an index is changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cause {
    pub command: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
    /// It has changed something beside the index, and gets a line even if that stays the same.
    #[serde(skip)]
    pub always: bool,
}

impl Cause {
    pub fn command(command: &str) -> Self {
        Self { command: command.into(), ..Self::default() }
    }
}

/// Something that was imported.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    /// Its file's name.
    pub bundle: String,
    /// That of a bundle's header, which is what its signature covers. Else that of an archive's index.
    pub digest: Digest,
    /// It has a signature, whether or not that was checked.
    pub signed: bool,
    /// The key that its signature was checked against.
    pub signer: Option<Signer>,
    /// That of the need that it set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(skip)]
    pub artifacts: HashSet<(Kind, String, Digest)>,
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({}), ", self.bundle, self.digest)?;
        match &self.signer {
            Some(Signer { key, fingerprint }) => write!(f, "signed by {key} ({fingerprint})"),
            None if self.signed => f.write_str("its signature not checked"),
            None => f.write_str("not signed"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signer {
    /// Its file's name.
    pub key: String,
    /// The SHA-256 of the public key in DER.
    pub fingerprint: Digest,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The format's version.
    history: u32,
    pub time: String,
    #[serde(flatten)]
    pub cause: Cause,
    /// The digests of `index.json`.
    pub before: Digest,
    pub after: Digest,
    /// The digest of the line before.
    previous: Option<Digest>,
    /// The index was next seen as it was before: the change was stopped, or a copy was put back. No line has this.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub undone: bool,
    #[serde(flatten)]
    pub changes: Changes,
}

impl Entry {
    fn new(
        cause: &Cause,
        changes: Changes,
        (before, after): (Digest, Digest),
        previous: Option<Digest>,
    ) -> Self {
        let (time, cause) = (timestamp(std::time::SystemTime::now()).to_string(), cause.clone());
        Self { history: FORMAT_VERSION, time, cause, before, after, previous, undone: false, changes }
    }
}

/// Something that the lines do not account for.
#[derive(Debug, Serialize)]
pub struct Gap {
    /// How many entries come before it.
    pub after_entry: usize,
    pub message: String,
}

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

#[derive(Default)]
pub struct Imports(HashMap<(Kind, String, Digest), Imported>);

impl Imports {
    pub fn of(&self, artifact: &Artifact) -> Option<&Imported> {
        self.0.get(&(artifact.kind, artifact.name.clone(), artifact.digest()))
    }
}

impl History {
    fn note_gap(&mut self, message: impl Into<String>) {
        self.gaps.push(Gap { after_entry: self.entries.len(), message: message.into() });
    }

    /// Goes on to a moment at which the index had the digest `now`.
    fn reach(&mut self, now: Digest, empty: Digest) {
        match self.entries.last_mut() {
            Some(last) if last.after == now => {}
            Some(last) if last.before == now => last.undone = true,
            Some(_) => {
                self.note_gap("the index was changed with no record, such as by an older stowage or by hand")
            }
            None if now == empty => {}
            None => self.note_gap("the store held something before its history began"),
        }
    }

    /// For each artifact, the last change that brought it, if that was an import.
    fn imports(&self) -> Imports {
        let mut imports = Imports::default();
        for Entry { time, cause, changes, .. } in
            self.entries.iter().filter(|entry| !entry.undone && entry.cause.command != ROLLBACK)
        {
            for Named { kind, name, digest, source, .. } in changes.added.iter().chain(&changes.changed) {
                let key = (*kind, name.clone(), *digest);
                match source.and_then(|at| cause.sources.get(at)) {
                    Some(source) => {
                        imports.0.insert(key, Imported { time: time.clone(), source: source.clone() })
                    }
                    None => imports.0.remove(&key),
                };
            }
        }
        imports
    }
}

impl Store {
    /// Pushes that are only in the journal are its last entry.
    pub fn history(&self) -> Result<History> {
        loop {
            let version = self.backend.version(INDEX)?;
            let (written, now) = self.read_index().map(|(index, bytes)| (index, index::digest(&bytes)))?;
            let (mut history, mut pushed) = (self.read_history(now)?, written.clone());
            self.apply_journal(&mut pushed)?;
            if pushed != written {
                let changes = Changes::in_full(&written, &pushed);
                history.entries.push(Entry::new(&Cause::command(PUSH), changes, (now, now), history.head));
            }
            if self.backend.version(INDEX)? == version {
                return Ok(history);
            }
        }
    }

    /// For those who have read the index already. A history that cannot be read is for [`Store::history`] to report.
    pub fn imports(&self) -> Imports {
        let read = || self.read_history(index::digest(&self.read_file(INDEX)?.unwrap_or_default()));
        read().map(|history| history.imports()).unwrap_or_default()
    }

    fn read_history(&self, now: Digest) -> Result<History> {
        let (path, empty) = (self.backend.shown(HISTORY), Digest::of(&Index::default().to_bytes()?));
        let (mut history, mut number) = (History::default(), 0);
        self.each_line(HISTORY, |line| {
            let previous = history.head.replace(Digest::of(line));
            number += 1;
            match serde_json::from_slice::<Entry>(line) {
                Ok(entry) if entry.history <= FORMAT_VERSION => {
                    history.reach(entry.before, empty);
                    if entry.previous != previous {
                        history
                            .note_gap(format!("what stands before line {number} of {path} has been altered"));
                    }
                    history.entries.push(entry);
                }
                _ => history
                    .note_gap(format!("line {number} of {path} is damaged, or a newer stowage wrote it")),
            }
        })?;
        history.reach(now, empty);
        Ok(history)
    }

    /// Adds a line. The caller is a writer that holds the index's lock, and replaces the index next.
    pub(super) fn log(
        &self,
        cause: &Cause,
        mut changes: Changes,
        before: Digest,
        after: Digest,
    ) -> Result<()> {
        let by_name = |source: &Source| {
            HashSet::<_>::from_iter(source.artifacts.iter().map(|(kind, name, _)| (*kind, name.clone())))
        };
        let names = Vec::from_iter(cause.sources.iter().map(by_name));
        for named in changes.added.iter_mut().chain(&mut changes.changed) {
            let exact = (named.kind, named.name.clone(), named.digest);
            // An image that is joined with the store's other architectures has a digest that no source has.
            let joined = || names.iter().rposition(|names| names.contains(&(named.kind, named.name.clone())));
            named.source =
                cause.sources.iter().position(|source| source.artifacts.contains(&exact)).or_else(joined);
        }
        self.add_line(HISTORY, |previous| {
            let entry = Entry::new(cause, changes, (before, after), previous);
            serde_json::to_vec(&entry).map_err(|cause| Error::failed(cause.to_string()))
        })
    }
}
