//! What a preflight hands to each kind's `answer` and `ask`.

pub mod compare;
pub mod finding;
pub mod needs;
pub mod programs;
pub mod provenance;
pub mod pulls;
pub mod remote;
pub mod report;
pub mod stored;
pub mod waive;
