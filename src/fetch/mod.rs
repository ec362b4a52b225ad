//! The shared parts of `stowage download`, which fetches what the user's lists name into the store.
//!
//! Each kind of artifact (image, file, chart and so on) has its own `fetch` code. This module has what that
//! code is handed: the running job, its options, and the outcomes to report.

pub mod deep_check;
pub mod job;
pub mod layers;
pub mod login;
pub mod mismatch;
pub mod options;
pub mod outcome;
pub mod own;
pub mod stated;
