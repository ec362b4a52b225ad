//! Tells the gaps that are meant from those that are not.
//!
//! A *gap* is an architecture that a row of the page's table has no build for. It counts as meant only where
//! something says so: an imported need, a push, or the recording. In any doubt it is missing.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use maud::{Markup, html};

use super::grid::{Grid, Row};
use super::imports::{Imports, Listing};
use super::patterns::replace_arch;
use crate::jobs::serve::snapshot::Snapshot;
use crate::kinds;
use crate::model::manifest::Descriptor;
use crate::model::platform::Arch;
use crate::recording::relay::{Recorded, Recording};
use crate::store::{Artifact, Store};
use crate::util::sync::{Keyed, Lazy};
use crate::util::wording::join;

/// Why a row has no build for an architecture.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    Missing,
    /// `record` has found that upstream has none.
    NoBuild,
    NotListed,
    NotPushed,
    /// Upstream has one, and no client of `record` has asked for it.
    NotPulled,
}

impl Gap {
    pub fn is_meant(self) -> bool {
        matches!(self, Self::NotListed | Self::NotPushed | Self::NotPulled)
    }

    pub fn badge(self) -> Markup {
        let words = match self {
            Self::Missing => "missing",
            Self::NoBuild => "no build",
            Self::NotListed => "not listed",
            Self::NotPushed => "not pushed",
            Self::NotPulled => "not pulled",
        };
        html! { span class=(if self.is_meant() { "meant" } else { "gap" }) { (words) } }
    }
}

/// All that can explain the gaps of one snapshot.
pub struct Gaps<'a> {
    snapshot: &'a Snapshot,
    grid: &'a Grid,
    imports: Arc<Imports>,
    /// Under `record`: the recorded entries for each architecture, by their kind's noun and by their name with
    /// `*` for that architecture.
    recorded: Option<HashMap<(&'static str, String, Arch), &'a Recorded>>,
}

impl<'a> Gaps<'a> {
    pub fn new(snapshot: &'a Snapshot, grid: &'a Grid, recording: Option<&'a Recording>) -> Self {
        let by_name = |recording: &'a Recording| {
            let mut entries = HashMap::new();
            for entry in &recording.recorded {
                for &arch in &entry.arches {
                    entries.insert((entry.kind, entry.name.clone(), arch), entry);
                    entries.insert((entry.kind, replace_arch(&entry.name, arch), arch), entry);
                }
            }
            entries
        };
        Self { snapshot, grid, imports: Imports::of(snapshot), recorded: recording.map(by_name) }
    }

    /// Each of the row's gaps.
    pub fn of(&self, row: &Row) -> BTreeMap<Arch, Gap> {
        let empty = self.grid.arches.iter().zip(&row.cells).filter(|(_, cell)| cell.is_none());
        empty.map(|(arch, _)| (*arch, self.explain(row, *arch))).collect()
    }

    pub fn has_real_one(&self, row: &Row) -> bool {
        self.of(row).values().any(|gap| !gap.is_meant())
    }

    /// Words such as "amd64 only, as listed", if the lists account for all of the row's gaps.
    pub fn as_listed(&self, row: &Row) -> Option<String> {
        let gaps = BTreeSet::from_iter(self.of(row).into_values());
        let arches = BTreeSet::from_iter(self.members(row).flat_map(|held| &held.arches));
        (gaps == [Gap::NotListed].into()).then(|| format!("{} only, as listed", join(arches)))
    }

    fn members(&self, row: &Row) -> impl Iterator<Item = &Artifact> {
        Vec::from_iter(row.positions().map(|at| &self.snapshot.artifacts[at])).into_iter()
    }

    fn explain(&self, row: &Row, arch: Arch) -> Gap {
        let listings = Vec::from_iter(self.members(row).map(|held| self.imports.listing(held, arch)));
        if listings.contains(&Listing::Wanted) {
            return Gap::Missing;
        }
        if self.members(row).all(|held| held.pushed) {
            return Gap::NotPushed;
        }
        if let Some(gap) = self.explain_recorded(row, arch) {
            return gap;
        }
        if listings.iter().all(|listing| *listing == Listing::LeftOut) {
            Gap::NotListed
        } else {
            Gap::Missing
        }
    }

    /// What `record` knows of a gap, if it is running.
    fn explain_recorded(&self, row: &Row, arch: Arch) -> Option<Gap> {
        let recorded = self.recorded.as_ref()?;
        let noun = kinds::of(row.kind).words().noun;
        let entry =
            [&row.label, &row.pattern].into_iter().find_map(|name| recorded.get(&(noun, name.clone(), arch)));
        match entry {
            Some(entry) if entry.no_build.contains_key(&arch) => Some(Gap::NoBuild),
            Some(entry) if entry.unchecked.contains_key(&arch) => Some(Gap::Missing),
            // A source has answered for this name.
            Some(entry) if entry.guess => Some(Gap::NotPulled),
            _ => row.positions().any(|at| self.upstream_has(at, arch)).then_some(Gap::NotPulled),
        }
    }

    /// Whether the upstream index of the artifact at this position names a build for `arch`.
    fn upstream_has(&self, at: usize, arch: Arch) -> bool {
        let cell =
            self.snapshot.derived(Keyed::<usize, Lazy<BTreeSet<Arch>>>::default).get_or(at, Lazy::default);
        let built = cell.get_or_try(|| upstream_arches(&self.snapshot.store, &self.snapshot.artifacts[at]));
        built.is_ok_and(|built| built.contains(&arch))
    }
}

/// The architectures in the upstream indexes that an artifact's platforms came from.
fn upstream_arches(store: &Store, held: &Artifact) -> crate::util::error::Result<BTreeSet<Arch>> {
    let mut arches = BTreeSet::new();
    for slot in held.slots.iter().filter(|slot| slot.origin != slot.manifest.digest) {
        arches.extend(store.manifest(&slot.origin)?.manifests.iter().filter_map(Descriptor::arch));
    }
    Ok(arches)
}
