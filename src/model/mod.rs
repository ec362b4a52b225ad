//! The values that everything else speaks of: digests, references, platforms, manifests and URLs.

pub mod arch_words;
pub mod command;
pub mod deb_version;
pub mod digest;
pub mod endpoint;
pub mod manifest;
pub mod platform;
pub mod query;
pub mod reference;
pub mod url;
pub mod versions;
