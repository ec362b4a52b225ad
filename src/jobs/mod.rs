//! One module for each thing that a user asks for. They reach the kinds only through `kinds::ALL`.

pub mod bundle;
pub mod diff;
pub mod download;
pub mod node_config;
pub mod preflight;
pub mod push;
pub mod record;
pub mod scan;
pub mod serve;
#[cfg(test)]
mod tests;
pub mod upkeep;
