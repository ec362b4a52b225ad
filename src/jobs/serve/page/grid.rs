//! The data behind the front page's table: a row for each artifact and a column for each architecture, so
//! that a missing build shows as a gap.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::jobs::serve::snapshot::Snapshot;
use crate::kinds;
use crate::model::platform::Arch;
use crate::model::reference::host_segment;
use crate::routes::description::Address;
use crate::store::{Artifact, Kind};

/// The kinds that get rows: those that lists ask for by name.
pub fn shown() -> impl Iterator<Item = Kind> {
    Kind::ALL.into_iter().filter(|kind| kinds::rules(*kind).is_listed)
}

/// The table for one snapshot.
pub struct Grid {
    pub arches: Vec<Arch>,
    pub rows: Vec<Row>,
}

/// One artifact, or several whose names differ only in the word for their architecture.
pub struct Row {
    pub kind: Kind,
    pub label: String,
    /// For each artifact in the row: its position in the snapshot, and the lower-case text that a search
    /// matches.
    members: Vec<(usize, String)>,
    /// The snapshot position of the first member that has an accepted digest mismatch.
    pub flagged: Option<usize>,
    /// For each of the grid's architectures, the snapshot position of the member that suits it.
    pub cells: Vec<Option<usize>>,
}

impl Grid {
    /// The snapshot's grid, which is built on first use.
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
            let label = if let [only] = members[..] { artifacts[only].name.clone() } else { folded };
            Row {
                kind,
                cells: cells.collect(),
                flagged: members.iter().copied().find(|at| !artifacts[*at].accepted.is_empty()),
                members: members.iter().map(|at| (*at, words(&artifacts[*at], &label))).collect(),
                label,
            }
        };
        Self { rows: groups.into_iter().map(row).collect(), arches: arches.into_iter().collect() }
    }
}

impl Row {
    pub fn has_gap(&self) -> bool {
        self.cells.contains(&None)
    }

    /// The position of a member that matches all of `words`, preferring the flagged one. The words must be in
    /// lower case, and have been through [`fold`].
    pub fn found_by(&self, words: &[String]) -> Option<usize> {
        // A short run of hex digits occurs in many digests, so a short word is not matched against digests.
        let has = |known: &str, word: &str| match word.len() {
            8.. => known.contains(word),
            _ => known.split(' ').any(|known| !known.starts_with("sha256:") && known.contains(word)),
        };
        let found = self.members.iter().filter(|(_, known)| words.iter().all(|word| has(known, word)));
        found.map(|(at, _)| *at).min_by_key(|at| Some(*at) != self.flagged)
    }
}

/// The text by which a search finds an artifact: its names, components, architectures and digests.
fn words(held: &Artifact, label: &str) -> String {
    let origins = held.slots.iter().flat_map(|slot| [slot.origin, slot.manifest.digest]);
    let digests =
        BTreeSet::from_iter(origins.chain([held.digest()])).into_iter().map(|digest| digest.to_string());
    let checked = crate::kinds::of(held.kind).describe(held, &Address::default()).checked;
    let pins = held
        .accepted
        .iter()
        .map(|mismatch| mismatch.pinned.clone())
        .chain(checked.map(|sum| sum.to_string()));
    let arches = held.arches.iter().flat_map(|arch| [arch.go_name(), arch.uname()]).map(str::to_owned);
    // The mirror has `host_5000` for `host:5000`.
    let names = held.aliases.iter().chain([&held.name]).flat_map(|name| {
        let (host, path) =
            name.rsplit("://").next().and_then(|name| name.split_once('/')).unwrap_or_default();
        [name.clone()].into_iter().chain(host.contains(':').then(|| format!("{}/{path}", host_segment(host))))
    });
    let all = names
        .chain(held.components.clone())
        .chain([label.to_owned()])
        .chain(arches)
        .chain(digests)
        .chain(pins);
    fold(&Vec::from_iter(all).join(" ").to_lowercase())
}

/// Normalises text for searching, so that `a-b==1` finds a file named `a_b-1`.
pub fn fold(text: &str) -> String {
    text.replace("==", "-").replace('_', "-")
}

/// An artifact's name with its architecture replaced by `*`, if it has exactly one architecture.
fn without_arch(held: &Artifact) -> String {
    let Some(arch) = held.arches.first().filter(|_| held.arches.len() == 1) else { return held.name.clone() };
    let short = (*arch == Arch::Amd64).then_some("x64");
    let words = [arch.machine(), arch.deb_name(), arch.go_name()].into_iter().chain(short);
    words.fold(held.name.clone(), |name, word| name.replace(word, "*"))
}
