//! What stands for other entries: manifests, and charts that are rendered.

mod derive;
mod entry;
pub mod fetch;
pub mod gather;
mod group;
mod locked;
pub mod read;
pub mod scan;
mod sources;
pub mod spares;
mod supply;
mod unlisted;
