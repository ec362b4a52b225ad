//! The one error type: what went wrong, where, and what the user can do about it.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use serde::Serialize;

use super::harmless::redacted;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A place in a file that the user wrote. Line 0 stands for the whole file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Origin {
    pub file: Arc<str>,
    pub line: u32,
}

impl Origin {
    pub fn new(file: impl Into<Arc<str>>, line: u32) -> Self {
        Self { file: file.into(), line }
    }

    /// An [`Error::invalid`] at this place.
    pub fn invalid(&self, message: impl Into<String>) -> Error {
        Error::invalid(message).at(self.clone())
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(f, "{}", self.file),
            line => write!(f, "{}:{line}", self.file),
        }
    }
}

/// The sort of an error, which decides the exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Something is missing, failed or corrupt.
    Failed,
    /// Wrong usage or an invalid list.
    Invalid,
}

/// An error as the user sees it: a message, the place in a file, and a hint on what to do.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}{message}", .origin.as_ref().map(|at| format!("{at}: ")).unwrap_or_default())]
pub struct Error {
    pub class: Class,
    pub message: String,
    pub origin: Option<Origin>,
    pub hint: Option<String>,
    pub code: Option<Code>,
}

/// Marks the few errors that callers handle differently, so that none has to compare messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// An artifact lacks a signature that a list demands.
    NotSigned,
    /// The input exceeds a limit. The caller must not try to read it as another format.
    PastLimit,
    /// A newer stowage wrote the file. The caller must not treat it as damaged and repair it.
    NewerFormat,
    /// The folder has an index, and is no store. The caller must not repair it either.
    NotAStore,
    /// The store's service did not answer. That does not mean that anything is missing from the store.
    Unavailable,
    /// Two paths would be served under one name. That holds even for a run that chooses only one of them.
    NameClash,
}

impl Error {
    /// An error with exit status 1. Secrets in any URL in the message are removed.
    pub fn failed(message: impl Into<String>) -> Self {
        Self { class: Class::Failed, message: redacted(message.into()), origin: None, hint: None, code: None }
    }

    /// An error with exit status 2: wrong usage or an invalid list.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self { class: Class::Invalid, ..Self::failed(message) }
    }

    /// A failed file operation: `action` is a verb, such as "read".
    pub fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        let error = Self::failed(format!("cannot {action} {}: {cause}", path.display()));
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                error.hint("free some space on that disk and run again; nothing was lost")
            }
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                error.hint("check its owner and mode, and that the disk is not mounted read-only")
            }
            _ => error,
        }
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(redacted(hint.into()));
        self
    }

    /// Sets the place, unless a more exact one is known already.
    #[must_use]
    pub fn at(mut self, origin: Origin) -> Self {
        self.origin.get_or_insert(origin);
        self
    }

    /// Puts `what: ` before the message.
    #[must_use]
    pub fn context(mut self, what: impl fmt::Display) -> Self {
        self.message = format!("{}: {}", redacted(what.to_string()), self.message);
        self
    }

    #[must_use]
    pub fn with_class(mut self, class: Class) -> Self {
        self.class = class;
        self
    }

    #[must_use]
    pub fn with_code(mut self, code: Code) -> Self {
        self.code = Some(code);
        self
    }

    /// The error for an unknown name. Its hint is the nearest of the `known` names, or else a list of them.
    pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let error = Self::invalid(format!("unknown {what} `{}`", crate::util::wording::excerpt(name, 80)));
        match crate::util::wording::nearest(name, &known) {
            Some(near) => error.hint(format!("did you mean `{near}`?")),
            None if known.is_empty() => error.hint(format!("no {what} is defined")),
            None => error.hint(format!("expected one of: {}", crate::util::wording::some_of(&known, 20))),
        }
    }
}

/// Names the operation and the file in an I/O error.
pub trait IoContext<T> {
    fn doing(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn doing(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::io(action, path, &cause))
    }
}

/// The form that every error has in `--json` output.
impl Serialize for Error {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let origin = self.origin.as_ref();
        let file = origin.map(|at| &at.file);
        let line = origin.map(|at| at.line).filter(|line| *line > 0);
        serde_json::json!({"message": self.message, "hint": self.hint, "file": file, "line": line})
            .serialize(serializer)
    }
}
