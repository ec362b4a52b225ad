//! How the history's lines are stored: in a chain of segments, each of which links to the one before.
//!
//! The newest segment is in `index.json` itself. Once it is full it becomes a blob, which is never written
//! again. So a commit costs the same however long the history is, and leaves nothing for `gc`.

use std::collections::{BTreeSet, HashSet};
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use crate::model::digest::Digest;
use crate::model::manifest::{Descriptor, OCI_INDEX};
use crate::store::state::{Link, StateBlobs};
use crate::util::error::{Error, Result};

/// A segment of more bytes than this leaves `index.json`.
const FULL: usize = 32 << 10;

/// The first line of a segment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Header {
    /// The segment before this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier: Option<Link>,
    /// The digest of the last line of that segment.
    #[serde(skip_serializing_if = "Option::is_none")]
    previous: Option<Digest>,
    /// The newest segments of the histories of other stores that were imported into this one.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    carried: BTreeSet<Link>,
    /// OCI indexes from which all of those segments are reached, so that other tools do not take them for garbage.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    keepers: BTreeSet<Link>,
}

/// A run of consecutive lines of the history, with a link to the run before it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Segment {
    header: Header,
    /// Whole lines, each with its newline.
    text: Vec<u8>,
}

/// The blobs of a history, and of the histories that it carries.
#[derive(Default)]
pub struct SegmentBlobs {
    /// With the keepers, which are not looked at.
    pub readable: Vec<Link>,
    /// What lies before these is unknown.
    pub unreadable: Vec<(Link, Error)>,
}

impl Segment {
    /// A first segment with these lines. A last line with no end was being written, and does not count.
    pub fn of_lines(mut text: Vec<u8>) -> Self {
        text.truncate(text.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        Self { header: Header::default(), text }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let header_length = bytes.iter().position(|byte| *byte == b'\n').map_or(bytes.len(), |end| end + 1);
        let (header, text) = bytes.split_at(header_length);
        let header = serde_json::from_slice(header)
            .map_err(|cause| Error::failed(format!("a segment of the history is damaged: {cause}")))?;
        Ok(Self { header, ..Self::of_lines(text.into()) })
    }

    pub fn read(link: &Link, blobs: &dyn StateBlobs) -> Result<Self> {
        Self::parse(&blobs.read_linked(link)?)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = serde_json::to_vec(&self.header).unwrap_or_default();
        bytes.push(b'\n');
        bytes.extend_from_slice(&self.text);
        bytes
    }

    /// This segment's own lines, the oldest first and without their newlines.
    pub fn lines(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.text.split_inclusive(|byte| *byte == b'\n').map(|line| &line[..line.len() - 1])
    }

    /// The digest of the history's last line, if it has any line.
    pub fn head(&self) -> Option<Digest> {
        self.lines().next_back().map(Digest::of).or(self.header.previous)
    }

    pub fn earlier(&self) -> Option<Link> {
        self.header.earlier
    }

    pub fn push(&mut self, line: &[u8], blobs: &dyn StateBlobs) {
        self.text.extend_from_slice(line);
        self.text.push(b'\n');
        if self.text.len() > FULL {
            self.seal(blobs);
        }
    }

    /// Makes a blob of this segment, and goes on with an empty one that follows it.
    pub fn seal(&mut self, blobs: &dyn StateBlobs) {
        let (earlier, keeper) = self.stage(blobs);
        let header = Header {
            earlier: Some(earlier),
            previous: self.head(),
            carried: BTreeSet::new(),
            keepers: [keeper].into(),
        };
        *self = Self { header, text: Vec::new() };
    }

    /// Keeps another store's history with this one.
    pub fn carry(&mut self, other: &Self, blobs: &dyn StateBlobs) {
        let (segment, keeper) = other.stage(blobs);
        self.header.carried.insert(segment);
        self.header.keepers.insert(keeper);
    }

    /// Stages this segment, and then a keeper of it and of all that it links to.
    fn stage(&self, blobs: &dyn StateBlobs) -> (Link, Link) {
        let segment = blobs.stage_linked(self.to_bytes());
        let entries = Vec::from_iter(self.keepers().chain([segment.as_leaf()]));
        let keeper = serde_json::json!({"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": entries});
        (segment, blobs.stage_linked(keeper.to_string().into()))
    }

    pub fn keepers(&self) -> impl Iterator<Item = Descriptor> {
        self.header.keepers.iter().map(|keeper| Descriptor::new(OCI_INDEX, keeper.digest, keeper.size))
    }

    /// Shows `look` the history's lines, the newest first, until it breaks. Returns whether it did.
    pub fn search(
        &self,
        blobs: &dyn StateBlobs,
        mut look: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<bool> {
        let mut segment = self.clone();
        loop {
            if segment.lines().rev().try_for_each(&mut look).is_break() {
                return Ok(true);
            }
            let Some(earlier) = segment.earlier() else { return Ok(false) };
            segment = Self::read(&earlier, blobs).map_err(|error| error.context("the history"))?;
        }
    }

    /// Shows `look` every segment that can be reached from this one, those of carried histories included.
    /// It does not try to read those in `lost`.
    pub fn walk(
        &self,
        blobs: &dyn StateBlobs,
        lost: &BTreeSet<Digest>,
        mut look: impl FnMut(&Self),
    ) -> SegmentBlobs {
        let mut found = SegmentBlobs::default();
        let mut seen = HashSet::<Digest>::from_iter(lost.iter().copied());
        let mut waiting = Vec::from_iter(self.links());
        look(self);
        found.readable.extend(&self.header.keepers);
        while let Some(link) = waiting.pop() {
            if !seen.insert(link.digest) {
                continue;
            }
            match Self::read(&link, blobs) {
                Ok(segment) => {
                    look(&segment);
                    waiting.extend(segment.links());
                    found.readable.push(link);
                    found.readable.extend(&segment.header.keepers);
                }
                Err(error) => found.unreadable.push((link, error)),
            }
        }
        found.readable.retain(|link| !lost.contains(&link.digest));
        found
    }

    fn links(&self) -> impl Iterator<Item = Link> {
        self.header.earlier.into_iter().chain(self.header.carried.iter().copied())
    }
}
