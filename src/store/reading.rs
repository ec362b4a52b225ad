//! Puts together what a store holds: from `index.json`, the journal, the marks and an old format's files.
//!
//! The journal has the pushes that are not in the index yet; see `journal`. The marks are empty files that
//! each commit and each push leaves behind, by which a reader can tell that one was lost; see
//! `history::marks`.

use bytes::Bytes;

use super::backend::{INDEX, JOURNAL};
use super::changes::Changes;
use super::committed::Committed;
use super::history::{Cause, Entry, History, Imports, Marks, PUSH, Segment, marks};
use super::journal::{Journal, was_folded};
use super::migration::{self, OLD_FILES, OLD_JOURNAL, ReadFile};
use super::state::{Link, StateBlobs};
use super::{Index, Store, Version};
use crate::model::digest::Digest;
use crate::model::manifest::OCTET_STREAM;
use crate::util::error::{Error, Result};

/// One look at a store's files.
pub(super) struct Reading {
    /// Without the journal's pushes.
    pub committed: Committed,
    /// The journal's file name and content, if there is such a file.
    pub journal: Option<(&'static str, Journal)>,
    pub marks: Marks,
}

/// The files beside `index.json` that belong to a store. In a store that is being written, they must be read
/// before the index, which is then at least as new as they are.
pub fn side_files() -> impl Iterator<Item = &'static str> {
    OLD_FILES.into_iter().chain([JOURNAL])
}

impl Reading {
    /// `journal` and `marks` were read before `index`.
    pub fn of(
        index: &[u8],
        journal: Option<&[u8]>,
        marks: Marks,
        read: ReadFile<'_>,
        blobs: &dyn StateBlobs,
    ) -> Result<Self> {
        let mut committed = Committed::parse(index)?;
        if committed.is_old_format {
            migration::take_old_state(&mut committed, read, blobs)?;
        }
        // The mark of a commit that the history lacks shows that an older index was put back. Noting that as
        // a loss stops `gc` from deleting the blobs that only the newer index named.
        committed.abandoned.extend(marks.unaccounted(&committed.history, blobs)?);
        if !committed.abandoned.is_empty() {
            committed.state.loss.get_or_insert_with(|| marks::PUT_BACK.into());
        }
        let mut journal = read_journal(&committed, journal, read, blobs)?;
        // Each marked push must be in the journal, or have been committed since. Otherwise the journal counts
        // as damaged.
        for marked in marks.journals() {
            let has_them = journal.as_ref().is_some_and(|(_, journal)| journal.has(&marked));
            if !has_them && !was_folded(&marked, &committed.history, blobs)? {
                journal.get_or_insert((JOURNAL, Journal::default())).1.note_missing(marked);
            }
        }
        Ok(Self { committed, journal, marks })
    }

    /// The journal, unless it is damaged.
    pub fn sound_journal(&self) -> Result<Option<&Journal>> {
        match &self.journal {
            Some((name, Journal { damage: Some(damage), .. })) => {
                Err(Error::failed(format!("the journal of pushes, {name}, cannot be used: {damage}"))
                    .hint("run `stowage verify --repair` on that store, which keeps each push that is whole"))
            }
            journal => Ok(journal.as_ref().map(|(_, journal)| journal)),
        }
    }

    /// What clients get: the index with the journal's pushes.
    fn into_current(mut self) -> Result<Committed> {
        self.sound_journal()?;
        if let Some((_, journal)) = &self.journal {
            journal.apply_to(&mut self.committed.index);
        }
        Ok(self.committed)
    }
}

fn read_journal(
    committed: &Committed,
    journal: Option<&[u8]>,
    read: ReadFile<'_>,
    blobs: &dyn StateBlobs,
) -> Result<Option<(&'static str, Journal)>> {
    match journal {
        Some(bytes) => Ok(Some((JOURNAL, Journal::read(bytes, &committed.history, blobs)?))),
        None if committed.is_old_format => {
            Ok(read(OLD_JOURNAL)?.map(|bytes| (OLD_JOURNAL, Journal::read_version_1(&bytes))))
        }
        None => Ok(None),
    }
}

impl Committed {
    /// What a copy of a store holds, such as one in an archive. `read` gives its [`side_files`].
    pub fn of_copy(index: &[u8], marks: Marks, read: ReadFile<'_>, blobs: &dyn StateBlobs) -> Result<Self> {
        Reading::of(index, read(JOURNAL)?.as_deref(), marks, read, blobs)?.into_current()
    }
}

impl StateBlobs for Store {
    fn read_linked(&self, link: &Link) -> Result<Bytes> {
        self.read_blob(&link.digest, link.size)
    }

    fn stage_linked(&self, bytes: Vec<u8>) -> Link {
        let blob = self.stage(OCTET_STREAM, bytes);
        Link { digest: blob.digest, size: blob.size }
    }
}

