//! The *caller*: who sent a request, and what they may do. The router puts one among the extensions of each
//! request that it admits.

use std::sync::{Arc, LazyLock};

use http::request::Parts;

use super::pattern::spellings;
use super::rights::{AccessFile, Rights};
use crate::store::{Artifact, NEEDS_LOGIN};

/// What a user may be allowed to do with a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Read,
    Write,
    Delete,
}

/// Where a caller's rights come from.
#[derive(Clone)]
pub(super) enum Grant {
    /// A `--writer`, or anyone on a loopback port with no passwords.
    Everything,
    /// Reads all, and writes nothing.
    Reading,
    /// Reads all but what upstream gave only to a login.
    PublicReading,
    /// An entry of the access file.
    Listed(Arc<Rights>),
    Nothing,
}

/// Who sent a request, and what they may do. It is cheap to clone.
#[derive(Clone)]
pub struct Caller {
    pub(super) user: Option<Arc<str>>,
    pub(super) grant: Grant,
    /// The access file as it was when the request came.
    pub(super) file: Option<Arc<AccessFile>>,
    /// Set under `--anonymous-read`, where signing in must not take from a user what anyone may read.
    pub(super) reads_all: bool,
}

impl Caller {
    pub(super) fn nobody() -> Self {
        Self { user: None, grant: Grant::Nothing, file: None, reads_all: false }
    }

    /// The caller of a request. A request that was not admitted has one who may do nothing.
    pub fn of(request: &Parts) -> &Self {
        static NOBODY: LazyLock<Caller> = LazyLock::new(Caller::nobody);
        request.extensions.get().unwrap_or(&NOBODY)
    }

    /// The user's name, if the request was signed in.
    pub fn name(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// Whether the caller has a right to a repository that takes pushes, such as `team-a/app`.
    pub fn may(&self, right: Right, name: &str) -> bool {
        match (&self.grant, right) {
            (_, Right::Read) if self.reads_all => true,
            (Grant::Nothing, _) => false,
            (Grant::Listed(rights), Right::Read) => rights.read.matches_pushed(name),
            (_, Right::Read) => true,
            _ if self.is_file_damaged() => false,
            (Grant::Listed(rights), Right::Write) => rights.write.matches_pushed(name),
            (Grant::Listed(rights), Right::Delete) => rights.delete.matches_pushed(name),
            (Grant::Everything, _) => true,
            (Grant::Reading | Grant::PublicReading, _) => false,
        }
    }

    /// Whether the caller may read an artifact. Only its own name counts, so no alias or short name is a way
    /// around a pattern.
    pub fn may_read(&self, artifact: &Artifact) -> bool {
        self.may_read_as(artifact, &artifact.name)
    }

    /// Whether the caller could read an artifact if `name`, such as one of its aliases, were its own.
    pub fn may_read_as(&self, artifact: &Artifact, name: &str) -> bool {
        match &self.grant {
            _ if self.reads_all => true,
            Grant::Everything | Grant::Reading => true,
            Grant::PublicReading => !artifact.meta.has(&NEEDS_LOGIN),
            Grant::Listed(rights) => {
                spellings(artifact.kind, name).iter().any(|name| rights.read.matches(name))
            }
            Grant::Nothing => false,
        }
    }

    /// Whether one of the caller's patterns for reading matches this very text.
    pub fn has_read_pattern_for(&self, name: &str) -> bool {
        matches!(&self.grant, Grant::Listed(rights) if rights.read.matches(name))
    }

    /// Whether nobody may move or delete this pushed tag.
    pub fn is_immutable(&self, repository: &str, tag: &str) -> bool {
        self.file.as_ref().is_some_and(|file| file.immutable.matches_pushed(&format!("{repository}:{tag}")))
    }

    pub fn reads_everything(&self) -> bool {
        self.audience().is_empty()
    }

    /// Whether the caller has signed in as a user whom the access file does not name.
    pub fn is_unlisted(&self) -> bool {
        self.user.is_some() && matches!(self.grant, Grant::Nothing)
    }

    /// Whether all that is kept from the caller is what upstream gave only to a login.
    pub fn lacks_only_login(&self) -> bool {
        matches!(self.grant, Grant::PublicReading)
    }

    /// A word that callers share only if they may read the same. It is empty for those who may read all.
    pub fn audience(&self) -> &str {
        match &self.grant {
            _ if self.reads_all => "",
            Grant::Everything | Grant::Reading => "",
            Grant::Listed(rights) if rights.read.matches_everything() => "",
            Grant::Listed(rights) => &rights.audience,
            Grant::PublicReading => "public",
            Grant::Nothing => "nobody",
        }
    }

    fn is_file_damaged(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.is_damaged)
    }

    /// Says that the caller may not do something, and how that can change.
    pub fn denial(&self, action: &str) -> String {
        let way_out = match &self.file {
            Some(file) if file.is_damaged => "the server's access file has a mistake, which its log names",
            Some(_) => "the server's access file says who may",
            None => "a password only reads, unless `serve` has --writer or --access for its user",
        };
        format!("{} may not {action}; {way_out}", self.name().unwrap_or("a client with no password"))
    }
}
