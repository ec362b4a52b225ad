//! Bundles: a store, or a part of one, as a tar that is an OCI layout. `docs/transfer.md` has the format.

mod adopt;
mod archive;
mod check;
mod copy;
mod docker;
pub mod export;
mod front;
mod holding;
pub mod import;
mod input;
mod layout;
mod output;
mod parts;
pub mod peek;
mod sign;
mod unpack;

pub use sign::SigningKey;
