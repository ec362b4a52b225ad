//! What is said of an image or file whose pinned bytes no source has.

use std::fmt::Display;

use super::job::Job;
use crate::model::digest::{Checksum, Mismatch};
use crate::net::failure::{Cause, Fault};

/// `way_out` is how to move this pin on.
pub fn refused(found: Option<Checksum>, mismatch: impl Display, way_out: &str) -> Fault {
    Fault::said(Cause::WrongBytes(found), format!("no source has the pinned bytes: {mismatch}")).hint(format!(
        "if the new content is right, {way_out} or add `allow_mismatch: true`; else add a mirror that has the old"
    ))
}

pub fn warn_accepted(job: &Job, name: &str, mismatch: &Mismatch) {
    job.reporter.warn(&format!("{name}: {mismatch}; accepted because of allow_mismatch"));
}
