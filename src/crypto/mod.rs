//! Keys, certificates and signatures.

pub mod cosign;
pub mod pgp;
pub mod sigstore;
pub mod tls;
