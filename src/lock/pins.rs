//! What the lock's sections have in common: each has pins by name.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use crate::model::platform::Arch;

/// Names one pin.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PinKey {
    pub section: Cow<'static, str>,
    pub name: String,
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
