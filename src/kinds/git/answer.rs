//! Git's part of `preflight --store`: works out which commit a client would get from a store for a listed
//! ref, and whether that is the one that the lock file pins.
//!
//! [`check`] is the way in. The check of a running server (`ask.rs`) and the download (`fetch`) use the same
//! lookups, so all three agree. A *record* is the entry for one ref in the store's index.

use super::entry::GitRef;
use super::plain_clone::FirstEntries;
use super::record::{self, Held, Repositories};
use super::refs::{Ref, Refs};
use super::tips;
use crate::check::finding::{DOWNLOAD, Problem, Reason, Subject};
use crate::check::needs::Needs;
use crate::check::report::Report;
use crate::check::stored::{self, corrupt, not_stored};
use crate::lock::document::Lock;
use crate::plan::want::Want;
use crate::store::git_refs::namesake;
use crate::store::{Artifact, View};
use crate::util::error::Error;

/// How reports name this entry.
pub fn subject(want: &Want<GitRef>) -> Subject {
    Subject::new("git", want.label(), want.arch, &want.origin)
}

/// The pin that holds for an entry, or `None` if it has none. Fails if the entry has changed since it was
/// pinned, or is a glob for which the lock has no refs.
pub fn standing<'a>(lock: &'a Lock, want: &GitRef) -> Result<Option<&'a Ref>, Problem> {
    if want.glob().is_some() {
        return Err(Reason::Unresolved
            .because("the lock does not say which refs this glob stands for")
            .hint("run `stowage download`, and commit the lock"));
    }
    if let Some(checkout) = &want.checkout {
        let unpinned =
            || Error::failed(format!("no lock says which commit of {checkout} it is")).hint(DOWNLOAD);
        let pin = checkout.refs().and_then(|_| lock.git.get(&want.label()).ok_or_else(unpinned));
        pin.and_then(|pin| checkout.confirm(&want.asked, pin))
            .map_err(|error| Reason::Unresolved.of(error))?;
    }
    match super::pin::change(&lock.sources, want) {
        Some(change) => Err(Reason::Unresolved.of(change)),
        None => Ok(lock.git.get(&want.label())),
    }
}

/// The ref that a client gets for an entry from a server that advertises `refs`. Fails if that is not the
/// pinned one, or with the reason `absent` if there is no such ref.
pub fn choose(refs: &Refs, want: &GitRef, pin: Option<&Ref>, absent: Reason) -> Result<Ref, Problem> {
    let found = refs.resolve(&want.asked).map_err(|error| absent.of(error).hint(DOWNLOAD))?;
    if refs.all.get(&found.name) != Some(&found) {
        return Err(absent.because("the mirror does not have this commit").hint(DOWNLOAD));
    }
    let Some(pin) = pin.filter(|pin| **pin != found) else { return Ok(found) };
    let message =
        format!("pinned {} at {}, and a client gets {} at {}", pin.name, pin.tip(), found.name, found.tip());
    let hint = if pin.name == found.name {
        DOWNLOAD
    } else {
        "run `stowage download`, and then `stowage gc --unlisted`"
    };
    Err(Reason::DigestMismatch.because(message).hint(hint))
}

/// Fails if a server also has a tag with a pinned branch's name, or a branch with a pinned tag's, and that one
/// is not listed. A client that gives the short name might get it.
pub fn refuse_stale_namesake(
    lock: &Lock,
    want: &GitRef,
    refs: &Refs,
    pin: Option<&Ref>,
) -> Result<(), Problem> {
    let other = pin.and_then(|pin| namesake(&pin.name)).filter(|other| refs.all.contains_key(other));
    let Some(other) = other else { return Ok(()) };
    if super::pin::of_repository(lock, &want.repo()).any(|pin| pin.name == other) {
        return Ok(());
    }
    Err(Reason::DigestMismatch
        .because(format!("a client may get {other}, which is not listed"))
        .hint(DOWNLOAD))
}

/// The records that serve `target`: the ref's own, and that of `HEAD` if the entry asks for `HEAD`. Fails
/// unless each has all its blobs, and its packs have the object that the ref points at.
pub fn records<'a>(view: &'a View, want: &GitRef, target: &Ref) -> Result<Vec<&'a Artifact>, Problem> {
    let repositories = Repositories::of(view);
    let checked_record = |name: &str| {
        let position = repositories
            .0
            .get(&record::path(&want.repo()))
            .and_then(|repository| repository.records.get(name));
        let record =
            &view.artifacts[*position.ok_or_else(|| not_stored(format!("{name} is not in the store")))?];
        let is_target =
            |held: &Held| held.target.name == target.name && (name != target.name || held.target == *target);
        let held = Held::of(record)
            .filter(is_target)
            .ok_or_else(|| not_stored(format!("the store has another {name}")))?;
        stored::whole(&view.store, &record.root)?;
        if tips::is_stored(view, &held).map_err(corrupt)? {
            return Ok(record);
        }
        Err(corrupt(Error::failed(format!("its packs lack {}", held.target.tip()))))
    };
    record::served_as(&want.asked, target).map(checked_record).collect()
}

/// Checks that the store has each listed ref, at its pinned commit.
pub fn check(needs: &Needs, view: &View, report: &mut Report) {
    let all = Repositories::of(view);
    let first_entries = FirstEntries::of(&needs.plan.git);
    stored::each(&needs.plan.git, report, subject, |want, report| {
        let pin = standing(&needs.lock, want)?;
        let repository =
            all.0.get(&record::path(&want.repo())).ok_or_else(|| not_stored("not in the store"))?;
        let found = choose(&repository.refs, want, pin, Reason::NotStored)?;
        let records = records(view, want, &found)?;
        report.uses(view, records.iter().copied());
        if let Some(record) = records.last() {
            report.uses(view, super::parts::check::whole(view, record, want.left_out)?);
        }
        refuse_stale_namesake(&needs.lock, want, &repository.refs, pin)?;
        report.warnings.extend(first_entries.check(&needs.lock, want, &subject(want), &repository.refs)?);
        Ok(())
    });
}
