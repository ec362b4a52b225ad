//! A *finding* is one failure or warning of `stowage preflight`, which checks that an install would find all
//! that it needs.
//!
//! A check of one artifact returns a [`Problem`], which says what is wrong. Together with a [`Subject`],
//! which says what it is about and where that is listed, it makes a [`Finding`].

use std::fmt;

use serde::Serialize;

use crate::model::platform::Arch;
use crate::util::error::{Error, Origin};
use crate::util::harmless::redacted;

/// The hint for anything that a store or registry lacks.
pub const DOWNLOAD: &str = "run `stowage download`, or import a bundle that has it";

/// The reason of a finding about a part of another tool's list that was left out. It is a failure if a client
/// may need that part, and otherwise a warning.
pub const NOT_CARRIED_OVER: &str = "not-carried-over";

/// Why a check fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    NotListed,
    OtherArchOnly,
    NotUpstream,
    NotStored,
    NotServed,
    WrongArch,
    DigestMismatch,
    Corrupt,
    /// The entry has changed since it was pinned, so what it stands for is not known.
    Unresolved,
    /// The package manager would take a build with which it cannot install the entry.
    NewerInStore,
    /// It lacks a signature that a `verify:` demands.
    NotSigned,
    /// Flux would refuse a source behind the gap, since it could not verify its signature.
    NeverReady,
    /// dnf would refuse an rpm, since none of the keys that nodes get has signed it.
    UnknownSigner,
    /// dnf would take an rpm for unsigned, since only rpm 6 reads its signatures.
    NeedsRpm6,
    /// A tag that must answer with upstream's digest does not, and a plain download would not mend that.
    DigestNotKept,
    /// Pods of a cluster are waiting for a pull that fails.
    FailingNow,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::NotListed => "not-listed",
            Self::OtherArchOnly => "other-arch-only",
            Self::NotUpstream => "not-upstream",
            Self::NotStored => "not-stored",
            Self::NotServed => "not-served",
            Self::WrongArch => "wrong-arch",
            Self::DigestMismatch => "digest-mismatch",
            Self::Corrupt => "corrupt",
            Self::Unresolved => "unresolved",
            Self::NewerInStore => "newer-in-store",
            Self::NotSigned => "not-signed",
            Self::NeverReady => "never-ready",
            Self::UnknownSigner => "unknown-signer",
            Self::NeedsRpm6 => "needs-rpm-6",
            Self::DigestNotKept => "digest-not-kept",
            Self::FailingNow => "failing-now",
        }
    }

    pub fn because(self, message: impl Into<String>) -> Problem {
        self.of(Error::failed(message))
    }

    pub fn of(self, error: impl Into<Error>) -> Problem {
        Problem { reason: self, error: Box::new(error.into()) }
    }
}

/// Why one artifact fails a check on one architecture. With its [`Subject`], it makes a [`Finding`].
#[derive(Clone, Debug)]
pub struct Problem {
    pub reason: Reason,
    pub error: Box<Error>,
}

impl Problem {
    #[must_use]
    pub fn hint(mut self, hint: &str) -> Self {
        self.error.hint.get_or_insert_with(|| hint.to_owned());
        self
    }
}

/// What a finding is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    /// A kind's noun, `manifest` or `cluster`, or for a warning also `list` or `waiver`.
    pub kind: &'static str,
    pub name: String,
    pub arch: Option<Arch>,
    pub found_in: Vec<Origin>,
}

impl Subject {
    pub fn new(
        kind: &'static str,
        name: impl ToString,
        arch: impl Into<Option<Arch>>,
        origin: &Origin,
    ) -> Self {
        Self { kind, name: name.to_string(), arch: arch.into(), found_in: vec![origin.clone()] }
    }

    /// Makes a failure. Its message is shown after the name of the subject, so it does not repeat that.
    pub fn fails(&self, problem: Problem) -> Finding {
        let Error { message, hint, .. } = *problem.error;
        Finding { hint, ..self.warning(problem.reason.name(), message) }
    }

    /// Makes a warning. Its message is shown alone, so it must name the subject.
    pub fn warning(&self, reason: &'static str, message: impl Into<String>) -> Finding {
        let Self { kind, name, arch, found_in } = self.clone();
        let name = redacted(name);
        let message = redacted(message.into());
        Finding {
            kind,
            name,
            arch,
            reason,
            found_in,
            message,
            hint: None,
            waived_by: None,
            lines: None,
            cause: None,
            input: None,
            addition: None,
            names_arch: false,
        }
    }
}

/// One failure or warning in a report, as the JSON output has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub kind: &'static str,
    #[serde(rename = "ref")]
    pub name: String,
    pub arch: Option<Arch>,
    pub reason: &'static str,
    pub found_in: Vec<Origin>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waived_by: Option<String>,
    /// For a Kubernetes operator whose images are not known: a draft of its entry under `operators:` in a
    /// list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lines: Option<String>,
    /// Set if one resource may have findings for several causes. A waiver covers only those that it first met.
    #[serde(skip)]
    pub cause: Option<String>,
    /// The missing input that it comes from, such as `Secret apps/site`. A waiver may name that too.
    #[serde(skip)]
    pub input: Option<String>,
    #[serde(skip)]
    pub addition: Option<Addition>,
    /// Whether the message names the architecture already.
    #[serde(skip)]
    pub names_arch: bool,
}

/// The entry that would mend a finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Addition {
    pub component: String,
    /// The noun of its kind.
    pub noun: &'static str,
    /// The entry's keys and values.
    pub keys: Vec<(&'static str, String)>,
    /// Whether a list may write the entry as its one value, with no key.
    pub short: bool,
    /// Whether the entry suits only the finding's architecture.
    pub restricted: bool,
}

/// `docker.io/library/app:1 for arm64`
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.arch.map_or(Ok(()), |arch| write!(f, " for {arch}"))
    }
}
