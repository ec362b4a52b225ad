//! rpm's formats: versions, dependencies, repository metadata, modules and package headers.

pub mod describe;
pub mod header;
pub mod mirrorlist;
pub mod modules;
pub mod primary;
pub mod repomd;
pub mod rich;
pub mod signature;
mod stream;
pub mod version;
mod xml;
