//! What a checkout of a commit fetches besides the repository's own objects: its *parts*, which are its
//! submodules and its Git LFS objects.
//!
//! A submodule is stored as a listed commit of its own repository would be. The LFS objects are the layers of
//! the record's *keeper*, the second manifest that any record may have. So `gc`, `export` and `verify` treat
//! both like all else. Only the commit that a ref points at has its parts mirrored, and not its history.

pub mod ask;
mod attributes;
pub mod batch;
pub mod check;
mod config;
pub mod note;
pub mod routes;
pub mod scan;
pub mod urls;

/// How deep submodules may be nested.
pub const MAX_DEPTH: usize = 16;
/// How many submodules one ref may lead to, with the nested ones.
pub const MAX_SUBMODULES: usize = 5_000;
/// How many LFS objects one commit may have. They must fit in one manifest.
pub const MAX_LFS_OBJECTS: usize = 25_000;
/// The type of the messages of Git LFS's batch API.
const LFS_MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
/// Stands between a repository's path and a commit in the route that says which parts the commit has.
const PARTS_ROUTE: &str = "/info/parts/";
