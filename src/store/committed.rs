//! All that one `index.json` says: the artifacts, the state and the history.
//!
//! The history's last line has the digest of the index, and is itself in the index. So that digest is
//! only of the file's *content*, which is its start up to the last artifact, and of the state.

use serde::{Deserialize, Serialize};

use super::history::{History, Segment};
use super::index::{self, Annotations, FORMAT, FORMAT_VERSION, Index, KEEPS};
use super::state::{Link, State, StateBlobs};
use crate::model::digest::{Digest, Hasher};
use crate::model::manifest::{Descriptor, OCI_INDEX};
use crate::util::error::{Error, Result};

const STATE: &str = "io.stowage.state";
const HISTORY: &str = "io.stowage.history";
const SWEEP: &str = "io.stowage.sweep";
/// What the entries that keep the state's blobs are said to keep. No artifact has this name.
const KEEPS_STATE: &str = "(state)";

/// All that one `index.json` says: the artifacts, the state and the history.
#[derive(Clone, Debug)]
pub struct Committed {
    pub index: Index,
    pub state: State,
    /// The newest segment of the history.
    pub(super) history: Segment,
    pub(super) sweep: Option<Sweep>,
    /// The digest that the history knows this index by.
    pub(super) digest: Digest,
    /// Where its content ends, if the rest is just as stowage writes it. Else `digest` is of the whole file.
    pub(super) content_length: Option<usize>,
    /// It has format 1 or 2, in which the state lies in files beside it.
    pub(super) is_old_format: bool,
    /// The marks of commits that this index has lost.
    pub(super) abandoned: Vec<Digest>,
}

/// The last time that blobs were deleted from a bucket; see [`super::sweep`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sweep {
    pub id: u64,
    /// Names the list of its blobs.
    pub list: u64,
    /// Until this second of the service's clock, a delete may still arrive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<i64>,
}

/// The blobs that a store's state and history are in.
#[derive(Default)]
pub struct LinkedBlobs {
    /// Each with what it holds, in words for people.
    pub all: Vec<(Link, &'static str)>,
    /// The segments of the history that cannot be read, so that the earlier ones are unknown.
    pub unreadable: Vec<(Link, Error)>,
}

impl Committed {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let (index, annotations) = Index::parse_with_annotations(bytes)?;
        Self::of_parts(index, &annotations, bytes)
    }

    /// Like [`Committed::parse`], but quicker, since it leaves the artifacts out.
    pub(super) fn parse_without_artifacts(bytes: &[u8]) -> Result<Self> {
        Self::of_parts(Index::default(), &Index::annotations(bytes), bytes)
    }

    fn of_parts(index: Index, annotations: &Annotations, bytes: &[u8]) -> Result<Self> {
        index::refuse_node_archive(annotations)?;
        let mut committed = Self {
            index,
            state: State::default(),
            history: Segment::default(),
            sweep: None,
            digest: Digest::ZERO,
            content_length: None,
            is_old_format: annotations.get(FORMAT) != Some(&FORMAT_VERSION.to_string()),
            abandoned: Vec::new(),
        };
        // In a bucket, the writers of the older formats may have added newlines.
        let bytes = bytes.trim_ascii_end();
        // Find where the content ends, by writing the rest anew and cutting that off. If the file does not
        // end so, another tool has rewritten it.
        let mut content = None;
        if !committed.is_old_format {
            committed.take_annotations(annotations)?;
            let start = bytes.strip_suffix(&committed.write_end()?[..]);
            content = start.map(|start| start.strip_suffix(b",").unwrap_or(start));
        }
        committed.content_length = content.map(<[u8]>::len);
        committed.digest =
            content.map_or_else(|| Ok(Digest::of(bytes)), |content| committed.digest_with(content))?;
        Ok(committed)
    }

    fn take_annotations(&mut self, annotations: &Annotations) -> Result<()> {
        let required =
            |name: &str| annotations.get(name).ok_or_else(|| index::damaged(format!("it lacks {name}")));
        self.state = serde_json::from_str(required(STATE)?).map_err(index::damaged)?;
        self.history = Segment::parse(required(HISTORY)?.as_bytes()).map_err(index::damaged)?;
        let sweep = annotations.get(SWEEP).map(|text| serde_json::from_str(text));
        self.sweep = sweep.transpose().map_err(index::damaged)?;
        Ok(())
    }

