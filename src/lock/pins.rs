//! What the lock's sections have in common: pins by name, and the sources that each was taken from.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::platform::Arch;
use crate::util::error::{Error, Origin, Result};

/// Names one pin.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PinKey {
    #[serde(rename = "in")]
    pub section: Cow<'static, str>,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arch: Option<Arch>,
}

impl PinKey {
    pub fn new(section: &'static str, name: impl Into<String>, arch: Option<Arch>) -> Self {
        Self { section: section.into(), name: name.into(), arch }
    }
}

impl fmt::Display for PinKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.arch.map_or(Ok(()), |arch| write!(f, " for {arch}"))
    }
}

/// One kind's pins.
pub trait Section {
    fn is_blank(&self) -> bool;

    /// Each pin's name, and its architecture if it is of one.
    fn names(&self) -> Vec<(String, Option<Arch>)>;

    fn keep(&mut self, wanted: impl Fn(&str, Option<Arch>) -> bool);

    /// Takes `other`'s pins, in place of those of the same names.
    fn overlay(&mut self, other: Self);

    /// Whether both pin this name to the same content.
    fn agrees(&self, other: &Self, name: &str, arch: Option<Arch>) -> bool;

    /// Whether both say the very same of it.
    fn equals(&self, other: &Self, name: &str, arch: Option<Arch>) -> bool;
}

/// A pin that has one name.
pub trait NamedPin: PartialEq {
    /// Whether both stand for the same content, wherever each found it.
    fn agrees(&self, other: &Self) -> bool;
}

impl<T: NamedPin> Section for BTreeMap<String, T> {
    fn is_blank(&self) -> bool {
        self.is_empty()
    }

    fn names(&self) -> Vec<(String, Option<Arch>)> {
        self.keys().map(|name| (name.clone(), None)).collect()
    }

    fn keep(&mut self, wanted: impl Fn(&str, Option<Arch>) -> bool) {
        self.retain(|name, _| wanted(name, None));
    }

    fn overlay(&mut self, other: Self) {
        self.extend(other);
    }

    fn agrees(&self, other: &Self, name: &str, _: Option<Arch>) -> bool {
        self.get(name).zip(other.get(name)).is_some_and(|(ours, theirs)| ours.agrees(theirs))
    }

    fn equals(&self, other: &Self, name: &str, _: Option<Arch>) -> bool {
        self.get(name) == other.get(name)
    }
}

/// They stand in comments, so that the lock keeps format 1, whose readers refuse any other key.
const MARK: &str = "#: ";
const HEADING: &str = "\n# What each pin was taken from. Keep these lines: stowage reads them.\n";

#[derive(Serialize, Deserialize)]
struct Line {
    #[serde(flatten)]
    key: PinKey,
    from: BTreeSet<String>,
}

/// The listed sources that each pin rests on. A pin that is not here is taken as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sources(pub BTreeMap<PinKey, BTreeSet<String>>);

impl Sources {
    pub fn parse(text: &str, file: &str) -> Result<Self> {
        let lines =
            text.lines().zip(1..).filter_map(|(line, at)| Some((line.trim_start().strip_prefix(MARK)?, at)));
        let read = |(line, at): (&str, u32)| match serde_json::from_str(line) {
            Ok(Line { key, from }) => Ok((key, from)),
            Err(cause) => Err(Origin::new(file, at)
                .invalid(format!("this line is damaged: {cause}"))
                .hint("restore it, or delete it and run `stowage lock`")),
        };
        lines.map(read).collect::<Result<_>>().map(Self)
    }

    pub fn render(&self) -> String {
        let lines = self
            .0
            .clone()
            .into_iter()
            .filter_map(|(key, from)| serde_json::to_string(&Line { key, from }).ok());
        let lines: String = lines.map(|line| format!("{MARK}{line}\n")).collect();
        if lines.is_empty() { lines } else { format!("{HEADING}{lines}") }
    }

    /// Why a pin no longer answers its entry, which now lists the sources `listed`, and wants the
    /// pin to come from `required`.
    pub fn change(&self, key: &PinKey, listed: &[String], required: Option<&String>) -> Option<Error> {
        let from = self.0.get(key)?;
        let message = match (from.iter().find(|source| !listed.contains(source)), required) {
            (Some(gone), _) => format!("its pin was taken from {gone}, which it no longer lists"),
            (None, Some(new)) if !from.contains(new) => format!("its pin was not taken from {new}"),
            _ => return None,
        };
        Some(Error::failed(message).hint("run `stowage download`, and commit the lock"))
    }
}
