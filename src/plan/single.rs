//! Resolves one entry of the lists by itself, also as it would be if a variable had another value.
//!
//! `outdated` tries many versions of many entries, and a plan of the whole lists for each would take too long.

use std::collections::{BTreeMap, BTreeSet};

use super::Plan;
use super::components::Components;
use super::list::{Component, Lists, Source};
use super::scope::{Place, Scope};
use super::vars::Vars;
use super::want::Selection;
use crate::model::platform::Arch;
use crate::util::error::{Origin, Result};
use crate::util::yaml::At;

/// A variable of the lists, with the value that an entry sees.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variable {
    /// `None` if it is set at the top of the lists.
    pub component: Option<String>,
    pub name: String,
    pub value: String,
    /// Each place that gives it this value.
    pub places: Vec<Origin>,
}

/// Where an entry is written, and the architecture to resolve it for.
#[derive(Clone, Copy)]
pub struct Whereabouts<'a> {
    pub source: &'a Source,
    pub component: &'a str,
    pub arch: Arch,
}

/// What all entries of some lists are resolved with.
pub struct EntryResolver<'a> {
    lists: &'a Lists,
    pub components: Components<'a>,
    distros: BTreeSet<&'a str>,
}

/// The `vars:` of one level, each with its file.
type Level<'a> = Vec<(&'a Source, &'a BTreeMap<String, At<String>>)>;

impl<'a> EntryResolver<'a> {
    pub fn new(lists: &'a Lists) -> Result<Self> {
        let distros = lists.sources.iter().flat_map(|source| source.list.distros.keys()).map(String::as_str);
        Ok(Self { lists, components: Components::new(&lists.sources)?, distros: distros.collect() })
    }

    /// The wants of a `block` that has one entry. `changed` gives a variable another value.
    pub fn plan(&self, at: Whereabouts<'_>, block: &Component, changed: Option<&Variable>) -> Result<Plan> {
        let built_in = Vars::built_in(at.arch);
        let top = built_in.with(self.level(None).into_iter())?;
        let changed_at_top = changed.filter(|variable| variable.component.is_none());
        let top = top.with_value(changed_at_top.map(|variable| (&*variable.name, &*variable.value)));
        let own = top.with(self.level(Some(at.component)).into_iter())?;
        let own = own.with_value(changed.map(|variable| (&*variable.name, &*variable.value)));
        let place = Place {
            scope: Scope { source: at.source, vars: &own },
            selection: &Selection::default(),
            distros: &self.distros,
            limit: &self.components.limit(at.component)?,
            components: &|| Ok([at.component.to_owned()].into()),
        };
        let mut plan = Plan { arches: vec![at.arch], ..Plan::default() };
        plan.add(block, &place)?;
        plan.add_distros(&self.lists.sources, &top)?;
        Ok(plan)
    }

    /// The lists' variables that some texts of an entry use, if only through other variables.
    pub fn variables<'t>(
        &self,
        at: Whereabouts<'_>,
        texts: impl Iterator<Item = &'t str>,
    ) -> Result<Vec<Variable>> {
        let built_in = Vars::built_in(at.arch);
        let top = built_in.with(self.level(None).into_iter())?;
        let own = top.with(self.level(Some(at.component)).into_iter())?;
        let names = BTreeSet::from_iter(texts.flat_map(|text| own.used_by(text)));
        let find = |name: &String| {
            self.variable(Some(at.component), name, at.arch).or_else(|| self.variable(None, name, at.arch))
        };
        Ok(names.iter().filter_map(find).collect())
    }

    /// The variable `name` of one component or of the top, if that level sets it for `arch`.
    fn variable(&self, component: Option<&str>, name: &str, arch: Arch) -> Option<Variable> {
        let level = self.level(component);
        let stated =
            Vec::from_iter(level.iter().filter_map(|(source, vars)| Some((source, vars.get(name)?))));
        let in_force = stated.iter().filter(|(source, _)| source.arch.is_none_or(|own| own == arch));
        let (_, value) = in_force.max_by_key(|(source, _)| source.arch.is_some())?;
        let same = stated.iter().filter(|(_, other)| other.value == value.value);
        Some(Variable {
            component: component.map(str::to_owned),
            name: name.to_owned(),
            value: value.value.clone(),
            places: same.map(|(source, other)| source.at(other.line)).collect(),
        })
    }

    fn level(&self, component: Option<&str>) -> Level<'a> {
        match component {
            Some(name) => {
                self.components.blocks[name].iter().map(|(source, block)| (*source, &block.vars)).collect()
            }
            None => self.lists.sources.iter().map(|source| (source, &source.list.vars)).collect(),
        }
    }
}
