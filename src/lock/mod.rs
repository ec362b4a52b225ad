//! The lock, which pins each listed name to the content that was first found for it.
//!
//! `document` is one lock file, and `files` combines those of several list folders. Each kind defines
//! its own pin, in its `pin.rs`.

pub mod document;
pub mod files;
pub mod kept;
mod migration;
pub mod offers;
pub mod pins;
pub mod sources;
pub mod update;
pub mod waived;
