//! Chooses the builds that some entries need.

pub mod closure;
pub mod pattern;
pub mod pool;
pub mod resolve;
