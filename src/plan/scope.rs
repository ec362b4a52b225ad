//! What each kind of artifact is handed in order to turn the entries of a user's list into wants.
//!
//! A *want* is one entry on one architecture, with its variables filled in. A [`Scope`] has the entry's file
//! and variables, and a [`Place`] adds its *component*, the named group of entries that it stands in. Each
//! kind implements [`Wanted`] with their help.

use std::collections::BTreeSet;
use std::path::Path;
use std::str::FromStr;

use super::forms::PerArch;
use super::list::Source;
use super::vars::Vars;
use super::want::{Location, Owners, Selection, Want};
use crate::model::platform::Arch;
use crate::util::error::{Error, Result};
use crate::util::yaml::At;

/// The architectures that an `arch:` names, if there is one.
pub fn only(source: &Source, names: &[At<String>]) -> Result<Option<BTreeSet<Arch>>> {
    let mut arches = BTreeSet::new();
    for name in names {
        for word in name.split(',') {
            arches.insert(word.parse().map_err(|error: Error| error.at(source.at(name.line)))?);
        }
    }
    Ok((!arches.is_empty()).then_some(arches))
}

/// The file that an entry is written in, and the variables that hold there.
pub struct Scope<'a> {
    pub source: &'a Source,
    pub vars: &'a Vars<'a>,
}

impl Scope<'_> {
    /// Fills in the variables of a value.
    pub fn text(&self, text: &str) -> Result<String> {
        let text = self.vars.fill(text)?;
        // YAML joins a line that lacks its dash to the one above, and a URL would swallow it.
        if text.split_whitespace().skip(1).any(|word| word.contains("://")) {
            return Err(Error::invalid("this entry runs on into a second URL")
                .hint("give each entry a line of its own that starts with `- `"));
        }
        Ok(text)
    }

    pub fn parse<T: FromStr<Err = Error>>(&self, text: &str) -> Result<T> {
        self.text(text)?.parse()
    }

    /// Reads each value, and gives an error the line of its value.
    pub fn each<T>(&self, values: &[At<String>], read: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
        values.iter().map(|value| read(value).map_err(|error| error.at(self.source.at(value.line)))).collect()
    }

    pub fn fill(&self, text: &Option<String>) -> Result<Option<String>> {
        text.as_deref().map(|text| self.text(text)).transpose()
    }

    /// Reads the checksum for this architecture, if the entry has one.
    pub fn pin<T>(&self, pins: &PerArch, read: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let pin = pins.get(self.vars.arch).map(std::slice::from_ref).unwrap_or_default();
        Ok(self.each(pin, |text| read(&self.text(text)?))?.pop())
    }

    /// Reads a URL, or a path that starts from the list's folder.
    pub fn location(&self, text: &str) -> Result<Location> {
        let text = self.text(text)?;
        if text.contains("://") {
            return text.parse().map(Location::Url);
        }
        Ok(Location::Path(Path::new(&*self.source.file).parent().unwrap_or(Path::new("")).join(text)))
    }
}

/// What one kind's entries are resolved to. No item has a default, so a new kind must decide each.
pub trait Wanted: Sized {
    /// The kind's section of a component, as a list writes it.
    type Written;

    /// Whether such a want depends on entries that a run for a part of the lists leaves out. A chart
    /// does: another chart may have its name, and it is rendered for the lists' version of Kubernetes.
    const DEPENDS_ON_WHOLE_LISTS: bool;

    /// Adds what a section asks for on one architecture.
    fn add(written: &Self::Written, place: &Place<'_>, wants: &mut Vec<Want<Self>>) -> Result<()>;

    /// Sorts the wants, and joins those that name the same thing. Pins that disagree are an error.
    fn merge(wants: &mut Vec<Want<Self>>) -> Result<()>;

    /// Says which want is to have each name that several may answer under.
    fn claim_names(wants: &[Want<Self>], owners: &mut Owners);

    /// In a plan for a part of the lists, renames the wants whose names belong to entries outside that part.
    fn give_way(wants: &mut Vec<Want<Self>>, owners: &Owners) -> Result<()>;
}

/// One block of a component, being resolved for one architecture.
pub struct Place<'a> {
    pub scope: Scope<'a>,
    pub selection: &'a Selection,
    /// The names of all distros.
    pub distros: &'a BTreeSet<&'a str>,
    /// The architectures that its component is limited to.
    pub limit: &'a Option<BTreeSet<Arch>>,
    /// Gives the names of this component and of all that depend on it.
    pub components: &'a dyn Fn() -> Result<BTreeSet<String>>,
}

impl Place<'_> {
    /// Whether its folder or its component limits it to one architecture.
    pub fn is_for_one(&self) -> bool {
        self.scope.source.arch.is_some() || self.limit.as_ref().is_some_and(|limit| limit.len() == 1)
    }

    /// Adds the want that `read` gives, unless the entry's `arch:` or its component's leaves this architecture out.
    pub fn add<T>(
        &self,
        wants: &mut Vec<Want<T>>,
        line: u32,
        arch: &[At<String>],
        read: impl Fn() -> Result<T>,
    ) -> Result<()> {
        let only = match (only(self.scope.source, arch)?, self.limit) {
            (Some(own), Some(limit)) => Some(&own & limit),
            (own, limit) => own.or_else(|| limit.clone()),
        };
        if only.as_ref().is_none_or(|only| only.contains(&self.scope.vars.arch)) {
            let origin = self.scope.source.at(line);
            let item = read().map_err(|error| error.at(origin.clone()))?;
            wants.push(Want {
                item,
                arch: self.scope.vars.arch,
                components: (self.components)().map_err(|error| error.at(origin.clone()))?,
                origin,
                only,
            });
        }
        Ok(())
    }
}
