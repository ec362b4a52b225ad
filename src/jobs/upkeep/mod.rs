//! The jobs that look after a store: list what it holds, verify it, and remove, collect or roll back its
//! contents.

pub mod clusters;
pub mod cyclonedx;
pub mod gc;
pub mod inventory;
pub mod listing;
pub mod prune;
pub mod remove;
pub mod rollback;
pub mod verify;
pub mod why;
