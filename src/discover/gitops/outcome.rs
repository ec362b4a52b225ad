//! What following found. A lock keeps it as it is, so it has no secret and no path of one machine.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Source;
use crate::discover::scan::Found;
use crate::model::digest::Digest;
use crate::util::error::Error;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Followed {
    /// The hash of all that it was worked out from, but for its sources.
    pub inputs: Digest,
    /// The files and folders in that hash. Like all paths here, they start from the first manifest's folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<String>,
    /// The files and charts whose images are those of `steps`, and not those that a scan sees in them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<String>,
    #[serde(default)]
    pub steps: Vec<Step>,
    /// It took Kustomize or Helm for more than the renders that `steps` name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub built: bool,
    /// Only `--manifests` asked for it, so a run without that flag cannot tell that it is stale.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scanned: bool,
}

/// What one resource or file leads to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    /// The resources that lead to it, outermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub chain: Vec<String>,
    /// Empty for a chart of the lists.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub file: String,
    pub line: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Need>,
    /// Its key among the [`Renders`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub render: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Found>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}

impl Step {
    /// What findings call it.
    pub fn name(&self) -> &str {
        self.chain.last().unwrap_or(&self.file)
    }

    pub fn is_empty(&self) -> bool {
        self.needs.is_empty() && self.render.is_none() && self.images.is_empty() && self.problems.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Need {
    pub source: Source,
    /// What the source was, if its content was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pin: Option<String>,
    /// It is the repository that is scanned, so it is not fetched.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub own: bool,
    /// `None`: no patch can reach the place that names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared: Option<Declared>,
}

/// The resource that has a source's URL.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Declared {
    pub api: String,
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    /// As it is written there, but for a password.
    pub url: String,
    /// The JSON pointers of its places.
    pub paths: Vec<String>,
}

/// By the chart's name and a hash of all that Helm was given.
pub type Renders = BTreeMap<String, Rendered>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rendered {
    /// It holds for as long as each has its pin.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Need>,
    pub images: Vec<Found>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}

/// What a [`Problem`] says. A lock stores it as its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Message {
    /// Reading or parsing something failed, and only the problem's `detail` says what.
    Unreadable,
    /// A sentence that explains the problem by itself.
    Explained(String),
}

const UNREADABLE: &str = "it cannot be followed";

impl From<String> for Message {
    fn from(text: String) -> Self {
        if text == UNREADABLE { Self::Unreadable } else { Self::Explained(text) }
    }
}

impl From<Message> for String {
    fn from(message: Message) -> Self {
        message.to_string()
    }
}

impl fmt::Display for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Unreadable => UNREADABLE,
            Self::Explained(text) => text,
        })
    }
}

/// Why not all that a step needs is known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Problem {
    pub cause: Cause,
    pub message: Message,
    pub hint: String,
    /// A program's or a parser's words, which may quote a secret.
    #[serde(skip)]
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// The files do not say.
    Unknown,
    /// This run lacks a program or a source that another may have.
    Unavailable,
    /// A render failed.
    Failed,
}

impl Problem {
    pub fn new(cause: Cause, message: impl Into<String>, hint: &str) -> Self {
        Self {
            cause,
            message: Message::Explained(crate::util::harmless::redacted(message.into())),
            hint: hint.into(),
            detail: None,
        }
    }

    pub fn unknown(message: impl Into<String>) -> Self {
        Self::new(Cause::Unknown, message, "list what it needs by hand, and waive it by name")
    }

    /// The problem for a file or a value that could not be read.
    pub fn unreadable(error: &Error) -> Self {
        Self { message: Message::Unreadable, ..Self::unknown("") }.because(error)
    }

    #[must_use]
    pub fn because(self, error: &Error) -> Self {
        Self { detail: Some(error.to_string()), hint: error.hint.clone().unwrap_or(self.hint), ..self }
    }

    /// It goes on from its step's name.
    pub fn error(&self) -> Error {
        let detail = self.detail.iter().map(|detail| format!(": {detail}"));
        let more = if self.detail.is_none()
            && (self.cause == Cause::Failed || self.message == Message::Unreadable)
        {
            "; `stowage scan --render` shows the whole message"
        } else {
            ""
        };
        Error::failed(self.message.to_string() + &String::from_iter(detail))
            .hint(format!("{}{more}", self.hint))
    }
}

impl Followed {
    pub fn needs(&self) -> impl Iterator<Item = &Need> {
        self.steps.iter().flat_map(|step| &step.needs)
    }

    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.steps.iter().flat_map(|step| &step.problems)
    }

    /// As it is when it has been read from a lock.
    pub fn for_lock(&self) -> Self {
        let mut kept = self.clone();
        for step in &mut kept.steps {
            step.images = step.images.iter().map(Found::for_lock).collect();
            for problem in step.problems.iter_mut() {
                problem.detail = None;
            }
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unreadable_problem_from_a_lock_still_says_where_its_detail_is() {
        let stored = serde_json::to_value(Problem::unreadable(&Error::failed("a secret"))).unwrap();
        assert_eq!(stored["message"], "it cannot be followed");
        let read: Problem = serde_json::from_value(stored).unwrap();
        assert!(read.error().hint.unwrap().ends_with("shows the whole message"));
        assert!(!Problem::unknown("it names no chart").error().hint.unwrap().contains("whole message"));
    }
}
