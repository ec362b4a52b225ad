//! The refs that a server advertises, and which of them a name such as `main` or a range such as `1.x`
//! means.
//!
//! stowage reads such an advertisement when it downloads a repository, and writes one when it serves the
//! copy. The name or range comes from `refs:` in a user's list, or from a resource that deploys from Git.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use gix_hash::ObjectId;
use serde::{Deserialize, Serialize};

use super::lines::{self, Line};
use crate::model::versions::{self, RANGE_MARK, Range};
use crate::util::error::{Error, Result};
use crate::util::wording::{excerpt, some_of};

pub const HEAD: &str = "HEAD";
/// Git's name for the service that sends packs to clients.
pub const SERVICE: &str = "git-upload-pack";
pub const BRANCHES: &str = "refs/heads/";
pub const TAGS: &str = "refs/tags/";
/// A commit that is listed by itself gets a branch here, since clients fetch only what some ref leads to.
pub const COMMITS: &str = "refs/heads/stowage/";

/// An object's SHA-1, which is written in hex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Id(pub ObjectId);

impl FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |_| Error::failed(format!("`{}` is not 40 hex digits", excerpt(text, 80)));
        ObjectId::from_hex(text.as_bytes()).map(Self).map_err(invalid)
    }
}

impl TryFrom<String> for Id {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.to_string()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A ref, and where it points. The lock keeps this as the pin of an entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ref {
    /// The full name, such as `refs/heads/main`. It is `HEAD` only for a `HEAD` that is on no branch.
    #[serde(rename = "ref")]
    pub name: String,
    pub commit: Id,
    /// An annotated tag's own object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<Id>,
}

impl Ref {
    /// The branch that serves a commit that is listed by itself.
    pub fn of_commit(commit: Id) -> Self {
        Self { name: format!("{COMMITS}{commit}"), commit, tag: None }
    }

    /// The object that the ref points at directly: an annotated tag's object, or else the commit.
    pub fn tip(&self) -> ObjectId {
        self.tag.unwrap_or(self.commit).0
    }

    pub fn is_branch(&self) -> bool {
        self.name.starts_with(BRANCHES)
    }

    /// The name of a branch or tag as `git clone --branch` takes it. `None` for other refs.
    pub fn short(&self) -> Option<&str> {
        self.name.strip_prefix(BRANCHES).or(self.name.strip_prefix(TAGS))
    }
}

/// What a server advertises for one repository: its refs, and the protocol's features that it supports.
#[derive(Clone, Default)]
pub struct Refs {
    /// By full name. `HEAD` holds the ref that it stands for.
    pub all: BTreeMap<String, Ref>,
    pub capabilities: Vec<String>,
}

impl Refs {
    /// Reads the answer to `info/refs`, in version 0 of the protocol.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut lines = lines::read(bytes);
        if !matches!(lines.next(), Some(Ok(line)) if line.text() == format!("# service={SERVICE}")) {
            return Err(Error::failed("it does not answer as a Git server over smart HTTP does")
                .hint("check that the URL is what `git clone` takes"));
        }
        let mut refs = Self::default();
        for line in lines {
            let line @ Line::Data(_) = line? else { continue };
            let text = line.text();
            let (entry, capabilities) = text.split_once('\0').unwrap_or((&text, ""));
            refs.capabilities.extend(capabilities.split_whitespace().map(str::to_owned));
            if refs.offers("object-format=sha256") {
                return Err(Error::failed("it is a SHA-256 repository, and only SHA-1 ones can be mirrored"));
            }
            match entry.split_once(' ') {
                Some(("shallow", _)) => {
                    return Err(Error::failed("it is a shallow clone, and lacks history"));
                }
                Some(("version", _)) | None => {}
                Some((id, name)) => refs.add(name, id.parse()?),
            }
        }
        let branch = refs.capabilities.iter().find_map(|word| word.strip_prefix("symref=HEAD:"));
        if let Some(branch) = branch.and_then(|name| refs.all.get(name)).cloned() {
            refs.all.insert(HEAD.into(), branch);
        }
        Ok(refs)
    }

