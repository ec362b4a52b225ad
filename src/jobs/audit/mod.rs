//! Finds the known vulnerabilities of what a store holds.

mod findings;

pub use findings::{
    Audit, Blindness, Correction, Database, NotLookedInto, Severity, SubjectName, Vulnerability,
};
