//! Chooses the builds that some entries need.

pub mod closure;
mod pattern;
mod pool;
pub mod resolve;