    /// The start of `index.json`, with the list of its entries left open.
    pub(super) fn write_content(&self) -> Result<Vec<u8>> {
        let mut bytes = format!(r#"{{"schemaVersion":2,"mediaType":"{OCI_INDEX}","manifests":"#).into_bytes();
        serde_json::to_writer(&mut bytes, &self.index.entries()?).map_err(index::unwritable)?;
        // Drop the closing `]`, since `append_end` adds more entries.
        bytes.pop();
        Ok(bytes)
    }

    /// The digest of an index with this state and this content.
    pub(super) fn digest_with(&self, content: &[u8]) -> Result<Digest> {
        let mut hasher = Hasher::default();
        hasher.update(content);
        hasher.update(&serde_json::to_vec(&self.state).map_err(index::unwritable)?);
        Ok(hasher.finish())
    }

    /// Makes a whole `index.json` of its content.
    pub(super) fn append_end(&self, content: &mut Vec<u8>) -> Result<()> {
        let end = self.write_end()?;
        if !content.ends_with(b"[") && !end.starts_with(b"]") {
            content.push(b',');
        }
        content.extend(end);
        Ok(())
    }

    /// The entries that keep the state's blobs, and the annotations.
    fn write_end(&self) -> Result<Vec<u8>> {
        let parts = self.state.parts.values().map(|link| link.as_leaf());
        let keepers =
            self.history.keepers().filter(|keeper| !self.state.lost_segments.contains(&keeper.digest));
        let annotations = Annotations::from([(KEEPS.into(), KEEPS_STATE.into())]);
        let entries =
            parts.chain(keepers).map(|blob| Descriptor { annotations: annotations.clone(), ..blob });
        let entries = serde_json::to_string(&Vec::from_iter(entries)).map_err(index::unwritable)?;

        let mut annotations = Annotations::from([(FORMAT.into(), FORMAT_VERSION.to_string())]);
        annotations.insert(STATE.into(), serde_json::to_string(&self.state).map_err(index::unwritable)?);
        annotations.insert(HISTORY.into(), String::from_utf8_lossy(&self.history.to_bytes()).into());
        if let Some(sweep) = &self.sweep {
            annotations.insert(SWEEP.into(), serde_json::to_string(sweep).map_err(index::unwritable)?);
        }
        let annotations = serde_json::to_string(&annotations).map_err(index::unwritable)?;
        // `entries` goes without its opening `[`, since it continues the list that the content began.
        Ok(format!(r#"{},"annotations":{annotations}}}"#, &entries[1..]).into())
    }

    /// The digest of the history's last line.
    pub fn head(&self) -> Option<Digest> {
        self.history.head()
    }

    /// Equal for two readings of a store only if nothing was committed between them.
    pub fn position(&self) -> (Digest, Option<Digest>) {
        (self.digest, self.head())
    }

    pub fn read_history(&self, blobs: &dyn StateBlobs) -> Result<History> {
        History::read(&self.history, self.digest, blobs)
    }

    pub fn linked_blobs(&self, blobs: &dyn StateBlobs) -> LinkedBlobs {
        let segments = self.history.walk(blobs, &self.state.lost_segments, |_| ());
        let unreadable = segments.unreadable.iter().map(|(link, _)| *link);
        let history = segments.readable.into_iter().chain(unreadable).map(|link| (link, "the history"));
        let parts = self.state.parts.iter().map(|(part, link)| (*link, part.description()));
        LinkedBlobs { all: parts.chain(history).collect(), unreadable: segments.unreadable }
    }

    /// Makes the history of a store that is being restored this one's own.
    pub fn continue_history_of(&mut self, other: &Self) {
        if other.head().is_some() {
            self.history = other.history.clone();
            self.digest = other.digest;
            self.abandoned.extend(&other.abandoned);
            self.state.lost_segments.extend(&other.state.lost_segments);
            self.state.loss = self.state.loss.take().or_else(|| other.state.loss.clone());
        }
    }

    /// Keeps the history of a store that is being imported beside this one's own.
    pub fn carry_history_of(&mut self, other: &Self, blobs: &dyn StateBlobs) {
        if other.head().is_some() {
            self.history.carry(&other.history, blobs);
            self.state.lost_segments.extend(&other.state.lost_segments);
        }
    }

    /// Whether nothing has ever been committed to the store.
    pub fn is_blank(&self) -> bool {
        self.head().is_none() && self.index == Index::default()
    }
}
