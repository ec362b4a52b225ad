//! What apt or dnf gets from a store, and whether each entry installs with that.
//!
//! [`check`] is the packages' part of `preflight --store`. `cover` finds the builds that each entry needs,
//! and `installs` looks for reasons why a node would still refuse them.

use std::collections::HashSet;

use super::entry::Package;
use super::held::{self, KEY_FOLDER, Stock};
use super::solver::closure::Id;
use super::verdict::{judge, needs_keys, subject};
use super::{Format, installs, repository, targets};
use crate::check::finding::{Problem, Reason};
use crate::check::needs::Needs;
use crate::check::report::Report;
use crate::check::stored::{corrupt, not_stored};
use crate::plan::want::Want;
use crate::store::{Artifact, Kind, View};
use crate::util::error::Error;

/// Checks, for each distro and architecture, that the store has every build that the entries need, that a
/// node would install them, and that the keys for dnf are there.
pub fn check(needs: &Needs, view: &View, report: &mut Report) {
    for target in targets(&needs.plan) {
        let (stock, covers) = target.cover_from(view, &needs.lock);
        let needed = judge(&target, &covers, Reason::NotStored, report);
        report.uses(view, needed.keys().map(|id| stock.packages[*id]));
        // A node takes the newest builds that are offered, which may be others than the `needed` ones. Those
        // builds must be intact too.
        let taken = installs::clients_take(&target, &stock.catalogue, &covers, &needed, report);
        report.taken.extend(taken.keys().filter_map(|id| view.artifacts.element_offset(stock.packages[*id])));
        installs::fail_unlisted_builds(&target, &stock, &covers, &needed, report);
        installs::fail_refused_signatures(view, &target, &stock, &needed, report);
        check_builds(view, &stock, needed.into_iter().chain(taken), report);

        // A damaged package is left out of the repository, which may be why an entry has failed.
        let Some(first) = target.wants.first() else { continue };
        for (artifact, error) in &stock.damaged {
            let subject = subject(first, held::split(artifact).1);
            match covers.iter().all(Result::is_ok) {
                true => report.warn(
                    &subject,
                    Reason::Corrupt.name(),
                    format!("{error}; it is not served, and no entry needs it"),
                ),
                false => report.fail(&subject, corrupt(error.clone())),
            }
        }
        let keys = Vec::from_iter(held::metadata(&view.artifacts, target.name, KEY_FOLDER));
        report.uses(view, keys.iter().copied());
        if let Some(want) = needs_keys(&target) {
            // dnf needs the keys to check packages. There must be at least one, and each must be readable.
            let held = keys.iter().map(|key| check_readable(view, key)).reduce(Result::and);
            let held = held.unwrap_or_else(|| Err(not_stored("upstream's keys are not in the store")));
            held.unwrap_or_else(|problem| report.fail(&subject(want, "keys"), problem));
        }
    }
}

/// Checks that each needed build is complete, has its module entries, and is the one that the repository
/// offers for its name and version.
fn check_builds<'a>(
    view: &View,
    stock: &Stock<'_>,
    needed: impl Iterator<Item = (Id, &'a Want<Package>)>,
    report: &mut Report,
) {
    let stand_ins = repository::stand_ins(stock);
    // Many builds share one module entry, which is checked only for the first of them.
    let mut modules = HashSet::new();
    for (id, want) in needed {
        let package = stock.packages[id];
        let subject = subject(want, held::split(package).1);
        let served = check_payload(view, package).and_then(|()| match stock.catalogue.format {
            Format::Deb => Ok(()),
            Format::Rpm => held::header(&view.store, package).map(drop).map_err(corrupt),
        });
        served.unwrap_or_else(|problem| report.fail(&subject, problem));
        if stand_ins[id] != id {
            let other = &stock.packages[stand_ins[id]].name;
            let message = format!("nodes get {other} in its place, another build of the same version");
            let hint = format!("run `stowage remove {other}`, then `stowage download`");
            report.fail(&subject, Reason::DigestMismatch.because(message).hint(&hint));
        }
        for name in held::modules(package).filter(|name| modules.insert(*name)) {
            let entry = view.held(Kind::Metadata, name);
            report.uses(view, entry);
            let entry =
                entry.ok_or_else(|| not_stored(format!("its module entry {name} is not in the store")));
            entry
                .and_then(|entry| check_readable(view, entry))
                .unwrap_or_else(|problem| report.fail(&subject, problem));
        }
    }
}

/// Checks that a package's blob is in the store, at its full size.
fn check_payload(view: &View, artifact: &Artifact) -> Result<(), Problem> {
    match held::payload(artifact) {
        Ok(blob) if view.store.has(blob) => Ok(()),
        _ => Err(corrupt(Error::failed(format!("blob {} is lost or cut short", artifact.digest())))),
    }
}

/// Checks that a key or a module entry can be read.
fn check_readable(view: &View, metadata: &Artifact) -> Result<(), Problem> {
    held::texts(&view.store, [metadata].into_iter()).map(drop).map_err(corrupt)
}

/// The builds that `gc` must keep for the entries. If the store cannot meet all entries of a distro and
/// architecture, the needed builds are not known, so everything that it has for them is kept.
pub fn always_kept<'a>(needs: &Needs, view: &'a View) -> Vec<&'a Artifact> {
    let mut kept = Vec::new();
    for target in targets(&needs.plan) {
        let (stock, covers) = target.cover_from(view, &needs.lock);
        match covers.iter().all(Result::is_ok) {
            true => kept.extend(covers.iter().flatten().flatten().map(|id| stock.packages[*id])),
            false => kept.extend(
                view.current().filter(|held| held.distro() == Some(target.name) && held.suits(target.arch)),
            ),
        }
    }
    kept
}
