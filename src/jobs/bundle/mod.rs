//! Bundles carry a store, or a part of one, across the air gap. A bundle is a tar that is also an OCI layout;
//! `docs/transfer.md` has the format.
//!
//! `export` writes one: `site_bases` and `far_side` read `--since`,
//! `layout` plans the tar, `bases` and `similar` choose bases, `patcher` makes patches, and `output` writes the
//! files. `import` reads one: `input` finds the sources, `unpack` stages the blobs, `rebuild` applies
//! patches in `rounds`, `check` validates the index, `admission` checks the signature against the keys that `trust` keeps,
//! `older` finds the names that would go back, and `settle` commits. `inspect` lists and verifies a bundle
//! with no store, and reads its tar through `strict`.
//!
//! The *far side* is the store that will import a bundle. A *delta* is a bundle without the blobs that the
//! far side has already.

mod admission;
mod archive;
mod bases;
mod batch;
mod build_times;
mod by_kind;
mod check;
pub mod export;
pub mod far_side;
mod header;
pub mod import;
pub mod importer;
mod input;
pub mod inspect;
mod layout;
pub mod listed;
mod older;
mod output;
mod parts;
mod patcher;
pub mod peek;
mod rebuild;
mod rounds;
mod settle;
mod sign;
mod similar;
pub mod site_bases;
mod spool;
mod store_copy;
mod stream;
mod strict;
pub mod trust;
mod unpack;

pub use sign::SigningKey;
