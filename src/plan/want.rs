//! A *want* is what one entry of the user's lists asks for on one architecture, with its variables filled in.
//!
//! Wants are what `download` fetches and `preflight` checks. This file has what is the same for every kind of
//! artifact: the type itself, how equal wants are merged, and who gets a name that several could be served
//! under.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::site::Site;
use crate::model::platform::Arch;
use crate::model::url::HttpUrl;
use crate::util::error::{Error, Origin, Result};

/// What the flags choose from the lists. An empty field chooses all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub arches: Vec<Arch>,
    pub components: Vec<String>,
    pub distros: Vec<String>,
    /// The names that `--site` gives. They take effect when `Lists::shares` divides the selection among sites.
    pub sites: Vec<String>,
    /// Set if this is one site's share of a run.
    pub site: Option<Arc<Site>>,
    /// Whether this is one of the shares that together cover all the lists.
    pub is_share_of_whole: bool,
}

impl Selection {
    /// The flags that a site stands for.
    pub fn of_site(site: &Site) -> Self {
        Self {
            arches: site.arches.clone(),
            components: site.components.clone(),
            distros: site.distros.clone(),
            ..Self::default()
        }
    }

    /// Whether the run that this belongs to leaves out no component.
    pub fn has_all_components(&self) -> bool {
        self.is_share_of_whole || (self.site.is_none() && self.components.is_empty())
    }

    /// Whether the run that this belongs to leaves out no component and no distro.
    pub fn is_whole(&self) -> bool {
        self.is_share_of_whole || (self.has_all_components() && self.distros.is_empty())
    }
}

/// One artifact that the lists ask for on one architecture. `T` has what is particular to its kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Want<T> {
    pub item: T,
    pub arch: Arch,
    /// The components that list it, and those that depend on them.
    pub components: BTreeSet<String>,
    /// Where it is first listed.
    pub origin: Origin,
    /// The architectures that its own `arch:` and its component's allow. `None` if neither has one.
    pub only: Option<BTreeSet<Arch>>,
}

impl<T> std::ops::Deref for Want<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item
    }
}

/// A waiver from a list: findings whose names match `pattern` are shown, and do not fail a check.
#[derive(Clone, Debug, PartialEq)]
pub struct Waiver {
    pub pattern: String,
    pub reason: String,
    pub only: Option<BTreeSet<Arch>>,
    pub origin: Origin,
}

/// A URL, or a path that has been joined to its list's folder.
#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    Url(HttpUrl),
    Path(PathBuf),
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Url(url) => url.fmt(f),
            Self::Path(path) => path.display().fmt(f),
        }
    }
}

impl Location {
    /// A name that no other location has, and that holds no secret.
    pub fn name(&self) -> String {
        match self {
            Self::Url(url) => url.name(),
            Self::Path(path) => path.display().to_string(),
        }
    }
}

/// Settles the names that several entries could be served under. It maps each such name to the entry
/// that gets it.
#[derive(Clone, Debug, Default)]
pub struct Owners(BTreeMap<String, String>);

impl Owners {
    /// The first claim of a name stands.
    pub fn claim(&mut self, served: String, owner: String) {
        self.0.entry(served).or_insert(owner);
    }

    /// Whether the entry `name` may be served as `served`: it has claimed that, or nothing has.
    pub fn owns(&self, served: &str, name: &str) -> bool {
        self.0.get(served).is_none_or(|owner| owner == name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Sorts wants by key and architecture, and makes one of those that have the same, with `join`.
pub fn merge<T>(
    wants: &mut Vec<Want<T>>,
    key: impl Fn(&T) -> String,
    join: impl Fn(&mut T, T) -> Result<()>,
) -> Result<()> {
    let mut merged: BTreeMap<(String, Arch), Box<Want<T>>> = BTreeMap::new();
    for want in std::mem::take(wants) {
        let key = (key(&want.item), want.arch);
        let Some(kept) = merged.get_mut(&key) else {
            merged.insert(key, Box::new(want));
            continue;
        };
        let first: &Origin = &kept.origin;
        join(&mut kept.item, want.item)
            .map_err(|error| error.context(format!("{} (also at {first})", key.0)).at(want.origin))?;
        kept.components.extend(want.components);
        kept.only = kept.only.take().zip(want.only).map(|(first, second)| &first | &second);
    }
    wants.extend(merged.into_values().map(|want| *want));
    Ok(())
}

/// Appends the items that `kept` does not have yet.
pub fn extend_new<T: PartialEq>(kept: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
}

/// The value that either of two places states. Fails if they state different ones.
pub fn agree<T: PartialEq + std::fmt::Display>(
    what: &str,
    first: Option<T>,
    second: Option<T>,
) -> Result<Option<T>> {
    match (first, second) {
        (Some(first), Some(second)) if first != second => {
            Err(Error::invalid(format!("two pins disagree: {what} {second} and {first}"))
                .hint("keep the right one"))
        }
        (first, second) => Ok(first.or(second)),
    }
}
