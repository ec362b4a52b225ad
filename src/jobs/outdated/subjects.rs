//! Groups entries by the upgradable that governs them. A *subject* is an upgradable with those entries.
//!
//! A variable governs every entry that uses it. An entry's own version governs every entry of the same name and
//! version, in whichever file or architecture's folder. A *lead* is an item that has the upgradable's version as
//! its own, so that its sources can list the newer ones.

use std::collections::{BTreeMap, BTreeSet};

use super::entries::{Entries, ListedEntry};
use crate::lock::document::Lock;
use crate::model::arch_words;
use crate::plan::single::Variable;
use crate::util::error::{Origin, Result};
use crate::versions::shape::{self, Shaped};
use crate::versions::{Choice, Fixed, Governed, Item, Part, Setting, Upgradable, Written};

/// An upgradable, with all that is needed to try other versions of it.
pub struct Subject {
    pub upgradable: Upgradable,
    pub variable: Option<Variable>,
    pub members: Vec<Member>,
    is_chosen: bool,
}

/// One governed entry on one architecture.
pub struct Member {
    /// Its position in [`Entries::all`], if another version is tried by changing the entry's texts or variables.
    pub entry: Option<usize>,
    /// What it asks for now.
    pub items: Vec<Item>,
}

/// What tells one upgradable from another.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identity {
    Variable(Variable),
    Own { noun: &'static str, name: String, version: String, fixed: Option<Fixed> },
}

/// The subjects that have been found so far.
#[derive(Default)]
pub struct Subjects(BTreeMap<Identity, Subject>);

/// What an upgradable that is no variable is called.
struct Title<'a> {
    noun: &'static str,
    name: &'a str,
    version: &'a str,
}

impl Subjects {
    pub fn of(entries: &Entries<'_>, lock: &Lock) -> Result<Self> {
        let mut subjects = Self::default();
        for (position, entry) in entries.all.iter().enumerate() {
            let items = entries.items(entry, None, lock)?;
            if !items.is_empty() {
                subjects.add_entry(entries, position, items)?;
            }
        }
        Ok(subjects)
    }

    fn add_entry(&mut self, entries: &Entries<'_>, position: usize, items: Vec<Item>) -> Result<()> {
        let entry = &entries.all[position];
        let mut versions = Vec::new();
        for variable in entries.variables(entry)? {
            let Some(version) = Shaped::parse(variable.value.trim()) else { continue };
            versions.push(version);
            self.of_variable(entries, variable).add_listed(entries, position, items.clone());
        }
        if let Some(key) = entry.single.distribution {
            let stated = entry.texts().pop().map(|written| written.text.trim().to_owned());
            if let Some(version) = stated.filter(|text| Shaped::parse(text).is_some()) {
                let title = Title { noun: Upgradable::KUBERNETES, name: key, version: &version };
                let fixed = entries.why_fixed(&entry.origin());
                self.of_own(&title, entry.origin(), fixed).add_listed(entries, position, items);
                return Ok(());
            }
        }
        for item in items {
            let follows_variable = |version: &Shaped| match item.choice {
                Choice::Unlisted => version.numbers.len() > 1,
                _ => is_lead(&item, version),
            };
            let follows_distribution = entry.single.distribution.is_some() && !item.is_kubernetes;
            if !follows_distribution && !versions.iter().any(follows_variable) {
                self.add_own(entries, position, item);
            }
        }
        Ok(())
    }

    /// Adds an item whose version no variable has.
    fn add_own(&mut self, entries: &Entries<'_>, position: usize, item: Item) {
        let entry = &entries.all[position];
        let why_not_written = match &item.choice {
            Choice::Own | Choice::Follows => return,
            Choice::Range(_) => Some(Fixed::Range),
            Choice::Exact(version) if Shaped::parse(version).is_some() => {
                texts_with(entry, version).is_empty().then_some(Fixed::Composed)
            }
            Choice::Exact(_) | Choice::Content | Choice::Unlisted => Some(Fixed::NoVersion),
        };
        let held = entry.single.is_held.then_some(Fixed::Held);
        let fixed = why_not_written.or(held).or_else(|| entries.why_fixed(&entry.origin()));
        let subject = self.of_own(&Title::of(&item), entry.origin(), fixed);
        if why_not_written.is_none() {
            subject.add_listed(entries, position, vec![item]);
        } else {
            subject.is_chosen |= entry.is_chosen;
            subject.add(Member { entry: None, items: vec![item] });
        }
    }

    /// Adds an item that manifests name.
    pub fn add_deployed(&mut self, item: Item) {
        if !matches!(item.choice, Choice::Own | Choice::Follows) {
            let subject = self.of_own(&Title::of(&item), item.origin.clone(), Some(Fixed::GitOps));
            subject.is_chosen = true;
            subject.add(Member { entry: None, items: vec![item] });
        }
    }

