//! The store as rows by architecture, where a gap shows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::jobs::serve::snapshot::Snapshot;
use crate::model::platform::Arch;
use crate::store::{Artifact, Kind, Role};

/// The records that lists ask for by name.
pub fn shown() -> impl Iterator<Item = Kind> {
    Kind::ALL.into_iter().filter(|kind| matches!(kind.role(), Role::Platforms | Role::Payload))
}

pub struct Grid {
    pub arches: Vec<Arch>,
    pub rows: Vec<Row>,
}

/// One artifact, or those whose names differ only in the word for their architecture.
pub struct Row {
    pub kind: Kind,
    pub label: String,
    /// Positions in the snapshot's artifacts.
    pub members: Vec<usize>,
    /// For each of the grid's architectures, the member that suits it.
    pub cells: Vec<Option<usize>>,
    /// All that a search can find it by, in lower case.
    words: String,
}

impl Grid {
    pub fn of(snapshot: &Snapshot) -> Arc<Self> {
        snapshot.derived(|| Self::new(&snapshot.artifacts))
    }

    fn new(artifacts: &[Artifact]) -> Self {
        let mut arches = BTreeSet::new();
        let mut groups: BTreeMap<(Kind, String), Vec<usize>> = BTreeMap::new();
        for (at, held) in artifacts
            .iter()
            .enumerate()
            .filter(|(_, held)| !held.superseded && shown().any(|kind| kind == held.kind))
        {
            arches.extend(&held.arches);
            groups.entry((held.kind, without_arch(held))).or_default().push(at);
        }
        let row = |((kind, folded), members): ((Kind, String), Vec<usize>)| {
            let cells =
                arches.iter().map(|arch| members.iter().copied().find(|at| artifacts[*at].suits(*arch)));
            let words = members.iter().map(|at| &artifacts[*at]).flat_map(|held| {
                let origins = held.slots.iter().flat_map(|slot| [slot.origin, slot.manifest.digest]);
                let digests =
                    BTreeSet::from_iter(origins.chain([held.digest()])).into_iter().map(|d| d.to_string());
                held.aliases.iter().chain(&held.components).chain([&held.name]).cloned().chain(digests)
            });
            let label = if let [only] = members[..] { artifacts[only].name.clone() } else { folded };
            Row {
                kind,
                label,
                cells: cells.collect(),
                words: Vec::from_iter(words).join(" ").to_lowercase(),
                members,
            }
        };
        Self { rows: groups.into_iter().map(row).collect(), arches: arches.into_iter().collect() }
    }
}

impl Row {
    pub fn has_gap(&self) -> bool {
        self.cells.contains(&None)
    }

    /// `word` is in lower case. A few hex digits are in most digests, so they only match names.
    pub fn has(&self, word: &str) -> bool {
        if word.len() >= 8 {
            return self.words.contains(word);
        }
        self.words.split(' ').any(|known| !known.starts_with("sha256:") && known.contains(word))
    }
}

/// Its name with `*` for each word for its architecture, if it has just one.
fn without_arch(held: &Artifact) -> String {
    let Some(arch) = held.arches.first().filter(|_| held.arches.len() == 1) else { return held.name.clone() };
    let short = (*arch == Arch::Amd64).then_some("x64");
    let words = [arch.machine(), arch.deb_name(), arch.go_name()].into_iter().chain(short);
    words.fold(held.name.clone(), |name, word| name.replace(word, "*"))
}
