//! Finds what packages need: for each one a set that installs together, and the union of those.
//!
//! The search backtracks, and jumps straight back to the latest choice that caused a dead end.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::rc::Rc;

/// A package's position in its universe.
pub type Id = usize;

/// How many candidates one search may try before it gives up.
const MAX_STEPS: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Strength {
    Hard,
    /// Brought along if it can be had.
    Weak,
    /// Like `Weak`, but an error if it cannot be had while one of these is needed too.
    If(Vec<Id>),
}

#[derive(Clone, Debug)]
pub struct Need {
    /// What meets it, best first. Within a tier, a package that is already favoured moves ahead.
    pub tiers: Vec<Vec<Id>>,
    pub strength: Strength,
}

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
    /// The position among that package's needs.
    pub need: usize,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Missing,
    Conflict { candidate: Id, with: Id },
    TooHard,
}

/// The chosen packages, each with those that meet its needs.
pub type Edges = BTreeMap<Id, BTreeSet<Id>>;

pub struct Closure<'a> {
    describe: &'a dyn Fn(Id) -> Facts,
    facts: HashMap<Id, Rc<Facts>>,
    /// Lower is better; what has no entry comes last.
    favour: HashMap<Id, u8>,
    /// The outcome of each need that is not hard, once it has been tried.
    softs: HashMap<(Id, usize), Option<Failure>>,
    pub edges: Edges,
}

impl<'a> Closure<'a> {
    pub fn new(describe: &'a dyn Fn(Id) -> Facts) -> Self {
        let (facts, favour, softs, edges) = Default::default();
        Self { describe, facts, favour, softs, edges }
    }

    /// Forgets every choice, and from now on favours these groups of packages, the first most.
    pub fn restart(&mut self, groups: &[&[Id]]) {
        (self.favour, self.softs, self.edges) = Default::default();
        for (rank, group) in (0..).zip(groups) {
            for &id in *group {
                self.favour.entry(id).or_insert(rank);
            }
        }
    }

