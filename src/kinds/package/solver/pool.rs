//! Looks builds up by what they provide, and turns their relations into needs for the closure.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use super::closure::{Facts, Id, Need, Strength};
use crate::kinds::package::records::{Expr, Record, Relation, Sense};
use crate::kinds::package::{Catalogue, Format};

/// The most needs that one `or` of several `and`s is multiplied out to.
const MAX_CLAUSES: usize = 256;

/// A catalogue with tables to find builds by their names and by what they provide.
pub struct Pool<'a> {
    pub catalogue: &'a Catalogue,
    /// Whether recommended packages count as weak needs.
    recommends: bool,
    by_name: HashMap<&'a str, Vec<Id>>,
    /// For each provided name: the record's id, and the position in its `provides`. They are `u32`s, since
    /// there can be millions.
    providers: HashMap<&'a str, Vec<[u32; 2]>>,
    /// Paths that were looked for, and that no record lists.
    pub unowned: RefCell<HashSet<String>>,
}

fn range(relation: &Relation) -> Option<(Sense, &str)> {
    relation.range.as_ref().map(|(sense, version)| (*sense, version.as_str()))
}

impl<'a> Pool<'a> {
    pub fn new(catalogue: &'a Catalogue, recommends: bool) -> Self {
        let mut by_name: HashMap<&str, Vec<Id>> = HashMap::with_capacity(catalogue.records.len());
        let mut providers: HashMap<&str, Vec<_>> = HashMap::new();
        for (id, record) in catalogue.records.iter().enumerate() {
            by_name.entry(&record.name).or_default().push(id);
            for (provided, position) in record.provides.iter().zip(0..) {
                providers.entry(&provided.name).or_default().push([id as u32, position]);
            }
        }
        Self { catalogue, recommends, by_name, providers, unowned: RefCell::default() }
    }

