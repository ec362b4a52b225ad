//! What apt or dnf gets from a store, and whether each entry installs with that.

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

pub fn check(needs: &Needs, view: &View, report: &mut Report) {
    for target in targets(&needs.plan) {
        let (stock, covers) = target.cover_from(view, &needs.lock);
        let needed = judge(&target, &covers, Reason::NotStored, report);
        report.uses(view, needed.keys().map(|id| stock.packages[*id]));
        let taken = installs::clients_take(&target, &stock.catalogue, &covers, &needed, report);
        report.taken.extend(taken.keys().filter_map(|id| view.artifacts.element_offset(stock.packages[*id])));
        installs::fail_strangers(&target, &stock, &covers, &needed, report);
        installs::warn_of_signers(view, &target, &stock, &needed, report);
        builds(view, &stock, needed.into_iter().chain(taken), report);

        // What is damaged is left out of the repository, which is why an entry may have failed.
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
            let held = keys.iter().map(|key| readable(view, key)).reduce(Result::and);
            let held = held.unwrap_or_else(|| Err(not_stored("upstream's keys are not in the store")));
            held.unwrap_or_else(|problem| report.fail(&subject(want, "keys"), problem));
        }
    }
}

/// Checks that each build is served as it is held.
fn builds<'a>(
    view: &View,
    stock: &Stock<'_>,
    needed: impl Iterator<Item = (Id, &'a Want<Package>)>,
    report: &mut Report,
) {
    let stand_ins = repository::stand_ins(stock);
    let mut modules = HashSet::new();
    for (id, want) in needed {
        let package = stock.packages[id];
        let subject = subject(want, held::split(package).1);
        let served = whole(view, package).and_then(|()| match stock.catalogue.format {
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
                .and_then(|entry| readable(view, entry))
                .unwrap_or_else(|problem| report.fail(&subject, problem));
        }
    }
}

fn whole(view: &View, artifact: &Artifact) -> Result<(), Problem> {
    match held::payload(artifact) {
        Ok(blob) if view.store.has(blob) => Ok(()),
        _ => Err(corrupt(Error::failed(format!("blob {} is lost or cut short", artifact.digest())))),
    }
}

fn readable(view: &View, metadata: &Artifact) -> Result<(), Problem> {
    held::texts(&view.store, [metadata].into_iter()).map(drop).map_err(corrupt)
}

/// The builds that the entries need. Where the store cannot meet a distro's entries, there is no
/// telling, so all that it has of that distro counts.
pub fn spares<'a>(needs: &Needs, view: &'a View) -> Vec<&'a Artifact> {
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