    /// Adds a package, with all that it needs on a system that has nothing.
    pub fn add(&mut self, root: Id) -> Result<(), Failure> {
        let solution = Search::run(self, root, None)?;
        let mut queue: VecDeque<Id> = solution.keys().copied().collect();
        self.keep(&solution);
        while let Some(id) = queue.pop_front() {
            let facts = self.facts(id);
            for (at, need) in facts.needs.iter().enumerate().filter(|(_, n)| n.strength != Strength::Hard) {
                if !self.softs.contains_key(&(id, at)) {
                    let found = self.soft(id, at, need);
                    if let Ok(found) = &found {
                        queue.extend(found.keys().filter(|id| !self.edges.contains_key(id)));
                        self.keep(found);
                    }
                    self.softs.insert((id, at), found.err());
                }
                if let (Strength::If(condition), Some(Some(failure))) =
                    (&need.strength, self.softs.get(&(id, at)))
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

    /// Meets a need beside its owner. A conditional one is for other nodes too, so it may stand apart.
    fn soft(&mut self, owner: Id, at: usize, need: &Need) -> Result<Edges, Failure> {
        Search::run(self, owner, Some(at)).or_else(|failure| {
            let apart = if need.strength == Strength::Weak { Vec::new() } else { self.candidates(need) };
            let found = apart.into_iter().find_map(|id| Some((id, Search::run(self, id, None).ok()?)));
            let (id, mut edges) = found.ok_or(failure)?;
            edges.entry(owner).or_default().insert(id);
            Ok(edges)
        })
    }

    fn keep(&mut self, solution: &Edges) {
        for (&id, needs) in solution {
            self.edges.entry(id).or_default().extend(needs);
            self.favour.entry(id).or_insert(u8::MAX - 1);
        }
    }

    fn facts(&mut self, id: Id) -> Rc<Facts> {
        self.facts.entry(id).or_insert_with(|| Rc::new((self.describe)(id))).clone()
    }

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

/// Everything that `roots` lead to, each with the one before it on a shortest way there.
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
    let mut chain: Vec<T> = std::iter::successors(Some(to), |at| *parents.get(at)?).collect();
    chain.reverse();
    chain
}

/// A level of the search, and a position among the needs of the package that it chose.
type Task = (usize, usize);

/// One level of the search: a need, and the package that meets it for now.
struct Level {
    task: Option<Task>,
    chosen: Id,
    untried: std::vec::IntoIter<Id>,
    /// The levels whose choices ruled out the candidates that were tried.
    blame: BTreeSet<usize>,
    failure: Option<Failure>,
    /// The agenda's lengths and cursors before this level chose.
    marks: [(usize, usize); 2],
}

#[derive(Default)]
struct Search {
    levels: Vec<Level>,
    selected: HashMap<Id, usize>,
    /// The levels whose packages conflict with a package, lowest first.
    banned: HashMap<Id, Vec<usize>>,
    /// Needs with one candidate, which go first, and those with a choice; each with a cursor.
    agenda: [(Vec<Task>, usize); 2],
}

impl Search {
    /// A set with `root` that installs together. The root's need at `extra` counts as hard.
    fn run(closure: &mut Closure<'_>, root: Id, extra: Option<usize>) -> Result<Edges, Failure> {
        let mut search = Self::default();
        search.select(closure, search.level(None, Vec::new()), root);
        search.agenda[1].0.extend(extra.map(|at| (0, at)));
        let mut steps = 0;
        while let Some(task) = search.next_task() {
            let facts = closure.facts(search.levels[task.0].chosen);
            if search.meeting(&facts.needs[task.1]).is_some() {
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
        for &(level, at) in search.agenda.iter().flat_map(|(tasks, _)| tasks) {
            let owner = search.levels[level].chosen;
            let met = search.meeting(&closure.facts(owner).needs[at]).filter(|id| *id != owner);
            edges.entry(owner).or_default().extend(met);
        }
        Ok(edges)
    }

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

    fn meeting(&self, need: &Need) -> Option<Id> {
        need.tiers.iter().flatten().copied().find(|id| self.selected.contains_key(id))
    }

    /// The earliest level whose package cannot be installed with `candidate`.
    fn conflict(&self, closure: &mut Closure<'_>, candidate: Id) -> Option<usize> {
        let facts = closure.facts(candidate);
        let ours = facts.conflicts.iter().filter_map(|id| self.selected.get(id));
        ours.chain(self.banned.get(&candidate).and_then(|levels| levels.first())).min().copied()
    }

    fn select(&mut self, closure: &mut Closure<'_>, level: Level, chosen: Id) {
        let depth = self.levels.len();
        let facts = closure.facts(chosen);
        self.levels.push(Level { chosen, ..level });
        self.selected.insert(chosen, depth);
        for &id in &facts.conflicts {
            self.banned.entry(id).or_default().push(depth);
        }
        for (at, need) in facts.needs.iter().enumerate().filter(|(_, n)| n.strength == Strength::Hard) {
            let choice = need.tiers.iter().flatten().nth(1).is_some();
            self.agenda[usize::from(choice)].0.push((depth, at));
        }
    }

    /// Undoes every choice back to the latest that is to blame for `dead`, and returns its level.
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
                for ((tasks, cursor), (length, at)) in self.agenda.iter_mut().zip(level.marks) {
                    tasks.truncate(length);
                    *cursor = at;
                }
                level.blame.append(&mut dead.blame);
                level.failure.get_or_insert(failure);
                return Ok(level);
            }
        }
        Err(failure)
    }

    fn failure(&self, (level, need): Task, cause: Cause) -> Failure {
        let levels = std::iter::successors(Some(level), |at| Some(self.levels[*at].task?.0));
        let mut chain: Vec<Id> = levels.map(|at| self.levels[at].chosen).collect();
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
