//! The components of the user's lists, and the graph of their `depends_on`.
//!
//! A *component* is a named group of entries, which `--component` can choose together with all that it
//! depends on. Several files may write to one component. Each such part is a *block*, and blocks are merged
//! by name.

use std::collections::{BTreeMap, BTreeSet};

use super::list::{Component, Source};
use super::scope::only;
use crate::model::platform::Arch;
use crate::util::error::{Error, Origin, Result};
use crate::util::graph;

/// The components of all lists, with what each depends on.
pub struct Components<'a> {
    /// By a component's name: each block in which it is written, with that block's file.
    pub blocks: BTreeMap<&'a str, Vec<(&'a Source, &'a Component)>>,
    needs: BTreeMap<&'a str, Vec<(&'a str, Origin)>>,
}

impl<'a> Components<'a> {
    /// Refuses an unknown dependency and a cycle.
    pub fn new(sources: &'a [Source]) -> Result<Self> {
        let mut components = Self { blocks: BTreeMap::new(), needs: BTreeMap::new() };
        for source in sources {
            for (name, block) in &source.list.components {
                components.blocks.entry(name).or_default().push((source, block));
                let needs = block.depends_on.iter().map(|need| (need.as_str(), source.at(need.line)));
                components.needs.entry(name).or_default().extend(needs);
            }
        }
        for (need, origin) in components.needs.values().flatten() {
            components.known(need).map_err(|error| error.at(origin.clone()))?;
        }
        components.refuse_cycles()?;
        Ok(components)
    }

    fn known(&self, name: &str) -> Result<&'a str> {
        let found = self.blocks.get_key_value(name).map(|(name, _)| *name);
        found.ok_or_else(|| Error::unknown("component", name, self.blocks.keys().copied()))
    }

    fn refuse_cycles(&self) -> Result<()> {
        let needs = |name| self.needs[name].iter().map(|(need, _)| *need).collect();
        let Some(cycle) = graph::cycle(self.blocks.keys().copied(), needs) else { return Ok(()) };
        let closing = self.needs[cycle[cycle.len() - 1]].iter().find(|(need, _)| *need == cycle[0]);
        let error =
            Error::invalid(format!("`depends_on` has a cycle: {} -> {}", cycle.join(" -> "), cycle[0]));
        Err(Error { origin: closing.map(|(_, origin)| origin.clone()), ..error }
            .hint("remove one of these dependencies"))
    }

    /// The named components and all that they depend on; all, if none is named.
    pub fn closure(&self, names: &[String]) -> Result<BTreeSet<&'a str>> {
        if names.is_empty() {
            return Ok(self.blocks.keys().copied().collect());
        }
        let start = names.iter().map(|name| self.known(name.trim())).collect::<Result<_>>()?;
        Ok(reach(start, |name| self.needs[name].iter().map(|(need, _)| *need).collect()))
    }

    /// The architectures that a component's `arch:` limits it to, if any of its blocks has one.
    pub fn limit(&self, name: &str) -> Result<Option<BTreeSet<Arch>>> {
        let blocks = &self.blocks[name];
        let mut limit: Option<BTreeSet<Arch>> = None;
        for (source, block) in blocks {
            if let Some(stated) = only(source, &block.arch)? {
                limit.get_or_insert_default().extend(stated);
            }
        }
        if let Some(limit) = &mut limit {
            let unlimited = blocks.iter().filter(|(_, block)| block.arch.is_empty());
            limit.extend(unlimited.filter_map(|(source, _)| source.arch));
        }
        Ok(limit)
    }

    /// Returns a function that gives a component together with all those that depend on it.
    pub fn users(&self) -> impl Fn(&'a str) -> BTreeSet<String> + use<'a> {
        let mut direct: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (user, needs) in &self.needs {
            for (need, _) in needs.iter() {
                direct.entry(need).or_default().push(user);
            }
        }
        move |name| {
            let users = reach(vec![name], |name| direct.get(name).cloned().unwrap_or_default());
            users.into_iter().map(str::to_owned).collect()
        }
    }
}

/// The names in `next`, and all that their edges lead to.
fn reach<'a>(mut next: Vec<&'a str>, edges: impl Fn(&'a str) -> Vec<&'a str>) -> BTreeSet<&'a str> {
    let mut reached = BTreeSet::new();
    while let Some(name) = next.pop() {
        if reached.insert(name) {
            next.extend(edges(name));
        }
    }
    reached
}
