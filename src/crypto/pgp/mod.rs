//! OpenPGP: checks upstream's signatures, and signs what `serve` makes.

mod keyring;
mod signer;

pub use keyring::{Keyring, MAX_SIGNATURES, Signatures, clear_text};
pub use signer::Signer;