    fn of_variable(&mut self, entries: &Entries<'_>, variable: Variable) -> &mut Subject {
        self.0.entry(Identity::Variable(variable.clone())).or_insert_with(|| {
            let name = match &variable.component {
                Some(component) => format!("{component}.{}", variable.name),
                None => variable.name.clone(),
            };
            let title = Title { noun: Upgradable::VARIABLE, name: &name, version: variable.value.trim() };
            let mut subject = Subject::new(&title, variable.places[0].clone(), None);
            for origin in variable.places.iter().cloned() {
                let key = variable.name.clone();
                subject.add_text(
                    entries,
                    Written { origin, key, text: variable.value.clone(), part: Part::Whole },
                );
            }
            Subject { variable: Some(variable), ..subject }
        })
    }

    fn of_own(&mut self, title: &Title<'_>, origin: Origin, fixed: Option<Fixed>) -> &mut Subject {
        // The builds for several architectures move together, even if each has a name or a tag of its own.
        let name = arch_words::fold(title.name);
        let identity =
            Identity::Own { noun: title.noun, name, version: arch_words::fold(title.version), fixed };
        self.0.entry(identity).or_insert_with(|| Subject::new(title, origin, fixed))
    }

    /// The subjects that the flags choose. A variable that is the version of nothing is left out.
    pub fn finish(self) -> Vec<Subject> {
        let mut subjects = Vec::from_iter(self.0.into_values());
        subjects.retain(|subject| subject.is_chosen && (subject.variable.is_none() || subject.is_version()));
        for subject in &mut subjects {
            subject.upgradable.is_kubernetes = subject.leads().iter().any(|item| item.is_kubernetes);
            subject.upgradable.governed = subject.governed();
        }
        subjects
    }
}

impl<'a> Title<'a> {
    /// The images and programs of one version of Kubernetes share a title, and so move together.
    fn of(item: &'a Item) -> Self {
        let version = item.version().unwrap_or_default();
        if item.is_kubernetes && Shaped::parse(version).is_some() {
            Self { noun: Upgradable::KUBERNETES, name: Upgradable::KUBERNETES, version }
        } else {
            Self { noun: item.noun, name: &item.name, version }
        }
    }
}

impl Subject {
    fn new(title: &Title<'_>, origin: Origin, fixed: Option<Fixed>) -> Self {
        let upgradable = Upgradable {
            noun: title.noun,
            name: title.name.to_owned(),
            current: title.version.to_owned(),
            origin,
            setting: fixed.map_or(Setting::Written(Vec::new()), Setting::Fixed),
            is_kubernetes: false,
            components: BTreeSet::new(),
            governed: Vec::new(),
        };
        Self { upgradable, variable: None, members: Vec::new(), is_chosen: false }
    }

    /// Adds an entry that changes with the version, and each of its texts that spells the version out.
    fn add_listed(&mut self, entries: &Entries<'_>, position: usize, items: Vec<Item>) {
        let entry = &entries.all[position];
        self.is_chosen |= entry.is_chosen;
        if entry.single.is_held {
            self.upgradable.setting = Setting::Fixed(Fixed::Held);
        }
        for written in texts_with(entry, &self.upgradable.current) {
            self.add_text(entries, written);
        }
        self.add(Member { entry: Some(position), items });
    }

    fn add_text(&mut self, entries: &Entries<'_>, written: Written) {
        let Setting::Written(texts) = &mut self.upgradable.setting else { return };
        if let Some(fixed) = entries.why_fixed(&written.origin) {
            self.upgradable.setting = Setting::Fixed(fixed);
        } else if !texts.contains(&written) {
            texts.push(written);
        }
    }

    fn add(&mut self, member: Member) {
        self.upgradable
            .components
            .extend(member.items.iter().flat_map(|item| item.components.iter().cloned()));
        self.members.push(member);
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.members.iter().flat_map(|member| &member.items)
    }

    pub fn leads(&self) -> Vec<&Item> {
        let Some(current) = Shaped::parse(&self.upgradable.current) else { return Vec::new() };
        self.items()
            .filter(|item| self.variable.is_none() && is_ranged(item) || is_lead(item, &current))
            .collect()
    }

    /// Whether a variable is the version of some item, or looks like that of one whose version is not known.
    fn is_version(&self) -> bool {
        let may_be_version = |item: &Item| matches!(item.choice, Choice::Unlisted | Choice::Follows);
        !self.leads().is_empty()
            || (self.upgradable.current.contains('.') && self.items().any(may_be_version))
    }

    fn governed(&self) -> Vec<Governed> {
        let mut by_label = BTreeMap::new();
        for Item { noun, name, label, arch, .. } in self.items() {
            let new = || Governed { noun, name: name.clone(), label: label.clone(), arches: BTreeSet::new() };
            by_label.entry((*noun, label)).or_insert_with(new).arches.insert(*arch);
        }
        by_label.into_values().collect()
    }
}

fn is_ranged(item: &Item) -> bool {
    matches!(item.choice, Choice::Range(Some(_)))
}

/// Whether an item names a version that has the numbers of `version`.
pub fn is_lead(item: &Item, version: &Shaped) -> bool {
    let Choice::Exact(own) = &item.choice else { return false };
    Shaped::parse(own).is_some_and(|own| own.numbers == version.numbers)
}

/// The texts of an entry that spell a version out.
fn texts_with(entry: &ListedEntry<'_>, version: &str) -> Vec<Written> {
    let other = shape::another(version);
    let mut texts = entry.texts();
    texts.retain(|written| written.part.replace(&written.text, version, &other) != written.text);
    texts
}
