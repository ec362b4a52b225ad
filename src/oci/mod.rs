//! Images in a registry: the distribution API, and finding one architecture's manifest.

mod repository;

pub use repository::Repository;
