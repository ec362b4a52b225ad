//! The results of *following* Kubernetes manifests, which is working out what their Kustomizations, charts
//! and Flux or Argo CD resources would deploy.
//!
//! There is a [`Step`] for each such resource. It has the images that were found, the *sources* (charts,
//! repositories and the like) that the cluster would fetch, and the [`Problem`]s that kept it from being
//! fully known. The *roots* are the files and folders that the user named, and a *render* is one run of Helm.
//!
//! The lock file stores these results, so they hold no secret and no path that is specific to one machine.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Source, Verification};
use crate::discover::scan::{Fact, Found};
use crate::model::digest::Digest;
use crate::util::error::Error;

/// The result of following one set of roots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Followed {
    /// The hash of the files and options that it was worked out from. Fetched sources are not in it.
    pub inputs: Digest,
    /// The files and folders in that hash. Like all paths here, they are relative to the first manifest's
    /// folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<String>,
    /// The files and charts whose images are those of `steps`, and not those that a scan sees in them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<String>,
    #[serde(default)]
    pub steps: Vec<Step>,
    /// Whether Kustomize or Helm was needed for anything other than the renders that `steps` refer to.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub built: bool,
    /// Whether only `--manifests` asked for it. A run without that flag cannot tell whether it is stale.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scanned: bool,
    /// Whether it and all its renders were examined for operators and guesses. The releases before 0.3.0 did not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub examined: bool,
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
    /// The key in [`Renders`] of the chart that it installs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub render: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Found>,
    /// What its resources say about operators.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub facts: Vec<Fact>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}

impl Step {
    /// The name that findings give this step.
    pub fn name(&self) -> &str {
        self.chain.last().unwrap_or(&self.file)
    }

    /// Whether a keyless signature is checked against a trusted root that must be mirrored.
    pub fn needs_trusted_root(&self) -> bool {
        self.needs.iter().flat_map(|need| &need.verify).any(|verification| verification.method.needs_root())
    }

    pub fn is_empty(&self) -> bool {
        self.needs.is_empty()
            && self.render.is_none()
            && self.images.is_empty()
            && self.facts.is_empty()
            && self.problems.is_empty()
    }
}

/// A source that a step fetches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Need {
    pub source: Source,
    /// The pin that the source had, if its content was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pin: Option<String>,
    /// Whether the source is the repository that is scanned, which is not fetched.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub own: bool,
    /// Where the source's URL is written. `None` if no patch can change that place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared: Option<Declared>,
    /// How the cluster checks the source's signature.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verify: Vec<Verification>,
}

/// The resource in which a source's URL is written, so that a patch can point it to the mirror.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Declared {
    pub api: String,
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    /// The URL as it is written, with any password redacted.
    pub url: String,
    /// The JSON pointer of each field that holds the URL.
    pub paths: Vec<String>,
}

/// Renders by their key: the name of the chart or release, and a hash of all that Helm was given.
pub type Renders = BTreeMap<String, Rendered>;

/// What one render of a chart found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rendered {
    /// The sources that the render read. It stays valid for as long as each keeps its pin.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Need>,
    pub images: Vec<Found>,
    /// What its resources say about operators.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub facts: Vec<Fact>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    /// See [`Followed::examined`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub examined: bool,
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

/// A reason why what a step deploys is not fully known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Problem {
    pub cause: Cause,
    pub message: Message,
    pub hint: String,
    /// The one input whose lack causes it, such as `Secret apps/site`. All the problems that have the same
    /// input make one finding.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// Set if it kept a resource from being followed at all: a hash of that resource's `spec`. Any edit there may
    /// change what is deployed, so it ends a waiver.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spec: Option<Box<str>>,
    /// The message of a program or a parser. It may quote a secret, so a lock does not keep it.
    #[serde(skip)]
    pub detail: Option<String>,
}

/// The class of a [`Problem`], which tells whether another run could do better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// The files do not say what is deployed, or say it in a way that is not followed.
    Unknown,
    /// The files are wrong, as when they name a folder that is not there.
    Broken,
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
            input: None,
            spec: None,
            detail: None,
        }
    }

    /// A problem of [`Cause::Unknown`], with the usual hint.
    pub fn unknown(message: impl Into<String>) -> Self {
        Self::new(Cause::Unknown, message, "list what it needs by hand, and waive it by name")
    }

    /// A problem of [`Cause::Broken`], with the usual hint.
    pub fn broken(message: impl Into<String>) -> Self {
        Self::new(Cause::Broken, message, "mend the files")
    }

    /// Names the [`input`](Self::input) whose lack causes it.
    #[must_use]
    pub fn for_lack_of(self, input: impl Into<String>) -> Self {
        Self { input: Some(input.into()), ..self }
    }

    /// The problem for a file or a value that could not be read.
    pub fn unreadable(error: &Error) -> Self {
        Self { message: Message::Unreadable, ..Self::broken("") }.because(error)
    }

    /// Adds `error` as the detail, and takes its hint if it has one.
    #[must_use]
    pub fn because(self, error: &Error) -> Self {
        Self { detail: Some(error.to_string()), hint: error.hint.clone().unwrap_or(self.hint), ..self }
    }

    /// The problem as an error. Its message is worded to follow the name of its step.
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

    /// Whether it has a signed source, and does not say how that is checked. The releases before 0.3.0 did not.
    pub fn lacks_verifications(&self) -> bool {
        self.needs().any(|need| need.source.signed) && self.needs().all(|need| need.verify.is_empty())
    }

    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.steps.iter().flat_map(|step| &step.problems)
    }

    /// A copy without the parts that a lock does not keep, so that it compares equal to one read from a lock.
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
