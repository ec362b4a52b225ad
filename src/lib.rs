//! An offline artifact mirror and multi-arch image registry.
//!
//! The product is the `stowage` command; [`run`] is its whole Rust interface.

// Modules stand in rows, and each imports only from its own row and those above, never in a circle.

// Plain values and helpers.
mod compress;
mod digest;
mod error;
mod fs;
mod phrase;
mod platform;
mod progress;
mod sync;
mod text;

// Parsing and algorithms, with no network.
mod closure;
mod cosign;
mod link;
mod manifest;
mod pgp;
mod records;
mod reference;
mod tls;
mod versions;
mod yaml;

// What is wanted, what is pinned, what is held, and how bytes move.
mod http;
mod lists;
mod lock;
mod store;

// One for each kind of artifact.
mod crane;
mod deb;
mod deep;
mod files;
mod helm;
mod oci;
mod packages;
mod rpm;
mod scan;

// One for each job.
mod bundle;
mod diff;
mod download;
mod node_config;
mod preflight;
mod push;
mod serve;
mod upkeep;

// Flags in, text or JSON out.
mod cli;

#[cfg(fuzzing)]
pub mod fuzz;

pub use cli::run;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
