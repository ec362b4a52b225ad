//! The data behind the front page's table: a row for each artifact and a column for each architecture, so
//! that a missing build shows as a gap.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::imports::Imports;
use super::patterns::without_arch;
use super::search::{Search, Terms};
use crate::jobs::serve::snapshot::Snapshot;
use crate::kinds;
use crate::model::platform::Arch;
use crate::store::{Artifact, Kind};

/// The kinds that get rows: those that lists ask for by name.
pub fn shown() -> impl Iterator<Item = Kind> {
    Kind::ALL.into_iter().filter(|kind| kinds::rules(*kind).is_listed)
}

/// The table for one snapshot.
pub struct Grid {
    /// Those of the mirrored artifacts. A push adds none, since it may be for more than the site runs.
    pub arches: Vec<Arch>,
    pub rows: Vec<Row>,
}

/// One artifact, or several whose names differ only in the word for their architecture.
pub struct Row {
    pub kind: Kind,
    pub label: String,
    /// The members' name, with `*` for the architecture.
    pub pattern: String,
    /// For each artifact in the row: its position in the snapshot, and what a search finds it by.
    members: Vec<(usize, Terms)>,
    /// The snapshot position of the first member that has an accepted digest mismatch.
    pub flagged: Option<usize>,
    /// For each of the grid's architectures, the snapshot position of the member that suits it.
    pub cells: Vec<Option<usize>>,
}

impl Grid {
    /// The snapshot's grid, which is built on first use.
    pub fn of(snapshot: &Snapshot) -> Arc<Self> {
        snapshot.derived(|| Self::new(&snapshot.artifacts, &Imports::of(snapshot)))
    }

    fn new(artifacts: &[Artifact], imports: &Imports) -> Self {
        let mut arches = BTreeSet::new();
        let mut groups: BTreeMap<(Kind, String, bool), Vec<usize>> = BTreeMap::new();
        for (at, held) in artifacts
            .iter()
            .enumerate()
            .filter(|(_, held)| !held.superseded && shown().any(|kind| kind == held.kind))
        {
            arches.extend(held.arches.iter().filter(|_| !held.pushed));
            groups.entry((held.kind, without_arch(held), held.pushed)).or_default().push(at);
        }
        let row = |((kind, pattern, _), members): ((Kind, String, bool), Vec<usize>)| {
            let cells =
                arches.iter().map(|arch| members.iter().copied().find(|at| artifacts[*at].suits(*arch)));
            let label = if let [only] = members[..] { artifacts[only].name.clone() } else { pattern.clone() };
            Row {
                kind,
                cells: cells.collect(),
                flagged: members.iter().copied().find(|at| !artifacts[*at].accepted.is_empty()),
                members: members
                    .iter()
                    .map(|at| (*at, Terms::of(&artifacts[*at], &label, imports)))
                    .collect(),
                pattern,
                label,
            }
        };
        Self { rows: groups.into_iter().map(row).collect(), arches: arches.into_iter().collect() }
    }
}

impl Row {
    /// The members' positions in the snapshot.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.members.iter().map(|(at, _)| *at)
    }

    /// The position of a member that the search finds, preferring the flagged one.
    pub fn found_by(&self, search: &Search) -> Option<usize> {
        let found = self.members.iter().filter(|(_, terms)| search.finds(terms));
        found.map(|(at, _)| *at).min_by_key(|at| Some(*at) != self.flagged)
    }
}
