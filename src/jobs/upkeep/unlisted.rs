//! What lists need of a store, and what they no longer do: whatever none of the answers that preflight checks rests on.

use std::collections::{BTreeSet, HashSet};

use super::{part, reach};
use crate::kinds;
use crate::kinds::common::check::finding::Finding;
use crate::kinds::common::check::needs::Needs;
use crate::kinds::common::check::report::Report;
use crate::kinds::common::entries::list::Lists;
use crate::kinds::common::entries::want::Selection;
use crate::kinds::common::lock::files::LockFiles;
use crate::model::platform::Arch;
use crate::store::{Artifact, Store, View};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

/// It asks no source, so where only a source could tell, it keeps.
pub async fn unlisted(
    store: &Store,
    lists: &Lists,
    locks: impl FnOnce(&Selection) -> Result<LockFiles>,
    reporter: &dyn Reporter,
) -> Result<Vec<Artifact>> {
    let view = View::read(store.clone())?;
    // `download --arch` may have brought architectures that the lists do not name.
    let mut arches = lists.architectures()?;
    let held: BTreeSet<Arch> = view.artifacts.iter().flat_map(|artifact| artifact.arches.clone()).collect();
    let resolves =
        |arch: &Arch| lists.plan(&Selection { arches: vec![*arch], ..Selection::default() }).is_ok();
    let (others, unknown): (BTreeSet<Arch>, _) =
        held.into_iter().filter(|arch| !arches.contains(arch)).partition(resolves);
    arches.extend(others);
    let selection = Selection { arches, ..Selection::default() };

    let all = gather(lists, &selection, &locks(&selection)?, &view).await?;

    if all.iter().all(|needs| needs.plan.is_empty() && needs.ranges.is_empty()) {
        return Err(Error::invalid("the lists ask for nothing, so everything would go")
            .hint("check -r; to empty a store, use `stowage remove '*'`"));
    }

    let beyond_the_lists =
        |artifact: &Artifact| !artifact.arches.is_empty() && artifact.arches.is_subset(&unknown);
    let stays = Vec::from_iter(view.artifacts.iter().map(|held| held.pushed || beyond_the_lists(held)));
    Ok(divide(&all, &view, stays, reporter)?.1)
}

/// The other way round: all that a part of the lists needs of a store, with images cut down to its architectures.
pub async fn listed(
    store: &Store,
    lists: &Lists,
    selection: &Selection,
    locks: &LockFiles,
    reporter: &dyn Reporter,
) -> Result<Vec<Artifact>> {
    let view = View::read(store.clone())?;
    let all = gather(lists, selection, locks, &view).await?;
    let (needed, _) = divide(&all, &view, vec![false; view.artifacts.len()], reporter)?;
    let arches = if selection.arches.is_empty() { lists.architectures()? } else { selection.arches.clone() };
    // A waiver may excuse an architecture that nothing is held for.
    let arches = Vec::from_iter(
        arches.into_iter().filter(|arch| needed.iter().any(|held| held.arches.contains(arch))),
    );
    let part = View::new(
        store.clone(),
        part::choose(store, needed, &[], &Selection { arches, ..selection.clone() })?,
    );
    match lost(&answers(&all, &view), &answers(&all, &part)) {
        Some(finding) => {
            Err(Error::failed(format!("the store does not know that {finding} belongs to what was chosen"))
                .hint("run `stowage download` with these lists, and export again"))
        }
        None => Ok(part.artifacts),
    }
}

/// What is needed under each of the locks.
async fn gather(lists: &Lists, selection: &Selection, locks: &LockFiles, view: &View) -> Result<Vec<Needs>> {
    let locks = locks.load()?;
    let mut all = Vec::new();
    for lock in locks.alternatives().into_iter().map(|(_, lock)| lock).chain([locks.merged]) {
        all.push(kinds::gather_stored(lists, selection, &Default::default(), view, lock).await?);
    }
    Ok(all)
}

/// Something that is missing only `after`.
fn lost(before: &Report, after: &Report) -> Option<Finding> {
    let key = |finding: &Finding| (finding.kind, finding.name.clone(), finding.arch);
    let failing: HashSet<_> = before.missing.iter().map(key).collect();
    after.missing.iter().find(|finding| !failing.contains(&key(finding))).cloned()
}

/// What stays and what goes, where `stays` are those that do in any case.
fn divide(
    all: &[Needs],
    view: &View,
    mut stays: Vec<bool>,
    reporter: &dyn Reporter,
) -> Result<(Vec<Artifact>, Vec<Artifact>)> {
    for needs in all {
        let spares = kinds::ALL.into_iter().flat_map(|kind| kind.spares(needs, view, reporter));
        spares
            .chain(kinds::spares_of_manifests(needs, view))
            .filter_map(|held| view.artifacts.element_offset(held))
            .for_each(|at| stays[at] = true);
    }
    if !stays.contains(&false) {
        return Ok((view.artifacts.clone(), Vec::new()));
    }
    let before = answers(all, view);
    before.used.iter().for_each(|at| stays[*at] = true);
    // A client may choose otherwise among fewer records. Then those that it chose before stay too.
    for more in [&[][..]].into_iter().chain((!before.taken.is_empty()).then_some(&before.taken[..])) {
        more.iter().for_each(|at| stays[*at] = true);
        let (staying, going) = split(view, &stays);
        let staying = View::new(view.store.clone(), staying);
        if going.is_empty() || lost(&before, &answers(all, &staying)).is_none() {
            return Ok((staying.artifacts, going));
        }
    }
    Err(Error::failed("nothing was dropped, because what is listed would then no longer be served")
        .hint("drop what you do not need by name, with `stowage remove`"))
}

fn answers(all: &[Needs], view: &View) -> Report {
    let mut report = Report::default();
    for needs in all {
        kinds::ALL.iter().for_each(|kind| kind.answer(needs, view, false, &mut report));
    }
    report
}

/// What stays, with its referrers, and what goes.
pub fn split(view: &View, stays: &[bool]) -> (Vec<Artifact>, Vec<Artifact>) {
    let those = |wanted: bool| {
        view.artifacts
            .iter()
            .zip(stays)
            .filter(move |(_, stays)| **stays == wanted)
            .map(|(held, _)| held.clone())
    };
    let mut staying = Vec::from_iter(those(true));
    // A signature tag that has moved on is as unlisted as any other old content.
    let (mut going, rest): (Vec<_>, Vec<_>) = those(false).partition(|artifact| artifact.superseded);
    let (referrers, rest) = reach::referrers_of(&view.store, &staying, rest);
    staying.extend(referrers);
    going.extend(rest);
    (staying, going)
}
