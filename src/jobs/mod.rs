//! The jobs: one module for each thing that a user can ask for.
//!
//! `cli` turns flags into a job's options and prints its report. Jobs reach the artifact kinds through
//! `kinds::ALL`.

pub mod audit;
pub mod bundle;
pub mod diff;
pub mod download;
pub mod find;
pub mod node_config;
pub mod outdated;
pub mod preflight;
pub mod push;
pub mod record;
pub mod report;
mod sboms;
pub mod scan;
pub mod serve;
pub mod server_keys;
#[cfg(test)]
mod tests;
pub mod upgrade;
pub mod upkeep;