impl Store {
    /// The artifacts alone, which is quicker than [`Store::committed`].
    pub fn index(&self) -> Result<Index> {
        let ahead = self.ahead.get().take();
        if let Some((stamp, index)) = ahead
            && self.stamp()? == Some(stamp)
        {
            return Ok(index);
        }
        // In this order, a journal that is folded in meanwhile is never missed.
        if self.has_journal()? {
            return Ok(self.committed()?.index);
        }
        Index::parse_of_store(&self.index_bytes()?).map_err(|error| error.context(self.backend.shown(INDEX)))
    }

    /// Whether there is a journal, or in a folder the mark of one.
    pub(super) fn has_journal(&self) -> Result<bool> {
        let is_marked = !self.is_remote() && self.marks()?.journals().next().is_some();
        Ok(is_marked
            || self.backend.version(JOURNAL)?.is_some()
            || self.backend.version(OLD_JOURNAL)?.is_some())
    }

    /// The artifacts and the state, as of one moment.
    pub fn committed(&self) -> Result<Committed> {
        self.read_all()?.0.into_current().map_err(|error| error.context(self))
    }

    /// Also gives the version of `index.json`, which is not newer than what was read.
    pub(super) fn read_all(&self) -> Result<(Reading, Option<Version>)> {
        loop {
            let version = self.backend.version(INDEX)?;
            let reading = self.read_with(|| self.index_bytes())?;
            // A migration deletes the old format's files, perhaps after the old index was read.
            if !reading.committed.is_old_format || self.backend.version(INDEX)? == version {
                return Ok((reading, version));
            }
        }
    }

    /// Reads the store as if `index` gave the bytes of its `index.json`.
    pub(super) fn read_with(&self, index: impl FnOnce() -> Result<Vec<u8>>) -> Result<Reading> {
        self.surely(|| {
            let marks = self.marks()?;
            let journal = self.read_file(JOURNAL)?;
            let reading =
                Reading::of(&index()?, journal.as_deref(), marks, &|name| self.read_file(name), self);
            reading.map_err(|error| error.context(self.backend.shown(INDEX)))
        })
    }

    /// A store that is not made yet has an empty index.
    pub(super) fn index_bytes(&self) -> Result<Vec<u8>> {
        match self.read_file(INDEX)? {
            Some(bytes) => Ok(bytes),
            None if self.backend.has_blobs()? => Err(self.lost_index()),
            None => Index::default().to_bytes(),
        }
    }

    pub fn marks(&self) -> Result<Marks> {
        let mut paths = Vec::new();
        for folder in marks::FOLDERS {
            paths.extend(self.backend.list(folder)?.iter().map(|name| format!("{folder}/{name}")));
        }
        Ok(Marks(paths))
    }

    /// Pushes that are only in the journal are its last entry.
    pub fn history(&self) -> Result<History> {
        let (reading, _) = self.read_all()?;
        let committed = &reading.committed;
        let mut history = committed.read_history(self)?;
        if !committed.abandoned.is_empty() {
            history.note_gap(marks::PUT_BACK);
        }
        match reading.sound_journal() {
            Err(error) => history.note_gap(error.message),
            Ok(Some(journal)) if !journal.pushes.is_empty() => {
                let mut pushed = committed.index.clone();
                journal.apply_to(&mut pushed);
                let changes = Changes::in_full(&committed.index, &pushed);
                let digests = (committed.digest, committed.digest);
                history.entries.push(Entry::new(&Cause::command(PUSH), changes, digests, history.head));
            }
            Ok(_) => {}
        }
        Ok(history)
    }

    /// What the index says but for its artifacts. It is for those who have read the artifacts already.
    pub(super) fn committed_without_artifacts(&self) -> Result<Committed> {
        let mut committed = Committed::parse_without_artifacts(&self.index_bytes()?)?;
        if committed.is_old_format {
            migration::take_old_state(&mut committed, &|name| self.read_file(name), self)?;
        }
        Ok(committed)
    }

    /// A history that cannot be read is for [`Store::history`] to report.
    pub fn imports(&self) -> Imports {
        let history = self.committed_without_artifacts().and_then(|committed| committed.read_history(self));
        history.map(|history| history.imports()).unwrap_or_default()
    }

    /// Each line of the history as it was written, the oldest first.
    pub fn history_lines(&self) -> Result<Vec<Vec<u8>>> {
        let mut lines = Vec::new();
        self.committed_without_artifacts()?.history.search(self, |line| {
            lines.push(line.to_vec());
            std::ops::ControlFlow::Continue(())
        })?;
        lines.reverse();
        Ok(lines)
    }

    /// Whether a line with this digest is in the history, or in that of a store that was imported.
    pub fn history_has(&self, wanted: Digest) -> Result<bool> {
        let committed = self.committed_without_artifacts()?;
        let mut found = false;
        let look = |segment: &Segment| found |= segment.lines().any(|line| Digest::of(line) == wanted);
        committed.history.walk(self, &Default::default(), look);
        Ok(found)
    }
}
