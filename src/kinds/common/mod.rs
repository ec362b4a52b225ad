//! What the kinds share, and what jobs hand to them.

pub mod content;
pub mod finding;
pub mod forms;
pub mod job;
pub mod layers;
pub mod list;
pub mod lock;
mod merge;
pub mod mirrors;
pub mod mismatch;
pub mod needs;
pub mod outcome;
pub mod plan;
pub mod programs;
pub mod remote;
pub mod report;
pub mod scope;
pub mod update;
pub mod vars;
