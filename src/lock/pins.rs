//! What the sections of the lock file have in common.
//!
//! The lock has a section for each sort of thing, such as `images` or `charts`. Each maps names to *pins*,
//! and a pin fixes the exact content that its name stands for, such as a digest. With these traits, locks can
//! be merged, compared and pruned without knowing what each section's pins look like.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use crate::model::platform::Arch;

/// Names one pin of a lock.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PinKey {
    /// The key of the lock under which the pin stands, such as `images`.
    pub section: Cow<'static, str>,
    pub name: String,
    /// `None` if the pin is for all architectures.
    pub arch: Option<Arch>,
}

impl PinKey {
    pub fn new(section: &'static str, name: impl Into<String>, arch: Option<Arch>) -> Self {
        Self { section: section.into(), name: name.into(), arch }
    }

    /// The lock's section that the key is about. A note under `sources` may add `/<topic>` to that name.
    pub fn section_without_topic(&self) -> &str {
        self.section.split('/').next().unwrap_or_default()
    }
}

impl fmt::Display for PinKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)?;
        self.arch.map_or(Ok(()), |arch| write!(formatter, " for {arch}"))
    }
}

/// One section of a lock, such as `images`. A map of [`NamedPin`]s is one already.
pub trait LockSection {
    /// Whether it has no pins, and so is left out of the file.
    fn is_blank(&self) -> bool;

    /// Each pin's name, and its architecture if the pin is for only one.
    fn names(&self) -> Vec<(String, Option<Arch>)>;

    /// Drops each pin whose name and architecture are not `wanted`.
    fn keep(&mut self, wanted: impl Fn(&str, Option<Arch>) -> bool);

    /// Adds `other`'s pins. They replace those of the same names.
    fn overlay(&mut self, other: Self);

    /// Whether both sections pin this name to the same content.
    fn agrees(&self, other: &Self, name: &str, arch: Option<Arch>) -> bool;

    /// Whether both sections have the same pin for this name in every detail.
    fn equals(&self, other: &Self, name: &str, arch: Option<Arch>) -> bool;
}

/// A pin that its section finds by name alone, without an architecture.
pub trait NamedPin: PartialEq {
    /// Whether both pins stand for the same content, even if they were taken from different sources.
    fn agrees(&self, other: &Self) -> bool;
}

impl<T: NamedPin> LockSection for BTreeMap<String, T> {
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
