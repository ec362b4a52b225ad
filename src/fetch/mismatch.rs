//! The errors and warnings of `download` when the sources have other bytes than the checksum that the list or
//! the lock file *pins*.
//!
//! Several kinds of artifact share this wording. With `allow_mismatch: true` on an entry, the other bytes are
//! taken with a warning.

use std::fmt::Display;

use super::job::Job;
use crate::model::digest::{Checksum, Mismatch};
use crate::net::failure::{Cause, Failure, Fault};

/// No source has the pinned bytes. `way_out` tells the user how to pin the new ones.
pub fn refused(found: Option<Checksum>, mismatch: impl Display, way_out: &str) -> Fault {
    Fault::said(Cause::WrongBytes(found), format!("no source has the pinned bytes: {mismatch}")).hint(format!(
        "if the new content is right, {way_out} or add `allow_mismatch: true`; else add a mirror that has the old"
    ))
}

pub fn warn_accepted(job: &Job, name: &str, mismatch: &Mismatch) {
    job.warn(name, format!("{name}: {mismatch}; accepted because of allow_mismatch"));
}

/// The listed checksum belongs to `other`, as happens when only the version in a list was raised.
pub fn left_behind(found: Checksum, other: &str, mismatch: impl Display, way_out: &str) -> Fault {
    let said = format!("its checksum is that of {other}: {mismatch}");
    Fault::said(Cause::WrongBytes(Some(found)), said).hint(way_out)
}

/// The checksum of the other bytes that a source gave, if one did.
pub fn found(failure: &Failure) -> Option<Checksum> {
    failure.causes().find_map(|cause| if let Cause::WrongBytes(found) = cause { found } else { None })
}

/// Sums up the failure of an entry whose `sha256:` is `listed`, if a source had other bytes.
pub fn of_listed(listed: Option<Checksum>, failure: Failure) -> Failure {
    let Some((listed, found)) = listed.zip(found(&failure)).filter(|_| !failure.is_final()) else {
        return failure;
    };
    let said = format!("no source has the pinned bytes: {}", Mismatch::new(listed, found));
    let hint = "if its version was raised or the new content is right, update its `sha256:`";
    failure.summed_up(Fault::said(Cause::WrongBytes(Some(found)), said).hint(hint))
}