    /// Adds one advertised line. A name that ends in `^{}` gives the commit of the annotated tag before it.
    /// Malformed names are ignored.
    fn add(&mut self, name: &str, id: Id) {
        match name.strip_suffix("^{}").map(|tag| self.all.get_mut(tag)) {
            Some(Some(tag)) => {
                tag.tag = Some(tag.commit);
                tag.commit = id;
            }
            None if name == HEAD
                || (name.starts_with("refs/") && !name.contains(|character| character <= ' ')) =>
            {
                self.all.insert(name.into(), Ref { name: name.into(), commit: id, tag: None });
            }
            _ => {}
        }
    }

    /// The branch that a plain clone checks out, or `HEAD` if there is none.
    pub fn default_branch(&self) -> &str {
        let Some(head) = self.all.get(HEAD) else { return HEAD };
        if head.name != HEAD {
            return &head.name;
        }
        // The server does not name the branch. Git then takes one that is at the same commit, `master` first.
        let fitting = self.all.values().filter(|target| target.is_branch() && target.commit == head.commit);
        let guessed = fitting.min_by_key(|target| target.short() != Some("master"));
        guessed.map_or(HEAD, |target| target.name.as_str())
    }

    /// Whether the server advertises this capability.
    pub fn offers(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|word| word == capability)
    }

    /// Writes the advertisement that [`Refs::parse`] reads. `HEAD` sorts first, as clients expect.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = lines::Writer::default();
        out.text(&format!("# service={SERVICE}"));
        out.flush();
        let branch = self.all.get(HEAD).filter(|head| head.name != HEAD);
        let symref = branch.map(|head| format!("symref=HEAD:{}", head.name));
        let mut first =
            Some(format!("\0{}", Vec::from_iter(self.capabilities.iter().cloned().chain(symref)).join(" ")));
        for (name, target) in &self.all {
            out.text(&format!("{} {name}{}", target.tip(), first.take().unwrap_or_default()));
            if target.tag.is_some() {
                out.text(&format!("{} {name}^{{}}", target.commit));
            }
        }
        out.flush();
        out.0
    }

    /// The ref that `asked` means: a name by Git's rules, or else the highest tag in that range of
    /// versions. After [`RANGE_MARK`], it is only ever a range.
    ///
    /// A full commit id always resolves, to a branch below `refs/heads/stowage/`, whether or not the server
    /// has that commit. A short one resolves if a ref points at that commit.
    pub fn resolve(&self, asked: &str) -> Result<Ref> {
        if let Ok(commit) = asked.parse::<Id>() {
            return Ok(Ref::of_commit(commit));
        }
        let named =
            ["", "refs/", TAGS, BRANCHES].iter().find_map(|prefix| self.all.get(&format!("{prefix}{asked}")));
        if named.is_none() && is_short_commit(asked) {
            return commit_starting_with(asked, self.all.values().map(|target| target.commit));
        }
        let highest = || {
            let range = Range::parse(asked.strip_prefix(RANGE_MARK).unwrap_or(asked)).ok()?;
            let tags = self.all.iter().filter_map(|(name, target)| Some((name.strip_prefix(TAGS)?, target)));
            let fitting = tags.filter(|(tag, _)| range.matches(tag));
            fitting.max_by_key(|(tag, _)| (versions::parse(tag), *tag)).map(|(_, target)| target)
        };
        named.or_else(highest).cloned().ok_or_else(|| {
            let known = Vec::from_iter(
                self.all.iter().filter(|(name, _)| *name != HEAD).filter_map(|(_, target)| target.short()),
            );
            let has = if known.is_empty() { "none".to_owned() } else { some_of(&known, 5) };
            Error::failed(format!("it has no ref `{}`; it has {has}", excerpt(asked, 100)))
        })
    }
}

/// Whether a text may be the first digits of a commit's id.
pub fn is_short_commit(text: &str) -> bool {
    (7..40).contains(&text.len()) && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// The ref for the one commit among `commits` whose id starts with `digits`.
pub fn commit_starting_with(digits: &str, commits: impl Iterator<Item = Id>) -> Result<Ref> {
    let digits = digits.to_ascii_lowercase();
    let mut fitting = commits.filter(|commit| commit.to_string().starts_with(&digits));
    let hint = "give all 40 digits of a commit";
    let none = || Error::failed(format!("it has no ref or commit `{digits}`")).hint(hint);
    let first = fitting.next().ok_or_else(none)?;
    if fitting.any(|other| other != first) {
        return Err(Error::failed(format!("it has several commits that start with `{digits}`")).hint(hint));
    }
    Ok(Ref::of_commit(first))
}
