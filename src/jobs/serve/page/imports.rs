//! What imported bundles say of the artifacts that the page shows: which bundle brought each, and which
//! architectures its lists ask for.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::patterns::without_arch;
use crate::jobs::serve::snapshot::Snapshot;
use crate::kinds;
use crate::model::platform::Arch;
use crate::needs::imported::{Imported, Need};
use crate::store::{Artifact, Kind, Store, history};
use crate::util::error::Result;
use crate::util::sync::Lazy;

/// What the lists behind the imported needs say of one artifact on one architecture.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    Wanted,
    /// Each need that names the artifact is for this architecture too, and does without the artifact there.
    LeftOut,
    Unknown,
}

/// One need's statement about one artifact.
struct Statement {
    bundle: Arc<str>,
    /// The architectures for which the need tells all that its lists ask for.
    covered: Vec<Arch>,
    /// Those for which it has the artifact, or one whose name differs only in its architecture.
    wanted: BTreeSet<Arch>,
}

/// The history's imports and the needs' statements. They are about the whole store, so they may be asked only
/// about artifacts that the caller may read.
#[derive(Default)]
pub struct Imports {
    pub history: history::Imports,
    statements: HashMap<(Kind, String), Vec<Statement>>,
}

impl Imports {
    /// Reads them once for each snapshot. While the store's bucket fails, nothing is known.
    pub fn of(snapshot: &Snapshot) -> Arc<Self> {
        let store = &snapshot.store;
        let read = || {
            Result::Ok(Self { history: store.imports(), statements: statements(store).unwrap_or_default() })
        };
        let imports: Result<Arc<Self>> =
            snapshot.derived(Lazy::<Self>::default).get_or_try(|| store.surely(read));
        imports.unwrap_or_default()
    }

    fn about(&self, held: &Artifact) -> &[Statement] {
        self.statements.get(&(held.kind, held.name.clone())).map_or(&[], Vec::as_slice)
    }

    pub fn listing(&self, held: &Artifact, arch: Arch) -> Listing {
        let statements = self.about(held);
        if statements.iter().any(|statement| statement.wanted.contains(&arch)) {
            return Listing::Wanted;
        }
        // A bundle that was exported for fewer architectures does not tell what its lists ask of the others.
        let is_covered = statements.iter().all(|statement| statement.covered.contains(&arch));
        if is_covered && !statements.is_empty() { Listing::LeftOut } else { Listing::Unknown }
    }

    /// The names of the bundle that brought an artifact, and of those whose needs name it.
    pub fn bundles(&self, held: &Artifact) -> Vec<String> {
        let first = self.history.of(held).map(|imported| imported.source.bundle.clone());
        self.about(held).iter().map(|statement| statement.bundle.to_string()).chain(first).collect()
    }
}

/// The statements of all needs, by the artifact's kind and name. If a need may have been lost there are none,
/// since that one may have wanted more.
fn statements(store: &Store) -> Result<HashMap<(Kind, String), Vec<Statement>>> {
    let committed = store.committed()?;
    let mut statements = HashMap::new();
    let held =
        HashSet::from_iter(committed.index.artifacts.iter().map(|held| (held.kind, held.name.as_str())));
    if committed.state.loss.is_none() {
        for need in Imported::read(&committed, store)?.labels.values() {
            add_statements(need, &held, &mut statements)?;
        }
    }
    Ok(statements)
}

fn add_statements(
    need: &Need,
    held: &HashSet<(Kind, &str)>,
    statements: &mut HashMap<(Kind, String), Vec<Statement>>,
) -> Result<()> {
    let records = need.artifacts()?;
    let covered = &need.claim.arches;
    let mut by_row = HashMap::<_, BTreeSet<Arch>>::new();
    // A record for only some architectures that the store has lost may be the counterpart of any of its kind,
    // as `tool-arm.tgz` is of `tool-intel.tgz`.
    let mut lost = HashSet::new();
    for record in &records {
        let suited = Vec::from_iter(covered.iter().copied().filter(|arch| record.suits(*arch)));
        if suited.len() < covered.len() && !held.contains(&(record.kind, record.name.as_str())) {
            lost.extend(suited.iter().map(|arch| (record.kind, *arch)));
        }
        by_row.entry((record.kind, without_arch(record))).or_default().extend(suited);
    }
    let bundle = Arc::<str>::from(need.bundle.as_str());
    for record in &records {
        let wanted = by_row.get(&(record.kind, without_arch(record))).cloned().unwrap_or_default();
        let noun = kinds::of(record.kind).words().noun;
        let is_in_doubt = |arch: Arch| {
            lost.contains(&(record.kind, arch)) || need.claim.may_have_waived(noun, &record.name, arch)
        };
        let covered = covered.iter().copied().filter(|arch| !is_in_doubt(*arch)).collect();
        let statement = Statement { bundle: bundle.clone(), covered, wanted };
        statements.entry((record.kind, record.name.clone())).or_default().push(statement);
    }
    Ok(())
}
