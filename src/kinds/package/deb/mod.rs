//! Debian's formats: versions, indexes, `Release` files and `.deb` archives.

pub mod archive;
pub mod control;
pub mod release;
pub mod version;
