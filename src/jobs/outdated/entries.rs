//! Takes the lists apart into single entries, each with the architectures that it is wanted on.

use std::collections::{BTreeMap, BTreeSet};

use crate::kinds;
use crate::lists::builtin;
use crate::lock::document::Lock;
use crate::model::platform::Arch;
use crate::plan::Plan;
use crate::plan::list::{Lists, Source};
use crate::plan::single::{EntryResolver, Variable, Whereabouts};
use crate::plan::want::Selection;
use crate::util::error::{Origin, Result};
use crate::versions::{EntryText, Fixed, Item, SingleEntry, Versions, Written};

/// All entries of some lists, chosen or not.
pub struct Entries<'a> {
    lists: &'a Lists,
    resolver: EntryResolver<'a>,
    pub all: Vec<ListedEntry<'a>>,
}

/// One entry on one architecture.
pub struct ListedEntry<'a> {
    pub at: Whereabouts<'a>,
    pub single: SingleEntry,
    kind: &'static dyn Versions,
    /// Whether the flags choose it.
    pub is_chosen: bool,
}

/// Another version to try for an entry.
pub struct Trial<'a> {
    pub old: &'a str,
    pub new: &'a str,
    /// The variable that has the old version, if one does.
    pub variable: Option<&'a Variable>,
}

impl<'a> Entries<'a> {
    /// `shares` are those of `selection`.
    pub fn of(lists: &'a Lists, selection: &Selection, shares: &[Selection]) -> Result<Self> {
        let mut entries = Self { lists, resolver: EntryResolver::new(lists)?, all: Vec::new() };
        let chosen = entries.arches_by_component(shares)?;
        let mut every_share = lists.shares(&lists.whole(selection), &Default::default())?;
        every_share.extend_from_slice(shares);
        for (component, arches) in entries.arches_by_component(&every_share)? {
            for (source, block) in entries.resolver.components.blocks[component].clone() {
                for kind in kinds::ALL.into_iter().filter_map(|kind| kind.versions()) {
                    for single in kind.entries(block) {
                        for arch in wanted_in(source, &arches) {
                            let at = Whereabouts { source, component, arch };
                            let is_chosen = chosen.get(component).is_some_and(|own| own.contains(&arch));
                            entries.all.push(ListedEntry { at, single: single.clone(), kind, is_chosen });
                        }
                    }
                }
            }
        }
        Ok(entries)
    }

    fn arches_by_component(&self, shares: &[Selection]) -> Result<BTreeMap<&'a str, BTreeSet<Arch>>> {
        let mut by_component = BTreeMap::<_, BTreeSet<Arch>>::new();
        for share in shares {
            let arches = self.lists.arches_of(&share.arches)?;
            for component in self.resolver.components.closure(&share.components)? {
                by_component.entry(component).or_default().extend(&arches);
            }
        }
        Ok(by_component)
    }

    /// What an entry asks for now, or in a `trial`.
    pub fn items(
        &self,
        entry: &ListedEntry<'_>,
        trial: Option<&Trial<'_>>,
        lock: &Lock,
    ) -> Result<Vec<Item>> {
        let mut block = entry.single.block.clone();
        let mut changed = None;
        if let Some(trial) = trial {
            entry.kind.each_text(&mut block, &mut |EntryText { part, text, .. }| {
                if let Some(part) = part {
                    *text = part.replace(text, trial.old, trial.new);
                }
            });
            changed = trial.variable.map(|variable| Variable { value: trial.new.into(), ..variable.clone() });
        }
        Ok(items_of(&self.resolver.plan(entry.at, &block, changed.as_ref())?, lock))
    }

    /// The variables that an entry uses.
    pub fn variables(&self, entry: &ListedEntry<'_>) -> Result<Vec<Variable>> {
        let mut texts = Vec::new();
        entry.kind.each_text(&mut entry.single.block.clone(), &mut |found| texts.push(found.text.clone()));
        self.resolver.variables(entry.at, texts.iter().map(String::as_str))
    }

    /// Why the file of this place is not edited, if it is not.
    pub fn why_fixed(&self, origin: &Origin) -> Option<Fixed> {
        let why = if origin.file.starts_with(builtin::FOLDER) { Fixed::BuiltIn } else { Fixed::OtherTool };
        (!self.lists.editable.contains(&origin.file)).then_some(why)
    }
}

impl ListedEntry<'_> {
    pub fn origin(&self) -> Origin {
        self.at.source.at(self.single.line)
    }

    /// Its texts that may be edited.
    pub fn texts(&self) -> Vec<Written> {
        let mut texts = Vec::new();
        self.kind.each_text(&mut self.single.block.clone(), &mut |EntryText { key, part, text }| {
            texts.extend(part.map(|part| Written {
                origin: self.origin(),
                key: key.into(),
                text: text.clone(),
                part,
            }));
        });
        texts
    }
}

/// Those of a component's architectures that one of its files is for.
fn wanted_in(source: &Source, arches: &BTreeSet<Arch>) -> Vec<Arch> {
    arches.iter().copied().filter(|arch| source.arch.is_none_or(|own| own == *arch)).collect()
}

/// The items of every kind in a plan.
pub fn items_of(plan: &Plan, lock: &Lock) -> Vec<Item> {
    kinds::ALL
        .into_iter()
        .filter_map(|kind| kind.versions())
        .flat_map(|kind| kind.items(plan, lock))
        .collect()
}
