//! An offline artifact mirror and multi-arch image registry.
//!
//! The product is the `stowage` command; [`run`] is its whole Rust interface.

// Each module imports only from those above it here.

mod util;

mod model;

mod crypto;

mod store;

mod net;

mod patch;

mod discover;

mod contents;

mod plan;

mod lock;

mod routes;

mod check;

mod fetch;

mod versions;

mod recording;

mod kinds;

mod needs;

mod compat;

mod lists;

mod jobs;

mod cli;

#[cfg(any(fuzzing, test))]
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
