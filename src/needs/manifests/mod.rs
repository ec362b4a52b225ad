//! What stands for other entries: manifests, and charts that are rendered.

pub mod always_kept;
mod derive;
mod entry;
pub mod fetch;
pub mod gather;
mod group;
mod locked;
pub mod read;
pub mod scan;
mod sources;
mod supply;
mod unlisted;