    pub fn record(&self, id: Id) -> &'a Record {
        &self.catalogue.records[id]
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.by_name.keys().copied()
    }

    /// The builds of the package with this name.
    pub fn named(&self, name: &str) -> &[Id] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// Sorts builds, best first: visible before hidden, then by priority and name, and the newest of each
    /// name first.
    pub fn sorted(&self, mut ids: Vec<Id>) -> Vec<Id> {
        let format = self.catalogue.format;
        // dnf's users expect `libcurl`, and not `libcurl-minimal`.
        let length = |record: &Record| if format == Format::Rpm { record.name.len() } else { 0 };
        ids.sort_unstable();
        ids.dedup();
        ids.sort_by(|left, right| format.compare(&self.record(*right).version, &self.record(*left).version));
        ids.sort_by_cached_key(|id| {
            let record = self.record(*id);
            let priority = self.named(&record.name).iter().map(|id| self.record(*id).priority).min();
            (self.catalogue.is_hidden(record), priority, length(record), &record.name)
        });
        ids
    }

    /// The builds whose own name and version meet `want`.
    fn by_own_name(&self, want: &Relation) -> Vec<Id> {
        let own = |id: &Id| Some((Sense::EQUAL, self.record(*id).version.as_str()));
        self.named(&want.name)
            .iter()
            .copied()
            .filter(|id| self.catalogue.format.meets(own(id), range(want)))
            .collect()
    }

    fn providers(&self, name: &str) -> impl Iterator<Item = (Id, &'a Relation)> {
        let places = self.providers.get(name).into_iter().flatten();
        places.map(|&[id, position]| (id as Id, &*self.record(id as Id).provides[position as usize]))
    }

    /// The builds that meet `want` through something that they provide.
    pub fn providing(&self, want: &Relation) -> Vec<Id> {
        self.providers(&want.name)
            .filter(|(_, have)| self.catalogue.format.meets(range(have), range(want)))
            .map(|(id, _)| id)
            .collect()
    }

    /// Each version in which a name is there, for a message.
    pub fn offers(&self, name: &str) -> Vec<String> {
        let by_own_name =
            self.sorted(self.named(name).to_vec()).into_iter().map(|id| self.record(id).version.clone());
        let others = self.providers(name).filter(|(id, _)| self.record(*id).name != name);
        let provided = others.map(|(id, have)| {
            let version = range(have).map_or("no version", |(_, version)| version);
            format!("{version} (from {})", self.record(id).name)
        });
        let mut offers: Vec<String> = by_own_name.chain(provided).collect();
        offers.dedup();
        offers
    }

    /// Notes a needed path that no rpm record lists, so that the caller can read the file lists and resolve
    /// again.
    pub fn note_if_unowned(&self, name: &str) {
        if name.starts_with('/') && self.catalogue.format == Format::Rpm && !self.providers.contains_key(name)
        {
            self.unowned.borrow_mut().insert(name.to_owned());
        }
    }

    /// The builds that meet a dependency or some part of it, in groups, the best group first.
    fn any(&self, expr: &Expr) -> Vec<Vec<Id>> {
        let set = |expr: &Expr| -> HashSet<Id> { self.any(expr).into_iter().flatten().collect() };
        match expr {
            Expr::One(want) => vec![self.by_own_name(want), self.providing(want)],
            Expr::Or(parts) | Expr::And(parts) => parts.iter().flat_map(|part| self.any(part)).collect(),
            Expr::If(parts) | Expr::Unless(parts) => {
                // The parts are `[A, condition, C]`, and only A and C can meet the dependency.
                parts.iter().step_by(2).flat_map(|part| self.any(part)).collect()
            }
            Expr::With(parts) | Expr::Without(parts) => {
                // Of the builds that meet the first part, `with` keeps those that meet the other parts too,
                // and `without` keeps those that do not.
                let mut tiers = parts.first().map(|first| self.any(first)).unwrap_or_default();
                for other in parts.iter().skip(1).map(set) {
                    for tier in &mut tiers {
                        tier.retain(|id| other.contains(id) == matches!(expr, Expr::With(_)));
                    }
                }
                tiers
            }
        }
    }

    /// Turns a dependency into needs that must all be met. An `or` of `and`s is multiplied out.
    fn clauses(&self, expr: &Expr) -> Vec<Need> {
        let hard = |tiers| Need { tiers, strength: Strength::Hard };
        match expr {
            Expr::And(parts) => parts.iter().flat_map(|part| self.clauses(part)).collect(),
            // `(a and b) or c` becomes the two needs `a or c` and `b or c`. A joined need is hard only if
            // both of its sides are.
            Expr::Or(parts) => parts.iter().fold(vec![hard(Vec::new())], |so_far, part| {
                let next = self.clauses(part);
                let pairs = so_far
                    .iter()
                    .flat_map(|left| next.iter().map(move |right| (left, right)))
                    .take(MAX_CLAUSES);
                let joined = pairs.map(|(left, right)| Need {
                    tiers: [&left.tiers[..], &right.tiers[..]].concat(),
                    strength: if left.strength == Strength::Hard { &right.strength } else { &left.strength }
                        .clone(),
                });
                joined.collect()
            }),
            // `(A if B else C)`. What a node has installed is not known, so both A and C are fetched if they
            // can be. A is required only when a build that meets B is chosen too. With an `else`, a last,
            // hard need asks for at least one of A and C.
            Expr::If(parts) | Expr::Unless(parts) => {
                let condition = match (expr, parts.get(1)) {
                    (Expr::If(_), Some(simple @ (Expr::One(_) | Expr::Or(_)))) => self.any(simple).concat(),
                    _ => Vec::new(),
                };
                let branches =
                    parts.iter().step_by(2).zip([condition, Vec::new()]).flat_map(|(branch, when)| {
                        let needs = self.clauses(branch).into_iter();
                        needs.map(move |need| Need { strength: Strength::If(when.clone()), ..need })
                    });
                branches.chain((parts.len() > 2).then(|| hard(self.any(expr)))).collect()
            }
            _ => vec![hard(self.any(expr))],
        }
    }

    /// A build's needs and conflicts, and the dependency that each need came from.
    pub fn facts(&self, id: Id) -> (Facts, Vec<Expr>) {
        let owner = self.record(id);
        let modules = &self.catalogue.modules;
        let all = self.catalogue.format.relations(owner, self.catalogue.arch);
        // The names that this build suggests or recommends. They are preferred among a need's providers.
        let hinted: HashSet<&str> = all
            .suggests
            .iter()
            .chain(&all.recommends)
            .flat_map(Expr::relations)
            .map(|hint| &*hint.name)
            .collect();
        let weak = all.recommends.iter().filter(|_| self.recommends).map(|expr| (expr, true));
        let mut needs = Vec::new();
        let mut sources = Vec::new();
        for (expr, weak) in all.requires.iter().map(|expr| (expr, false)).chain(weak) {
            for want in expr.relations().iter() {
                self.note_if_unowned(&want.name);
            }
            for Need { tiers, strength } in self.clauses(expr) {
                // Split each group in two: `near` has the builds whose module stream goes with the owner's,
                // and comes before `far`, which has the rest.
                let tiers = tiers.into_iter().flat_map(|tier| {
                    let (near, mut far): (Vec<Id>, _) = self
                        .sorted(tier)
                        .into_iter()
                        .partition(|id| modules.goes_with(owner, self.record(*id)));
                    far.sort_by_key(|id| !hinted.contains(&*self.record(*id).name));
                    [near, far]
                });
                // A build that is in several groups stays only in the best one.
                let mut seen = HashSet::new();
                let tiers =
                    tiers.map(|tier| tier.into_iter().filter(|id| seen.insert(*id)).collect()).collect();
                needs.push(Need { tiers, strength: if weak { Strength::Weak } else { strength } });
                sources.push(expr.clone());
            }
        }
        // A conflict that depends on what else is installed cannot be stated between two packages, and is
        // left out.
        let plain =
            all.conflicts.iter().filter(|expr| !matches!(expr, Expr::And(_) | Expr::If(_) | Expr::Unless(_)));
        let obsolete = all.obsoletes.iter().flat_map(Expr::relations).flat_map(|name| self.by_own_name(name));
        let others = plain.flat_map(|expr| self.any(expr).concat()).chain(obsolete);
        // A build also conflicts with every other build of its own package.
        let conflicts =
            others.chain(self.named(&owner.name).iter().copied()).filter(|other| *other != id).collect();
        (Facts { needs, conflicts }, sources)
    }
}
