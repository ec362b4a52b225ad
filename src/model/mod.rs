//! The values that everything else speaks of: digests, references, platforms, manifests and URLs.

pub mod digest;
pub mod manifest;
pub mod platform;
pub mod reference;
pub mod url;
pub mod versions;
