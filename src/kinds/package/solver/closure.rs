//! The solver's search, which knows packages only as numbers with needs and conflicts.
//!
//! For each package that is asked for, it finds one set of packages that install together. The result is
//! the union of those sets, so two listed packages may conflict with each other.
//!
//! The search backtracks, and jumps straight back to the latest choice that caused a dead end.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::rc::Rc;

/// A package's position among its catalogue's records.
pub type Id = usize;

/// How many candidates one search may try before it gives up.
const MAX_STEPS: usize = 1_000_000;

/// How badly a need must be met.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Strength {
    /// The package cannot be installed without it.
    Hard,
    /// Brought along if it can be had.
    Weak,
    /// Like `Weak`, but an error if it cannot be met while one of these packages is needed too.
    If(Vec<Id>),
}

/// One dependency of a package, as the packages that can meet it.
#[derive(Clone, Debug)]
pub struct Need {
    /// The candidates in groups, the best group first. Within a group, a favoured package moves ahead.
    pub tiers: Vec<Vec<Id>>,
    pub strength: Strength,
}

/// All that the search needs to know of one package.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub needs: Vec<Need>,
    /// What it cannot be installed with.
    pub conflicts: Vec<Id>,
}

/// A need that cannot be met.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// From the package that was asked for to the one that has the need.
    pub chain: Vec<Id>,
    /// The need's position among those of the last package in `chain`.
    pub need: usize,
    pub cause: Cause,
}

/// Why a need cannot be met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// No package meets it.
    Missing,
    /// A package that meets it conflicts with one that is already chosen.
    Conflict { candidate: Id, with: Id },
    /// The search gave up after [`MAX_STEPS`].
    TooHard,
}

/// The chosen packages, each with those that meet its needs.
pub type Edges = BTreeMap<Id, BTreeSet<Id>>;

/// The packages chosen so far, for all roots that were added.
pub struct Closure<'a> {
    /// Gives a package's facts. It is called only for packages that the search reaches.
    describe: &'a dyn Fn(Id) -> Facts,
    /// What `describe` has returned so far.
    facts: HashMap<Id, Rc<Facts>>,
    /// The rank of each favoured package. Lower is better, and a package with no rank comes last.
    favour: HashMap<Id, u8>,
    /// The needs that are not hard and were tried, by package and position, each with its failure if any.
    optional_needs: HashMap<(Id, usize), Option<Failure>>,
    pub edges: Edges,
}

impl<'a> Closure<'a> {
    pub fn new(describe: &'a dyn Fn(Id) -> Facts) -> Self {
        Self {
            describe,
            facts: HashMap::new(),
            favour: HashMap::new(),
            optional_needs: HashMap::new(),
            edges: Edges::new(),
        }
    }

    /// Forgets every choice, and from now on favours these groups of packages, the first most.
    pub fn restart(&mut self, groups: &[&[Id]]) {
        self.favour = HashMap::new();
        self.optional_needs = HashMap::new();
        self.edges = Edges::new();
        for (rank, group) in (0..).zip(groups) {
            for &id in *group {
                self.favour.entry(id).or_insert(rank);
            }
        }
    }

    /// Adds a package, with all that it needs on a system that has nothing. The hard needs are solved
    /// first, and then each of the others is tried by itself.
    pub fn add(&mut self, root: Id) -> Result<(), Failure> {
        let solution = Search::run(self, root, None)?;
        let mut queue: VecDeque<Id> = solution.keys().copied().collect();
        self.keep(&solution);
        while let Some(id) = queue.pop_front() {
            let facts = self.facts(id);
            for (position, need) in
                facts.needs.iter().enumerate().filter(|(_, need)| need.strength != Strength::Hard)
            {
                if !self.optional_needs.contains_key(&(id, position)) {
                    let found = self.meet_optional(id, position, need);
                    if let Ok(found) = &found {
                        queue.extend(found.keys().filter(|id| !self.edges.contains_key(id)));
                        self.keep(found);
                    }
                    self.optional_needs.insert((id, position), found.err());
                }
                // A conditional need that cannot be met is an error only if the root's hard needs bring both
                // its owner and a package that meets its condition.
                if let (Strength::If(condition), Some(Some(failure))) =
                    (&need.strength, self.optional_needs.get(&(id, position)))
                    && solution.contains_key(&id)
                    && condition.iter().any(|id| solution.contains_key(id))
                {
                    let mut chain = path(&solution, root, id);
                    chain.extend(failure.chain.iter().skip(1));
                    return Err(Failure { chain, ..failure.clone() });
                }
            }
        }
        Ok(())
    }

