//! Manifests.

pub mod fetch;
pub mod read;
pub mod unlisted;
