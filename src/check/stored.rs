//! Helpers for `preflight --store`, which checks that a store holds all that is needed.
//!
//! Each kind of artifact (image, file, chart and so on) does its own part of that check in its `answer.rs`.
//! This file has what they share: the loop over the entries, the checks of blobs, and the wording of
//! failures.

use super::finding::{DOWNLOAD, Problem, Reason, Subject};
use super::report::Report;
use crate::check::programs::Verdict;
use crate::model::digest::Mismatch;
use crate::model::manifest::Descriptor;
use crate::model::platform::{Arch, Platform};
use crate::plan::Plan;
use crate::plan::own::Own;
use crate::store::{Artifact, REPAIR_HINT, Store};
use crate::util::error::{Error, Result};
use crate::util::sync;

/// Checks `items` on every core.
pub fn each<T: Sync>(
    items: &[T],
    report: &mut Report,
    subject: impl Fn(&T) -> Subject + Sync,
    check: impl Fn(&T, &mut Report) -> Result<(), Problem> + Sync,
) {
    let chunks = Vec::from_iter(items.chunks(items.len().div_ceil(256).max(1)));
    let found = sync::map(&chunks, sync::cores().min(16), |items| {
        let mut own = Report::default();
        for item in *items {
            check(item, &mut own).unwrap_or_else(|problem| own.fail(&subject(item), problem));
        }
        own
    });
    for own in found {
        report.absorb(own);
    }
}

/// Fails if an entry has a `path:` that cannot be read, since what it stands for is then not known.
pub fn readable(own: Option<&Own>) -> Result<(), Problem> {
    own.map_or(Ok(()), |own| own.content().map(drop).map_err(|error| Reason::Unresolved.of(error)))
}

/// Fails each entry of the plan whose `path:` cannot be read.
pub fn fail_unreadable_paths(plan: &Plan, report: &mut Report) {
    for entry in plan.unreadable_paths() {
        let subject = Subject::new(entry.noun, entry.name, entry.arch, &entry.origin);
        report.fail(&subject, Reason::Unresolved.of(entry.error));
    }
}

pub fn corrupt(error: Error) -> Problem {
    Reason::Corrupt.of(error).hint(REPAIR_HINT)
}

/// Fails unless the store has the blob, with the right size.
pub fn has(store: &Store, Descriptor { digest, size, .. }: &Descriptor) -> Result<(), Problem> {
    let message = match store.blob_size(digest) {
        Some(found) if found == *size => return Ok(()),
        Some(found) => format!("blob {digest} has {found} bytes, not {size}"),
        None => format!("the store lacks blob {digest}"),
    };
    Err(corrupt(Error::failed(message)))
}

/// Like [`has`], for every blob below a manifest.
pub fn whole(store: &Store, root: &Descriptor) -> Result<(), Problem> {
    let blobs = store.walk([root]).whole().map_err(corrupt)?;
    blobs.iter().filter(|blob| !blob.walked).try_for_each(|blob| has(store, &blob.descriptor))
}

pub fn not_stored(message: impl Into<String>) -> Problem {
    Reason::NotStored.because(message).hint(DOWNLOAD)
}

pub fn differs(pinned: impl ToString, found: impl ToString) -> Problem {
    let mismatch = Mismatch { pinned: pinned.to_string(), found: found.to_string() };
    Reason::DigestMismatch.because(format!("{mismatch} in the store")).hint(DOWNLOAD)
}

/// Reports the warnings of a verdict on programs, and fails if it has faults.
pub fn judge(verdict: Result<Verdict>, subject: &Subject, report: &mut Report) -> Result<(), Problem> {
    let verdict = verdict.map_err(|error| Reason::Corrupt.of(error))?;
    for warning in verdict.warnings {
        report.warn(subject, "suspect-code", format!("{}: {warning}", subject.name));
    }
    if verdict.faults.is_empty() { Ok(()) } else { Err(Reason::WrongArch.because(verdict.faults.join("; "))) }
}

/// Warns that `allow_mismatch` has accepted other content than was pinned.
pub fn accepted(subject: &Subject, mismatch: &Mismatch, report: &mut Report) {
    let message = format!("{}: {mismatch}; accepted because of allow_mismatch", subject.name);
    report.warn(subject, "accepted-mismatch", message);
}

/// The platform that an image's config states, and whether that suits a node of `arch`.
pub fn read_config(config: &[u8], arch: Arch) -> Result<(Platform, bool), Problem> {
    let platform = Platform::of_config(config).map_err(|error| Reason::Corrupt.of(error))?;
    let suits = platform.is_portable() || platform.arch() == Some(arch);
    Ok((platform, suits))
}

/// The store has the name only as another entry's alternate. With no pin, the content may be anything.
pub fn former_alternate(held: &Artifact) -> Problem {
    not_stored(format!("the store has this name only as an alternate of {}", held.name))
}
