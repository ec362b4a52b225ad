//! Finds the known vulnerabilities of what a store holds.
//!
//! An *advisory* says which versions of a package have a vulnerability, and a *database* has the advisories of one
//! language or distro. `inventory` reads each subject's SBOM, `database` picks the advisories about those packages,
//! `scanner` has osv-scanner match the two, and `matching` makes the `findings` of that.
//!
//! `site` audits what a report names, and `since` compares two audits. `verdict` judges each `concern` after the
//! `waivers`, and `sarif` writes that down. `fixes` is what `outdated` shows.

mod advisory;
pub mod concern;
mod correction;
mod database;
mod ecosystem;
mod findings;
pub mod fixes;
mod inventory;
mod matching;
pub mod sarif;
mod scanner;
pub mod since;
pub mod site;
pub mod verdict;
pub mod waivers;

pub use findings::{Audit, Correction, Database, NotLookedInto, Severity, SubjectName, Vulnerability};
pub use matching::{TIME_LIMIT, run, run_within, subjects_of};
