//! An *upgradable* is one thing that a user can move to another version. This is what it is called, what it
//! governs, and where its version is written.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use serde::Serialize;

use super::shape;
use crate::model::platform::Arch;
use crate::util::error::Origin;

/// An entry's own version, a variable, or the value of `kubeadm:`, `k3s:` or `rke2:`.
#[derive(Clone, Debug)]
pub struct Upgradable {
    /// A kind's noun, `variable`, or `kubernetes`.
    pub noun: &'static str,
    /// A repository or a chart, `kubeadm`, or a variable as `name` or `component.name`.
    pub name: String,
    /// Its version as it is written or pinned. Empty if it has none.
    pub current: String,
    /// The first place that sets it.
    pub origin: Origin,
    pub setting: Setting,
    /// It is a version of Kubernetes, of which no minor version may be skipped.
    pub is_kubernetes: bool,
    /// The components that list what it governs. Those that only depend on them are left out.
    pub components: BTreeSet<String>,
    pub governed: Vec<Governed>,
}

/// One artifact that changes with an upgradable, as it is now.
#[derive(Clone, Debug, Serialize)]
pub struct Governed {
    #[serde(rename = "kind")]
    pub noun: &'static str,
    /// Its name without a version.
    pub name: String,
    /// Its whole name, which for an image or a file is that of its record.
    #[serde(rename = "ref")]
    pub label: String,
    pub arches: BTreeSet<Arch>,
}

/// How an upgradable is moved.
#[derive(Clone, Debug)]
pub enum Setting {
    /// By changing all of these texts.
    Written(Vec<Written>),
    /// By `--update` with these words, since only the lock has its version.
    Pinned(Vec<String>),
    /// Not by `upgrade`.
    Fixed(Fixed),
}

/// Why `upgrade` does not move an upgradable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fixed {
    #[serde(rename = "gitops")]
    GitOps,
    BuiltIn,
    OtherTool,
    PythonLock,
    Held,
    Range,
    Composed,
    NoVersion,
}

impl fmt::Display for Fixed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::GitOps => "manifests set it; change it there",
            Self::BuiltIn => "it is in the embedded catalogue; `stowage init` writes that out",
            Self::OtherTool => "it is in another tool's list; change it there, or run `stowage convert`",
            Self::PythonLock => "a Python lock sets it; lock again, as with `uv pip compile --upgrade`",
            Self::Held => "an entry has `hold: true`; change it by hand",
            Self::Range => "the list gives a range; `stowage lock --update` moves within it",
            Self::Composed => "its version is put together from variables; change those",
            Self::NoVersion => "it names no version",
        })
    }
}

/// One text of a list that has an upgradable's version in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Written {
    /// The line of the entry, of the variable's value, or of the value of `kubeadm:` or `k3s:`.
    pub origin: Origin,
    /// The key that the text stands under, or the variable's name. A short entry has its main key here.
    pub key: String,
    /// The whole text, with its variables not filled in.
    pub text: String,
    pub part: Part,
}

/// The part of a text in which a version may stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Whole,
    /// The tag of a reference.
    Tag,
    /// The path of a URL.
    Path,
}

impl Part {
    fn range(self, text: &str) -> Range<usize> {
        match self {
            Self::Whole => 0..text.len(),
            Self::Tag => {
                let end = text.rfind("@sha").or(text.rfind("@${")).unwrap_or(text.len());
                let name = text[..end].rfind('/').map_or(0, |slash| slash + 1);
                text[name..end].find(':').map_or(end, |colon| name + colon + 1)..end
            }
            Self::Path => {
                let end = text.find(['?', '#']).unwrap_or(text.len());
                let host = text[..end].find("://").map_or(0, |scheme| scheme + 3);
                text[host..end].find('/').map_or(end, |slash| host + slash)..end
            }
        }
    }

    /// `text`, with the version `new` wherever this part of it has `old`.
    pub fn replace(self, text: &str, old: &str, new: &str) -> String {
        let range = self.range(text);
        let most = if self == Self::Path { usize::MAX } else { 1 };
        let replaced = shape::replace(&text[range.clone()], old, new, most);
        format!("{}{replaced}{}", &text[..range.start], &text[range.end..])
    }
}

impl Upgradable {
    /// What one of its texts becomes at another version. A digest in the text stays as it is.
    pub fn rewritten(&self, written: &Written, version: &str) -> String {
        written.part.replace(&written.text, &self.current, version)
    }

    /// Whether a word that the user typed chooses it: its name, its kind, one of its components, or the name or
    /// kind of what it governs. A name may be given without its first parts, as `nginx` or `team/web`.
    pub fn is_named(&self, word: &str) -> bool {
        let word = word.trim();
        let is_kind = |noun: &str| word == noun || word.strip_suffix('s') == Some(noun);
        let is_name = |name: &str| {
            name.strip_suffix(word).is_some_and(|start| start.is_empty() || start.ends_with('/'))
        };
        let is_variable =
            self.noun == Self::VARIABLE && self.name.rsplit_once('.').is_some_and(|(_, name)| name == word);
        let is_governed = |one: &Governed| is_name(&one.name) || is_name(&one.label) || is_kind(one.noun);
        !word.is_empty()
            && (is_kind(self.noun)
                || is_name(&self.name)
                || is_variable
                || (self.is_kubernetes && word == Self::KUBERNETES)
                || self.components.contains(word)
                || self.governed.iter().any(is_governed))
    }

    /// The noun of a variable.
    pub const VARIABLE: &str = "variable";
    /// The noun of `kubeadm:`, `k3s:` and `rke2:`.
    pub const KUBERNETES: &str = "kubernetes";
}
