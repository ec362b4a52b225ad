//! The shared parts of `stowage preflight`, which checks that an install behind the air gap would find all
//! that it needs.
//!
//! Each kind of artifact checks its own entries, against a store in its `answer.rs` and against a running
//! server in its `ask.rs`. This module has what they are handed: what is needed, the report to add findings
//! to, and common checks.

pub mod compare;
pub mod finding;
pub mod in_cluster;
pub mod needs;
pub mod programs;
pub mod provenance;
pub mod pulls;
pub mod remote;
pub mod report;
pub mod signatures;
pub mod stored;
pub mod waive;
