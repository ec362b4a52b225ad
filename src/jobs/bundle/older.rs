//! Finds the names that an import would move back to older content.
//!
//! A name's *lineage* is the order of the contents that it has had; see [`crate::store::lineage`]. The store
//! and the source each bring one. Clocks are asked only where the exporters' own lineages do not tell, as when
//! each bundle is made from a new store. Only a bundle with a need has a time, and that is compared only with
//! the time of the need's other edition. Where nothing else tells, the times in two images' configs do.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use super::batch::Batch;
use super::build_times::{BuildTimes, ReadBlob};
use crate::needs::imported::{Imported, Need};
use crate::store::lineage::{self, Lineage, Lineages, Subject};
use crate::store::{Committed, Store};
use crate::util::error::{Error, Result};
use crate::util::wording::{count, join};

const MOST_SHOWN: usize = 50;

/// What the sources of one import do to the order of each name's contents.
pub struct Moves {
    /// The lineages as they are after the import.
    pub lineages: Lineages,
    /// What ends at older content: with the lineage that it has left, and the source that moved it.
    back: BTreeMap<Subject, (Lineage, String)>,
    /// The names that go back, sorted.
    pub older_names: Vec<String>,
}

/// The store's edition of the need that a bundle brings.
struct Edition {
    /// Whether the bundle was made before or after this edition, by their exporters' clocks.
    bundle_is: Ordering,
    /// What the edition's own bundle said.
    lineages: Lineages,
}

impl Moves {
    pub fn of(batches: &[Batch], committed: &Committed, store: &Store, read: ReadBlob<'_>) -> Result<Self> {
        let arriving = batches.iter().flat_map(|batch| &batch.artifacts);
        let times = BuildTimes::of(committed.index.artifacts.iter().chain(arriving.clone()), read);
        let lineages = Lineages::affected_by(&committed.index.artifacts, arriving);
        let mut moves = Self { lineages, back: BTreeMap::new(), older_names: Vec::new() };
        let has_need = batches.iter().any(|batch| batch.need.is_some());
        let mut needs = has_need.then(|| Imported::read(committed, store)).transpose()?;
        for (position, batch) in batches.iter().enumerate() {
            let mut edition = None;
            if let Some((need, needs)) = batch.need.as_ref().zip(needs.as_mut()) {
                edition = Edition::of(need, needs)?;
                // A later source may bring another edition of this need.
                if position + 1 < batches.len() {
                    needs.take(need.clone(), &mut Vec::new())?;
                }
            }
            for (subject, brought) in Lineages::brought_by(&batch.artifacts).by_subject {
                moves.take(subject, brought, edition.as_ref(), &times, &batch.name);
            }
        }
        if !moves.back.is_empty() {
            let urls = lineage::urls_of(batches.iter().flat_map(|batch| &batch.artifacts));
            let names = BTreeSet::from_iter(moves.back.keys().map(|subject| subject.name_among(&urls)));
            moves.older_names.extend(names);
        }
        Ok(moves)
    }

    fn take(
        &mut self,
        subject: Subject,
        brought: Lineage,
        edition: Option<&Edition>,
        times: &BuildTimes<'_>,
        source: &str,
    ) {
        // If an earlier source has moved the name back, this one is held against what the name had before.
        let left = self.back.remove(&subject).map(|(left, _)| left);
        let next = match left.or_else(|| self.lineages.by_subject.remove(&subject)) {
            None => brought,
            Some(held) if is_older(&subject, &brought, &held, edition, times) => {
                self.back.insert(subject.clone(), (held, source.to_owned()));
                // The lineage goes back too, so that the newer bundle is newer again.
                brought.noted()
            }
            Some(held) => held.followed_by(&brought),
        };
        self.lineages.by_subject.insert(subject, next);
    }

    /// Fails if any name goes back.
    pub fn refuse_older(&self) -> Result<()> {
        let names = &self.older_names;
        if names.is_empty() {
            return Ok(());
        }
        let sources = join(BTreeSet::from_iter(self.back.values().map(|(_, source)| source)));
        let mut message =
            format!("{sources} would move {} back to older content:", count(names.len(), "name"));
        for name in names.iter().take(MOST_SHOWN) {
            message += &format!("\n  {name}");
        }
        if names.len() > MOST_SHOWN {
            message += &format!("\n  and {} more", names.len() - MOST_SHOWN);
        }
        Err(Error::failed(message).hint("nothing was imported; if going back is meant, add --allow-older"))
    }
}

impl Edition {
    fn of(need: &Need, needs: &Imported) -> Result<Option<Self>> {
        let Some(held) = needs.edition_of(need)? else { return Ok(None) };
        let bundle_is = need.claim.made.cmp(&held.claim.made);
        Ok(Some(Self { bundle_is, lineages: Lineages::brought_by(&held.artifacts()?) }))
    }
}

fn is_older(
    subject: &Subject,
    brought: &Lineage,
    held: &Lineage,
    edition: Option<&Edition>,
    times: &BuildTimes<'_>,
) -> bool {
    if brought.has_build_of(held) {
        return false;
    }
    // The times count if the name still has the edition's build, and neither exporter knew of the other's.
    let is_silent = |edition: &&Edition| {
        let stated = edition.lineages.by_subject.get(subject);
        stated.is_some_and(|stated| stated.has_build_of(held) && brought.compare(stated).is_eq())
    };
    let by_time = edition.filter(is_silent).map_or(Ordering::Equal, |edition| edition.bundle_is);
    by_time.then_with(|| brought.compare(held)).then_with(|| times.compare(brought, held)).is_lt()
}
