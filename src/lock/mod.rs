//! The lock, and the locks of several list folders.

pub mod document;
pub mod files;
pub mod pins;
pub mod update;
