//! All that one `index.json` says: the artifacts, the state and the history.
//!
//! The history's last line has the digest of the index, and is itself in the index. So the file ends with the
//! history, and that digest is of the bytes before it.

use serde::{Deserialize, Serialize};

use super::history::{History, Segment};
use super::index::{self, Annotations, FORMAT, FORMAT_VERSION, Index};
use super::state::{Link, State, StateBlobs};
use crate::model::digest::Digest;
use crate::model::manifest::OCI_INDEX;
use crate::util::error::{Error, Result};

const STATE: &str = "io.stowage.state";
const HISTORY: &str = "io.stowage.history";
const SWEEP: &str = "io.stowage.sweep";
/// Where the part of the file begins that its digest does not cover.
const HISTORY_KEY: &[u8] = br#","io.stowage.history":"#;

#[derive(Clone, Debug)]
pub struct Committed {
    pub index: Index,
    pub state: State,
    /// The newest segment of the history.
    pub(super) history: Segment,
    pub(super) sweep: Option<Sweep>,
    /// The digest that the history knows this index by.
    pub(super) digest: Digest,
    /// It has format 1 or 2, in which the state lies in files beside it.
    pub(super) is_old_format: bool,
    /// The marks of commits that this index has lost.
    pub(super) abandoned: Vec<Digest>,
}

/// The last time that blobs were deleted from a bucket; see [`super::sweep`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sweep {
    pub id: u64,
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
        Self::of_parts(index, &annotations, digest(bytes))
    }

    /// Like [`Committed::parse`], but quicker, since it leaves the artifacts out.
    pub(super) fn parse_without_artifacts(bytes: &[u8]) -> Result<Self> {
        Self::of_parts(Index::default(), &Index::annotations(bytes), digest(bytes))
    }

    fn of_parts(index: Index, annotations: &Annotations, digest: Digest) -> Result<Self> {
        let mut committed = Self {
            index,
            state: State::default(),
            history: Segment::default(),
            sweep: None,
            digest,
            is_old_format: annotations.get(FORMAT) != Some(&FORMAT_VERSION.to_string()),
            abandoned: Vec::new(),
        };
        if committed.is_old_format {
            return Ok(committed);
        }
        let required =
            |name: &str| annotations.get(name).ok_or_else(|| index::damaged(format!("it lacks {name}")));
        committed.state = serde_json::from_str(required(STATE)?).map_err(index::damaged)?;
        committed.history = Segment::parse(required(HISTORY)?.as_bytes()).map_err(index::damaged)?;
        let sweep = annotations.get(SWEEP).map(|text| serde_json::from_str(text));
        committed.sweep = sweep.transpose().map_err(index::damaged)?;
        Ok(committed)
    }

    /// The start of `index.json`, which is all that its digest covers.
    pub(super) fn write_content(&self) -> Result<Vec<u8>> {
        let mut bytes = format!(r#"{{"schemaVersion":2,"mediaType":"{OCI_INDEX}","manifests":"#).into_bytes();
        serde_json::to_writer(&mut bytes, &self.index.entries()?).map_err(index::unwritable)?;
        bytes.extend(format!(r#","annotations":{{"{FORMAT}":"{FORMAT_VERSION}""#).bytes());
        let state = serde_json::to_string(&self.state).map_err(index::unwritable)?;
        write_annotation(&mut bytes, STATE, &state)?;
        Ok(bytes)
    }

    /// Adds the rest of `index.json` to what [`Committed::write_content`] gave.
    pub(super) fn write_end(&self, bytes: &mut Vec<u8>) -> Result<()> {
        write_annotation(bytes, HISTORY, &String::from_utf8_lossy(&self.history.to_bytes()))?;
        if let Some(sweep) = &self.sweep {
            write_annotation(bytes, SWEEP, &serde_json::to_string(sweep).map_err(index::unwritable)?)?;
        }
        bytes.extend_from_slice(b"}}");
        Ok(())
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

fn write_annotation(bytes: &mut Vec<u8>, name: &str, value: &str) -> Result<()> {
    bytes.extend(format!(r#","{name}":"#).bytes());
    serde_json::to_writer(bytes, value).map_err(index::unwritable)
}

/// The bytes of an `index.json` that its digest covers. In format 1 and 2 those are all, but for the
/// newlines that such a store's writers may have added in a bucket.
pub(super) fn content(bytes: &[u8]) -> &[u8] {
    let history = bytes.windows(HISTORY_KEY.len()).rposition(|window| window == HISTORY_KEY);
    history.map_or_else(|| bytes.trim_ascii_end(), |start| &bytes[..start])
}

fn digest(bytes: &[u8]) -> Digest {
    Digest::of(content(bytes))
}
