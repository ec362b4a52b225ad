//! Manifests.

mod entry;
pub mod fetch;
pub mod gather;
pub mod read;
mod unlisted;
