//! One line of the history.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::model::digest::Digest;
use crate::store::Kind;
use crate::store::changes::Changes;
use crate::util::wording::timestamp;

pub(super) const FORMAT_VERSION: u32 = 2;

/// Why an index is changed: the command, for an import what it read, and for a server who asked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cause {
    pub command: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
    /// The pushes and deletes of signed-in users that the commit holds, in the order in which they were made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<Request>,
    /// The command has changed something beside the index, and gets a line even if the index stays the same.
    #[serde(skip)]
    pub always: bool,
    /// See [`Remarks::lost`].
    #[serde(skip)]
    pub lost: Option<String>,
}

impl Cause {
    pub fn command(command: &str) -> Self {
        Self { command: command.into(), ..Self::default() }
    }

    /// Notes on each added or changed artifact which of the sources brought it.
    fn attribute(&self, changes: &mut Changes) {
        let by_name = |source: &Source| {
            HashSet::<_>::from_iter(source.artifacts.iter().map(|(kind, name, _)| (*kind, name.clone())))
        };
        let names = Vec::from_iter(self.sources.iter().map(by_name));
        for named in changes.added.iter_mut().chain(&mut changes.changed) {
            let exact = (named.kind, named.name.clone(), named.digest);
            // An image that is joined with the store's other architectures has a digest that no source has.
            let joined = || names.iter().rposition(|names| names.contains(&(named.kind, named.name.clone())));
            named.source =
                self.sources.iter().position(|source| source.artifacts.contains(&exact)).or_else(joined);
        }
    }
}

/// One push or delete that a user of the server has made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub user: String,
    pub action: Action,
    /// The name in the store, with the tag or the digest that the client gave.
    pub name: String,
    /// The manifest that was pushed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
}

/// What a user did to a name.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Push,
    Delete,
}

impl std::fmt::Display for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verb = match self.action {
            Action::Push => "pushed",
            Action::Delete => "deleted",
        };
        write!(f, "{} {verb} {}", self.user, self.name)?;
        self.digest.map_or(Ok(()), |digest| write!(f, " {}", digest.short()))
    }
}

/// Something that was imported.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    /// Its file's name.
    pub bundle: String,
    /// For a bundle, the digest of its header, which is what its signature covers. For another archive, the
    /// digest of its index.
    pub digest: Digest,
    /// It has a signature, whether or not that was checked.
    pub signed: bool,
    /// The key that its signature was checked against.
    pub signer: Option<Signer>,
    /// The label of the need that it set. A store may set several, and then commas separate them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// For a store: the digest of the last line of its own history, which came along.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head: Option<Digest>,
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

/// The key that signed a bundle.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signer {
    /// Its file's name.
    pub key: String,
    /// The SHA-256 of the public key in DER.
    pub fingerprint: Digest,
}

/// A journal whose pushes a commit has brought into the index.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FoldedJournal {
    pub id: String,
    pub pushes: usize,
}

/// What a commit found beside the index, and has dealt with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Remarks {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal: Option<FoldedJournal>,
    /// The digests of lines that were once the last, and that this history does not have.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub abandoned: Vec<Digest>,
    /// What a repair could not bring back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost: Option<String>,
}

/// One line of the history: one commit, its cause, and what it changed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The format's version.
    pub(super) history: u32,
    /// Random, so that a writer can tell its own line from that of another who did the same in the same second.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    id: String,
    pub time: String,
    #[serde(flatten)]
    pub cause: Cause,
    /// The digests that the history knows the index by.
    pub before: Digest,
    pub after: Digest,
    /// The digest of the line before.
    pub(super) previous: Option<Digest>,
    /// Set on reading, for a line of version 1 whose change was stopped: those were written ahead of the index.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub undone: bool,
    #[serde(flatten)]
    pub remarks: Remarks,
    #[serde(flatten)]
    pub changes: Changes,
}

impl Entry {
    /// Whether it was written while a store's state was in files beside its index.
    pub fn is_of_version_1(&self) -> bool {
        self.history == 1
    }

    pub(in crate::store) fn new(
        cause: &Cause,
        mut changes: Changes,
        (before, after): (Digest, Digest),
        previous: Option<Digest>,
    ) -> Self {
        cause.attribute(&mut changes);
        Self {
            history: FORMAT_VERSION,
            id: format!("{:016x}", rand::random::<u64>()),
            time: timestamp(std::time::SystemTime::now()).to_string(),
            cause: cause.clone(),
            before,
            after,
            previous,
            undone: false,
            remarks: Remarks::default(),
            changes,
        }
    }
}

impl Remarks {
    /// Reads only the remarks of a line. A damaged line has none.
    pub(in crate::store) fn of_line(line: &[u8]) -> Self {
        serde_json::from_slice(line).unwrap_or_default()
    }
}