    /// Meets a need that is not hard, with a set that installs together with its owner.
    ///
    /// A conditional need may apply only on other nodes, so failing that, it is met by a set without the
    /// owner.
    fn meet_optional(&mut self, owner: Id, position: usize, need: &Need) -> Result<Edges, Failure> {
        Search::run(self, owner, Some(position)).or_else(|failure| {
            let apart = if need.strength == Strength::Weak { Vec::new() } else { self.candidates(need) };
            let found = apart.into_iter().find_map(|id| Some((id, Search::run(self, id, None).ok()?)));
            let (id, mut edges) = found.ok_or(failure)?;
            edges.entry(owner).or_default().insert(id);
            Ok(edges)
        })
    }

    /// Adds a solution to the result. Its packages are favoured from now on, so that later roots share
    /// them.
    fn keep(&mut self, solution: &Edges) {
        for (&id, needs) in solution {
            self.edges.entry(id).or_default().extend(needs);
            self.favour.entry(id).or_insert(u8::MAX - 1);
        }
    }

    fn facts(&mut self, id: Id) -> Rc<Facts> {
        self.facts.entry(id).or_insert_with(|| Rc::new((self.describe)(id))).clone()
    }

    /// The packages that can meet a need, in the order to try them.
    fn candidates(&self, need: &Need) -> Vec<Id> {
        let mut all = Vec::new();
        for tier in &need.tiers {
            let start = all.len();
            all.extend(tier);
            all[start..].sort_by_key(|id| self.favour.get(id).copied().unwrap_or(u8::MAX));
        }
        all
    }
}

/// The shortest chain from `from` to `to`.
fn path(edges: &Edges, from: Id, to: Id) -> Vec<Id> {
    let parents = reach([from], |id| edges.get(&id).into_iter().flatten().copied());
    chain(&parents, to)
}

/// A breadth-first search from `roots`. Returns everything that is reached, each with its predecessor on a
/// shortest path.
pub fn reach<T: Copy + Ord, I: IntoIterator<Item = T>>(
    roots: impl IntoIterator<Item = T>,
    next: impl Fn(T) -> I,
) -> BTreeMap<T, Option<T>> {
    let mut queue: VecDeque<T> = roots.into_iter().collect();
    let mut parents: BTreeMap<T, Option<T>> = queue.iter().map(|root| (*root, None)).collect();
    while let Some(parent) = queue.pop_front() {
        for child in next(parent) {
            parents.entry(child).or_insert_with(|| {
                queue.push_back(child);
                Some(parent)
            });
        }
    }
    parents
}

/// The way from a root to `to`, given what [`reach`] found.
pub fn chain<T: Copy + Ord>(parents: &BTreeMap<T, Option<T>>, to: T) -> Vec<T> {
    let mut chain: Vec<T> = std::iter::successors(Some(to), |position| *parents.get(position)?).collect();
    chain.reverse();
    chain
}

/// A need to be met: the level that chose its package, and its position among that package's needs.
type Task = (usize, usize);

/// One level of the search: a need, and the package that meets it for now.
struct Level {
    /// The need. `None` at level 0, which holds the root.
    task: Option<Task>,
    chosen: Id,
    /// The candidates that are left to try.
    untried: std::vec::IntoIter<Id>,
    /// The levels whose choices ruled out the candidates that were tried.
    blame: BTreeSet<usize>,
    /// The first reason why a candidate failed, to report if none works.
    failure: Option<Failure>,
    /// The length and cursor of each of the agenda's queues before this level chose, to restore on
    /// backtracking.
    marks: [(usize, usize); 2],
}

