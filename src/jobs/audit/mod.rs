//! Finds the known vulnerabilities of what a store holds.
//!
//! An *advisory* says which versions of a package have a vulnerability, and a *database* has the advisories of one
//! language or distro. `inventory` reads each subject's SBOM, `database` picks the advisories about those packages,
//! `scanner` has osv-scanner match the two, and `matching` makes the `findings` of that.

mod advisory;
mod correction;
mod database;
mod ecosystem;
mod findings;
mod inventory;
mod matching;
mod scanner;

pub use findings::{
    Audit, Blindness, Correction, Database, NotLookedInto, Severity, SubjectName, Vulnerability,
};
pub use matching::{TIME_LIMIT, run, run_within, subjects_of};
