//! Bundles: a store, or a part of one, as a tar that is an OCI layout. `docs/transfer.md` has the format.

mod archive;
mod bases;
mod check;
pub mod export;
mod header;
pub mod import;
pub mod importer;
mod input;
mod layout;
pub mod listed;
mod output;
mod parts;
mod patcher;
pub mod peek;
mod rebuild;
mod settle;
mod sign;
mod spool;
mod store_copy;
mod stream;
mod unpack;

pub use sign::SigningKey;
