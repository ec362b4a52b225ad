//! Debian's formats: indexes, `Release` files and `.deb` archives.

pub mod archive;
pub mod control;
pub mod release;
