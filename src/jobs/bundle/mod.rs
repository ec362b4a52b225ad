//! Bundles: a store, or a part of one, as a tar that is an OCI layout. `docs/transfer.md` has the format.

mod archive;
mod check;
pub mod copy;
pub mod export;
pub mod header;
pub mod import;
mod input;
mod layout;
mod output;
mod parts;
pub mod peek;
mod sign;
pub mod unpack;

pub use sign::SigningKey;
