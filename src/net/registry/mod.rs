//! Images in a registry: the distribution API, and the manifests of one architecture.

mod finder;
mod repository;

pub use finder::{Finder, PlatformManifest, Selected};
pub use repository::Repository;
