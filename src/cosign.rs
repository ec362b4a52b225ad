//! cosign's keys and signatures.