/// One backtracking search, for a set that installs together with one root.
#[derive(Default)]
struct Search {
    /// The choices so far, the root first.
    levels: Vec<Level>,
    /// The level that chose each package.
    selected: HashMap<Id, usize>,
    /// For each package that is ruled out: the levels whose packages conflict with it, lowest first.
    banned: HashMap<Id, Vec<usize>>,
    /// Two queues of needs, each with a cursor at its next one. The first has the needs that leave no
    /// choice, and is worked off before the second.
    agenda: [(Vec<Task>, usize); 2],
}

impl Search {
    /// Finds a set that has `root` and installs together. The root's need at position `extra` counts as
    /// hard.
    fn run(closure: &mut Closure<'_>, root: Id, extra: Option<usize>) -> Result<Edges, Failure> {
        let mut search = Self::default();
        search.select(closure, search.level(None, Vec::new()), root);
        search.agenda[1].0.extend(extra.map(|position| (0, position)));
        let mut steps = 0;
        while let Some(task) = search.next_task() {
            let facts = closure.facts(search.levels[task.0].chosen);
            if search.met_by(&facts.needs[task.1]).is_some() {
                continue;
            }
            let mut level = search.level(Some(task), closure.candidates(&facts.needs[task.1]));
            loop {
                steps += 1;
                let task = level.task.unwrap_or_default();
                if steps > MAX_STEPS {
                    return Err(search.failure(task, Cause::TooHard));
                }
                let Some(candidate) = level.untried.next() else {
                    level = search.jump_back(closure, level, task)?;
                    continue;
                };
                let Some(culprit) = search.conflict(closure, candidate) else {
                    search.select(closure, level, candidate);
                    break;
                };
                level.blame.insert(culprit);
                let cause = Cause::Conflict { candidate, with: search.levels[culprit].chosen };
                level.failure.get_or_insert_with(|| search.failure(task, cause));
            }
        }
        let mut edges: Edges = search.selected.keys().map(|id| (*id, BTreeSet::new())).collect();
        for &(level, position) in search.agenda.iter().flat_map(|(tasks, _)| tasks) {
            let owner = search.levels[level].chosen;
            let met = search.met_by(&closure.facts(owner).needs[position]).filter(|id| *id != owner);
            edges.entry(owner).or_default().extend(met);
        }
        Ok(edges)
    }

    /// A new level for `task`, which has not chosen yet.
    fn level(&self, task: Option<Task>, candidates: Vec<Id>) -> Level {
        let marks = self.agenda.each_ref().map(|(tasks, cursor)| (tasks.len(), *cursor));
        Level {
            task,
            chosen: 0,
            untried: candidates.into_iter(),
            blame: BTreeSet::new(),
            failure: None,
            marks,
        }
    }

    fn next_task(&mut self) -> Option<Task> {
        let (tasks, cursor) = self.agenda.iter_mut().find(|(tasks, cursor)| *cursor < tasks.len())?;
        *cursor += 1;
        Some(tasks[*cursor - 1])
    }

    /// A package that is already chosen and meets this need.
    fn met_by(&self, need: &Need) -> Option<Id> {
        need.tiers.iter().flatten().copied().find(|id| self.selected.contains_key(id))
    }

    /// The earliest level whose package cannot be installed with `candidate`.
    fn conflict(&self, closure: &mut Closure<'_>, candidate: Id) -> Option<usize> {
        let facts = closure.facts(candidate);
        let ours = facts.conflicts.iter().filter_map(|id| self.selected.get(id));
        ours.chain(self.banned.get(&candidate).and_then(|levels| levels.first())).min().copied()
    }

