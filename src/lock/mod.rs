//! The lock, and the locks of several list folders.

pub mod document;
pub mod files;
mod migration;
pub mod pins;
pub mod sources;
pub mod update;
