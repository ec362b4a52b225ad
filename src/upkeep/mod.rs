//! Looking after a store: what it holds, whether it is whole, and what can go.

pub mod changes;
pub mod cyclonedx;
pub mod inventory;
pub mod listing;
pub mod part;
pub mod reach;
pub mod rollback;
pub mod verify;
