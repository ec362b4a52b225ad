//! Looking after a store: what it holds, whether it is whole, and what can go.

pub mod cyclonedx;
pub mod gc;
pub mod inventory;
pub mod listing;
pub mod prune;
pub mod remove;
pub mod rollback;
pub mod verify;
pub mod why;