    /// Makes `chosen` the choice of `level`: bans what it conflicts with, and queues its hard needs.
    fn select(&mut self, closure: &mut Closure<'_>, level: Level, chosen: Id) {
        let depth = self.levels.len();
        let facts = closure.facts(chosen);
        self.levels.push(Level { chosen, ..level });
        self.selected.insert(chosen, depth);
        for &id in &facts.conflicts {
            self.banned.entry(id).or_default().push(depth);
        }
        for (position, need) in
            facts.needs.iter().enumerate().filter(|(_, need)| need.strength == Strength::Hard)
        {
            let choice = need.tiers.iter().flatten().nth(1).is_some();
            self.agenda[usize::from(choice)].0.push((depth, position));
        }
    }

    /// Backtracks from a level that has no candidate left. Undoes every choice back to the latest one that
    /// is to blame, and returns that level so that it can try its next candidate. Fails if only the root is
    /// to blame.
    fn jump_back(
        &mut self,
        closure: &mut Closure<'_>,
        mut dead: Level,
        task: Task,
    ) -> Result<Level, Failure> {
        let failure = dead.failure.unwrap_or_else(|| self.failure(task, Cause::Missing));
        dead.blame.insert(task.0);
        let target = dead.blame.pop_last().unwrap_or_default();
        while target > 0
            && let Some(mut level) = self.levels.pop()
        {
            self.selected.remove(&level.chosen);
            for id in &closure.facts(level.chosen).conflicts {
                self.banned.get_mut(id).and_then(Vec::pop);
            }
            if self.levels.len() == target {
                for ((tasks, cursor), (length, position)) in self.agenda.iter_mut().zip(level.marks) {
                    tasks.truncate(length);
                    *cursor = position;
                }
                level.blame.append(&mut dead.blame);
                level.failure.get_or_insert(failure);
                return Ok(level);
            }
        }
        Err(failure)
    }

    /// The failure of a task, with the chain of packages from the root to its owner.
    fn failure(&self, (level, need): Task, cause: Cause) -> Failure {
        let levels = std::iter::successors(Some(level), |position| Some(self.levels[*position].task?.0));
        let mut chain: Vec<Id> = levels.map(|position| self.levels[position].chosen).collect();
        chain.reverse();
        Failure { chain, need, cause }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each package's needs and conflicts.
    type World = Vec<(Vec<Vec<Id>>, Vec<Id>)>;

    fn solve(world: &World) -> Result<Vec<Id>, Failure> {
        let hard = |ids: &Vec<Id>| Need { tiers: vec![ids.clone()], strength: Strength::Hard };
        let describe = |id: Id| Facts {
            needs: world[id].0.iter().map(hard).collect(),
            conflicts: world[id].1.iter().copied().filter(|other| *other != id).collect(),
        };
        let mut closure = Closure::new(&describe);
        closure.add(0).map(|()| closure.edges.into_keys().collect())
    }

    fn installs(world: &World, set: &[Id]) -> bool {
        set.iter().all(|id| {
            let (needs, conflicts) = &world[*id];
            needs.iter().all(|need| need.iter().any(|id| set.contains(id)))
                && conflicts.iter().all(|other| other == id || !set.contains(other))
        })
    }

    #[test]
    fn a_dead_end_does_not_retry_choices_that_have_no_part_in_it() {
        // Forty free choices, then one whose candidates both lack something.
        let mut world: World = vec![((0..41).map(|n| vec![2 * n + 1, 2 * n + 2]).collect(), vec![])];
        world.resize(81, Default::default());
        world.resize(83, (vec![vec![]], vec![]));
        assert_eq!(solve(&world), Err(Failure { chain: vec![0, 81], need: 0, cause: Cause::Missing }));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_set_is_found_exactly_when_one_exists(world in prop::collection::vec(
            (prop::collection::vec(prop::collection::vec(0..8usize, 1..4), 0..4), prop::collection::vec(0..8usize, 0..2)),
            8,
        )) {
            let subset = |bits: u32| (0..8).filter(|id| (bits * 2 + 1) >> id & 1 == 1).collect::<Vec<Id>>();
            let exists = (0..128).any(|bits| installs(&world, &subset(bits)));
            match solve(&world) {
                Ok(set) => prop_assert!(set.contains(&0) && installs(&world, &set)),
                Err(_) => prop_assert!(!exists),
            }
        }
    }
}
